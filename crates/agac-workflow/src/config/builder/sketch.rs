//! Imports a builder workflow, and gives the calls that it made with their places.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use crate::config::host::TypeScriptError;
use crate::config::node::{YamlEntry, YamlKind, YamlNode};
use crate::config::project::Project;
use agac_base::diagnostic::{Code, Finding, SourceFile, Span, SpannedText};
use agac_base::digest::Digest;

/// How far after the start of a call its arguments are looked for.
const MAX_ARGUMENT_SEARCH_BYTES: usize = 4 << 10;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum BuilderImportResult {
    #[serde(rename = "built")]
    Workflow(BuilderGraph),
    /// What the default export is instead.
    #[serde(rename = "other")]
    NotAWorkflow(String),
    #[serde(rename = "raised")]
    Threw { kind: String, message: String, at: Option<BuilderCallSite> },
}

#[derive(Deserialize)]
pub(super) struct BuilderGraph {
    pub(super) options: Value,
    #[serde(rename = "at")]
    pub(super) call_site: Option<BuilderCallSite>,
    #[serde(rename = "links")]
    pub(super) calls: Vec<LocatedBuilderCall>,
}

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

#[derive(Deserialize)]
pub(super) struct BuilderStep {
    /// `node` or `action`.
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

/// Finds places in the workflow's files.
pub(super) struct CallSiteResolver<'a> {
    project: &'a Project,
    fallback_span: Span,
    files: HashMap<PathBuf, Option<FileWithLineOffsets>>,
}

/// With the offsets of its lines.
type FileWithLineOffsets = (Arc<SourceFile>, Vec<usize>);

/// With the real path of `file`, and a digest of its code.
pub(super) fn import_graph<'a>(
    project: &'a Project,
    file: &Path,
) -> Result<(BuilderGraph, CallSiteResolver<'a>, (PathBuf, Digest)), Finding> {
    let start = Span::new(&project.read_file(file)?, 0..0);
    let imported = project.host.import_typescript(file).map_err(|error| match error {
        TypeScriptError::Syntax { path, range, message, hint } => match project.read_file(&path) {
            Ok(file) => Code::Syntax.error_at(&Span::new(&file, range), message).with_hint(hint),
            Err(finding) => finding,
        },
        TypeScriptError::Node { cause, hint } => Code::Environment
            .error_without_span(format!("{} needs Node, but {cause}", start.file.path))
            .with_hint_text(hint),
        TypeScriptError::Other(finding) => finding,
    })?;
    let mut places = CallSiteResolver { project, fallback_span: start, files: HashMap::new() };
    let loaded = serde_json::from_str(&imported.description.to_string());
    let (at, message, hint) = match loaded {
        Ok(BuilderImportResult::Workflow(sketch)) => {
            return Ok((sketch, places, (imported.entry_file, imported.code_digest)));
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
    Err(Code::Syntax.error_at(&places.span_of(at.as_ref()), message).with_hint_text(hint))
}

impl CallSiteResolver<'_> {
    /// The word that starts there.
    pub(super) fn span_of(&mut self, at: Option<&BuilderCallSite>) -> Span {
        let Some(BuilderCallSite { file, line, column }) = at else {
            return self.fallback_span.clone();
        };
        let read = || {
            let file = self.project.read_file(&self.project.host.project_path(file)).ok()?;
            let lines = [0].into_iter().chain(file.text.match_indices('\n').map(|(at, _)| at + 1));
            Some((file.clone(), lines.collect()))
        };
        let found = self.files.entry(file.clone()).or_insert_with(read).as_ref();
        let span = found.and_then(|(file, lines)| {
            let start = *lines.get(line.checked_sub(1)?)?;
            let start = start + file.text[start..].char_indices().nth(column.checked_sub(1)?)?.0;
            let length = file.text[start..].find(|c: char| !c.is_alphanumeric()).unwrap_or(0);
            Some(Span::new(file, start..start + length.max(1)))
        });
        span.unwrap_or_else(|| self.fallback_span.clone())
    }
}

/// Where a value is written in the call at `call`. One that was computed gets the call's place.
pub(super) fn locate_argument(value: &str, call: &Span) -> SpannedText {
    let (whole, start) = (&call.file.text, call.range.end);
    let near = &whole[start..whole.floor_char_boundary(start + MAX_ARGUMENT_SEARCH_BYTES)];
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut found = near.match_indices(value).map(|(at, _)| at).filter(|&at| {
        !near[..at].ends_with(is_word) && !near[at + value.len()..].starts_with(is_word)
    });
    let span = found.next().map(|at| Span::new(&call.file, start + at..start + at + value.len()));
    SpannedText { value: value.to_owned(), span: span.unwrap_or_else(|| call.clone()) }
}

/// The settings, as if they had been read from YAML.
pub(super) fn json_to_yaml_node(value: &Value, call: &Span) -> YamlNode {
    let kind = match value {
        Value::Null => YamlKind::Null,
        Value::Bool(flag) => YamlKind::Bool(*flag),
        Value::Number(number) => YamlKind::Number(number.clone()),
        Value::String(it) => {
            return YamlNode {
                kind: YamlKind::Text(it.clone()),
                span: locate_argument(it, call).span,
            };
        }
        Value::Array(items) => {
            YamlKind::List(items.iter().map(|it| json_to_yaml_node(it, call)).collect())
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
