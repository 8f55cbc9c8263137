//! Watches the files that an agent reads, so that a change to one redoes the records that read it.

use serde_json::Value;

use super::stage::AgentContext;
use agac_agent::{RejectingApprover, parse_arguments};
use agac_llm::ToolCall;
use agac_store::watch::{FileAccess, WatchedFile};

impl<S> AgentContext<'_, S> {
    /// The path that a call of `read` names, if it is watched. An agent that can change files is
    /// not watched, because it must resume on what it read before its own changes.
    pub(super) fn watched_path(&self, call: &ToolCall) -> Option<String> {
        let is_remote = self.task.executor.remote_workers(self.task.action).is_some();
        if call.name != "read" || self.agent.can_change_files() || is_remote {
            return None;
        }
        Some(parse_arguments::<Value>(call).ok()?.get("path")?.as_str()?.to_owned())
    }

    pub(super) fn snapshot_file(&self, path: &str) -> WatchedFile {
        let is_folder = self.resources.toolbox.location.root.join(path).is_dir();
        let access = if is_folder { FileAccess::Listing } else { FileAccess::Content };
        self.resources.files.snapshot(access, path)
    }

    /// Whether the stored result of a `read` still stands. One that is refused today does, as long
    /// as its file is there.
    pub(super) async fn is_read_unchanged(
        &self,
        call: &ToolCall,
        path: &str,
        stored: &str,
    ) -> bool {
        let toolbox = &self.resources.toolbox;
        let now = toolbox.call(call, &RejectingApprover).await;
        if now.is_error { toolbox.location.root.join(path).exists() } else { now.text == stored }
    }
}
