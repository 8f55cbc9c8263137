//! `agac config-schema`

use std::process::ExitCode;

use anyhow::Result;

use super::print::print;
use crate::cli::flag_values::FlagValue;
use agac_workflow::config::ConfigFileKind;

/// Print the JSON Schema of a kind of settings file, for an editor
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  agac config-schema workflow > .editor/agac-workflow.schema.json")]
pub(super) struct ConfigSchemaArgs {
    /// The kind of file
    #[arg(value_parser = ConfigFileKind::parser())]
    kind: ConfigFileKind,
}

pub(super) fn run(args: ConfigSchemaArgs) -> Result<ExitCode> {
    print(args.kind.json_schema())
}
