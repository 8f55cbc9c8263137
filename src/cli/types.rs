//! The commands for TypeScript workflows. `agac types` prints the declarations of `agac/api`. The
//! hidden `agac transpile`, which the Node worker calls, prints a file and its imports as
//! JavaScript.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use agac_base::text::read_text_file;
use agac_engine::workers::{node, transpile};
use anyhow::{Result, anyhow};

use super::print::{print, print_json};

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
    let sources = transpile::transpile_with_imports(&args.file).map_err(|error| {
        let line = line_number(&error.path, error.range.start);
        anyhow!("{}:{line}: {}", error.path.display(), error.message)
    })?;
    print_json(&sources)
}

/// Returns the line, counted from 1, that holds the byte at `offset`. The offset counts each `\r\n`
/// as one byte. An unreadable file gives line 1.
fn line_number(file: &Path, offset: usize) -> usize {
    let text = read_text_file(file).unwrap_or_default().replace("\r\n", "\n");
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}
