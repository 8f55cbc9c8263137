//! Bounds the size of a workflow once each action has its own copy of its prompt and its defaults.

use super::node::{Kind, Node};
use crate::diagnostic::{Code, Finding, Span};

const MAX_BYTES: usize = 32 << 20;
/// What a YAML value counts for, besides its text.
const VALUE_BYTES: usize = 64;
/// What a template's tag counts for, since it is compiled.
const TAG_BYTES: usize = 256;

/// The size of the actions that have been read so far.
#[derive(Default)]
pub(super) struct Expansion {
    bytes: usize,
}

impl Expansion {
    pub(super) fn add_bytes(&mut self, bytes: usize) {
        self.bytes = self.bytes.saturating_add(bytes);
    }

    pub(super) fn add_template(&mut self, text: &str) {
        let tags = text.matches("{{").count() + text.matches("{%").count();
        self.add_bytes(text.len() + tags * TAG_BYTES);
    }

    pub(super) fn add_node(&mut self, node: &Node) {
        self.add_bytes(VALUE_BYTES);
        match &node.kind {
            Kind::Text(text) | Kind::Deferred(text) => self.add_bytes(text.len()),
            Kind::List(items) => {
                for item in items {
                    self.add_node(item);
                }
            }
            Kind::Map(entries) => {
                for (name, entry) in entries {
                    self.add_bytes(name.len());
                    self.add_node(&entry.value);
                }
            }
            Kind::Null | Kind::Bool(_) | Kind::Number(_) => {}
        }
    }

    pub(super) fn is_past_limit(&self) -> bool {
        self.bytes > MAX_BYTES
    }

    pub(super) fn refusal(at: &Span) -> Finding {
        let message = format!(
            "the workflow's actions come to more than {} MB, with their versions and prompts",
            MAX_BYTES >> 20
        );
        Code::Limit.at(at, message).fix("move long text into a seed file, which they then share")
    }
}
