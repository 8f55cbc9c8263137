//! `agac chat`

mod keyboard;
mod screen;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use futures::StreamExt;
use serde_json::Value;

use self::keyboard::Keyboard;
use self::screen::Screen;
use super::interrupt::Signals;
use super::{complain, print, tell, workflow};
use crate::chat::{Attachment, Caller, Chat, Post, Refusal, Session, Summary, Surface, new_id};
use crate::home::Home;
use crate::output::format::table;
use crate::runner::Ending;
use crate::stepping::Runs;
use crate::vendors::Usd;

/// Talk to an assistant that reads and edits this project's workflows
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  agac chat -a my_workflow
  agac chat -a my_workflow -p 'Why did these records fail?'")]
pub(super) struct Args {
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
    #[arg(short, long, value_name = "WORKFLOW", value_parser = workflow::name)]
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

struct Terminal {
    chat: Arc<Chat>,
    id: String,
    surface: Surface,
    quiet: bool,
    keyboard: Keyboard,
    signals: Signals,
}

fn explained(refusal: Refusal) -> anyhow::Error {
    anyhow!("{refusal}")
}

pub(super) fn run(args: Args, quiet: bool) -> Result<ExitCode> {
    workflow::project()?;
    let chat = Chat::new(workflow::context()?.clone(), Home::of_user());
    if args.list {
        let row = |it: Summary| vec![it.id.clone(), it.updated_at.clone(), cost(&it), it.title];
        let rows: Vec<_> =
            chat.list(&Caller::local()).map_err(explained)?.into_iter().map(row).collect();
        return print(table(&["session", "updated", "cost", "title"], &rows));
    }
    let attach = |name: String| match name.rsplit_once('@').filter(|_| Runs::is_id(&name)) {
        Some((workflow, _)) => Attachment { workflow: workflow.into(), run: Some(name.clone()) },
        None => Attachment { workflow: name, run: None },
    };
    let post = Post {
        text: String::new(),
        id: None,
        model: args.model,
        soul: args.soul,
        safe_mode: !args.no_safe_mode,
        attachments: args.agent.into_iter().map(attach).collect(),
    };
    chat.check(&post).map_err(explained)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let mut terminal = Terminal {
            chat,
            id: args.session.unwrap_or_else(new_id),
            surface: if args.prompt.is_some() { Surface::Unattended } else { Surface::Terminal },
            quiet,
            keyboard: Keyboard::default(),
            signals: Signals::new()?,
        };
        let ending = match args.prompt {
            Some(text) => terminal.exchange(Post { text, ..post }).await?,
            None => terminal.converse(post).await?,
        };
        if let Ok(session) = terminal.chat.find(&Caller::local(), &terminal.id)
            && !quiet
        {
            let (id, cost) = (&terminal.id, cost(&session.summary()));
            tell(format_args!("Cost so far: {cost}. Go on with `agac chat --session {id}`.\n"));
        }
        Ok(ExitCode::from(ending as u8))
    })
}

fn cost(summary: &Summary) -> String {
    summary.cost.map_or("unknown".into(), |dollars| Usd::from_dollars(dollars).to_string())
}

impl Terminal {
    async fn converse(&mut self, post: Post) -> Result<Ending> {
        tell(
            "End a line with \\ to go on in the next. Ctrl-C stops the work, and Ctrl-D leaves.\n",
        );
        if let Ok(session) = self.chat.find(&Caller::local(), &self.id) {
            Screen::new(self.quiet, true).recall(&session.entries())?;
        }
        loop {
            let text = tokio::select! {
                text = self.keyboard.message() => text,
                () = self.signals.next() => {
                    tell("\n");
                    return Ok(Ending::Interrupted);
                }
            };
            match text {
                None => return Ok(Ending::Done),
                Some(text) if text.trim().is_empty() => {}
                Some(text) => {
                    if let Err(error) = self.exchange(Post { text, ..post.clone() }).await {
                        complain(&format!("{error:#}"));
                    }
                }
            }
        }
    }

    /// Sends one message, and shows the work on it to its end.
    async fn exchange(&mut self, post: Post) -> Result<Ending> {
        let caller = Caller::local();
        let session = self.chat.open(&caller, &self.id).map_err(explained)?;
        let mut items = Box::pin(session.clone().follow(session.entries().len() as u64));
        self.chat.send(&caller, &session, post, self.surface).map_err(explained)?;
        let is_attended = self.surface == Surface::Terminal;
        let (mut screen, mut prompt) = (Screen::new(self.quiet, is_attended), None::<Value>);
        loop {
            let item = tokio::select! {
                item = items.next() => item.unwrap_or_default(),
                () = self.signals.next() => {
                    session.cancel()?;
                    continue;
                }
                line = self.keyboard.line(), if prompt.is_some() => {
                    prompt = prompt.filter(|prompt| !answer(&session, prompt, line.as_deref()));
                    continue;
                }
            };
            screen.show(&item).inspect_err(|_| drop(session.cancel()))?;
            match item["type"].as_str().unwrap_or_default() {
                "approval" | "question" if is_attended => {
                    self.keyboard.forget_typing();
                    prompt = Some(item);
                }
                "answered" => prompt = None,
                "done" if item["stopped"] == true => return Ok(Ending::Interrupted),
                "done" if item["error"].is_string() => return Ok(Ending::Failed),
                "done" => return Ok(Ending::Done),
                _ => {}
            }
        }
    }
}

/// False if the line is no answer, and another is needed.
fn answer(session: &Session, prompt: &Value, line: Option<&str>) -> bool {
    let response = keyboard::response(prompt, line);
    // A prompt that has just run out is reported by the session.
    response.map(|response| session.respond(response)).is_some()
}
