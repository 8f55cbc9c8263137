//! Imports a builder workflow, and gives the calls that it made with their places.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use crate::config::host::TypeScriptError;
use crate::config::node::{Entry, Kind, Node};
use crate::config::project::Project;
use crate::diagnostic::{Code, Finding, SourceFile, Span, Text};
use crate::digest::Digest;

/// How far after the start of a call its arguments are looked for.
const CALL_BYTES: usize = 4 << 10;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Loaded {
    Built(Sketch),
    /// What the default export is instead.
    Other(String),
    Raised {
        kind: String,
        message: String,
        at: Option<At>,
    },
}

#[derive(Deserialize)]
pub(super) struct Sketch {
    pub(super) options: Value,
    pub(super) at: Option<At>,
    pub(super) links: Vec<Link>,
}

#[derive(Deserialize)]
pub(super) struct At {
    file: PathBuf,
    line: usize,
    column: usize,
}

#[derive(Deserialize)]
pub(super) struct Link {
    pub(super) at: Option<At>,
    pub(super) call: Call,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Call {
    Add { name: String, step: Step },
    Edge { from: End, to: End },
    Choice { from: End, targets: Vec<End> },
    Subgraph { prefix: String, child: Sketch },
}

#[derive(Deserialize)]
pub(super) struct Step {
    /// `node` or `action`.
    pub(super) kind: String,
    pub(super) keys: Value,
    pub(super) at: Option<At>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum End {
    Start,
    #[serde(rename = "end")]
    Finish,
    Name(String),
}

/// Finds places in the workflow's files.
pub(super) struct Places<'a> {
    project: &'a Project,
    start: Span,
    files: HashMap<PathBuf, Option<Lined>>,
}

/// With the offsets of its lines.
type Lined = (Arc<SourceFile>, Vec<usize>);

/// With the real path of `file`, and a digest of its code.
pub(super) fn import<'a>(
    project: &'a Project,
    file: &Path,
) -> Result<(Sketch, Places<'a>, (PathBuf, Digest)), Finding> {
    let start = Span::new(&project.read(file)?, 0..0);
    let imported = project.host.import_typescript(file).map_err(|error| match error {
        TypeScriptError::Syntax { path, range, message, hint } => match project.read(&path) {
            Ok(file) => Code::Syntax.at(&Span::new(&file, range), message).hint(hint),
            Err(finding) => finding,
        },
        TypeScriptError::Node { cause, hint } => Code::Environment
            .unplaced(format!("{} needs Node, but {cause}", start.file.path))
            .fix(hint),
        TypeScriptError::Other(finding) => finding,
    })?;
    let mut places = Places { project, start, files: HashMap::new() };
    let loaded = serde_json::from_str(&imported.description.to_string());
    let (at, message, hint) = match loaded {
        Ok(Loaded::Built(sketch)) => {
            return Ok((sketch, places, (imported.entry_file, imported.code_digest)));
        }
        Ok(Loaded::Other(what)) => (
            None,
            format!("the default export is {what}, not a workflow"),
            "write `export default workflow(name, {state}).add(...).build()`",
        ),
        Ok(Loaded::Raised { kind, message, at }) => (
            at,
            format!("importing the workflow threw {kind}: {message}"),
            "this code runs whenever the workflow is loaded; put real work in a `node`",
        ),
        Err(error) => {
            (None, format!("the workflow cannot be read: {error}"), "nest it less deeply")
        }
    };
    Err(Code::Syntax.at(&places.call(at.as_ref()), message).fix(hint))
}

impl Places<'_> {
    /// The word that starts there.
    pub(super) fn call(&mut self, at: Option<&At>) -> Span {
        let Some(At { file, line, column }) = at else { return self.start.clone() };
        let read = || {
            let file = self.project.read(&self.project.host.project_path(file)).ok()?;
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
        span.unwrap_or_else(|| self.start.clone())
    }
}

/// Where a value is written in the call at `call`. One that was computed gets the call's place.
pub(super) fn text(value: &str, call: &Span) -> Text {
    let (whole, start) = (&call.file.text, call.range.end);
    let near = &whole[start..whole.floor_char_boundary(start + CALL_BYTES)];
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut found = near.match_indices(value).map(|(at, _)| at).filter(|&at| {
        !near[..at].ends_with(is_word) && !near[at + value.len()..].starts_with(is_word)
    });
    let span = found.next().map(|at| Span::new(&call.file, start + at..start + at + value.len()));
    Text { value: value.to_owned(), span: span.unwrap_or_else(|| call.clone()) }
}

/// The settings, as if they had been read from YAML.
pub(super) fn settings(value: &Value, call: &Span) -> Node {
    let kind = match value {
        Value::Null => Kind::Null,
        Value::Bool(flag) => Kind::Bool(*flag),
        Value::Number(number) => Kind::Number(number.clone()),
        Value::String(it) => {
            return Node { kind: Kind::Text(it.clone()), span: text(it, call).span };
        }
        Value::Array(items) => Kind::List(items.iter().map(|it| settings(it, call)).collect()),
        Value::Object(fields) => {
            let entries = fields.iter().map(|(name, value)| {
                let key = text(name, call).span;
                (name.clone(), Entry { value: settings(value, &key), key })
            });
            Kind::Map(entries.collect())
        }
    };
    Node { kind, span: call.clone() }
}
