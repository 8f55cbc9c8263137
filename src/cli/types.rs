//! `agac types`, and `agac transpile`, which the Node worker calls.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow};

use super::print::print;
use super::print::print_json;
use agac_engine::workers::{node, transpile};

/// Print the TypeScript declarations of `agac/api`, for an editor
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac types > agac.d.ts")]
pub(super) struct TypesArgs {}

#[derive(clap::Args)]
#[command(hide = true)]
pub(super) struct TranspileArgs {
    file: PathBuf,
}

pub(super) fn print_types(_: TypesArgs) -> Result<ExitCode> {
    print(node::TYPE_DECLARATIONS)
}

pub(super) fn print_transpiled(args: TranspileArgs) -> Result<ExitCode> {
    let sources = transpile::transpile_with_imports(&args.file).map_err(|flaw| {
        let text =
            agac_base::text::read_text_file(&flaw.path).unwrap_or_default().replace("\r\n", "\n");
        let line = text.bytes().take(flaw.range.start).filter(|&byte| byte == b'\n').count() + 1;
        anyhow!("{}:{line}: {}", flaw.path.display(), flaw.message)
    });
    print_json(&sources?)
}
