//! Shortens a conversation so that it fits the model's context window. The same conversation is
//! always cut in the same way. Sizes are estimated from bytes, with no tokenizer.

use std::borrow::Cow;

use agac_llm::{ChatMessage, ToolResult};

use crate::conversation_options::ConversationOptions;

/// The context window that is assumed if the model's settings give none.
const DEFAULT_WINDOW_TOKENS: u32 = 128_000;
/// Most text has this many bytes to a token.
const TYPICAL_BYTES_PER_TOKEN: usize = 4;
/// Budgeting this many bytes per token leaves a quarter of the window for the reply and for dense
/// text.
const BUDGET_BYTES_PER_TOKEN: usize = 3;
const DROPPED_NOTICE: &str =
    "[This output was dropped to save room. Call the tool again if you need it.]";
const TRUNCATED_NOTICE: &str = "\n[The rest was cut to fit. Ask for a smaller part.]";
/// Each tool result of the last message may keep this many bytes, even if that exceeds the budget.
const MIN_RESULT_BYTES: usize = 1_000;

/// Drops old tool output, then the oldest exchanges, then the ends of the latest output, until the
/// request is small enough. Returns `None` if what is left cannot fit.
pub(super) fn fit_messages<'a>(
    options: &ConversationOptions,
    messages: &'a [ChatMessage],
) -> Option<Cow<'a, [ChatMessage]>> {
    let tool_sizes =
        options.tools.iter().map(|tool| tool.description.len() + tool.parameters.to_string().len());
    let bytes = options.system_prompt.len()
        + tool_sizes.sum::<usize>()
        + messages.iter().map(message_bytes).sum::<usize>();
    let window = options.context_window.unwrap_or(DEFAULT_WINDOW_TOKENS) as usize;
    let budget = window * BUDGET_BYTES_PER_TOKEN;
    if bytes <= budget {
        return Some(messages.into());
    }
    if messages.is_empty() {
        return None;
    }
    let mut request = OversizedRequest { messages: messages.to_vec(), bytes, budget };
    request.drop_old_results();
    if !options.is_single_task {
        request.drop_old_exchanges();
    }
    request.truncate_latest_results();
    // If the window's size is only a guess, send the request and let the vendor accept or refuse
    // it.
    if options.context_window.is_some() && request.bytes > window * TYPICAL_BYTES_PER_TOKEN {
        return None;
    }
    Some(request.messages.into())
}

/// A request that is being shortened. Each step does nothing once the request is within its budget.
struct OversizedRequest {
    messages: Vec<ChatMessage>,
    /// The present size, with the system prompt and the tools.
    bytes: usize,
    budget: usize,
}

impl OversizedRequest {
    /// Replaces tool results with a notice, the oldest first, except those of the last message.
    fn drop_old_results(&mut self) {
        let Some((_, earlier)) = self.messages.split_last_mut() else { return };
        for message in earlier {
            let ChatMessage::ToolResults(results) = message else { continue };
            for result in results {
                if self.bytes > self.budget && result.text.len() > DROPPED_NOTICE.len() {
                    self.bytes -= result.text.len() - DROPPED_NOTICE.len();
                    result.text = DROPPED_NOTICE.into();
                }
            }
        }
    }

    /// Drops the oldest exchanges. An exchange is a user's message and everything before the user's
    /// next message.
    fn drop_old_exchanges(&mut self) {
        let is_from_user = |message: &ChatMessage| matches!(message, ChatMessage::User(_));
        while self.bytes > self.budget
            && let Some(exchange_end) = self.messages.iter().skip(1).position(is_from_user)
        {
            for message in self.messages.drain(..=exchange_end) {
                self.bytes -= message_bytes(&message);
            }
        }
    }

    /// Cuts the tool results of the last message to equal shares of the room that is left.
    fn truncate_latest_results(&mut self) {
        if self.bytes <= self.budget {
            return;
        }
        let Some(ChatMessage::ToolResults(results)) = self.messages.last_mut() else { return };
        let other_bytes = self.bytes - results_bytes(results);
        let room = self.budget.saturating_sub(other_bytes);
        let share = (room / results.len().max(1)).max(MIN_RESULT_BYTES);
        for ToolResult { text, .. } in results.iter_mut() {
            if text.len() <= share {
                continue;
            }
            text.truncate(text.floor_char_boundary(share - TRUNCATED_NOTICE.len()));
            // Half a line could be mistaken for a whole one.
            if let Some(line_end) = text.rfind('\n')
                && line_end > share / 2
            {
                text.truncate(line_end);
            }
            *text += TRUNCATED_NOTICE;
        }
        self.bytes = other_bytes + results_bytes(results);
    }
}

fn results_bytes(results: &[ToolResult]) -> usize {
    results.iter().map(|result| result.text.len()).sum()
}

fn message_bytes(message: &ChatMessage) -> usize {
    match message {
        ChatMessage::User(text) => text.len(),
        ChatMessage::Model(turn) => {
            let calls = turn.calls.iter().map(|call| call.arguments.len());
            turn.text.len() + turn.thinking.len() + calls.sum::<usize>()
        }
        ChatMessage::ToolResults(results) => results_bytes(results),
    }
}

#[cfg(test)]
mod tests {
    use agac_llm::ModelTurn;

    use super::*;

    /// Returns the sizes of the messages that are kept. In `sizes`, `u` is a user's message, `m` a
    /// model's and `r` a tool's result.
    fn fitted(window: u32, is_single_task: bool, sizes: &[(char, usize)]) -> Option<Vec<usize>> {
        let message = |&(kind, size): &(char, usize)| match (kind, "é".repeat(size / 2)) {
            ('u', text) => ChatMessage::User(text),
            ('m', text) => ChatMessage::Model(ModelTurn { text, ..ModelTurn::default() }),
            (_, text) => {
                let result =
                    ToolResult { id: "1".into(), name: "read".into(), text, is_error: false };
                ChatMessage::ToolResults(vec![result])
            }
        };
        let options = ConversationOptions {
            system_prompt: "",
            tools: &[],
            uses_thinking: false,
            web_search: None,
            is_streaming: false,
            context_window: Some(window),
            is_single_task,
            max_iterations: 1,
        };
        let messages: Vec<_> = sizes.iter().map(message).collect();
        Some(fit_messages(&options, &messages)?.iter().map(message_bytes).collect())
    }

    #[test]
    fn old_output_goes_first_then_old_exchanges_then_the_end_of_the_latest_output() {
        let sizes =
            [('u', 900), ('m', 10), ('r', 3000), ('m', 10), ('u', 100), ('m', 10), ('r', 3000)];
        assert_eq!(fitted(3000, false, &sizes).unwrap(), [900, 10, 3000, 10, 100, 10, 3000]);
        assert_eq!(
            fitted(2000, false, &sizes).unwrap(),
            [900, 10, DROPPED_NOTICE.len(), 10, 100, 10, 3000]
        );
        assert_eq!(fitted(1200, false, &sizes).unwrap(), [100, 10, 3000]);
        assert_eq!(fitted(500, false, &sizes).unwrap(), [100, 10, 1389]);
        assert_eq!(fitted(100, false, &sizes), None);
    }

    #[test]
    fn a_task_is_never_dropped_for_a_later_reminder() {
        let sizes = [('u', 900), ('m', 10), ('u', 100), ('m', 10), ('r', 3000)];
        assert_eq!(fitted(1200, true, &sizes).unwrap(), [900, 10, 100, 10, 2579]);
        assert_eq!(fitted(400, true, &sizes), None);
    }
}
