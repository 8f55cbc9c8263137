//! `agac config-schema` prints the JSON Schema of a kind of settings file, with which an editor can
//! check and complete such files.

use std::process::ExitCode;

use agac_workflow::config::ConfigFileKind;
use anyhow::Result;

use super::flag_values::FlagValue;
use super::print::print;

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
