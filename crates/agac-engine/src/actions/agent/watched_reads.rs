//! Watches the files that an agent reads, so that a record is redone when a file that was read for
//! it changes.

use agac_agent::{RejectingApprover, parse_arguments};
use agac_llm::ToolCall;
use agac_store::watch::{FileAccess, WatchedFile};
use serde_json::Value;

use super::session::AgentContext;

impl<S> AgentContext<'_, S> {
    /// Returns the path that a call of `read` names, if that path is to be watched. Reads on a
    /// remote worker are not watched. Nor are those of an agent that can change files, because it
    /// must resume from what it read before its own changes.
    pub(super) fn watched_path(&self, call: &ToolCall) -> Option<String> {
        let is_remote = self.task.executor.remote_workers(self.task.action).is_some();
        if call.name != "read" || self.agent.spec.can_change_files() || is_remote {
            return None;
        }
        let arguments: Value = parse_arguments(call).ok()?;
        Some(arguments.get("path")?.as_str()?.to_owned())
    }

    /// Records the present state of a file or folder, for a later run to compare with.
    pub(super) fn snapshot_file(&self, path: &str) -> WatchedFile {
        let resources = self.agent.resources;
        let is_folder = resources.toolbox.location.root.join(path).is_dir();
        let access = if is_folder { FileAccess::Listing } else { FileAccess::Content };
        resources.files.snapshot(access, path)
    }

    /// Repeats a `read` to see whether its stored result is still valid. If the read is refused
    /// now, the stored result stays valid for as long as the file exists.
    pub(super) async fn is_read_unchanged(
        &self,
        call: &ToolCall,
        path: &str,
        stored_text: &str,
    ) -> bool {
        let toolbox = &self.agent.resources.toolbox;
        let current = toolbox.call(call, &RejectingApprover).await;
        if current.is_error {
            toolbox.location.root.join(path).exists()
        } else {
            current.text == stored_text
        }
    }
}
