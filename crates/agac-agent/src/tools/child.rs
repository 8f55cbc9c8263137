//! Runs a program for a tool, and leaves nothing of it behind.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use crate::Toolbox;
use agac_base::shutdown;

const MAX_OUTPUT_CHARS: usize = 100_000;
/// Kept of each end of the output. It is more than is shown, so that no key is cut before masking.
const MAX_BYTES_PER_END: usize = 3 * MAX_OUTPUT_CHARS;

pub(super) struct ChildOutput {
    /// `None` if a signal ended it.
    pub(super) exit_code: Option<i32>,
    /// Both of its streams.
    pub(super) output: String,
}

/// After `limit`, or at a stop, it is asked to end and has `grace` to do so.
pub(super) async fn run(
    toolbox: &Toolbox,
    command: &mut Command,
    limit: Duration,
    grace: Duration,
) -> Result<ChildOutput> {
    command.current_dir(&toolbox.location.root).env("NO_COLOR", "1").kill_on_drop(true);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let group = ProcessGroupGuard::for_command(command)?;
    let mut child = command.spawn()?;
    let (ends, pipes) = (RefCell::default(), (child.stdout.take(), child.stderr.take()));
    let mut reading =
        Box::pin(futures::future::join(drain_pipe(pipes.0, &ends), drain_pipe(pipes.1, &ends)));
    let waiting = async {
        let why = tokio::select! {
            status = child.wait() => return Ok(status),
            () = sleep(limit) => format!("it did not end within {} s, and was killed", limit.as_secs()),
            () = toolbox.stop.cancelled() => "it was stopped".into(),
        };
        terminate(&child);
        let _ = timeout(grace, child.wait()).await;
        Err(why)
    };
    let (ended, is_read) = {
        tokio::pin!(waiting);
        tokio::select! {
            ended = &mut waiting => (ended, false),
            _ = &mut reading => (waiting.await, true),
        }
    };
    drop((group, child));
    if !is_read {
        // A process that left the group may hold the pipes open for ever.
        let _ = timeout(Duration::from_millis(500), reading).await;
    }
    let output = ends.take().into_masked_text(toolbox);
    match ended {
        Ok(Ok(status)) if shutdown::was_stopped_by_shutdown(status).await => {
            bail!("it was stopped\n{output}")
        }
        Ok(status) => Ok(ChildOutput { exit_code: status?.code(), output }),
        Err(why) => bail!("{why}\n{output}"),
    }
}

#[derive(Default)]
struct HeadTailBuffer {
    head: Vec<u8>,
    tail: VecDeque<u8>,
}

async fn drain_pipe(pipe: Option<impl AsyncRead + Unpin>, ends: &RefCell<HeadTailBuffer>) {
    let (Some(mut pipe), mut buffer) = (pipe, vec![0; 16 << 10]) else { return };
    while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
        let HeadTailBuffer { head, tail } = &mut *ends.borrow_mut();
        let (first, rest) = buffer[..count].split_at(count.min(MAX_BYTES_PER_END - head.len()));
        head.extend(first);
        tail.extend(rest);
        tail.drain(..tail.len().saturating_sub(MAX_BYTES_PER_END));
    }
}

impl HeadTailBuffer {
    fn into_masked_text(mut self, toolbox: &Toolbox) -> String {
        self.head.extend(self.tail);
        let text = toolbox.mask.apply(&String::from_utf8_lossy(&self.head));
        let half = MAX_OUTPUT_CHARS / 2 - 20;
        match text.char_indices().nth(half).zip(text.char_indices().nth_back(half)) {
            Some(((end, _), (start, _))) if text.chars().count() > MAX_OUTPUT_CHARS => {
                format!("{}\n[The middle is left out.]\n{}", &text[..end], &text[start..])
            }
            _ => text,
        }
    }
}

/// A process group that is killed when this is dropped. Its leader kills it if agac dies first.
struct ProcessGroupGuard(#[cfg(unix)] Child);

#[cfg(unix)]
impl ProcessGroupGuard {
    fn for_command(command: &mut Command) -> Result<Self> {
        let mut leader = Command::new("/bin/sh");
        leader.args(["-c", agac_base::child_process::WATCHER_SCRIPT]).env_clear().process_group(0);
        let leader =
            leader.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        command.process_group(leader.id().map_or(0, u32::cast_signed));
        Ok(Self(leader))
    }
}

#[cfg(unix)]
impl Drop for ProcessGroupGuard {
    fn drop(&mut self) {
        if let Some(leader) = self.0.id() {
            // SAFETY: it takes no pointer. The leader is not reaped, so its id is still ours.
            unsafe { libc::killpg(leader.cast_signed(), libc::SIGKILL) };
        }
    }
}

#[cfg(unix)]
fn terminate(child: &Child) {
    if let Some(id) = child.id() {
        // SAFETY: it takes no pointer. The child is not reaped, so its id is still ours.
        unsafe { libc::kill(id.cast_signed(), libc::SIGTERM) };
    }
}

#[cfg(not(unix))]
impl ProcessGroupGuard {
    fn for_command(_: &mut Command) -> Result<Self> {
        Ok(Self())
    }
}

#[cfg(not(unix))]
fn terminate(_: &Child) {}
