//! The kinds of input file, told apart by their extensions.

use std::path::Path;

use super::InputFile;
use super::document::Kind;

#[derive(Clone, Copy)]
pub(super) enum Format {
    Json,
    JsonLines,
    /// With the delimiter that the extension suggests.
    Table(u8),
    Workbook,
    Parquet,
    Document(Kind),
}

impl Format {
    pub(super) fn of(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "json" => Self::Json,
            "jsonl" | "ndjson" => Self::JsonLines,
            "csv" => Self::Table(b','),
            "tsv" => Self::Table(b'\t'),
            "xlsx" | "xlsm" => Self::Workbook,
            "parquet" => Self::Parquet,
            "txt" | "md" | "markdown" => Self::Document(Kind::Plain),
            "html" | "htm" => Self::Document(Kind::Html),
            "pdf" => Self::Document(Kind::Pdf),
            "docx" => Self::Document(Kind::Word),
            _ => return None,
        })
    }

    pub(super) fn advice() -> &'static str {
        "input files end in .json, .jsonl, .csv, .tsv, .xlsx, .parquet, .txt, .md, .html, .pdf or .docx"
    }
}

/// What a file's kind says about the fields of its rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Columns {
    /// Each row has its own.
    Varying,
    /// Those of a header, and each holds text.
    Text,
    /// Those of a header in a workbook.
    Sheet,
    /// Those of the file's own schema.
    Declared,
    /// The one that holds a chunk of a document.
    Content,
}

impl InputFile {
    pub(crate) fn has_extension(&self, extension: &str) -> bool {
        has_extension(&self.path, extension)
    }

    pub(crate) fn columns(&self) -> Columns {
        match Format::of(&self.path) {
            Some(Format::Json | Format::JsonLines) | None => Columns::Varying,
            Some(Format::Table(_)) => Columns::Text,
            Some(Format::Workbook) => Columns::Sheet,
            Some(Format::Parquet) => Columns::Declared,
            Some(Format::Document(_)) => Columns::Content,
        }
    }
}

pub(super) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension.trim_start_matches('.')))
}
