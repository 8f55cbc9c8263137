//! One turn of a conversation with a server, whose reply may come whole or in pieces.

use std::pin::pin;
use std::time::Duration;

use eventsource_stream::{EventStreamError, Eventsource};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use reqwest::Url;
use serde_json::Value;

use super::call::ModelAnswer;
use super::delivery::AttemptError;
use super::http::{self, VendorResponse, with_timeout};
use super::protocol::talk::{self, StreamAssembler};
use super::protocol::{
    RequestScope, ResponseParser, WireProtocol, no_answer_error, truncated_reply_error,
};
use super::remote::HostedModel;
use super::talk::ReplyDelta;

impl HostedModel {
    /// Only Gemini has an address of its own for streams.
    pub(super) fn chat_url(&self, streams: bool) -> Url {
        let mut url = self.url.clone();
        if streams && let Some(model) = self.url.path().strip_suffix(":generateContent") {
            url.set_path(&format!("{model}:streamGenerateContent"));
            url.query_pairs_mut().append_pair("alt", "sse");
        }
        url
    }

    /// Reads the reply to `request`. `head` is its status and headers.
    pub(super) async fn read_stream(
        &self,
        request: &str,
        mut head: VendorResponse,
        rest: reqwest::Response,
        on_delta: &(dyn Fn(ReplyDelta) + Sync),
    ) -> Result<ModelAnswer, AttemptError> {
        let (mut chunks, limit) =
            (pin!(http::body_chunks(&self.server, rest).fuse()), self.timeout());
        if !head.status.is_success() {
            head.body = with_timeout(limit, chunks.try_concat()).await?;
            return Err(ResponseParser {
                remote: self,
                response: &head,
                scope: RequestScope::Call,
            }
            .parse_error());
        }
        let exchange = &ResponseParser { remote: self, response: &head, scope: RequestScope::Call };
        // Servers ignore `stream` and mislabel what they send, so the first byte decides.
        let first = with_timeout(limit, first_content_bytes(&mut chunks)).await?;
        let is_whole = first.starts_with(b"{") && self.service.protocol != WireProtocol::Ollama;
        let chunks = stream::iter([Ok(first)]).chain(chunks);
        let reply = if is_whole {
            let body = with_timeout(limit, chunks.try_concat()).await?;
            serde_json::from_slice(&body).map_err(|_| no_answer_error())?
        } else if self.service.protocol == WireProtocol::Ollama {
            read_json_values(chunks, StreamAssembler::new(exchange, on_delta), limit).await?
        } else {
            read_sse_events(chunks, StreamAssembler::new(exchange, on_delta), limit).await?
        };
        let (answer, turn) = talk::parse_turn(exchange, request, reply)?;
        if is_whole {
            turn.emit_deltas(on_delta);
        }
        Ok(ModelAnswer { text: turn.to_json(), ..answer })
    }
}

/// The first bytes that are neither space nor a byte order mark.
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

/// Server-sent events. The limit is on each wait, as a reply that keeps coming is not stuck.
async fn read_sse_events(
    chunks: impl Stream<Item = Result<Vec<u8>, AttemptError>>,
    mut draft: StreamAssembler<'_>,
    limit: Duration,
) -> Result<Value, AttemptError> {
    // Some servers leave out the blank line that ends the last event.
    let events = chunks.chain(stream::iter([Ok(b"\n\n".to_vec())])).eventsource();
    let mut events = pin!(events.map_err(|error| match error {
        EventStreamError::Transport(failure) => failure,
        _ => truncated_reply_error(),
    }));
    while let Some(event) = with_timeout(limit, events.try_next()).await? {
        if draft.add_event(&event.data)?.is_break() {
            break;
        }
    }
    draft.into_reply()
}

/// JSON values one after another, of which a whole reply has one.
async fn read_json_values(
    chunks: impl Stream<Item = Result<Vec<u8>, AttemptError>>,
    mut draft: StreamAssembler<'_>,
    limit: Duration,
) -> Result<Value, AttemptError> {
    let mut chunks = pin!(chunks.chain(stream::iter([Ok(b"\n".to_vec())])));
    let mut unread = Vec::new();
    while let Some(chunk) = with_timeout(limit, chunks.try_next()).await? {
        unread.extend_from_slice(&chunk);
        if !chunk.contains(&b'\n') {
            continue;
        }
        let mut values = serde_json::Deserializer::from_slice(&unread).into_iter::<Value>();
        for value in values.by_ref() {
            match value {
                Ok(piece) if draft.add_chunk(&piece)?.is_break() => return draft.into_reply(),
                Ok(_) => {}
                // Asking for one more would move the offset past the unfinished value.
                Err(error) if error.is_eof() => break,
                Err(_) => return Err(truncated_reply_error()),
            }
        }
        let read = values.byte_offset();
        unread.drain(..read);
    }
    draft.into_reply()
}

#[cfg(test)]
mod tests;
