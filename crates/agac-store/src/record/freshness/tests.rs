//! Tests each freshness rule, and the order in which the rules are tried.
//!
//! Each table starts from a current result. A row makes its changes and names the verdict, so a
//! row with two changes shows which of two rules comes first.

use agac_base::digest::Digest;
use agac_workflow::plan::OutputFormat;

use self::FactChange::*;
use super::Freshness::{Current, Stale};
use super::StaleReason::*;
use super::*;
use crate::record::OutdatedReason::{self, Edited, Files, Input, Rules, Server};
use crate::record::special_digests::{NOT_OBSERVED, STEPPED_DEFINITION};
use crate::record::{AUTO_APPROVED_PREFIX, ActionNode, Outcome, RunTask, Task, TaskNotes};

const SAME: Digest = Digest([1; 16]);
const OTHER: Digest = Digest([2; 16]);

/// One way in which a test case departs from a current result.
#[derive(Clone, Copy, Debug, PartialEq)]
enum FactChange {
    Parked,
    Dismissed,
    WasOverLimit,
    NothingObserved,
    Marked(OutdatedReason),
    Redo,
    AutoApproved,
    OtherContext,
    OtherDefinition,
    OtherBasis,
    OtherView,
    OtherKey,
    SplitPiece,
    ChangeAfterTask,
    ChangeBeforeTask,
    NowOverLimit,
    LimitUnknown,
    LimitedRun,
    Stepped,
    FileTool,
    ReadsState,
    RetestsGuard,
    ReadsFiles,
    UpstreamChanged,
    RecheckFails,
    /// The test fails if the expensive recheck is called.
    NoRecheck,
}

struct FreshnessCase<'a>(&'a [FactChange]);

impl FreshnessCase<'_> {
    fn has(&self, change: FactChange) -> bool {
        self.0.contains(&change)
    }

    fn digest(&self, change: FactChange) -> Digest {
        if self.has(change) { OTHER } else { SAME }
    }

    fn task(&self) -> Task {
        let mut task = Task {
            definition: SAME,
            basis: SAME,
            observed: SAME,
            outcome: Outcome::Done(Vec::new()),
            notes: TaskNotes::default(),
            calls: Vec::new(),
            outdated: None,
            redo: None,
        };
        for change in self.0 {
            match *change {
                Parked => task.outcome = Outcome::Parked { on: String::new() },
                Dismissed => task.outcome = Outcome::Dismissed { reason: String::new() },
                WasOverLimit => task.outcome = Outcome::OverLimit,
                NothingObserved => task.observed = NOT_OBSERVED,
                Marked(reason) => task.outdated = Some(reason),
                Redo => task.redo = Some(1),
                AutoApproved => task.notes.warnings.push(AUTO_APPROVED_PREFIX.to_owned()),
                OtherContext => task.notes.sent_context = Some(true),
                _ => {}
            }
        }
        task
    }

    fn run_task(&self) -> RunTask {
        let Task { outcome, redo, .. } = self.task();
        RunTask { key: SAME, outcome: Some(outcome), redo, ..RunTask::default() }
    }

    fn node(&self) -> ActionNode {
        let definition =
            if self.has(Stepped) { STEPPED_DEFINITION } else { self.digest(OtherDefinition) };
        ActionNode {
            id: 0,
            name: "action".to_owned(),
            branches: Vec::new(),
            input_source: None,
            accepts_any_branch: false,
            gathers_branches: false,
            is_ordered_by_file_tool: false,
            definition,
            original_definition: None,
            guard: None,
            sends_context: false,
            row_set: None,
            has_group_by: false,
            selects_records: false,
            stopped_by: None,
            is_versioned: false,
            output_format: OutputFormat::None,
            fields: Vec::new(),
            review: None,
        }
    }

    fn recheck(&self) -> Option<OutdatedReason> {
        assert!(!self.has(NoRecheck), "{:?} called the recheck", self.0);
        self.has(RecheckFails).then_some(Rules)
    }

    fn check_view(&self) -> Freshness {
        let facts = ViewFacts {
            task: &self.task(),
            definition: self.digest(OtherDefinition),
            observed: self.digest(OtherView),
            recheck: &|| self.recheck(),
        };
        check(if self.has(FileTool) { Facts::FileToolView(facts) } else { Facts::View(facts) })
    }
}

fn outdated(reason: OutdatedReason) -> Freshness {
    Stale(Outdated(reason))
}

#[track_caller]
fn assert_table(
    table: &[(&[FactChange], Freshness)],
    verdict: impl Fn(FreshnessCase) -> Freshness,
) {
    for &(changes, expected) in table {
        assert_eq!(verdict(FreshnessCase(changes)), expected, "{changes:?}");
    }
}

#[test]
fn marks_give_the_reason_that_a_task_is_due() {
    assert_table(
        &[
            (&[], Current),
            (&[WasOverLimit, Marked(Edited)], Stale(NeverRun)),
            (&[Marked(Edited), Parked], outdated(Edited)),
            (&[Parked, Redo], Stale(Unfinished)),
            (&[Redo, Marked(Server)], Stale(RedoRequested)),
            (&[Marked(Server)], outdated(Server)),
        ],
        |case| check(Facts::Marks(&case.task())),
    );
}

#[test]
fn the_definition_alone_ignores_marks() {
    assert_table(&[(&[Redo], Current), (&[OtherDefinition], outdated(Edited))], |case| {
        check(Facts::Definition { task: &case.task(), definition: case.digest(OtherDefinition) })
    });
}

#[test]
fn a_task_is_compared_with_its_action_when_it_is_read() {
    assert_table(
        &[
            (&[Redo, Parked], Current),
            (&[Stepped, Marked(Files)], Current),
            (&[Dismissed, OtherDefinition, Marked(Files)], Current),
            (&[OtherDefinition, AutoApproved], outdated(Edited)),
            (&[OtherContext, AutoApproved], outdated(Edited)),
            (&[AutoApproved, Marked(Files)], outdated(OutdatedReason::AutoApproved)),
            (&[Marked(Files), ChangeAfterTask], outdated(Files)),
            (&[ChangeAfterTask], outdated(Input)),
            (&[ChangeBeforeTask], Current),
        ],
        |case| {
            let seen_from =
                |seen_from| UncheckedChange { reason: Input, seen_from, task_written_in: 5 };
            let unchecked = case.0.iter().find_map(|change| match change {
                ChangeAfterTask => Some(seen_from(6)),
                ChangeBeforeTask => Some(seen_from(5)),
                _ => None,
            });
            check(Facts::Action { task: &case.task(), node: &case.node(), unchecked })
        },
    );
}

#[test]
fn only_the_dismissal_of_a_whole_row_outlasts_a_change_of_the_record() {
    assert_table(
        &[
            (&[Marked(Files), Redo], Current),
            (&[OtherBasis], Stale(OtherRecord)),
            (&[OtherBasis, Dismissed], Current),
            (&[OtherBasis, Dismissed, SplitPiece], Stale(OtherRecord)),
            (&[Dismissed, SplitPiece], Current),
        ],
        |case| {
            let digest = case.digest(OtherBasis);
            check(Facts::Record {
                task: &case.task(),
                digest,
                has_fixed_content: !case.has(SplitPiece),
            })
        },
    );
}

#[test]
fn a_reader_looks_at_other_workflows_before_the_recheck() {
    assert_table(
        &[
            (&[], Current),
            (&[UpstreamChanged, NoRecheck], outdated(Input)),
            (&[RecheckFails], outdated(Rules)),
        ],
        |case| {
            let has_upstream_changed = case.has(UpstreamChanged);
            check(Facts::Workflow { has_upstream_changed, recheck: &|| case.recheck() })
        },
    );
}

#[test]
fn screening_keeps_only_what_nothing_could_have_changed() {
    assert_table(
        &[
            (&[], Current),
            (&[WasOverLimit, NowOverLimit, Redo, NoRecheck], Current),
            (&[WasOverLimit, LimitedRun, NoRecheck], Stale(NeverRun)),
            (&[WasOverLimit, LimitUnknown, Stepped], Stale(NeverRun)),
            (&[NowOverLimit, LimitedRun, Redo, Parked, NoRecheck], Current),
            (&[Redo, Dismissed, NoRecheck], Stale(RedoRequested)),
            (&[Marked(Files), Stepped, NoRecheck], outdated(Files)),
            (&[Parked, Stepped, NoRecheck], Stale(Unfinished)),
            (&[Dismissed, ReadsState, OtherDefinition, NoRecheck], Current),
            (&[Stepped, ReadsState, OtherDefinition, NoRecheck], Current),
            (&[Stepped, FileTool], Stale(ViewMayDiffer)),
            (&[ReadsState, RetestsGuard, NoRecheck], Stale(DependsOnRunState)),
            (&[RetestsGuard, NoRecheck], Stale(GuardsRetested)),
            (&[RecheckFails, ReadsFiles], outdated(Rules)),
            (&[ReadsFiles, NowOverLimit], Stale(ViewMayDiffer)),
            (&[ReadsFiles, FileTool, NothingObserved], Current),
            (&[NowOverLimit, OtherDefinition], Stale(NotWithinLimit)),
            (&[LimitUnknown, LimitedRun], Stale(NotWithinLimit)),
            (&[OtherDefinition], outdated(Edited)),
        ],
        |case| {
            let limit_status = case.0.iter().find_map(|change| match change {
                NowOverLimit => Some(LimitStatus::Over),
                LimitUnknown => Some(LimitStatus::Unknown),
                _ => None,
            });
            check(Facts::Screening(ScreeningFacts {
                task: &case.task(),
                definition: case.digest(OtherDefinition),
                limit_status: limit_status.unwrap_or(LimitStatus::Within),
                is_limited_run: case.has(LimitedRun),
                is_stepped: case.has(Stepped),
                is_file_tool: case.has(FileTool),
                depends_on_run_state: case.has(ReadsState),
                retests_guard: case.has(RetestsGuard),
                reads_files: case.has(ReadsFiles),
                recheck: &|| case.recheck(),
            }))
        },
    );
}

#[test]
fn a_task_is_reused_while_its_view_is_unchanged() {
    let table: &[(&[FactChange], Freshness)] = &[
        (&[], Current),
        (&[OtherDefinition, OtherView, NoRecheck], outdated(Edited)),
        (&[OtherView, Parked, Redo, NoRecheck], Stale(ViewChanged)),
        (&[NothingObserved, NoRecheck], Stale(ViewChanged)),
        (&[Redo, Marked(Files), NoRecheck], Stale(RedoRequested)),
        (&[Marked(Files), NoRecheck], outdated(Files)),
        (&[RecheckFails], outdated(Rules)),
    ];
    assert_table(table, |case| case.check_view());
    assert_table(table, |case| FreshnessCase(&[case.0, &[FileTool]].concat()).check_view());
}

#[test]
fn a_task_that_is_parked_on_the_same_view_is_unfinished_whatever_its_marks() {
    assert_table(&[(&[Parked, Redo, Marked(Edited), NoRecheck], Stale(Unfinished))], |case| {
        case.check_view()
    });
}

#[test]
fn an_earlier_result_stands_in_only_for_the_same_work() {
    assert_table(
        &[
            (&[Redo], Current),
            (&[Marked(Files), OtherDefinition], outdated(Files)),
            (&[OtherDefinition, OtherView], outdated(Edited)),
            (&[OtherView], Stale(ViewChanged)),
            (&[NothingObserved], Stale(ViewMayDiffer)),
        ],
        |case| {
            let mut replacement = Task { definition: case.digest(OtherDefinition), ..case.task() };
            if case.has(OtherView) {
                replacement.observed = OTHER;
            }
            check(Facts::Replacement { earlier: &case.task(), replacement: &replacement })
        },
    );
}

#[test]
fn a_run_task_needs_a_result_that_passes_the_checks() {
    assert_table(
        &[
            (&[Redo], Current),
            (&[Parked, Stepped, NoRecheck], Stale(Unfinished)),
            (&[Stepped, NoRecheck], Current),
            (&[RecheckFails], outdated(Rules)),
        ],
        |case| {
            check(Facts::RunTaskOutcome {
                task: &case.run_task(),
                is_stepped: case.has(Stepped),
                recheck: &|| case.recheck(),
            })
        },
    );
}

#[test]
fn the_key_of_a_run_task_is_compared_before_a_redo_counts() {
    assert_table(
        &[
            (&[], Current),
            (&[OtherKey, Redo], Stale(RunInputChanged)),
            (&[Redo], Stale(RedoRequested)),
        ],
        |case| check(Facts::RunTaskKey { task: &case.run_task(), key: case.digest(OtherKey) }),
    );
}

#[test]
fn changed_shared_data_outdates_an_action() {
    for (current, expected) in [(SAME, Current), (OTHER, outdated(OutdatedReason::SharedData))] {
        assert_eq!(check(Facts::SharedData { stored: SAME, current }), expected);
    }
}

#[test]
fn only_a_run_takes_the_default_server_for_a_change() {
    for (current, is_default, checked_by, expected) in [
        ("first", false, CheckedBy::Run, Current),
        ("second", true, CheckedBy::Run, outdated(Server)),
        ("second", false, CheckedBy::Reader, outdated(Server)),
        ("second", true, CheckedBy::Reader, Current),
    ] {
        let facts = Facts::Server { stored: "first", current, is_default, checked_by };
        assert_eq!(check(facts), expected, "{current} {is_default} {checked_by:?}");
    }
}

#[test]
fn a_version_1_digest_is_computed_only_when_the_current_one_differs() {
    let task = FreshnessCase(&[]).task();
    assert_eq!(observed_digest(SAME, Some(&task), || panic!("not needed")), SAME);
    assert_eq!(observed_digest(OTHER, None, || panic!("not needed")), OTHER);
    assert_eq!(observed_digest(OTHER, Some(&task), || Some(SAME)), SAME);
    assert_eq!(observed_digest(OTHER, Some(&task), || None), OTHER);
}
