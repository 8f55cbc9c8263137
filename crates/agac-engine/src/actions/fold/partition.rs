//! Cuts a sorted list of items into runs that each fit in one call.
//!
//! A list that is too long is cut where its sort keys differ earliest, as a binary trie would cut
//! it. No cut depends on a position, so a new item changes only the run that it falls in.

use std::ops::Range;

use crate::actions::group::GroupItem;

/// Returns the runs in order. A run takes at most `max_tokens`, unless it is a single item.
pub(super) fn partition(items: &[GroupItem], max_tokens: u64) -> Vec<Range<usize>> {
    let mut runs = Vec::new();
    let mut to_cut = Vec::from_iter((!items.is_empty()).then_some(0..items.len()));
    while let Some(range) = to_cut.pop() {
        let tokens: u64 = items[range.clone()].iter().map(|item| u64::from(item.tokens)).sum();
        let cut = (range.start + 1..range.end).min_by_key(|&index| items[index].shared_bits);
        match cut {
            Some(cut) if tokens > max_tokens => to_cut.extend([cut..range.end, range.start..cut]),
            _ => runs.push(range),
        }
    }
    runs
}
