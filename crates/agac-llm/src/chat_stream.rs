//! Gives the URL of a chat request, and reads its reply. That may come as one JSON value, as
//! server-sent events, or as a series of JSON values (Ollama).

use std::pin::pin;
use std::time::Duration;

use eventsource_stream::{EventStreamError, Eventsource};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use reqwest::Url;
use serde_json::Value;

use crate::attempt_error::AttemptError;
use crate::call::ModelAnswer;
use crate::chat::ReplyDelta;
use crate::hosted_model::HostedModel;
use crate::http::{self, VendorResponse, with_timeout};
use crate::protocol::chat::{self, StreamAssembler};
use crate::protocol::{RequestScope, ResponseParser, no_answer_error, truncated_reply_error};
use crate::vendor::WireProtocol;

impl HostedModel {
    /// Returns the URL for a chat request. Only Gemini has a separate one for streaming.
    pub(super) fn chat_url(&self, is_streaming: bool) -> Url {
        let mut url = self.url.clone();
        if is_streaming && let Some(model) = self.url.path().strip_suffix(":generateContent") {
            url.set_path(&format!("{model}:streamGenerateContent"));
            url.query_pairs_mut().append_pair("alt", "sse");
        }
        url
    }

    /// Reads the reply to `request_body`. `response` has its status and headers, and `body_stream`
    /// its content. The answer's text is the model's whole turn as JSON, which is how it is stored.
    pub(super) async fn read_stream(
        &self,
        request_body: &str,
        mut response: VendorResponse,
        body_stream: reqwest::Response,
        on_delta: &(dyn Fn(ReplyDelta) + Sync),
    ) -> Result<ModelAnswer, AttemptError> {
        let mut chunks = pin!(http::body_chunks(&self.server, body_stream).fuse());
        let timeout = self.timeout();
        if !response.status.is_success() {
            response.body = with_timeout(timeout, chunks.try_concat()).await?;
            return Err(ResponseParser {
                hosted: self,
                response: &response,
                scope: RequestScope::Call,
            }
            .parse_error());
        }
        let parser =
            &ResponseParser { hosted: self, response: &response, scope: RequestScope::Call };
        // Servers ignore `stream` and mislabel what they send, so the first byte decides.
        let first = with_timeout(timeout, first_content_bytes(&mut chunks)).await?;
        let is_single_json =
            first.starts_with(b"{") && self.service.protocol != WireProtocol::Ollama;
        let chunks = stream::iter([Ok(first)]).chain(chunks);
        let reply = if is_single_json {
            let body = with_timeout(timeout, chunks.try_concat()).await?;
            serde_json::from_slice(&body).map_err(|_| no_answer_error())?
        } else if self.service.protocol == WireProtocol::Ollama {
            read_json_values(chunks, StreamAssembler::new(parser, on_delta), timeout).await?
        } else {
            read_sse_events(chunks, StreamAssembler::new(parser, on_delta), timeout).await?
        };
        let (answer, turn) = chat::parse_turn(parser, request_body, reply)?;
        if is_single_json {
            turn.emit_deltas(on_delta);
        }
        Ok(ModelAnswer { text: turn.to_json(), ..answer })
    }
}

/// Returns the first chunk of content, without leading whitespace or a byte order mark.
async fn first_content_bytes(
    chunks: &mut (impl Stream<Item = Result<Vec<u8>, AttemptError>> + Unpin),
) -> Result<Vec<u8>, AttemptError> {
    let is_filler = |byte: &u8| byte.is_ascii_whitespace() || "\u{feff}".as_bytes().contains(byte);
    while let Some(mut chunk) = chunks.try_next().await? {
        if let Some(start) = chunk.iter().position(|byte| !is_filler(byte)) {
            return Ok(chunk.split_off(start));
        }
    }
    Err(no_answer_error())
}

/// Assembles a reply from server-sent events. The timeout is on each wait, since a reply that keeps
/// coming is not stuck.
async fn read_sse_events(
    chunks: impl Stream<Item = Result<Vec<u8>, AttemptError>>,
    mut assembler: StreamAssembler<'_>,
    timeout: Duration,
) -> Result<Value, AttemptError> {
    // Some servers leave out the blank line that ends the last event.
    let events = chunks.chain(stream::iter([Ok(b"\n\n".to_vec())])).eventsource();
    let mut events = pin!(events.map_err(|error| match error {
        EventStreamError::Transport(failure) => failure,
        _ => truncated_reply_error(),
    }));
    while let Some(event) = with_timeout(timeout, events.try_next()).await? {
        if assembler.add_event(&event.data)?.is_break() {
            break;
        }
    }
    assembler.into_reply()
}

/// Assembles a reply from consecutive JSON values. A reply that is not streamed has only one.
async fn read_json_values(
    chunks: impl Stream<Item = Result<Vec<u8>, AttemptError>>,
    mut assembler: StreamAssembler<'_>,
    timeout: Duration,
) -> Result<Value, AttemptError> {
    let mut chunks = pin!(chunks.chain(stream::iter([Ok(b"\n".to_vec())])));
    let mut buffer = Vec::new();
    while let Some(chunk) = with_timeout(timeout, chunks.try_next()).await? {
        buffer.extend_from_slice(&chunk);
        if !chunk.contains(&b'\n') {
            continue;
        }
        let mut values = serde_json::Deserializer::from_slice(&buffer).into_iter::<Value>();
        for value in values.by_ref() {
            match value {
                Ok(value) => {
                    if assembler.add_chunk(&value)?.is_break() {
                        return assembler.into_reply();
                    }
                }
                // The value is incomplete. Stopping here leaves `byte_offset` at its start.
                Err(error) if error.is_eof() => break,
                Err(_) => return Err(truncated_reply_error()),
            }
        }
        let parsed_bytes = values.byte_offset();
        buffer.drain(..parsed_bytes);
    }
    assembler.into_reply()
}

#[cfg(test)]
mod tests;
