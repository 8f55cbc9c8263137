//! Finds the calls that were stored with version 1 of the store's format.
//!
//! Those requests held the fields that a prompt reads a second time, as context. Such a request is
//! built here only for its key, and is never sent.

use anyhow::Result;

use super::agent::opening_message;
use super::journal::{ModelCall, call_key};
use super::llm::LlmTask;
use agac_base::pyjson;
use agac_llm::{ChatMessage, ChatRequest, ModelQuery};
use agac_store::record::CallId;
use agac_store::sqlite::CallReader;

impl<S> LlmTask<'_, S> {
    /// The context that version 1 sent for this record, if it differs from today's and an answer
    /// to it still holds. One that was given with a judge's fields in view does not.
    pub(super) fn version_1_context(&self) -> Option<String> {
        let scope = &self.action.scope;
        let differs = !scope.sends_context || !scope.prompt_and_judge.is_empty();
        let is_wanted =
            self.executor.call_cache.reader.has_version_1_calls() && scope.judge_only.is_empty();
        (differs && is_wanted).then(|| pyjson::to_spaced_json(self.job.view.context_for_judges()))
    }
}

/// The call to look up: `current`, unless only its version 1 form has ended or is in an open batch.
pub(super) fn resolve_call_id(
    log: &CallReader,
    current: CallId,
    inquiry: &ModelCall,
    question: &ModelQuery,
) -> Result<CallId> {
    let is_known = |id| {
        let history = log.history(id, inquiry.redo)?;
        let is_refused = history.last_failure.is_some_and(|(_, is_transient)| !is_transient);
        anyhow::Ok(history.answer.is_some() || is_refused || log.is_submitted(id)?)
    };
    let Some(context) = &inquiry.version_1_context else { return Ok(current) };
    if is_known(current)? {
        return Ok(current);
    }
    let request = match inquiry.chat {
        None => inquiry.client.build_request(&ModelQuery { context, ..*question }),
        Some((talk, _)) => {
            let [ChatMessage::User(prompt), later @ ..] = talk.messages else { return Ok(current) };
            let messages = [&[opening_message(prompt, context)], later].concat();
            inquiry.client.build_chat_request(&ChatRequest { messages: &messages, ..*talk })
        }
    };
    let old = CallId { key: call_key(&request, &inquiry.sample_key), ..current };
    Ok(if is_known(old)? { old } else { current })
}
