//! Gives columns distinct names.

use std::collections::{HashMap, HashSet};

/// Hands out each name once. A repeat of `Status` becomes `Status_2`, then `Status_3`.
pub(super) struct DistinctNames {
    /// The names that the file itself holds. No made-up name takes one of these.
    names_in_file: HashSet<String>,
    assigned: HashSet<String>,
    /// For each name, the number that its last repeat got.
    last_suffixes: HashMap<String, usize>,
}

impl DistinctNames {
    pub(super) fn new<'a>(written: impl IntoIterator<Item = &'a str>) -> Self {
        let written = written.into_iter().map(str::to_owned).collect();
        Self { names_in_file: written, assigned: HashSet::new(), last_suffixes: HashMap::new() }
    }

    /// The name for the next column that the file calls `name`.
    pub(super) fn assign_named(&mut self, name: &str) -> String {
        if self.assigned.insert(name.to_owned()) {
            name.to_owned()
        } else {
            self.assign_with_suffix(name)
        }
    }

    /// The name for a column that has none in the file, as near to `wanted` as is free.
    pub(super) fn assign_unnamed(&mut self, wanted: &str) -> String {
        if self.names_in_file.contains(wanted) {
            self.assign_with_suffix(wanted)
        } else {
            self.assign_named(wanted)
        }
    }

    fn assign_with_suffix(&mut self, name: &str) -> String {
        let number = self.last_suffixes.entry(name.to_owned()).or_insert(1);
        loop {
            *number += 1;
            let numbered = format!("{name}_{number}");
            if !self.names_in_file.contains(&numbered) && self.assigned.insert(numbered.clone()) {
                return numbered;
            }
        }
    }
}
