//! The flags that set a run's state, a JSON object that all its actions share: `--state FILE` and
//! `--set KEY=VALUE`.

use std::path::{Path, PathBuf};

use agac_base::error::UserError;
use agac_base::text::read_text_file;
use agac_engine::output::format::display_path;
use agac_workflow::plan::StateValues;
use anyhow::{Context, Result, bail};
use serde_json::Value;

/// The deepest nesting allowed, so that the JSON parser can read a stored state back.
const MAX_STATE_DEPTH: usize = 100;

#[derive(clap::Args)]
pub(super) struct StateOverlayArgs {
    /// A JSON object whose keys replace those of the workflow's state
    #[arg(long = "state", value_name = "FILE")]
    state_file: Option<PathBuf>,
    #[command(flatten)]
    assignments: SetStateArgs,
}

#[derive(clap::Args)]
pub(super) struct SetStateArgs {
    /// Set a key of the state; the value is JSON, or else text (repeatable)
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_assignment)]
    set: Vec<(String, Value)>,
}

impl StateOverlayArgs {
    /// Returns the values in the `--state` file, overridden by those of `--set`.
    pub(super) fn values(&self) -> Result<StateValues> {
        let mut values = match &self.state_file {
            Some(file) => read_state_file(file)?,
            None => StateValues::new(),
        };
        values.extend(self.assignments.values());
        Ok(values)
    }
}

impl SetStateArgs {
    pub(super) fn values(&self) -> StateValues {
        self.set.iter().cloned().collect()
    }
}

fn read_state_file(file: &Path) -> Result<StateValues> {
    let path = display_path(file);
    let text = read_text_file(file).with_context(|| format!("cannot read {path}"))?;
    match serde_json::from_str(&text) {
        Ok(value) if json_depth(&value) > MAX_STATE_DEPTH => {
            bail!("{path} is nested more than {MAX_STATE_DEPTH} levels deep")
        }
        Ok(Value::Object(state)) => Ok(state),
        Ok(_) => {
            let message = format!("{path} holds no JSON object");
            bail!(UserError::invalid(message).with_hint(r#"write {"key": value}"#))
        }
        Err(error) => bail!("{path} is not valid JSON: {error}"),
    }
}

fn parse_assignment(text: &str) -> Result<(String, Value), &'static str> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write KEY=VALUE")?;
    let value = serde_json::from_str(value).unwrap_or_else(|_| value.into());
    if json_depth(&value) > MAX_STATE_DEPTH {
        return Err("it is nested too deeply");
    }
    Ok((key.to_owned(), value))
}

fn json_depth(value: &Value) -> usize {
    let deepest_child = match value {
        Value::Array(items) => items.iter().map(json_depth).max(),
        Value::Object(fields) => fields.values().map(json_depth).max(),
        _ => None,
    };
    1 + deepest_child.unwrap_or(0)
}
