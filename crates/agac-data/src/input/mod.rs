//! Input files, and the rows in them. See `docs/reference/inputs.md`.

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

pub use self::api::{ApiSource, DownloadReuse, PageCursor, Paging, SavedDownload};
pub use self::chunking::{ChunkMethod, Chunking, Splitter, Tokenizer, chunk_row};
use self::decoded::DecodedFile;
pub use self::fault::{InputFileError, InputReadError};
pub use self::format::InputColumnKind;
use self::format::InputFormat;
pub use self::json::parse_json;
pub use self::listing::{FileExclusion, InputListing};
pub use self::table::{SHEET_FIELD, SeedTableError};
use agac_base::text::escape_controls;

/// Raise it when a reader gives other rows for the same bytes, so that staged input is read again.
pub const READERS_VERSION: u32 = 2;

type RowCallback<'a> = dyn FnMut(Map<String, Value>) -> ControlFlow<()> + 'a;

/// A folder of input files, with the settings of `defaults.data_source`.
#[derive(Clone, Debug)]
pub struct DataSource {
    pub folder: PathBuf,
    /// If set, the input is its answer, and `folder` is where answers are kept.
    pub api: Option<ApiSource>,
    /// The folders that agac writes. They are passed over if they lie below `folder`.
    pub generated_folders: Vec<PathBuf>,
    /// Only files with one of these extensions are read. Case and a leading dot do not matter.
    pub extensions: Option<Vec<String>>,
    /// The files and folders that are left out, by their names below `folder`.
    pub exclusions: Vec<FileExclusion>,
    /// The dotted path of the list of rows in a `.json` file that holds an object.
    pub rows_key: Option<String>,
    /// For files with no byte-order mark; UTF-8 if unset.
    pub encoding: Option<&'static Encoding>,
    pub delimiter: Option<u8>,
    /// The line that names a table's columns, counting from 1.
    pub header_row: Option<u64>,
    /// The names of the sheets to read. `*` stands for all, and an empty list for the first.
    pub sheets: Vec<String>,
    /// Whether a table's rows of totals or units are records too.
    pub keeps_summary_rows: bool,
    /// Whether a PDF's scanned pages are left out, and are no failure.
    pub skips_scanned_pages: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InputFile {
    /// The path below the folder, with slashes.
    pub name: String,
    pub path: PathBuf,
}

/// What reading a file gave, besides rows.
#[derive(Debug, Default)]
pub struct FileReadOutcome {
    /// The text of a document. It has no rows until it is cut.
    pub text: Option<String>,
    /// What a user should know about how the file was read.
    pub warnings: Vec<String>,
    /// The parts of the file that could not be read. Each makes the file a failed input.
    pub unread_parts: Vec<InputReadError>,
}

impl DataSource {
    pub fn from_folder(folder: PathBuf) -> Self {
        Self {
            folder,
            api: None,
            generated_folders: Vec::new(),
            extensions: None,
            exclusions: Vec::new(),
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
    pub fn read_file(
        &self,
        file: &InputFile,
        each: &mut RowCallback<'_>,
    ) -> Result<FileReadOutcome, InputFileError> {
        let mut reading =
            self.read_by_format(file, each).map_err(|fault| fault.with_file(&file.name))?;
        for warning in &mut reading.warnings {
            *warning = escape_controls(&format!("{}: {warning}", file.name)).into_owned();
        }
        Ok(reading)
    }

    fn read_by_format(
        &self,
        file: &InputFile,
        each: &mut RowCallback<'_>,
    ) -> Result<FileReadOutcome, InputReadError> {
        let (path, mut reading) = (&file.path, FileReadOutcome::default());
        let open = || DecodedFile::open(path, self.encoding);
        match InputFormat::from_path(path) {
            Some(InputFormat::Json) => {
                let layout = json::JsonReadOptions {
                    rows_key: self.rows_key.as_deref(),
                    keeps_envelope: false,
                };
                reading.warnings.extend(json::read_rows(open()?, layout, each)?.warning());
            }
            Some(InputFormat::JsonLines) => {
                json::read_rows(open()?, json::JsonReadOptions::default(), each)?;
            }
            Some(InputFormat::Delimited(usual)) => {
                table::read_delimited(open()?, usual, self, each, &mut reading)?;
            }
            Some(InputFormat::Workbook) => table::read_workbook(path, self, each, &mut reading)?,
            Some(InputFormat::Parquet) => table::read_parquet(path, each, &mut reading.warnings)?,
            Some(InputFormat::Document(kind)) => {
                reading.text = Some(document::extract_text(kind, path, self, &mut reading)?);
            }
            None => return Err(InputReadError::unknown_file_type()),
        }
        Ok(reading)
    }

    /// What shapes a file's rows besides its bytes.
    pub fn settings_key(&self) -> String {
        let Self {
            folder: _,
            api: _,
            generated_folders: _,
            extensions: _,
            exclusions: _,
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
