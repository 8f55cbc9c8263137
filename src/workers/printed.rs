//! What a worker or a server writes to standard error.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStderr;
use tokio::task::JoinHandle;

use super::ErrorMask;
use crate::event::{Event, Events};
use crate::output::format::number;

/// What a function prints is passed on in pieces no longer than this.
const MAX_LINE_BYTES: u64 = 64 << 10;
/// The most that is passed on of what one call prints.
const MAX_CALL_BYTES: usize = 16 << 20;
const MAX_CALL_LINES: u64 = 200_000;
/// A pipe that gives no line for this long is taken for empty.
const PAUSE: Duration = Duration::from_millis(20);
const MAX_PAUSES: usize = 50;
/// Lines of what it printed last that go into the report of a crash.
const LAST_WORDS: usize = 12;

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

/// The lines that a process printed last.
#[derive(Clone, Default)]
pub(crate) struct LastWords(Arc<Mutex<VecDeque<String>>>);

impl LastWords {
    /// Passes each line on to `show`, until the pipe closes.
    pub(crate) fn follow(
        printed: ChildStderr,
        show: impl Fn(&str) + Send + 'static,
    ) -> (Self, JoinHandle<()>) {
        let words = Self::default();
        (words.clone(), tokio::spawn(words.relay(printed, show)))
    }

    async fn relay(self, printed: ChildStderr, show: impl Fn(&str)) {
        let mut printed = BufReader::new(printed);
        let mut bytes = Vec::new();
        while let Ok(1..) = (&mut printed).take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes).await
        {
            let line = String::from_utf8_lossy(&bytes).trim_end().to_owned();
            bytes.clear();
            show(&line);
            self.keep(line);
            // A flood of short lines must not keep the thread from timeouts and other calls.
            tokio::task::coop::consume_budget().await;
        }
    }

    fn keep(&self, line: String) {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if last.len() == LAST_WORDS {
            last.pop_front();
        }
        last.push_back(line);
    }

    pub(crate) fn text(&self) -> Option<String> {
        let mut words = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        (!words.is_empty()).then(|| words.make_contiguous().join("\n"))
    }
}
