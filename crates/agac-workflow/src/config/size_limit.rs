//! Bounds the size of a workflow once each action has its own copy of its prompt and its defaults.
//! An action with `versions` counts once for each copy that they make of it.

use agac_base::diagnostic::{Code, Finding, Span};

use super::yaml_node::{YamlKind, YamlNode};

const MAX_EXPANDED_BYTES: usize = 32 << 20;
/// The bytes that are counted for each YAML value, besides its text.
const BYTES_PER_VALUE: usize = 64;
/// The bytes that are counted for each tag of a template, since tags are compiled.
const BYTES_PER_TAG: usize = 256;

/// An estimate of the memory that the actions read so far take up.
#[derive(Default)]
pub(super) struct ExpandedSize {
    bytes: usize,
}

impl ExpandedSize {
    pub(super) fn add_bytes(&mut self, bytes: usize) {
        self.bytes = self.bytes.saturating_add(bytes);
    }

    pub(super) fn add_template(&mut self, text: &str) {
        let tags = text.matches("{{").count() + text.matches("{%").count();
        self.add_bytes(text.len() + tags * BYTES_PER_TAG);
    }

    pub(super) fn add_node(&mut self, node: &YamlNode) {
        self.add_bytes(BYTES_PER_VALUE);
        match &node.kind {
            // Deferred text has Jinja tags that are filled in later.
            YamlKind::Text(text) | YamlKind::Deferred(text) => self.add_bytes(text.len()),
            YamlKind::List(items) => {
                for item in items {
                    self.add_node(item);
                }
            }
            YamlKind::Map(entries) => {
                for (name, entry) in entries {
                    self.add_bytes(name.len());
                    self.add_node(&entry.value);
                }
            }
            YamlKind::Null | YamlKind::Bool(_) | YamlKind::Number(_) => {}
        }
    }

    pub(super) fn is_past_limit(&self) -> bool {
        self.bytes > MAX_EXPANDED_BYTES
    }

    pub(super) fn limit_error(at: &Span) -> Finding {
        let message = format!(
            "the workflow's actions come to more than {} MB, with their versions and prompts",
            MAX_EXPANDED_BYTES >> 20
        );
        Code::Limit
            .error_at(at, message)
            .with_hint_text("move long text into a seed file, so that all actions share one copy")
    }
}
