//! The work on one message: the tool loop's front for a session, and for each sub-agent's.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow, ensure};
use tokio_util::sync::CancellationToken;

use super::attendance::UserPrompter;
use super::entry::SessionEntry;
use super::{
    Caller, ChatError, ChatService, ChatSession, ChatSurface, UserMessage, briefing, locked,
    new_id, page_tools,
};
use agac_agent::delegation::{self, DelegatedTask};
use agac_agent::user_settings::{ModelEntry, TOOL_NAMES, UserRole};
use agac_agent::{
    AgentHost, AgentLibrary, ConversationOptions, LibraryKind, SecretMask, Toolbox,
    run_conversation,
};
use agac_base::error::UserError;
use agac_llm::{
    CallError, CallTotals, ChatMessage, ChatRequest, FinishReason, ModelAnswer, ModelClient,
    ModelTurn, ReplyDelta, ToolCall, ToolResult, Transport, UnlimitedSlots, WebSearch,
};

const MAX_TURNS: u32 = 50;
const MAX_MESSAGE_BYTES: usize = 512 << 10;

/// What an agent shares with its sub-agents.
struct ChatJob {
    chat: Arc<ChatService>,
    caller: Caller,
    session: Arc<ChatSession>,
    model: ModelEntry,
    client: ModelClient,
    web_search: Option<WebSearch>,
    system_prompt: String,
    prompter: UserPrompter,
}

struct ChatAgent<'a> {
    job: &'a ChatJob,
    session: &'a Arc<ChatSession>,
    toolbox: Toolbox,
}

impl ChatService {
    /// Says what would keep any message with these choices from being sent.
    pub fn check_message(&self, post: &UserMessage) -> Result<(), ChatError> {
        if !self.user_settings.config()?.is_enabled() {
            return Err(ChatError::Disabled);
        }
        let project = self.context.project();
        self.user_settings.model(post.model.as_deref())?;
        AgentLibrary::new(self.context.root()).read_soul(post.soul.as_deref())?;
        Ok(briefing::attachment_context(&project, &post.attachments).map(drop)?)
    }

    /// Returns once the message is stored. The work goes on in a thread of its own.
    pub fn send_message(
        self: &Arc<Self>,
        caller: &Caller,
        session: &Arc<ChatSession>,
        post: UserMessage,
        surface: ChatSurface,
    ) -> Result<(), ChatError> {
        if !self.user_settings.config()?.is_enabled() {
            return Err(ChatError::Disabled);
        }
        if post.id.as_ref().is_some_and(|id| session.has_message(id)) {
            return Ok(());
        }
        let surface = if caller.is_remote { ChatSurface::Unattended } else { surface };
        let (job, toolbox, message) =
            self.prepare_job(caller, session, post, surface).map_err(ChatError::invalid)?;
        let messages = session.begin_work(message, toolbox.stop.clone())?;
        std::thread::spawn(move || {
            let agent = ChatAgent { job: &job, session: &job.session, toolbox };
            match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                // The session has been told how it ended.
                Ok(runtime) => drop(runtime.block_on(agent.run_to_end(
                    &job.system_prompt,
                    MAX_TURNS,
                    messages,
                ))),
                Err(error) => {
                    job.session.end_work(false, Some(format!("cannot start work: {error}")))
                }
            }
        });
        Ok(())
    }

    fn prepare_job(
        self: &Arc<Self>,
        caller: &Caller,
        session: &Arc<ChatSession>,
        UserMessage { text, id, model, soul, safe_mode, attachments }: UserMessage,
        surface: ChatSurface,
    ) -> Result<(ChatJob, Toolbox, SessionEntry)> {
        ensure!(!text.trim().is_empty(), "the message is empty");
        ensure!(
            text.len() <= MAX_MESSAGE_BYTES,
            UserError::limit(format!("the message is larger than {} KB", MAX_MESSAGE_BYTES >> 10))
                .with_hint("put the text in a file, and name that")
        );
        ensure!(session.summary().parent.is_none(), "a sub-agent's session takes no messages");
        let (config, stop) = (self.user_settings.config()?, CancellationToken::new());
        let entry = self.user_settings.model(model.as_deref().filter(|id| !id.is_empty()))?;
        let (model, search) = (
            entry.to_model(self.context.root(), self.context.environment())?,
            Some(config.web_search).filter(|it| it.enabled),
        );
        model.check_chat_support(search.as_ref())?;
        let project = self.context.project();
        let mask = Arc::new(SecretMask::new(&self.user_settings, self.context.location())?);
        // The settings serve every project, so their soul may be one that this project lacks.
        let library = AgentLibrary::new(self.context.root());
        let selected = config.selected_soul_id.filter(|id| library.has_file(LibraryKind::Soul, id));
        let soul = soul.filter(|id| !id.is_empty()).or(selected);
        let context = briefing::attachment_context(&project, &attachments)?;
        let job = ChatJob {
            chat: self.clone(),
            caller: caller.clone(),
            session: session.clone(),
            client: Transport::new(Arc::new(drop), stop.clone()).client(&model)?,
            model: entry,
            web_search: search,
            system_prompt: mask.apply(&briefing::system_prompt(
                &project,
                soul.as_deref(),
                &attachments,
            )?),
            prompter: UserPrompter::new(
                session.clone(),
                mask.clone(),
                surface != ChatSurface::Unattended,
                stop.clone(),
            ),
        };
        let is_offered = |tool: &&str| match *tool {
            "navigate" => surface == ChatSurface::Browser,
            "ask_user" => surface != ChatSurface::Unattended,
            "list_remote_nodes" | "remote_agent" => !caller.is_remote,
            _ => true,
        };
        let (text, model) = (mask.apply(&text), job.model.id.clone());
        let toolbox = Toolbox {
            location: self.context.location().clone(),
            commands: Arc::new(self.context.clone()),
            user_settings: self.user_settings.clone(),
            mask,
            actor: caller.name.clone(),
            role: caller.role,
            safe_mode: safe_mode || caller.is_remote,
            tools: TOOL_NAMES.into_iter().filter(is_offered).map(Into::into).collect(),
            skills: None,
            bash_policy: None,
            read_scope: None,
            write_paths: Vec::new(),
            stop,
        };
        Ok((job, toolbox, SessionEntry::User { text, id, model, soul, attachments, context }))
    }
}

impl ChatJob {
    /// The caller's role now, which an admin may have changed since the message.
    fn current_role(&self) -> Result<UserRole> {
        ensure!(
            self.chat.user_settings.config()?.is_enabled(),
            "the assistant has been turned off"
        );
        if self.caller.is_local {
            return Ok(self.caller.role);
        }
        let account = self.chat.user_settings.accounts().load_all()?.remove(&self.caller.name);
        Ok(account.context("the user has been removed")?.role.min(self.caller.role))
    }
}

impl ChatAgent<'_> {
    /// Works to the end in a session that has begun, and ends it.
    async fn run_to_end(
        &self,
        system: &str,
        max_iterations: u32,
        mut messages: Vec<ChatMessage>,
    ) -> Result<String, String> {
        let ChatJob { model, web_search: search, .. } = self.job;
        let ending = async {
            let own = page_tools::specs().into_iter().chain([delegation::tool_spec()]);
            let mut tools = self.toolbox.available_specs()?;
            tools.extend(own.filter(|spec| self.toolbox.check_allowed(&spec.name).is_ok()));
            let brief = ConversationOptions {
                system_prompt: system,
                tools: &tools,
                uses_thinking: model.supports_thinking,
                web_search: search.as_ref(),
                is_streaming: true,
                context_window: model.context_window,
                is_single_task: false,
                max_iterations,
            };
            let heed = async {
                self.session.wait_for_stop_request().await;
                self.toolbox.stop.cancel();
                std::future::pending().await
            };
            tokio::select! {
                ending = run_conversation(self, &brief, &mut messages) => ending,
                never = heed => never,
            }
        };
        let ending = ending.await.map_err(|error| self.toolbox.mask.apply(&format!("{error:#}")));
        let answer = ending.and_then(|ending| ending.into_answer(max_iterations));
        let stopped = self.toolbox.stop.is_cancelled();
        self.session.end_work(stopped, answer.clone().err().filter(|_| !stopped));
        answer
    }

    fn add_masked_reply(&self, mut turn: ModelTurn) -> Result<()> {
        let texts = [&mut turn.text, &mut turn.thinking].into_iter();
        for text in texts.chain(turn.calls.iter_mut().map(|call| &mut call.arguments)) {
            *text = self.toolbox.mask.apply(text);
        }
        self.toolbox.mask.apply_to_json(&mut turn.native);
        self.session.add_entry(SessionEntry::Reply(turn))
    }

    async fn delegate(&self, call: &ToolCall) -> Result<String> {
        let errands = delegation::parse_tasks(call)?.into_iter();
        let answers = errands.map(async |errand| {
            self.run_sub_agent(call, errand)
                .await
                .unwrap_or_else(|refusal| Err(refusal.to_string()))
        });
        Ok(delegation::format_answers(futures::future::join_all(answers).await))
    }

    async fn run_sub_agent(
        &self,
        call: &ToolCall,
        errand: DelegatedTask,
    ) -> Result<Result<String, String>, ChatError> {
        let (ChatJob { chat, caller, model, system_prompt: system, .. }, id) = (self.job, new_id());
        chat.session_files(caller, &id)?.create(Some(&self.session.summary().id))?;
        let (session, task) =
            (chat.find_session(caller, &id)?, self.toolbox.mask.apply(&errand.task));
        let mut toolbox = Toolbox { stop: self.toolbox.stop.child_token(), ..self.toolbox.clone() };
        toolbox.tools.retain(|tool| !matches!(&**tool, "delegate" | "ask_user" | "navigate"));
        let message = SessionEntry::User {
            text: task.clone(),
            id: None,
            model: model.id.clone(),
            soul: None,
            attachments: Vec::new(),
            context: String::new(),
        };
        self.session.add_entry(SessionEntry::Delegated {
            call: call.id.clone(),
            session: id,
            task,
        })?;
        let messages = session.begin_work(message, toolbox.stop.clone())?;
        let agent = ChatAgent { job: self.job, session: &session, toolbox };
        let system = format!("{system}\n{}", delegation::SUB_AGENT_INSTRUCTIONS);
        Ok(Box::pin(agent.run_to_end(&system, errand.max_iterations, messages)).await)
    }
}

impl AgentHost for ChatAgent<'_> {
    type Exit = anyhow::Error;

    async fn call_model(&self, talk: &ChatRequest<'_>) -> Result<ModelAnswer> {
        let (client, session) = (&self.job.client, self.session);
        self.job.current_role()?;
        let (request, mask) = (client.build_chat_request(talk), &self.toolbox.mask);
        let withheld = Mutex::new((String::new(), String::new()));
        let stream = |delta: ReplyDelta| match (delta, &mut *locked(&withheld)) {
            (ReplyDelta::Text(piece), (text, _)) => {
                session.apply_delta(ReplyDelta::Text(&mask.apply_to_chunk(text, piece)))
            }
            (ReplyDelta::Thinking(piece), (_, thinking)) => {
                session.apply_delta(ReplyDelta::Thinking(&mask.apply_to_chunk(thinking, piece)))
            }
            (ReplyDelta::Restart, withheld) => {
                *withheld = Default::default();
                session.apply_delta(delta);
            }
        };
        let sent = self.toolbox.stop.run_until_cancelled(client.send_chat(
            &request,
            &UnlimitedSlots,
            &stream,
        ));
        let (answer, ()) = match sent.await.unwrap_or(Err(CallError::Stopped)) {
            Ok(answered) => answered,
            Err(fault) => {
                // What the user has read stays.
                let text = session.take_draft().text;
                if !text.is_empty() {
                    self.add_masked_reply(ModelTurn { text, ..ModelTurn::default() })?;
                }
                return Err(match fault {
                    CallError::Rejected(why) | CallError::Exhausted(why) => anyhow!(why),
                    CallError::Fatal(halt) => anyhow!(UserError::from(halt)),
                    CallError::Stopped => anyhow!("it was stopped"),
                });
            }
        };
        let spent =
            CallTotals::from_call(answer.usage, client.model().billed_cost(answer.usage, false));
        session.add_spending(spent)?;
        if !Arc::ptr_eq(session, &self.job.session) {
            self.job.session.add_spending(spent)?;
        }
        let turn = ModelTurn::from_answer(&answer);
        self.add_masked_reply(match answer.finish {
            FinishReason::Complete => turn,
            _ => ModelTurn { text: turn.text, thinking: turn.thinking, ..ModelTurn::default() },
        })?;
        Ok(answer)
    }

    async fn run_tools(&self, calls: &[ToolCall]) -> Result<Vec<ToolResult>> {
        let (desk, mut results) = (&self.job.prompter, Vec::new());
        for call in calls {
            ensure!(!self.toolbox.stop.is_cancelled(), "it was stopped");
            let toolbox = Toolbox { role: self.job.current_role()?, ..self.toolbox.clone() };
            let result = match call.name.as_str() {
                "delegate" => toolbox.run_if_allowed(call, self.delegate(call)).await,
                "ask_user" => toolbox.run_if_allowed(call, page_tools::ask_user(desk, call)).await,
                "navigate" => {
                    toolbox
                        .run_if_allowed(call, async { page_tools::navigate(self.session, call) })
                        .await
                }
                _ => toolbox.call(call, desk).await,
            };
            self.session.add_entry(SessionEntry::Result(result.clone()))?;
            results.push(result);
        }
        Ok(results)
    }
}
