//! Lists a workflow's actions and dependencies for a diagram. Unlike a plan, the outline can be
//! made even if the workflow has errors.

use agac_base::diagnostic::{Finding, Findings};
use serde_json::Value;

use super::graph::DependencyGraph;
use crate::config::{WorkConfig, WorkflowConfig};

/// What a diagram shows of one action.
pub struct ActionOutline {
    pub name: String,
    pub kind: &'static str,
    pub intent: String,
    pub level: usize,
    pub needs: Vec<String>,
    /// The prompt and the schema as they are written, if they could be read.
    pub prompt: Option<String>,
    pub schema: Option<Value>,
    /// The indexes of the findings that lie in the action's settings, prompt or schema.
    pub finding_indexes: Vec<usize>,
}

/// Returns the actions that could be read, ordered by level.
pub fn outline_actions(workflow: &WorkflowConfig, findings: &[Finding]) -> Vec<ActionOutline> {
    // The caller already has the findings, so the graph's own are discarded.
    let graph = DependencyGraph::build(workflow, &mut Findings::default());
    let levels = graph.levels();
    let outlines = workflow.actions.iter().enumerate().map(|(index, action)| ActionOutline {
        name: action.name.value.clone(),
        kind: match &action.work {
            WorkConfig::Llm(_) if action.work.agent().is_some() => "agent",
            WorkConfig::Llm(_) => "llm",
            WorkConfig::Tool(_) => "tool",
            WorkConfig::Mcp(_) => "mcp",
            WorkConfig::Review(_) => "hitl",
            WorkConfig::BuilderNode(_) => "node",
            WorkConfig::Route(_) => "route",
            WorkConfig::Join => "join",
            WorkConfig::Operator(operator) => operator.kind(),
            WorkConfig::Upstream { .. } => "upstream",
            WorkConfig::Unknown => "unknown",
        },
        intent: action.intent.clone(),
        // With a cycle there are no levels, so the actions are drawn in declaration order.
        level: levels.as_ref().map_or(index, |levels| levels[index]),
        needs: graph.needs(index).map(|need| graph.action(need).name.value.clone()).collect(),
        prompt: match &action.work {
            WorkConfig::Llm(llm) => llm.prompt.as_ref().map(|prompt| prompt.source()),
            _ => None,
        },
        schema: action.work.schema().map(|schema| schema.value.clone()),
        finding_indexes: (0..findings.len())
            .filter(|&position| {
                findings[position].span.as_ref().is_some_and(|span| action.contains_span(span))
            })
            .collect(),
    });
    let mut outlines: Vec<_> = outlines.collect();
    outlines.sort_by_key(|outline| outline.level);
    outlines
}
