//! The shape of a workflow: all that is needed to read its records back.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use agac_base::digest::Digest;
use agac_base::error::UserError;
use agac_workflow::plan::{ActionId, ActionWork, OutputFormat, Plan, Review};

/// Stored with each run, so that results stay readable while the workflow's files are being edited.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WorkflowGraph {
    /// In the plan's order.
    pub nodes: Vec<Arc<ActionNode>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ActionNode {
    pub id: ActionId,
    pub name: String,
    /// The branches to join: its dependencies, less those that another one already descends from.
    pub branches: Vec<ActionId>,
    /// For a first action, the feed that it reads.
    #[serde(rename = "feed")]
    pub input_source: Option<usize>,
    /// It takes a record that some of its branches sent elsewhere.
    #[serde(rename = "picks")]
    pub(crate) accepts_any_branch: bool,
    /// Unlike a `join` entry, it is given all the branches that the record did take.
    #[serde(default)]
    #[serde(rename = "gathers")]
    pub(crate) gathers_branches: bool,
    /// It is a file tool or lies below one, which sets the order of its records.
    #[serde(rename = "ranked")]
    pub is_ordered_by_file_tool: bool,
    /// Zero in a stepped run, whose results no edit outdates.
    pub definition: Digest,
    /// In a sandbox run, the definition before fake answers were put in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "written_definition")]
    pub original_definition: Option<Digest>,
    /// What a record must meet to pass its guard, for showing.
    pub guard: Option<String>,
    /// Whether its model is sent the observed fields beside the prompt.
    #[serde(default)]
    pub sends_context: bool,
    #[serde(rename = "versioned")]
    pub is_versioned: bool,
    pub output_format: OutputFormat,
    /// The fields that it declares, each with its schema.
    #[serde(default)]
    pub fields: Vec<(String, serde_json::Value)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<Review>,
}

impl ActionNode {
    /// Whether it belongs to a stepped run, in which finished work stands.
    pub fn keeps_results(&self) -> bool {
        self.definition == Digest::default()
    }
}

impl WorkflowGraph {
    pub fn from_plan(plan: &Plan) -> Self {
        let mut graph = Self::default();
        // By action: those that every one of its records has been through.
        let mut passed: Vec<Vec<bool>> = Vec::with_capacity(plan.actions.len());
        for action in &plan.actions {
            let picks = matches!(action.work, ActionWork::Join) || action.merges_branches;
            let needs = || action.needs.iter().copied();
            let implied: Vec<_> =
                (0..plan.actions.len()).map(|id| needs().any(|need| passed[need][id])).collect();
            let sure = |id| match picks {
                true => needs().all(|need| need == id || passed[need][id]),
                false => implied[id] || action.needs.contains(&id),
            };
            passed.push((0..plan.actions.len()).map(sure).collect());
            let branches = needs().filter(|&need| picks || !implied[need]);
            let below_file_tool =
                action.needs.iter().any(|&need| graph.nodes[need].is_ordered_by_file_tool);
            graph.nodes.push(Arc::new(ActionNode {
                id: action.id,
                name: action.name.clone(),
                branches: branches.collect(),
                input_source: action.input_source,
                accepts_any_branch: picks,
                gathers_branches: action.merges_branches,
                is_ordered_by_file_tool: below_file_tool || action.file_tool().is_some(),
                definition: if plan.is_stepped { Digest::default() } else { action.definition },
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
                    .map(|it| (it.name.clone(), it.schema.clone()))
                    .collect(),
            }));
        }
        graph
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

    /// For each action, whether it is one of `actions` or lies above one.
    pub fn with_ancestors(&self, actions: impl IntoIterator<Item = ActionId>) -> Vec<bool> {
        let mut marked = self.action_mask(actions);
        for node in self.nodes.iter().rev() {
            if marked[node.id] {
                node.branches.iter().for_each(|&branch| marked[branch] = true);
            }
        }
        marked
    }

    /// For each action, whether it is one of `actions` or lies below one.
    pub fn with_descendants(&self, actions: impl IntoIterator<Item = ActionId>) -> Vec<bool> {
        let mut marked = self.action_mask(actions);
        for node in &self.nodes {
            marked[node.id] |= node.branches.iter().any(|&branch| marked[branch]);
        }
        marked
    }

    fn action_mask(&self, actions: impl IntoIterator<Item = ActionId>) -> Vec<bool> {
        let mut marked = vec![false; self.nodes.len()];
        actions.into_iter().for_each(|action| marked[action] = true);
        marked
    }
}
