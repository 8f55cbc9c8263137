//! Work that the page starts. Each job is an ordinary agac command, which outlives the server.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use serde::Serialize;

use super::reply::Refusal;
use super::{Server, locked};

/// How much of the end of a job's output is kept.
const KEPT_BYTES: u64 = 8 << 10;

/// By run, the latest.
#[derive(Default)]
pub(super) struct Jobs(Mutex<HashMap<String, Job>>);

#[derive(Clone, Default, Serialize)]
pub(super) struct Job {
    /// `None` while it works.
    pub(super) exit_code: Option<i32>,
    output: String,
}

impl Jobs {
    pub(super) fn of(&self, run: &str) -> Option<Job> {
        locked(&self.0).get(run).cloned()
    }
}

impl Server {
    pub(super) fn agac(&self, args: &[String]) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.current_dir(self.context.root()).stdin(Stdio::null()).env("NO_COLOR", "1");
        if let Some(shelf) = &self.context.location().workflows_dir {
            command.arg("--workflows-dir").arg(shelf);
        }
        command.args(args);
        // Ctrl-C in the server's terminal must not reach it.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        Ok(command)
    }

    pub(super) fn launch(self: &Arc<Self>, run: &str, args: &[String]) -> Result<(), Refusal> {
        let mut jobs = locked(&self.jobs.0);
        if jobs.get(run).is_some_and(|job| job.exit_code.is_none()) {
            return Err(Refusal::conflict("it is running already"));
        }
        let start = || {
            let log = tempfile::tempfile()?;
            anyhow::Ok((
                self.agac(args)?.stdout(Stdio::null()).stderr(log.try_clone()?).spawn()?,
                log,
            ))
        };
        let (mut child, log) = start().context("cannot start agac")?;
        jobs.insert(run.to_owned(), Job::default());
        let (server, run) = (self.clone(), run.to_owned());
        std::thread::spawn(move || {
            let code = child.wait().ok().and_then(|status| status.code()).unwrap_or(-1);
            let job = Job { exit_code: Some(code), output: tail(log).unwrap_or_default() };
            locked(&server.jobs.0).insert(run, job);
        });
        Ok(())
    }
}

fn tail(mut log: File) -> Result<String> {
    let mut bytes = Vec::new();
    log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(KEPT_BYTES)))?;
    log.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
}
