//! Resolves the embedded vendor's `model_name` to a folder or a model on Hugging Face, and fetches
//! the model's files.

use std::fmt;
use std::path::{Path, PathBuf};

use agac_base::environment::Environment;
use agac_base::error::UserError;
use agac_base::text::escape_controls;
use tokio_util::sync::CancellationToken;

use super::files::{
    CONFIG_FILE, REQUIRED_FILES, TEMPLATE_FILE, TOKENIZER_CONFIG_FILE, TOKENIZER_FILE, WEIGHTS_FILE,
};
use super::generator::load_config;
use super::hub::HubClient;
use super::template::needs_template_file;
use crate::call::{CallError, FatalError};
use crate::notice::NoticeSink;

const SUPPORTED_MODELS_HINT: &str = "the embedded vendor runs Llama-architecture chat models with one \
    model.safetensors, such as HuggingFaceTB/SmolLM2-360M-Instruct; serve any other with Ollama or \
    llama.cpp, and set `model_vendor: openai` and `base_url`";

const DOWNLOAD_FAILED_HINT: &str = "run again to resume the download; or set `model_name` to a folder that \
    holds the model; or use a hosted or local server with `model_vendor: openai`; or try the \
    workflow on fake answers with `model_vendor: agac-provider`";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum EmbeddedModelSource {
    Folder(PathBuf),
    /// A model on Hugging Face, as `owner/name`.
    Hub(String),
}

impl EmbeddedModelSource {
    pub(crate) fn resolve(root: &Path, name: &str) -> Result<Self, UserError> {
        let path = root.join(name);
        if path.is_dir() {
            return match REQUIRED_FILES.into_iter().find(|file| !path.join(file).is_file()) {
                Some(file) => {
                    Err(UserError::environment(format!("the folder `{name}` has no {file}"))
                        .with_hint(SUPPORTED_MODELS_HINT))
                }
                None => Ok(Self::Folder(path)),
            };
        }
        let is_valid_segment = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        if name
            .split_once('/')
            .is_some_and(|(owner, model)| is_valid_segment(owner) && is_valid_segment(model))
        {
            return Ok(Self::Hub(name.into()));
        }
        Err(UserError::environment(format!(
            "the embedded model `{name}` is neither a folder nor a Hugging Face name"
        ))
        .with_hint(
            "write `model_name: HuggingFaceTB/SmolLM2-360M-Instruct`, or the path of a folder",
        ))
    }

    /// Describes where the model's files are or will be stored, without downloading them.
    pub(crate) fn describe_location(&self, environment: &Environment) -> Result<String, UserError> {
        let Self::Hub(name) = self else { return Ok(format!("the model is in {self}")) };
        let hub = HubClient::new(
            name,
            |name| environment.trimmed(name),
            environment,
            std::sync::Arc::new(|_| {}),
        )
        .map_err(|error| {
            UserError::environment(format!("{error:#}"))
                .with_hint("fix the variable, or set `model_name` to a folder")
        })?;
        let folder = hub.folder.display();
        match (
            REQUIRED_FILES.iter().all(|file| hub.cached_snapshot(file).is_some()),
            hub.is_offline,
        ) {
            (true, _) => Ok(format!("{name} is in {folder}")),
            (false, false) => {
                Ok(format!("{name} is not cached; its first use downloads it to {folder}"))
            }
            (false, true) => Err(UserError::environment(format!(
                "{name} is not in {folder}, and HF_HUB_OFFLINE is set"
            ))
            .with_hint("unset it for one run, or copy that folder from another machine")),
        }
    }

    /// Returns the folder with the model's files, blocking to download them if needed.
    pub(super) fn fetch(
        &self,
        environment: &Environment,
        notices: &NoticeSink,
        stop: &CancellationToken,
    ) -> Result<PathBuf, CallError> {
        let name = match self {
            Self::Folder(folder) => return Ok(folder.clone()),
            Self::Hub(name) => name,
        };
        let failed = |error: anyhow::Error| {
            let message =
                format!("cannot download {name}: {}", escape_controls(&format!("{error:#}")));
            CallError::Fatal(FatalError::misconfigured(message, DOWNLOAD_FAILED_HINT))
        };
        let hub =
            HubClient::new(name, |name| environment.trimmed(name), environment, notices.clone())
                .map_err(failed)?;
        let download = async {
            // Check the configuration first, to avoid downloading the weights of an unsupported
            // model.
            let folder = hub.fetch(CONFIG_FILE).await.map_err(failed)?;
            load_config(&folder)
                .map_err(|error| CallError::Fatal(self.unusable_error(&format!("{error:#}"))))?;
            hub.fetch(TOKENIZER_CONFIG_FILE).await.map_err(failed)?;
            if needs_template_file(&folder) {
                hub.fetch(TEMPLATE_FILE).await.map_err(failed)?;
            }
            hub.fetch(TOKENIZER_FILE).await.map_err(failed)?;
            hub.fetch(WEIGHTS_FILE).await.map_err(failed)
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| failed(error.into()))?;
        runtime.block_on(stop.run_until_cancelled(download)).ok_or(CallError::Stopped)?
    }

    pub(super) fn unusable_error(&self, reason: &str) -> FatalError {
        FatalError::misconfigured(
            format!("cannot run {self}: {}", escape_controls(reason)),
            SUPPORTED_MODELS_HINT,
        )
    }
}

impl fmt::Display for EmbeddedModelSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(f),
            Self::Hub(name) => name.fmt(f),
        }
    }
}
