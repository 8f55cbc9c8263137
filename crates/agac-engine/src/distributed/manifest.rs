//! Checks that a worker has the same workflow and the same code as the coordinator that sends it
//! work. The coordinator sends its manifest with the work, and the worker compares it with its own.

use agac_base::digest::{Digest, DigestBuilder};
use agac_workflow::config::display_path;
use agac_workflow::plan::{Action, Plan};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::json;

const MAX_DIFFERENCES_LISTED: usize = 10;
/// How many characters of each digest a manifest keeps.
const SHORT_DIGEST_CHARS: usize = 16;

/// A digest of each function and action of a workflow, keyed by the name that error messages use
/// for it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct WorkflowManifest(IndexMap<String, String>);

impl WorkflowManifest {
    pub(crate) fn from_plan(plan: &Plan) -> Self {
        let shorten = |digest: Digest| digest.to_string()[..SHORT_DIGEST_CHARS].to_owned();
        let mut parts = IndexMap::new();
        for function in &plan.functions {
            let file = display_path(&plan.root, &function.file);
            let part = format!("`{}` in {file}, or a file that it imports", function.name);
            parts.insert(part, shorten(function.digest));
        }
        for action in &plan.actions {
            parts.insert(format!("the action `{}`", action.name), shorten(action_digest(action)));
        }
        Self(parts)
    }

    /// Describes how this worker's manifest differs from the coordinator's, if it does.
    pub(crate) fn differences(&self, coordinator: &Self) -> Option<String> {
        let mut differences = Vec::new();
        for (part, digest) in &coordinator.0 {
            match self.0.get(part) {
                None => differences.push(format!("the worker lacks {part}")),
                Some(own) if own != digest => differences.push(format!("they differ in {part}")),
                Some(_) => {}
            }
        }
        for part in self.0.keys() {
            if !coordinator.0.contains_key(part) {
                differences.push(format!("only the worker has {part}"));
            }
        }
        if differences.is_empty() {
            return None;
        }
        if differences.len() > MAX_DIFFERENCES_LISTED {
            differences.truncate(MAX_DIFFERENCES_LISTED);
            differences.push("and more".into());
        }
        Some(format!("its project is not the coordinator's:\n  {}", differences.join("\n  ")))
    }
}

/// Hashes the action's definition, and also the settings that change no result but that a worker
/// acts on.
fn action_digest(action: &Action) -> Digest {
    let models: Vec<_> =
        action.models().map(|model| (model.timeout, &model.key_variable)).collect();
    let settings = json!([action.queue, action.record_concurrency, action.timeout, models]);
    DigestBuilder::new().add_part(action.definition).add_part(settings.to_string()).finish()
}
