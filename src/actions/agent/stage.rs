//! Where an agent action's turns and tools take place: each comes from the store if it is there.

use std::cell::{Cell, RefCell};

use anyhow::{Result, ensure};
use futures::FutureExt;
use futures::future::join_all;
use serde::Deserialize;

use super::briefing::{Briefing, DELEGATE, OUTPUT};
use super::{Crew, absorb};
use crate::actions::journal::{Inquiry, Note, Purpose};
use crate::actions::llm::{Task, inquiry, unless_refused};
use crate::actions::{Exit, Trail};
use crate::agent::delegation::{self, Errand};
use crate::agent::{Brief, Ending, Front, arguments, converse};
use crate::digest::{Digest, Hasher};
use crate::plan::{Agent, Reply};
use crate::record::{CallId, Failure};
use crate::vendors::{Answer, Finish, Message, Slots, Talk, ToolCall, ToolResult, Usd};

/// What the model is told before a turn, as traces show it.
pub(super) struct Line {
    pub(super) purpose: Purpose,
    pub(super) prompt: String,
    pub(super) context: String,
}

impl Line {
    pub(super) fn of(purpose: Purpose, prompt: &str) -> Self {
        Self { purpose, prompt: prompt.into(), context: String::new() }
    }

    pub(super) fn message(&self) -> Message {
        opening_message(&self.prompt, &self.context)
    }
}

pub(in crate::actions) fn opening_message(prompt: &str, context: &str) -> Message {
    Message::User(match context {
        "" => prompt.to_owned(),
        context => format!("{prompt}\n\n<record>\n{context}\n</record>"),
    })
}

pub(super) struct Scene<'a, S> {
    pub(super) task: &'a Task<'a, S>,
    pub(super) agent: &'a Agent,
    pub(super) crew: &'a Crew,
    pub(super) briefing: &'a Briefing,
    pub(super) spent: &'a Cell<Usd>,
    pub(super) attempt: u32,
}

pub(super) struct Stage<'a, S> {
    scene: &'a Scene<'a, S>,
    /// `None` for a sub-agent, which answers in words.
    wanted: Option<&'a Reply>,
    /// Tells it from the task's other stages.
    place: String,
    line: Cell<Option<Line>>,
    /// The key of its latest turn.
    turn: Cell<Digest>,
    pub(super) turns: Cell<u32>,
    pub(super) output: RefCell<Option<String>>,
    pub(super) trail: RefCell<Trail>,
}

impl<'a, S: Slots> Stage<'a, S> {
    pub(super) fn new(
        scene: &'a Scene<'a, S>,
        wanted: Option<&'a Reply>,
        place: String,
        line: Line,
    ) -> Self {
        let (turn, turns, output, trail) = Default::default();
        Self { scene, wanted, place, line: Some(line).into(), turn, turns, output, trail }
    }

    pub(super) async fn play(
        &self,
        most_turns: u32,
        messages: &mut Vec<Message>,
    ) -> Result<Ending, Exit> {
        let Scene { agent, briefing, .. } = self.scene;
        let brief = Brief {
            system: &briefing.system,
            tools: &briefing.tools,
            thinks: agent.thinks,
            search: agent.search.as_ref(),
            streams: false,
            context_window: briefing.context_window,
            is_one_task: true,
            max_iterations: most_turns,
        };
        converse(self, &brief, messages).await
    }

    fn afford(&self) -> Result<(), Failure> {
        let Scene { agent, spent, .. } = self.scene;
        match agent.max_cost.filter(|most| spent.get() >= *most) {
            Some(most) => {
                Err(Failure::new(format!("the agent has no valid output after spending {most}"))
                    .hint("raise `agent.max_cost`, and the next run goes on from there"))
            }
            None => Ok(()),
        }
    }

    /// Whether it meets the schema is for the action's checks to say.
    fn take_output(&self, call: &ToolCall, wanted: &Reply) -> Result<()> {
        #[derive(Deserialize)]
        struct Plain {
            content: String,
        }
        ensure!(!self.is_done(), "only the first call of `{OUTPUT}` counts");
        self.output.replace(Some(match wanted {
            Reply::Text { .. } => arguments::<Plain>(call)?.content,
            Reply::Json { .. } => call.arguments.clone(),
        }));
        Ok(())
    }

    async fn result(&self, index: usize, call: &ToolCall) -> Result<ToolResult, Exit> {
        let Scene { task, agent, crew, briefing, .. } = self.scene;
        let journal = &task.performer.journal;
        let saying = |text, is_error| ToolResult {
            id: call.id.clone(),
            name: call.name.clone(),
            text,
            is_error,
        };
        let output = self.wanted.filter(|_| call.name == OUTPUT);
        let refusal = match output.map(|wanted| self.take_output(call, wanted)) {
            Some(Ok(())) => return Ok(saying("Received.".into(), false)),
            refused => refused.and_then(Result::err),
        };
        let mut key = Hasher::new();
        key.part(briefing.key).part(self.turn.get()).part(index.to_string());
        let id = CallId {
            owner: task.job.row,
            key: key.part(&call.name).part(&call.arguments).finish(),
        };
        let delegates = call.name == DELEGATE && self.wanted.is_some();
        let mut stored = journal.log.history(id, task.job.redo)?.answer;
        let watched_path = self.scene.watched_path(call);
        if let Some((path, answer)) = watched_path.as_ref().zip(stored.as_ref())
            && answer.finish == Finish::Complete
            && !self.scene.reads_the_same(call, path, &answer.text).await
        {
            stored = None;
        }
        let is_new = stored.is_none();
        let (result, _voucher) = match (stored, refusal) {
            (Some(Answer { text, finish, .. }), _) => {
                let is_error = finish != Finish::Complete;
                if delegates && !is_error {
                    // The sub-agents' calls belong to the task's trail and its cost.
                    self.delegate(call, id.key).await?.ok();
                }
                (saying(text, is_error), None)
            }
            (None, Some(error)) => (saying(format!("{error:#}"), true), None),
            (None, None) => {
                journal.may_work()?;
                match delegates {
                    true => (crew.guarded(call, self.delegate(call, id.key)).await?, None),
                    false => {
                        task.use_tool((agent, crew), (briefing.key, id.key), call, &self.trail)
                            .await?
                    }
                }
            }
        };
        self.trail.borrow_mut().calls.push(id);
        if let Some(path) = watched_path.filter(|_| !result.is_error) {
            self.trail.borrow_mut().notes.files_read.push(self.scene.look(&path));
        }
        if is_new {
            let ToolResult { name, text, is_error, .. } = &result;
            let (purpose, arguments) = (Purpose::Tool, &call.arguments);
            journal
                .note(task.action, id, Note { purpose, name, arguments, text, is_error: *is_error })
                .await?;
        }
        Ok(result)
    }

    async fn delegate(&self, call: &ToolCall, key: Digest) -> Result<Result<String>, Exit> {
        let errands = match delegation::errands(call) {
            Ok(errands) => errands,
            Err(error) => return Ok(Err(error)),
        };
        let scene = &Scene { briefing: &self.scene.briefing.for_sub_agents(), ..*self.scene };
        let runs =
            errands.into_iter().enumerate().map(|(index, Errand { task, max_iterations })| {
                let line = Line::of(Purpose::Turn, &task);
                let run = async move {
                    let mut messages = vec![line.message()];
                    let stage = Stage::new(scene, None, format!("{key}/{index}"), line);
                    let most = max_iterations.min(scene.agent.max_iterations);
                    let ending = stage.play(most, &mut messages).await;
                    (ending.map(|ending| ending.answer(most)), stage.trail.take())
                };
                run.boxed_local()
            });
        let (endings, trails): (Vec<_>, Vec<_>) = join_all(runs).await.into_iter().unzip();
        trails.into_iter().for_each(|trail| absorb(&mut self.trail.borrow_mut(), trail));
        let answers = endings
            .into_iter()
            .map(|ending| Ok(unless_refused(ending)?.unwrap_or_else(|failure| Err(failure.cause))));
        let answers = answers.collect::<Result<Vec<_>, Exit>>()?;
        // Which of them met the limit is a matter of timing, so no report may tell.
        self.afford()?;
        Ok(Ok(delegation::report(answers)))
    }
}

impl<S: Slots> Front for Stage<'_, S> {
    type Exit = Exit;

    async fn ask(&self, talk: &Talk<'_>) -> Result<Answer, Exit> {
        let Scene { task, agent, crew, spent, attempt, .. } = *self.scene;
        self.afford()?;
        let number = self.turns.replace(self.turns.get() + 1);
        let Line { purpose, prompt, context } =
            self.line.take().unwrap_or_else(|| Line::of(Purpose::Turn, ""));
        let inquiry = Inquiry {
            sample: format!("{}/{number}", self.place),
            talk: Some((talk, &crew.toolbox.mask)),
            context,
            version_1_context: self.scene.briefing.version_1_context.clone(),
            purpose,
            ..inquiry(task, prompt, attempt)
        };
        let mut trail = Trail::default();
        let answer = task.performer.journal.ask(inquiry, task.slots, &mut trail).await;
        trail.calls.iter().for_each(|call| self.turn.set(call.key));
        if let (Ok(answer), Some(_)) = (&answer, agent.max_cost) {
            match task.llm.model.charge(answer.usage, false) {
                Some(cost) => spent.set(spent.get() + cost),
                None => trail
                    .notes
                    .warnings
                    .push("`max_cost` cannot count a turn with no token counts".into()),
            }
        }
        absorb(&mut self.trail.borrow_mut(), trail);
        answer
    }

    async fn run(&self, calls: &[ToolCall]) -> Result<Vec<ToolResult>, Exit> {
        let mut results = Vec::new();
        for (index, call) in calls.iter().enumerate() {
            results.push(self.result(index, call).await?);
        }
        Ok(results)
    }

    fn is_done(&self) -> bool {
        self.output.borrow().is_some()
    }
}
