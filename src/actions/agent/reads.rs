//! Watches the files that an agent reads, so that a change to one redoes the records that read it.

use serde_json::Value;

use super::stage::Scene;
use crate::agent::{Unattended, arguments};
use crate::vendors::ToolCall;
use crate::watch::{Access, WatchedFile};

impl<S> Scene<'_, S> {
    /// The path that a call of `read` names, if it is watched. An agent that can change files is
    /// not watched, because it must resume on what it read before its own changes.
    pub(super) fn watched_path(&self, call: &ToolCall) -> Option<String> {
        let is_remote = self.task.performer.fleet(self.task.action).is_some();
        if call.name != "read" || self.agent.can_change_files() || is_remote {
            return None;
        }
        Some(arguments::<Value>(call).ok()?.get("path")?.as_str()?.to_owned())
    }

    pub(super) fn look(&self, path: &str) -> WatchedFile {
        let is_folder = self.crew.toolbox.location.root.join(path).is_dir();
        let access = if is_folder { Access::Listing } else { Access::Content };
        self.crew.files.look(access, path)
    }

    /// Whether the stored result of a `read` still stands. One that is refused today does, as long
    /// as its file is there.
    pub(super) async fn reads_the_same(&self, call: &ToolCall, path: &str, stored: &str) -> bool {
        let toolbox = &self.crew.toolbox;
        let now = toolbox.call(call, &Unattended).await;
        if now.is_error { toolbox.location.root.join(path).exists() } else { now.text == stored }
    }
}
