//! `agac-provider`: no model at all, but values that fit the schema.

mod pattern;
mod value;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

pub(crate) use self::pattern::matching;
pub(crate) use self::value::draw;
use super::call::{Answer, Fault, Finish, Format, Halt, Question, Usage};
use super::talk::{Talk, ToolCall, ToolSpec, Turn};

/// Keywords such as `not` and `if` are met by drawing again.
const DRAWS: usize = 64;

/// What the fake vendor does with a request.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Played {
    pub(crate) text: String,
    pub(crate) end: End,
    pub(crate) retries: u32,
    pub(crate) delay_ms: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum End {
    Complete,
    CutOff,
    Refused,
    Rejected(String),
    Exhausted(String),
    /// A rate limit that never lifts.
    Throttled,
}

impl Played {
    pub(crate) fn saying(text: String) -> Self {
        Self { text, end: End::Complete, retries: 0, delay_ms: 0 }
    }
}

/// The request carries its own reply, because the compiled schema is at hand only while the
/// request is made.
#[derive(Serialize, Deserialize)]
struct Body<T> {
    prompt: T,
    context: T,
    played: Played,
}

pub(super) fn body(question: &Question) -> String {
    let Question { prompt, context, played, .. } = *question;
    let played = played.cloned().unwrap_or_else(|| Played::saying(invent(question)));
    serde_json::to_string(&Body { prompt, context, played }).expect("every key is a string")
}

fn invent(question: &Question) -> String {
    let mut random = fastrand::Rng::with_seed(question.seed());
    match question.format {
        Format::Text => value::label("reply", &mut random),
        Format::Json(None) => json!({"reply": value::label("reply", &mut random)}).to_string(),
        Format::Json(Some(schema)) => {
            let fits = |value: &_| schema.check(value).is_empty();
            value::invent(schema.whole(), &mut random, DRAWS, fits).to_string()
        }
    }
}

/// Calls the tool named `output` if there is one, and otherwise answers in words.
pub(super) fn talk_body(talk: &Talk) -> String {
    let context = &serde_json::to_string(talk.messages).expect("every key is a string");
    let question = Question { context, ..Question::plain(talk.system, Format::Text) };
    let mut random = fastrand::Rng::with_seed(question.seed());
    let mut turn = Turn::default();
    match talk.tools.iter().find(|tool| tool.name == "output") {
        Some(ToolSpec { name, parameters, .. }) => {
            let validator = jsonschema::options().should_validate_formats(true).build(parameters);
            let fits = |value: &_| validator.iter().all(|it| it.is_valid(value));
            let arguments = value::invent(parameters, &mut random, DRAWS, fits).to_string();
            let id = format!("fake{:05}", talk.messages.len());
            turn.calls.push(ToolCall { id, name: name.clone(), arguments });
        }
        None => turn.text = value::label("reply", &mut random),
    }
    body(&Question { played: Some(&Played::saying(turn.to_json())), ..question })
}

/// Takes the time that it is told to.
pub(super) async fn answer(body: &str) -> Result<Answer, Fault> {
    let played = read(body)?;
    if played.delay_ms > 0 {
        tokio::time::sleep(Duration::from_millis(played.delay_ms)).await;
    }
    act_out(played)
}

pub(super) fn answer_at_once(body: &str) -> Result<Answer, Fault> {
    act_out(read(body)?)
}

fn read(body: &str) -> Result<Played, Fault> {
    let body: Body<serde::de::IgnoredAny> =
        serde_json::from_str(body).map_err(|error| Fault::Rejected(error.to_string()))?;
    Ok(body.played)
}

fn act_out(Played { text, end, retries, .. }: Played) -> Result<Answer, Fault> {
    let finish = match end {
        End::Complete => Finish::Complete,
        End::CutOff => Finish::CutOff,
        End::Refused => Finish::Refused("fake fault: a refusal".into()),
        End::Rejected(reason) => return Err(Fault::Rejected(reason)),
        End::Exhausted(reason) => return Err(Fault::Exhausted(reason)),
        End::Throttled => {
            let hint = "give the scenario's `errors` a `heal_on_attempt`, or a lower `rate`";
            return Err(Fault::Halt(Halt::quota("fake fault: a rate limit never lifts", hint)));
        }
    };
    Ok(Answer { text, finish, usage: Usage::default(), retries, latency_ms: None })
}
