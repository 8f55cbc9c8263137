//! The workflows as the page draws them: actions, the fields on each edge, and findings.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use serde_json::{Value, json};

use super::WebServer;
use super::reply::{RouteRequest, RouteResult, json_response};
use agac_base::diagnostic::{Finding, FindingSeverity, Findings};
use agac_engine::api::CommandLine;
use agac_engine::output::{describe, profile};
use agac_store::record::WorkflowGraph;
use agac_workflow::compile::{CompileOptions, outline_actions};
use agac_workflow::config::{self, Project, WorkflowDir};
use agac_workflow::lint;
use agac_workflow::plan::{Action, Plan};

/// In a process of its own, since a builder workflow is code, and Node never forgets a module.
pub(super) fn list_workflows(server: &Arc<WebServer>, _: &RouteRequest) -> RouteResult {
    let output = server
        .agac_command(&CommandLine::new(&["catalog"]))?
        .output()
        .context("cannot start agac")?;
    let failed = |_| anyhow!("{}", String::from_utf8_lossy(&output.stderr).trim());
    json_response(serde_json::from_slice(&output.stdout).map_err(failed)?)
}

pub fn build(project: &Project, homes: &[WorkflowDir]) -> Vec<Value> {
    homes.iter().map(|home| workflow_json(project, home)).collect()
}

fn workflow_json(project: &Project, home: &WorkflowDir) -> Value {
    let mut findings = Findings::default();
    let loaded = config::load_workflow(project, &home.name, None, &mut findings);
    let plan = loaded.as_ref().and_then(|it| {
        lint::lint_loaded_workflow(project, it, &CompileOptions::default(), &mut findings)
    });
    let graph = plan.as_ref().map(WorkflowGraph::from_plan);
    let sketches = loaded.iter().flat_map(|it| outline_actions(it, findings.as_slice())).enumerate().map(|(id, it)| {
        json!({
            "name": it.name,
            "kind": it.kind,
            "intent": it.intent,
            "level": it.level,
            "needs": it.needs,
            "findings": it.finding_indexes,
            // Both are in order of level, and then as declared.
            "detail": plan.as_ref().zip(graph.as_ref()).map(|(plan, graph)| action_detail_json(plan, graph, &plan.actions[id])),
        })
    });
    json!({
        "name": home.name,
        "description": loaded.as_ref().map_or("", |it| &it.description),
        "scope": if home.is_global { "global" } else { "local" },
        "path": project.display_workflow_file(&home.name),
        "valid": plan.is_some(),
        "actions": sketches.collect::<Value>(),
        "findings": findings.as_slice().iter().map(finding_json).collect::<Value>(),
    })
}

fn action_detail_json(plan: &Plan, graph: &WorkflowGraph, action: &Action) -> Value {
    let scope = &action.scope;
    let references = scope.observe.iter().chain(&scope.passthrough).chain(&scope.attachments);
    let mut reads: Vec<_> = references.map(describe::reference_path).collect();
    reads.extend(describe::tested_paths(action).iter().map(|path| path.join(".")));
    reads.sort();
    reads.dedup();
    // A field comes by each dependency that its action lies above.
    let flows = action.needs.iter().map(|&need| {
        let above = graph.with_ancestors([need]);
        let comes = |field: &&String| {
            let owner = graph.find(field.split('.').next().unwrap_or_default());
            owner.is_ok_and(|owner| above[owner.id])
        };
        (plan.actions[need].name.clone(), json!(reads.iter().filter(comes).collect::<Vec<_>>()))
    });
    let facts = profile::summary(plan, action).into_iter().filter(|(_, text)| !text.is_empty());
    json!({
        "facts": facts.collect::<Vec<_>>(),
        "guarded": action.guard.is_some() || !action.cond_edge_sources.is_empty(),
        "prompt": action.llm().map(|llm| llm.prompt.source()),
        "schema": describe::output_schema(action).map(|schema| schema.json_schema()),
        "settings": profile::settings(action),
        "flows": flows.collect::<Value>(),
    })
}

fn finding_json(finding: &Finding) -> Value {
    let place =
        finding.span.as_ref().map(|span| format!("{}:{}", span.file.path, span.position().0));
    json!({
        "code": finding.code.name(),
        "severity": if finding.severity == FindingSeverity::Error { "error" } else { "warning" },
        "message": finding.message,
        "fix": finding.hint,
        "place": place,
        "excerpt": finding.excerpt().map(str::trim),
    })
}
