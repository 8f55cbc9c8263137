//! Decides where a record stops if a review rejected it or its loop never passed. That outcome is
//! called its verdict.
//!
//! Such a record still goes to each reader (an action that reads the verdict), to the actions that
//! lead to a reader, and to the actions below a reader. It stops at the first action of any other
//! path. It never enters a file tool, which processes all records together, merely to reach a
//! reader below that tool.

use agac_base::diagnostic::{Code, Findings};

use super::options::CompileOptions;
use super::plan_builder::build_plan;
use super::upstream;
use super::verdict_reads::VerdictReadDetector;
use crate::config::{self, BranchAlias, Project, WorkflowConfig};
use crate::plan::{Action, ActionId, ActionWork, InputSource, Plan, RequiredVerdict, VerdictKind};

/// Fills in each action's `required_verdicts`.
pub(super) fn assign_required_verdicts(
    project: &Project,
    workflow: &WorkflowConfig,
    plan: &mut Plan,
    findings: &mut Findings,
) {
    let mut stops = local_stop_points(project, workflow, plan, findings);
    stops.extend(upstream_stop_points(project, workflow, plan, findings));
    for (id, verdict) in stops {
        let action = &mut plan.actions[id];
        action.scope.state_keys.extend(state_keys(&verdict));
        action.required_verdicts.push(verdict);
    }
}

/// Returns the actions at which the verdicts of this workflow stop a record. A reader in a workflow
/// further down lets the record through.
fn local_stop_points(
    project: &Project,
    workflow: &WorkflowConfig,
    plan: &Plan,
    findings: &mut Findings,
) -> Vec<(ActionId, RequiredVerdict)> {
    let verdicts = verdict_sources(workflow, plan);
    if verdicts.is_empty() {
        return Vec::new();
    }
    let downstream = upstream::downstream_workflows(project, &plan.name);
    let downstream: Vec<_> =
        downstream.iter().filter_map(|name| compile_linked_workflow(project, name)).collect();
    let mut stops = Vec::new();
    for (id, verdict) in verdicts {
        let reach = VerdictReach::from_source(workflow, plan, &verdict, id);
        reach.warn_of_function_guards(workflow, &verdict, findings);
        let mut wanted = reach.is_reader.clone();
        for (other_workflow, other_plan) in &downstream {
            let other_reach = reach.continue_downstream(other_workflow, other_plan, &verdict);
            let on_the_way = other_reach.actions_leading_to(other_reach.is_reader.clone());
            for (original, stand_in) in linked_action_pairs(plan, other_plan) {
                wanted[original] |= on_the_way[stand_in] && reach.is_reached[original];
            }
        }
        stops.extend(reach.stop_points(wanted).into_iter().map(|id| (id, verdict.clone())));
    }
    stops
}

/// Returns the actions at which the verdicts of the workflows that this one reads stop a record.
fn upstream_stop_points(
    project: &Project,
    workflow: &WorkflowConfig,
    plan: &Plan,
    findings: &mut Findings,
) -> Vec<(ActionId, RequiredVerdict)> {
    let names: indexmap::IndexSet<_> = (plan.input_sources.iter())
        .filter_map(|source| match source {
            InputSource::Upstream { workflow, .. } => Some(workflow),
            InputSource::Files(_) => None,
        })
        .collect();
    let mut stops = Vec::new();
    for (other_workflow, other_plan) in
        names.iter().filter_map(|name| compile_linked_workflow(project, name))
    {
        // The other workflow's state is not available here, so verdicts that read it are skipped.
        let verdicts = verdict_sources(&other_workflow, &other_plan).into_iter();
        for (id, verdict) in verdicts.filter(|(_, verdict)| state_keys(verdict).is_empty()) {
            let other_reach = VerdictReach::from_source(&other_workflow, &other_plan, &verdict, id);
            let reach = other_reach.continue_downstream(workflow, plan, &verdict);
            reach.warn_of_function_guards(workflow, &verdict, findings);
            let verdict = RequiredVerdict { is_upstream: true, ..verdict };
            let found = reach.stop_points(reach.is_reader.clone());
            stops.extend(found.into_iter().map(|id| (id, verdict.clone())));
        }
    }
    stops
}

/// Returns another workflow with its plan, or `None` if it has an error, which is reported when
/// that workflow is compiled itself.
fn compile_linked_workflow(project: &Project, name: &str) -> Option<(WorkflowConfig, Plan)> {
    let findings = &mut Findings::default();
    let workflow = config::load_workflow(project, name, None, findings)?;
    let outputs = upstream::check_links(project, &workflow, findings);
    let plan = build_plan(project, &workflow, outputs, &CompileOptions::default(), findings)?;
    Some((workflow, plan))
}

/// Returns each action of `upstream` that `downstream` reads, with the placeholder action that
/// represents it in `downstream`.
fn linked_action_pairs(upstream: &Plan, downstream: &Plan) -> Vec<(ActionId, ActionId)> {
    let link = |stand_in: &Action| match &downstream.input_sources[stand_in.input_source?] {
        InputSource::Upstream { workflow, action, .. } if *workflow == upstream.name => {
            let original = upstream.actions.iter().find(|original| original.name == *action)?;
            Some((original.id, stand_in.id))
        }
        _ => None,
    };
    downstream.actions.iter().filter_map(link).collect()
}

/// Returns the reviews and loops of a plan, each with its verdict.
fn verdict_sources(workflow: &WorkflowConfig, plan: &Plan) -> Vec<(ActionId, RequiredVerdict)> {
    let verdict = |action: &Action| {
        let kind = match action.work {
            ActionWork::Review(_) => VerdictKind::Review,
            ActionWork::Join => {
                // Ids follow dependency order, so the highest id is the final round's result.
                let last = &plan.actions[*action.needs.iter().max()?];
                VerdictKind::Loop {
                    last_result: last.name.clone(),
                    until: last.until.clone()?,
                    is_critique: is_critique(workflow, plan, action, last),
                }
            }
            _ => return None,
        };
        Some((action.id, RequiredVerdict { action: action.name.clone(), kind, is_upstream: false }))
    };
    plan.actions.iter().filter_map(verdict).collect()
}

/// Whether the loop that ends at `end` has a separate critique step. That is so if `last`, the
/// final round's result, depends on another action of its round, and the round receives an earlier
/// result as feedback.
fn is_critique(workflow: &WorkflowConfig, plan: &Plan, end: &Action, last: &Action) -> bool {
    let config = workflow.actions.iter().find(|config| config.name.value == last.name);
    let Some(flow) = config.map(|config| &config.flow) else { return false };
    let is_result = |name: &String| end.needs.iter().any(|&id| plan.actions[id].name == *name);
    let mut aliases = flow.branch_instance.iter().flat_map(|instance| instance.aliases.values());
    last.needs.iter().any(|&id| plan.actions[id].name.starts_with(&flow.prefix))
        && aliases
            .any(|alias| matches!(alias, BranchAlias::Feedback(Some(name)) if is_result(name)))
}

/// Returns the keys of the run's state that a loop's `until` reads.
fn state_keys(verdict: &RequiredVerdict) -> Vec<Option<String>> {
    let VerdictKind::Loop { until, .. } = &verdict.kind else { return Vec::new() };
    let fields = until.fields().into_iter().filter(|field| field.path[0] == "state");
    fields.map(|field| field.path.get(1).cloned()).collect()
}

/// How far one verdict reaches in one plan. Each list of flags is indexed by action id.
struct VerdictReach<'a> {
    plan: &'a Plan,
    /// The actions at which records with the verdict enter the plan.
    entry_actions: Vec<ActionId>,
    /// Whether each action is an entry or lies below one.
    is_reached: Vec<bool>,
    /// The actions whose output contains the verdict.
    holding_actions: Vec<ActionId>,
    /// Whether each action reads the verdict.
    is_reader: Vec<bool>,
    /// Whether each action is a reader or lies below one.
    has_been_read: Vec<bool>,
}

impl<'a> VerdictReach<'a> {
    /// Follows the verdict from `source`, the review or the loop that gives it.
    fn from_source(
        workflow: &WorkflowConfig,
        plan: &'a Plan,
        verdict: &RequiredVerdict,
        source: ActionId,
    ) -> Self {
        Self::new(workflow, plan, verdict, vec![source], vec![source])
    }

    fn new(
        workflow: &WorkflowConfig,
        plan: &'a Plan,
        verdict: &RequiredVerdict,
        entry_actions: Vec<ActionId>,
        mut holding_actions: Vec<ActionId>,
    ) -> Self {
        // A join or a loop re-exports an output under its own name.
        for action in plan.actions.iter().filter(|action| matches!(action.work, ActionWork::Join)) {
            if action.needs.iter().any(|need| holding_actions.contains(need)) {
                holding_actions.push(action.id);
            }
        }
        let is_entry = plan.actions.iter().map(|action| entry_actions.contains(&action.id));
        let is_reached = with_descendants(plan, is_entry.collect());
        let detector = VerdictReadDetector::new(workflow, plan, verdict, &holding_actions);
        let reads_verdict = |action: &Action| {
            action.needs.iter().any(|&need| is_reached[need]) && detector.is_read_by(action)
        };
        let is_reader: Vec<_> = plan.actions.iter().map(reads_verdict).collect();
        Self {
            plan,
            has_been_read: with_descendants(plan, is_reader.clone()),
            entry_actions,
            is_reached,
            holding_actions,
            is_reader,
        }
    }

    /// Follows the verdict into a workflow that reads this one.
    fn continue_downstream<'b>(
        &self,
        workflow: &WorkflowConfig,
        plan: &'b Plan,
        verdict: &RequiredVerdict,
    ) -> VerdictReach<'b> {
        let mut entry_actions = Vec::new();
        let mut holding_actions = Vec::new();
        for (original, stand_in) in linked_action_pairs(self.plan, plan) {
            if self.is_reached[original] && !self.has_been_read[original] {
                entry_actions.push(stand_in);
            }
            if self.holding_actions.contains(&original) {
                holding_actions.push(stand_in);
            }
        }
        VerdictReach::new(workflow, plan, verdict, entry_actions, holding_actions)
    }

    /// Extends `wanted` with the actions that a record must go through to reach a wanted action. A
    /// file tool or an operator on sets blocks the path unless the verdict has been read above it,
    /// since it would mix the record with those that passed.
    fn actions_leading_to(&self, mut wanted: Vec<bool>) -> Vec<bool> {
        for action in self.plan.actions.iter().rev() {
            let combines_records = action.file_tool().is_some() || action.is_set_operator();
            wanted[action.id] &= !combines_records || self.has_been_read[action.id];
            for &need in &action.needs {
                wanted[need] |= wanted[action.id];
            }
        }
        wanted
    }

    /// Warns of each guard function that is not seen to read the verdict, since it may do so in a
    /// way that its text does not show.
    fn warn_of_function_guards(
        &self,
        workflow: &WorkflowConfig,
        verdict: &RequiredVerdict,
        findings: &mut Findings,
    ) {
        let on_the_way = self.actions_leading_to(self.is_reader.clone());
        for action in &self.plan.actions {
            let is_below = action.needs.iter().any(|&need| self.is_reached[need]);
            if !is_below || self.has_been_read[action.id] || on_the_way[action.id] {
                continue;
            }
            let config = workflow.actions.iter().find(|config| config.name.value == action.name);
            let guard = config.and_then(|config| config.guard.as_ref());
            let Some(guard) = guard.filter(|guard| guard.function.is_some()) else { continue };
            let message = format!(
                "`{}` is not seen to read the verdict of `{}`, so it gets only the records that \
                 passed",
                guard.condition.value, verdict.action
            );
            let hint = "to give it the others too, name the verdict's fields under `observe`";
            let finding = Code::UnreadVerdict.error_at(&guard.condition.span, message);
            findings.push(finding.with_hint_text(hint).into_warning());
        }
    }

    /// Returns the actions that stop a record, given that the record must reach the `wanted`
    /// actions.
    fn stop_points(&self, wanted: Vec<bool>) -> Vec<ActionId> {
        let on_the_way = self.actions_leading_to(wanted);

        let passes =
            |id: ActionId| self.is_reached[id] && (on_the_way[id] || self.has_been_read[id]);
        let stops = self.plan.actions.iter().filter(|action| {
            let arrives = self.entry_actions.contains(&action.id)
                || action.needs.iter().any(|&need| passes(need));
            arrives && !passes(action.id)
        });
        stops.map(|action| action.id).collect()
    }
}

/// Also marks every action that lies below a marked one.
fn with_descendants(plan: &Plan, mut marked: Vec<bool>) -> Vec<bool> {
    for action in &plan.actions {
        marked[action.id] |= action.needs.iter().any(|&need| marked[need]);
    }
    marked
}
