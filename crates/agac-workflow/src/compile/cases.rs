//! Which cases of each route a record must have taken to reach an action.

use std::collections::{BTreeMap, BTreeSet};

use super::graph::DependencyGraph;
use crate::config::{FlowGate, WorkConfig};
use agac_base::diagnostic::{Code, Findings, quoted_list};

/// By router, the cases that lead to an action. A router that leaves it open is not listed.
type CasesByRouter<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

#[derive(Default)]
pub(super) struct RouteCases<'a> {
    /// By action. Empty if there is a cycle.
    by_action: Vec<CasesByRouter<'a>>,
}

impl<'a> RouteCases<'a> {
    pub(super) fn analyze(graph: &DependencyGraph<'a>, findings: &mut Findings) -> Self {
        let levels = graph.levels().unwrap_or_default();
        let mut order: Vec<_> = (0..levels.len()).collect();
        order.sort_by_key(|&index| levels[index]);
        let mut cases = Self { by_action: vec![CasesByRouter::new(); levels.len()] };
        for &index in &order {
            let mut taken = match graph.action(index).work {
                WorkConfig::Pick => cases.union_of_needs(graph, index),
                _ => cases.intersection_of_needs(graph, index, findings),
            };
            taken.retain(|router, cases| !missing_cases(graph, router, cases).is_empty());
            cases.by_action[index] = taken;
        }
        let joins: Vec<_> = order.into_iter().filter(|&i| graph.action(i).flow.is_join).collect();
        for &join in joins.iter().filter(|&&join| !graph.has_uncertain_dependencies(join)) {
            cases.check_join_overlap(graph, join, findings);
            if !joins.iter().any(|&later| graph.ancestors(later)[join]) {
                cases.check_join_coverage(graph, join, findings);
            }
        }
        cases
    }

    /// Whether a record may reach `reader` by a case that `producer` is not in.
    pub(super) fn may_bypass(&self, reader: usize, producer: usize) -> bool {
        let mut needed = self.by_action.get(producer).into_iter().flatten();
        needed.any(|(router, cases)| {
            self.by_action[reader].get(router).is_none_or(|taken| !taken.is_subset(cases))
        })
    }

    fn union_of_needs(&self, graph: &DependencyGraph, index: usize) -> CasesByRouter<'a> {
        let either = |mut either: CasesByRouter<'a>, other: CasesByRouter<'a>| {
            either
                .retain(|router, cases| other.get(router).map(|more| cases.extend(more)).is_some());
            either
        };
        graph
            .needs(index)
            .map(|need| self.by_action[need].clone())
            .reduce(either)
            .unwrap_or_default()
    }

    fn intersection_of_needs(
        &self,
        graph: &DependencyGraph<'a>,
        index: usize,
        findings: &mut Findings,
    ) -> CasesByRouter<'a> {
        let (action, mut taken) = (graph.action(index), CasesByRouter::new());
        if let Some(FlowGate::Case { router, case }) = &action.flow.gate {
            taken.insert(router, [case.value.as_str()].into());
        }
        for (router, cases) in graph.needs(index).flat_map(|need| &self.by_action[need]) {
            let known = taken.entry(router).or_insert_with(|| cases.clone());
            if let Some((one, other)) = known.first().zip(cases.first())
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

    fn check_join_overlap(&self, graph: &DependencyGraph, join: usize, findings: &mut Findings) {
        let needs: Vec<_> = graph.needs(join).collect();
        for (position, &later) in needs.iter().enumerate() {
            let overlaps = |earlier: &&usize| {
                !self.may_bypass(**earlier, later) || !self.may_bypass(later, **earlier)
            };
            if let Some(&earlier) = needs[..position].iter().find(overlaps) {
                let [earlier, later] = [earlier, later].map(|i| &graph.action(i).name.value);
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

    fn check_join_coverage(&self, graph: &DependencyGraph, join: usize, findings: &mut Findings) {
        for (router, cases) in &self.by_action[join] {
            // A join that lies within one case joins some other route.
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

/// The cases of a router that are not among `taken`.
fn missing_cases<'a>(
    graph: &DependencyGraph<'a>,
    router: &str,
    taken: &BTreeSet<&str>,
) -> Vec<&'a str> {
    let work = graph.indexes_named(router).first().map(|&index| &graph.action(index).work);
    let Some(WorkConfig::Route(route)) = work else { return Vec::new() };
    let cases = route.cases.iter().map(|case| case.value.as_str());
    let cases = cases.chain((!route.filters_unmatched).then_some("default"));
    cases.filter(|case| !taken.contains(case)).collect()
}
