//! The kinds of input file, told apart by their extensions.

use std::path::Path;

use super::InputFile;
use super::document::DocumentKind;

#[derive(Clone, Copy)]
pub(super) enum InputFormat {
    Json,
    JsonLines,
    /// With the delimiter that the extension suggests.
    Delimited(u8),
    Workbook,
    Parquet,
    Document(DocumentKind),
}

impl InputFormat {
    pub(super) fn from_path(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "json" => Self::Json,
            "jsonl" | "ndjson" => Self::JsonLines,
            "csv" => Self::Delimited(b','),
            "tsv" => Self::Delimited(b'\t'),
            "xlsx" | "xlsm" => Self::Workbook,
            "parquet" => Self::Parquet,
            "txt" | "md" | "markdown" => Self::Document(DocumentKind::Plain),
            "html" | "htm" => Self::Document(DocumentKind::Html),
            "pdf" => Self::Document(DocumentKind::Pdf),
            "docx" => Self::Document(DocumentKind::Word),
            _ => return None,
        })
    }

    pub(super) fn supported_extensions_hint() -> &'static str {
        "input files end in .json, .jsonl, .csv, .tsv, .xlsx, .parquet, .txt, .md, .html, .pdf or .docx"
    }
}

/// What a file's kind says about the fields of its rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InputColumnKind {
    /// Each row has its own.
    PerRow,
    /// Those of a header, and each holds text.
    TextHeader,
    /// Those of a header in a workbook.
    SheetHeader,
    /// Those of the file's own schema.
    FileSchema,
    /// The one that holds a chunk of a document.
    DocumentChunk,
}

impl InputFile {
    pub fn has_extension(&self, extension: &str) -> bool {
        has_extension(&self.path, extension)
    }

    pub fn column_kind(&self) -> InputColumnKind {
        match InputFormat::from_path(&self.path) {
            Some(InputFormat::Json | InputFormat::JsonLines) | None => InputColumnKind::PerRow,
            Some(InputFormat::Delimited(_)) => InputColumnKind::TextHeader,
            Some(InputFormat::Workbook) => InputColumnKind::SheetHeader,
            Some(InputFormat::Parquet) => InputColumnKind::FileSchema,
            Some(InputFormat::Document(_)) => InputColumnKind::DocumentChunk,
        }
    }
}

pub(super) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension.trim_start_matches('.')))
}
