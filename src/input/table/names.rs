//! Gives columns distinct names.

use std::collections::{HashMap, HashSet};

/// Hands out each name once. A repeat of `Status` becomes `Status_2`, then `Status_3`.
pub(super) struct DistinctNames {
    /// The names that the file itself holds. No made-up name takes one of these.
    written: HashSet<String>,
    given: HashSet<String>,
    /// For each name, the number that its last repeat got.
    numbers: HashMap<String, usize>,
}

impl DistinctNames {
    pub(super) fn new<'a>(written: impl IntoIterator<Item = &'a str>) -> Self {
        let written = written.into_iter().map(str::to_owned).collect();
        Self { written, given: HashSet::new(), numbers: HashMap::new() }
    }

    /// The name for the next column that the file calls `name`.
    pub(super) fn for_written(&mut self, name: &str) -> String {
        if self.given.insert(name.to_owned()) { name.to_owned() } else { self.numbered(name) }
    }

    /// The name for a column that has none in the file, as near to `wanted` as is free.
    pub(super) fn for_unnamed(&mut self, wanted: &str) -> String {
        if self.written.contains(wanted) { self.numbered(wanted) } else { self.for_written(wanted) }
    }

    fn numbered(&mut self, name: &str) -> String {
        let number = self.numbers.entry(name.to_owned()).or_insert(1);
        loop {
            *number += 1;
            let numbered = format!("{name}_{number}");
            if !self.written.contains(&numbered) && self.given.insert(numbered.clone()) {
                return numbered;
            }
        }
    }
}
