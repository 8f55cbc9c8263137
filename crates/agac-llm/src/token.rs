//! A short-lived token that a program prints.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use reqwest::header::{HeaderName, HeaderValue};
use tokio::process::Command;
use tokio::time::{Instant, timeout};

use super::call::FatalError;
use super::server::{VendorServer, secret_header};
use agac_base::environment::Environment;

const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct CommandToken {
    pub(super) header: HeaderName,
    prefix: String,
    arguments: Vec<String>,
    folder: PathBuf,
    environment: Environment,
    refresh_interval: Duration,
    /// Locked while the program runs, so that all who wait share one run.
    current: tokio::sync::Mutex<Option<(Instant, Result<HeaderValue, FatalError>)>>,
    issued_tokens: Mutex<Vec<String>>,
}

impl CommandToken {
    pub(super) fn new(
        header: HeaderName,
        prefix: String,
        arguments: Vec<String>,
        folder: PathBuf,
        environment: Environment,
        refresh: Duration,
    ) -> Self {
        let (current, printed) = Default::default();
        Self {
            header,
            prefix,
            arguments,
            folder,
            environment,
            refresh_interval: refresh,
            current,
            issued_tokens: printed,
        }
    }

    pub(super) async fn header_value(
        &self,
        server: &VendorServer,
    ) -> Result<HeaderValue, FatalError> {
        let mut current = self.current.lock().await;
        match current.as_ref().filter(|(made, _)| made.elapsed() < self.refresh_interval) {
            Some((_, value)) => value.clone(),
            None => current.insert((Instant::now(), self.run_command(server).await)).1.clone(),
        }
    }

    /// Forgets a token that the server has refused, unless it is newer than that request.
    pub(super) async fn expire(&self, sent: Instant) {
        self.current.lock().await.take_if(|(made, _)| *made <= sent);
    }

    /// Every token so far, to keep them out of messages.
    pub(super) fn secrets(&self) -> Vec<String> {
        self.issued_tokens.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    async fn run_command(&self, server: &VendorServer) -> Result<HeaderValue, FatalError> {
        let (program, arguments) = self.arguments.split_first().expect("the list was checked");
        let failed = |how: String| {
            FatalError::misconfigured(
                format!("the `auth` command `{program}` {how}"),
                "run it by hand: it must print the token, and nothing else, without asking for input",
            )
        };
        let is_path = program.contains(['/', std::path::MAIN_SEPARATOR]);
        let mut command =
            Command::new(if is_path { self.folder.join(program) } else { program.into() });
        command.args(arguments).current_dir(&self.folder).stdin(Stdio::null()).kill_on_drop(true);
        command.envs(self.environment.file_variables());
        let mut run = async || {
            timeout(COMMAND_TIMEOUT, command.output())
                .await
                .map_err(|_| failed(format!("did not end within {COMMAND_TIMEOUT:?}")))?
                .map_err(|error| failed(format!("cannot be started: {error}")))
        };
        let mut output = run().await?;
        // The signal that stops agac reaches the program too, and is no fault of the setting.
        if !output.status.success() && agac_base::shutdown::is_imminent().await {
            output = run().await?;
        }
        let token = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        if !token.is_empty() {
            self.issued_tokens.lock().unwrap_or_else(PoisonError::into_inner).push(token.clone());
        }
        if !output.status.success() {
            let said = server.redact(&String::from_utf8_lossy(&output.stderr));
            return Err(failed(format!("failed ({}) {said}", output.status).trim_end().into()));
        }
        secret_header(&format!("{}{token}", self.prefix))
            .filter(|_| !token.is_empty())
            .ok_or_else(|| failed("did not print one line of ASCII text".into()))
    }
}
