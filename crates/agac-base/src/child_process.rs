//! Help with child processes: ending them with agac, and keeping the end of what they print.

use std::collections::VecDeque;
use std::io;
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStderr, Command};
use tokio::task::JoinHandle;

/// Kills its process group once its input closes. It outlasts a signal to all of agac's processes.
pub const WATCHER_SCRIPT: &str = "trap '' HUP INT TERM; read line; kill -s KILL 0";

/// What a function prints is passed on in pieces no longer than this.
const MAX_LINE_BYTES: u64 = 64 << 10;
/// Lines of what it printed last that go into the report of a crash.
const MAX_TAIL_LINES: usize = 12;

/// A shell in the child's process group, which kills the group once it is dropped or agac dies.
pub fn spawn_group_watcher(child: &Child) -> io::Result<Option<Child>> {
    #[cfg(unix)]
    if let Some(group) = child.id().and_then(|id| i32::try_from(id).ok()) {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", WATCHER_SCRIPT]).process_group(group);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        return shell.spawn().map(Some);
    }
    Ok(None)
}

/// The lines that a process printed last.
#[derive(Clone, Default)]
pub struct OutputTail(Arc<Mutex<VecDeque<String>>>);

impl OutputTail {
    /// Passes each line on to `show`, until the pipe closes.
    pub fn spawn_reader(
        printed: ChildStderr,
        show: impl Fn(&str) + Send + 'static,
    ) -> (Self, JoinHandle<()>) {
        let words = Self::default();
        (words.clone(), tokio::spawn(words.forward_lines(printed, show)))
    }

    async fn forward_lines(self, printed: ChildStderr, show: impl Fn(&str)) {
        let mut printed = BufReader::new(printed);
        let mut bytes = Vec::new();
        while let Ok(1..) = (&mut printed).take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes).await
        {
            let line = String::from_utf8_lossy(&bytes).trim_end().to_owned();
            bytes.clear();
            show(&line);
            self.push_line(line);
            // A flood of short lines must not keep the thread from timeouts and other calls.
            tokio::task::coop::consume_budget().await;
        }
    }

    fn push_line(&self, line: String) {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if last.len() == MAX_TAIL_LINES {
            last.pop_front();
        }
        last.push_back(line);
    }

    pub fn text(&self) -> Option<String> {
        let mut words = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        (!words.is_empty()).then(|| words.make_contiguous().join("\n"))
    }
}
