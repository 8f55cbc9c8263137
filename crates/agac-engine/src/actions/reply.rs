//! Reads a model's answer as outputs, or says what is wrong with it.

use serde_json::{Value, json};

use agac_base::text::truncate_chars;
use agac_lang::checks::feedback;
use agac_lang::schema;
use agac_llm::{FinishReason, ModelAnswer};
use agac_store::record::RecordFailure;
use agac_workflow::plan::ExpectedReply;

const MAX_SCHEMA_ERRORS: usize = 10;

/// Why an answer holds no outputs.
pub(super) enum ReplyParseError {
    CutOff,
    NotJson { problem: String, text: String },
}

pub(super) fn parse_outputs(
    reply: &ExpectedReply,
    answer: &ModelAnswer,
) -> Result<Vec<Value>, ReplyParseError> {
    if matches!(answer.finish, FinishReason::CutOff) {
        return Err(ReplyParseError::CutOff);
    }
    let not_json = |problem| ReplyParseError::NotJson { problem, text: answer.text.clone() };
    let outputs = match reply {
        ExpectedReply::Text { .. } if answer.text.trim().is_empty() => Vec::new(),
        ExpectedReply::Text { field } => vec![json!({ field: answer.text })],
        ExpectedReply::Json { .. } => match schema::extract_json(&answer.text).map_err(not_json)? {
            Value::Array(items) => items,
            value => vec![value],
        },
    };
    if !outputs.iter().all(Value::is_object) {
        return Err(not_json("it must be a JSON object, or an array of objects".into()));
    }
    Ok(outputs)
}

/// The first ways in which `outputs` break the schema. With `strict`, an undeclared field is one.
pub(super) fn schema_errors(reply: &ExpectedReply, outputs: &[Value], strict: bool) -> Vec<String> {
    let ExpectedReply::Json { schema: Some(schema) } = reply else { return Vec::new() };
    let errors = outputs.iter().enumerate().flat_map(|(index, output)| {
        let place = feedback::item_prefix(index, outputs.len());
        let mut errors = if strict { schema.check_closed(output) } else { schema.check(output) };
        if errors.is_empty() {
            errors.extend(schema.check_any_field(output));
        }
        errors.into_iter().map(move |error| format!("{place}{error}"))
    });
    errors.take(MAX_SCHEMA_ERRORS).collect()
}

pub(super) fn schema_failure(errors: &[String]) -> RecordFailure {
    RecordFailure::new("the reply breaks the schema").detail(errors.join("; "))
}

impl ReplyParseError {
    pub(super) fn to_failure(&self) -> RecordFailure {
        match self {
            Self::CutOff => RecordFailure::new("the reply was cut off at the output limit")
                .hint("raise `max_tokens` on this action, or ask for a shorter reply"),
            Self::NotJson { problem, text } => RecordFailure::new("the reply is not usable JSON")
                .detail(format!("{problem}; it began {:?}", truncate_chars(text, 80))),
        }
    }
}
