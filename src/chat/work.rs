//! The work on one message: the tool loop's front for a session, and for each sub-agent's.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow, ensure};
use tokio_util::sync::CancellationToken;

use super::attendance::Desk;
use super::entry::Entry;
use super::{Caller, Chat, Post, Refusal, Session, Surface, briefing, locked, new_id, page_tools};
use crate::agent::delegation::{self, Errand};
use crate::agent::{Brief, Front, Kind, Library, Mask, Toolbox, converse};
use crate::error::UserError;
use crate::home::{ModelEntry, Role, TOOLS};
use crate::vendors::{
    Answer, Client, Delta, Fault, Finish, Message, NoSlots, Spent, Talk, ToolCall, ToolResult,
    Transport, Turn, WebSearch,
};

const MOST_TURNS: u32 = 50;
const MOST_MESSAGE_BYTES: usize = 512 << 10;

/// What an agent shares with its sub-agents.
struct Job {
    chat: Arc<Chat>,
    caller: Caller,
    session: Arc<Session>,
    model: ModelEntry,
    client: Client,
    search: Option<WebSearch>,
    system: String,
    desk: Desk,
}

struct Agent<'a> {
    job: &'a Job,
    session: &'a Arc<Session>,
    toolbox: Toolbox,
}

impl Chat {
    /// Says what would keep any message with these choices from being sent.
    pub(crate) fn check(&self, post: &Post) -> Result<(), Refusal> {
        if !self.home.config()?.is_enabled() {
            return Err(Refusal::Disabled);
        }
        let project = self.context.project();
        self.home.model(post.model.as_deref())?;
        Library::new(self.context.root()).soul(post.soul.as_deref())?;
        Ok(briefing::context(&project, &post.attachments).map(drop)?)
    }

    /// Returns once the message is stored. The work goes on in a thread of its own.
    pub(crate) fn send(
        self: &Arc<Self>,
        caller: &Caller,
        session: &Arc<Session>,
        post: Post,
        surface: Surface,
    ) -> Result<(), Refusal> {
        if !self.home.config()?.is_enabled() {
            return Err(Refusal::Disabled);
        }
        if post.id.as_ref().is_some_and(|id| session.has_message(id)) {
            return Ok(());
        }
        let surface = if caller.is_remote { Surface::Unattended } else { surface };
        let (job, toolbox, message) =
            self.prepare(caller, session, post, surface).map_err(Refusal::invalid)?;
        let messages = session.begin(message, toolbox.stop.clone())?;
        std::thread::spawn(move || {
            let agent = Agent { job: &job, session: &job.session, toolbox };
            match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                // The session has been told how it ended.
                Ok(runtime) => {
                    drop(runtime.block_on(agent.work(&job.system, MOST_TURNS, messages)))
                }
                Err(error) => job.session.end(false, Some(format!("cannot start work: {error}"))),
            }
        });
        Ok(())
    }

    fn prepare(
        self: &Arc<Self>,
        caller: &Caller,
        session: &Arc<Session>,
        Post { text, id, model, soul, safe_mode, attachments }: Post,
        surface: Surface,
    ) -> Result<(Job, Toolbox, Entry)> {
        ensure!(!text.trim().is_empty(), "the message is empty");
        ensure!(
            text.len() <= MOST_MESSAGE_BYTES,
            UserError::limit(format!("the message is larger than {} KB", MOST_MESSAGE_BYTES >> 10))
                .with_hint("put the text in a file, and name that")
        );
        ensure!(session.summary().parent.is_none(), "a sub-agent's session takes no messages");
        let (config, stop) = (self.home.config()?, CancellationToken::new());
        let entry = self.home.model(model.as_deref().filter(|id| !id.is_empty()))?;
        let (model, search) = (
            entry.to_model(self.context.root(), self.context.environment())?,
            Some(config.web_search).filter(|it| it.enabled),
        );
        model.check_talk(search.as_ref())?;
        let project = self.context.project();
        let mask = Arc::new(Mask::new(&self.home, self.context.location())?);
        // The settings serve every project, so their soul may be one that this project lacks.
        let library = Library::new(self.context.root());
        let selected = config.selected_soul_id.filter(|id| library.has(Kind::Soul, id));
        let soul = soul.filter(|id| !id.is_empty()).or(selected);
        let context = briefing::context(&project, &attachments)?;
        let job = Job {
            chat: self.clone(),
            caller: caller.clone(),
            session: session.clone(),
            client: Transport::new(Arc::new(drop), stop.clone()).client(&model)?,
            model: entry,
            search,
            system: mask.apply(&briefing::system(&project, soul.as_deref(), &attachments)?),
            desk: Desk::new(
                session.clone(),
                mask.clone(),
                surface != Surface::Unattended,
                stop.clone(),
            ),
        };
        let is_offered = |tool: &&str| match *tool {
            "navigate" => surface == Surface::Browser,
            "ask_user" => surface != Surface::Unattended,
            "list_remote_nodes" | "remote_agent" => !caller.is_remote,
            _ => true,
        };
        let (text, model) = (mask.apply(&text), job.model.id.clone());
        let toolbox = Toolbox {
            location: self.context.location().clone(),
            commands: Arc::new(self.context.clone()),
            home: self.home.clone(),
            mask,
            actor: caller.name.clone(),
            role: caller.role,
            safe_mode: safe_mode || caller.is_remote,
            tools: TOOLS.into_iter().filter(is_offered).map(Into::into).collect(),
            skills: None,
            bash_policy: None,
            read_scope: None,
            write_paths: Vec::new(),
            stop,
        };
        Ok((job, toolbox, Entry::User { text, id, model, soul, attachments, context }))
    }
}

impl Job {
    /// The caller's role now, which an admin may have changed since the message.
    fn role(&self) -> Result<Role> {
        ensure!(self.chat.home.config()?.is_enabled(), "the assistant has been turned off");
        if self.caller.is_local {
            return Ok(self.caller.role);
        }
        let account = self.chat.home.accounts().all()?.remove(&self.caller.name);
        Ok(account.context("the user has been removed")?.role.min(self.caller.role))
    }
}

impl Agent<'_> {
    /// Works to the end in a session that has begun, and ends it.
    async fn work(
        &self,
        system: &str,
        max_iterations: u32,
        mut messages: Vec<Message>,
    ) -> Result<String, String> {
        let Job { model, search, .. } = self.job;
        let ending = async {
            let own = page_tools::specs().into_iter().chain([delegation::tool()]);
            let mut tools = self.toolbox.specs()?;
            tools.extend(own.filter(|spec| self.toolbox.admit(&spec.name).is_ok()));
            let brief = Brief {
                system,
                tools: &tools,
                thinks: model.supports_thinking,
                search: search.as_ref(),
                streams: true,
                context_window: model.context_window,
                is_one_task: false,
                max_iterations,
            };
            let heed = async {
                self.session.stop_request().await;
                self.toolbox.stop.cancel();
                std::future::pending().await
            };
            tokio::select! {
                ending = converse(self, &brief, &mut messages) => ending,
                never = heed => never,
            }
        };
        let ending = ending.await.map_err(|error| self.toolbox.mask.apply(&format!("{error:#}")));
        let answer = ending.and_then(|ending| ending.answer(max_iterations));
        let stopped = self.toolbox.stop.is_cancelled();
        self.session.end(stopped, answer.clone().err().filter(|_| !stopped));
        answer
    }

    fn show(&self, mut turn: Turn) -> Result<()> {
        let texts = [&mut turn.text, &mut turn.thinking].into_iter();
        for text in texts.chain(turn.calls.iter_mut().map(|call| &mut call.arguments)) {
            *text = self.toolbox.mask.apply(text);
        }
        self.toolbox.mask.scrub(&mut turn.native);
        self.session.add(Entry::Reply(turn))
    }

    async fn delegate(&self, call: &ToolCall) -> Result<String> {
        let errands = delegation::errands(call)?.into_iter();
        let answers = errands.map(async |errand| {
            self.errand(call, errand).await.unwrap_or_else(|refusal| Err(refusal.to_string()))
        });
        Ok(delegation::report(futures::future::join_all(answers).await))
    }

    async fn errand(
        &self,
        call: &ToolCall,
        errand: Errand,
    ) -> Result<Result<String, String>, Refusal> {
        let (Job { chat, caller, model, system, .. }, id) = (self.job, new_id());
        chat.files(caller, &id)?.create(Some(&self.session.summary().id))?;
        let (session, task) = (chat.find(caller, &id)?, self.toolbox.mask.apply(&errand.task));
        let mut toolbox = Toolbox { stop: self.toolbox.stop.child_token(), ..self.toolbox.clone() };
        toolbox.tools.retain(|tool| !matches!(&**tool, "delegate" | "ask_user" | "navigate"));
        let message = Entry::User {
            text: task.clone(),
            id: None,
            model: model.id.clone(),
            soul: None,
            attachments: Vec::new(),
            context: String::new(),
        };
        self.session.add(Entry::Delegated { call: call.id.clone(), session: id, task })?;
        let messages = session.begin(message, toolbox.stop.clone())?;
        let agent = Agent { job: self.job, session: &session, toolbox };
        let system = format!("{system}\n{}", delegation::BRIEFING);
        Ok(Box::pin(agent.work(&system, errand.max_iterations, messages)).await)
    }
}

impl Front for Agent<'_> {
    type Exit = anyhow::Error;

    async fn ask(&self, talk: &Talk<'_>) -> Result<Answer> {
        let (client, session) = (&self.job.client, self.session);
        self.job.role()?;
        let (request, mask) = (client.talk_request(talk), &self.toolbox.mask);
        let withheld = Mutex::new((String::new(), String::new()));
        let stream = |delta: Delta| match (delta, &mut *locked(&withheld)) {
            (Delta::Text(piece), (text, _)) => {
                session.stream(Delta::Text(&mask.trickle(text, piece)))
            }
            (Delta::Thinking(piece), (_, thinking)) => {
                session.stream(Delta::Thinking(&mask.trickle(thinking, piece)))
            }
            (Delta::Restart, withheld) => {
                *withheld = Default::default();
                session.stream(delta);
            }
        };
        let sent =
            self.toolbox.stop.run_until_cancelled(client.send_talk(&request, &NoSlots, &stream));
        let (answer, ()) = match sent.await.unwrap_or(Err(Fault::Stopped)) {
            Ok(answered) => answered,
            Err(fault) => {
                // What the user has read stays.
                let text = session.take_draft().text;
                if !text.is_empty() {
                    self.show(Turn { text, ..Turn::default() })?;
                }
                return Err(match fault {
                    Fault::Rejected(why) | Fault::Exhausted(why) => anyhow!(why),
                    Fault::Halt(halt) => anyhow!(UserError::from(halt)),
                    Fault::Stopped => anyhow!("it was stopped"),
                });
            }
        };
        let spent = Spent::call(answer.usage, client.model().charge(answer.usage, false));
        session.charge(spent)?;
        if !Arc::ptr_eq(session, &self.job.session) {
            self.job.session.charge(spent)?;
        }
        let turn = Turn::of(&answer);
        self.show(match answer.finish {
            Finish::Complete => turn,
            _ => Turn { text: turn.text, thinking: turn.thinking, ..Turn::default() },
        })?;
        Ok(answer)
    }

    async fn run(&self, calls: &[ToolCall]) -> Result<Vec<ToolResult>> {
        let (desk, mut results) = (&self.job.desk, Vec::new());
        for call in calls {
            ensure!(!self.toolbox.stop.is_cancelled(), "it was stopped");
            let toolbox = Toolbox { role: self.job.role()?, ..self.toolbox.clone() };
            let result = match call.name.as_str() {
                "delegate" => toolbox.guarded(call, self.delegate(call)).await,
                "ask_user" => toolbox.guarded(call, page_tools::ask_user(desk, call)).await,
                "navigate" => {
                    toolbox.guarded(call, async { page_tools::navigate(self.session, call) }).await
                }
                _ => toolbox.call(call, desk).await,
            };
            self.session.add(Entry::Result(result.clone()))?;
            results.push(result);
        }
        Ok(results)
    }
}
