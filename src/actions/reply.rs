//! Reads a model's answer as outputs, or says what is wrong with it.

use serde_json::{Value, json};

use crate::checks::feedback;
use crate::plan::Reply;
use crate::record::Failure;
use crate::schema;
use crate::text::clipped;
use crate::vendors::{Answer, Finish};

const SHOWN_ERRORS: usize = 10;

/// Why an answer holds no outputs.
pub(super) enum Flaw {
    CutOff,
    NotJson { problem: String, text: String },
}

pub(super) fn read(reply: &Reply, answer: &Answer) -> Result<Vec<Value>, Flaw> {
    if matches!(answer.finish, Finish::CutOff) {
        return Err(Flaw::CutOff);
    }
    let not_json = |problem| Flaw::NotJson { problem, text: answer.text.clone() };
    let outputs = match reply {
        Reply::Text { .. } if answer.text.trim().is_empty() => Vec::new(),
        Reply::Text { field } => vec![json!({ field: answer.text })],
        Reply::Json { .. } => match schema::extract(&answer.text).map_err(not_json)? {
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
pub(super) fn mismatches(reply: &Reply, outputs: &[Value], strict: bool) -> Vec<String> {
    let Reply::Json { schema: Some(schema) } = reply else { return Vec::new() };
    let errors = outputs.iter().enumerate().flat_map(|(index, output)| {
        let place = feedback::item(index, outputs.len());
        let mut errors = if strict { schema.check_closed(output) } else { schema.check(output) };
        if errors.is_empty() {
            errors.extend(schema.check_any_field(output));
        }
        errors.into_iter().map(move |error| format!("{place}{error}"))
    });
    errors.take(SHOWN_ERRORS).collect()
}

pub(super) fn breaks_schema(errors: &[String]) -> Failure {
    Failure::new("the reply breaks the schema").detail(errors.join("; "))
}

impl Flaw {
    pub(super) fn failure(&self) -> Failure {
        match self {
            Self::CutOff => Failure::new("the reply was cut off at the output limit")
                .hint("raise `max_tokens` on this action, or ask for a shorter reply"),
            Self::NotJson { problem, text } => Failure::new("the reply is not usable JSON")
                .detail(format!("{problem}; it began {:?}", clipped(text, 80))),
        }
    }
}
