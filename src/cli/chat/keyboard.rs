//! Reads what the user types in `agac chat`: messages, and answers to prompts. A prompt is the
//! assistant's request for an approval, or its question.

use std::io::{self, BufRead, IsTerminal};

use agac_web::chat::PromptResponse;
use serde_json::Value;
use tokio::sync::mpsc;

use crate::cli::print::print_stderr;

/// The lines of standard input, which a thread reads so that waiting for one can be cancelled.
#[derive(Default)]
pub(super) struct Keyboard {
    /// This is `None` until a line is wanted, so that a script's standard input is left alone.
    lines: Option<mpsc::UnboundedReceiver<String>>,
}

impl Keyboard {
    /// Returns the next line, or `None` at the end of the input.
    pub(super) async fn read_line(&mut self) -> Option<String> {
        self.lines.get_or_insert_with(spawn_line_reader).recv().await
    }

    /// Reads one message, in which a line that ends in a backslash continues on the next line.
    pub(super) async fn read_message(&mut self) -> Option<String> {
        let mut message = String::new();
        loop {
            print_stderr(if message.is_empty() { "\n> " } else { ". " });
            let Some(line) = self.read_line().await else {
                print_stderr("\n");
                return if message.is_empty() { None } else { Some(message) };
            };
            match line.strip_suffix('\\') {
                Some(start) => message += &format!("{start}\n"),
                None => return Some(message + &line),
            }
        }
    }

    /// Drops what a person typed before a prompt was shown, so that it is not mistaken for the
    /// answer.
    pub(super) fn discard_typed_lines(&mut self) {
        if let Some(lines) = &mut self.lines
            && io::stdin().is_terminal()
        {
            while lines.try_recv().is_ok() {}
        }
    }
}

fn spawn_line_reader() -> mpsc::UnboundedReceiver<String> {
    let (sender, receiver) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        for bytes in io::stdin().lock().split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(&bytes).trim_end().to_owned();
            if sender.send(line).is_err() {
                break;
            }
        }
    });
    receiver
}

/// Reads `line` as the answer to `prompt`. If the answer is invalid, it asks again and returns
/// `None`. At the end of the input `line` is `None`, which declines the prompt.
pub(super) fn parse_response(prompt: &Value, line: Option<&str>) -> Option<PromptResponse> {
    let declined = PromptResponse {
        prompt_id: prompt["prompt"].as_str()?.into(),
        ..PromptResponse::default()
    };
    let Some(line) = line.map(str::trim) else { return Some(declined) };
    if prompt["type"] == "approval" {
        let approved = matches!(line.to_lowercase().as_str(), "y" | "yes");
        return Some(PromptResponse { approved, ..declined });
    }
    let words = line.split([',', ' ']).filter(|word| !word.is_empty());
    let choices: Option<Vec<_>> = words.map(|word| numbered_option(prompt, word)).collect();
    match choices {
        Some(choices) if choices.len() <= 1 || prompt["multi_select"] == true => {
            Some(PromptResponse { choices, ..declined })
        }
        _ if prompt["allow_free_text"] == true => {
            Some(PromptResponse { text: Some(line.into()), ..declined })
        }
        _ => {
            print_stderr("Type the number of an option: ");
            None
        }
    }
}

/// Returns the prompt's option that has this number, counted from 1.
fn numbered_option(prompt: &Value, number: &str) -> Option<String> {
    let index = number.parse::<usize>().ok()?.checked_sub(1)?;
    prompt["options"][index].as_str().map(str::to_owned)
}
