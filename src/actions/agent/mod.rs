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

use self::briefing::{Briefing, OUTPUT};
pub(super) use self::stage::opening_message;
use self::stage::{Line, Stage};
use super::journal::Purpose;
use super::llm::Dialogue;
use super::reply::Flaw;
use super::{Exit, Trail};
use crate::agent::{Ending, Library, Mask, ReadScope, Toolbox};
use crate::context::ProjectContext;
use crate::home::{Home, Role};
use crate::plan::{Action, Agent, Checks, Plan};
use crate::pyjson;
use crate::record::Failure;
use crate::vendors::{Answer, Finish, Message, Slots, Turn, Usage, Usd};
use crate::watch::ProjectFiles;

const REMINDER: &str =
    "Only a call of `output` counts as your answer. Call it now, or go on working.";
const MASKED: &str = "its prompt or its record holds a key, which the model saw as `[masked]`";

/// What the records of one agent action share.
pub(super) struct Crew {
    toolbox: Toolbox,
    /// The workflow, whose memory it may be given.
    workflow: String,
    files: ProjectFiles,
    /// Bounds whole records, since tools take no slot.
    seats: Option<Arc<Semaphore>>,
}

/// One record's conversation, which goes on if its output will not do.
pub(super) struct Conversation {
    briefing: Briefing,
    messages: Vec<Message>,
    turns: u32,
    /// With what its sub-agents spent, and what earlier runs did.
    spent: Cell<Usd>,
}

impl Crew {
    /// By action. A sandbox run has none.
    pub(super) fn all(context: &ProjectContext, plan: &Plan) -> Result<Vec<Option<Self>>> {
        if plan.sandbox.is_some() || plan.actions.iter().all(|action| action.agent().is_none()) {
            return Ok(Vec::new());
        }
        let home = Home::of_user();
        let mask = Arc::new(Mask::new(&home, context.location())?);
        let enabled_skills = home.config()?.enabled_skills;
        // All that work alone share the project's files, whichever action they are of.
        let only_seat = Arc::new(Semaphore::new(1));
        let crew = |action: &Action, agent: &Agent| Self {
            toolbox: Toolbox {
                location: context.location().with_workflows_dir(None),
                commands: Arc::new(context.clone()),
                home: home.clone(),
                mask: mask.clone(),
                actor: format!("action {}/{}", plan.name, action.name),
                role: Role::Developer,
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
            workflow: plan.name.clone(),
            files: ProjectFiles::of(plan),
            seats: match agent.works_alone {
                true => Some(only_seat.clone()),
                false => action.record_concurrency.map(|count| Semaphore::new(count).into()),
            },
        };
        Ok(plan.actions.iter().map(|action| Some(crew(action, action.agent()?))).collect())
    }

    pub(super) async fn seat(&self) -> Option<SemaphorePermit<'_>> {
        self.seats.as_deref()?.acquire().await.ok()
    }
}

impl<S: Slots> Dialogue<'_, S> {
    /// Starts the conversation, or goes on with it. `prompt` is `first`, or the feedback on an
    /// output. The answer's text is what `output` was given.
    pub(super) async fn converse(
        &mut self,
        (agent, crew): (&Agent, &Crew),
        first: &str,
        prompt: &str,
    ) -> Result<Answer, Exit> {
        let (task, mask) = (self.task, &crew.toolbox.mask);
        let (conversation, mut line) = match &mut self.conversation {
            Some(conversation) => {
                let feedback = mask.apply(prompt.strip_prefix(first).unwrap_or(prompt));
                let line = conversation.refuse(feedback.trim());
                (conversation, line)
            }
            unstarted => {
                let context = Some(&task.job.view.context)
                    .filter(|context| task.action.scope.sends_context && !context.is_empty());
                let context = context.map(pyjson::spaced).unwrap_or_default();
                let mut line = Line { purpose: Purpose::Main, prompt: first.into(), context };
                let mut briefing =
                    task.briefing((agent, crew), &self.wanted, &line, self.trail).await?;
                if let Some(masked) = briefing.masked.take() {
                    [line.prompt, line.context] = masked;
                    self.trail.notes.warnings.push(MASKED.into());
                }
                let (messages, spent) = (vec![line.message()], Cell::default());
                (
                    unstarted.insert(Conversation { briefing, messages, turns: 0, spent }.into()),
                    line,
                )
            }
        };
        let Conversation { briefing, messages, turns, spent } = &mut **conversation;
        let mut reminds = asks_again(&task.action.checks);
        let (text, finish) = loop {
            let place = format!("{}/{}/{turns}", task.job.guid, task.action.name);
            let scene = stage::Scene { task, agent, crew, briefing, spent, attempt: self.attempts };
            let stage = Stage::new(&scene, Some(&self.wanted), place, line);
            let ending = stage.play(agent.max_iterations - *turns, messages).await;
            *turns += stage.turns.get();
            let output = stage.output.take();
            absorb(self.trail, stage.trail.take());
            match ending? {
                Ending::Done => break (output.unwrap_or_default(), Finish::Complete),
                Ending::CutOff if *turns < agent.max_iterations => {
                    break (String::new(), Finish::CutOff);
                }
                Ending::Answered(_) if reminds && *turns < agent.max_iterations => {
                    (reminds, line) = (false, Line::of(Purpose::Repair, REMINDER));
                    messages.push(line.message());
                }
                ending => return Err(failure(ending, agent).into()),
            }
        };
        Ok(Answer { text, finish, usage: Usage::default(), retries: 0, latency_ms: None })
    }
}

impl Conversation {
    /// Tells the model why its output will not do: as that call's error, if it made one.
    fn refuse(&mut self, feedback: &str) -> Line {
        let feedback = if feedback.is_empty() { "That output fails its checks." } else { feedback };
        let text = format!("{feedback}\n\nGive your reply by calling `{OUTPUT}`.");
        let line = Line::of(Purpose::Repair, &text);
        let results = match self.messages.last_mut() {
            Some(Message::Results(results)) => &mut results[..],
            _ => &mut [],
        };
        match results.iter_mut().find(|result| result.name == OUTPUT && !result.is_error) {
            Some(result) => (result.text, result.is_error) = (text, true),
            // The turn that was cut off is left out, and some vendors need one here.
            None => self.messages.extend([
                Message::Model(Turn { text: "[cut off]".into(), ..Turn::default() }),
                line.message(),
            ]),
        }
        line
    }
}

/// An agent with `memory` is told to keep notes in its workflow's memory, so it may write there.
fn write_paths(plan: &Plan, agent: &Agent) -> Vec<String> {
    let memory = Library::memory_file(&plan.name).filter(|_| agent.memory);
    agent.write_paths.iter().cloned().chain(memory).collect()
}

fn asks_again(Checks { reprompt, expect }: &Checks) -> bool {
    reprompt.as_ref().is_some_and(|policy| policy.attempts > 1)
        || expect.iter().flat_map(|it| &it.repair).any(|repair| repair.iterations > 1)
}

fn absorb(trail: &mut Trail, part: Trail) {
    trail.calls.extend(part.calls);
    trail.notes.files_read.extend(part.notes.files_read);
    for warning in part.notes.warnings {
        if !trail.notes.warnings.contains(&warning) {
            trail.notes.warnings.push(warning);
        }
    }
}

fn failure(ending: Ending, agent: &Agent) -> Failure {
    match ending {
        Ending::Answered(text) => Failure::new("the agent ended without calling `output`")
            .detail(format!("it said {:?}", crate::text::clipped(&text, 200)))
            .hint("use a model that is good at calling tools"),
        Ending::Refused(why) => Failure::new("the model refused").detail(why),
        Ending::CutOff => Flaw::CutOff.failure(),
        Ending::TooLong => Failure::new("the conversation does not fit the model's context window")
            .hint("observe fewer fields, or use a model with a larger one"),
        Ending::Done | Ending::OutOfTurns => Failure::new(format!(
            "the agent has no valid output after {} turns",
            agent.max_iterations
        ))
        .hint("raise `agent.max_iterations`, and the next run goes on from there"),
    }
}
