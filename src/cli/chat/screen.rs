//! Shows a session. The assistant's words go to standard output, and all else to standard error.

use std::io::{self, Write};

use anyhow::Result;
use console::style;
use serde_json::Value;

use crate::cli::{complain, tell};
use crate::text::{clipped, printable};

/// How many messages and replies of a session that is taken up are shown again.
const RECALLED: usize = 6;
const NOTE_CHARACTERS: usize = 160;

pub(super) struct Screen {
    quiet: bool,
    /// If not, only the answer is printed, so that a script can take it.
    is_attended: bool,
    /// What has been printed of the reply in progress.
    printed: String,
}

fn text<'a>(item: &'a Value, key: &str) -> &'a str {
    item[key].as_str().unwrap_or_default()
}

fn list<'a>(item: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> {
    item[key].as_array().into_iter().flatten()
}

impl Screen {
    pub(super) fn new(quiet: bool, is_attended: bool) -> Self {
        Self { quiet, is_attended, printed: String::new() }
    }

    pub(super) fn recall(&mut self, entries: &[Value]) -> Result<()> {
        let is_said =
            |it: &&Value| matches!(text(it, "type"), "user" | "reply") && it["text"] != "";
        let said: Vec<_> = entries.iter().filter(is_said).collect();
        for entry in &said[said.len().saturating_sub(RECALLED)..] {
            let mark = if entry["type"] == "user" { "\n> " } else { "" };
            tell(format_args!("{mark}{}\n", printable(text(entry, "text"))));
        }
        Ok(())
    }

    pub(super) fn show(&mut self, item: &Value) -> Result<()> {
        let words = text(item, "text");
        match text(item, "type") {
            "draft" if self.is_attended => self.complete(words)?,
            "delta" if self.is_attended => self.print(words)?,
            "reply" => {
                match self.is_attended || list(item, "calls").next().is_none() {
                    true => self.complete(words)?,
                    false => self.note(words),
                }
                self.end_line()?;
                list(item, "sources")
                    .for_each(|it| self.note(&format!("source: {}", text(it, "url"))));
                for call in list(item, "calls") {
                    self.note(&format!("{} {}", text(call, "name"), text(call, "arguments")));
                }
            }
            "result" if item["is_error"] == true => self.note(&format!("failed: {words}")),
            "delegated" => {
                self.note(&format!("sub-agent {}: {}", text(item, "session"), text(item, "task")))
            }
            "approval" if self.is_attended => approval(item),
            "question" => question(item),
            "done" => {
                self.end_line()?;
                match item["error"].as_str() {
                    Some(error) => complain(error),
                    None if item["stopped"] == true => tell("\nStopped.\n"),
                    None => {}
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Prints what is missing of `whole`, or all of it if the reply has begun again.
    fn complete(&mut self, whole: &str) -> Result<()> {
        if !whole.starts_with(&self.printed) {
            self.end_line()?;
        }
        self.print(&whole[self.printed.len()..])
    }

    fn print(&mut self, words: &str) -> Result<()> {
        self.printed += words;
        let mut out = io::stdout();
        out.write_all(printable(&words.replace('\r', "")).as_bytes())?;
        Ok(out.flush()?)
    }

    fn end_line(&mut self) -> Result<()> {
        if !self.printed.is_empty() && !self.printed.ends_with('\n') {
            self.print("\n")?;
        }
        self.printed.clear();
        Ok(())
    }

    fn note(&self, note: &str) {
        let line = clipped(note, NOTE_CHARACTERS).split_whitespace().collect::<Vec<_>>().join(" ");
        if !self.quiet && !line.is_empty() {
            tell(format_args!("  {}\n", style(printable(&line)).for_stderr().dim()));
        }
    }
}

/// Each line of the model's is indented, so that none can pass for ours.
fn approval(item: &Value) {
    let reason = printable(text(item, "reason")).replace('\n', " ");
    tell(format_args!("{} {reason}\n", style("Approval needed:").for_stderr().yellow().bold()));
    let subject = ["command", "path", "diff"].map(|key| printable(text(item, key)));
    subject.iter().flat_map(|it| it.lines()).for_each(|line| tell(format_args!("  | {line}\n")));
    let place = item["directory"].as_str().map(|it| format!(" in {}", printable(it)));
    tell(format_args!("Allow it once{}? [y/N] ", place.unwrap_or_default()));
}

fn question(item: &Value) {
    tell(format_args!("{}\n", printable(text(item, "question"))));
    for (number, option) in (1..).zip(list(item, "options").filter_map(Value::as_str)) {
        tell(format_args!("  {number}. {}\n", printable(option)));
    }
    tell(match (list(item, "options").next(), item["multi_select"] == true) {
        (None, _) => "Your answer: ",
        (_, _) if item["allow_free_text"] == true => "A number, or your own answer: ",
        (_, true) => "One or more numbers: ",
        (_, false) => "A number: ",
    });
}
