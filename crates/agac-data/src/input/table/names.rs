//! Gives a table's columns distinct names, since a record cannot hold two fields of one name.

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
    pub(super) fn new<'a>(names_in_file: impl IntoIterator<Item = &'a str>) -> Self {
        let names_in_file = names_in_file.into_iter().map(str::to_owned).collect();
        Self { names_in_file, assigned: HashSet::new(), last_suffixes: HashMap::new() }
    }

    /// Returns the name for the next column that the file calls `name`.
    pub(super) fn assign_named(&mut self, name: &str) -> String {
        if self.assigned.insert(name.to_owned()) {
            name.to_owned()
        } else {
            self.assign_with_suffix(name)
        }
    }

    /// Returns the name for a column that has none in the file: `preferred`, with a number if that
    /// is taken.
    pub(super) fn assign_unnamed(&mut self, preferred: &str) -> String {
        if self.names_in_file.contains(preferred) {
            self.assign_with_suffix(preferred)
        } else {
            self.assign_named(preferred)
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
