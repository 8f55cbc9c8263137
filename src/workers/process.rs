//! One worker process: a line of JSON in, a line of JSON out, and a watch on its health.

use std::collections::VecDeque;
use std::io;
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::{ErrorMask, isolation};
use crate::event::{Event, Events};
use crate::record::Failure;

const MAX_REPLY_BYTES: u64 = 1 << 30;
/// What a function prints is passed on in pieces no longer than this.
const MAX_PRINTED_LINE: u64 = 64 << 10;
/// Lines of what it printed last that go into the report of a crash.
const LAST_WORDS: usize = 12;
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
    /// The run is ending, and the call was not started.
    Stopped,
    /// This is a rehearsal, which runs none of the project's code.
    Withheld,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reply {
    Value(Value),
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
    replies: BufReader<ChildStdout>,
    relay: JoinHandle<()>,
    watcher: Option<Child>,
    last_words: LastWords,
    mask: ErrorMask,
}

impl Process {
    /// `mask` hides keys in all that the worker prints and in its failures.
    pub(super) fn spawn(
        command: &mut Command,
        mask: ErrorMask,
        events: Events,
    ) -> io::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // In a group of its own, Ctrl-C does not reach it, so the call in flight can finish.
        #[cfg(unix)]
        command.process_group(0);
        let mut child = isolation::spawn(command.kill_on_drop(true))?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((requests, replies), printed) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let (last_words, relay) = LastWords::follow(printed, masking(mask.clone(), events));
        Ok(Self {
            child,
            requests,
            replies: BufReader::new(replies),
            relay,
            watcher: None,
            last_words,
            mask,
        })
    }

    /// For a worker that cannot watch the pipe while it is busy: a shell in its group does it.
    pub(super) fn watched(mut self) -> io::Result<Self> {
        self.watcher = watcher(&self.child)?;
        Ok(self)
    }

    /// Gives the process back unless the call was the end of it. `label` names the function.
    pub(super) async fn call(
        self,
        request: &[u8],
        label: &str,
        limit: Option<Duration>,
    ) -> (Option<Self>, Result<Value, Failure>) {
        let mask = self.mask.clone();
        let (process, result) = self.call_unmasked(request, label, limit).await;
        (process, result.map_err(|failure| mask.apply_to_failure(failure)))
    }

    async fn call_unmasked(
        mut self,
        request: &[u8],
        label: &str,
        limit: Option<Duration>,
    ) -> (Option<Self>, Result<Value, Failure>) {
        let mut line = Vec::new();
        let exchange = async {
            self.requests.write_all(request).await?;
            (&mut self.replies).take(MAX_REPLY_BYTES).read_until(b'\n', &mut line).await
        };
        let within = timeout(limit.unwrap_or(Duration::MAX), async {
            tokio::select! {
                biased;
                _ = exchange => {}
                // A process that it forked may hold the pipe open.
                _ = self.child.wait() => {}
            }
        });
        let failure = match within.await {
            Ok(()) if line.ends_with(b"\n") => return (Some(self), read(&line, label)),
            Ok(()) if line.len() as u64 == MAX_REPLY_BYTES => {
                Failure::new(format!("`{label}` returned more than 1 GiB"))
                    .hint("have it write large results to files, and return their names")
            }
            Ok(()) => {
                let (status, words) = self.end().await;
                let status =
                    status.map_or("it closed its pipe".into(), |status| status.to_string());
                let failure = Failure::new(format!("`{label}` ended its interpreter ({status})"));
                return (None, Err(Failure { detail: words, ..failure }));
            }
            Err(_) => {
                let seconds = limit.unwrap_or_default().as_secs_f64();
                Failure::new(format!("`{label}` did not return within {seconds} s"))
                    .hint("raise `timeout` on the action if it needs longer")
            }
        };
        // It may be gone already.
        let _ = self.child.kill().await;
        self.end().await;
        (None, Err(failure))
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

/// Passes events on to `events`, with the keys in printed lines hidden.
fn masking(mask: ErrorMask, events: Events) -> Events {
    Arc::new(move |event| match event {
        Event::Printed(line) => events(Event::Printed(mask.apply(&line))),
        other => events(other),
    })
}

fn read(line: &[u8], label: &str) -> Result<Value, Failure> {
    match serde_json::from_slice(line) {
        Ok(Reply::Value(value)) => Ok(value),
        Ok(Reply::Raised { kind, place, traceback, message }) => {
            let place = place.map(|place| format!(" at {place}")).unwrap_or_default();
            let parts = [message, traceback].into_iter().filter(|part| !part.is_empty());
            let detail = parts.collect::<Vec<_>>().join("\n");
            let is_denied = kind == "PermissionError" || detail.contains("EACCES");
            let failure = Failure::new(format!("`{label}` raised {kind}{place}")).detail(detail);
            Err(if is_denied && isolation::is_enabled() { failure.hint(ISOLATED) } else { failure })
        }
        Err(error) => {
            Err(Failure::new(format!("`{label}` returned something that cannot be stored"))
                .detail(error.to_string())
                .hint("return valid Unicode text, nested fewer than 100 levels deep"))
        }
    }
}

/// A shell in the child's process group, which kills the group once it is dropped or agac dies.
pub(crate) fn watcher(child: &Child) -> io::Result<Option<Child>> {
    #[cfg(unix)]
    if let Some(group) = child.id().and_then(|id| i32::try_from(id).ok()) {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "read line; kill -s KILL 0"]).process_group(group);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        return shell.spawn().map(Some);
    }
    Ok(None)
}

/// The lines that a process printed last.
#[derive(Clone, Default)]
pub(crate) struct LastWords(Arc<Mutex<VecDeque<String>>>);

impl LastWords {
    /// Passes each line on to `events`, until the pipe closes.
    pub(crate) fn follow(printed: ChildStderr, events: Events) -> (Self, JoinHandle<()>) {
        let words = Self::default();
        (words.clone(), tokio::spawn(words.relay(printed, events)))
    }

    async fn relay(self, printed: ChildStderr, events: Events) {
        let (mut printed, mut bytes) = (BufReader::new(printed), Vec::new());
        while let Ok(1..) =
            (&mut printed).take(MAX_PRINTED_LINE).read_until(b'\n', &mut bytes).await
        {
            let line = String::from_utf8_lossy(&bytes).trim_end().to_owned();
            bytes.clear();
            events(Event::Printed(line.clone()));
            let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            if last.len() == LAST_WORDS {
                last.pop_front();
            }
            last.push_back(line);
        }
    }

    pub(crate) fn text(&self) -> Option<String> {
        let mut words = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        (!words.is_empty()).then(|| words.make_contiguous().join("\n"))
    }
}
