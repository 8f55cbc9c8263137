//! `agac-provider`: no model at all, but values that fit the schema.

mod pattern;
mod value;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::pattern::generate_match;
pub use self::value::generate_value;
use super::call::{
    CallError, FatalError, FinishReason, ModelAnswer, ModelQuery, RequestedFormat, TokenUsage,
};
use super::talk::{ChatRequest, ModelTurn, ToolCall, ToolSpec};

/// Keywords such as `not` and `if` are met by drawing again.
const MAX_GENERATION_ATTEMPTS: usize = 64;

/// What the fake vendor does with a request.
#[derive(Clone, Serialize, Deserialize)]
pub struct MockReply {
    pub text: String,
    #[serde(rename = "end")]
    pub status: MockStatus,
    pub retries: u32,
    pub delay_ms: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum MockStatus {
    Complete,
    CutOff,
    Refused,
    Rejected(String),
    Exhausted(String),
    /// A rate limit that never lifts.
    Throttled,
}

impl MockReply {
    pub fn from_text(text: String) -> Self {
        Self { text, status: MockStatus::Complete, retries: 0, delay_ms: 0 }
    }
}

/// The request carries its own reply, because the compiled schema is at hand only while the
/// request is made.
#[derive(Serialize, Deserialize)]
struct FakeRequest<T> {
    prompt: T,
    context: T,
    #[serde(rename = "played")]
    mock_reply: MockReply,
}

pub(super) fn request_body(question: &ModelQuery) -> String {
    let ModelQuery { prompt, context, mock_reply: played, .. } = *question;
    let played = played.cloned().unwrap_or_else(|| MockReply::from_text(generate_reply(question)));
    serde_json::to_string(&FakeRequest { prompt, context, mock_reply: played })
        .expect("every key is a string")
}

fn generate_reply(question: &ModelQuery) -> String {
    let mut random = fastrand::Rng::with_seed(question.seed());
    match question.format {
        RequestedFormat::Text => value::fake_text("reply", &mut random),
        RequestedFormat::Json(None) => {
            json!({"reply": value::fake_text("reply", &mut random)}).to_string()
        }
        RequestedFormat::Json(Some(schema)) => {
            let fits = |value: &_| schema.check(value).is_empty();
            value::generate_valid_value(
                schema.json_schema(),
                &mut random,
                MAX_GENERATION_ATTEMPTS,
                fits,
            )
            .to_string()
        }
    }
}

/// Calls the tool named `output` if there is one, and otherwise answers in words.
pub(super) fn chat_request_body(talk: &ChatRequest) -> String {
    let context = &serde_json::to_string(talk.messages).expect("every key is a string");
    let question =
        ModelQuery { context, ..ModelQuery::from_prompt(talk.system, RequestedFormat::Text) };
    let mut random = fastrand::Rng::with_seed(question.seed());
    let mut turn = ModelTurn::default();
    match talk.tools.iter().find(|tool| tool.name == "output") {
        Some(ToolSpec { name, parameters, .. }) => {
            let validator = jsonschema::options().should_validate_formats(true).build(parameters);
            let fits = |value: &_| validator.iter().all(|it| it.is_valid(value));
            let arguments =
                value::generate_valid_value(parameters, &mut random, MAX_GENERATION_ATTEMPTS, fits)
                    .to_string();
            let id = format!("fake{:05}", talk.messages.len());
            turn.calls.push(ToolCall { id, name: name.clone(), arguments });
        }
        None => turn.text = value::fake_text("reply", &mut random),
    }
    request_body(&ModelQuery {
        mock_reply: Some(&MockReply::from_text(turn.to_json())),
        ..question
    })
}

/// Takes the time that it is told to.
pub(super) async fn answer(body: &str) -> Result<ModelAnswer, CallError> {
    let played = parse_mock_reply(body)?;
    if played.delay_ms > 0 {
        tokio::time::sleep(Duration::from_millis(played.delay_ms)).await;
    }
    mock_to_answer(played)
}

pub(super) fn answer_without_delay(body: &str) -> Result<ModelAnswer, CallError> {
    mock_to_answer(parse_mock_reply(body)?)
}

fn parse_mock_reply(body: &str) -> Result<MockReply, CallError> {
    let body: FakeRequest<serde::de::IgnoredAny> =
        serde_json::from_str(body).map_err(|error| CallError::Rejected(error.to_string()))?;
    Ok(body.mock_reply)
}

fn mock_to_answer(
    MockReply { text, status: end, retries, .. }: MockReply,
) -> Result<ModelAnswer, CallError> {
    let finish = match end {
        MockStatus::Complete => FinishReason::Complete,
        MockStatus::CutOff => FinishReason::CutOff,
        MockStatus::Refused => FinishReason::Refused("fake fault: a refusal".into()),
        MockStatus::Rejected(reason) => return Err(CallError::Rejected(reason)),
        MockStatus::Exhausted(reason) => return Err(CallError::Exhausted(reason)),
        MockStatus::Throttled => {
            let hint = "give the scenario's `errors` a `heal_on_attempt`, or a lower `rate`";
            return Err(CallError::Fatal(FatalError::quota(
                "fake fault: a rate limit never lifts",
                hint,
            )));
        }
    };
    Ok(ModelAnswer { text, finish, usage: TokenUsage::default(), retries, latency_ms: None })
}
