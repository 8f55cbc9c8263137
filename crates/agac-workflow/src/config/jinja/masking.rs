//! Hides deferred Jinja tags from the load-time render, by swapping each for a numbered marker, and
//! restores them afterwards. A tag is deferred if it needs a record's fields, or the variables of
//! one version of an action.
//!
//! Also reads the project's templates, and adds an import for each shared macro or variable that a
//! file uses.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use agac_base::diagnostic::{Finding, SourceFile, Span};
use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind, Value};

use super::tags::{self, JinjaNames, JinjaScan, JinjaTag};
use crate::config::files::display_path;
use crate::config::project::Project;

// The markers are noncharacters, which Unicode sets aside for a program's own use.
pub(super) const MARKER_START: char = '\u{fdd0}';
const MARKER_END: char = '\u{fdd1}';

/// Whether an offset starts or ends a range. An offset on a boundary belongs to the text after it
/// if it is a start, and to the text before it if it is an end.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RangeSide {
    Start,
    End,
}

impl RangeSide {
    /// Returns whether `offset` belongs to the text after `boundary`.
    pub(super) fn is_past(self, offset: usize, boundary: usize) -> bool {
        match self {
            Self::Start => offset >= boundary,
            Self::End => offset > boundary,
        }
    }
}

/// A file with markers in place of its deferred tags.
pub(super) struct MaskedFile {
    file: Arc<SourceFile>,
    pub(super) text: String,
    replacements: Vec<MaskReplacement>,
}

struct MaskReplacement {
    /// The range of the new text in the masked file.
    masked: Range<usize>,
    /// The range that it replaces in the file as it is written.
    original: Range<usize>,
}

impl MaskedFile {
    /// Returns where a range of the masked text is in the file as it is written.
    pub(super) fn original_span(&self, range: Range<usize>) -> Span {
        let start = self.original_offset(range.start, RangeSide::Start);
        let end = self.original_offset(range.end, RangeSide::End);
        Span::new(&self.file, start..end)
    }

    fn original_offset(&self, offset: usize, side: RangeSide) -> usize {
        let started_count = self
            .replacements
            .partition_point(|replacement| side.is_past(offset, replacement.masked.start));
        let Some(MaskReplacement { masked, original }) = self.replacements[..started_count].last()
        else {
            return offset;
        };
        if offset >= masked.end {
            original.end + offset - masked.end
        } else if side == RangeSide::End {
            original.end
        } else {
            original.start
        }
    }
}
/// The text of each deferred tag, by the number in its marker.
#[derive(Clone, Default)]
pub(super) struct DeferredTags(Arc<Mutex<Vec<String>>>);

impl DeferredTags {
    /// Stores a tag, and returns the marker that replaces it.
    fn add_marker(&self, tag: String) -> String {
        let mut tags = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        tags.push(tag);
        format!("{MARKER_START}{}{MARKER_END}", tags.len() - 1)
    }

    /// Replaces each marker in `text` with its tag.
    pub(super) fn restore_tags(&self, text: &str) -> String {
        let tags = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut parts = text.split(MARKER_START);
        let mut restored = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let marked = part.split_once(MARKER_END).and_then(|(number, rest)| {
                Some([tags.get(number.parse::<usize>().ok()?)?.as_str(), rest])
            });
            restored.extend(marked.unwrap_or(["", part]));
        }
        restored
    }

    /// Masks a file's deferred tags, and puts `header` before its text.
    fn mask_file(&self, file: &Arc<SourceFile>, scan: &JinjaScan, header: String) -> MaskedFile {
        let mut replacements = vec![MaskReplacement { masked: 0..header.len(), original: 0..0 }];
        let mut text = header;
        let mut copied = 0;
        for tag in scan.tags.iter().filter(|tag| tag.is_deferred) {
            text += &file.text[copied..tag.range.start];
            let start = text.len();
            text += &" ".repeat(tag.padding);
            if tag.load_time_reads.is_empty() {
                text += &self.add_marker(tag.text.clone());
            } else {
                // Load-time names no longer exist when the tag runs, so their values are inlined.
                text += &defer_call(tag);
            }
            replacements
                .push(MaskReplacement { masked: start..text.len(), original: tag.range.clone() });
            copied = tag.range.end;
        }
        text += &file.text[copied..];
        MaskedFile { file: file.clone(), text, replacements }
    }

    /// Builds a tag from `parts`, which alternate between tag text and load-time values, and
    /// returns its marker.
    pub(super) fn defer_tag(&self, parts: &[Value]) -> Result<String, Error> {
        let mut tag = String::new();
        for (index, part) in parts.iter().enumerate() {
            if index % 2 == 0 {
                tag += part.as_str().unwrap_or_default();
            } else if part.kind() == ValueKind::Map
                && part.get_attr("caller").is_ok_and(|caller| !caller.is_undefined())
            {
                let detail = "a macro runs at load, and cannot be given a record's fields";
                return Err(Error::new(ErrorKind::InvalidOperation, detail));
            } else {
                tag += &format!("({})", to_jinja_literal(part));
            }
        }
        Ok(self.add_marker(tag))
    }
}

/// Returns a call of `_defer` whose arguments alternate between the tag's text and the load-time
/// names that it reads.
fn defer_call(tag: &JinjaTag) -> String {
    let literal = |text: &str| serde_json::Value::from(text).to_string();
    let mut arguments = Vec::new();
    let mut copied = 0;
    for name in &tag.load_time_reads {
        arguments.push(literal(&tag.text[copied..name.start]));
        arguments.push(tag.text[name.clone()].to_owned());
        copied = name.end;
    }
    arguments.push(literal(&tag.text[copied..]));
    format!("{{{{ _defer({}) }}}}", arguments.join(", "))
}

/// Writes a value as a Jinja expression.
fn to_jinja_literal(value: &Value) -> String {
    let items = || value.try_iter().into_iter().flatten();
    match value.kind() {
        ValueKind::Undefined | ValueKind::None => "none".into(),
        ValueKind::Bool | ValueKind::Number => value.to_string(),
        ValueKind::Seq | ValueKind::Iterable => {
            format!(
                "[{}]",
                items().map(|item| to_jinja_literal(&item)).collect::<Vec<_>>().join(", ")
            )
        }
        ValueKind::Map => {
            let pair = |key| {
                format!(
                    "{}: {}",
                    to_jinja_literal(&key),
                    to_jinja_literal(&value.get_item(&key).unwrap_or_default())
                )
            };
            format!("{{{}}}", items().map(pair).collect::<Vec<_>>().join(", "))
        }
        _ => serde_json::Value::from(value.to_string()).to_string(),
    }
}

/// Masks `file` and the project's templates, and returns them keyed by their Jinja template names.
pub(super) fn mask_all_files(
    project: &Project,
    file: &Arc<SourceFile>,
    deferred_tags: &DeferredTags,
) -> Result<BTreeMap<String, MaskedFile>, Finding> {
    let templates = read_templates(project, file)?;
    let version = version_variable_names(templates.values().chain([file]));
    let no_names = HashSet::new();
    let base_names = JinjaNames { global: &no_names, outer: &no_names, version: &version };
    let mut exporters = BTreeMap::new();
    for (name, source) in templates.iter().filter(|(name, _)| is_global_template(name)) {
        let exports = tags::scan(&source.text, &base_names).exports;
        exporters.extend(exports.into_iter().map(|export| (export, name.as_str())));
    }
    let global = exporters.keys().cloned().collect();
    let main = tags::scan(&file.text, &JinjaNames { global: &global, ..base_names });
    let template_names =
        JinjaNames { global: &global, outer: &main.bound_names, version: &version };
    let mut scans: BTreeMap<_, _> = (templates.iter())
        .map(|(name, source)| (name.as_str(), (source, tags::scan(&source.text, &template_names))))
        .collect();
    scans.insert(&file.path, (file, main));

    // Each file imports the globals that it uses, so an error in an unused template does not fail
    // the load.
    let mask = |(name, (source, scan)): (&&str, &(&Arc<SourceFile>, JinjaScan))| {
        let used = scan
            .tags
            .iter()
            .flat_map(|tag| tag.load_time_reads.iter().map(|range| &tag.text[range.clone()]));
        let imports: BTreeMap<_, _> = used
            .filter_map(|global| exporters.get_key_value(global))
            .filter(|(global, _)| !scan.exports.contains(global))
            .collect();
        let header =
            imports.iter().map(|(global, from)| format!("{{% from {from:?} import {global} %}}"));
        ((*name).to_owned(), deferred_tags.mask_file(source, scan, header.collect()))
    };
    Ok(scans.iter().map(mask).collect())
}

/// Reads the files in `templates/` that `file` may use, by their paths in that folder.
fn read_templates(
    project: &Project,
    file: &SourceFile,
) -> Result<BTreeMap<String, Arc<SourceFile>>, Finding> {
    let folder = &project.templates_dir;
    let mut templates = BTreeMap::new();
    for entry in walkdir::WalkDir::new(folder).follow_links(true).into_iter().flatten() {
        let name = display_path(folder, entry.path());
        // The `ml` suffix matches `.yml` and `.yaml`.
        let may_be_used =
            is_global_template(&name) || file.text.contains(&name) || name.ends_with("ml");
        if entry.file_type().is_file() && may_be_used {
            templates.insert(name, project.read_file(entry.path())?);
        }
    }
    Ok(templates)
}

/// Returns the names that a version may define: the built-in ones, and each word after `param:`.
fn version_variable_names<'a>(files: impl Iterator<Item = &'a Arc<SourceFile>>) -> HashSet<String> {
    let first_word = |rest: &str| {
        let rest = rest.trim_start_matches([' ', '"', '\'']);
        rest.chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect::<String>()
    };
    let mut names: HashSet<_> = ["i", "idx", "version"].map(String::from).into();
    for file in files {
        names.extend(file.text.split("param:").skip(1).map(first_word));
    }
    names
}

/// Returns whether every file may use a template's macros and variables without importing them.
fn is_global_template(name: &str) -> bool {
    !name.contains('/') && (name.ends_with(".j2") || name.ends_with(".jinja2"))
}
