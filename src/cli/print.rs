//! How commands print. Data goes to standard output and all else to standard error, and on a
//! terminal control characters are escaped.

use std::fmt::Display;
use std::io::{self, BufWriter, StdoutLock, Write};
use std::process::ExitCode;

use agac_base::text::escape_controls;
use agac_engine::api::{ApiNotice, Report, user_error};
use anyhow::Result;
use console::style;
use serde::Serialize;

use crate::terminal::log;
use crate::terminal::streams::{self, EscapingWriter};

/// The line that comes before the results of a sandbox run.
pub(super) const FAKE_RESULTS_LABEL: &str = "SANDBOX: these results come from FAKE answers.\n";

/// Standard output, buffered. The caller flushes it.
pub(super) fn buffered_stdout() -> BufWriter<EscapingWriter<StdoutLock<'static>>> {
    BufWriter::new(EscapingWriter::new(io::stdout().lock()))
}

/// Prints a command's data. It is no error if the reader has gone, as after `| head`.
pub(super) fn print(text: impl Display) -> Result<ExitCode> {
    let mut out = buffered_stdout();
    match write!(out, "{text}").and_then(|()| out.flush()) {
        Err(error) if !streams::is_stdout_closed(&error) => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

pub(super) fn print_json(value: &impl Serialize) -> Result<ExitCode> {
    print(format_args!("{}\n", serde_json::to_string_pretty(value)?))
}

/// Prints an answer of the API, as JSON or as text.
pub(super) fn print_report(report: &impl Report, as_json: bool) -> Result<ExitCode> {
    if as_json {
        return print_json(report);
    }
    let exit_code = print(report.text())?;
    if let Some(note) = report.note() {
        print_notice(ApiNotice::Note(note));
    }
    Ok(exit_code)
}

/// Writes to standard error. Unlike `eprint!`, it does not panic if that has been closed.
pub(super) fn print_stderr(text: impl Display) {
    if log::is_json() {
        log::write_message(&text.to_string());
    } else {
        let _ = io::stderr().write_all(&streams::escape_controls(text.to_string().as_bytes()));
    }
}

pub(super) fn print_notice(notice: ApiNotice) {
    if let ApiNotice::Findings(findings) = &notice {
        super::run_results::note_check_errors(findings);
    }
    print_stderr(notice.render(console::colors_enabled_stderr()));
}

pub(super) fn print_error(message: &str) {
    let label = style("error:").for_stderr().red().bold();
    print_stderr(format_args!("{label} {}\n", escape_controls(message)));
}

/// An error's message with its causes, and its hint on a line of its own.
pub(super) fn error_text(error: &anyhow::Error) -> String {
    user_error(error).to_string()
}

/// Returns the exit code of a check whose outcome has been printed. A failed check takes priority
/// over an error in printing.
pub(super) fn check_exit_code(passed: bool, printed: Result<ExitCode>) -> Result<ExitCode> {
    if passed { printed } else { Ok(ExitCode::FAILURE) }
}
