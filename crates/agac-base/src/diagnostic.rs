//! Problems in a project's files: what is wrong, where, and how to mend it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use crate::error::UserError;
use crate::text::escape_controls;

#[derive(Debug, PartialEq, Eq)]
pub struct SourceFile {
    /// Relative to the project's root.
    pub path: String,
    pub text: String,
}

/// A range of bytes in a file.
#[derive(Clone, Debug)]
pub struct Span {
    pub file: Arc<SourceFile>,
    pub range: Range<usize>,
}

impl Span {
    pub fn new(file: &Arc<SourceFile>, range: Range<usize>) -> Self {
        let start = file.text.floor_char_boundary(range.start);
        let end = file.text.ceil_char_boundary(range.end).max(start);
        Self { file: file.clone(), range: start..end }
    }

    /// The line and column of its start, both from 1.
    pub fn position(&self) -> (usize, usize) {
        let before = &self.file.text[..self.range.start];
        (before.matches('\n').count() + 1, before[self.line_range().start..].chars().count() + 1)
    }

    /// The position just past its end.
    pub fn end_position(&self) -> (usize, usize) {
        Self::new(&self.file, self.range.end..self.range.end).position()
    }

    /// Whether `other` starts within it.
    pub fn contains(&self, other: &Self) -> bool {
        self.range.contains(&other.range.start) && self.file.path == other.file.path
    }

    fn line_range(&self) -> Range<usize> {
        let (text, at) = (&self.file.text, self.range.start);
        let start = text[..at].rfind('\n').map_or(0, |newline| newline + 1);
        start..text[at..].find('\n').map_or(text.len(), |length| at + length)
    }
}

/// A string and the place where it was written.
#[derive(Clone, Debug)]
pub struct SpannedText {
    pub value: String,
    pub span: Span,
}

impl SpannedText {
    /// Where a part of the value was written. Quoting, folding and templating shift offsets, so
    /// this looks for the same occurrence of the same characters, and settles for the whole.
    pub fn span_of(&self, part: Range<usize>) -> Span {
        let (file, whole) = (&self.span.file, &self.span.range);
        let written = &file.text[whole.clone()];
        let offset = if written == self.value {
            Some(part.start).filter(|start| *start < written.len())
        } else {
            self.value.get(part.clone()).filter(|needle| !needle.is_empty()).and_then(|needle| {
                let earlier = self.value[..part.start].matches(needle).count();
                Some(written.match_indices(needle).nth(earlier)?.0)
            })
        };
        match offset.map(|offset| whole.start + offset) {
            Some(start) => Span::new(file, start..start + part.len()),
            None => self.span.clone(),
        }
    }
}

macro_rules! codes {
    ($($code:ident = $name:literal,)*) => {
        /// The kind of a finding. Scripts may match on the names, so they never change.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Code { $($code),* }

        const NAMES: &[&str] = &[$($name),*];
    };
}

codes! {
    UnreadableFile = "unreadable-file",
    Limit = "limit",
    Syntax = "syntax",
    RepeatedKey = "repeated-key",
    UnknownKey = "unknown-key",
    MissingKey = "missing-key",
    InvalidValue = "invalid-value",
    Unsupported = "unsupported",
    InvalidName = "invalid-name",
    UnknownWorkflow = "unknown-workflow",
    UnknownAction = "unknown-action",
    Cycle = "cycle",
    NotUpstream = "not-upstream",
    UnknownName = "unknown-name",
    UnknownField = "unknown-field",
    AmbiguousField = "ambiguous-field",
    NotInScope = "not-in-scope",
    MaybeMissing = "maybe-missing",
    NoInput = "no-input",
    UnknownColumn = "unknown-column",
    ConstantComparison = "constant-comparison",
    UnreadVerdict = "unread-verdict",
    UnusedAction = "unused-action",
    UnusedPrompt = "unused-prompt",
    UnusedSchema = "unused-schema",
    LiteralSecret = "literal-secret",
    Unmet = "unmet",
    MissingPrompt = "missing-prompt",
    MissingSchema = "missing-schema",
    MissingSeed = "missing-seed",
    MissingFunction = "missing-function",
    InvalidRule = "invalid-rule",
    InvalidFlow = "invalid-flow",
    Incompatible = "incompatible",
    AmbiguousFile = "ambiguous-file",
    InvalidSchema = "invalid-schema",
    UnknownVendor = "unknown-vendor",
    Environment = "environment",
}

impl Code {
    pub fn name(self) -> &'static str {
        NAMES[self as usize]
    }

    /// An error of this kind.
    pub fn error_at(self, span: &Span, message: impl Into<String>) -> Finding {
        Finding { span: Some(span.clone()), ..self.error_without_span(message) }
    }

    /// The finding for an error. The error's own hint wins over `otherwise`.
    pub fn wrap_error(self, span: &Span, error: &anyhow::Error, otherwise: &str) -> Finding {
        let UserError { message, hint, .. } = UserError::from_chain(error);
        self.error_at(span, message).with_hint_text(hint.as_deref().unwrap_or(otherwise))
    }

    pub fn error_without_span(self, message: impl Into<String>) -> Finding {
        Finding {
            severity: FindingSeverity::Error,
            code: self,
            message: message.into(),
            span: None,
            hint: None,
            shows_excerpt: true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FindingSeverity {
    Error,
    Warning,
}

#[derive(Clone, Debug)]
#[must_use]
pub struct Finding {
    pub severity: FindingSeverity,
    pub code: Code,
    pub message: String,
    pub span: Option<Span>,
    pub hint: Option<String>,
    shows_excerpt: bool,
}

impl Finding {
    pub fn with_hint(self, hint: impl Into<Option<String>>) -> Self {
        Self { hint: hint.into(), ..self }
    }

    pub fn with_hint_text(self, hint: &str) -> Self {
        self.with_hint(hint.to_owned())
    }

    pub fn with_message(self, message: String) -> Self {
        Self { message, ..self }
    }

    pub fn with_severity(self, severity: FindingSeverity) -> Self {
        Self { severity, ..self }
    }

    pub fn into_warning(self) -> Self {
        self.with_severity(FindingSeverity::Warning)
    }

    /// For a line that may hold a secret.
    pub fn without_excerpt(self) -> Self {
        Self { shows_excerpt: false, ..self }
    }

    /// The line that it points at, if that may be shown.
    pub fn excerpt(&self) -> Option<&str> {
        self.span
            .as_ref()
            .filter(|_| self.shows_excerpt)
            .map(|span| &span.file.text[span.line_range()])
            .filter(|line| crate::secret::find_literal_keys(line).is_empty())
    }

    fn location(&self) -> Option<(&str, usize)> {
        self.span.as_ref().map(|span| (span.file.path.as_str(), span.range.start))
    }

    fn render(&self, renderer: &Renderer) -> String {
        let level = match self.severity {
            FindingSeverity::Error => Level::ERROR,
            FindingSeverity::Warning => Level::WARNING,
        };
        let title = level.primary_title(escape_controls(&self.message)).id(self.code.name());
        let mut group = Group::with_title(title);
        if let Some(span) = &self.span {
            let (path, line, (number, column)) =
                (escape_controls(&span.file.path), span.line_range(), span.position());
            let marked = span.range.start - line.start..span.range.end.min(line.end) - line.start;
            let is_safe =
                crate::secret::find_literal_keys(&span.file.text[line.clone()]).is_empty();
            group = if self.shows_excerpt && is_safe {
                // The renderer pictures ASCII controls itself. The others are two bytes, like `¿`.
                let text =
                    span.file.text[line].replace(|c: char| c.is_control() && !c.is_ascii(), "¿");
                let snippet = Snippet::source(text).path(path).line_start(number);
                group.element(snippet.annotation(AnnotationKind::Primary.span(marked)))
            } else {
                group.element(Origin::path(path).line(number).char_column(column))
            };
        }
        if let Some(hint) = &self.hint {
            group = group.element(Level::HELP.message(escape_controls(hint)));
        }
        renderer.render(&[group])
    }
}

/// Findings without repeats: a fault in a default or in a versioned action is met many times.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    list: Vec<Finding>,
    /// The code, file, offset and message of each.
    seen: BTreeSet<(Code, String, usize, String)>,
}

impl Findings {
    pub fn push(&mut self, finding: Finding) {
        let (path, offset) = finding.location().unwrap_or_default();
        if self.seen.insert((finding.code, path.to_owned(), offset, finding.message.clone())) {
            self.list.push(finding);
        }
    }

    /// The value, or nothing once the error is noted.
    pub fn ok_or_report<T>(&mut self, result: Result<T, Finding>) -> Option<T> {
        result.map_err(|finding| self.push(finding)).ok()
    }

    pub fn append(&mut self, other: Self) {
        self.extend(other.list);
    }

    pub fn extend(&mut self, findings: impl IntoIterator<Item = Finding>) {
        findings.into_iter().for_each(|finding| self.push(finding));
    }

    /// In the order in which they were found.
    pub fn as_slice(&self) -> &[Finding] {
        &self.list
    }

    pub fn count(&self, severity: FindingSeverity) -> usize {
        self.list.iter().filter(|finding| finding.severity == severity).count()
    }

    pub fn has_errors(&self) -> bool {
        self.count(FindingSeverity::Error) > 0
    }

    /// In order of file and line, each followed by a blank line. Empty if there are none.
    pub fn render(&self, colour: bool) -> String {
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        let mut sorted: Vec<_> = self.list.iter().collect();
        sorted.sort_by_key(|finding| finding.location());
        sorted.iter().map(|finding| finding.render(&renderer) + "\n\n").collect()
    }
}

/// The name that `wrong` is most likely a slip for.
pub fn closest_name<'a>(wrong: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = wrong.to_lowercase();
    let allowed = (wrong.len() / 3).clamp(1, 3);
    names
        .into_iter()
        .filter(|name| name.len().abs_diff(wrong.len()) <= allowed && name.len() < 200)
        .map(|name| (strsim::osa_distance(&wrong, &name.to_lowercase()), name))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| name)
}

/// A hint for an unknown name: the nearest one, else those there are, else `otherwise`.
pub fn unknown_name_hint<'a>(
    wrong: &str,
    names: impl IntoIterator<Item = &'a str>,
    otherwise: &str,
) -> String {
    let names: Vec<_> = names.into_iter().collect();
    match closest_name(wrong, names.iter().copied()) {
        Some(name) => format!("did you mean `{name}`?"),
        None if names.is_empty() => otherwise.to_owned(),
        None => format!("use one of {}, or {otherwise}", quoted_list(names)),
    }
}

/// Names in backticks, cut short if there are many.
pub fn quoted_list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(10).map(|name| format!("`{name}`")).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_codes_are_those_that_the_manual_lists() {
        let rows = include_str!("../../../docs/reference/project.md")
            .lines()
            .skip_while(|it| !it.starts_with("| Code |"));
        let cells =
            rows.take_while(|row| row.starts_with('|')).filter_map(|row| row.split('|').nth(1));
        let listed: BTreeSet<_> =
            cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
        assert_eq!(listed, NAMES.iter().copied().collect());
    }
}
