//! One model call, as `agac traces` shows it.

use std::fmt::{self, Display, Formatter};

use anyhow::Result;
use serde::Serialize;
use uuid::Uuid;

use super::transcript::{self, TranscriptTurn};
use agac_base::text::escape_controls;
use agac_llm::{FinishReason, TokenUsage, Usd};
use agac_store::record::{ActionInput, Task};
use agac_store::sqlite::{Store, StoredCall};

#[derive(Serialize)]
pub struct CallTrace {
    action_name: String,
    record_id: Uuid,
    source_guid: Uuid,
    run_id: String,
    attempt: u32,
    compiled_prompt: String,
    llm_context: String,
    response_text: String,
    model_name: String,
    model_vendor: String,
    run_mode: &'static str,
    prompt_length: usize,
    context_length: usize,
    response_length: usize,
    created_at: String,
    /// `complete`, `cut_off`, `refused` or `error`.
    finish: &'static str,
    error: Option<String>,
    transport_retries: u32,
    latency_ms: Option<u32>,
    input_tokens: u64,
    output_tokens: u64,
    /// `main`, `repair`, `judge` or `turn`.
    kind: &'static str,
    estimated_cost: Option<f64>,
    #[serde(flatten)]
    agent_turn: Option<TranscriptTurn>,
}

impl CallTrace {
    /// The calls behind a task, in order.
    pub fn load_for_task(store: &Store, input: &ActionInput, task: &Task) -> Result<Vec<Self>> {
        let calls = task.calls.iter().filter_map(|&id| store.latest_call(id).transpose());
        let calls = transcript::group_into_turns(calls.collect::<Result<_>>()?).into_iter();
        Ok(calls
            .map(|(call, step)| Self {
                agent_turn: step,
                ..Self::new(call, input, store.run_name())
            })
            .collect())
    }

    fn new(call: StoredCall, input: &ActionInput, run: &str) -> Self {
        let latency_ms = call.result.as_ref().ok().and_then(|answer| answer.latency_ms);
        let (text, usage, retries, finish, error) = match call.result {
            Err(error) => (String::new(), TokenUsage::default(), 0, "error", Some(error)),
            Ok(answer) => {
                let (finish, error) = match answer.finish {
                    FinishReason::Complete => ("complete", None),
                    FinishReason::CutOff => ("cut_off", None),
                    FinishReason::Refused(why) => ("refused", Some(why)),
                };
                (answer.text, answer.usage, answer.retries, finish, error)
            }
        };
        Self {
            record_id: input.identity.target_id(&call.action),
            source_guid: input.identity.guid,
            run_id: run.to_owned(),
            attempt: call.attempt,
            prompt_length: call.prompt.chars().count(),
            context_length: call.context.chars().count(),
            response_length: text.chars().count(),
            action_name: call.action,
            compiled_prompt: call.prompt,
            llm_context: call.context,
            response_text: text,
            model_name: call.model,
            model_vendor: call.vendor,
            run_mode: if call.is_batched { "batch" } else { "online" },
            kind: call.purpose.name(),
            estimated_cost: call.cost.map(Usd::dollars),
            created_at: call.created_at.to_string(),
            finish,
            error,
            transport_retries: retries,
            latency_ms,
            input_tokens: usage.input,
            output_tokens: usage.output,
            agent_turn: None,
        }
    }
}

impl Display for CallTrace {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self {
            source_guid, attempt, model_vendor, model_name, finish, agent_turn: step, ..
        } = self;
        let title =
            step.as_ref().map_or_else(|| format!("attempt {attempt}"), TranscriptTurn::title);
        let heading = format!(
            "record {source_guid}, {title}: {model_vendor} {model_name}, {finish}, \
             {} tokens in and {} out",
            self.input_tokens, self.output_tokens
        );
        writeln!(f, "{}", escape_controls(&heading))?;
        let parts = [
            ("system", step.as_ref().map_or("", TranscriptTurn::system_prompt)),
            ("prompt", &self.compiled_prompt),
            ("context", &self.llm_context),
            ("thinking", step.as_ref().map_or("", TranscriptTurn::thinking)),
            ("reply", &self.response_text),
            ("error", self.error.as_deref().unwrap_or_default()),
        ];
        let doings = step.as_ref().map(TranscriptTurn::labelled_activity).unwrap_or_default();
        for (label, text) in parts.into_iter().chain(doings.iter().map(|it| (it.0, it.1.as_str())))
        {
            for (index, line) in text.lines().enumerate() {
                writeln!(
                    f,
                    "  {:8} {}",
                    if index == 0 { label } else { "" },
                    escape_controls(line)
                )?;
            }
        }
        Ok(())
    }
}
