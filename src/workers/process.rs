//! One worker process: a line of JSON in, a line of JSON out, and a watch on its health.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::isolation::Isolation;
use super::printed::PrintLimit;
use super::result_size::{LimitedLines, ResultSize};
use crate::agent::ErrorMask;
use crate::child_process::{LastWords, watcher};
use crate::event::Events;
use crate::mcp::{McpCallFailure, McpError};
use crate::record::Failure;
use crate::shutdown;
use crate::text::clipped;

/// An exception's message may quote all of a function's input.
const MAX_ERROR_CHARS: usize = 100_000;
/// How long it may take over flushing files and exit handlers.
const GRACE: Duration = Duration::from_secs(5);
const ISOLATED: &str = "a sandbox run writes only to its copy of the project and to TMPDIR; \
    use a relative path, or set `stub: true` for the action in sandbox.yml";

/// Why a call gave no value.
#[derive(Debug)]
pub(crate) enum Fault {
    /// The function's fault: it raised, hung or killed its process. Later calls are unaffected.
    Failed(Failure),
    /// No function can run.
    Unavailable(anyhow::Error),
    /// The run is ending, and the call was not started or not finished.
    Stopped,
    /// This is a rehearsal, which runs none of the project's code.
    Withheld,
}

impl From<McpError> for Fault {
    fn from(error: McpError) -> Self {
        match error {
            McpError::Failed(McpCallFailure { cause, detail, hint }) => {
                Self::Failed(Failure { detail, hint, ..Failure::new(cause) })
            }
            McpError::Unavailable(error) => Self::Unavailable(error.into()),
            McpError::Stopped => Self::Stopped,
        }
    }
}

/// Why one process gave no value.
pub(super) enum CallError {
    Failed(Failure),
    /// The process had died before it read the request, so the function was never called.
    Unread(Failure),
    /// It failed while agac was stopping, perhaps of the same signal.
    Stopped,
}

impl From<CallError> for Fault {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Failed(failure) | CallError::Unread(failure) => Self::Failed(failure),
            CallError::Stopped => Self::Stopped,
        }
    }
}

/// One request to a worker.
pub(super) struct Call<'a> {
    /// A line of JSON.
    pub(super) request: &'a [u8],
    /// Names the function in messages.
    pub(super) label: &'a str,
    pub(super) time_limit: Option<Duration>,
    pub(super) result_limit: ResultSize,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reply {
    Value(Value),
    /// A generator was stopped at the limit on a result.
    TooLarge(()),
    Raised {
        kind: String,
        place: Option<String>,
        traceback: String,
        /// For a language whose traceback lacks it.
        #[serde(default)]
        message: String,
    },
}

pub(super) struct Process {
    child: Child,
    /// The worker and all that it started are killed when this closes.
    requests: ChildStdin,
    replies: BufReader<LimitedLines<ChildStdout>>,
    relay: JoinHandle<()>,
    watcher: Option<Child>,
    last_words: LastWords,
    print_limit: PrintLimit,
    mask: ErrorMask,
    is_isolated: bool,
}

impl Process {
    /// `mask` hides keys in all that the worker prints and in its failures.
    pub(super) fn spawn(
        command: &mut Command,
        isolation: &Isolation,
        mask: ErrorMask,
        events: Events,
    ) -> io::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // In a group of its own, Ctrl-C does not reach it, so the call in flight can finish.
        #[cfg(unix)]
        command.process_group(0);
        let mut child = isolation.spawn(command.kill_on_drop(true))?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((requests, replies), printed) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let print_limit = PrintLimit::default();
        let (last_words, relay) =
            LastWords::follow(printed, print_limit.apply(mask.clone(), events));
        Ok(Self {
            child,
            requests,
            replies: BufReader::new(LimitedLines::new(replies)),
            relay,
            watcher: None,
            last_words,
            print_limit,
            mask,
            is_isolated: isolation.is_enabled(),
        })
    }

    /// For a worker that cannot watch the pipe while it is busy: a shell in its group does it.
    pub(super) fn watched(mut self) -> io::Result<Self> {
        self.watcher = watcher(&self.child)?;
        Ok(self)
    }

    /// Gives the process back unless the call was the end of it.
    pub(super) async fn call(self, call: &Call<'_>) -> (Option<Self>, Result<Value, CallError>) {
        let mask = self.mask.clone();
        let (process, result) = self.call_unmasked(call).await;
        let result = result.map_err(|error| match error {
            _ if shutdown::is_requested() => CallError::Stopped,
            CallError::Failed(failure) => CallError::Failed(for_storing(failure, &mask)),
            CallError::Unread(failure) => CallError::Unread(for_storing(failure, &mask)),
            CallError::Stopped => CallError::Stopped,
        });
        (process, result)
    }

    async fn call_unmasked(mut self, call: &Call<'_>) -> (Option<Self>, Result<Value, CallError>) {
        let Call { request, label, time_limit, result_limit } = *call;
        if matches!(self.child.try_wait(), Ok(Some(_))) {
            return (None, Err(self.explain_end(label, false).await));
        }
        self.replies.get_mut().limit = result_limit;
        self.print_limit.begin_call(label);
        let mut line = Vec::new();
        let mut is_sent = false;
        let exchange = async {
            self.requests.write_all(request).await?;
            is_sent = true;
            tokio::select! {
                biased;
                read = self.replies.read_until(b'\n', &mut line) => read,
                never = announce_shutdown(&mut self.requests) => match never {},
            }
        };
        let within = timeout(time_limit.unwrap_or(Duration::MAX), async {
            tokio::select! {
                biased;
                _ = exchange => {}
                // A process that it forked may hold the pipe open.
                _ = self.child.wait() => {}
            }
        });
        let failure = match within.await {
            Ok(()) if line.ends_with(b"\n") => {
                self.print_limit.skip_rest().await;
                let result = read(&line, call, self.is_isolated);
                return (Some(self), result.map_err(CallError::Failed));
            }
            Ok(()) if self.replies.get_ref().is_exceeded => result_limit.failure(label),
            Ok(()) => {
                let was_read = is_sent && !holds_unread_bytes(&self.requests);
                return (None, Err(self.explain_end(label, was_read).await));
            }
            Err(_) => {
                let seconds = time_limit.unwrap_or_default().as_secs_f64();
                Failure::new(format!("`{label}` did not return within {seconds} s"))
                    .hint("raise `timeout` on the action if it needs longer")
            }
        };
        // It may be gone already.
        let _ = self.child.kill().await;
        self.end().await;
        (None, Err(CallError::Failed(failure)))
    }

    /// The error for a process that has ended in place of answering.
    async fn explain_end(self, label: &str, was_read: bool) -> CallError {
        let (status, words) = self.end().await;
        if let Some(status) = status
            && shutdown::has_ended(status).await
        {
            return CallError::Stopped;
        }
        let status = status.map_or("it closed its pipe".into(), |status| status.to_string());
        let failure = Failure::new(format!("`{label}` ended its interpreter ({status})"));
        let failure = Failure { detail: words, ..failure };
        if was_read { CallError::Failed(failure) } else { CallError::Unread(failure) }
    }

    /// Lets it end in good order.
    pub(super) async fn close(mut self) {
        // If that fails, it is dead or will be killed.
        let _ = timeout(GRACE, self.requests.write_all(b"\n")).await;
        self.end().await;
    }

    async fn end(mut self) -> (Option<ExitStatus>, Option<String>) {
        let status = timeout(GRACE, self.child.wait()).await.ok().and_then(Result::ok);
        drop((self.requests, self.child, self.watcher));
        // A process that it detached may keep the pipe open for ever.
        let _ = timeout(Duration::from_millis(500), self.relay).await;
        (status, self.last_words.text())
    }
}

/// Hides keys before it cuts the detail, so that no part of a key is left.
fn for_storing(failure: Failure, mask: &ErrorMask) -> Failure {
    let cause = mask.apply(&failure.cause);
    let detail = failure.detail.as_deref().map(|text| mask.apply(text));
    let detail = detail.map(|text| clipped(&text, MAX_ERROR_CHARS).into_owned());
    Failure { cause, detail, ..failure }
}

/// Tells a worker that is in a call when agac is stopping. `python/agac_signals.py` reads it.
async fn announce_shutdown(requests: &mut ChildStdin) -> std::convert::Infallible {
    shutdown::requested().await;
    // If that fails, the worker is dead, which the call finds out.
    let _ = requests.write_all(b" ").await;
    std::future::pending().await
}

/// Linux tells this at either end of a pipe. Other systems may answer no.
#[cfg(unix)]
fn holds_unread_bytes(pipe: &ChildStdin) -> bool {
    let descriptor = std::os::fd::AsRawFd::as_raw_fd(pipe);
    let mut count: libc::c_int = 0;
    // SAFETY: the pipe is open, and the call only writes one integer to `count`.
    unsafe { libc::ioctl(descriptor, libc::FIONREAD, &mut count) == 0 && count > 0 }
}

#[cfg(not(unix))]
fn holds_unread_bytes(_: &ChildStdin) -> bool {
    false
}

fn read(line: &[u8], call: &Call, is_isolated: bool) -> Result<Value, Failure> {
    let label = call.label;
    match serde_json::from_slice(line) {
        Ok(Reply::Value(value)) => Ok(value),
        Ok(Reply::TooLarge(())) => Err(call.result_limit.failure(label)),
        Ok(Reply::Raised { kind, place, traceback, message }) => {
            let place = place.map(|place| format!(" at {place}")).unwrap_or_default();
            let parts = [message, traceback].into_iter().filter(|part| !part.is_empty());
            let detail = parts.collect::<Vec<_>>().join("\n");
            let is_denied = kind == "PermissionError" || detail.contains("EACCES");
            let failure = Failure::new(format!("`{label}` raised {kind}{place}")).detail(detail);
            Err(if is_denied && is_isolated { failure.hint(ISOLATED) } else { failure })
        }
        Err(error) => {
            Err(Failure::new(format!("`{label}` returned something that cannot be stored"))
                .detail(error.to_string())
                .hint("return valid Unicode text, nested fewer than 100 levels deep"))
        }
    }
}
