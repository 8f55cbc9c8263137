//! A reply that is still arriving.

use std::ops::ControlFlow;

use serde_json::{Value, json};

use super::{anthropic, gemini, ollama, openai};
use crate::ReplyDelta;
use crate::delivery::AttemptError;
use crate::protocol::{ResponseParser, WireProtocol, truncated_reply_error};

/// Open models may write their thinking between these, ahead of the answer.
pub(super) const THINK_OPEN_TAG: &str = "<think>";
pub(super) const THINK_CLOSE_TAG: &str = "</think>";

pub(crate) struct StreamAssembler<'a> {
    parser: &'a ResponseParser<'a>,
    reply: Value,
    is_finished: bool,
    sink: DeltaSink<'a>,
}

/// What a piece says of the end of its stream.
#[derive(PartialEq)]
pub(super) enum StreamStatus {
    InProgress,
    /// The reply is whole, though its usage may follow.
    Finished,
    Closed,
}

impl<'a> StreamAssembler<'a> {
    pub(crate) fn new(
        exchange: &'a ResponseParser<'a>,
        on_delta: &'a (dyn Fn(ReplyDelta) + Sync),
    ) -> Self {
        let teller = DeltaSink { on_delta, buffer: String::new(), state: ThinkTagState::Start };
        Self { parser: exchange, reply: json!({}), is_finished: false, sink: teller }
    }

    /// Takes the data of a server-sent event.
    pub(crate) fn add_event(&mut self, data: &str) -> Result<ControlFlow<()>, AttemptError> {
        match data.trim() {
            "" => Ok(ControlFlow::Continue(())),
            "[DONE]" => {
                self.is_finished = true;
                Ok(ControlFlow::Break(()))
            }
            data => {
                self.add_chunk(&serde_json::from_str(data).map_err(|_| truncated_reply_error())?)
            }
        }
    }

    pub(crate) fn add_chunk(&mut self, piece: &Value) -> Result<ControlFlow<()>, AttemptError> {
        let errors = [&piece["error"], &piece["choices"][0]["error"], &piece["x_groq"]["error"]];
        if let Some(error) = errors.into_iter().find(|error| !error.is_null()) {
            return Err(self.parser.classify_error(error));
        }
        let add = match self.parser.remote.service.protocol {
            WireProtocol::OpenAi | WireProtocol::Cohere => openai::merge_chunk,
            WireProtocol::Anthropic => anthropic::merge_chunk,
            WireProtocol::Gemini => gemini::merge_chunk,
            WireProtocol::Ollama => ollama::merge_chunk,
        };
        let progress = add(&mut self.reply, piece, &mut self.sink);
        self.is_finished |= progress != StreamStatus::InProgress;
        Ok(match progress {
            StreamStatus::Closed => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        })
    }

    pub(crate) fn into_reply(mut self) -> Result<Value, AttemptError> {
        if !self.is_finished {
            return Err(truncated_reply_error());
        }
        self.sink.flush_until(self.sink.buffer.len());
        Ok(self.reply)
    }
}

/// Passes pieces on, holding back only what may be part of a tag.
pub(super) struct DeltaSink<'a> {
    on_delta: &'a (dyn Fn(ReplyDelta) + Sync),
    buffer: String,
    state: ThinkTagState,
}

#[derive(Clone, Copy, PartialEq)]
enum ThinkTagState {
    Start,
    Thinking,
    AfterThinking,
    Text,
}

impl DeltaSink<'_> {
    pub(super) fn push_thinking(&self, piece: &str) {
        if !piece.is_empty() {
            (self.on_delta)(ReplyDelta::Thinking(piece));
        }
    }

    pub(super) fn push_text(&mut self, piece: &str) {
        self.buffer += piece;
        if self.state == ThinkTagState::Start {
            match self.buffer.trim_start().strip_prefix(THINK_OPEN_TAG) {
                Some(rest) => (self.buffer, self.state) = (rest.into(), ThinkTagState::Thinking),
                None if THINK_OPEN_TAG.starts_with(self.buffer.trim_start()) => return,
                None => self.state = ThinkTagState::Text,
            }
        }
        if self.state == ThinkTagState::Thinking {
            let Some(end) = self.buffer.find(THINK_CLOSE_TAG) else {
                let tag = self
                    .buffer
                    .rfind('<')
                    .filter(|at| THINK_CLOSE_TAG.starts_with(&self.buffer[*at..]));
                return self.flush_until(tag.unwrap_or(self.buffer.len()));
            };
            self.flush_until(end);
            (self.buffer, self.state) =
                (self.buffer[THINK_CLOSE_TAG.len()..].into(), ThinkTagState::AfterThinking);
        }
        if self.state == ThinkTagState::AfterThinking {
            self.buffer = self.buffer.trim_start().into();
            if !self.buffer.is_empty() {
                self.state = ThinkTagState::Text;
            }
        }
        self.flush_until(self.buffer.len());
    }

    fn flush_until(&mut self, end: usize) {
        match &self.buffer[..end] {
            "" => {}
            piece if self.state == ThinkTagState::Thinking => self.push_thinking(piece),
            piece => (self.on_delta)(ReplyDelta::Text(piece)),
        }
        self.buffer.drain(..end);
    }
}
