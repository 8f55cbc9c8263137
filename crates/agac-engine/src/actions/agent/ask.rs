//! Gets one reply from an agent: starts or continues its conversation, and runs turns until the
//! model calls the `output` tool.

use agac_agent::ConversationStatus;
use agac_base::pyjson;
use agac_base::text::truncate_chars;
use agac_llm::{FinishReason, ModelAnswer, SlotProvider, TokenUsage};
use agac_store::record::RecordFailure;
use agac_store::sqlite::CallPurpose;
use agac_workflow::plan::{AgentSpec, Checks};

use super::conversation::AgentConversation;
use super::resources::ActionAgent;
use super::session::{AgentContext, AgentSession, merge_task_log};
use super::turn_prompt::TurnPrompt;
use crate::actions::llm::ReplyLoop;
use crate::actions::reply::ReplyParseError;
use crate::actions::task::TaskExit;

const OUTPUT_REMINDER: &str =
    "Only a call of `output` counts as your answer. Call it now, or go on working.";
const KEY_MASKED_WARNING: &str =
    "its prompt or its record holds a key, which the model saw as `[masked]`";
/// The most characters that a failure quotes from a model that answered without calling `output`.
const MAX_QUOTED_ANSWER_CHARS: usize = 200;

impl<S: SlotProvider> ReplyLoop<'_, S> {
    /// Starts the conversation with `first_prompt`, or continues it with the feedback that `prompt`
    /// adds to `first_prompt`. The answer's text is what the model gave to `output`.
    pub(in crate::actions) async fn ask_agent(
        &mut self,
        agent: ActionAgent<'_>,
        first_prompt: &str,
        prompt: &str,
    ) -> Result<ModelAnswer, TaskExit> {
        let (mut conversation, next_prompt) = match self.conversation.take() {
            Some(mut conversation) => {
                let feedback = prompt.strip_prefix(first_prompt).unwrap_or(prompt);
                let feedback = agent.resources.toolbox.mask.apply(feedback);
                let next_prompt = conversation.reject_output(feedback.trim());
                (conversation, next_prompt)
            }
            None => self.start_conversation(agent, first_prompt).await?,
        };
        let answer = self.run_until_output(agent, &mut conversation, next_prompt).await;
        self.conversation = Some(conversation);
        answer
    }

    /// Returns a new conversation, and the prompt of its first turn.
    async fn start_conversation(
        &mut self,
        agent: ActionAgent<'_>,
        prompt: &str,
    ) -> Result<(Box<AgentConversation>, TurnPrompt), TaskExit> {
        let task = self.task;
        let mut opening = TurnPrompt::new(CallPurpose::Main, prompt);
        let observed = &task.request.view.context;
        if task.action.scope.sends_context && !observed.is_empty() {
            opening.context = pyjson::to_spaced_json(observed);
        }
        let mut setup =
            task.load_or_create_setup(agent, &self.reply_format, &opening, self.task_log).await?;
        if let Some([masked_prompt, masked_context]) = setup.masked_opening.take() {
            opening.prompt = masked_prompt;
            opening.context = masked_context;
            self.task_log.notes.warnings.push(KEY_MASKED_WARNING.into());
        }
        Ok((Box::new(AgentConversation::new(setup, &opening)), opening))
    }

    /// Runs turns until the model calls `output` or is cut off. A model that answers in plain text
    /// is reminded once to call `output`, if the action's checks allow more than one attempt.
    async fn run_until_output(
        &mut self,
        agent: ActionAgent<'_>,
        conversation: &mut AgentConversation,
        mut next_prompt: TurnPrompt,
    ) -> Result<ModelAnswer, TaskExit> {
        let task = self.task;
        let AgentConversation { setup, messages, turn_count, spent } = conversation;
        let context = AgentContext { task, agent, setup, spent, attempt: self.attempts };
        let max_turns = agent.spec.max_iterations;
        let mut may_remind = allows_another_attempt(&task.action.checks);
        let (text, finish) = loop {
            let sample_prefix = format!("{}/{}/{turn_count}", task.request.guid, task.action.name);
            let session =
                AgentSession::new(&context, Some(&self.reply_format), sample_prefix, next_prompt);
            let status = session.run_turns(max_turns - *turn_count, messages).await;
            *turn_count += session.turn_count.get();
            let output = session.output.take();
            merge_task_log(self.task_log, session.task_log.take());

            let has_turns_left = *turn_count < max_turns;
            match status? {
                ConversationStatus::Done => {
                    break (output.unwrap_or_default(), FinishReason::Complete);
                }
                ConversationStatus::CutOff if has_turns_left => {
                    break (String::new(), FinishReason::CutOff);
                }
                ConversationStatus::Answered(_) if may_remind && has_turns_left => {
                    may_remind = false;
                    next_prompt = TurnPrompt::new(CallPurpose::Repair, OUTPUT_REMINDER);
                    messages.push(next_prompt.to_message());
                }
                status => return Err(conversation_failure(status, agent.spec).into()),
            }
        };
        Ok(ModelAnswer { text, finish, usage: TokenUsage::default(), retries: 0, latency_ms: None })
    }
}

fn allows_another_attempt(Checks { reprompt, expect }: &Checks) -> bool {
    let repair = expect.as_ref().and_then(|expect| expect.repair.as_ref());
    reprompt.as_ref().is_some_and(|policy| policy.max_attempts > 1)
        || repair.is_some_and(|repair| repair.max_iterations > 1)
}

/// Returns the record's failure for a conversation that ended without a usable output.
fn conversation_failure(status: ConversationStatus, spec: &AgentSpec) -> RecordFailure {
    match status {
        ConversationStatus::Answered(text) => {
            RecordFailure::new("the agent ended without calling `output`")
                .detail(format!("it said {:?}", truncate_chars(&text, MAX_QUOTED_ANSWER_CHARS)))
                .hint("use a model that is good at calling tools")
        }
        ConversationStatus::Refused(reason) => {
            RecordFailure::new("the model refused").detail(reason)
        }
        ConversationStatus::CutOff => ReplyParseError::CutOff.to_failure(),
        ConversationStatus::TooLong => {
            RecordFailure::new("the conversation does not fit the model's context window")
                .hint("observe fewer fields, or use a model with a larger one")
        }
        ConversationStatus::Done | ConversationStatus::OutOfTurns => {
            let turns = spec.max_iterations;
            RecordFailure::new(format!("the agent has no valid output after {turns} turns"))
                .hint("raise `agent.max_iterations`, and the next run goes on from there")
        }
    }
}
