//! A reply that is still arriving.

use std::ops::ControlFlow;

use serde_json::{Value, json};

use super::{anthropic, gemini, ollama, openai};
use crate::vendors::Delta;
use crate::vendors::delivery::Failure;
use crate::vendors::protocol::{Exchange, Protocol, broken_off};

/// Open models may write their thinking between these, ahead of the answer.
pub(super) const THINK: &str = "<think>";
pub(super) const THOUGHT: &str = "</think>";

pub(in crate::vendors) struct Draft<'a> {
    exchange: &'a Exchange<'a>,
    reply: Value,
    is_finished: bool,
    teller: Teller<'a>,
}

/// What a piece says of the end of its stream.
#[derive(PartialEq)]
pub(super) enum Progress {
    Going,
    /// The reply is whole, though its usage may follow.
    Finished,
    Closed,
}

impl<'a> Draft<'a> {
    pub(in crate::vendors) fn new(
        exchange: &'a Exchange<'a>,
        on_delta: &'a (dyn Fn(Delta) + Sync),
    ) -> Self {
        let teller = Teller { on_delta, held: String::new(), place: Place::Start };
        Self { exchange, reply: json!({}), is_finished: false, teller }
    }

    /// Takes the data of a server-sent event.
    pub(in crate::vendors) fn hear(&mut self, data: &str) -> Result<ControlFlow<()>, Failure> {
        match data.trim() {
            "" => Ok(ControlFlow::Continue(())),
            "[DONE]" => {
                self.is_finished = true;
                Ok(ControlFlow::Break(()))
            }
            data => self.add(&serde_json::from_str(data).map_err(|_| broken_off())?),
        }
    }

    pub(in crate::vendors) fn add(&mut self, piece: &Value) -> Result<ControlFlow<()>, Failure> {
        let errors = [&piece["error"], &piece["choices"][0]["error"], &piece["x_groq"]["error"]];
        if let Some(error) = errors.into_iter().find(|error| !error.is_null()) {
            return Err(self.exchange.classify(error));
        }
        let add = match self.exchange.remote.service.protocol {
            Protocol::OpenAi | Protocol::Cohere => openai::add,
            Protocol::Anthropic => anthropic::add,
            Protocol::Gemini => gemini::add,
            Protocol::Ollama => ollama::add,
        };
        let progress = add(&mut self.reply, piece, &mut self.teller);
        self.is_finished |= progress != Progress::Going;
        Ok(match progress {
            Progress::Closed => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        })
    }

    pub(in crate::vendors) fn whole(mut self) -> Result<Value, Failure> {
        if !self.is_finished {
            return Err(broken_off());
        }
        self.teller.release(self.teller.held.len());
        Ok(self.reply)
    }
}

/// Passes pieces on, holding back only what may be part of a tag.
pub(super) struct Teller<'a> {
    on_delta: &'a (dyn Fn(Delta) + Sync),
    held: String,
    place: Place,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Start,
    Thinking,
    AfterThinking,
    Text,
}

impl Teller<'_> {
    pub(super) fn thinking(&self, piece: &str) {
        if !piece.is_empty() {
            (self.on_delta)(Delta::Thinking(piece));
        }
    }

    pub(super) fn text(&mut self, piece: &str) {
        self.held += piece;
        if self.place == Place::Start {
            match self.held.trim_start().strip_prefix(THINK) {
                Some(rest) => (self.held, self.place) = (rest.into(), Place::Thinking),
                None if THINK.starts_with(self.held.trim_start()) => return,
                None => self.place = Place::Text,
            }
        }
        if self.place == Place::Thinking {
            let Some(end) = self.held.find(THOUGHT) else {
                let tag = self.held.rfind('<').filter(|at| THOUGHT.starts_with(&self.held[*at..]));
                return self.release(tag.unwrap_or(self.held.len()));
            };
            self.release(end);
            (self.held, self.place) = (self.held[THOUGHT.len()..].into(), Place::AfterThinking);
        }
        if self.place == Place::AfterThinking {
            self.held = self.held.trim_start().into();
            if !self.held.is_empty() {
                self.place = Place::Text;
            }
        }
        self.release(self.held.len());
    }

    fn release(&mut self, end: usize) {
        match &self.held[..end] {
            "" => {}
            piece if self.place == Place::Thinking => self.thinking(piece),
            piece => (self.on_delta)(Delta::Text(piece)),
        }
        self.held.drain(..end);
    }
}
