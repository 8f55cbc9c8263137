//! The prompt store: templates that are kept in Markdown files, each between `{prompt Name}` and
//! `{end_prompt}`. An action names one as `$file.Name`, and one block can include another with `{{
//! load_prompt("file.Name") }}`.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use agac_base::diagnostic::{Code, Finding, SourceFile, Span, SpannedText, unknown_name_hint};
use indexmap::IndexMap;

use super::discovery::WorkflowDir;
use super::files::{
    MAX_FILE_BYTES, display_path, file_stem, lowercase_extension, read_source_file,
};
use super::project::Project;
use crate::locator::TextLocator;

const OPEN_TAG: &str = "{prompt ";
const CLOSE_TAG: &str = "{end_prompt}";
const MAX_INCLUDES: usize = 200;

/// A prompt's template, in pieces that may come from several files.
#[derive(Clone, Default)]
pub struct PromptText {
    pub(super) pieces: Vec<SpannedText>,
}

impl PromptText {
    /// Returns the template's whole text.
    pub fn source(&self) -> String {
        self.pieces.iter().map(|piece| piece.value.as_str()).collect()
    }

    /// Returns where a range of [`Self::source`] was written.
    pub(crate) fn locate(&self, range: &Range<usize>) -> Option<Span> {
        self.locator().locate(range)
    }

    /// Returns a locator, which is quicker than [`Self::locate`] for many ranges.
    pub(crate) fn locator(&self) -> PromptLocator<'_> {
        PromptLocator(self.pieces.iter().map(|piece| (piece, TextLocator::new(piece))).collect())
    }
}

/// Finds where ranges of a prompt were written. It has a locator for each piece.
pub(crate) struct PromptLocator<'a>(Vec<(&'a SpannedText, TextLocator<'a>)>);

impl PromptLocator<'_> {
    /// Returns the same as [`PromptText::locate`].
    pub(crate) fn locate(&self, range: &Range<usize>) -> Option<Span> {
        let mut start = range.start;
        for (piece, locator) in &self.0 {
            if start < piece.value.len() {
                return Some(locator.locate(start..(start + range.len()).min(piece.value.len())));
            }
            start -= piece.value.len();
        }
        self.0.last().map(|(piece, _)| piece.span.clone())
    }
}

/// The blocks of one file, by name.
type PromptBlocks = Arc<IndexMap<String, SpannedText>>;

/// Finds prompt blocks by name, and parses each file once.
pub(super) struct PromptStore {
    root: PathBuf,
    /// The project's Markdown files: the workflow's own first, then those in `prompt_store/`.
    paths: Vec<PathBuf>,
    parsed: Mutex<HashMap<PathBuf, Result<PromptBlocks, Finding>>>,
    used_blocks: Mutex<HashSet<(PathBuf, String)>>,
}

impl PromptStore {
    pub(super) fn new(project: &Project, workflow: &WorkflowDir) -> Self {
        let files = project.tree().files.iter();
        let mut paths: Vec<_> =
            files.filter(|path| lowercase_extension(path) == "md").cloned().collect();
        let shared = project.root.join("prompt_store");
        paths.sort_by_key(|path| (!path.starts_with(&workflow.dir), !path.starts_with(&shared)));
        Self {
            root: project.root.clone(),
            paths,
            parsed: Mutex::default(),
            used_blocks: Mutex::default(),
        }
    }

    /// Returns the file and the name of each block that has been loaded.
    pub(super) fn used_blocks(&self) -> HashSet<(PathBuf, String)> {
        self.used_blocks.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Returns the template that an action's `prompt` holds or names.
    pub(super) fn resolve(&self, written: &SpannedText) -> Result<PromptText, Finding> {
        let Some(reference) = parse_reference(&written.value) else {
            return Ok(PromptText { pieces: vec![written.clone()] });
        };
        let mut prompt = self.load(reference, &written.span)?;
        let rest = written.value.trim()[reference.len() + 1..].trim_start();
        if !rest.is_empty() {
            prompt
                .pieces
                .push(SpannedText { value: format!(" {rest}"), span: written.span.clone() });
        }
        Ok(prompt)
    }

    /// Loads the block `file.Name`, with the blocks that it includes in their places.
    pub(super) fn load(&self, reference: &str, at: &Span) -> Result<PromptText, Finding> {
        let mut prompt = PromptText::default();
        self.append_block(reference, at, &mut Vec::new(), &mut prompt)?;
        Ok(prompt)
    }

    /// Appends a block to `prompt`. `include_stack` names the blocks that are including it.
    fn append_block(
        &self,
        reference: &str,
        at: &Span,
        include_stack: &mut Vec<String>,
        prompt: &mut PromptText,
    ) -> Result<(), Finding> {
        let is_cycle = include_stack.iter().any(|name| name == reference);
        include_stack.push(reference.to_owned());
        if is_cycle {
            let message = format!("prompts load each other: {}", include_stack.join(" -> "));
            return Err(Code::Cycle
                .error_at(at, message)
                .with_hint_text("remove one `load_prompt`"));
        }
        let bytes: usize = prompt.pieces.iter().map(|piece| piece.value.len()).sum();
        if prompt.pieces.len() > 2 * MAX_INCLUDES || bytes as u64 > MAX_FILE_BYTES {
            let message = format!("a prompt loads more than {MAX_INCLUDES} others, or over 10 MB");
            return Err(Code::Limit.error_at(at, message).with_hint_text("load fewer prompts"));
        }
        let block = self.find_block(reference, at)?;
        let piece = |range: Range<usize>| SpannedText {
            value: block.value[range.clone()].to_owned(),
            span: block.span_of(range),
        };
        let mut copied = 0;
        while let Some((tag, name)) = next_include(&block.value, copied) {
            prompt.pieces.push(piece(copied..tag.start));
            copied = tag.end;
            self.append_block(name, &block.span_of(tag), include_stack, prompt)?;
        }
        prompt.pieces.push(piece(copied..block.value.len()));
        include_stack.pop();
        Ok(())
    }

    fn find_block(&self, reference: &str, at: &Span) -> Result<SpannedText, Finding> {
        let (stem, name) = reference.split_once('.').unwrap_or((reference, ""));
        let mut first_file = None;
        for path in self.paths.iter().filter(|path| file_stem(path) == stem) {
            let mut parsed = self.parsed.lock().unwrap_or_else(PoisonError::into_inner);
            let blocks = parsed
                .entry(path.clone())
                .or_insert_with(|| parse_blocks(&read_source_file(&self.root, path)?))
                .clone()?;
            if let Some(block) = blocks.get(name) {
                let mut used = self.used_blocks.lock().unwrap_or_else(PoisonError::into_inner);
                used.insert((path.clone(), name.to_owned()));
                return Ok(block.clone());
            }
            first_file.get_or_insert((path, blocks));
        }
        let add_block_hint = format!("add a block from `{{prompt {name}}}` to `{CLOSE_TAG}`");
        Err(match first_file {
            Some((path, blocks)) => Code::MissingPrompt
                .error_at(at, format!("{} has no prompt `{name}`", display_path(&self.root, path)))
                .with_hint(unknown_name_hint(
                    name,
                    blocks.keys().map(String::as_str),
                    &add_block_hint,
                )),
            None => {
                let stems = self.paths.iter().map(|path| file_stem(path));
                let hint = match agac_base::diagnostic::closest_name(stem, stems) {
                    Some(suggestion) => format!("did you mean `${suggestion}.{name}`?"),
                    None => format!("create prompt_store/{stem}.md, and {add_block_hint}"),
                };
                Code::MissingPrompt
                    .error_at(at, format!("the project has no file {stem}.md"))
                    .with_hint(hint)
            }
        })
    }
}

/// Returns `file.Name` if the prompt starts with `$file.Name`. A price such as `$1.50` is no
/// reference.
pub(super) fn parse_reference(prompt: &str) -> Option<&str> {
    let word = prompt.split_whitespace().next()?.strip_prefix('$')?;
    let (file, name) = word.split_once('.')?;
    (file.contains(char::is_alphabetic) && !name.is_empty() && !file.starts_with('{'))
        .then_some(word)
}

/// Finds the next `{{ load_prompt("file.Name") }}`, and returns its range and the name in it.
fn next_include(text: &str, from: usize) -> Option<(Range<usize>, &str)> {
    text[from..].match_indices("{{").find_map(|(offset, _)| {
        let start = from + offset;
        let call = text[start + 2..].trim_start().strip_prefix("load_prompt(")?;
        let (name, rest) = call.trim_start().strip_prefix(['"', '\''])?.split_once(['"', '\''])?;
        let rest = rest.trim_start().strip_prefix(')')?.trim_start().strip_prefix("}}")?;
        Some((start..text.len() - rest.len(), name))
    })
}

/// Returns the name and the range of each `{prompt Name}` tag.
pub(super) fn opening_tags(text: &str) -> impl Iterator<Item = (&str, Range<usize>)> {
    let is_name = |c: char| c.is_alphanumeric() || matches!(c, '_' | '.');
    text.match_indices(OPEN_TAG).filter_map(move |(start, _)| {
        let rest = text[start + OPEN_TAG.len()..].trim_start_matches(' ');
        let after = rest.trim_start_matches(is_name);
        let name = &rest[..rest.len() - after.len()];
        let body = after.trim_start_matches(' ').strip_prefix('}')?;
        (!name.is_empty()).then_some((name, start..text.len() - body.len()))
    })
}

fn parse_blocks(file: &Arc<SourceFile>) -> Result<PromptBlocks, Finding> {
    let text = &file.text;
    let mut openings = opening_tags(text).peekable();
    let mut blocks = IndexMap::new();
    while let Some((name, tag)) = openings.next() {
        let limit = openings.peek().map_or(text.len(), |(_, next)| next.start);
        let at = Span::new(file, tag.clone());
        let Some((body, _)) = text[tag.end..limit].split_once(CLOSE_TAG) else {
            let finding =
                Code::Syntax.error_at(&at, format!("the prompt `{name}` is never closed"));
            return Err(finding.with_hint(format!("add `{CLOSE_TAG}` after its text")));
        };
        let start = tag.end + body.len() - body.trim_start().len();
        let value = body.trim().to_owned();
        let span = Span::new(file, start..start + value.len());
        if blocks.insert(name.to_owned(), SpannedText { value, span }).is_some() {
            let finding =
                Code::InvalidName.error_at(&at, format!("two prompts are named `{name}`"));
            return Err(finding.with_hint_text("rename or remove one"));
        }
    }
    Ok(Arc::new(blocks))
}
