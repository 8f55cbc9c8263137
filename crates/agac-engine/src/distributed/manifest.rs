//! What two machines must agree on before one works for the other.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::json;

use agac_base::digest::{Digest, DigestBuilder};
use agac_workflow::config::display_path;
use agac_workflow::plan::{Action, Plan};

const MAX_DIFFERENCES_LISTED: usize = 10;

/// A digest for each part of a workflow, under the words that name it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct WorkflowManifest(IndexMap<String, String>);

impl WorkflowManifest {
    pub(crate) fn from_plan(plan: &Plan) -> Self {
        let short = |digest: Digest| digest.to_string()[..16].to_owned();
        let functions = plan.functions.iter().map(|function| {
            let file = display_path(&plan.root, &function.file);
            (
                format!("`{}` in {file}, or a file that it imports", function.name),
                short(function.digest),
            )
        });
        let actions = plan
            .actions
            .iter()
            .map(|it| (format!("the action `{}`", it.name), short(action_digest(it))));
        Self(functions.chain(actions).collect())
    }

    /// From a worker's side. `None` if they agree.
    pub(crate) fn differences(&self, coordinators: &Self) -> Option<String> {
        let theirs = coordinators.0.iter().filter_map(|(part, digest)| match self.0.get(part) {
            None => Some(format!("the worker lacks {part}")),
            Some(own) => (own != digest).then(|| format!("they differ in {part}")),
        });
        let own = self.0.keys().filter(|part| !coordinators.0.contains_key(*part));
        let mut all = theirs.chain(own.map(|part| format!("only the worker has {part}")));
        let mut named: Vec<_> =
            all.by_ref().take(MAX_DIFFERENCES_LISTED).map(|it| format!("\n  {it}")).collect();
        named.extend(all.next().map(|_| "\n  and more".into()));
        (!named.is_empty())
            .then(|| format!("its project is not the coordinator's:{}", named.concat()))
    }
}

/// With the settings that shape no result, but that a worker acts on.
fn action_digest(action: &Action) -> Digest {
    let models: Vec<_> = action.models().map(|it| (it.timeout, &it.key_variable)).collect();
    let settings = json!([action.queue, action.record_concurrency, action.timeout, models]);
    DigestBuilder::new().add_part(action.definition).add_part(settings.to_string()).finish()
}
