//! Writes an exported table as CSV. Text that a spreadsheet would run as a formula is escaped,
//! since it may come from a model or from untrusted input.

use std::borrow::Cow;
use std::io::{self, Write};

use agac_base::text::escape_controls;
use anyhow::Result;
use serde_json::Value;

use super::{ExportColumns, ExportRow};

/// The characters that start a formula. East Asian spreadsheets accept the full-width forms too.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// Writes a header and the rows. If `to_terminal` is set, control characters are escaped too.
pub fn write(
    out: impl Write,
    columns: &ExportColumns,
    rows: impl Iterator<Item = Result<ExportRow>>,
    to_terminal: bool,
) -> Result<()> {
    let escape = |text: &str| {
        let text = escape_formulas(text);
        if to_terminal { escape_controls(&text).into_owned() } else { text.into_owned() }
    };
    let mut writer = csv::Writer::from_writer(out);
    writer
        .write_record(columns.names_and_types().map(|(name, _)| escape(&name)))
        .map_err(into_io_error)?;
    for row in rows {
        let row = row?;
        let cells = columns.cells(&row).map(|cell| match cell {
            Value::Null => String::new(),
            Value::String(text) => escape(text),
            other => escape(&other.to_string()),
        });
        writer.write_record(cells).map_err(into_io_error)?;
    }
    Ok(writer.flush()?)
}

/// Unwraps an I/O error, so that the caller can recognise a closed pipe.
fn into_io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

/// Puts an apostrophe before text that a spreadsheet would run as a formula. A plain number is left
/// alone.
fn escape_formulas(text: &str) -> Cow<'_, str> {
    let is_padding = |c: char| c.is_whitespace() || c.is_control() || c == '"' || c == '\u{feff}';
    let is_number = text.parse::<f64>().is_ok_and(f64::is_finite);
    if is_number || !text.contains(FORMULA_STARTS) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 1);
    if text.trim_start_matches(is_padding).starts_with(FORMULA_STARTS) {
        escaped.push('\'');
    }
    // A spreadsheet that is set to split at semicolons or tabs splits our cell into several, and
    // each piece could start a formula.
    for (index, piece) in text.split_inclusive([';', '\t', '\n', '\r']).enumerate() {
        let start = piece.trim_start_matches('"');
        let is_function_call = start.starts_with(FORMULA_STARTS)
            && !start[start.ceil_char_boundary(1)..].starts_with(' ')
            && start.contains(['(', '|']);
        if index > 0 && (start.starts_with('=') || is_function_call) {
            escaped.push('\'');
        }
        escaped.push_str(piece);
    }
    Cow::Owned(escaped)
}

#[cfg(test)]
mod tests {
    use super::escape_formulas;

    #[test]
    fn formulas_become_text_and_nothing_else_changes() {
        for text in ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\"=1", "＝1", "-inf", "- item"] {
            assert_eq!(escape_formulas(text), format!("'{text}"));
        }
        assert_eq!(escape_formulas("a;=A1\t+SUM(A1)\n=2"), "a;'=A1\t'+SUM(A1)\n'=2");
        for text in ["-5", "+1.5e3", "a=b", "x@y.z", "list:\n- one (1)\n- two", "a; b = c", ""] {
            assert_eq!(escape_formulas(text), text);
        }
    }
}
