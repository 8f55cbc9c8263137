//! Builds the feedback that a model gets when its reply is rejected and it is asked again.
//!
//! A "repair" follows a reply that failed `expect` rules, and its prompt is a [`RepairTemplate`].
//! An action's `reprompt` setting instead adds [`RepromptFeedback`] to the first prompt.

use agac_base::text::{SyntaxError, truncate_chars};

use super::rule::RuleSeverity;
use super::verdict::{RuleOutcome, Verdict};

/// The maximum number of characters of a failed reply that go back to the model.
const MAX_QUOTED_REPLY_CHARS: usize = 20_000;

const DEFAULT_REPAIR_PROMPT: &str = "{original_prompt}

Your last reply was:
{response_json}

It fails these checks:
{failed_lines}

It passes these, and must go on passing them:
{passing_lines}

Write the whole reply again, with every failure put right.";

/// The feedback on a reply that reached the limit on output tokens. The truncated reply is not
/// quoted.
pub const TRUNCATED_REPLY_PROMPT: &str =
    "Your last reply was cut off before its end. Write the whole reply again, more briefly.";

const REFLECTION_PROMPT: &str = "Before you write, work out what was wrong with that reply and why. \
                          Leave that reasoning out of your answer.";

/// The instructions for a model that critiques a rejected reply. The reply and its problems are
/// sent as the call's context.
pub const CRITIQUE_PROMPT: &str = "A model wrote `reply`, which was refused for the reasons in \
    `problems`. Write a short critique in plain text: why the reply fails, and what exactly must \
    change. Do not write the reply yourself.";

/// The prompt of a repair, as a Python format string.
#[derive(Clone, Debug)]
pub struct RepairTemplate {
    source: String,
    segments: Vec<RepairSegment>,
}

#[derive(Clone, Debug)]
enum RepairSegment {
    Text(String),
    OriginalPrompt,
    Reply,
    FailedLines,
    PassingLines,
}

impl RepairTemplate {
    /// Returns the built-in template, which the setting `auto` selects.
    pub fn standard() -> Self {
        Self::parse(DEFAULT_REPAIR_PROMPT).expect("the template is well-formed")
    }

    pub fn parse(source: &str) -> Result<Self, SyntaxError> {
        let mut segments = Vec::new();
        let mut position = 0;
        while let Some(distance) = source[position..].find(['{', '}']) {
            let brace = position + distance;
            segments.push(RepairSegment::Text(source[position..brace].to_owned()));
            let (segment, end) = parse_brace(source, brace)?;
            segments.push(segment);
            position = end;
        }
        segments.push(RepairSegment::Text(source[position..].to_owned()));
        Ok(Self { source: source.to_owned(), segments })
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// Fills in the template. `verdicts` has the rule results for each output in `reply`.
    pub fn render(&self, prompt: &str, reply: &str, verdicts: &[Verdict]) -> String {
        let pieces = self.segments.iter().map(|segment| match segment {
            RepairSegment::Text(text) => text.clone(),
            RepairSegment::OriginalPrompt => prompt.to_owned(),
            RepairSegment::Reply => truncate_chars(reply, MAX_QUOTED_REPLY_CHARS).into_owned(),
            RepairSegment::FailedLines => list_outcomes(verdicts, failed_line),
            RepairSegment::PassingLines => list_outcomes(verdicts, passing_line),
        });
        pieces.collect()
    }
}

/// Parses the placeholder or the doubled brace at `start`, and returns it with the offset after it.
fn parse_brace(source: &str, start: usize) -> Result<(RepairSegment, usize), SyntaxError> {
    let rest = &source[start..];
    if rest.starts_with("{{") || rest.starts_with("}}") {
        return Ok((RepairSegment::Text(rest[..1].to_owned()), start + "{{".len()));
    }
    let name = rest.strip_prefix('{').and_then(|rest| rest.split_once('}')).map(|(name, _)| name);
    let end = start + name.map_or(1, |name| name.len() + "{}".len());
    let segment = match name {
        Some("original_prompt") => RepairSegment::OriginalPrompt,
        Some("response_json") => RepairSegment::Reply,
        Some("failed_lines") => RepairSegment::FailedLines,
        Some("passing_lines") => RepairSegment::PassingLines,
        _ => {
            return Err(SyntaxError::new(
                start..end,
                "a repair prompt has no such placeholder",
                "use `{original_prompt}`, `{response_json}`, `{failed_lines}` or \
                 `{passing_lines}`; write `{{` and `}}` for braces",
            ));
        }
    };
    Ok((segment, end))
}

/// Writes a bulleted list of the outcomes. An outcome is omitted if `describe` returns `None`.
fn list_outcomes(verdicts: &[Verdict], describe: fn(&RuleOutcome) -> Option<String>) -> String {
    let mut lines = Vec::new();
    for (index, verdict) in verdicts.iter().enumerate() {
        let prefix = item_prefix(index, verdicts.len());
        for line in verdict.outcomes.iter().filter_map(describe) {
            lines.push(format!("- {prefix}{line}"));
        }
    }
    if lines.is_empty() { "(none)".into() } else { lines.join("\n") }
}

/// Returns the prefix, such as `item 2: `, for a line about one of a reply's `count` outputs. The
/// prefix is empty if there is only one output.
pub fn item_prefix(index: usize, count: usize) -> String {
    if count > 1 { format!("item {}: ", index + 1) } else { String::new() }
}

fn passing_line(outcome: &RuleOutcome) -> Option<String> {
    (outcome.passed && !outcome.skipped).then(|| outcome.id.clone())
}

fn failed_line(outcome: &RuleOutcome) -> Option<String> {
    if !outcome.is_failure() {
        return None;
    }
    let mut line = outcome.id.clone();
    if outcome.severity != RuleSeverity::Error {
        line += &format!(" [{}]", outcome.severity.name());
    }
    if !outcome.detail.is_empty() {
        line += &format!(": {}", outcome.detail);
    }
    if let Some(hint) = &outcome.hint {
        line += &format!(" (hint: {})", hint.trim());
    }
    Some(line.lines().map(str::trim).collect::<Vec<_>>().join(" "))
}

/// The feedback that `reprompt` appends to the original prompt.
pub struct RepromptFeedback<'a> {
    pub reply: &'a str,
    pub problems: &'a [String],
    pub critique: Option<&'a str>,
    /// Whether the model is asked to think about its mistake before it answers.
    pub reflect: bool,
    pub expects_json: bool,
}

impl RepromptFeedback<'_> {
    pub fn render(&self) -> String {
        let mut parts = vec![
            format!("Your last reply was:\n{}", truncate_chars(self.reply, MAX_QUOTED_REPLY_CHARS)),
            format!("It cannot be used:\n- {}", self.problems.join("\n- ")),
        ];
        if let Some(critique) = self.critique {
            parts.push(format!("A critique of it:\n{}", critique.trim()));
        }
        if self.reflect {
            parts.push(REFLECTION_PROMPT.to_owned());
        }
        let format_request = if self.expects_json { ", as JSON only" } else { "" };
        parts.push(format!("Write the whole reply again{format_request}, with that put right."));
        parts.join("\n\n")
    }
}
