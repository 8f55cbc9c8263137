//! Shows a session. The assistant's words go to standard output, and all else to standard error.

use std::io::{self, Write};

use anyhow::Result;
use console::style;
use serde_json::Value;

use crate::cli::print::print_error;
use crate::cli::print::print_stderr;
use agac_base::text::{escape_controls, truncate_chars};

/// How many messages and replies of a session that is taken up are shown again.
const MAX_HISTORY_ENTRIES: usize = 6;
const MAX_NOTE_CHARS: usize = 160;

pub(super) struct ChatScreen {
    quiet: bool,
    /// If not, only the answer is printed, so that a script can take it.
    is_attended: bool,
    /// What has been printed of the reply in progress.
    printed_text: String,
}

fn str_field<'a>(item: &'a Value, key: &str) -> &'a str {
    item[key].as_str().unwrap_or_default()
}

fn array_field<'a>(item: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> {
    item[key].as_array().into_iter().flatten()
}

impl ChatScreen {
    pub(super) fn new(quiet: bool, is_attended: bool) -> Self {
        Self { quiet, is_attended, printed_text: String::new() }
    }

    pub(super) fn print_history(&mut self, entries: &[Value]) -> Result<()> {
        let is_said =
            |it: &&Value| matches!(str_field(it, "type"), "user" | "reply") && it["text"] != "";
        let said: Vec<_> = entries.iter().filter(is_said).collect();
        for entry in &said[said.len().saturating_sub(MAX_HISTORY_ENTRIES)..] {
            let mark = if entry["type"] == "user" { "\n> " } else { "" };
            print_stderr(format_args!("{mark}{}\n", escape_controls(str_field(entry, "text"))));
        }
        Ok(())
    }

    pub(super) fn print_item(&mut self, item: &Value) -> Result<()> {
        let words = str_field(item, "text");
        match str_field(item, "type") {
            "draft" if self.is_attended => self.print_remainder(words)?,
            "delta" if self.is_attended => self.print_text(words)?,
            "reply" => {
                match self.is_attended || array_field(item, "calls").next().is_none() {
                    true => self.print_remainder(words)?,
                    false => self.print_note(words),
                }
                self.end_line()?;
                array_field(item, "sources")
                    .for_each(|it| self.print_note(&format!("source: {}", str_field(it, "url"))));
                for call in array_field(item, "calls") {
                    self.print_note(&format!(
                        "{} {}",
                        str_field(call, "name"),
                        str_field(call, "arguments")
                    ));
                }
            }
            "result" if item["is_error"] == true => self.print_note(&format!("failed: {words}")),
            "delegated" => self.print_note(&format!(
                "sub-agent {}: {}",
                str_field(item, "session"),
                str_field(item, "task")
            )),
            "approval" if self.is_attended => print_approval_prompt(item),
            "question" => print_question(item),
            "done" => {
                self.end_line()?;
                match item["error"].as_str() {
                    Some(error) => print_error(error),
                    None if item["stopped"] == true => print_stderr("\nStopped.\n"),
                    None => {}
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Prints what is missing of `whole`, or all of it if the reply has begun again.
    fn print_remainder(&mut self, whole: &str) -> Result<()> {
        if !whole.starts_with(&self.printed_text) {
            self.end_line()?;
        }
        self.print_text(&whole[self.printed_text.len()..])
    }

    fn print_text(&mut self, words: &str) -> Result<()> {
        self.printed_text += words;
        let mut out = io::stdout();
        out.write_all(escape_controls(&words.replace('\r', "")).as_bytes())?;
        Ok(out.flush()?)
    }

    fn end_line(&mut self) -> Result<()> {
        if !self.printed_text.is_empty() && !self.printed_text.ends_with('\n') {
            self.print_text("\n")?;
        }
        self.printed_text.clear();
        Ok(())
    }

    fn print_note(&self, note: &str) {
        let line =
            truncate_chars(note, MAX_NOTE_CHARS).split_whitespace().collect::<Vec<_>>().join(" ");
        if !self.quiet && !line.is_empty() {
            print_stderr(format_args!("  {}\n", style(escape_controls(&line)).for_stderr().dim()));
        }
    }
}

/// Each line of the model's is indented, so that none can pass for ours.
fn print_approval_prompt(item: &Value) {
    let reason = escape_controls(str_field(item, "reason")).replace('\n', " ");
    print_stderr(format_args!(
        "{} {reason}\n",
        style("Approval needed:").for_stderr().yellow().bold()
    ));
    let subject = ["command", "path", "diff"].map(|key| escape_controls(str_field(item, key)));
    subject
        .iter()
        .flat_map(|it| it.lines())
        .for_each(|line| print_stderr(format_args!("  | {line}\n")));
    let place = item["directory"].as_str().map(|it| format!(" in {}", escape_controls(it)));
    print_stderr(format_args!("Allow it once{}? [y/N] ", place.unwrap_or_default()));
}

fn print_question(item: &Value) {
    print_stderr(format_args!("{}\n", escape_controls(str_field(item, "question"))));
    for (number, option) in (1..).zip(array_field(item, "options").filter_map(Value::as_str)) {
        print_stderr(format_args!("  {number}. {}\n", escape_controls(option)));
    }
    print_stderr(match (array_field(item, "options").next(), item["multi_select"] == true) {
        (None, _) => "Your answer: ",
        (_, _) if item["allow_free_text"] == true => "A number, or your own answer: ",
        (_, true) => "One or more numbers: ",
        (_, false) => "A number: ",
    });
}
