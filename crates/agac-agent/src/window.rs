//! Keeps a conversation within the model's context window. The same one is always cut the same way.

use std::borrow::Cow;

use super::ConversationOptions;
use agac_llm::ChatMessage;

/// For a model whose window is not given.
const DEFAULT_WINDOW_TOKENS: u32 = 128_000;
/// Most text has four, so this leaves a quarter of the window for the reply and for dense text.
const BYTES_PER_TOKEN: usize = 3;
const DROPPED_NOTICE: &str =
    "[This output was dropped to save room. Call the tool again if you need it.]";
const TRUNCATED_NOTICE: &str = "\n[The rest was cut to fit. Ask for a smaller part.]";
/// The latest results keep at least this much each.
const MIN_RESULT_BYTES: usize = 1_000;

/// Drops old tool output, then the oldest exchanges, then the ends of the latest output. `None` if
/// what is left cannot fit.
pub(super) fn fit_messages<'a>(
    brief: &ConversationOptions,
    messages: &'a [ChatMessage],
) -> Option<Cow<'a, [ChatMessage]>> {
    let tools = brief.tools.iter().map(|it| it.description.len() + it.parameters.to_string().len());
    let mut size = brief.system_prompt.len()
        + tools.sum::<usize>()
        + messages.iter().map(message_bytes).sum::<usize>();
    let window = brief.context_window.unwrap_or(DEFAULT_WINDOW_TOKENS) as usize;
    let room = window * BYTES_PER_TOKEN;
    if size <= room {
        return Some(messages.into());
    }
    let mut kept = messages.to_vec();
    let (_, earlier) = kept.split_last_mut()?;
    for message in earlier {
        let ChatMessage::ToolResults(results) = message else { continue };
        for result in results.iter_mut().filter(|it| it.text.len() > DROPPED_NOTICE.len()) {
            if size > room {
                size -= result.text.len() - DROPPED_NOTICE.len();
                result.text = DROPPED_NOTICE.into();
            }
        }
    }
    let is_users = |message: &ChatMessage| matches!(message, ChatMessage::User(_));
    while size > room
        && !brief.is_single_task
        && let Some(next) = kept.iter().skip(1).position(is_users)
    {
        size -= kept.drain(..=next).map(|message| message_bytes(&message)).sum::<usize>();
    }
    if let Some(ChatMessage::ToolResults(results)) = kept.last_mut().filter(|_| size > room) {
        let rest = size - results.iter().map(|it| it.text.len()).sum::<usize>();
        let share = (room.saturating_sub(rest) / results.len().max(1)).max(MIN_RESULT_BYTES);
        for text in results.iter_mut().map(|it| &mut it.text).filter(|it| it.len() > share) {
            text.truncate(text.floor_char_boundary(share - TRUNCATED_NOTICE.len()));
            // Half a line could be taken for a whole one.
            text.truncate(text.rfind('\n').filter(|end| *end > share / 2).unwrap_or(text.len()));
            *text += TRUNCATED_NOTICE;
        }
        size = rest + results.iter().map(|it| it.text.len()).sum::<usize>();
    }
    // Where the window is a guess, the vendor decides.
    (brief.context_window.is_none() || size <= window * (BYTES_PER_TOKEN + 1)).then(|| kept.into())
}

fn message_bytes(message: &ChatMessage) -> usize {
    match message {
        ChatMessage::User(text) => text.len(),
        ChatMessage::Model(turn) => {
            let calls = turn.calls.iter().map(|call| call.arguments.len());
            turn.text.len() + turn.thinking.len() + calls.sum::<usize>()
        }
        ChatMessage::ToolResults(results) => results.iter().map(|result| result.text.len()).sum(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use agac_llm::{ModelTurn, ToolResult};

    /// `u` is the user's message, `m` the model's and `r` a result, each with its size.
    fn fitted(window: u32, is_one_task: bool, sizes: &[(char, usize)]) -> Option<Vec<usize>> {
        let message = |&(kind, size): &(char, usize)| match (kind, "é".repeat(size / 2)) {
            ('u', text) => ChatMessage::User(text),
            ('m', text) => ChatMessage::Model(ModelTurn { text, ..ModelTurn::default() }),
            (_, text) => {
                let (id, name) = ("1".into(), "read".into());
                ChatMessage::ToolResults(vec![ToolResult { id, name, text, is_error: false }])
            }
        };
        let brief = ConversationOptions {
            system_prompt: "",
            tools: &[],
            uses_thinking: false,
            web_search: None,
            is_streaming: false,
            context_window: Some(window),
            is_single_task: is_one_task,
            max_iterations: 1,
        };
        let messages: Vec<_> = sizes.iter().map(message).collect();
        Some(fit_messages(&brief, &messages)?.iter().map(message_bytes).collect())
    }

    #[test]
    fn old_output_goes_first_then_old_exchanges_then_the_end_of_the_latest_output() {
        let talk =
            [('u', 900), ('m', 10), ('r', 3000), ('m', 10), ('u', 100), ('m', 10), ('r', 3000)];
        assert_eq!(fitted(3000, false, &talk).unwrap(), [900, 10, 3000, 10, 100, 10, 3000]);
        assert_eq!(
            fitted(2000, false, &talk).unwrap(),
            [900, 10, DROPPED_NOTICE.len(), 10, 100, 10, 3000]
        );
        assert_eq!(fitted(1200, false, &talk).unwrap(), [100, 10, 3000]);
        assert_eq!(fitted(500, false, &talk).unwrap(), [100, 10, 1389]);
        assert_eq!(fitted(100, false, &talk), None);
    }

    #[test]
    fn a_task_is_never_dropped_for_a_later_reminder() {
        let talk = [('u', 900), ('m', 10), ('u', 100), ('m', 10), ('r', 3000)];
        assert_eq!(fitted(1200, true, &talk).unwrap(), [900, 10, 100, 10, 2579]);
        assert_eq!(fitted(400, true, &talk), None);
    }
}
