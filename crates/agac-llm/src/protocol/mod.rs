//! The vendors' wire formats. Each turns a query into a request's body and a reply into an answer,
//! with no I/O. The formats of conversations with tools are in [`chat`].

mod answer;
pub(crate) mod anthropic;
pub(crate) mod chat;
mod cohere;
mod dialect;
mod errors;
mod fields;
mod gemini;
mod ollama;
mod openai;
mod query;
mod request;
mod response;
mod strict;

pub(crate) use self::request::{request_body, unsupported_schema_reason};
pub(crate) use self::response::{
    RequestScope, ResponseParser, no_answer_error, truncated_reply_error,
};
