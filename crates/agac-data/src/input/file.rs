//! One input file, and what its format says about the fields of its rows.

use std::path::PathBuf;

use super::format::{InputFormat, has_extension};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InputFile {
    /// The path below the input folder, with forward slashes.
    pub name: String,
    pub path: PathBuf,
}

/// Where the fields of a file's rows come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InputColumnKind {
    /// Each row has fields of its own, as in JSON.
    PerRow,
    /// The header of delimited text names the fields, and each holds text.
    TextHeader,
    /// The header of a workbook's sheet names the fields.
    SheetHeader,
    /// The file's own schema names the fields, as in Parquet.
    FileSchema,
    /// The only field holds a chunk of a document.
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
