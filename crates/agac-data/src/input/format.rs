//! The formats of input files, which are told apart by their extensions.

use std::path::Path;

#[derive(Clone, Copy)]
pub(super) enum InputFormat {
    Json,
    JsonLines,
    /// CSV or TSV, with the delimiter that the extension suggests.
    Delimited(u8),
    Workbook,
    Parquet,
    Document(DocumentKind),
}

/// A format that holds running text, and not rows.
#[derive(Clone, Copy)]
pub(super) enum DocumentKind {
    Plain,
    Html,
    Pdf,
    Word,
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

/// Compares without regard to case or to a leading dot in `extension`.
pub(super) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension()
        .is_some_and(|actual| actual.eq_ignore_ascii_case(extension.trim_start_matches('.')))
}
