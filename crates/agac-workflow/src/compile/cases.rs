//! Works out which cases of each route a record must have taken to reach an action. With that it
//! reports actions that no record can reach, and joins that overlap or leave a case out.
//!
//! A route sends each record down one of several named cases, and its router is the action that
//! picks the case. A join merges cases again. Actions are identified by their index in the
//! workflow.

use std::collections::{BTreeMap, BTreeSet};

use agac_base::diagnostic::{Code, Findings, quoted_list};

use super::graph::DependencyGraph;
use crate::config::{FlowGate, WorkConfig};

/// The cases that lead to an action, by the router's name. A router is omitted if all of its cases
/// lead to the action.
type CasesByRouter<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

pub(super) struct RouteCases<'a> {
    /// The cases that lead to each action. The list is empty if the dependencies form a cycle.
    by_action: Vec<CasesByRouter<'a>>,
}

impl<'a> RouteCases<'a> {
    pub(super) fn analyze(graph: &DependencyGraph<'a>, findings: &mut Findings) -> Self {
        let order = graph.indexes_by_level();
        let mut cases = Self { by_action: vec![CasesByRouter::new(); order.len()] };
        for &index in &order {
            let mut taken = match graph.action(index).work {
                WorkConfig::Join => cases.union_of_needs(graph, index),
                _ => cases.intersection_of_needs(graph, index, findings),
            };
            // A router whose cases all lead here places no restriction on the record.
            taken.retain(|router, cases| !missing_cases(graph, router, cases).is_empty());
            cases.by_action[index] = taken;
        }
        let joins: Vec<_> =
            order.into_iter().filter(|&index| graph.action(index).flow.is_join).collect();
        for &join in joins.iter().filter(|&&join| !graph.has_uncertain_dependencies(join)) {
            cases.check_join_overlap(graph, join, findings);
            // Only a final join is checked, since a later join may pick up the missing cases.
            if !joins.iter().any(|&later| graph.ancestors(later)[join]) {
                cases.check_join_coverage(graph, join, findings);
            }
        }
        cases
    }

    /// Whether a record can reach the action `reader` without having gone through `producer`, by
    /// taking another case.
    pub(super) fn may_bypass(&self, reader: usize, producer: usize) -> bool {
        let mut needed = self.by_action.get(producer).into_iter().flatten();
        needed.any(|(router, cases)| {
            self.by_action[reader].get(router).is_none_or(|taken| !taken.is_subset(cases))
        })
    }

    /// Returns the cases that lead to a join, which a record reaches through any of its
    /// dependencies.
    fn union_of_needs(&self, graph: &DependencyGraph, index: usize) -> CasesByRouter<'a> {
        let union = |mut union: CasesByRouter<'a>, other: CasesByRouter<'a>| {
            union.retain(|router, _| other.contains_key(router));
            for (router, cases) in &mut union {
                cases.extend(&other[router]);
            }
            union
        };
        graph
            .needs(index)
            .map(|need| self.by_action[need].clone())
            .reduce(union)
            .unwrap_or_default()
    }

    /// Returns the cases that lead to an ordinary action, which needs all of its dependencies.
    fn intersection_of_needs(
        &self,
        graph: &DependencyGraph<'a>,
        index: usize,
        findings: &mut Findings,
    ) -> CasesByRouter<'a> {
        let action = graph.action(index);
        let mut taken = CasesByRouter::new();
        if let Some(FlowGate::Case { router, case }) = &action.flow.gate {
            taken.insert(router, [case.value.as_str()].into());
        }
        for (router, cases) in graph.needs(index).flat_map(|need| &self.by_action[need]) {
            let known = taken.entry(router).or_insert_with(|| cases.clone());
            if let (Some(one), Some(other)) = (known.first(), cases.first())
                && known.is_disjoint(cases)
            {
                let message = format!(
                    "`{}` needs the cases `{one}` and `{other}` of `{router}`, but a record takes one",
                    action.base_name()
                );
                let hint = "bring the cases together with a `join`, and depend on that";
                findings.push(
                    Code::InvalidFlow.error_at(&action.name.span, message).with_hint_text(hint),
                );
                return CasesByRouter::new();
            }
            known.retain(|case| cases.contains(case));
        }
        taken
    }

    /// Warns if one record can go through two of a join's dependencies.
    fn check_join_overlap(&self, graph: &DependencyGraph, join: usize, findings: &mut Findings) {
        let needs: Vec<_> = graph.needs(join).collect();
        for (position, &later) in needs.iter().enumerate() {
            let overlaps = |earlier: &&usize| {
                !self.may_bypass(**earlier, later) || !self.may_bypass(later, **earlier)
            };
            if let Some(&earlier) = needs[..position].iter().find(overlaps) {
                let [earlier, later] =
                    [earlier, later].map(|index| &graph.action(index).name.value);
                let message = format!(
                    "a record can go through both `{earlier}` and `{later}`, and the join then \
                     takes `{later}`"
                );
                let hint = "list one action of each case; to read both, use `dependencies`";
                let finding = Code::InvalidFlow.error_at(&graph.action(join).name.span, message);
                findings.push(finding.with_hint_text(hint).into_warning());
            }
        }
    }

    /// Warns if the records of some case never reach a join.
    fn check_join_coverage(&self, graph: &DependencyGraph, join: usize, findings: &mut Findings) {
        for (router, cases) in &self.by_action[join] {
            // If every dependency has the same cases of this router, the join lies inside those
            // cases and merges some other route, so no warning is due.
            if graph.needs(join).any(|need| self.by_action[need].get(router) != Some(cases)) {
                let message = format!(
                    "the records that `{router}` sends to {} do not reach this join",
                    quoted_list(missing_cases(graph, router, cases))
                );
                let hint =
                    "add the last action of each such case to `of`, unless they should end there";
                let finding = Code::InvalidFlow.error_at(&graph.action(join).name.span, message);
                findings.push(finding.with_hint_text(hint).into_warning());
            }
        }
    }
}

/// Returns the cases of a router that are not among `taken`.
fn missing_cases<'a>(
    graph: &DependencyGraph<'a>,
    router: &str,
    taken: &BTreeSet<&str>,
) -> Vec<&'a str> {
    let work = graph.indexes_named(router).first().map(|&index| &graph.action(index).work);
    let Some(WorkConfig::Route(route)) = work else { return Vec::new() };
    let mut cases: Vec<_> = route.cases.iter().map(|case| case.value.as_str()).collect();
    if !route.filters_unmatched {
        cases.push("default");
    }
    cases.retain(|case| !taken.contains(case));
    cases
}
