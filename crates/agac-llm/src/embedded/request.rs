//! Translates a query into a request for the embedded model.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::grammar;
use crate::call::{ModelQuery, RequestedFormat};
use crate::model::{GenerationParams, Model};

#[derive(Serialize, Deserialize)]
pub(super) struct EmbeddedRequest {
    pub(super) model: String,
    pub(super) system: String,
    pub(super) user: String,
    /// The schema that constrains decoding, or `None` for plain text.
    pub(super) schema: Option<Value>,
    pub(super) params: GenerationParams,
    /// The seed for sampling, or `None` if the likeliest token is always taken.
    pub(super) seed: Option<u64>,
}

pub(crate) fn request_body(model: &Model, query: &ModelQuery) -> String {
    let ModelQuery { prompt, context, format, .. } = *query;
    let (format_instruction, schema) = match format {
        RequestedFormat::Text => (None, None),
        RequestedFormat::Json(None) => {
            (Some("Reply in JSON.".to_owned()), Some(json!({"type": "object"})))
        }
        RequestedFormat::Json(Some(schema)) => (
            Some(grammar::describe_schema(schema.vendor_schema())),
            Some(grammar::tighten_schema(schema.json_schema())),
        ),
    };
    // A chat model answers the user's message, so that must not be empty.
    let (system, user) = match (format_instruction, context) {
        (format_instruction, "") => (
            format_instruction.unwrap_or_else(|| "You are a helpful assistant.".to_owned()),
            prompt,
        ),
        (Some(format_instruction), _) => (format!("{prompt}\n\n{format_instruction}"), context),
        (None, _) => (prompt.to_owned(), context),
    };
    let body = EmbeddedRequest {
        model: model.name.clone(),
        system,
        user: user.to_owned(),
        schema,
        params: model.params.clone(),
        seed: model
            .params
            .temperature
            .is_some_and(|temperature| temperature > 0.0)
            .then(|| query.seed()),
    };
    serde_json::to_string(&body).expect("every key is a string")
}
