//! Keeps a conversation within the model's context window. The same one is always cut the same way.

use std::borrow::Cow;

use super::Brief;
use crate::vendors::Message;

/// For a model whose window is not given.
const USUAL_WINDOW: u32 = 128_000;
/// Most text has four, so this leaves a quarter of the window for the reply and for dense text.
const BYTES_PER_TOKEN: usize = 3;
const DROPPED: &str = "[This output was dropped to save room. Call the tool again if you need it.]";
const CUT: &str = "\n[The rest was cut to fit. Ask for a smaller part.]";
/// The latest results keep at least this much each.
const LEAST_BYTES: usize = 1_000;

/// Drops old tool output, then the oldest exchanges, then the ends of the latest output. `None` if
/// what is left cannot fit.
pub(super) fn fit<'a>(brief: &Brief, messages: &'a [Message]) -> Option<Cow<'a, [Message]>> {
    let tools = brief.tools.iter().map(|it| it.description.len() + it.parameters.to_string().len());
    let mut size =
        brief.system.len() + tools.sum::<usize>() + messages.iter().map(bytes).sum::<usize>();
    let window = brief.context_window.unwrap_or(USUAL_WINDOW) as usize;
    let room = window * BYTES_PER_TOKEN;
    if size <= room {
        return Some(messages.into());
    }
    let mut kept = messages.to_vec();
    let (_, earlier) = kept.split_last_mut()?;
    for message in earlier {
        let Message::Results(results) = message else { continue };
        for result in results.iter_mut().filter(|it| it.text.len() > DROPPED.len()) {
            if size > room {
                size -= result.text.len() - DROPPED.len();
                result.text = DROPPED.into();
            }
        }
    }
    let is_users = |message: &Message| matches!(message, Message::User(_));
    while size > room
        && !brief.is_one_task
        && let Some(next) = kept.iter().skip(1).position(is_users)
    {
        size -= kept.drain(..=next).map(|message| bytes(&message)).sum::<usize>();
    }
    if let Some(Message::Results(results)) = kept.last_mut().filter(|_| size > room) {
        let rest = size - results.iter().map(|it| it.text.len()).sum::<usize>();
        let share = (room.saturating_sub(rest) / results.len().max(1)).max(LEAST_BYTES);
        for text in results.iter_mut().map(|it| &mut it.text).filter(|it| it.len() > share) {
            text.truncate(text.floor_char_boundary(share - CUT.len()));
            // Half a line could be taken for a whole one.
            text.truncate(text.rfind('\n').filter(|end| *end > share / 2).unwrap_or(text.len()));
            *text += CUT;
        }
        size = rest + results.iter().map(|it| it.text.len()).sum::<usize>();
    }
    // Where the window is a guess, the vendor decides.
    (brief.context_window.is_none() || size <= window * (BYTES_PER_TOKEN + 1)).then(|| kept.into())
}

fn bytes(message: &Message) -> usize {
    match message {
        Message::User(text) => text.len(),
        Message::Model(turn) => {
            let calls = turn.calls.iter().map(|call| call.arguments.len());
            turn.text.len() + turn.thinking.len() + calls.sum::<usize>()
        }
        Message::Results(results) => results.iter().map(|result| result.text.len()).sum(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vendors::{ToolResult, Turn};

    /// `u` is the user's message, `m` the model's and `r` a result, each with its size.
    fn fitted(window: u32, is_one_task: bool, sizes: &[(char, usize)]) -> Option<Vec<usize>> {
        let message = |&(kind, size): &(char, usize)| match (kind, "é".repeat(size / 2)) {
            ('u', text) => Message::User(text),
            ('m', text) => Message::Model(Turn { text, ..Turn::default() }),
            (_, text) => {
                let (id, name) = ("1".into(), "read".into());
                Message::Results(vec![ToolResult { id, name, text, is_error: false }])
            }
        };
        let brief = Brief {
            system: "",
            tools: &[],
            thinks: false,
            search: None,
            streams: false,
            context_window: Some(window),
            is_one_task,
            max_iterations: 1,
        };
        let messages: Vec<_> = sizes.iter().map(message).collect();
        Some(fit(&brief, &messages)?.iter().map(bytes).collect())
    }

    #[test]
    fn old_output_goes_first_then_old_exchanges_then_the_end_of_the_latest_output() {
        let talk =
            [('u', 900), ('m', 10), ('r', 3000), ('m', 10), ('u', 100), ('m', 10), ('r', 3000)];
        assert_eq!(fitted(3000, false, &talk).unwrap(), [900, 10, 3000, 10, 100, 10, 3000]);
        assert_eq!(
            fitted(2000, false, &talk).unwrap(),
            [900, 10, DROPPED.len(), 10, 100, 10, 3000]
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
