//! The shape of a workflow: its actions and their dependencies, with everything else that is needed
//! to read its records back from the store.

use std::sync::Arc;

use agac_base::digest::Digest;
use agac_base::error::UserError;
use agac_workflow::plan::{ActionId, ActionWork, OutputFormat, Plan, Review};
use serde::{Deserialize, Serialize};

use super::special_digests::STEPPED_DEFINITION;

/// The graph that is stored with each run, so that results stay readable while the workflow's files
/// are being edited.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WorkflowGraph {
    /// The actions, in the plan's order.
    pub nodes: Vec<Arc<ActionNode>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ActionNode {
    pub id: ActionId,
    pub name: String,
    /// The branches to join: the action's dependencies, less those that another one already
    /// descends from.
    pub branches: Vec<ActionId>,
    /// The input source that the action reads, if it is a first action.
    #[serde(rename = "feed")]
    pub input_source: Option<usize>,
    /// Whether the action accepts a record that was routed away from some of its branches.
    #[serde(rename = "picks")]
    pub(crate) accepts_any_branch: bool,
    /// Whether the action is given all the branches that the record did take, unlike a `join`
    /// entry.
    #[serde(default)]
    #[serde(rename = "gathers")]
    pub(crate) gathers_branches: bool,
    /// Whether the action is a file tool (one that is given a whole file's records) or depends on
    /// one. That tool's output then sets the order of the action's records.
    #[serde(rename = "ranked")]
    pub is_ordered_by_file_tool: bool,
    /// The action whose groups are the rows that this one works on, or `None` for the input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row_set: Option<ActionId>,
    /// Whether the action has a `group_by`. Its `branches` then lead to the groups' members.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_group_by: bool,
    /// Whether the action is a `dedupe` or a `take`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub selects_records: bool,
    /// The `take` that ends the action's work when it has enough records.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped_by: Option<ActionId>,
    /// The digest of the action's definition. See [`Self::keeps_results`] for a stepped run.
    pub definition: Digest,
    /// In a sandbox run, the definition before fake answers were put in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "written_definition")]
    pub original_definition: Option<Digest>,
    /// The condition that a record must meet to pass the guard, as text to show.
    pub guard: Option<String>,
    /// Whether the action's model is sent the observed fields beside the prompt.
    #[serde(default)]
    pub sends_context: bool,
    #[serde(rename = "versioned")]
    pub is_versioned: bool,
    pub output_format: OutputFormat,
    /// The output fields that the action declares, each with its schema.
    #[serde(default)]
    pub fields: Vec<(String, serde_json::Value)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<Review>,
}

impl ActionNode {
    /// Whether the action is a `take` that ends at the row which completes its count.
    pub fn is_stopping_take(&self) -> bool {
        self.stopped_by == Some(self.id)
    }

    /// Whether the action belongs to a stepped run, in which edits do not outdate finished work.
    pub fn keeps_results(&self) -> bool {
        self.definition == STEPPED_DEFINITION
    }
}

impl WorkflowGraph {
    pub fn from_plan(plan: &Plan) -> Self {
        let mut graph = Self::default();
        // `always_passed[a][b]` says that every record of action `a` has been through action `b`.
        let mut always_passed: Vec<Vec<bool>> = Vec::with_capacity(plan.actions.len());
        for action in &plan.actions {
            let accepts_any_branch =
                matches!(action.work, ActionWork::Join) || action.merges_branches;
            let needs = || action.needs.iter().copied();
            let implied: Vec<_> = (0..plan.actions.len())
                .map(|id| needs().any(|need| always_passed[need][id]))
                .collect();
            let is_always_passed = |id| {
                if accepts_any_branch {
                    needs().all(|need| need == id || always_passed[need][id])
                } else {
                    implied[id] || action.needs.contains(&id)
                }
            };
            always_passed.push((0..plan.actions.len()).map(is_always_passed).collect());
            let branches = needs().filter(|&need| accepts_any_branch || !implied[need]);
            graph.nodes.push(Arc::new(ActionNode {
                id: action.id,
                name: action.name.clone(),
                branches: branches.collect(),
                input_source: action.input_source,
                accepts_any_branch,
                gathers_branches: action.merges_branches,
                is_ordered_by_file_tool: action.is_ordered_by_file_tool,
                row_set: action.row_set,
                has_group_by: action.grouping.is_some(),
                selects_records: action.selects_records(),
                stopped_by: action.stopped_by,
                definition: if plan.is_stepped { STEPPED_DEFINITION } else { action.definition },
                original_definition: plan
                    .sandbox
                    .as_ref()
                    .map(|sandbox| sandbox.real_definitions[action.id]),
                guard: action.guard.as_ref().map(|guard| match guard.is_inverted {
                    true => format!("not ({})", guard.text),
                    false => guard.text.clone(),
                }),
                sends_context: action.scope.sends_context,
                is_versioned: action.scope.version.is_some(),
                review: action.review().cloned(),
                output_format: action.output_format,
                fields: action
                    .output_fields
                    .iter()
                    .map(|field| (field.name.clone(), field.schema.clone()))
                    .collect(),
            }));
        }
        graph
    }

    /// Returns the actions after which the sets of groups are named.
    pub fn groupings(&self) -> impl Iterator<Item = &Arc<ActionNode>> {
        self.nodes.iter().filter(|node| node.row_set == Some(node.id))
    }

    /// Returns the row set of the records that reach `node`. With `group_by`, those are the
    /// members.
    pub fn incoming_row_set(&self, node: &ActionNode) -> Option<ActionId> {
        self.nodes[*node.branches.first()?].row_set
    }

    pub fn find(&self, name: &str) -> anyhow::Result<&Arc<ActionNode>> {
        self.nodes.iter().find(|node| node.name == name).ok_or_else(|| {
            let names: Vec<_> = self.nodes.iter().map(|node| node.name.as_str()).collect();
            anyhow::anyhow!(
                UserError::not_found(format!("there is no action `{name}`"))
                    .with_hint(format!("name one of {}", names.join(", ")))
            )
        })
    }

    /// Returns, for each action, whether it is one of `actions` or one of them depends on it,
    /// directly or not.
    pub fn with_ancestors(&self, actions: impl IntoIterator<Item = ActionId>) -> Vec<bool> {
        let mut marked = self.action_mask(actions);
        for node in self.nodes.iter().rev() {
            if marked[node.id] {
                for &branch in &node.branches {
                    marked[branch] = true;
                }
            }
        }
        marked
    }

    /// Returns, for each action, whether it is one of `actions` or depends on one of them, directly
    /// or not.
    pub fn with_descendants(&self, actions: impl IntoIterator<Item = ActionId>) -> Vec<bool> {
        let mut marked = self.action_mask(actions);
        for node in &self.nodes {
            marked[node.id] |= node.branches.iter().any(|&branch| marked[branch]);
        }
        marked
    }

    fn action_mask(&self, actions: impl IntoIterator<Item = ActionId>) -> Vec<bool> {
        let mut marked = vec![false; self.nodes.len()];
        for action in actions {
            marked[action] = true;
        }
        marked
    }
}
