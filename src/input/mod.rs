//! Input files, and the rows in them. See `docs/inputs.md`.

mod api;
mod archive;
mod chunking;
mod decoded;
mod document;
mod fault;
mod format;
mod json;
mod limits;
mod listing;
mod table;
#[cfg(test)]
mod tests;

use std::ops::ControlFlow;
use std::path::PathBuf;

use encoding_rs::Encoding;
use serde_json::{Map, Value};

pub(crate) use self::api::{Answer, Api, Cursor, Paging, Reuse};
pub(crate) use self::chunking::{Chunking, Method, Splitter, Tokenizer, chunk_row};
use self::decoded::Decoded;
pub(crate) use self::fault::{Error, Fault};
pub(crate) use self::format::Columns;
use self::format::Format;
pub(crate) use self::json::parse_json;
pub(crate) use self::listing::{Exclusion, Listing};
pub(crate) use self::table::{SHEET_FIELD, SeedTableError};
use crate::text::printable;

/// Raise it when a reader gives other rows for the same bytes, so that staged input is read again.
pub(crate) const READERS_VERSION: u32 = 2;

type Each<'a> = dyn FnMut(Map<String, Value>) -> ControlFlow<()> + 'a;

/// A folder of input files, with the settings of `defaults.data_source`.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub(crate) folder: PathBuf,
    /// If set, the input is its answer, and `folder` is where answers are kept.
    pub(crate) api: Option<Api>,
    /// The folders that agac writes. They are passed over if they lie below `folder`.
    pub(crate) own: Vec<PathBuf>,
    /// Only files with one of these extensions are read. Case and a leading dot do not matter.
    pub(crate) extensions: Option<Vec<String>>,
    /// The files and folders that are left out, by their names below `folder`.
    pub(crate) excluded: Vec<Exclusion>,
    /// The dotted path of the list of rows in a `.json` file that holds an object.
    pub(crate) rows_key: Option<String>,
    /// For files with no byte-order mark; UTF-8 if unset.
    pub(crate) encoding: Option<&'static Encoding>,
    pub(crate) delimiter: Option<u8>,
    /// The line that names a table's columns, counting from 1.
    pub(crate) header_row: Option<u64>,
    /// The names of the sheets to read. `*` stands for all, and an empty list for the first.
    pub(crate) sheets: Vec<String>,
    /// Whether a table's rows of totals or units are records too.
    pub(crate) keeps_summary_rows: bool,
    /// Whether a PDF's scanned pages are left out, and are no failure.
    pub(crate) skips_scanned_pages: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct InputFile {
    /// The path below the folder, with slashes.
    pub(crate) name: String,
    pub(crate) path: PathBuf,
}

/// What reading a file gave, besides rows.
#[derive(Debug, Default)]
pub(crate) struct Reading {
    /// The text of a document. It has no rows until it is cut.
    pub(crate) text: Option<String>,
    /// What a user should know about how the file was read.
    pub(crate) warnings: Vec<String>,
    /// The parts of the file that could not be read. Each makes the file a failed input.
    pub(crate) unread: Vec<Fault>,
}

impl Source {
    pub(crate) fn folder(folder: PathBuf) -> Self {
        Self {
            folder,
            api: None,
            own: Vec::new(),
            extensions: None,
            excluded: Vec::new(),
            rows_key: None,
            encoding: None,
            delimiter: None,
            header_row: None,
            sheets: Vec::new(),
            keeps_summary_rows: false,
            skips_scanned_pages: false,
        }
    }

    /// Hands over the rows one at a time, until `each` breaks. Rows before a fault are handed over too.
    pub(crate) fn read(&self, file: &InputFile, each: &mut Each<'_>) -> Result<Reading, Error> {
        let mut reading = self.reading(file, each).map_err(|fault| fault.of(&file.name))?;
        for warning in &mut reading.warnings {
            *warning = printable(&format!("{}: {warning}", file.name)).into_owned();
        }
        Ok(reading)
    }

    fn reading(&self, file: &InputFile, each: &mut Each<'_>) -> Result<Reading, Fault> {
        let (path, mut reading) = (&file.path, Reading::default());
        let open = || Decoded::open(path, self.encoding);
        match Format::of(path) {
            Some(Format::Json) => {
                let layout =
                    json::Layout { rows_key: self.rows_key.as_deref(), keeps_envelope: false };
                reading.warnings.extend(json::read(open()?, layout, each)?.warning());
            }
            Some(Format::JsonLines) => {
                json::read(open()?, json::Layout::default(), each)?;
            }
            Some(Format::Table(usual)) => {
                table::read_delimited(open()?, usual, self, each, &mut reading)?;
            }
            Some(Format::Workbook) => table::read_workbook(path, self, each, &mut reading)?,
            Some(Format::Parquet) => table::read_parquet(path, each, &mut reading.warnings)?,
            Some(Format::Document(kind)) => {
                reading.text = Some(document::text(kind, path, self, &mut reading)?);
            }
            None => return Err(Fault::unknown_type()),
        }
        Ok(reading)
    }

    /// What shapes a file's rows besides its bytes.
    pub(crate) fn settings_key(&self) -> String {
        let Self {
            folder: _,
            api: _,
            own: _,
            extensions: _,
            excluded: _,
            rows_key,
            encoding,
            delimiter,
            header_row,
            sheets,
            keeps_summary_rows,
            skips_scanned_pages,
        } = self;
        let table = (delimiter, header_row, sheets, keeps_summary_rows);
        format!("{:?}", (encoding.map(Encoding::name), rows_key, table, skips_scanned_pages))
    }
}
