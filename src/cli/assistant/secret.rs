//! Reads a password, key or token. No command takes one as an argument, since other users of the
//! machine can see a command's arguments.

use std::io::{self, BufRead, IsTerminal, Read};

use agac_base::error::UserError;
use anyhow::{Context, Result, ensure};

use crate::cli::print::print_stderr;

const MAX_SECRET_BYTES: u64 = 16 << 10;
const BYTE_ORDER_MARK: char = '\u{feff}';

/// Asks for a secret on the terminal without echoing it, or else reads a line of standard input.
pub(super) fn read_secret(label: &str) -> Result<String> {
    if io::stdin().is_terminal() {
        print_stderr(format_args!("{label}: "));
        return Ok(console::Term::stderr().read_secure_line()?);
    }
    let line = io::stdin().lock().take(MAX_SECRET_BYTES).lines().next().transpose();
    let line = line.context("cannot read standard input")?.unwrap_or_default();
    ensure!(
        (line.len() as u64) < MAX_SECRET_BYTES,
        UserError::limit("the line on standard input is too long")
            .with_hint(format!("give the {} alone", label.to_lowercase()))
    );
    Ok(line.trim_start_matches(BYTE_ORDER_MARK).to_owned())
}
