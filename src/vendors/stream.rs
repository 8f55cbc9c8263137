//! One turn of a conversation with a server, whose reply may come whole or in pieces.

use std::pin::pin;
use std::time::Duration;

use eventsource_stream::{EventStreamError, Eventsource};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use reqwest::Url;
use serde_json::Value;

use super::call::Answer;
use super::delivery::Failure;
use super::http::{self, Response, within};
use super::protocol::talk::{self, Draft};
use super::protocol::{Exchange, Protocol, Scope, broken_off, no_answer};
use super::remote::Remote;
use super::talk::Delta;

impl Remote {
    /// Only Gemini has an address of its own for streams.
    pub(super) fn talk_url(&self, streams: bool) -> Url {
        let mut url = self.url.clone();
        if streams && let Some(model) = self.url.path().strip_suffix(":generateContent") {
            url.set_path(&format!("{model}:streamGenerateContent"));
            url.query_pairs_mut().append_pair("alt", "sse");
        }
        url
    }

    /// Reads the reply to `request`. `head` is its status and headers.
    pub(super) async fn hear(
        &self,
        request: &str,
        mut head: Response,
        rest: reqwest::Response,
        on_delta: &(dyn Fn(Delta) + Sync),
    ) -> Result<Answer, Failure> {
        let (mut chunks, limit) = (pin!(http::chunks(&self.server, rest).fuse()), self.timeout());
        if !head.status.is_success() {
            head.body = within(limit, chunks.try_concat()).await?;
            return Err(Exchange { remote: self, response: &head, scope: Scope::Call }.failure());
        }
        let exchange = &Exchange { remote: self, response: &head, scope: Scope::Call };
        // Servers ignore `stream` and mislabel what they send, so the first byte decides.
        let first = within(limit, opening(&mut chunks)).await?;
        let is_whole = first.starts_with(b"{") && self.service.protocol != Protocol::Ollama;
        let chunks = stream::iter([Ok(first)]).chain(chunks);
        let reply = if is_whole {
            let body = within(limit, chunks.try_concat()).await?;
            serde_json::from_slice(&body).map_err(|_| no_answer())?
        } else if self.service.protocol == Protocol::Ollama {
            values(chunks, Draft::new(exchange, on_delta), limit).await?
        } else {
            events(chunks, Draft::new(exchange, on_delta), limit).await?
        };
        let (answer, turn) = talk::read(exchange, request, reply)?;
        if is_whole {
            turn.tell(on_delta);
        }
        Ok(Answer { text: turn.to_json(), ..answer })
    }
}

/// The first bytes that are neither space nor a byte order mark.
async fn opening(
    chunks: &mut (impl Stream<Item = Result<Vec<u8>, Failure>> + Unpin),
) -> Result<Vec<u8>, Failure> {
    let is_filler = |byte: &u8| byte.is_ascii_whitespace() || "\u{feff}".as_bytes().contains(byte);
    while let Some(mut chunk) = chunks.try_next().await? {
        if let Some(start) = chunk.iter().position(|byte| !is_filler(byte)) {
            return Ok(chunk.split_off(start));
        }
    }
    Err(no_answer())
}

/// Server-sent events. The limit is on each wait, as a reply that keeps coming is not stuck.
async fn events(
    chunks: impl Stream<Item = Result<Vec<u8>, Failure>>,
    mut draft: Draft<'_>,
    limit: Duration,
) -> Result<Value, Failure> {
    // Some servers leave out the blank line that ends the last event.
    let events = chunks.chain(stream::iter([Ok(b"\n\n".to_vec())])).eventsource();
    let mut events = pin!(events.map_err(|error| match error {
        EventStreamError::Transport(failure) => failure,
        _ => broken_off(),
    }));
    while let Some(event) = within(limit, events.try_next()).await? {
        if draft.hear(&event.data)?.is_break() {
            break;
        }
    }
    draft.whole()
}

/// JSON values one after another, of which a whole reply has one.
async fn values(
    chunks: impl Stream<Item = Result<Vec<u8>, Failure>>,
    mut draft: Draft<'_>,
    limit: Duration,
) -> Result<Value, Failure> {
    let mut chunks = pin!(chunks.chain(stream::iter([Ok(b"\n".to_vec())])));
    let mut unread = Vec::new();
    while let Some(chunk) = within(limit, chunks.try_next()).await? {
        unread.extend_from_slice(&chunk);
        if !chunk.contains(&b'\n') {
            continue;
        }
        let mut values = serde_json::Deserializer::from_slice(&unread).into_iter::<Value>();
        for value in values.by_ref() {
            match value {
                Ok(piece) if draft.add(&piece)?.is_break() => return draft.whole(),
                Ok(_) => {}
                // Asking for one more would move the offset past the unfinished value.
                Err(error) if error.is_eof() => break,
                Err(_) => return Err(broken_off()),
            }
        }
        let read = values.byte_offset();
        unread.drain(..read);
    }
    draft.whole()
}

#[cfg(test)]
mod tests;
