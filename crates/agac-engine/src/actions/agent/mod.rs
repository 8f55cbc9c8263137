//! An agent action: a model action whose reply is the call of `output` that ends a conversation.
//!
//! The briefing, each turn and each tool's result are stored. A task that starts over therefore
//! gets as far as it had come, with no call and no command.

mod briefing;
mod reads;
mod stage;
mod tools;

use std::cell::Cell;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

use self::briefing::{AgentBriefing, OUTPUT_TOOL};
pub(super) use self::stage::opening_message;
use self::stage::{AgentSession, TurnPrompt};
use super::journal::CallPurpose;
use super::llm::ReplyLoop;
use super::reply::ReplyParseError;
use super::{TaskExit, TaskLog};
use crate::context::ProjectContext;
use agac_agent::user_settings::{UserRole, UserSettings};
use agac_agent::{AgentLibrary, ConversationStatus, ReadScope, SecretMask, Toolbox};
use agac_base::pyjson;
use agac_llm::{ChatMessage, FinishReason, ModelAnswer, ModelTurn, SlotProvider, TokenUsage, Usd};
use agac_store::record::RecordFailure;
use agac_store::watch::ProjectFiles;
use agac_workflow::plan::{Action, AgentSpec, Checks, Plan};

const OUTPUT_REMINDER: &str =
    "Only a call of `output` counts as your answer. Call it now, or go on working.";
const KEY_MASKED_WARNING: &str =
    "its prompt or its record holds a key, which the model saw as `[masked]`";

/// What the records of one agent action share.
pub(super) struct AgentResources {
    toolbox: Toolbox,
    /// The workflow, whose memory it may be given.
    workflow_name: String,
    files: ProjectFiles,
    /// Bounds whole records, since tools take no slot.
    record_permits: Option<Arc<Semaphore>>,
}

/// One record's conversation, which goes on if its output will not do.
pub(super) struct AgentConversation {
    briefing: AgentBriefing,
    messages: Vec<ChatMessage>,
    turn_count: u32,
    /// With what its sub-agents spent, and what earlier runs did.
    spent: Cell<Usd>,
}

impl AgentResources {
    /// By action. A sandbox run has none.
    pub(super) fn for_all_actions(
        context: &ProjectContext,
        plan: &Plan,
    ) -> Result<Vec<Option<Self>>> {
        if plan.sandbox.is_some() || plan.actions.iter().all(|action| action.agent().is_none()) {
            return Ok(Vec::new());
        }
        let home = UserSettings::for_current_user();
        let mask = Arc::new(SecretMask::new(&home, context.location())?);
        let enabled_skills = home.config()?.enabled_skills;
        // All that work alone share the project's files, whichever action they are of.
        let only_seat = Arc::new(Semaphore::new(1));
        let crew = |action: &Action, agent: &AgentSpec| Self {
            toolbox: Toolbox {
                location: context.location().with_workflows_dir(None),
                commands: Arc::new(context.clone()),
                user_settings: home.clone(),
                mask: mask.clone(),
                actor: format!("action {}/{}", plan.name, action.name),
                role: UserRole::Developer,
                safe_mode: agent.safe_mode,
                tools: agent.tool_names().cloned().collect(),
                skills: agent.skills.clone(),
                bash_policy: agent.bash_policy.clone(),
                read_scope: Some(Arc::new(ReadScope::new(
                    plan,
                    agent,
                    &action.scope.withheld,
                    &enabled_skills,
                ))),
                write_paths: write_paths(plan, agent),
                // Not the run's: a command that has begun is seen through and stored.
                stop: CancellationToken::new(),
            },
            workflow_name: plan.name.clone(),
            files: ProjectFiles::from_plan(plan),
            record_permits: match agent.is_sequential {
                true => Some(only_seat.clone()),
                false => action.record_concurrency.map(|count| Semaphore::new(count).into()),
            },
        };
        Ok(plan.actions.iter().map(|action| Some(crew(action, action.agent()?))).collect())
    }

    pub(super) async fn acquire_record_permit(&self) -> Option<SemaphorePermit<'_>> {
        self.record_permits.as_deref()?.acquire().await.ok()
    }
}

impl<S: SlotProvider> ReplyLoop<'_, S> {
    /// Starts the conversation, or goes on with it. `prompt` is `first`, or the feedback on an
    /// output. The answer's text is what `output` was given.
    pub(super) async fn ask_agent(
        &mut self,
        (agent, crew): (&AgentSpec, &AgentResources),
        first: &str,
        prompt: &str,
    ) -> Result<ModelAnswer, TaskExit> {
        let (task, mask) = (self.task, &crew.toolbox.mask);
        let (conversation, mut line) = match &mut self.conversation {
            Some(conversation) => {
                let feedback = mask.apply(prompt.strip_prefix(first).unwrap_or(prompt));
                let line = conversation.reject_output(feedback.trim());
                (conversation, line)
            }
            unstarted => {
                let context = Some(&task.job.view.context)
                    .filter(|context| task.action.scope.sends_context && !context.is_empty());
                let context = context.map(pyjson::to_spaced_json).unwrap_or_default();
                let mut line =
                    TurnPrompt { purpose: CallPurpose::Main, prompt: first.into(), context };
                let mut briefing = task
                    .load_or_create_briefing(
                        (agent, crew),
                        &self.reply_format,
                        &line,
                        self.task_log,
                    )
                    .await?;
                if let Some(masked) = briefing.masked_opening.take() {
                    [line.prompt, line.context] = masked;
                    self.task_log.notes.warnings.push(KEY_MASKED_WARNING.into());
                }
                let (messages, spent) = (vec![line.to_message()], Cell::default());
                (
                    unstarted.insert(
                        AgentConversation { briefing, messages, turn_count: 0, spent }.into(),
                    ),
                    line,
                )
            }
        };
        let AgentConversation { briefing, messages, turn_count: turns, spent } =
            &mut **conversation;
        let mut reminds = allows_another_attempt(&task.action.checks);
        let (text, finish) = loop {
            let place = format!("{}/{}/{turns}", task.job.guid, task.action.name);
            let scene = stage::AgentContext {
                task,
                agent,
                resources: crew,
                briefing,
                spent,
                attempt: self.attempts,
            };
            let stage = AgentSession::new(&scene, Some(&self.reply_format), place, line);
            let ending = stage.run_turns(agent.max_iterations - *turns, messages).await;
            *turns += stage.turn_count.get();
            let output = stage.output.take();
            merge_task_log(self.task_log, stage.task_log.take());
            match ending? {
                ConversationStatus::Done => {
                    break (output.unwrap_or_default(), FinishReason::Complete);
                }
                ConversationStatus::CutOff if *turns < agent.max_iterations => {
                    break (String::new(), FinishReason::CutOff);
                }
                ConversationStatus::Answered(_) if reminds && *turns < agent.max_iterations => {
                    (reminds, line) =
                        (false, TurnPrompt::new(CallPurpose::Repair, OUTPUT_REMINDER));
                    messages.push(line.to_message());
                }
                ending => return Err(conversation_failure(ending, agent).into()),
            }
        };
        Ok(ModelAnswer { text, finish, usage: TokenUsage::default(), retries: 0, latency_ms: None })
    }
}

impl AgentConversation {
    /// Tells the model why its output will not do: as that call's error, if it made one.
    fn reject_output(&mut self, feedback: &str) -> TurnPrompt {
        let feedback = if feedback.is_empty() { "That output fails its checks." } else { feedback };
        let text = format!("{feedback}\n\nGive your reply by calling `{OUTPUT_TOOL}`.");
        let line = TurnPrompt::new(CallPurpose::Repair, &text);
        let results = match self.messages.last_mut() {
            Some(ChatMessage::ToolResults(results)) => &mut results[..],
            _ => &mut [],
        };
        match results.iter_mut().find(|result| result.name == OUTPUT_TOOL && !result.is_error) {
            Some(result) => (result.text, result.is_error) = (text, true),
            // The turn that was cut off is left out, and some vendors need one here.
            None => self.messages.extend([
                ChatMessage::Model(ModelTurn { text: "[cut off]".into(), ..ModelTurn::default() }),
                line.to_message(),
            ]),
        }
        line
    }
}

/// An agent with `memory` is told to keep notes in its workflow's memory, so it may write there.
fn write_paths(plan: &Plan, agent: &AgentSpec) -> Vec<String> {
    let memory = AgentLibrary::memory_file(&plan.name).filter(|_| agent.memory);
    agent.write_paths.iter().cloned().chain(memory).collect()
}

fn allows_another_attempt(Checks { reprompt, expect }: &Checks) -> bool {
    reprompt.as_ref().is_some_and(|policy| policy.max_attempts > 1)
        || expect.iter().flat_map(|it| &it.repair).any(|repair| repair.max_iterations > 1)
}

fn merge_task_log(trail: &mut TaskLog, part: TaskLog) {
    trail.calls.extend(part.calls);
    trail.notes.files_read.extend(part.notes.files_read);
    for warning in part.notes.warnings {
        if !trail.notes.warnings.contains(&warning) {
            trail.notes.warnings.push(warning);
        }
    }
}

fn conversation_failure(ending: ConversationStatus, agent: &AgentSpec) -> RecordFailure {
    match ending {
        ConversationStatus::Answered(text) => {
            RecordFailure::new("the agent ended without calling `output`")
                .detail(format!("it said {:?}", agac_base::text::truncate_chars(&text, 200)))
                .hint("use a model that is good at calling tools")
        }
        ConversationStatus::Refused(why) => RecordFailure::new("the model refused").detail(why),
        ConversationStatus::CutOff => ReplyParseError::CutOff.to_failure(),
        ConversationStatus::TooLong => {
            RecordFailure::new("the conversation does not fit the model's context window")
                .hint("observe fewer fields, or use a model with a larger one")
        }
        ConversationStatus::Done | ConversationStatus::OutOfTurns => RecordFailure::new(format!(
            "the agent has no valid output after {} turns",
            agent.max_iterations
        ))
        .hint("raise `agent.max_iterations`, and the next run goes on from there"),
    }
}
