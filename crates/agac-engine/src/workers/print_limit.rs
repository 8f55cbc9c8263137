//! Passes what a worker prints on to the run's events, with API keys masked. It limits how much one
//! call of a function may print, so that a runaway loop cannot flood the terminal or the log.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use agac_agent::ErrorMask;

use crate::event::{Event, EventSink};
use crate::output::format::number;

/// The most bytes of one call's printed output that are passed on.
const MAX_CALL_BYTES: usize = 16 << 20;
const MAX_CALL_LINES: u64 = 200_000;
/// A pipe that gives no line for this long is considered empty.
const DRAIN_POLL_INTERVAL: Duration = Duration::from_millis(20);
const MAX_DRAIN_POLLS: usize = 50;

/// Counts how much a worker has printed since its latest call began. Clones share the counts.
#[derive(Clone, Default)]
pub(super) struct PrintLimiter(Arc<Mutex<CallPrintCounts>>);

#[derive(Default)]
struct CallPrintCounts {
    function_name: String,
    bytes: usize,
    lines: u64,
    is_truncated: bool,
}

impl PrintLimiter {
    pub(super) fn begin_call(&self, function_name: &str) {
        *self.lock_counts() = CallPrintCounts {
            function_name: function_name.to_owned(),
            ..CallPrintCounts::default()
        };
    }

    /// Returns a function that passes lines on to `events`, up to the limit and with keys masked.
    pub(super) fn line_forwarder(
        &self,
        mask: ErrorMask,
        events: EventSink,
    ) -> impl Fn(&str) + Send + use<> {
        let limiter = self.clone();
        move |line| {
            let mut counts = limiter.lock_counts();
            counts.lines += 1;
            if counts.is_truncated {
                return;
            }
            counts.bytes += line.len();
            counts.is_truncated = counts.bytes > MAX_CALL_BYTES || counts.lines > MAX_CALL_LINES;
            let shown =
                if counts.is_truncated { counts.truncation_notice() } else { mask.apply(line) };
            drop(counts);
            events(Event::FunctionOutput(shown));
        }
    }

    /// After a call whose output was truncated, waits for the lines that are still in the pipe,
    /// which would otherwise be shown as the next call's.
    pub(super) async fn drain_truncated_output(&self) {
        if !self.lock_counts().is_truncated {
            return;
        }
        // A thread of the function may go on printing for ever.
        for _ in 0..MAX_DRAIN_POLLS {
            let lines = self.lock_counts().lines;
            tokio::time::sleep(DRAIN_POLL_INTERVAL).await;
            if self.lock_counts().lines == lines {
                return;
            }
        }
    }

    fn lock_counts(&self) -> MutexGuard<'_, CallPrintCounts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl CallPrintCounts {
    fn truncation_notice(&self) -> String {
        format!(
            "warning: `{}` printed more than {} MiB or {} lines in one call, so the rest is left \
             out; have it write its log to a file",
            self.function_name,
            MAX_CALL_BYTES >> 20,
            number(MAX_CALL_LINES)
        )
    }
}
