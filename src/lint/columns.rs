//! `source.*` references, against the fields of the staged input.
//!
//! Reading ends as soon as every field has been seen, which is usually on the first row.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::ControlFlow;

use serde_json::{Map, Value};

use super::Written;
use super::mentions::{self, Mention, Need};
use crate::diagnostic::{Code, Finding, Findings, nearest, suggest};
use crate::field_path::exists;
use crate::input::{Columns, InputFile, SHEET_FIELD, Source, chunk_row};
use crate::plan::Plan;

const MOST_FILES: usize = 50;
/// Roughly, in bytes of JSON.
const MOST_BYTES: usize = 1 << 20;
/// A workbook's strings are all unpacked before its first row.
const MOST_WORKBOOK_BYTES: u64 = 2 << 20;
/// Of the names that hints offer, for one object.
const MOST_NAMES: usize = 2_000;

pub(super) fn check(plan: &Plan, written: &Written, findings: &mut Findings) {
    let mentions = mentions::collect(plan, written);
    if mentions.all.is_empty() || plan.source.api.is_some() {
        return;
    }
    // Input may well be put there only when the workflow runs.
    let Ok(listing) = plan.source.list() else { return };
    let mut survey = Survey {
        unseen: mentions.all.iter().map(|mention| (&mention.path[..], Gap::default())).collect(),
        bytes: 0,
        is_whole: true,
    };
    let mentioned: HashSet<_> = survey.unseen.keys().flat_map(|path| path.iter()).collect();
    survey.read(&plan.source, &listing.files);
    let evidence = Evidence {
        is_whole: survey.is_whole,
        is_tabular: !listing.files.iter().any(|file| file.columns() == Columns::Varying),
        mentioned,
    };
    for mention in mentions.all.iter().filter(|_| survey.bytes > 0) {
        let gap = survey.unseen.get(&mention.path[..]);
        findings.extend(gap.and_then(|gap| evidence.judge(mention, gap)));
    }
}

struct Survey<'a> {
    unseen: BTreeMap<&'a [String], Gap>,
    bytes: usize,
    /// Whether what was not read can have no other fields.
    is_whole: bool,
}

/// How near the rows come to a path.
#[derive(Default)]
struct Gap {
    /// The number of its steps that some row has.
    depth: usize,
    /// The keys that are there in place of the next one.
    names: BTreeSet<String>,
}

impl Survey<'_> {
    fn read(&mut self, source: &Source, files: &[InputFile]) {
        let mut opened = 0;
        for file in files {
            let columns = file.columns();
            let is_large = || file.path.metadata().is_ok_and(|it| it.len() > MOST_WORKBOOK_BYTES);
            if self.unseen.is_empty() {
                return;
            } else if columns == Columns::Content {
                chunk_row("", file).iter().for_each(|row| self.see(row));
            } else if opened == MOST_FILES
                || self.bytes > MOST_BYTES
                || columns == Columns::Sheet && is_large()
            {
                self.is_whole = false;
            } else {
                opened += 1;
                let reading = source.read(file, &mut |row| self.row(row, columns));
                self.is_whole &= reading.is_ok();
            }
        }
    }

    fn row(&mut self, row: Map<String, Value>, columns: Columns) -> ControlFlow<()> {
        if self.bytes > MOST_BYTES {
            self.is_whole = false;
            return ControlFlow::Break(());
        }
        let row = Value::Object(row);
        self.see(&row);
        self.bytes += row.to_string().len();
        // A table's first row has all its columns, though what lies inside one may vary.
        // That holds for one sheet, and the next may have others.
        let may_vary = columns == Columns::Varying || row.get(SHEET_FIELD).is_some();
        let may_come = |gap: &Gap| may_vary || gap.depth > 0;
        if self.unseen.values().any(may_come) {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    }

    fn see(&mut self, row: &Value) {
        self.bytes = self.bytes.max(1);
        self.unseen.retain(|path, gap| !exists(row, path) && gap.widen(row, path));
    }
}

impl Gap {
    /// Returns false if the path runs into a value that is no object, which tells nothing.
    fn widen(&mut self, mut value: &Value, path: &[String]) -> bool {
        for (depth, step) in path.iter().enumerate() {
            let Some(fields) = value.as_object() else { return false };
            if let Some(inner) = fields.get(step) {
                value = inner;
                continue;
            }
            if depth > self.depth {
                *self = Self { depth, names: BTreeSet::new() };
            }
            for name in fields.keys().filter(|_| depth == self.depth) {
                if self.names.len() < MOST_NAMES && !self.names.contains(name) {
                    self.names.insert(name.clone());
                }
            }
            break;
        }
        true
    }
}

struct Evidence<'a> {
    is_whole: bool,
    /// Whether every row of a file has the same fields.
    is_tabular: bool,
    mentioned: HashSet<&'a String>,
}

impl Evidence<'_> {
    /// Where a field may rightly be missing, it takes a likely slip to make that worth a warning.
    fn judge(&self, Mention { path, at, need }: &Mention, gap: &Gap) -> Option<Finding> {
        let (wrong, names) = (&path[gap.depth], gap.names.iter());
        let unread = names.clone().filter(|name| !self.mentioned.contains(name));
        // `line2` beside `line1` is one more of a series.
        let stem = |name: &str| name.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned();
        let unread = unread.map(String::as_str).filter(|name| stem(name) != stem(wrong));
        let is_slip = nearest(wrong, unread).is_some();
        let is_sure = match need {
            Need::Always => true,
            Need::Sometimes => self.is_whole || is_slip,
            Need::Conditional => self.is_whole && self.is_tabular || is_slip,
            Need::Optional => self.is_whole && is_slip,
        };
        let field = path[..=gap.depth].join(".");
        let message = match self.is_whole {
            true => format!("no row of the input has the field `{field}`"),
            false => format!("the first rows of the input have no field `{field}`"),
        };
        let hint = suggest(wrong, names.map(String::as_str), "add it to the input");
        is_sure.then(|| Code::UnknownColumn.at(at, message).hint(hint).warning())
    }
}
