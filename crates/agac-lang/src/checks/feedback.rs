//! What a model is told when it is asked again.

use super::{RuleOutcome, RuleSeverity, Verdict};
use agac_base::text::{SyntaxError, truncate_chars};

/// The most characters of a failed reply that go back to the model.
const MAX_QUOTED_REPLY_CHARS: usize = 20_000;

const DEFAULT_REPAIR_PROMPT: &str = "{original_prompt}

Your last reply was:
{response_json}

It fails these checks:
{failed_lines}

It passes these, and must go on passing them:
{passing_lines}

Write the whole reply again, with every failure put right.";

/// For a reply that ran into the output cap. The fragment is not quoted.
pub const TRUNCATED_REPLY_PROMPT: &str =
    "Your last reply was cut off before its end. Write the whole reply again, more briefly.";

const REFLECTION_PROMPT: &str = "Before you write, work out what was wrong with that reply and why. \
                          Leave that reasoning out of your answer.";

/// The instructions of a critique. The reply and its faults are the call's context.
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
    /// What `auto` stands for.
    pub fn standard() -> Self {
        Self::parse(DEFAULT_REPAIR_PROMPT).expect("the template is well-formed")
    }

    pub fn parse(source: &str) -> Result<Self, SyntaxError> {
        let (mut pieces, mut at) = (Vec::new(), 0);
        while let Some(brace) = source[at..].find(['{', '}']).map(|offset| at + offset) {
            pieces.push(RepairSegment::Text(source[at..brace].to_owned()));
            let rest = &source[brace..];
            let name = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
            let (piece, length) = match name.map(|(name, _)| name) {
                _ if rest.starts_with("{{") || rest.starts_with("}}") => {
                    (RepairSegment::Text(rest[..1].to_owned()), 0)
                }
                Some(name @ "original_prompt") => (RepairSegment::OriginalPrompt, name.len()),
                Some(name @ "response_json") => (RepairSegment::Reply, name.len()),
                Some(name @ "failed_lines") => (RepairSegment::FailedLines, name.len()),
                Some(name @ "passing_lines") => (RepairSegment::PassingLines, name.len()),
                name => {
                    return Err(SyntaxError::new(
                        brace..brace + name.map_or(1, |name| name.len() + 2),
                        "a repair prompt has no such placeholder",
                        "use `{original_prompt}`, `{response_json}`, `{failed_lines}` or \
                         `{passing_lines}`; write `{{` and `}}` for braces",
                    ));
                }
            };
            pieces.push(piece);
            at = brace + length + 2;
        }
        pieces.push(RepairSegment::Text(source[at..].to_owned()));
        Ok(Self { source: source.to_owned(), segments: pieces })
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// `verdicts` has one for each output of `reply`.
    pub fn render(&self, prompt: &str, reply: &str, verdicts: &[Verdict]) -> String {
        let lines = |line: fn(&RuleOutcome) -> Option<String>| {
            let lines = verdicts.iter().enumerate().flat_map(|(index, verdict)| {
                let place = item_prefix(index, verdicts.len());
                verdict.outcomes.iter().filter_map(line).map(move |line| format!("- {place}{line}"))
            });
            let lines: Vec<_> = lines.collect();
            if lines.is_empty() { "(none)".into() } else { lines.join("\n") }
        };
        let pieces = self.segments.iter().map(|piece| match piece {
            RepairSegment::Text(text) => text.clone(),
            RepairSegment::OriginalPrompt => prompt.to_owned(),
            RepairSegment::Reply => truncate_chars(reply, MAX_QUOTED_REPLY_CHARS).into_owned(),
            RepairSegment::FailedLines => lines(failed_line),
            RepairSegment::PassingLines => {
                lines(|r| (r.passed && !r.skipped).then(|| r.id.clone()))
            }
        });
        pieces.collect()
    }
}

/// What a line about one of a reply's `count` outputs starts with.
pub fn item_prefix(index: usize, count: usize) -> String {
    if count > 1 { format!("item {}: ", index + 1) } else { String::new() }
}

fn failed_line(ruling: &RuleOutcome) -> Option<String> {
    let mut line = ruling.is_failure().then(|| ruling.id.clone())?;
    if ruling.severity != RuleSeverity::Error {
        line += &format!(" [{}]", ruling.severity.name());
    }
    if !ruling.detail.is_empty() {
        line += &format!(": {}", ruling.detail);
    }
    if let Some(hint) = &ruling.hint {
        line += &format!(" (hint: {})", hint.trim());
    }
    Some(line.lines().map(str::trim).collect::<Vec<_>>().join(" "))
}

/// What `reprompt` adds to the first prompt.
pub struct RepromptFeedback<'a> {
    pub reply: &'a str,
    pub problems: &'a [String],
    pub critique: Option<&'a str>,
    pub reflect: bool,
    pub expects_json: bool,
}

impl RepromptFeedback<'_> {
    pub fn render(&self) -> String {
        let mut parts = vec![
            format!("Your last reply was:\n{}", truncate_chars(self.reply, MAX_QUOTED_REPLY_CHARS)),
            format!("It cannot be used:\n- {}", self.problems.join("\n- ")),
        ];
        parts.extend(self.critique.map(|text| format!("A critique of it:\n{}", text.trim())));
        parts.extend(self.reflect.then(|| REFLECTION_PROMPT.to_owned()));
        let form = if self.expects_json { ", as JSON only" } else { "" };
        parts.push(format!("Write the whole reply again{form}, with that put right."));
        parts.join("\n\n")
    }
}
