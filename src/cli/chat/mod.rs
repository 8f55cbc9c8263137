//! `agac chat` talks to the assistant in a terminal. It uses the same chat service and sessions as
//! the web page. This module sends the user's messages, shows the replies and answers the
//! assistant's prompts.

mod keyboard;
mod screen;

use std::process::ExitCode;
use std::sync::Arc;

use agac_agent::user_settings::UserSettings;
use agac_engine::output::format::table;
use agac_engine::runner::RunStatus;
use agac_engine::stepping::SteppedRuns;
use agac_llm::Usd;
use agac_web::chat::{
    Caller, ChatError, ChatService, ChatSession, ChatSurface, SessionSummary, UserMessage,
    WorkflowAttachment, new_id,
};
use anyhow::Result;
use futures::StreamExt;
use serde_json::Value;

use self::keyboard::Keyboard;
use self::screen::ChatScreen;
use super::interrupt::Signals;
use super::print::{print, print_error, print_stderr};
use crate::cli::args::parse_workflow_name;
use crate::cli::session::Session;

/// Talk to an assistant that reads and edits this project's workflows
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  agac chat -a my_workflow
  agac chat -a my_workflow -p 'Why did these records fail?'")]
pub(super) struct ChatArgs {
    /// Go on with this session, or begin one under this id
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// A model from `agac assistant model list` [default: the session's, or the starred one]
    #[arg(long, value_name = "ID")]
    model: Option<String>,
    /// The soul (system prompt), a file in assistant/souls/
    #[arg(long, value_name = "ID")]
    soul: Option<String>,
    /// Attach a workflow, or a stepped run by its id; repeatable
    #[arg(short, long, value_name = "WORKFLOW", value_parser = parse_workflow_name)]
    #[arg(visible_short_alias = 'w', visible_alias = "workflow")]
    agent: Vec<String>,
    /// Run what would need approval without asking
    #[arg(long)]
    no_safe_mode: bool,
    /// Answer this once and leave; what needs approval is rejected
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// List the saved sessions
    #[arg(long, conflicts_with_all = ["session", "prompt"])]
    list: bool,
}

/// One chat session, with the terminal's keyboard and signals.
struct TerminalChat {
    chat: Arc<ChatService>,
    session_id: String,
    surface: ChatSurface,
    is_quiet: bool,
    keyboard: Keyboard,
    signals: Signals,
}

fn to_anyhow(error: ChatError) -> anyhow::Error {
    error.to_user_error().into()
}

pub(super) fn run(args: ChatArgs, session: &Session) -> Result<ExitCode> {
    let api = session.api()?;
    let is_quiet = session.is_quiet;
    api.project()?;
    let chat = ChatService::new(api.context().clone(), UserSettings::for_current_user());
    if args.list {
        return print_sessions(&chat);
    }
    // Every message of the session has these settings, and a text of its own.
    let message = UserMessage {
        text: String::new(),
        id: None,
        model: args.model,
        soul: args.soul,
        safe_mode: !args.no_safe_mode,
        attachments: args.agent.into_iter().map(parse_attachment).collect(),
    };
    chat.check_message(&Caller::local(), args.session.as_deref(), &message).map_err(to_anyhow)?;
    let surface =
        if args.prompt.is_some() { ChatSurface::Unattended } else { ChatSurface::Terminal };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let mut terminal = TerminalChat {
            chat,
            session_id: args.session.unwrap_or_else(new_id),
            surface,
            is_quiet,
            keyboard: Keyboard::default(),
            signals: Signals::new()?,
        };
        let status = match args.prompt {
            Some(text) => terminal.send_and_follow(UserMessage { text, ..message }).await?,
            None => terminal.run_interactive(message).await?,
        };
        if !is_quiet {
            terminal.print_cost();
        }
        Ok(ExitCode::from(status as u8))
    })
}

fn print_sessions(chat: &ChatService) -> Result<ExitCode> {
    let mut rows = Vec::new();
    for summary in chat.list_sessions(&Caller::local()).map_err(to_anyhow)? {
        let cost = format_cost(&summary);
        rows.push(vec![summary.id, summary.updated_at, cost, summary.title]);
    }
    print(table(&["session", "updated", "cost", "title"], &rows))
}

/// Reads a value of `--agent`: a workflow's name, or the id of one of its stepped runs.
fn parse_attachment(name: String) -> WorkflowAttachment {
    match name.rsplit_once('@') {
        Some((workflow, _)) if SteppedRuns::is_run_id(&name) => {
            WorkflowAttachment { workflow: workflow.into(), run: Some(name.clone()) }
        }
        _ => WorkflowAttachment { workflow: name, run: None },
    }
}

fn format_cost(summary: &SessionSummary) -> String {
    summary.cost.map_or("unknown".into(), |dollars| Usd::from_dollars(dollars).to_string())
}

impl TerminalChat {
    /// Says what the session has cost and how to resume it, if it has been saved.
    fn print_cost(&self) {
        let id = &self.session_id;
        if let Ok(session) = self.chat.find_session(&Caller::local(), id) {
            let cost = format_cost(&session.summary());
            print_stderr(format_args!(
                "Cost so far: {cost}. Go on with `agac chat --session {id}`.\n"
            ));
        }
    }

    /// Sends what the user types, with the settings of `template`, until the input ends.
    async fn run_interactive(&mut self, template: UserMessage) -> Result<RunStatus> {
        print_stderr(
            "End a line with \\ to go on in the next. Ctrl-C stops the work, and Ctrl-D leaves.\n",
        );
        if let Ok(session) = self.chat.find_session(&Caller::local(), &self.session_id) {
            ChatScreen::print_history(&session.entries());
        }
        loop {
            let text = tokio::select! {
                text = self.keyboard.read_message() => text,
                () = self.signals.next() => {
                    print_stderr("\n");
                    return Ok(RunStatus::Interrupted);
                }
            };
            match text {
                None => return Ok(RunStatus::Done),
                Some(text) if text.trim().is_empty() => {}
                Some(text) => {
                    let message = UserMessage { text, ..template.clone() };
                    if let Err(error) = self.send_and_follow(message).await {
                        print_error(&format!("{error:#}"));
                    }
                }
            }
        }
    }

    /// Sends one message, and shows the work on it to its end.
    async fn send_and_follow(&mut self, message: UserMessage) -> Result<RunStatus> {
        let caller = Caller::local();
        let session = self.chat.open_session(&caller, &self.session_id).map_err(to_anyhow)?;
        let mut items = Box::pin(session.clone().follow(session.entries().len() as u64));
        self.chat.send_message(&caller, &session, message, self.surface).map_err(to_anyhow)?;
        let is_attended = self.surface == ChatSurface::Terminal;
        let mut screen = ChatScreen::new(self.surface, self.is_quiet);
        // This is the approval or question that waits for the user's answer.
        let mut prompt: Option<Value> = None;
        loop {
            let item = tokio::select! {
                item = items.next() => item.unwrap_or_default(),
                () = self.signals.next() => {
                    session.cancel()?;
                    continue;
                }
                line = self.keyboard.read_line(), if prompt.is_some() => {
                    if let Some(open) = &prompt
                        && try_answer_prompt(&session, open, line.as_deref())
                    {
                        prompt = None;
                    }
                    continue;
                }
            };
            if let Err(error) = screen.print_item(&item) {
                // Nobody can see the output any more, so stop making paid calls. The printing error
                // is reported even if cancelling fails.
                let _ = session.cancel();
                return Err(error);
            }
            match item["type"].as_str().unwrap_or_default() {
                "approval" | "question" if is_attended => {
                    self.keyboard.discard_typed_lines();
                    prompt = Some(item);
                }
                "answered" => prompt = None,
                "done" if item["stopped"] == true => return Ok(RunStatus::Interrupted),
                "done" if item["error"].is_string() => return Ok(RunStatus::Failed),
                "done" => return Ok(RunStatus::Done),
                _ => {}
            }
        }
    }
}

/// Returns false if the line is not a valid answer to the prompt, so that another is needed.
fn try_answer_prompt(session: &ChatSession, prompt: &Value, line: Option<&str>) -> bool {
    let Some(response) = keyboard::parse_response(prompt, line) else { return false };
    // If the prompt has just expired, the session reports that itself.
    let _ = session.respond(response);
    true
}
