//! The arguments of one tool call, once they have been checked against the tool's schema.

use serde_json::Value;

use crate::cli::args::parse_workflow_name;

pub(super) struct ToolArguments(pub(super) Value);

impl ToolArguments {
    /// The argument, or null if it was left out.
    pub(super) fn value(&self, name: &str) -> &Value {
        &self.0[name]
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.value(name).as_str()
    }

    /// A string argument that the tool's schema requires, and so is always present.
    pub(super) fn required(&self, name: &str) -> &str {
        self.text(name).unwrap_or_default()
    }

    pub(super) fn is_on(&self, name: &str) -> bool {
        self.value(name) == true
    }

    /// A whole number, which JSON Schema also allows to be written as `5.0`.
    pub(super) fn count(&self, name: &str) -> Option<usize> {
        self.value(name).as_f64().map(|count| count as usize)
    }

    /// The workflow's name. As on the command line, the path of its file is also accepted.
    pub(super) fn workflow(&self) -> String {
        let Ok(name) = parse_workflow_name(self.required("workflow"));
        name
    }
}
