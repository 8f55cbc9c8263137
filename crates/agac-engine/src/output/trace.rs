//! A trace of one model call: its prompt, reply, tokens and cost, as `agac traces` and
//! `agac lineage` show it.

use std::fmt::{self, Display, Formatter};

use agac_base::text::escape_controls;
use agac_llm::{FinishReason, Usd};
use agac_store::record::{ActionInput, Task};
use agac_store::sqlite::{Store, StoredCall};
use anyhow::Result;
use serde::Serialize;
use uuid::Uuid;

use super::transcript::{self, TranscriptTurn};

/// One model call. The fields' names are its keys in JSON.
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
    /// How the call ended: `complete`, `cut_off`, `refused` or `error`.
    finish: &'static str,
    error: Option<String>,
    transport_retries: u32,
    latency_ms: Option<u32>,
    input_tokens: u64,
    output_tokens: u64,
    /// What the call was for: `main`, `repair`, `judge` or `turn`.
    kind: &'static str,
    estimated_cost: Option<f64>,
    /// Extra fields, if the call is an agent's turn.
    #[serde(flatten)]
    agent_turn: Option<TranscriptTurn>,
}

impl CallTrace {
    /// Loads, in order, the calls that a task made. A task is one action's work on one record.
    pub(crate) fn load_for_task(
        store: &Store,
        input: &ActionInput,
        task: &Task,
    ) -> Result<Vec<Self>> {
        let calls = task.calls.iter().filter_map(|&id| store.latest_call(id).transpose());
        let calls = transcript::group_into_turns(calls.collect::<Result<_>>()?);
        let to_trace =
            |(call, agent_turn)| Self { agent_turn, ..Self::new(call, input, store.run_name()) };
        Ok(calls.into_iter().map(to_trace).collect())
    }

    fn new(call: StoredCall, input: &ActionInput, run_name: &str) -> Self {
        let (finish, error) = match &call.result {
            Err(error) => ("error", Some(error.clone())),
            Ok(answer) => match &answer.finish {
                FinishReason::Complete => ("complete", None),
                FinishReason::CutOff => ("cut_off", None),
                FinishReason::Refused(reason) => ("refused", Some(reason.clone())),
            },
        };
        let answer = call.result.ok();
        let usage = answer.as_ref().map(|answer| answer.usage).unwrap_or_default();
        let transport_retries = answer.as_ref().map_or(0, |answer| answer.retries);
        let latency_ms = answer.as_ref().and_then(|answer| answer.latency_ms);
        let response_text = answer.map(|answer| answer.text).unwrap_or_default();
        Self {
            record_id: input.identity.target_id(&call.action),
            source_guid: input.identity.guid,
            run_id: run_name.to_owned(),
            attempt: call.attempt,
            prompt_length: call.prompt.chars().count(),
            context_length: call.context.chars().count(),
            response_length: response_text.chars().count(),
            action_name: call.action,
            compiled_prompt: call.prompt,
            llm_context: call.context,
            response_text,
            model_name: call.model,
            model_vendor: call.vendor,
            run_mode: if call.is_batched { "batch" } else { "online" },
            kind: call.purpose.name(),
            estimated_cost: call.cost.map(Usd::dollars),
            created_at: call.created_at.to_string(),
            finish,
            error,
            transport_retries,
            latency_ms,
            input_tokens: usage.input,
            output_tokens: usage.output,
            agent_turn: None,
        }
    }
}

impl Display for CallTrace {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { source_guid, attempt, model_vendor, model_name, finish, .. } = self;
        let turn = self.agent_turn.as_ref();
        let title = turn.map_or_else(|| format!("attempt {attempt}"), TranscriptTurn::title);
        let heading = format!(
            "record {source_guid}, {title}: {model_vendor} {model_name}, {finish}, \
             {} tokens in and {} out",
            self.input_tokens, self.output_tokens
        );
        writeln!(f, "{}", escape_controls(&heading))?;
        let parts = [
            ("system", turn.map_or("", TranscriptTurn::system_prompt)),
            ("prompt", &self.compiled_prompt),
            ("context", &self.llm_context),
            ("thinking", turn.map_or("", TranscriptTurn::thinking)),
            ("reply", &self.response_text),
            ("error", self.error.as_deref().unwrap_or_default()),
        ];
        let activity = turn.map(TranscriptTurn::labelled_activity).unwrap_or_default();
        let activity = activity.iter().map(|(label, text)| (*label, text.as_str()));
        for (label, text) in parts.into_iter().chain(activity) {
            for (index, line) in text.lines().enumerate() {
                let label = if index == 0 { label } else { "" };
                writeln!(f, "  {label:8} {}", escape_controls(line))?;
            }
        }
        Ok(())
    }
}
