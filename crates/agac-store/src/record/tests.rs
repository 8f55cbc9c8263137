//! Tests joins after splits on random workflows, against what the records' paths alone imply.

use std::sync::Arc;

use agac_base::digest::{Digest, DigestBuilder};
use agac_workflow::plan::OutputFormat;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::{
    ActionInput, ActionNode, InputRow, Outcome, RecordFailure, RecordState, RecordStep, RowTree,
    Task, TaskNotes,
};

/// One row tree, worked through one action after another.
struct JoinFixture {
    seed: u64,
    tree: RowTree,
    nodes: Vec<Arc<ActionNode>>,
}

impl JoinFixture {
    fn new(seed: u64) -> Self {
        let row =
            InputRow { id: 1, source_mask: 1, ..InputRow::empty(0, "in.json", Digest::default()) };
        Self { seed, tree: RowTree::new(row), nodes: Vec::new() }
    }

    /// Adds an action and returns its id. `work` is given each record, and a random number that is
    /// fixed for the record and the action.
    fn add_action(
        &mut self,
        branches: &[usize],
        accepts_any_branch: bool,
        work: impl Fn(&ActionInput, u8) -> Outcome,
    ) -> usize {
        let id = self.nodes.len();
        let node = Arc::new(ActionNode {
            fields: Vec::new(),
            id,
            name: format!("a{id}"),
            branches: branches.to_vec(),
            input_source: branches.is_empty().then_some(0),
            accepts_any_branch,
            gathers_branches: false,
            is_ordered_by_file_tool: false,
            definition: Digest::default(),
            original_definition: None,
            guard: None,
            review: None,
            sends_context: false,
            row_set: None,
            has_group_by: false,
            selects_records: false,
            stopped_by: None,
            is_versioned: false,
            output_format: OutputFormat::None,
        });
        let steps = self.tree.join_results(&node).into_iter().map(|join_result| {
            let task = join_result.ready_input().map(|input| {
                let name = format!("{} {id} {}", self.seed, input.identity.path.as_str());
                Arc::new(Task {
                    outdated: None,
                    redo: None,
                    definition: node.definition,
                    basis: input.digest,
                    observed: input.digest,
                    outcome: work(input, DigestBuilder::new().add_part(name).finish().0[0]),
                    notes: TaskNotes::default(),
                    calls: Vec::new(),
                })
            });
            RecordStep { join_result, task }
        });
        self.tree.set_steps(&node, steps.collect());
        self.nodes.push(node);
        id
    }

    /// Adds a chain of actions that may split records, and that lose none if `keeps_all`.
    fn add_chain(&mut self, length: usize, keeps_all: bool) -> Vec<usize> {
        let mut chain: Vec<usize> = Vec::new();
        for _ in 0..length {
            let work = |_: &ActionInput, random| {
                if keeps_all {
                    done_with_outputs(1 + random % 3)
                } else {
                    random_outcome(random, 3)
                }
            };
            chain.push(self.add_action(chain.last().copied().as_slice(), false, work));
        }
        chain
    }

    /// Returns the path of each record, and whether later actions work on it.
    fn records(&self, action: usize) -> Vec<(String, bool)> {
        let records = self.tree.records(&self.nodes[action]);
        records
            .map(|record| {
                (record.identity.path.as_str().to_owned(), record.state.continues_downstream())
            })
            .collect()
    }
}

fn done_with_outputs(outputs: u8) -> Outcome {
    Outcome::Done((0..outputs).map(|index| json!({ "index": index }).into()).collect())
}

fn random_outcome(random: u8, max_outputs: u8) -> Outcome {
    match random % 10 {
        0 => Outcome::Filtered { reason: String::new() },
        1 => Outcome::Skipped { reason: String::new() },
        2 => Outcome::Failed(RecordFailure::new("failed")),
        other => done_with_outputs(1 + other % max_outputs),
    }
}

fn has_path_prefix(path: &str, start: &str) -> bool {
    format!("{path}/").starts_with(&format!("{start}/"))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// Branches that leave a splitting chain at any height meet its pieces again.
    #[test]
    fn a_piece_joins_its_own_ancestors_in_any_order_of_branches(
        seed in any::<u64>(),
        forks in prop::collection::vec(0..4_usize, 1..4),
        rotation in 0..4_usize,
    ) {
        let mut fixture = JoinFixture::new(seed);
        let chain = fixture.add_chain(4, false);
        let sides: Vec<_> = forks
            .iter()
            .map(|&fork| {
                fixture.add_action(&[chain[fork]], false, |_, random| random_outcome(random, 1))
            })
            .collect();
        let mut branches = [&chain[3..], &sides].concat();
        let rotation = rotation % branches.len();
        branches.rotate_left(rotation);
        let join = fixture.add_action(&branches, false, |_, _| done_with_outputs(1));

        let expected = fixture.records(chain[3]).into_iter().filter_map(|(path, mut continues)| {
            for &side in &sides {
                continues &= fixture
                    .records(side)
                    .iter()
                    .find(|(start, _)| has_path_prefix(&path, start))?
                    .1;
            }
            Some((path, continues))
        });
        prop_assert_eq!(fixture.records(join), expected.collect::<Vec<_>>());
        for record in fixture.tree.records(&fixture.nodes[join]) {
            prop_assert_eq!(record.input.ancestors().len(), chain.len() + sides.len());
            for ancestor in record.input.ancestors() {
                prop_assert!(has_path_prefix(
                    record.identity.path.as_str(),
                    ancestor.identity.path.as_str()
                ));
            }
        }
    }

    #[test]
    fn pieces_of_separate_splits_are_never_paired(seed in any::<u64>()) {
        let mut fixture = JoinFixture::new(seed);
        let top = fixture.add_chain(2, true)[1];
        let sides = [(); 2].map(|()| {
            fixture.add_action(&[top], false, |_, random| done_with_outputs(1 + random % 2))
        });
        let join = fixture.add_action(&sides, false, |_, _| done_with_outputs(1));
        for (start, _) in fixture.records(top) {
            let pieces = sides.map(|side| {
                fixture
                    .records(side)
                    .iter()
                    .filter(|(path, _)| has_path_prefix(path, &start))
                    .count()
            });
            let joined: Vec<_> = (fixture.tree.records(&fixture.nodes[join]))
                .filter(|record| has_path_prefix(record.identity.path.as_str(), &start))
                .map(|record| matches!(record.state, RecordState::Failed(_)))
                .collect();
            prop_assert_eq!(joined, vec![pieces == [2, 2]; pieces[0].max(pieces[1])]);
        }
    }

    /// Each case may split its records, and may also need an action that splits all of them.
    #[test]
    fn a_pick_gives_each_record_of_each_case_once_and_in_order(
        seed in any::<u64>(),
        also_needs in prop::collection::vec(any::<bool>(), 2..5),
    ) {
        let mut fixture = JoinFixture::new(seed);
        let top = fixture.add_chain(2, true)[1];
        let count = also_needs.len();
        let router = fixture.add_action(&[top], false, |_, random| {
            Outcome::Done(vec![json!(usize::from(random) % count).into()])
        });
        let routed = format!("a{router}");
        let mut cases = Vec::new();
        for (case, &also) in also_needs.iter().enumerate() {
            let mut needs = vec![router];
            needs.extend(also.then(|| {
                fixture.add_action(&[top], false, |_, random| done_with_outputs(1 + random % 3))
            }));
            let first =
                fixture.add_action(&needs, false, |input, random| match input.namespace(&routed) {
                    Some(taken) if *taken == case => random_outcome(random, 2),
                    _ => Outcome::Elsewhere,
                });
            cases.push(fixture.add_action(&[first], false, |_, random| random_outcome(random, 2)));
        }
        let pick = fixture.add_action(&cases, true, |_, _| done_with_outputs(1));

        let mut expected: Vec<_> = cases.iter().flat_map(|&case| fixture.records(case)).collect();
        expected.sort();
        prop_assert_eq!(fixture.records(pick), expected);
    }
}
