//! Builds and answers the fake vendor's requests. A request carries its own reply: a mock that the
//! caller supplied, or one generated to fit the schema.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::mock_reply::{MockReply, MockStatus};
use super::value;
use crate::call::{
    CallError, FatalError, FinishReason, ModelAnswer, ModelQuery, RequestedFormat, TokenUsage,
};
use crate::chat::{ChatRequest, ModelTurn, ToolCall, ToolSpec};

/// Keywords such as `not` and `if` are satisfied only by generating again, up to this many times.
const MAX_GENERATION_ATTEMPTS: usize = 64;

/// The reply is generated in advance, because the compiled schema is available only while the
/// request is built.
#[derive(Serialize, Deserialize)]
struct FakeRequest<T> {
    prompt: T,
    context: T,
    #[serde(rename = "played")]
    mock_reply: MockReply,
}

pub(crate) fn request_body(query: &ModelQuery) -> String {
    let ModelQuery { prompt, context, mock_reply, .. } = *query;
    let mock_reply =
        mock_reply.cloned().unwrap_or_else(|| MockReply::from_text(generate_reply(query)));
    serde_json::to_string(&FakeRequest { prompt, context, mock_reply })
        .expect("every key is a string")
}

fn generate_reply(query: &ModelQuery) -> String {
    let mut random = fastrand::Rng::with_seed(query.seed());
    match query.format {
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

/// Builds a chat request whose reply calls the tool named `output` if there is one, and is text
/// otherwise.
pub(crate) fn chat_request_body(chat: &ChatRequest) -> String {
    let context = &serde_json::to_string(chat.messages).expect("every key is a string");
    let query =
        ModelQuery { context, ..ModelQuery::from_prompt(chat.system, RequestedFormat::Text) };
    let mut random = fastrand::Rng::with_seed(query.seed());
    let mut turn = ModelTurn::default();
    match chat.tools.iter().find(|tool| tool.name == "output") {
        Some(ToolSpec { name, parameters, .. }) => {
            let validator = jsonschema::options().should_validate_formats(true).build(parameters);
            let fits = |value: &_| validator.iter().all(|validator| validator.is_valid(value));
            let arguments =
                value::generate_valid_value(parameters, &mut random, MAX_GENERATION_ATTEMPTS, fits)
                    .to_string();
            let id = format!("fake{:05}", chat.messages.len());
            turn.calls.push(ToolCall { id, name: name.clone(), arguments });
        }
        None => turn.text = value::fake_text("reply", &mut random),
    }
    request_body(&ModelQuery { mock_reply: Some(&MockReply::from_text(turn.to_json())), ..query })
}

/// Answers a request after the delay that its mock reply asks for.
pub(crate) async fn answer(body: &str) -> Result<ModelAnswer, CallError> {
    let mock_reply = parse_mock_reply(body)?;
    if mock_reply.delay_ms > 0 {
        tokio::time::sleep(Duration::from_millis(mock_reply.delay_ms)).await;
    }
    mock_to_answer(mock_reply)
}

pub(crate) fn answer_without_delay(body: &str) -> Result<ModelAnswer, CallError> {
    mock_to_answer(parse_mock_reply(body)?)
}

fn parse_mock_reply(body: &str) -> Result<MockReply, CallError> {
    let body: FakeRequest<serde::de::IgnoredAny> =
        serde_json::from_str(body).map_err(|error| CallError::Rejected(error.to_string()))?;
    Ok(body.mock_reply)
}

fn mock_to_answer(
    MockReply { text, status, retries, .. }: MockReply,
) -> Result<ModelAnswer, CallError> {
    let finish = match status {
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
