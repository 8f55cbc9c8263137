//! What the user types: messages, and answers to prompts.

use std::io::{self, BufRead, IsTerminal};

use serde_json::Value;
use tokio::sync::mpsc;

use crate::cli::print::print_stderr;
use agac_web::chat::PromptResponse;

/// Standard input is left alone until a line is wanted.
#[derive(Default)]
pub(super) struct Keyboard(Option<mpsc::UnboundedReceiver<String>>);

impl Keyboard {
    /// `None` at the end of the input.
    pub(super) async fn read_line(&mut self) -> Option<String> {
        let lines = self.0.get_or_insert_with(|| {
            let (sender, lines) = mpsc::unbounded_channel();
            std::thread::spawn(move || {
                let mut lines = io::stdin().lock().split(b'\n').map_while(Result::ok);
                lines.try_for_each(|it| sender.send(String::from_utf8_lossy(&it).trim_end().into()))
            });
            lines
        });
        lines.recv().await
    }

    pub(super) async fn read_message(&mut self) -> Option<String> {
        let mut message = String::new();
        loop {
            print_stderr(if message.is_empty() { "\n> " } else { ". " });
            let Some(line) = self.read_line().await else {
                print_stderr("\n");
                return Some(message).filter(|it| !it.is_empty());
            };
            match line.strip_suffix('\\') {
                Some(start) => message += &format!("{start}\n"),
                None => return Some(message + &line),
            }
        }
    }

    /// What a person typed before a prompt was shown is no answer to it.
    pub(super) fn discard_typed_lines(&mut self) {
        if let Some(lines) = self.0.as_mut().filter(|_| io::stdin().is_terminal()) {
            while lines.try_recv().is_ok() {}
        }
    }
}

/// `None` if the line does not answer the prompt. With no line, the answer is no.
pub(super) fn parse_response(prompt: &Value, line: Option<&str>) -> Option<PromptResponse> {
    let none = PromptResponse {
        prompt_id: prompt["prompt"].as_str()?.into(),
        ..PromptResponse::default()
    };
    let Some(line) = line.map(str::trim) else { return Some(none) };
    if prompt["type"] == "approval" {
        return Some(PromptResponse {
            approved: ["y", "yes"].contains(&&*line.to_lowercase()),
            ..none
        });
    }
    let option = |word: &str| {
        Some(prompt["options"][word.parse::<usize>().ok()?.checked_sub(1)?].as_str()?.to_owned())
    };
    let words = line.split([',', ' ']).filter(|word| !word.is_empty());
    match words.map(option).collect::<Option<Vec<_>>>() {
        Some(choices) if choices.len() <= 1 || prompt["multi_select"] == true => {
            Some(PromptResponse { choices, ..none })
        }
        _ if prompt["allow_free_text"] == true => {
            Some(PromptResponse { text: Some(line.into()), ..none })
        }
        _ => {
            print_stderr("Type the number of an option: ");
            None
        }
    }
}
