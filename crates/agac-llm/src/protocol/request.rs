//! Translates a query into the body of a request in any vendor's protocol. It decides how the
//! reply's format is enforced, and applies the user's `vendor_params`.

use std::borrow::Cow;

use agac_lang::schema::Schema;
use reqwest::header::{HeaderName, HeaderValue};
use serde_json::{Map, Value};

use super::fields::merge_fields;
use super::query::{PreparedQuery, ReplyConstraint};
use super::{anthropic, cohere, dialect, gemini, ollama, openai};
use crate::call::{ModelQuery, RequestedFormat};
use crate::hosted_model::HostedModel;
use crate::model::Model;
use crate::server::VendorServer;
use crate::vendor::{SchemaDialect, Vendor, VendorService, WireProtocol};

impl HostedModel {
    pub(crate) fn request_body(&self, query: &ModelQuery) -> String {
        request_body(&self.model, self.service, &self.server, query)
    }
}

impl WireProtocol {
    /// Returns the path of calls, relative to the server's base URL.
    pub(crate) fn call_path(self, model: &Model, server: &VendorServer) -> String {
        match self {
            Self::OpenAi => openai::call_path(model, server),
            Self::Anthropic => "/messages".into(),
            Self::Gemini => gemini::call_path(model),
            Self::Cohere | Self::Ollama => "/chat".into(),
        }
    }

    /// Returns the header that names the API version, if the protocol needs one.
    pub(crate) fn version_header(self, model: &Model) -> Option<(HeaderName, HeaderValue)> {
        if self != Self::Anthropic {
            return None;
        }
        let version = anthropic::api_version(model);
        Some((HeaderName::from_static("anthropic-version"), version.parse().ok()?))
    }
}

pub(crate) fn request_body(
    model: &Model,
    service: &VendorService,
    server: &VendorServer,
    query: &ModelQuery,
) -> String {
    let is_openai = is_openai(model, server);
    let mut prompt = Cow::Borrowed(query.prompt);
    let constraint = match query.format {
        RequestedFormat::Text => ReplyConstraint::Text,
        RequestedFormat::Json(None) => {
            // Hosted models must be told, and some refuse the request if no message says "JSON".
            let needs_instruction = is_openai || !model.vendor.is_compatible_with(Vendor::Local);
            if needs_instruction && !prompt.to_ascii_lowercase().contains("json") {
                prompt += "\n\nReply in JSON.";
            }
            ReplyConstraint::Json
        }
        RequestedFormat::Json(Some(schema)) => match schema_dialect(model)
            .map(|dialect| dialect.convert_schema(schema))
        {
            Some(Ok(reduced)) => ReplyConstraint::Schema { name: schema.name(), schema: reduced },
            _ => {
                let rule = "Reply with nothing but JSON that fits this JSON Schema";
                prompt =
                    format!("{prompt}\n\n{rule}:\n{}", dialect::detailed_schema(schema)).into();
                ReplyConstraint::Json
            }
        },
    };
    let prepared = PreparedQuery { model, query, prompt, constraint };
    // The most common request is serialized directly, without building a JSON tree.
    if service.protocol == WireProtocol::OpenAi && model.vendor_params.is_empty() {
        return openai::request_body(&prepared, is_openai);
    }
    serialize_with_vendor_params(
        request_fields(&prepared, service.protocol, server),
        model,
        service.protocol,
    )
}

/// Returns whether OpenAI's own models answer, and not a server that imitates them.
fn is_openai(model: &Model, server: &VendorServer) -> bool {
    model.vendor == Vendor::Azure
        || server.base_url.domain().is_some_and(|host| host.ends_with(".openai.com"))
}

/// Returns the fields of a request, before the user's `vendor_params` are applied.
pub(super) fn request_fields(
    prepared: &PreparedQuery,
    protocol: WireProtocol,
    server: &VendorServer,
) -> Map<String, Value> {
    match protocol {
        WireProtocol::OpenAi => {
            let body = openai::request_body(prepared, is_openai(prepared.model, server));
            serde_json::from_str(&body).unwrap_or_default()
        }
        WireProtocol::Anthropic => anthropic::request_body(prepared),
        WireProtocol::Gemini => gemini::request_body(prepared),
        WireProtocol::Cohere => cohere::request_body(prepared),
        WireProtocol::Ollama => ollama::request_body(prepared),
    }
}

/// Applies the model's `vendor_params` to a body, and serializes it.
pub(super) fn serialize_with_vendor_params(
    mut body: Map<String, Value>,
    model: &Model,
    protocol: WireProtocol,
) -> String {
    let extra = match protocol {
        WireProtocol::Gemini => &gemini::normalize_vendor_params(&model.vendor_params),
        WireProtocol::Ollama => &ollama::normalize_vendor_params(&model.vendor_params),
        _ => &model.vendor_params,
    };
    merge_fields(&mut body, extra);
    Value::Object(body).to_string()
}

/// Returns the dialect of the schemas that can be enforced on the model, or `None` if it can only
/// be shown a schema in its prompt.
fn schema_dialect(model: &Model) -> Option<SchemaDialect> {
    match model.vendor {
        _ if !model.lacks_schema_support() => model.vendor.service()?.dialect,
        // Older Claude models are forced to call a tool, whose schema may be anything.
        Vendor::Anthropic if !anthropic::is_thinking_enabled(model) => Some(SchemaDialect::OpenAi),
        _ => None,
    }
}

/// Says why a vendor that enforces schemas cannot enforce this one.
pub(crate) fn unsupported_schema_reason(model: &Model, schema: &Schema) -> Option<String> {
    schema_dialect(model)?.convert_schema(schema).err()
}
