//! Runs one command as a child process, and sees it to its end.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::pin::pin;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStdout, Command};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

const MAX_CHILDREN: u32 = 8;
/// In bytes, as is the next.
const MAX_STDOUT_BYTES: usize = 100_000;
const MAX_STDERR_BYTES: u64 = 16_000;
/// For a run to store the calls that are in flight.
const SHUTDOWN_GRACE_PERIOD: Duration = Duration::from_secs(30);

pub(super) struct CommandLauncher {
    program: PathBuf,
    project_dir: PathBuf,
    workflows_dir: Option<PathBuf>,
    timeout: Duration,
    permits: Semaphore,
}

pub(super) struct CommandOutcome {
    pub(super) exit_code: Option<i32>,
    pub(super) stdout: String,
    pub(super) stderr: String,
    /// Why it was not left to finish.
    pub(super) stop_reason: Option<String>,
}

impl CommandLauncher {
    pub(super) fn new(folder: PathBuf, shelf: Option<PathBuf>, timeout: Duration) -> Result<Self> {
        let program = std::env::current_exe().context("cannot find agac's own program")?;
        Ok(Self {
            program,
            project_dir: folder,
            workflows_dir: shelf,
            timeout,
            permits: Semaphore::new(MAX_CHILDREN as usize),
        })
    }

    /// Returns once no child is left.
    pub(super) async fn close(&self) {
        let _all = self.permits.acquire_many(MAX_CHILDREN).await;
        self.permits.close();
    }

    pub(super) async fn run(
        &self,
        arguments: &[String],
        only_reads: bool,
        stop: impl Future<Output = ()>,
    ) -> Result<CommandOutcome> {
        let mut stop = pin!(stop);
        let _place = tokio::select! {
            biased;
            () = &mut stop => bail!("the call was cancelled before it began"),
            place = self.permits.acquire() => place?,
        };
        let log = tempfile::tempfile().context("cannot make a temporary file")?;
        let spawned = self.build_command(arguments).stderr(log.try_clone()?).spawn();
        let mut child = spawned.context("cannot start agac with these arguments")?;
        // A schema is of no use in part, and no project makes it longer.
        let is_schema = arguments.first().is_some_and(|command| command == "config-schema");
        let most_bytes = if is_schema { usize::MAX } else { MAX_STDOUT_BYTES };
        let pipe = child.stdout.take().context("no output")?;
        let data = tokio::spawn(read_stdout(pipe, only_reads, most_bytes));
        let seconds = self.timeout.as_secs();
        let stopped = tokio::select! {
            _ = child.wait() => None,
            () = stop => Some("The command was cancelled.".to_owned()),
            () = sleep(self.timeout) => {
                Some(format!("The command was stopped at the server's timeout of {seconds} s."))
            }
        };
        let code = terminate_child(&mut child).await?.code();
        // Something that the project's code left running may hold the pipe open.
        let stdout = match timeout(Duration::from_secs(2), data).await {
            Ok(read) => read??,
            Err(_) => String::new(),
        };
        Ok(CommandOutcome {
            exit_code: code,
            stdout,
            stderr: read_head_and_tail(log)?,
            stop_reason: stopped,
        })
    }

    fn build_command(&self, arguments: &[String]) -> Command {
        let mut command = Command::new(&self.program);
        command.current_dir(&self.project_dir).stdin(Stdio::null()).stdout(Stdio::piped());
        command.env("NO_COLOR", "1").env_remove("CLICOLOR_FORCE").env("AGAC_EXIT_CODES", "");
        command.arg("--log-format=text");
        if let Some(shelf) = &self.workflows_dir {
            command.arg("--workflows-dir").arg(shelf);
        }
        command.args(arguments).kill_on_drop(true);
        // A signal to the server's group would be its second, which ends it at once.
        #[cfg(unix)]
        command.process_group(0);
        // A run must not go on spending when its server has been killed.
        #[cfg(target_os = "linux")]
        // SAFETY: `prctl` allocates nothing and takes no lock, so it may follow a fork.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM as libc::c_ulong);
                Ok(())
            });
        }
        command
    }
}

/// Asks a child that is still at work to stop, and kills its group if it does not.
async fn terminate_child(child: &mut Child) -> io::Result<ExitStatus> {
    #[cfg(unix)]
    if let Some(id) = child.id().and_then(|id| libc::pid_t::try_from(id).ok()) {
        // SAFETY: the child has not been waited for, so the id is still its own.
        unsafe { libc::kill(id, libc::SIGTERM) };
        if timeout(SHUTDOWN_GRACE_PERIOD, child.wait()).await.is_err() {
            // SAFETY: as above; the child leads its group.
            unsafe { libc::killpg(id, libc::SIGKILL) };
        }
    }
    if child.try_wait()?.is_none() {
        child.start_kill()?;
    }
    child.wait().await
}

/// A command that only reads ends quietly when its pipe closes. Any other is heard out.
async fn read_stdout(
    mut pipe: ChildStdout,
    only_reads: bool,
    most_bytes: usize,
) -> io::Result<String> {
    let mut bytes = Vec::new();
    (&mut pipe).take((most_bytes as u64).saturating_add(1)).read_to_end(&mut bytes).await?;
    if bytes.len() <= most_bytes {
        return Ok(String::from_utf8_lossy(&bytes).into_owned());
    }
    if !only_reads {
        tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await?;
    }
    let whole_lines = bytes[..most_bytes].iter().rposition(|&byte| byte == b'\n');
    bytes.truncate(whole_lines.filter(|&end| end > most_bytes / 2).unwrap_or(most_bytes));
    Ok(format!(
        "{}\n[Cut at {most_bytes} bytes. Ask for less, such as one action, record or field.]",
        String::from_utf8_lossy(&bytes)
    ))
}

/// A log starts with the warnings, and ends with the summary.
fn read_head_and_tail(mut log: File) -> io::Result<String> {
    let (length, mut bytes) = (log.metadata()?.len(), Vec::new());
    log.rewind()?;
    if length > MAX_STDERR_BYTES {
        (&mut log).take(MAX_STDERR_BYTES / 2).read_to_end(&mut bytes)?;
        bytes.extend(format!("\n[{} bytes left out]\n", length - MAX_STDERR_BYTES).bytes());
        log.seek(SeekFrom::Start(length - MAX_STDERR_BYTES / 2))?;
    }
    log.take(MAX_STDERR_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
