//! Reads one input file with the reader for its extension.

use agac_base::text::escape_controls;

use super::decoded::DecodedFile;
use super::format::InputFormat;
use super::json::JsonReadOptions;
use super::{
    DataSource, FileReadOutcome, InputFile, InputFileError, InputReadError, RowCallback,
    SettingPrefix, document, json, table,
};

impl DataSource {
    /// Passes the file's rows to `on_row` one at a time, until `on_row` returns `Break`. If reading
    /// fails, the rows before the error have already been passed on.
    pub fn read_file(
        &self,
        file: &InputFile,
        on_row: &mut RowCallback<'_>,
    ) -> Result<FileReadOutcome, InputFileError> {
        let mut outcome = self
            .read_by_format(file, SettingPrefix::Input, on_row)
            .map_err(|error| error.with_file(&file.name))?;
        for warning in &mut outcome.warnings {
            *warning = escape_controls(&format!("{}: {warning}", file.name)).into_owned();
        }
        Ok(outcome)
    }

    /// Reads like `read_file`, but its error and its warnings do not name the file.
    pub(super) fn read_by_format(
        &self,
        file: &InputFile,
        prefix: SettingPrefix,
        on_row: &mut RowCallback<'_>,
    ) -> Result<FileReadOutcome, InputReadError> {
        let path = &file.path;
        let mut outcome = FileReadOutcome::default();
        let open_as_text = || DecodedFile::open(path, self.encoding);
        match InputFormat::from_path(path) {
            Some(InputFormat::Json) => {
                let options =
                    JsonReadOptions { rows_key: self.rows_key.as_deref(), keeps_envelope: false };
                let outline = json::read_rows(open_as_text()?, options, on_row)?;
                outcome.warnings.extend(outline.warning());
            }
            Some(InputFormat::JsonLines) => {
                json::read_rows(open_as_text()?, JsonReadOptions::default(), on_row)?;
            }
            Some(InputFormat::Delimited(usual_delimiter)) => {
                table::read_delimited(
                    open_as_text()?,
                    usual_delimiter,
                    self,
                    prefix,
                    on_row,
                    &mut outcome,
                )?;
            }
            Some(InputFormat::Workbook) => {
                table::read_workbook(path, self, prefix, on_row, &mut outcome)?;
            }
            Some(InputFormat::Parquet) => table::read_parquet(path, on_row, &mut outcome.warnings)?,
            Some(InputFormat::Document(kind)) => {
                outcome.text = Some(document::extract_text(kind, path, self, &mut outcome)?);
            }
            None => return Err(InputReadError::unknown_file_type()),
        }
        Ok(outcome)
    }
}
