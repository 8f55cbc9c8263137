//! Prints a chat session's items, which are the JSON events that the web page gets too. The
//! assistant's words go to standard output, and all else to standard error.

use std::io::{self, Write};

use agac_base::text::{collapse_whitespace, escape_controls, truncate_chars};
use agac_web::chat::ChatSurface;
use anyhow::Result;
use console::style;
use serde_json::Value;

use crate::cli::print::{print_error, print_stderr};

/// How many messages and replies of a resumed session are shown again.
const MAX_HISTORY_ENTRIES: usize = 6;
const MAX_NOTE_CHARS: usize = 160;

pub(super) struct ChatScreen {
    is_quiet: bool,
    /// Whether a person is reading. If not, only the final answer goes to standard output, so that
    /// a script can take it.
    is_attended: bool,
    /// The part of the reply in progress that has been printed.
    printed_text: String,
    /// The latest notice that the model is not answering. Each notice is printed once.
    stall: Option<String>,
}

fn str_field<'a>(item: &'a Value, key: &str) -> &'a str {
    item[key].as_str().unwrap_or_default()
}

fn array_field<'a>(item: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> {
    item[key].as_array().into_iter().flatten()
}

impl ChatScreen {
    pub(super) fn new(surface: ChatSurface, is_quiet: bool) -> Self {
        let is_attended = surface == ChatSurface::Terminal;
        Self { is_quiet, is_attended, printed_text: String::new(), stall: None }
    }

    /// Shows the last few messages and replies of a resumed session.
    pub(super) fn print_history(entries: &[Value]) {
        let is_message = |entry: &&Value| {
            matches!(str_field(entry, "type"), "user" | "reply") && entry["text"] != ""
        };
        let messages: Vec<_> = entries.iter().filter(is_message).collect();
        for entry in &messages[messages.len().saturating_sub(MAX_HISTORY_ENTRIES)..] {
            let mark = if entry["type"] == "user" { "\n> " } else { "" };
            print_stderr(format_args!("{mark}{}\n", escape_controls(str_field(entry, "text"))));
        }
    }

    pub(super) fn print_item(&mut self, item: &Value) -> Result<()> {
        let text = str_field(item, "text");
        match str_field(item, "type") {
            "draft" if self.is_attended => self.print_remainder(text)?,
            "delta" if self.is_attended => self.print_text(text)?,
            "reply" => self.print_reply(item)?,
            "result" if item["is_error"] == true => self.print_note(&format!("failed: {text}")),
            "delegated" => self.print_note(&format!(
                "sub-agent {}: {}",
                str_field(item, "session"),
                str_field(item, "task")
            )),
            "approval" if self.is_attended => print_approval_prompt(item),
            "question" => print_question(item),
            "status" if item["stall"].as_str() != self.stall.as_deref() => {
                self.stall = item["stall"].as_str().map(str::to_owned);
                if let Some(stall) = &self.stall {
                    print_stderr(format_args!("{}\n", escape_controls(stall)));
                }
            }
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

    /// Prints a finished reply, with a note for each source that it cites and each tool that it
    /// calls.
    fn print_reply(&mut self, reply: &Value) -> Result<()> {
        let text = str_field(reply, "text");
        let is_final_answer = array_field(reply, "calls").next().is_none();
        if self.is_attended || is_final_answer {
            self.print_remainder(text)?;
        } else {
            self.print_note(text);
        }
        self.end_line()?;
        for source in array_field(reply, "sources") {
            self.print_note(&format!("source: {}", str_field(source, "url")));
        }
        for call in array_field(reply, "calls") {
            let name = str_field(call, "name");
            self.print_note(&format!("{name} {}", str_field(call, "arguments")));
        }
        Ok(())
    }

    /// Prints the part of `full_text` that is not printed yet, or all of it if the reply has
    /// restarted.
    fn print_remainder(&mut self, full_text: &str) -> Result<()> {
        if !full_text.starts_with(&self.printed_text) {
            self.end_line()?;
        }
        self.print_text(&full_text[self.printed_text.len()..])
    }

    fn print_text(&mut self, text: &str) -> Result<()> {
        self.printed_text += text;
        let mut out = io::stdout();
        out.write_all(escape_controls(&text.replace('\r', "")).as_bytes())?;
        Ok(out.flush()?)
    }

    fn end_line(&mut self) -> Result<()> {
        if !self.printed_text.is_empty() && !self.printed_text.ends_with('\n') {
            self.print_text("\n")?;
        }
        self.printed_text.clear();
        Ok(())
    }

    /// Prints a remark on standard error, dimmed and cut to one line.
    fn print_note(&self, note: &str) {
        let line = collapse_whitespace(&truncate_chars(note, MAX_NOTE_CHARS));
        if !self.is_quiet && !line.is_empty() {
            print_stderr(format_args!("  {}\n", style(escape_controls(&line)).for_stderr().dim()));
        }
    }
}

/// Asks to approve a command or an edit. Each line of the command, path and diff is prefixed, so
/// that the model's text cannot be mistaken for agac's own output.
fn print_approval_prompt(item: &Value) {
    let reason = escape_controls(str_field(item, "reason")).replace('\n', " ");
    print_stderr(format_args!(
        "{} {reason}\n",
        style("Approval needed:").for_stderr().yellow().bold()
    ));
    for key in ["command", "path", "diff"] {
        for line in escape_controls(str_field(item, key)).lines() {
            print_stderr(format_args!("  | {line}\n"));
        }
    }
    let place = item["directory"].as_str().map(|folder| format!(" in {}", escape_controls(folder)));
    print_stderr(format_args!("Allow it once{}? [y/N] ", place.unwrap_or_default()));
}

fn print_question(item: &Value) {
    print_stderr(format_args!("{}\n", escape_controls(str_field(item, "question"))));
    for (number, option) in (1..).zip(array_field(item, "options").filter_map(Value::as_str)) {
        print_stderr(format_args!("  {number}. {}\n", escape_controls(option)));
    }
    let request = if array_field(item, "options").next().is_none() {
        "Your answer: "
    } else if item["allow_free_text"] == true {
        "A number, or your own answer: "
    } else if item["multi_select"] == true {
        "One or more numbers: "
    } else {
        "A number: "
    };
    print_stderr(request);
}
