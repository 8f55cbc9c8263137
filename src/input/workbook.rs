//! Excel workbooks. Cells keep their types, and one row of the sheet is in memory at a time.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx, XlsxCellReader};
use jiff::SignedDuration;
use serde_json::{Number, Value};

use super::fault::contained;
use super::header::Header;
use super::layout::{SAMPLE_ROWS, find_header, two_headers};
use super::limits::MAX_ROW_BYTES;
use super::rows::{Row, is_blank};
use super::{Each, Fault, Reading, Source, archive};
use crate::diagnostic::quoted;

const KIND: &str = "a workbook";
/// As many as Excel has.
const MAX_COLUMNS: usize = 16_384;

type Book = Xlsx<BufReader<File>>;

pub(super) fn read(
    path: &Path,
    source: &Source,
    each: &mut Each<'_>,
    reading: &mut Reading,
) -> Result<(), Fault> {
    let warnings = &mut reading.warnings;
    archive::open(path, KIND)?;
    let file = BufReader::new(File::open(path)?);
    let mut book = contained(KIND, || Xlsx::new(file))?;
    let name = choose(&mut book, source.sheets.first().map(String::as_str), warnings)?;
    let mut lines = Lines::new(&mut book, &name)?;

    let first = source.header_row.unwrap_or(1);
    let wanted = lines.by_ref().filter(|line| line.as_ref().map_or(true, |it| it.number >= first));
    let sample = wanted.take(SAMPLE_ROWS).collect::<Result<Vec<_>, _>>()?;
    let shown = as_text(&sample);
    let (at, rival) = if source.header_row.is_some() { (0, None) } else { find_header(&shown) };
    let header = Header::new(shown.get(at).ok_or_else(|| Header::missing(source.header_row))?)?;
    if let Some(rival) = rival {
        return Err(two_headers(header.line, rival));
    }
    for line in sample.into_iter().skip(at + 1).map(Ok).chain(lines.by_ref()) {
        let Line { number, mut cells } = line?;
        cells.resize(cells.len().max(header.columns()), Value::Null);
        if each(header.name(number, cells.into_iter())?).is_break() {
            return Ok(());
        }
    }
    let saw_empty = lines.saw_empty;
    drop(lines);
    if saw_empty && let Some((row, column)) = uncalculated(&mut book, &name)? {
        warnings.push(format!(
            "formulas with no saved result are read as null, the first in row {}, column {}; \
             open the workbook in a spreadsheet program and save it",
            row + 1,
            column + 1
        ));
    }
    Ok(())
}

/// The sheet that the user named, or else the first that can be seen and holds anything.
fn choose(
    book: &mut Book,
    stated: Option<&str>,
    warnings: &mut Vec<String>,
) -> Result<String, Fault> {
    let mut sheets = book.sheets_metadata().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    if let Some(stated) = stated {
        let names = sheets.iter().map(|sheet| sheet.name.as_str());
        let found = names.clone().find(|name| name.to_lowercase() == stated.to_lowercase());
        return found.map(str::to_owned).ok_or_else(|| {
            let hint = format!("set `defaults.data_source.sheet` to one of {}", quoted(names));
            Fault::new(None, format!("there is no sheet `{stated}`"), hint)
        });
    }
    sheets.sort_by_key(|sheet| sheet.visible != SheetVisible::Visible);
    let mut used = Vec::new();
    for sheet in sheets {
        if Lines::new(book, &sheet.name)?.next().is_some() {
            used.push(sheet.name);
        }
    }
    let (first, others) = used.split_first().ok_or_else(Fault::empty)?;
    if !others.is_empty() {
        warnings.push(format!(
            "the sheet `{first}` is read, and not {}; `defaults.data_source.sheet` chooses",
            quoted(others.iter().map(String::as_str))
        ));
    }
    Ok(first.clone())
}

/// The place of the first formula that has no value, as when a script wrote the workbook.
fn uncalculated(book: &mut Book, sheet: &str) -> Result<Option<(u32, u32)>, Fault> {
    contained(KIND, || {
        let mut cells = book.worksheet_cells_reader(sheet)?;
        while let Some(cell) = cells.next_cell_with_formula()? {
            if cell.formula.is_some() && cell.value == DataRef::Empty {
                return Ok(Some(cell.pos));
            }
        }
        Ok::<_, calamine::XlsxError>(None)
    })
}

/// A row that holds something.
struct Line {
    number: u64,
    cells: Vec<Value>,
}

/// The rows as delimited text would have them: all of one width.
fn as_text(lines: &[Line]) -> Vec<Row> {
    let width = lines.iter().map(|line| line.cells.len()).max().unwrap_or(0);
    let mut above = 0;
    let rows = lines.iter().map(|line| {
        let text = |column| match line.cells.get(column) {
            None | Some(Value::Null) => String::new(),
            Some(Value::String(text)) => text.clone(),
            Some(other) => other.to_string(),
        };
        let after_gap = std::mem::replace(&mut above, line.number) + 1 < line.number;
        Row { line: line.number, cells: (0..width).map(text).collect(), after_gap }
    });
    rows.collect()
}

struct Lines<'a> {
    /// `None` once the sheet has ended.
    cells: Option<XlsxCellReader<'a, BufReader<File>>>,
    /// For each style, the number of digits that it pads whole numbers to, as `00000` does.
    padding: Vec<Option<usize>>,
    /// The first cell of the next row.
    ahead: Option<(u64, usize, Value)>,
    saw_empty: bool,
}

impl<'a> Lines<'a> {
    fn new(book: &'a mut Book, sheet: &str) -> Result<Self, Fault> {
        let cells = contained(KIND, || book.worksheet_cells_reader(sheet))?;
        let padding = cells.styles().iter().map(|style| {
            let code = &style.number_format.as_ref()?.format_code;
            (code.len() > 1 && code.bytes().all(|byte| byte == b'0')).then_some(code.len().min(64))
        });
        Ok(Self { padding: padding.collect(), cells: Some(cells), ahead: None, saw_empty: false })
    }

    /// The next cell that has a value, with its line and column.
    fn cell(&mut self) -> Result<Option<(u64, usize, Value)>, Fault> {
        while let Some(cells) = &mut self.cells {
            let Some((cell, style)) = contained(KIND, || cells.next_cell_with_style_id())? else {
                self.cells = None;
                break;
            };
            let (row, column) = cell.get_position();
            match value(cell.get_value(), self.padding.get(style).copied().flatten()) {
                Value::Null => self.saw_empty = true,
                value => return Ok(Some((u64::from(row) + 1, column as usize, value))),
            }
        }
        Ok(None)
    }

    fn line(&mut self) -> Result<Option<Line>, Fault> {
        let mut next = self.ahead.take().map_or_else(|| self.cell(), |cell| Ok(Some(cell)))?;
        let Some((number, ..)) = next else { return Ok(None) };
        let (mut cells, mut bytes) = (Vec::new(), 0);
        while let Some((_, column, value)) = next.take_if(|(line, ..)| *line == number) {
            bytes += value.as_str().map_or(0, str::len);
            if bytes > MAX_ROW_BYTES || column >= MAX_COLUMNS {
                return Err(Fault::oversized(number, "shorten its cells"));
            }
            cells.resize(cells.len().max(column + 1), Value::Null);
            cells[column] = value;
            next = self.cell()?;
        }
        self.ahead = next;
        Ok(Some(Line { number, cells }))
    }
}

impl Iterator for Lines<'_> {
    type Item = Result<Line, Fault>;

    fn next(&mut self) -> Option<Self::Item> {
        let is_empty = |cell: &Value| cell.is_null() || cell.as_str().is_some_and(is_blank);
        std::iter::from_fn(|| self.line().transpose())
            .find(|line| !line.as_ref().is_ok_and(|line| line.cells.iter().all(is_empty)))
    }
}

fn value(cell: &DataRef, padding: Option<usize>) -> Value {
    match cell {
        DataRef::Empty => Value::Null,
        DataRef::Bool(flag) => (*flag).into(),
        DataRef::Int(whole) => number(*whole as f64, padding),
        DataRef::Float(float) => number(*float, padding),
        DataRef::SharedString(text) => text.replace("\r\n", "\n").into(),
        DataRef::String(text) => text.replace("\r\n", "\n").into(),
        DataRef::DateTime(time) => moment(time),
        DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.as_str().into(),
        DataRef::Error(error) => error.to_string().into(),
    }
}

/// A sheet stores every number as a float.
fn number(float: f64, padding: Option<usize>) -> Value {
    let is_whole = float.fract() == 0.0 && float.abs() < 1e21;
    match padding {
        Some(width) if is_whole && float >= 0.0 => format!("{float:0width$}").into(),
        _ if is_whole => float.to_string().parse::<Number>().map_or(Value::Null, Value::Number),
        _ => float.into(),
    }
}

/// A date, a time, both, or a length of time, in ISO 8601.
fn moment(cell: &ExcelDateTime) -> Value {
    /// The day after 9999-12-31.
    const END: f64 = 2_958_466.0;
    let days = cell.as_f64();
    if cell.is_duration() && days.abs() < END {
        return SignedDuration::from_millis((days * 86_400_000.0).round() as i64)
            .to_string()
            .into();
    }
    let Some(moment) = (0.0..END).contains(&days).then(|| cell.as_datetime()).flatten() else {
        return number(days, None);
    };
    match (days < 1.0, moment.time() == Default::default()) {
        (true, _) => moment.time().to_string(),
        (false, true) => moment.date().to_string(),
        (false, false) => format!("{}T{}", moment.date(), moment.time()),
    }
    .into()
}
