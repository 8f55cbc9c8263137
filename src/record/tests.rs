//! Joins after splits, on random workflows, against what the records' paths alone imply.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use uuid::Uuid;

use super::{Failure, Family, Input, Node, Notes, Outcome, Row, State, Step, Task};
use crate::digest::{Digest, Hasher};
use crate::plan::OutputFormat;

/// One family, worked through one action after another.
struct Trial {
    seed: u64,
    family: Family,
    nodes: Vec<Arc<Node>>,
}

impl Trial {
    fn new(seed: u64) -> Self {
        let row = Row {
            id: 1,
            position: 0,
            guid: Uuid::nil(),
            repeat_of: None,
            file: "in.json".into(),
            file_index: 0,
            data: json!({}).into(),
            feeds: 1,
            carried: None,
            gaps: Default::default(),
            digest: Digest::default(),
        };
        let family = Family::new(row);
        Self { seed, family, nodes: Vec::new() }
    }

    /// `work` is given each record, and a number that is fixed for the record and the action.
    fn add(
        &mut self,
        branches: &[usize],
        picks: bool,
        work: impl Fn(&Input, u8) -> Outcome,
    ) -> usize {
        let id = self.nodes.len();
        let node = Arc::new(Node {
            fields: Vec::new(),
            id,
            name: format!("a{id}"),
            branches: branches.to_vec(),
            feed: branches.is_empty().then_some(0),
            picks,
            gathers: false,
            ranked: false,
            definition: Digest::default(),
            written_definition: None,
            guard: None,
            review: None,
            sends_context: false,
            versioned: false,
            output_format: OutputFormat::None,
        });
        let steps = self.family.arrivals(&node).into_iter().map(|arrival| {
            let task = arrival.ready().map(|input| {
                let name = format!("{} {id} {}", self.seed, input.identity.path.as_str());
                Arc::new(Task {
                    outdated: None,
                    redo: None,
                    definition: node.definition,
                    basis: input.digest,
                    observed: input.digest,
                    outcome: work(input, Hasher::new().part(name).finish().0[0]),
                    notes: Notes::default(),
                    calls: Vec::new(),
                })
            });
            Step { arrival, task }
        });
        self.family.settle(&node, steps.collect());
        self.nodes.push(node);
        id
    }

    /// A chain of actions that may split, and that lose no record if `safe`.
    fn trunk(&mut self, length: usize, safe: bool) -> Vec<usize> {
        let mut trunk: Vec<usize> = Vec::new();
        for _ in 0..length {
            let work = |_: &Input, dice| if safe { done(1 + dice % 3) } else { fate(dice, 3) };
            trunk.push(self.add(trunk.last().copied().as_slice(), false, work));
        }
        trunk
    }

    /// The path of each record, and whether later actions work on it.
    fn records(&self, action: usize) -> Vec<(String, bool)> {
        let records = self.family.records(&self.nodes[action]);
        records.map(|it| (it.identity.path.as_str().to_owned(), it.state.goes_on())).collect()
    }
}

fn done(outputs: u8) -> Outcome {
    Outcome::Done((0..outputs).map(|index| json!({ "index": index }).into()).collect())
}

fn fate(dice: u8, most_outputs: u8) -> Outcome {
    match dice % 10 {
        0 => Outcome::Filtered { reason: String::new() },
        1 => Outcome::Skipped { reason: String::new() },
        2 => Outcome::Failed(Failure::new("failed")),
        other => done(1 + other % most_outputs),
    }
}

fn starts(path: &str, start: &str) -> bool {
    format!("{path}/").starts_with(&format!("{start}/"))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// Branches that leave a splitting chain at any height meet its pieces again.
    #[test]
    fn a_piece_joins_its_own_ancestors_in_any_order_of_branches(
        seed in any::<u64>(),
        forks in prop::collection::vec(0..4_usize, 1..4),
        turn in 0..4_usize,
    ) {
        let mut trial = Trial::new(seed);
        let trunk = trial.trunk(4, false);
        let sides: Vec<_> =
            forks.iter().map(|&fork| trial.add(&[trunk[fork]], false, |_, dice| fate(dice, 1))).collect();
        let mut branches = [&trunk[3..], &sides].concat();
        let turn = turn % branches.len();
        branches.rotate_left(turn);
        let join = trial.add(&branches, false, |_, _| done(1));

        let expected = trial.records(trunk[3]).into_iter().filter_map(|(path, mut goes_on)| {
            for &side in &sides {
                goes_on &= trial.records(side).iter().find(|(start, _)| starts(&path, start))?.1;
            }
            Some((path, goes_on))
        });
        prop_assert_eq!(trial.records(join), expected.collect::<Vec<_>>());
        for record in trial.family.records(&trial.nodes[join]) {
            prop_assert_eq!(record.input.ancestors().len(), trunk.len() + sides.len());
            for ancestor in record.input.ancestors() {
                prop_assert!(starts(record.identity.path.as_str(), ancestor.identity.path.as_str()));
            }
        }
    }

    #[test]
    fn pieces_of_separate_splits_are_never_paired(seed in any::<u64>()) {
        let mut trial = Trial::new(seed);
        let top = trial.trunk(2, true)[1];
        let sides = [(); 2].map(|()| trial.add(&[top], false, |_, dice| done(1 + dice % 2)));
        let join = trial.add(&sides, false, |_, _| done(1));
        for (start, _) in trial.records(top) {
            let pieces = sides.map(|side| {
                trial.records(side).iter().filter(|(path, _)| starts(path, &start)).count()
            });
            let joined: Vec<_> = (trial.family.records(&trial.nodes[join]))
                .filter(|record| starts(record.identity.path.as_str(), &start))
                .map(|record| matches!(record.state, State::Failed(_)))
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
        let mut trial = Trial::new(seed);
        let top = trial.trunk(2, true)[1];
        let count = also_needs.len();
        let router = trial.add(&[top], false, |_, dice| {
            Outcome::Done(vec![json!(usize::from(dice) % count).into()])
        });
        let (routed, mut cases) = (format!("a{router}"), Vec::new());
        for (case, &also) in also_needs.iter().enumerate() {
            let mut needs = vec![router];
            needs.extend(also.then(|| trial.add(&[top], false, |_, dice| done(1 + dice % 3))));
            let first = trial.add(&needs, false, |input, dice| match input.namespace(&routed) {
                Some(taken) if *taken == case => fate(dice, 2),
                _ => Outcome::Elsewhere,
            });
            cases.push(trial.add(&[first], false, |_, dice| fate(dice, 2)));
        }
        let pick = trial.add(&cases, true, |_, _| done(1));

        let mut expected: Vec<_> = cases.iter().flat_map(|&case| trial.records(case)).collect();
        expected.sort();
        prop_assert_eq!(trial.records(pick), expected);
    }
}
