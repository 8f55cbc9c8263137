//! `source.*` references, against the fields of the staged input.
//!
//! Reading ends as soon as every field has been seen, which is usually on the first row.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::ControlFlow;

use serde_json::{Map, Value};

use super::ActionConfigsByName;
use super::mentions::{self, FieldRequirement, InputFieldReference};
use crate::plan::Plan;
use agac_base::diagnostic::{Code, Finding, Findings, closest_name, unknown_name_hint};
use agac_base::field_path::exists;
use agac_data::input::{DataSource, InputColumnKind, InputFile, SHEET_FIELD, chunk_row};

const MAX_SAMPLED_FILES: usize = 50;
/// Roughly, in bytes of JSON.
const MAX_SAMPLED_BYTES: usize = 1 << 20;
/// A workbook's strings are all unpacked before its first row.
const MAX_WORKBOOK_BYTES: u64 = 2 << 20;
/// Of the names that hints offer, for one object.
const MAX_HINT_NAMES: usize = 2_000;

pub(super) fn check(plan: &Plan, written: &ActionConfigsByName, findings: &mut Findings) {
    let mentions = mentions::collect(plan, written);
    if mentions.all.is_empty() || plan.source.api.is_some() {
        return;
    }
    // Input may well be put there only when the workflow runs.
    let Ok(listing) = plan.source.list_files() else { return };
    let mut survey = InputFieldScan {
        missing_paths: mentions
            .all
            .iter()
            .map(|mention| (&mention.path[..], MissingPath::default()))
            .collect(),
        bytes_read: 0,
        is_exhaustive: true,
    };
    let mentioned: HashSet<_> = survey.missing_paths.keys().flat_map(|path| path.iter()).collect();
    survey.scan_files(&plan.source, &listing.files);
    let evidence = MissingFieldEvidence {
        is_exhaustive: survey.is_exhaustive,
        is_tabular: !listing.files.iter().any(|file| file.column_kind() == InputColumnKind::PerRow),
        referenced_names: mentioned,
    };
    for mention in mentions.all.iter().filter(|_| survey.bytes_read > 0) {
        let gap = survey.missing_paths.get(&mention.path[..]);
        findings.extend(gap.and_then(|gap| evidence.warning_for(mention, gap)));
    }
}

struct InputFieldScan<'a> {
    missing_paths: BTreeMap<&'a [String], MissingPath>,
    bytes_read: usize,
    /// Whether what was not read can have no other fields.
    is_exhaustive: bool,
}

/// How near the rows come to a path.
#[derive(Default)]
struct MissingPath {
    /// The number of its steps that some row has.
    matched_depth: usize,
    /// The keys that are there in place of the next one.
    sibling_keys: BTreeSet<String>,
}

impl InputFieldScan<'_> {
    fn scan_files(&mut self, source: &DataSource, files: &[InputFile]) {
        let mut opened = 0;
        for file in files {
            let columns = file.column_kind();
            let is_large = || file.path.metadata().is_ok_and(|it| it.len() > MAX_WORKBOOK_BYTES);
            if self.missing_paths.is_empty() {
                return;
            } else if columns == InputColumnKind::DocumentChunk {
                chunk_row("", file).iter().for_each(|row| self.remove_found_paths(row));
            } else if opened == MAX_SAMPLED_FILES
                || self.bytes_read > MAX_SAMPLED_BYTES
                || columns == InputColumnKind::SheetHeader && is_large()
            {
                self.is_exhaustive = false;
            } else {
                opened += 1;
                let reading = source.read_file(file, &mut |row| self.scan_row(row, columns));
                self.is_exhaustive &= reading.is_ok();
            }
        }
    }

    fn scan_row(&mut self, row: Map<String, Value>, columns: InputColumnKind) -> ControlFlow<()> {
        if self.bytes_read > MAX_SAMPLED_BYTES {
            self.is_exhaustive = false;
            return ControlFlow::Break(());
        }
        let row = Value::Object(row);
        self.remove_found_paths(&row);
        self.bytes_read += row.to_string().len();
        // A table's first row has all its columns, though what lies inside one may vary.
        // That holds for one sheet, and the next may have others.
        let may_vary = columns == InputColumnKind::PerRow || row.get(SHEET_FIELD).is_some();
        let may_come = |gap: &MissingPath| may_vary || gap.matched_depth > 0;
        if self.missing_paths.values().any(may_come) {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    }

    fn remove_found_paths(&mut self, row: &Value) {
        self.bytes_read = self.bytes_read.max(1);
        self.missing_paths.retain(|path, gap| !exists(row, path) && gap.update_from_row(row, path));
    }
}

impl MissingPath {
    /// Returns false if the path runs into a value that is no object, which tells nothing.
    fn update_from_row(&mut self, mut value: &Value, path: &[String]) -> bool {
        for (depth, step) in path.iter().enumerate() {
            let Some(fields) = value.as_object() else { return false };
            if let Some(inner) = fields.get(step) {
                value = inner;
                continue;
            }
            if depth > self.matched_depth {
                *self = Self { matched_depth: depth, sibling_keys: BTreeSet::new() };
            }
            for name in fields.keys().filter(|_| depth == self.matched_depth) {
                if self.sibling_keys.len() < MAX_HINT_NAMES && !self.sibling_keys.contains(name) {
                    self.sibling_keys.insert(name.clone());
                }
            }
            break;
        }
        true
    }
}

struct MissingFieldEvidence<'a> {
    is_exhaustive: bool,
    /// Whether every row of a file has the same fields.
    is_tabular: bool,
    referenced_names: HashSet<&'a String>,
}

impl MissingFieldEvidence<'_> {
    /// Where a field may rightly be missing, it takes a likely slip to make that worth a warning.
    fn warning_for(
        &self,
        InputFieldReference { path, span: at, requirement: need }: &InputFieldReference,
        gap: &MissingPath,
    ) -> Option<Finding> {
        let (wrong, names) = (&path[gap.matched_depth], gap.sibling_keys.iter());
        let unread = names.clone().filter(|name| !self.referenced_names.contains(name));
        // `line2` beside `line1` is one more of a series.
        let stem = |name: &str| name.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned();
        let unread = unread.map(String::as_str).filter(|name| stem(name) != stem(wrong));
        let is_slip = closest_name(wrong, unread).is_some();
        let is_sure = match need {
            FieldRequirement::Always => true,
            FieldRequirement::Sometimes => self.is_exhaustive || is_slip,
            FieldRequirement::Conditional => self.is_exhaustive && self.is_tabular || is_slip,
            FieldRequirement::Optional => self.is_exhaustive && is_slip,
        };
        let field = path[..=gap.matched_depth].join(".");
        let message = match self.is_exhaustive {
            true => format!("no row of the input has the field `{field}`"),
            false => format!("the first rows of the input have no field `{field}`"),
        };
        let hint = unknown_name_hint(wrong, names.map(String::as_str), "add it to the input");
        is_sure.then(|| Code::UnknownColumn.error_at(at, message).with_hint(hint).into_warning())
    }
}
