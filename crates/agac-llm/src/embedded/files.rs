//! The names of the files in a model's folder, and a reader for those that are JSON.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

pub(super) const CONFIG_FILE: &str = "config.json";
pub(super) const TOKENIZER_CONFIG_FILE: &str = "tokenizer_config.json";
pub(super) const TOKENIZER_FILE: &str = "tokenizer.json";
pub(super) const WEIGHTS_FILE: &str = "model.safetensors";
pub(super) const REQUIRED_FILES: [&str; 4] =
    [CONFIG_FILE, TOKENIZER_CONFIG_FILE, TOKENIZER_FILE, WEIGHTS_FILE];

/// Newer models keep their template in this file.
pub(super) const TEMPLATE_FILE: &str = "chat_template.jinja";

pub(super) fn read_json<T: DeserializeOwned>(folder: &Path, file: &'static str) -> Result<T> {
    serde_json::from_slice(&fs::read(folder.join(file)).context(file)?).context(file)
}
