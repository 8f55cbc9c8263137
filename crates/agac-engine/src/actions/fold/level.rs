//! One level of a fold's tree: the group's members, or the results of the level below.

use agac_base::pyjson;
use agac_lang::checks::{RuleOutcome, VERDICT_KEY, Verdict};
use agac_store::record::{RecordFailure, TaskOutput};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::actions::group::{GroupItem, ItemContent};
use crate::tokens::count_tokens;

#[derive(Default)]
pub(super) struct FoldLevel {
    pub(super) items: Vec<GroupItem>,
    /// The results that `items` point to. It is empty if they are members.
    results: Vec<PartResult>,
}

/// What a part's call returned.
#[derive(Clone)]
pub(super) struct PartResult {
    /// The id of the part whose call gave the result.
    part_guid: Uuid,
    /// How many of the group's members it stands for.
    count: usize,
    result: Value,
    /// The `expect` rules that this result, or one that went into it, did not pass.
    failed_rules: Vec<RuleOutcome>,
}

/// Two neighbouring results do not fit in one call, so the tree would never end.
pub(super) struct OversizeResult {
    /// The id of the part that gave the longer of the two.
    pub(super) part_guid: Uuid,
    pub(super) failure: RecordFailure,
}

impl PartResult {
    /// Makes a result of a part's outputs. Their verdicts, if they have any, are kept apart.
    pub(super) fn new(
        part_guid: Uuid,
        count: usize,
        outputs: &[TaskOutput],
        has_verdicts: bool,
    ) -> Self {
        let mut values: Vec<_> = outputs.iter().map(|output| output.data.value().clone()).collect();
        let mut failed_rules = Vec::new();
        for value in values.iter_mut().filter(|_| has_verdicts) {
            let outcomes =
                Verdict::from_output(value).into_iter().flat_map(|verdict| verdict.outcomes);
            failed_rules.extend(outcomes.filter(|outcome| !outcome.passed));
            if let Some(fields) = value.as_object_mut() {
                fields.shift_remove(VERDICT_KEY);
            }
        }
        let result = if values.len() == 1 { values.remove(0) } else { values.into() };
        Self { part_guid, count, result, failed_rules }
    }

    pub(super) fn to_json(&self) -> Value {
        json!({"count": self.count, "result": self.result})
    }
}

impl FoldLevel {
    pub(super) fn from_members(items: Vec<GroupItem>) -> Self {
        Self { items, results: Vec::new() }
    }

    pub(super) fn has_members(&self) -> bool {
        self.results.is_empty()
    }

    /// Returns the result that `item` points to, or `None` for a member.
    pub(super) fn result(&self, item: &GroupItem) -> Option<&PartResult> {
        match item.content {
            ItemContent::Member(_) => None,
            ItemContent::Result(index) => self.results.get(index),
        }
    }

    pub(super) fn member_count(&self, part: &[GroupItem]) -> usize {
        part.iter().map(|item| self.result(item).map_or(1, |result| result.count)).sum()
    }

    /// Adds the result of the part that starts with `first`.
    pub(super) fn add_result(
        &mut self,
        first: GroupItem,
        result: PartResult,
        max_tokens: u64,
    ) -> Result<(), Box<OversizeResult>> {
        let tokens = json_tokens(&result.to_json());
        let previous_tokens = self.items.last().map_or(0, |previous| previous.tokens);
        let together = u64::from(tokens) + u64::from(previous_tokens);
        if together > max_tokens {
            let longer =
                self.results.last().filter(|_| previous_tokens > tokens).unwrap_or(&result);
            let failure =
                RecordFailure::new("the results of the group's parts do not shrink enough")
                    .detail(format!("{together} tokens would have to go into one call"))
                    .hint("raise `fold.max_tokens`, or ask for a shorter result");
            return Err(Box::new(OversizeResult { part_guid: longer.part_guid, failure }));
        }
        self.items.push(GroupItem {
            content: ItemContent::Result(self.results.len()),
            tokens,
            ..first
        });
        self.results.push(result);
        Ok(())
    }

    /// Makes the verdict in `output`, which combines `part`, fail each rule that a result in `part`
    /// failed.
    pub(super) fn pass_on_failed_rules(&self, part: &[GroupItem], output: &mut TaskOutput) {
        let results = part.iter().filter_map(|item| self.result(item));
        let failed: Vec<_> = results.flat_map(|result| &result.failed_rules).collect();
        if failed.is_empty() {
            return;
        }
        let mut value = output.data.value().clone();
        let Some(mut verdict) = Verdict::from_output(&value) else { return };
        for outcome in failed {
            match verdict.outcomes.iter_mut().find(|own| own.id == outcome.id) {
                Some(own) if own.passed => *own = outcome.clone(),
                Some(_) => {}
                None => verdict.outcomes.push(outcome.clone()),
            }
        }
        verdict.attach_to(&mut value);
        output.data = value.into();
    }
}

pub(super) fn json_tokens(value: &Value) -> u32 {
    u32::try_from(count_tokens(&pyjson::to_spaced_json(value))).unwrap_or(u32::MAX)
}
