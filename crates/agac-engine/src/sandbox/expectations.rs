//! Compares what a sandbox run stored with what its expectations file says of the run, of each
//! action's counts, and of single records.

use std::path::{Path, PathBuf};

use agac_base::diagnostic::{Code, Finding, Findings};
use agac_lang::checks::VERDICT_KEY;
use agac_store::record::{ActionNode, RecordState, RowTree, WorkflowGraph};
use agac_store::sqlite::Store;
use agac_workflow::compile::sandbox::{check_match, resolve_actions, resolve_path};
use agac_workflow::config::Project;
use agac_workflow::config::sandbox::{ExpectedValue, SandboxExpectationsConfig, find_file};
use agac_workflow::plan::{ActionId, Plan};
use anyhow::Result;

use super::assertion::{RecordAssertionCheck, call_count, describe_difference};
use super::matching::{has_matching_record, no_match_finding};
use crate::output::RunReport;

/// An expectations file, with its names resolved.
pub struct ResolvedExpectations {
    /// The path of the file. With none, only exit code 0 is expected.
    pub file: Option<PathBuf>,
    expected: SandboxExpectationsConfig,
    /// The ids of the actions that each entry of the file's `actions` names.
    action_ids: Vec<Vec<ActionId>>,
    /// The same for the `actions` of each item of the file's `records`.
    record_action_ids: Vec<Vec<Vec<ActionId>>>,
}

#[derive(Default)]
pub struct ExpectationResults {
    pub checked_count: u64,
    /// An error for each expectation that does not hold.
    pub unmet: Vec<Finding>,
}

/// The assertions of one item of the file's `records`.
struct RecordCaseChecks<'a> {
    /// Whether any record has matched the item so far.
    has_matched: bool,
    checks: Vec<RecordAssertionCheck<'a>>,
}

/// The counts of one action that a [`RunReport`] does not have.
#[derive(Clone, Copy, Default)]
struct ExtraActionCounts {
    calls: usize,
    /// The records that the action's own guard skipped.
    guard_skipped: usize,
    /// The records that were kept though they fail a rule.
    failed_checks: usize,
}

impl ExtraActionCounts {
    fn add_row_tree(&mut self, tree: &RowTree, node: &ActionNode) {
        self.calls += tree.steps(node).iter().map(call_count).sum::<usize>();
        for record in tree.records(node) {
            if matches!(record.state, RecordState::Skipped { .. }) {
                self.guard_skipped += 1;
            }
            if record.value()[VERDICT_KEY]["overall_pass"] == false {
                self.failed_checks += 1;
            }
        }
    }
}

impl ResolvedExpectations {
    /// Reads the file at `path`, or else the project's default one. Returns `None` if `findings`
    /// has an error.
    pub fn load(
        project: &Project,
        plan: &Plan,
        path: Option<&Path>,
        findings: &mut Findings,
    ) -> Option<Self> {
        let file = path.map(|path| resolve_path(project, path));
        let file = file.or_else(|| find_file(project, "sandbox_expected", &plan.name));
        let expected = match &file {
            Some(file) => SandboxExpectationsConfig::read(project, file, findings)?,
            None => SandboxExpectationsConfig::default(),
        };
        let mut actions = Vec::new();
        for (name, _) in &expected.actions {
            actions.push(resolve_actions(plan, name, findings));
        }
        let mut records = Vec::new();
        for case in &expected.records {
            let ids = case.actions.iter().map(|(name, _)| resolve_actions(plan, name, findings));
            let ids: Vec<_> = ids.collect();
            for &id in ids.iter().flatten() {
                check_match(plan, case, id, findings);
            }
            records.push(ids);
        }
        if findings.has_errors() {
            return None;
        }
        Some(Self { file, expected, action_ids: actions, record_action_ids: records })
    }

    /// Checks every expectation against a finished run. `injected_faults` are the numbers of its
    /// errors, broken rules and dropped batch results.
    pub fn check_run(
        &self,
        store: &Store,
        graph: &WorkflowGraph,
        exit_code: u8,
        injected_faults: [u64; 3],
    ) -> Result<ExpectationResults> {
        let mut results = ExpectationResults::default();
        self.check_run_values(exit_code, injected_faults, &mut results);

        let mut report = RunReport::new(graph);
        let mut extra_counts = vec![ExtraActionCounts::default(); graph.nodes.len()];
        let mut case_checks = self.record_case_checks(graph);
        // A row tree holds one input row with all the records derived from it.
        for tree in store.resolved_row_trees(graph)? {
            let tree = tree?;
            report.add_row_tree(&tree);
            for node in &graph.nodes {
                extra_counts[node.id].add_row_tree(&tree, node);
            }
            for (case, case_state) in self.expected.records.iter().zip(&mut case_checks) {
                if has_matching_record(&tree, graph, &case.matches) {
                    case_state.has_matched = true;
                    for check in &mut case_state.checks {
                        check.check_row_tree(store, &tree, &case.matches)?;
                    }
                }
            }
        }

        self.check_action_values(&report, &extra_counts, &mut results)?;
        for (case, case_state) in self.expected.records.iter().zip(case_checks) {
            if case_state.has_matched {
                for check in case_state.checks {
                    results.add_check(check.into_finding());
                }
            } else {
                results.add_check(Some(no_match_finding(&case.span)));
            }
        }
        Ok(results)
    }

    fn check_run_values(
        &self,
        exit_code: u8,
        injected_faults: [u64; 3],
        results: &mut ExpectationResults,
    ) {
        if self.file.is_none() {
            let message = format!("the run's exit code is {exit_code}, not 0");
            let unmet = (exit_code != 0).then(|| Code::Unmet.error_without_span(message));
            results.add_check(unmet);
        }
        let [errors, rules_broken, results_dropped] = injected_faults;
        for expected in &self.expected.run {
            let actual = match expected.key.as_str() {
                "errors" => errors,
                "rules_broken" => rules_broken,
                "batch_results_dropped" => results_dropped,
                _ => exit_code.into(),
            };
            results.check_value("the run", expected, &actual.to_string());
        }
    }

    fn check_action_values(
        &self,
        report: &RunReport,
        extra_counts: &[ExtraActionCounts],
        results: &mut ExpectationResults,
    ) -> Result<()> {
        let is_running = false;
        for ((_, values), ids) in self.expected.actions.iter().zip(&self.action_ids) {
            for expected in values {
                for &id in ids {
                    let action = &report.actions[id];
                    let actual = match expected.key.as_str() {
                        "status" => action.status(is_running).name().to_owned(),
                        "total" => action.counts.total().to_string(),
                        "records" => action.records.to_string(),
                        "skipped" => action.counts.skipped().to_string(),
                        "calls" => extra_counts[id].calls.to_string(),
                        "guard_skipped" => extra_counts[id].guard_skipped.to_string(),
                        "failed_checks" => extra_counts[id].failed_checks.to_string(),
                        key => serde_json::to_value(action.counts)?[key].to_string(),
                    };
                    results.check_value(&format!("`{}`", action.node.name), expected, &actual);
                }
            }
        }
        Ok(())
    }

    /// Returns the checks for each item of `records`, before any record has been seen.
    fn record_case_checks<'a>(&'a self, graph: &'a WorkflowGraph) -> Vec<RecordCaseChecks<'a>> {
        let mut cases = Vec::new();
        for (case, action_ids) in self.expected.records.iter().zip(&self.record_action_ids) {
            let mut checks = Vec::new();
            for ((_, assertions), ids) in case.actions.iter().zip(action_ids) {
                for &id in ids {
                    for (assertion, span) in assertions {
                        checks.push(RecordAssertionCheck::new(&graph.nodes[id], assertion, span));
                    }
                }
            }
            cases.push(RecordCaseChecks { has_matched: false, checks });
        }
        cases
    }
}

impl ExpectationResults {
    /// Counts one expectation, with its error if it does not hold.
    fn add_check(&mut self, unmet: Option<Finding>) {
        self.checked_count += 1;
        self.unmet.extend(unmet);
    }

    fn check_value(&mut self, subject: &str, expected: &ExpectedValue, actual: &str) {
        let unmet = describe_difference(expected, actual).map(|difference| {
            Code::Unmet.error_at(&expected.span, format!("{subject}: {difference}"))
        });
        self.add_check(unmet);
    }
}
