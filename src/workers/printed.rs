//! What a worker or a server writes to standard error.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::agent::ErrorMask;
use crate::event::{Event, Events};
use crate::output::format::number;

/// The most that is passed on of what one call prints.
const MAX_CALL_BYTES: usize = 16 << 20;
const MAX_CALL_LINES: u64 = 200_000;
/// A pipe that gives no line for this long is taken for empty.
const PAUSE: Duration = Duration::from_millis(20);
const MAX_PAUSES: usize = 50;

/// How much a worker has printed since its latest call began.
#[derive(Clone, Default)]
pub(super) struct PrintLimit(Arc<Mutex<Printed>>);

#[derive(Default)]
struct Printed {
    function: String,
    bytes: usize,
    lines: u64,
    is_cut: bool,
}

impl PrintLimit {
    pub(super) fn begin_call(&self, function: &str) {
        *self.printed() = Printed { function: function.to_owned(), ..Printed::default() };
    }

    /// Passes lines on to `events` up to the limit, with the keys in them hidden.
    pub(super) fn apply(&self, mask: ErrorMask, events: Events) -> impl Fn(&str) + Send + use<> {
        let limit = self.clone();
        move |line| {
            let mut printed = limit.printed();
            printed.lines += 1;
            if printed.is_cut {
                return;
            }
            printed.bytes += line.len();
            printed.is_cut = printed.bytes > MAX_CALL_BYTES || printed.lines > MAX_CALL_LINES;
            let shown = if printed.is_cut { printed.cut_notice() } else { mask.apply(line) };
            drop(printed);
            events(Event::Printed(shown));
        }
    }

    /// After a call whose printing was cut, waits for the lines that are still in the pipe, which
    /// would otherwise be shown as the next call's.
    pub(super) async fn skip_rest(&self) {
        if !self.printed().is_cut {
            return;
        }
        // A thread of the function may go on printing for ever.
        for _ in 0..MAX_PAUSES {
            let lines = self.printed().lines;
            tokio::time::sleep(PAUSE).await;
            if self.printed().lines == lines {
                return;
            }
        }
    }

    fn printed(&self) -> MutexGuard<'_, Printed> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Printed {
    fn cut_notice(&self) -> String {
        format!(
            "warning: `{}` printed more than {} MiB or {} lines in one call, so the rest is left \
             out; have it write its log to a file",
            self.function,
            MAX_CALL_BYTES >> 20,
            number(MAX_CALL_LINES)
        )
    }
}
