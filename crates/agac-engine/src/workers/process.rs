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
use super::printed::PrintLimiter;
use super::result_size::{ResultSize, SizeLimitedLines};
use crate::event::EventSink;
use agac_agent::ErrorMask;
use agac_agent::mcp::{McpCallFailure, McpError};
use agac_base::child_process::{OutputTail, spawn_group_watcher};
use agac_base::shutdown;
use agac_base::text::truncate_chars;
use agac_store::record::RecordFailure;

/// An exception's message may quote all of a function's input.
const MAX_ERROR_CHARS: usize = 100_000;
/// How long it may take over flushing files and exit handlers.
const EXIT_GRACE_PERIOD: Duration = Duration::from_secs(5);
const SANDBOX_WRITE_HINT: &str = "a sandbox run writes only to its copy of the project and to TMPDIR; \
    use a relative path, or set `stub: true` for the action in sandbox.yml";

/// Why a call gave no value.
#[derive(Debug)]
pub enum FunctionCallError {
    /// The function's fault: it raised, hung or killed its process. Later calls are unaffected.
    Failed(RecordFailure),
    /// No function can run.
    Unavailable(anyhow::Error),
    /// The run is ending, and the call was not started or not finished.
    Stopped,
    /// This is a rehearsal, which runs none of the project's code.
    DryRun,
}

impl From<McpError> for FunctionCallError {
    fn from(error: McpError) -> Self {
        match error {
            McpError::Failed(McpCallFailure { cause, detail, hint }) => {
                Self::Failed(RecordFailure { detail, hint, ..RecordFailure::new(cause) })
            }
            McpError::Unavailable(error) => Self::Unavailable(error.into()),
            McpError::Stopped => Self::Stopped,
        }
    }
}

/// Why one process gave no value.
pub(super) enum WorkerProcessError {
    Failed(RecordFailure),
    /// The process had died before it read the request, so the function was never called.
    RequestUnread(RecordFailure),
    /// It failed while agac was stopping, perhaps of the same signal.
    Stopped,
}

impl From<WorkerProcessError> for FunctionCallError {
    fn from(error: WorkerProcessError) -> Self {
        match error {
            WorkerProcessError::Failed(failure) | WorkerProcessError::RequestUnread(failure) => {
                Self::Failed(failure)
            }
            WorkerProcessError::Stopped => Self::Stopped,
        }
    }
}

/// One request to a worker.
pub(super) struct WorkerCall<'a> {
    /// A line of JSON.
    pub(super) request: &'a [u8],
    /// Names the function in messages.
    pub(super) function_name: &'a str,
    pub(super) time_limit: Option<Duration>,
    pub(super) result_limit: ResultSize,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum WorkerReply {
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

pub(super) struct WorkerProcess {
    child: Child,
    /// The worker and all that it started are killed when this closes.
    requests: ChildStdin,
    replies: BufReader<SizeLimitedLines<ChildStdout>>,
    stderr_task: JoinHandle<()>,
    watcher: Option<Child>,
    output_tail: OutputTail,
    print_limiter: PrintLimiter,
    mask: ErrorMask,
    is_isolated: bool,
}

impl WorkerProcess {
    /// `mask` hides keys in all that the worker prints and in its failures.
    pub(super) fn spawn(
        command: &mut Command,
        isolation: &Isolation,
        mask: ErrorMask,
        events: EventSink,
    ) -> io::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // In a group of its own, Ctrl-C does not reach it, so the call in flight can finish.
        #[cfg(unix)]
        command.process_group(0);
        let mut child = isolation.spawn(command.kill_on_drop(true))?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((requests, replies), printed) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let print_limit = PrintLimiter::default();
        let (last_words, relay) =
            OutputTail::spawn_reader(printed, print_limit.line_forwarder(mask.clone(), events));
        Ok(Self {
            child,
            requests,
            replies: BufReader::new(SizeLimitedLines::new(replies)),
            stderr_task: relay,
            watcher: None,
            output_tail: last_words,
            print_limiter: print_limit,
            mask,
            is_isolated: isolation.is_enabled(),
        })
    }

    /// For a worker that cannot watch the pipe while it is busy: a shell in its group does it.
    pub(super) fn with_watcher(mut self) -> io::Result<Self> {
        self.watcher = spawn_group_watcher(&self.child)?;
        Ok(self)
    }

    /// Gives the process back unless the call was the end of it.
    pub(super) async fn call(
        self,
        call: &WorkerCall<'_>,
    ) -> (Option<Self>, Result<Value, WorkerProcessError>) {
        let mask = self.mask.clone();
        let (process, result) = self.call_unmasked(call).await;
        let result = result.map_err(|error| match error {
            _ if shutdown::is_requested() => WorkerProcessError::Stopped,
            WorkerProcessError::Failed(failure) => {
                WorkerProcessError::Failed(mask_and_truncate(failure, &mask))
            }
            WorkerProcessError::RequestUnread(failure) => {
                WorkerProcessError::RequestUnread(mask_and_truncate(failure, &mask))
            }
            WorkerProcessError::Stopped => WorkerProcessError::Stopped,
        });
        (process, result)
    }

    async fn call_unmasked(
        mut self,
        call: &WorkerCall<'_>,
    ) -> (Option<Self>, Result<Value, WorkerProcessError>) {
        let WorkerCall { request, function_name: label, time_limit, result_limit } = *call;
        if matches!(self.child.try_wait(), Ok(Some(_))) {
            return (None, Err(self.unexpected_exit_error(label, false).await));
        }
        self.replies.get_mut().limit = result_limit;
        self.print_limiter.begin_call(label);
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
                self.print_limiter.drain_truncated_output().await;
                let result = parse_reply(&line, call, self.is_isolated);
                return (Some(self), result.map_err(WorkerProcessError::Failed));
            }
            Ok(()) if self.replies.get_ref().is_exceeded => result_limit.exceeded_failure(label),
            Ok(()) => {
                let was_read = is_sent && !holds_unread_bytes(&self.requests);
                return (None, Err(self.unexpected_exit_error(label, was_read).await));
            }
            Err(_) => {
                let seconds = time_limit.unwrap_or_default().as_secs_f64();
                RecordFailure::new(format!("`{label}` did not return within {seconds} s"))
                    .hint("raise `timeout` on the action if it needs longer")
            }
        };
        // It may be gone already.
        let _ = self.child.kill().await;
        self.wait_for_exit().await;
        (None, Err(WorkerProcessError::Failed(failure)))
    }

    /// The error for a process that has ended in place of answering.
    async fn unexpected_exit_error(self, label: &str, was_read: bool) -> WorkerProcessError {
        let (status, words) = self.wait_for_exit().await;
        if let Some(status) = status
            && shutdown::was_stopped_by_shutdown(status).await
        {
            return WorkerProcessError::Stopped;
        }
        let status = status.map_or("it closed its pipe".into(), |status| status.to_string());
        let failure = RecordFailure::new(format!("`{label}` ended its interpreter ({status})"));
        let failure = RecordFailure { detail: words, ..failure };
        if was_read {
            WorkerProcessError::Failed(failure)
        } else {
            WorkerProcessError::RequestUnread(failure)
        }
    }

    /// Lets it end in good order.
    pub(super) async fn close(mut self) {
        // If that fails, it is dead or will be killed.
        let _ = timeout(EXIT_GRACE_PERIOD, self.requests.write_all(b"\n")).await;
        self.wait_for_exit().await;
    }

    async fn wait_for_exit(mut self) -> (Option<ExitStatus>, Option<String>) {
        let status = timeout(EXIT_GRACE_PERIOD, self.child.wait()).await.ok().and_then(Result::ok);
        drop((self.requests, self.child, self.watcher));
        // A process that it detached may keep the pipe open for ever.
        let _ = timeout(Duration::from_millis(500), self.stderr_task).await;
        (status, self.output_tail.text())
    }
}

/// Hides keys before it cuts the detail, so that no part of a key is left.
fn mask_and_truncate(failure: RecordFailure, mask: &ErrorMask) -> RecordFailure {
    let cause = mask.apply(&failure.cause);
    let detail = failure.detail.as_deref().map(|text| mask.apply(text));
    let detail = detail.map(|text| truncate_chars(&text, MAX_ERROR_CHARS).into_owned());
    RecordFailure { cause, detail, ..failure }
}

/// Tells a worker that is in a call when agac is stopping. `python/agac_signals.py` reads it.
async fn announce_shutdown(requests: &mut ChildStdin) -> std::convert::Infallible {
    shutdown::wait_for_request().await;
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

fn parse_reply(line: &[u8], call: &WorkerCall, is_isolated: bool) -> Result<Value, RecordFailure> {
    let label = call.function_name;
    match serde_json::from_slice(line) {
        Ok(WorkerReply::Value(value)) => Ok(value),
        Ok(WorkerReply::TooLarge(())) => Err(call.result_limit.exceeded_failure(label)),
        Ok(WorkerReply::Raised { kind, place, traceback, message }) => {
            let place = place.map(|place| format!(" at {place}")).unwrap_or_default();
            let parts = [message, traceback].into_iter().filter(|part| !part.is_empty());
            let detail = parts.collect::<Vec<_>>().join("\n");
            let is_denied = kind == "PermissionError" || detail.contains("EACCES");
            let failure =
                RecordFailure::new(format!("`{label}` raised {kind}{place}")).detail(detail);
            Err(if is_denied && is_isolated { failure.hint(SANDBOX_WRITE_HINT) } else { failure })
        }
        Err(error) => {
            Err(RecordFailure::new(format!("`{label}` returned something that cannot be stored"))
                .detail(error.to_string())
                .hint("return valid Unicode text, nested fewer than 100 levels deep"))
        }
    }
}
