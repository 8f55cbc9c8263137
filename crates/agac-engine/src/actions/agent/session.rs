//! Runs the tool loop of `agac-agent` for a task (one action's work on one record). Each turn and
//! each tool result is read from the store if present, and stored otherwise. This file also runs
//! sub-agents.

use std::cell::{Cell, RefCell};

use agac_agent::delegation::{self, DelegatedTask};
use agac_agent::{AgentHost, ConversationOptions, ConversationStatus, run_conversation};
use agac_base::digest::Digest;
use agac_llm::{ChatMessage, ChatRequest, ModelAnswer, SlotProvider, ToolCall, ToolResult, Usd};
use agac_store::record::RecordFailure;
use agac_store::sqlite::CallPurpose;
use agac_workflow::plan::ExpectedReply;
use futures::FutureExt;
use futures::future::join_all;

use super::resources::{ActionAgent, ToolText};
use super::setup::ConversationSetup;
use super::turn_prompt::TurnPrompt;
use crate::actions::call::{AgentChat, ModelCall, online_cost};
use crate::actions::llm_task::LlmTask;
use crate::actions::task::{TaskExit, TaskLog, catch_permanent_failure};

const UNCOUNTED_TURN_WARNING: &str = "`max_cost` cannot count a turn with no token counts";

/// What the sessions of one attempt at a reply share.
pub(super) struct AgentContext<'a, S> {
    pub(super) task: &'a LlmTask<'a, S>,
    pub(super) agent: ActionAgent<'a>,
    pub(super) setup: &'a ConversationSetup,
    /// The cost of the conversation so far, which `max_cost` limits.
    pub(super) spent: &'a Cell<Usd>,
    /// Which of the task's replies is being worked on, counting from 1.
    pub(super) attempt: u32,
}

/// One uninterrupted series of turns, of the agent or of a sub-agent.
pub(super) struct AgentSession<'a, S> {
    pub(super) context: &'a AgentContext<'a, S>,
    /// The form of the output. It is `None` for a sub-agent, which answers in plain text.
    pub(super) reply_format: Option<&'a ExpectedReply>,
    /// Part of each turn's cache key, so that two sessions of one task never share a stored turn.
    sample_prefix: String,
    /// The prompt to store with the first turn. Later turns follow tool results and have none.
    next_prompt: Cell<Option<TurnPrompt>>,
    /// The cache key of the latest turn, which is part of the key of each of its tool results.
    pub(super) last_turn_key: Cell<Digest>,
    pub(super) turn_count: Cell<u32>,
    /// The reply that the model passed to the `output` tool, or `None` until the model calls it.
    pub(super) output: RefCell<Option<String>>,
    pub(super) task_log: RefCell<TaskLog>,
}

impl<'a, S: SlotProvider> AgentSession<'a, S> {
    pub(super) fn new(
        context: &'a AgentContext<'a, S>,
        reply_format: Option<&'a ExpectedReply>,
        sample_prefix: String,
        first_prompt: TurnPrompt,
    ) -> Self {
        Self {
            context,
            reply_format,
            sample_prefix,
            next_prompt: Cell::new(Some(first_prompt)),
            last_turn_key: Cell::default(),
            turn_count: Cell::default(),
            output: RefCell::default(),
            task_log: RefCell::default(),
        }
    }

    /// Runs the tool loop for at most `max_turns`, adding each turn and its results to `messages`.
    pub(super) async fn run_turns(
        &self,
        max_turns: u32,
        messages: &mut Vec<ChatMessage>,
    ) -> Result<ConversationStatus, TaskExit> {
        let AgentContext { agent, setup, .. } = self.context;
        let options = ConversationOptions {
            system_prompt: &setup.system_prompt,
            tools: &setup.tools,
            uses_thinking: agent.spec.supports_thinking,
            web_search: agent.spec.web_search.as_ref(),
            is_streaming: false,
            context_window: setup.context_window,
            is_single_task: true,
            max_iterations: max_turns,
        };
        run_conversation(self, &options, messages).await
    }

    fn check_cost_limit(&self) -> Result<(), RecordFailure> {
        let AgentContext { agent, spent, .. } = self.context;
        match agent.spec.max_cost {
            Some(limit) if spent.get() >= limit => {
                let cause = format!("the agent has no valid output after spending {limit}");
                Err(RecordFailure::new(cause)
                    .hint("raise `agent.max_cost`, and the next run goes on from there"))
            }
            _ => Ok(()),
        }
    }

    /// Runs the sub-agents that a call of `delegate` asks for, all at once, and returns their
    /// answers as one text. `call_key` is the key of that call.
    pub(super) async fn run_sub_agents(
        &self,
        call: &ToolCall,
        call_key: Digest,
    ) -> Result<ToolText, TaskExit> {
        let delegated_tasks = match delegation::parse_tasks(call) {
            Ok(tasks) => tasks,
            Err(error) => return Ok(Err(error)),
        };
        let context =
            &AgentContext { setup: &self.context.setup.for_sub_agents(), ..*self.context };
        let runs = delegated_tasks.into_iter().enumerate().map(|(index, delegated)| {
            // The future is boxed because sessions are recursive.
            run_sub_agent(context, delegated, format!("{call_key}/{index}")).boxed_local()
        });
        let (results, logs): (Vec<_>, Vec<_>) = join_all(runs).await.into_iter().unzip();
        for log in logs {
            merge_task_log(&mut self.task_log.borrow_mut(), log);
        }
        let mut answers = Vec::new();
        for result in results {
            let answer = catch_permanent_failure(result)?;
            answers.push(answer.unwrap_or_else(|failure| Err(failure.cause)));
        }
        // Which sub-agent reached the cost limit depends on timing, so the model must not be told.
        // The record fails instead.
        self.check_cost_limit()?;
        Ok(Ok(delegation::format_answers(answers)))
    }
}

/// A sub-agent's answer, or the reason why it has none.
type SubAgentAnswer = Result<String, String>;

/// Runs one sub-agent. Its log is returned even with a `TaskExit`.
async fn run_sub_agent<S: SlotProvider>(
    context: &AgentContext<'_, S>,
    delegated: DelegatedTask,
    sample_prefix: String,
) -> (Result<SubAgentAnswer, TaskExit>, TaskLog) {
    let prompt = TurnPrompt::new(CallPurpose::Turn, &delegated.task);
    let mut messages = vec![prompt.to_message()];
    let session = AgentSession::new(context, None, sample_prefix, prompt);
    let max_turns = delegated.max_iterations.min(context.agent.spec.max_iterations);
    let status = session.run_turns(max_turns, &mut messages).await;
    (status.map(|status| status.into_answer(max_turns)), session.task_log.take())
}

impl<S: SlotProvider> AgentHost for AgentSession<'_, S> {
    type Exit = TaskExit;

    async fn call_model(&self, request: &ChatRequest<'_>) -> Result<ModelAnswer, TaskExit> {
        let AgentContext { task, agent, setup, spent, attempt } = *self.context;
        self.check_cost_limit()?;
        let turn_index = self.turn_count.get();
        self.turn_count.set(turn_index + 1);
        let TurnPrompt { purpose, prompt, context } =
            self.next_prompt.take().unwrap_or_else(|| TurnPrompt::new(CallPurpose::Turn, ""));
        let call = ModelCall {
            sample_key: format!("{}/{turn_index}", self.sample_prefix),
            chat: Some(AgentChat { request, mask: &agent.resources.toolbox.mask }),
            context,
            version_1_context: setup.version_1_context.clone(),
            purpose,
            ..task.new_model_call(prompt, attempt)
        };
        let mut turn_log = TaskLog::default();
        let answer = task.call_model(call, &mut turn_log).await;
        if let Some(id) = turn_log.calls.last() {
            self.last_turn_key.set(id.key);
        }
        if let Ok(answer) = &answer
            && agent.spec.max_cost.is_some()
        {
            match online_cost(&task.llm.model, answer.usage) {
                Some(cost) => spent.set(spent.get() + cost),
                None => turn_log.notes.warnings.push(UNCOUNTED_TURN_WARNING.into()),
            }
        }
        merge_task_log(&mut self.task_log.borrow_mut(), turn_log);
        answer
    }

    async fn run_tools(&self, calls: &[ToolCall]) -> Result<Vec<ToolResult>, TaskExit> {
        let mut results = Vec::new();
        for (index, call) in calls.iter().enumerate() {
            results.push(self.answer_tool_call(index, call).await?);
        }
        Ok(results)
    }

    fn is_done(&self) -> bool {
        self.output.borrow().is_some()
    }
}

/// Adds the calls, the files read and the new warnings of `part` to `log`.
pub(super) fn merge_task_log(log: &mut TaskLog, part: TaskLog) {
    log.calls.extend(part.calls);
    log.notes.files_read.extend(part.notes.files_read);
    for warning in part.notes.warnings {
        log.warn_once(warning);
    }
}
