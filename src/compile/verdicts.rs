//! Decides where a record stops if a review rejected it or its loop never passed.
//!
//! Such a record goes to each action that reads the verdict, through the actions on the way there,
//! and on to those below a reader. It stops at the first action of any other branch, and
//! never enters a file tool for the sake of a reader below it.

use super::verdict_reads::Reads;
use super::{Options, upstream};
use crate::config::{self, Alias, Project, Workflow};
use crate::diagnostic::{Code, Findings};
use crate::plan::{Action, ActionId, Feed, Plan, RequiredVerdict, VerdictKind, Work};

/// Fills in each action's `required_verdicts`.
pub(super) fn require(
    project: &Project,
    workflow: &Workflow,
    plan: &mut Plan,
    findings: &mut Findings,
) {
    let mut stops = own_stops(project, workflow, plan, findings);
    stops.extend(upstream_stops(project, workflow, plan, findings));
    for (id, verdict) in stops {
        let action = &mut plan.actions[id];
        action.scope.state.extend(state_keys(&verdict));
        action.required_verdicts.push(verdict);
    }
}

fn own_stops(
    project: &Project,
    workflow: &Workflow,
    plan: &Plan,
    findings: &mut Findings,
) -> Vec<(ActionId, RequiredVerdict)> {
    let verdicts = verdicts(workflow, plan);
    if verdicts.is_empty() {
        return Vec::new();
    }
    let downstream = upstream::readers(project, &plan.name);
    let downstream: Vec<_> = downstream.iter().filter_map(|name| linked(project, name)).collect();
    let mut stops = Vec::new();
    for (id, verdict) in verdicts {
        let reach = VerdictReach::new(workflow, plan, &verdict, vec![id], vec![id]);
        reach.warn_of_function_guards(workflow, &verdict, findings);
        let mut wanted = reach.readers.clone();
        for (other_workflow, other_plan) in &downstream {
            let theirs = reach.continued(other_workflow, other_plan, &verdict);
            let on_the_way = theirs.on_the_way(theirs.readers.clone());
            for (own, stand_in) in links(plan, other_plan) {
                wanted[own] |= on_the_way[stand_in] && reach.reached[own];
            }
        }
        stops.extend(reach.stops(wanted).into_iter().map(|id| (id, verdict.clone())));
    }
    stops
}

fn upstream_stops(
    project: &Project,
    workflow: &Workflow,
    plan: &Plan,
    findings: &mut Findings,
) -> Vec<(ActionId, RequiredVerdict)> {
    let names: indexmap::IndexSet<_> = (plan.feeds.iter())
        .filter_map(|feed| match feed {
            Feed::Upstream { workflow, .. } => Some(workflow),
            Feed::Files(_) => None,
        })
        .collect();
    let mut stops = Vec::new();
    for (other_workflow, other_plan) in names.iter().filter_map(|name| linked(project, name)) {
        // The other workflow's state is not known here.
        let verdicts = verdicts(&other_workflow, &other_plan).into_iter();
        for (id, verdict) in verdicts.filter(|(_, verdict)| state_keys(verdict).is_empty()) {
            let theirs =
                VerdictReach::new(&other_workflow, &other_plan, &verdict, vec![id], vec![id]);
            let reach = theirs.continued(workflow, plan, &verdict);
            reach.warn_of_function_guards(workflow, &verdict, findings);
            let verdict = RequiredVerdict { is_upstream: true, ..verdict };
            let found = reach.stops(reach.readers.clone());
            stops.extend(found.into_iter().map(|id| (id, verdict.clone())));
        }
    }
    stops
}

/// Another workflow with its plan, unless it has an error, which is for its own check to report.
fn linked(project: &Project, name: &str) -> Option<(Workflow, Plan)> {
    let findings = &mut Findings::default();
    let workflow = config::load(project, name, None, findings)?;
    let outputs = upstream::check(project, &workflow, findings);
    let plan = super::plan(project, &workflow, outputs, &Options::default(), findings)?;
    Some((workflow, plan))
}

/// Each action of `upstream` that `downstream` reads, with the action that stands in for it there.
fn links(upstream: &Plan, downstream: &Plan) -> Vec<(ActionId, ActionId)> {
    let link = |stand_in: &Action| match &downstream.feeds[stand_in.feed?] {
        Feed::Upstream { workflow, action, .. } if *workflow == upstream.name => {
            let own = upstream.actions.iter().find(|own| own.name == *action)?;
            Some((own.id, stand_in.id))
        }
        _ => None,
    };
    downstream.actions.iter().filter_map(link).collect()
}

/// The reviews and loops of a plan.
fn verdicts(workflow: &Workflow, plan: &Plan) -> Vec<(ActionId, RequiredVerdict)> {
    let verdict = |action: &Action| {
        let kind = match action.work {
            Work::Review(_) => VerdictKind::Review,
            Work::Pick => {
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

/// Whether `last`, the last result of the loop that ends at `end`, follows another action of its
/// round, and that round gets the result before it as feedback.
fn is_critique(workflow: &Workflow, plan: &Plan, end: &Action, last: &Action) -> bool {
    let written = workflow.actions.iter().find(|written| written.name.value == last.name);
    let Some(place) = written.map(|written| &written.place) else { return false };
    let is_result = |name: &String| end.needs.iter().any(|&id| plan.actions[id].name == *name);
    let mut aliases = place.instance.iter().flat_map(|instance| instance.aliases.values());
    last.needs.iter().any(|&id| plan.actions[id].name.starts_with(&place.prefix))
        && aliases.any(|alias| matches!(alias, Alias::Feedback(Some(name)) if is_result(name)))
}

/// The keys of the run's state that a loop's `until` reads.
fn state_keys(verdict: &RequiredVerdict) -> Vec<Option<String>> {
    let VerdictKind::Loop { until, .. } = &verdict.kind else { return Vec::new() };
    let fields = until.fields().into_iter().filter(|field| field.path[0] == "state");
    fields.map(|field| field.path.get(1).cloned()).collect()
}

/// How far one verdict reaches in one plan. Each list of flags is by action.
struct VerdictReach<'a> {
    plan: &'a Plan,
    /// The actions at which records with the verdict enter the plan.
    entries: Vec<ActionId>,
    /// The entries and all the actions below them.
    reached: Vec<bool>,
    /// The actions whose output holds the verdict.
    holders: Vec<ActionId>,
    readers: Vec<bool>,
}

impl<'a> VerdictReach<'a> {
    fn new(
        workflow: &Workflow,
        plan: &'a Plan,
        verdict: &RequiredVerdict,
        entries: Vec<ActionId>,
        mut holders: Vec<ActionId>,
    ) -> Self {
        // A join or a loop hands an output on under its own name.
        for action in plan.actions.iter().filter(|action| matches!(action.work, Work::Pick)) {
            if action.needs.iter().any(|need| holders.contains(need)) {
                holders.push(action.id);
            }
        }
        let is_entry = plan.actions.iter().map(|action| entries.contains(&action.id));
        let reached = with_descendants(plan, is_entry.collect());
        let reads = Reads::new(workflow, plan, verdict, &holders);
        let is_reader = |action: &Action| {
            action.needs.iter().any(|&need| reached[need]) && reads.is_read_by(action)
        };
        let readers = plan.actions.iter().map(is_reader).collect();
        Self { plan, entries, reached, holders, readers }
    }

    /// How the verdict goes on in a workflow that reads this one.
    fn continued<'b>(
        &self,
        workflow: &Workflow,
        plan: &'b Plan,
        verdict: &RequiredVerdict,
    ) -> VerdictReach<'b> {
        let has_been_read = with_descendants(self.plan, self.readers.clone());
        let mut entries = Vec::new();
        let mut holders = Vec::new();
        for (own, stand_in) in links(self.plan, plan) {
            if self.reached[own] && !has_been_read[own] {
                entries.push(stand_in);
            }
            if self.holders.contains(&own) {
                holders.push(stand_in);
            }
        }
        VerdictReach::new(workflow, plan, verdict, entries, holders)
    }

    /// The actions that a record goes through to those that are `wanted`. A file tool ends the way
    /// unless the verdict has been read, since it would mix the record with those that passed.
    fn on_the_way(&self, mut wanted: Vec<bool>) -> Vec<bool> {
        let has_been_read = with_descendants(self.plan, self.readers.clone());
        for action in self.plan.actions.iter().rev() {
            wanted[action.id] &= action.file_tool().is_none() || has_been_read[action.id];
            for &need in &action.needs {
                wanted[need] |= wanted[action.id];
            }
        }
        wanted
    }

    /// A guard's function may read the verdict in a way that its text does not show.
    fn warn_of_function_guards(
        &self,
        workflow: &Workflow,
        verdict: &RequiredVerdict,
        findings: &mut Findings,
    ) {
        let has_been_read = with_descendants(self.plan, self.readers.clone());
        let on_the_way = self.on_the_way(self.readers.clone());
        for action in &self.plan.actions {
            let is_below = action.needs.iter().any(|&need| self.reached[need]);
            if !is_below || has_been_read[action.id] || on_the_way[action.id] {
                continue;
            }
            let written = workflow.actions.iter().find(|own| own.name.value == action.name);
            let guard = written.and_then(|written| written.guard.as_ref());
            let Some(guard) = guard.filter(|guard| guard.function.is_some()) else { continue };
            let message = format!(
                "`{}` is not seen to read the verdict of `{}`, so it gets only the records that \
                 passed",
                guard.condition.value, verdict.action
            );
            let hint = "to give it the others too, name the verdict's fields under `observe`";
            let finding = Code::UnreadVerdict.at(&guard.condition.span, message);
            findings.push(finding.fix(hint).warning());
        }
    }

    /// The actions that stop a record, if it must get as far as those that are `wanted`.
    fn stops(&self, wanted: Vec<bool>) -> Vec<ActionId> {
        let on_the_way = self.on_the_way(wanted);
        let has_been_read = with_descendants(self.plan, self.readers.clone());
        let passes = |id: ActionId| self.reached[id] && (on_the_way[id] || has_been_read[id]);
        let stops = self.plan.actions.iter().filter(|action| {
            let arrives =
                self.entries.contains(&action.id) || action.needs.iter().any(|&need| passes(need));
            arrives && !passes(action.id)
        });
        stops.map(|action| action.id).collect()
    }
}

fn with_descendants(plan: &Plan, mut marked: Vec<bool>) -> Vec<bool> {
    for action in &plan.actions {
        marked[action.id] |= action.needs.iter().any(|&need| marked[need]);
    }
    marked
}
