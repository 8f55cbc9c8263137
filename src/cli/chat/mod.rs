//! `agac chat`

mod keyboard;
mod screen;

use crate::cli::args::parse_workflow_name;
use crate::cli::session::Session;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use futures::StreamExt;
use serde_json::Value;

use self::keyboard::Keyboard;
use self::screen::ChatScreen;
use super::interrupt::Signals;
use super::print::print;
use super::print::print_error;
use super::print::print_stderr;
use agac_agent::user_settings::UserSettings;
use agac_engine::output::format::table;
use agac_engine::runner::RunStatus;
use agac_engine::stepping::SteppedRuns;
use agac_llm::Usd;
use agac_web::chat::{
    Caller, ChatError, ChatService, ChatSession, ChatSurface, SessionSummary, UserMessage,
    WorkflowAttachment, new_id,
};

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
    /// A model of `agac assistant model list` [default: the starred one]
    #[arg(long, value_name = "ID")]
    model: Option<String>,
    /// A file in assistant/souls/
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

struct TerminalChat {
    chat: Arc<ChatService>,
    session_id: String,
    surface: ChatSurface,
    quiet: bool,
    keyboard: Keyboard,
    signals: Signals,
}

fn to_anyhow(refusal: ChatError) -> anyhow::Error {
    anyhow!("{refusal}")
}

pub(super) fn run(args: ChatArgs, session: &Session) -> Result<ExitCode> {
    let api = session.api()?;
    let quiet = session.is_quiet;
    api.project()?;
    let chat = ChatService::new(api.context().clone(), UserSettings::for_current_user());
    if args.list {
        let row = |it: SessionSummary| {
            vec![it.id.clone(), it.updated_at.clone(), format_cost(&it), it.title]
        };
        let rows: Vec<_> =
            chat.list_sessions(&Caller::local()).map_err(to_anyhow)?.into_iter().map(row).collect();
        return print(table(&["session", "updated", "cost", "title"], &rows));
    }
    let attach =
        |name: String| match name.rsplit_once('@').filter(|_| SteppedRuns::is_run_id(&name)) {
            Some((workflow, _)) => {
                WorkflowAttachment { workflow: workflow.into(), run: Some(name.clone()) }
            }
            None => WorkflowAttachment { workflow: name, run: None },
        };
    let post = UserMessage {
        text: String::new(),
        id: None,
        model: args.model,
        soul: args.soul,
        safe_mode: !args.no_safe_mode,
        attachments: args.agent.into_iter().map(attach).collect(),
    };
    chat.check_message(&post).map_err(to_anyhow)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let mut terminal = TerminalChat {
            chat,
            session_id: args.session.unwrap_or_else(new_id),
            surface: if args.prompt.is_some() {
                ChatSurface::Unattended
            } else {
                ChatSurface::Terminal
            },
            quiet,
            keyboard: Keyboard::default(),
            signals: Signals::new()?,
        };
        let ending = match args.prompt {
            Some(text) => terminal.send_and_follow(UserMessage { text, ..post }).await?,
            None => terminal.run_interactive(post).await?,
        };
        if let Ok(session) = terminal.chat.find_session(&Caller::local(), &terminal.session_id)
            && !quiet
        {
            let (id, cost) = (&terminal.session_id, format_cost(&session.summary()));
            print_stderr(format_args!(
                "Cost so far: {cost}. Go on with `agac chat --session {id}`.\n"
            ));
        }
        Ok(ExitCode::from(ending as u8))
    })
}

fn format_cost(summary: &SessionSummary) -> String {
    summary.cost.map_or("unknown".into(), |dollars| Usd::from_dollars(dollars).to_string())
}

impl TerminalChat {
    async fn run_interactive(&mut self, post: UserMessage) -> Result<RunStatus> {
        print_stderr(
            "End a line with \\ to go on in the next. Ctrl-C stops the work, and Ctrl-D leaves.\n",
        );
        if let Ok(session) = self.chat.find_session(&Caller::local(), &self.session_id) {
            ChatScreen::new(self.quiet, true).print_history(&session.entries())?;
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
                    if let Err(error) =
                        self.send_and_follow(UserMessage { text, ..post.clone() }).await
                    {
                        print_error(&format!("{error:#}"));
                    }
                }
            }
        }
    }

    /// Sends one message, and shows the work on it to its end.
    async fn send_and_follow(&mut self, post: UserMessage) -> Result<RunStatus> {
        let caller = Caller::local();
        let session = self.chat.open_session(&caller, &self.session_id).map_err(to_anyhow)?;
        let mut items = Box::pin(session.clone().follow(session.entries().len() as u64));
        self.chat.send_message(&caller, &session, post, self.surface).map_err(to_anyhow)?;
        let is_attended = self.surface == ChatSurface::Terminal;
        let (mut screen, mut prompt) = (ChatScreen::new(self.quiet, is_attended), None::<Value>);
        loop {
            let item = tokio::select! {
                item = items.next() => item.unwrap_or_default(),
                () = self.signals.next() => {
                    session.cancel()?;
                    continue;
                }
                line = self.keyboard.read_line(), if prompt.is_some() => {
                    prompt = prompt.filter(|prompt| !try_answer_prompt(&session, prompt, line.as_deref()));
                    continue;
                }
            };
            screen.print_item(&item).inspect_err(|_| drop(session.cancel()))?;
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

/// False if the line is no answer, and another is needed.
fn try_answer_prompt(session: &ChatSession, prompt: &Value, line: Option<&str>) -> bool {
    let response = keyboard::parse_response(prompt, line);
    // A prompt that has just run out is reported by the session.
    response.map(|response| session.respond(response)).is_some()
}
