//! Where an agent action's turns and tools take place: each comes from the store if it is there.

use std::cell::{Cell, RefCell};

use anyhow::{Result, ensure};
use futures::FutureExt;
use futures::future::join_all;
use serde::Deserialize;

use super::briefing::{AgentBriefing, DELEGATE_TOOL, OUTPUT_TOOL};
use super::{AgentResources, merge_task_log};
use crate::actions::journal::{AgentLogEntry, CallPurpose, ModelCall};
use crate::actions::llm::{LlmTask, catch_permanent_failure, new_model_call};
use crate::actions::{TaskExit, TaskLog};
use agac_agent::delegation::{self, DelegatedTask};
use agac_agent::{
    AgentHost, ConversationOptions, ConversationStatus, parse_arguments, run_conversation,
};
use agac_base::digest::{Digest, DigestBuilder};
use agac_llm::{
    ChatMessage, ChatRequest, FinishReason, ModelAnswer, SlotProvider, ToolCall, ToolResult, Usd,
};
use agac_store::record::{CallId, RecordFailure};
use agac_workflow::plan::{AgentSpec, ExpectedReply};

/// What the model is told before a turn, as traces show it.
pub(super) struct TurnPrompt {
    pub(super) purpose: CallPurpose,
    pub(super) prompt: String,
    pub(super) context: String,
}

impl TurnPrompt {
    pub(super) fn new(purpose: CallPurpose, prompt: &str) -> Self {
        Self { purpose, prompt: prompt.into(), context: String::new() }
    }

    pub(super) fn to_message(&self) -> ChatMessage {
        opening_message(&self.prompt, &self.context)
    }
}

pub(in crate::actions) fn opening_message(prompt: &str, context: &str) -> ChatMessage {
    ChatMessage::User(match context {
        "" => prompt.to_owned(),
        context => format!("{prompt}\n\n<record>\n{context}\n</record>"),
    })
}

pub(super) struct AgentContext<'a, S> {
    pub(super) task: &'a LlmTask<'a, S>,
    pub(super) agent: &'a AgentSpec,
    pub(super) resources: &'a AgentResources,
    pub(super) briefing: &'a AgentBriefing,
    pub(super) spent: &'a Cell<Usd>,
    pub(super) attempt: u32,
}

pub(super) struct AgentSession<'a, S> {
    context: &'a AgentContext<'a, S>,
    /// `None` for a sub-agent, which answers in words.
    reply_format: Option<&'a ExpectedReply>,
    /// Tells it from the task's other stages.
    sample_prefix: String,
    next_prompt: Cell<Option<TurnPrompt>>,
    /// The key of its latest turn.
    last_turn_key: Cell<Digest>,
    pub(super) turn_count: Cell<u32>,
    pub(super) output: RefCell<Option<String>>,
    pub(super) task_log: RefCell<TaskLog>,
}

impl<'a, S: SlotProvider> AgentSession<'a, S> {
    pub(super) fn new(
        scene: &'a AgentContext<'a, S>,
        wanted: Option<&'a ExpectedReply>,
        place: String,
        line: TurnPrompt,
    ) -> Self {
        let (turn, turns, output, trail) = Default::default();
        Self {
            context: scene,
            reply_format: wanted,
            sample_prefix: place,
            next_prompt: Some(line).into(),
            last_turn_key: turn,
            turn_count: turns,
            output,
            task_log: trail,
        }
    }

    pub(super) async fn run_turns(
        &self,
        most_turns: u32,
        messages: &mut Vec<ChatMessage>,
    ) -> Result<ConversationStatus, TaskExit> {
        let AgentContext { agent, briefing, .. } = self.context;
        let brief = ConversationOptions {
            system_prompt: &briefing.system_prompt,
            tools: &briefing.tools,
            uses_thinking: agent.supports_thinking,
            web_search: agent.web_search.as_ref(),
            is_streaming: false,
            context_window: briefing.context_window,
            is_single_task: true,
            max_iterations: most_turns,
        };
        run_conversation(self, &brief, messages).await
    }

    fn check_cost_limit(&self) -> Result<(), RecordFailure> {
        let AgentContext { agent, spent, .. } = self.context;
        match agent.max_cost.filter(|most| spent.get() >= *most) {
            Some(most) => Err(RecordFailure::new(format!(
                "the agent has no valid output after spending {most}"
            ))
            .hint("raise `agent.max_cost`, and the next run goes on from there")),
            None => Ok(()),
        }
    }

    /// Whether it meets the schema is for the action's checks to say.
    fn accept_output(&self, call: &ToolCall, wanted: &ExpectedReply) -> Result<()> {
        #[derive(Deserialize)]
        struct Plain {
            content: String,
        }
        ensure!(!self.is_done(), "only the first call of `{OUTPUT_TOOL}` counts");
        self.output.replace(Some(match wanted {
            ExpectedReply::Text { .. } => parse_arguments::<Plain>(call)?.content,
            ExpectedReply::Json { .. } => call.arguments.clone(),
        }));
        Ok(())
    }

    async fn resolve_tool_call(
        &self,
        index: usize,
        call: &ToolCall,
    ) -> Result<ToolResult, TaskExit> {
        let AgentContext { task, agent, resources: crew, briefing, .. } = self.context;
        let journal = &task.executor.call_cache;
        let saying = |text, is_error| ToolResult {
            id: call.id.clone(),
            name: call.name.clone(),
            text,
            is_error,
        };
        let output = self.reply_format.filter(|_| call.name == OUTPUT_TOOL);
        let refusal = match output.map(|wanted| self.accept_output(call, wanted)) {
            Some(Ok(())) => return Ok(saying("Received.".into(), false)),
            refused => refused.and_then(Result::err),
        };
        let mut key = DigestBuilder::new();
        key.add_part(briefing.key).add_part(self.last_turn_key.get()).add_part(index.to_string());
        let id = CallId {
            owner: task.job.row,
            key: key.add_part(&call.name).add_part(&call.arguments).finish(),
        };
        let delegates = call.name == DELEGATE_TOOL && self.reply_format.is_some();
        let mut stored = journal.reader.history(id, task.job.redo)?.answer;
        let watched_path = self.context.watched_path(call);
        if let Some((path, answer)) = watched_path.as_ref().zip(stored.as_ref())
            && answer.finish == FinishReason::Complete
            && !self.context.is_read_unchanged(call, path, &answer.text).await
        {
            stored = None;
        }
        let is_new = stored.is_none();
        let (result, _voucher) = match (stored, refusal) {
            (Some(ModelAnswer { text, finish, .. }), _) => {
                let is_error = finish != FinishReason::Complete;
                if delegates && !is_error {
                    // The sub-agents' calls belong to the task's trail and its cost.
                    self.run_sub_agents(call, id.key).await?.ok();
                }
                (saying(text, is_error), None)
            }
            (None, Some(error)) => (saying(format!("{error:#}"), true), None),
            (None, None) => {
                journal.check_tools_allowed()?;
                match delegates {
                    true => {
                        (crew.run_guarded(call, self.run_sub_agents(call, id.key)).await?, None)
                    }
                    false => {
                        task.call_agent_tool(
                            (agent, crew),
                            (briefing.key, id.key),
                            call,
                            &self.task_log,
                        )
                        .await?
                    }
                }
            }
        };
        self.task_log.borrow_mut().calls.push(id);
        if let Some(path) = watched_path.filter(|_| !result.is_error) {
            self.task_log.borrow_mut().notes.files_read.push(self.context.snapshot_file(&path));
        }
        if is_new {
            let ToolResult { name, text, is_error, .. } = &result;
            let (purpose, arguments) = (CallPurpose::Tool, &call.arguments);
            journal
                .store_agent_entry(
                    task.action,
                    id,
                    AgentLogEntry { purpose, name, arguments, text, is_error: *is_error },
                )
                .await?;
        }
        Ok(result)
    }

    async fn run_sub_agents(
        &self,
        call: &ToolCall,
        key: Digest,
    ) -> Result<Result<String>, TaskExit> {
        let errands = match delegation::parse_tasks(call) {
            Ok(errands) => errands,
            Err(error) => return Ok(Err(error)),
        };
        let scene =
            &AgentContext { briefing: &self.context.briefing.for_sub_agents(), ..*self.context };
        let runs = errands.into_iter().enumerate().map(
            |(index, DelegatedTask { task, max_iterations })| {
                let line = TurnPrompt::new(CallPurpose::Turn, &task);
                let run = async move {
                    let mut messages = vec![line.to_message()];
                    let stage = AgentSession::new(scene, None, format!("{key}/{index}"), line);
                    let most = max_iterations.min(scene.agent.max_iterations);
                    let ending = stage.run_turns(most, &mut messages).await;
                    (ending.map(|ending| ending.into_answer(most)), stage.task_log.take())
                };
                run.boxed_local()
            },
        );
        let (endings, trails): (Vec<_>, Vec<_>) = join_all(runs).await.into_iter().unzip();
        trails.into_iter().for_each(|trail| merge_task_log(&mut self.task_log.borrow_mut(), trail));
        let answers = endings.into_iter().map(|ending| {
            Ok(catch_permanent_failure(ending)?.unwrap_or_else(|failure| Err(failure.cause)))
        });
        let answers = answers.collect::<Result<Vec<_>, TaskExit>>()?;
        // Which of them met the limit is a matter of timing, so no report may tell.
        self.check_cost_limit()?;
        Ok(Ok(delegation::format_answers(answers)))
    }
}

impl<S: SlotProvider> AgentHost for AgentSession<'_, S> {
    type Exit = TaskExit;

    async fn call_model(&self, talk: &ChatRequest<'_>) -> Result<ModelAnswer, TaskExit> {
        let AgentContext { task, agent, resources: crew, spent, attempt, .. } = *self.context;
        self.check_cost_limit()?;
        let number = self.turn_count.replace(self.turn_count.get() + 1);
        let TurnPrompt { purpose, prompt, context } =
            self.next_prompt.take().unwrap_or_else(|| TurnPrompt::new(CallPurpose::Turn, ""));
        let inquiry = ModelCall {
            sample_key: format!("{}/{number}", self.sample_prefix),
            chat: Some((talk, &crew.toolbox.mask)),
            context,
            version_1_context: self.context.briefing.version_1_context.clone(),
            purpose,
            ..new_model_call(task, prompt, attempt)
        };
        let mut trail = TaskLog::default();
        let answer = task.executor.call_cache.get_or_call(inquiry, task.slots, &mut trail).await;
        trail.calls.iter().for_each(|call| self.last_turn_key.set(call.key));
        if let (Ok(answer), Some(_)) = (&answer, agent.max_cost) {
            match task.llm.model.billed_cost(answer.usage, false) {
                Some(cost) => spent.set(spent.get() + cost),
                None => trail
                    .notes
                    .warnings
                    .push("`max_cost` cannot count a turn with no token counts".into()),
            }
        }
        merge_task_log(&mut self.task_log.borrow_mut(), trail);
        answer
    }

    async fn run_tools(&self, calls: &[ToolCall]) -> Result<Vec<ToolResult>, TaskExit> {
        let mut results = Vec::new();
        for (index, call) in calls.iter().enumerate() {
            results.push(self.resolve_tool_call(index, call).await?);
        }
        Ok(results)
    }

    fn is_done(&self) -> bool {
        self.output.borrow().is_some()
    }
}
