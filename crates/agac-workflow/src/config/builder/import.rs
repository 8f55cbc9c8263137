//! Imports a builder (TypeScript) workflow through the project's host, which runs it in Node. The
//! result is the list of calls that the file made, such as `add` and `edge`, and a way to find each
//! call's place in the source.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agac_base::diagnostic::{Code, Finding, SourceFile, Span, SpannedText};
use agac_base::digest::Digest;
use serde::Deserialize;
use serde_json::Value;

use crate::config::host::TypeScriptError;
use crate::config::project::Project;
use crate::config::yaml_node::{YamlEntry, YamlKind, YamlNode};
use crate::plan::BuilderCallback;

/// The number of bytes after a call's name that are searched for its arguments.
const MAX_ARGUMENT_SEARCH_BYTES: usize = 4 << 10;

/// What the Node worker reports after importing a workflow's file.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum BuilderImportResult {
    #[serde(rename = "built")]
    Workflow(BuilderGraph),
    /// The default export is not a workflow. The string describes what it is.
    #[serde(rename = "other")]
    NotAWorkflow(String),
    #[serde(rename = "raised")]
    Threw { kind: String, message: String, at: Option<BuilderCallSite> },
}

/// A workflow or a subgraph, as the calls that built it.
#[derive(Deserialize)]
pub(super) struct BuilderGraph {
    pub(super) options: Value,
    #[serde(rename = "at")]
    pub(super) call_site: Option<BuilderCallSite>,
    #[serde(rename = "links")]
    pub(super) calls: Vec<LocatedBuilderCall>,
}

/// Where a call was made. Lines and columns count from 1.
#[derive(Deserialize)]
pub(super) struct BuilderCallSite {
    file: PathBuf,
    line: usize,
    column: usize,
}

#[derive(Deserialize)]
pub(super) struct LocatedBuilderCall {
    #[serde(rename = "at")]
    pub(super) call_site: Option<BuilderCallSite>,
    pub(super) call: BuilderCall,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum BuilderCall {
    Add {
        name: String,
        step: BuilderStep,
    },
    Edge {
        from: EdgeEnd,
        to: EdgeEnd,
    },
    #[serde(rename = "choice")]
    ConditionalEdge {
        from: EdgeEnd,
        targets: Vec<EdgeEnd>,
    },
    Subgraph {
        prefix: String,
        child: BuilderGraph,
    },
}

/// The node or action that an `add` call adds.
#[derive(Deserialize)]
pub(super) struct BuilderStep {
    /// Either `node` or `action`.
    pub(super) kind: String,
    #[serde(rename = "keys")]
    pub(super) settings: Value,
    #[serde(rename = "at")]
    pub(super) call_site: Option<BuilderCallSite>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum EdgeEnd {
    Start,
    #[serde(rename = "end")]
    End,
    Name(String),
}

/// Turns call sites into spans of the workflow's files, reading each file once.
pub(super) struct CallSiteResolver<'a> {
    project: &'a Project,
    /// The start of the entry file, which is used for a call site that cannot be found.
    fallback_span: Span,
    files: HashMap<PathBuf, Option<FileWithLineOffsets>>,
}

struct FileWithLineOffsets {
    file: Arc<SourceFile>,
    /// The offset at which each line starts.
    line_offsets: Vec<usize>,
}

pub(super) struct ImportedWorkflow<'a> {
    pub(super) graph: BuilderGraph,
    pub(super) spans: CallSiteResolver<'a>,
    pub(super) entry_file: EntryFile,
}

/// The file that a builder workflow is imported from.
pub(super) struct EntryFile {
    /// The path by which the Node worker knows the file.
    path: PathBuf,
    /// The digest of the file and of everything that it imports by relative paths.
    code_digest: Digest,
}

impl EntryFile {
    /// Returns a reference to the workflow's function `name`, for a run to call later.
    pub(super) fn callback(&self, name: String) -> BuilderCallback {
        BuilderCallback { file: self.path.clone(), name, digest: self.code_digest }
    }
}

/// Runs the top-level code of `file`, and returns the workflow that it exports.
pub(super) fn import_workflow<'a>(
    project: &'a Project,
    file: &Path,
) -> Result<ImportedWorkflow<'a>, Finding> {
    let file_start = Span::new(&project.read_file(file)?, 0..0);
    let imported = project.host.import_typescript(file).map_err(|error| match error {
        TypeScriptError::Syntax { path, range, message, hint } => match project.read_file(&path) {
            Ok(file) => Code::Syntax.error_at(&Span::new(&file, range), message).with_hint(hint),
            Err(finding) => finding,
        },
        TypeScriptError::Node { cause, hint } => Code::Environment
            .error_without_span(format!("{} needs Node, but {cause}", file_start.file.path))
            .with_hint_text(hint),
        TypeScriptError::Other(finding) => finding,
    })?;
    let mut spans = CallSiteResolver { project, fallback_span: file_start, files: HashMap::new() };
    let loaded = serde_json::from_str(&imported.description.to_string());
    let (at, message, hint) = match loaded {
        Ok(BuilderImportResult::Workflow(graph)) => {
            let entry_file =
                EntryFile { path: imported.entry_file, code_digest: imported.code_digest };
            return Ok(ImportedWorkflow { graph, spans, entry_file });
        }
        Ok(BuilderImportResult::NotAWorkflow(what)) => (
            None,
            format!("the default export is {what}, not a workflow"),
            "write `export default workflow(name, {state}).add(...).build()`",
        ),
        Ok(BuilderImportResult::Threw { kind, message, at }) => (
            at,
            format!("importing the workflow threw {kind}: {message}"),
            "this code runs whenever the workflow is loaded; put real work in a `node`",
        ),
        Err(error) => {
            (None, format!("the workflow cannot be read: {error}"), "nest it less deeply")
        }
    };
    Err(Code::Syntax.error_at(&spans.span_of(at.as_ref()), message).with_hint_text(hint))
}

impl CallSiteResolver<'_> {
    /// Returns the span of the word that starts at a call site.
    pub(super) fn span_of(&mut self, call_site: Option<&BuilderCallSite>) -> Span {
        let Some(BuilderCallSite { file, line, column }) = call_site else {
            return self.fallback_span.clone();
        };
        let read = || {
            let file = self.project.read_file(&self.project.host.project_path(file)).ok()?;
            let line_ends = file.text.match_indices('\n').map(|(offset, _)| offset + 1);
            let line_offsets = std::iter::once(0).chain(line_ends).collect();
            Some(FileWithLineOffsets { file, line_offsets })
        };
        let found = self.files.entry(file.clone()).or_insert_with(read).as_ref();
        let span = found.and_then(|FileWithLineOffsets { file, line_offsets }| {
            let start = *line_offsets.get(line.checked_sub(1)?)?;
            let (column_offset, _) =
                file.text[start..].char_indices().nth(column.checked_sub(1)?)?;
            let start = start + column_offset;
            let length = file.text[start..].find(|c: char| !c.is_alphanumeric()).unwrap_or(0);
            Some(Span::new(file, start..start + length.max(1)))
        });
        span.unwrap_or_else(|| self.fallback_span.clone())
    }
}

/// Finds where `value` is written in the arguments of `call`. Falls back to the call's own span if
/// the value is not there, as when it was computed.
pub(super) fn locate_argument(value: &str, call: &Span) -> SpannedText {
    let source = &call.file.text;
    let start = call.range.end;
    let after_call = &source[start..source.floor_char_boundary(start + MAX_ARGUMENT_SEARCH_BYTES)];
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut found = after_call.match_indices(value).map(|(offset, _)| offset).filter(|&offset| {
        !after_call[..offset].ends_with(is_word)
            && !after_call[offset + value.len()..].starts_with(is_word)
    });
    let span = found
        .next()
        .map(|offset| Span::new(&call.file, start + offset..start + offset + value.len()));
    SpannedText { value: value.to_owned(), span: span.unwrap_or_else(|| call.clone()) }
}

/// Converts the settings that were passed to `call`, so that they can be read as if they were YAML.
pub(super) fn json_to_yaml_node(value: &Value, call: &Span) -> YamlNode {
    let kind = match value {
        Value::Null => YamlKind::Null,
        Value::Bool(flag) => YamlKind::Bool(*flag),
        Value::Number(number) => YamlKind::Number(number.clone()),
        Value::String(text) => {
            return YamlNode {
                kind: YamlKind::Text(text.clone()),
                span: locate_argument(text, call).span,
            };
        }
        Value::Array(items) => {
            YamlKind::List(items.iter().map(|item| json_to_yaml_node(item, call)).collect())
        }
        Value::Object(fields) => {
            let entries = fields.iter().map(|(name, value)| {
                let key = locate_argument(name, call).span;
                (name.clone(), YamlEntry { value: json_to_yaml_node(value, &key), key_span: key })
            });
            YamlKind::Map(entries.collect())
        }
    };
    YamlNode { kind, span: call.clone() }
}
