//! Work that the page starts. Each job is an ordinary agac command, which outlives the server.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use agac_engine::api::{CommandLine, Launcher};
use anyhow::{Context, Result};
use serde::Serialize;

use super::reply::RouteError;
use super::{WebServer, locked};

/// How much of the end of a job's output is kept.
const MAX_OUTPUT_BYTES: u64 = 8 << 10;

/// By run, the latest.
#[derive(Default)]
pub(super) struct BackgroundJobs(Mutex<HashMap<String, BackgroundJob>>);

#[derive(Clone, Default, Serialize)]
pub(super) struct BackgroundJob {
    /// `None` while it works.
    pub(super) exit_code: Option<i32>,
    output: String,
}

impl BackgroundJobs {
    pub(super) fn latest_for_run(&self, run: &str) -> Option<BackgroundJob> {
        locked(&self.0).get(run).cloned()
    }
}

impl WebServer {
    pub(super) fn agac_command(&self, line: &CommandLine) -> Result<Command> {
        Launcher::for_project(self.context.location()).command(line)
    }

    pub(super) fn launch_job(
        self: &Arc<Self>,
        run: &str,
        line: &CommandLine,
    ) -> Result<(), RouteError> {
        let mut jobs = locked(&self.jobs.0);
        if jobs.get(run).is_some_and(|job| job.exit_code.is_none()) {
            return Err(RouteError::conflict("it is running already"));
        }
        let start = || {
            let log = tempfile::tempfile()?;
            anyhow::Ok((
                self.agac_command(line)?.stdout(Stdio::null()).stderr(log.try_clone()?).spawn()?,
                log,
            ))
        };
        let (mut child, log) = start().context("cannot start agac")?;
        jobs.insert(run.to_owned(), BackgroundJob::default());
        let (server, run) = (self.clone(), run.to_owned());
        std::thread::spawn(move || {
            let code = child.wait().ok().and_then(|status| status.code()).unwrap_or(-1);
            let job =
                BackgroundJob { exit_code: Some(code), output: read_tail(log).unwrap_or_default() };
            locked(&server.jobs.0).insert(run, job);
        });
        Ok(())
    }
}

fn read_tail(mut log: File) -> Result<String> {
    let mut bytes = Vec::new();
    log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(MAX_OUTPUT_BYTES)))?;
    log.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
}
