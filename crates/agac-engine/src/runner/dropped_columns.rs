//! Refuses a run in which an entry of `drop`, the list of fields to hide from an action, nearly
//! matches an input field but does not remove it. For example, `source.email` does not match a
//! column `E-mail:`, which could then be sent to a model. The staged rows are searched one file at
//! a time.

use std::collections::BTreeSet;

use agac_base::error::UserError;
use agac_store::record::WorkflowGraph;
use agac_store::sqlite::Store;
use agac_workflow::plan::dropped::{has_same_letters, is_likely_misspelling, path_below};
use agac_workflow::plan::{Action, ContextScope, FieldRef, PLAIN_ITEM_FIELD, Plan};
use anyhow::{Result, bail};
use serde_json::Value;

/// The search for one dropped path below `source` (the input row) in the current file.
struct DroppedFieldSearch<'a> {
    action: &'a Action,
    /// The paths below `source` that the action reads.
    read_paths: Vec<Vec<String>>,
    /// The reference as it is written.
    reference: String,
    path: Vec<String>,
    /// Whether the reference starts with `source`. One that does not matches nothing.
    is_resolved: bool,
    /// Whether a row of the current file has the dropped field.
    is_found: bool,
    /// The first field in the file that the reference nearly matches.
    near_miss: Option<String>,
    /// The fields of the current file that have already been compared with the path.
    compared_fields: BTreeSet<String>,
}

pub(super) fn check(plan: &Plan, store: &Store) -> Result<()> {
    let mut searches = build_searches(plan);
    if searches.is_empty() {
        return Ok(());
    }
    let mut file = String::new();
    for tree in store.row_trees(&WorkflowGraph::default())? {
        let row = tree?.row;
        if *row.file != *file {
            for search in &mut searches {
                search.finish_file(&file)?;
            }
            file = row.file.to_string();
        }
        for search in &mut searches {
            search.check_row(row.data.value(), &file)?;
        }
    }
    for search in &mut searches {
        search.finish_file(&file)?;
    }
    Ok(())
}

/// Returns a search for each dropped path. Actions that drop the same path and read the same input
/// fields share one.
fn build_searches(plan: &Plan) -> Vec<DroppedFieldSearch<'_>> {
    let mut searches = Vec::new();
    let mut seen = BTreeSet::new();
    for action in &plan.actions {
        let scope = &action.scope;
        let read = read_paths(scope);
        let dropped: Vec<_> = source_paths(&scope.drop).filter(|path| !path.is_empty()).collect();
        let mut paths: Vec<_> = dropped.iter().map(|path| (path.to_vec(), true)).collect();
        for FieldRef { namespace, path, .. } in &scope.unresolved_drops {
            paths.push(([std::slice::from_ref(namespace), path].concat(), false));
        }
        for (path, is_resolved) in paths {
            if read.is_empty() || !seen.insert((path.clone(), read.clone(), dropped.clone())) {
                continue;
            }
            let namespace = if is_resolved { "source." } else { "" };
            searches.push(DroppedFieldSearch {
                action,
                read_paths: read.clone(),
                reference: format!("{namespace}{}", path.join(".")),
                path,
                is_resolved,
                is_found: false,
                near_miss: None,
                compared_fields: BTreeSet::new(),
            });
        }
    }
    searches
}

/// Returns the paths below `source` that an action observes or passes through, directly or in the
/// item of an `unnest`.
fn read_paths(scope: &ContextScope) -> Vec<Vec<String>> {
    let mut paths = Vec::new();
    for FieldRef { namespace, path, .. } in scope.observe.iter().chain(&scope.passthrough) {
        if namespace == "source" {
            paths.push(path.clone());
        }
        for (item, list) in &scope.withheld.unnested_input_lists {
            if item == namespace {
                let in_item = if *path == [PLAIN_ITEM_FIELD] { &[][..] } else { path };
                paths.push([list, in_item].concat());
            }
        }
    }
    paths
}

fn source_paths(references: &[FieldRef]) -> impl Iterator<Item = &[String]> {
    let of_source = references.iter().filter(|reference| reference.namespace == "source");
    of_source.map(|reference| &reference.path[..])
}

impl DroppedFieldSearch<'_> {
    fn check_row(&mut self, row: &Value, file: &str) -> Result<()> {
        let path = self.path.clone();
        self.walk(row, "", &path, file)?;
        if self.is_found && !self.is_resolved {
            bail!(self.near_miss_error(&path.join("."), file));
        }
        Ok(())
    }

    /// Follows `path` into `value`. `prefix` is the dotted path of `value`, with a final dot unless
    /// it is empty.
    fn walk(&mut self, value: &Value, prefix: &str, path: &[String], file: &str) -> Result<()> {
        match value {
            Value::Array(items) => {
                for item in items {
                    self.walk(item, prefix, path, file)?;
                }
            }
            Value::Object(fields) => {
                let mut has_matching_key = false;
                for (key, inner) in fields {
                    let Some(rest) = path_below(key, path) else { continue };
                    has_matching_key = true;
                    if rest.is_empty() {
                        self.is_found = true;
                    } else {
                        self.walk(inner, &format!("{prefix}{key}."), rest, file)?;
                    }
                }
                if has_matching_key {
                    return Ok(());
                }
                for key in fields.keys() {
                    self.check_near_miss(key, prefix, path, file)?;
                }
                if self.is_resolved && !self.is_found && self.near_miss.is_none() {
                    self.near_miss = self.find_deeper(value, prefix, path);
                }
            }
            Value::String(text) if self.is_resolved && contains_json_key(text, path) => {
                let field = prefix.trim_end_matches('.');
                if self.is_exposed(field) {
                    let message = format!(
                        "`{}` drops `{}`, but in {file} `source.{field}` is text, in which `drop` \
                         cannot remove a field",
                        self.action.name, self.reference
                    );
                    let hint = format!(
                        "drop all of `source.{field}`, or stage the rows as JSON with an object \
                         there"
                    );
                    bail!(UserError::invalid(message).with_hint(hint));
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Finds a field that the action would see, and that `path` would match if it started further
    /// down.
    fn find_deeper(&self, value: &Value, prefix: &str, path: &[String]) -> Option<String> {
        match value {
            Value::Array(items) => {
                items.iter().find_map(|item| self.find_deeper(item, prefix, path))
            }
            Value::Object(fields) => fields.iter().find_map(|(key, inner)| {
                let field = format!("{prefix}{key}");
                let mut ends = field.rmatch_indices('.').map(|(dot, _)| &field[dot + 1..]);
                let is_match = ends
                    .nth(path.len().checked_sub(1)?)
                    .is_some_and(|end| path_below(end, path).is_some_and(<[_]>::is_empty));
                if !is_match {
                    return self.find_deeper(inner, &format!("{field}."), path);
                }
                (self.is_exposed(&field) && !self.is_read_by_name(&field)).then_some(field)
            }),
            _ => None,
        }
    }

    /// Compares a key with the dropped path. Another spelling of the same letters is refused at
    /// once. A typo counts only if no row of the file has the dropped field.
    fn check_near_miss(
        &mut self,
        key: &str,
        prefix: &str,
        path: &[String],
        file: &str,
    ) -> Result<()> {
        let field = format!("{prefix}{key}");
        if !self.is_resolved || self.compared_fields.contains(&field) {
            return Ok(());
        }
        // A key with dots in it is compared whole, and at the first part that differs.
        let parts = key.split('.').zip(path);
        let mut parts =
            parts.filter(|(part, step)| path_below(part, std::slice::from_ref(step)).is_none());
        let differing = parts.next().map(|(part, step)| (part, step.as_str()));
        let dotted_path = path.join(".");
        let is_other_spelling = dotted_path.split(',').any(|listed| has_same_letters(listed, key))
            || differing.is_some_and(|(part, step)| has_same_letters(step, part));
        let is_near = is_other_spelling
            || differing.is_some_and(|(part, step)| is_likely_misspelling(step, part));
        if is_near && self.is_exposed(&field) && !self.is_read_by_name(&field) {
            if is_other_spelling {
                bail!(self.near_miss_error(&field, file));
            }
            self.near_miss.get_or_insert_with(|| field.clone());
        }
        self.compared_fields.insert(field);
        Ok(())
    }

    /// Whether the action would see this input field.
    fn is_exposed(&self, field: &str) -> bool {
        self.read_paths.iter().any(|path| path_below(field, path).is_some())
            && !self.action.scope.is_dropped("source", &[field.to_owned()])
    }

    /// Whether the action asks for this field by name, and so is meant to see it.
    fn is_read_by_name(&self, field: &str) -> bool {
        self.read_paths.iter().any(|path| path.join(".") == field)
    }

    /// Refuses a file that has a near miss but not the dropped field, and resets the search for the
    /// next file.
    fn finish_file(&mut self, file: &str) -> Result<()> {
        if let Some(field) = self.near_miss.take()
            && !self.is_found
        {
            bail!(self.near_miss_error(&field, file));
        }
        self.is_found = false;
        self.compared_fields.clear();
        Ok(())
    }

    fn near_miss_error(&self, field: &str, file: &str) -> UserError {
        let problem = format!(
            "`{}` drops `{}`, which does not match the field `source.{field}` in {file}",
            self.action.name, self.reference
        );
        let alternative =
            if self.is_resolved { ", or under `observe` if it may be sent" } else { " instead" };
        UserError::invalid(problem)
            .with_hint(format!("list `source.{field}` under `drop`{alternative}"))
    }
}

/// Whether a text cell looks like JSON and contains the first key of `path`, in any case. The text
/// is not parsed.
fn contains_json_key(text: &str, path: &[String]) -> bool {
    text.trim_start().starts_with(['{', '['])
        && path.first().is_some_and(|step| text.to_lowercase().contains(&step.to_lowercase()))
}
