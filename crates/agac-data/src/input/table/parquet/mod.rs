//! Reads a Parquet file as records. Values keep their types, and only one page of each column is in
//! memory at a time.

mod arrow;
mod schema;
mod value;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use agac_base::diagnostic::quoted_list;
use parquet::file::metadata::FileMetaData;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::serialized_reader::ReadOptionsBuilder;
use parquet::schema::types::SchemaDescriptor;

use self::schema::ParquetColumnSchema;
use self::value::ParquetRowConverter;
use crate::input::decompression::DecompressionLimit;
use crate::input::limits::MAX_ROW_BYTES;
use crate::input::parser_panic::catch_parser_panic;
use crate::input::{InputReadError, RowCallback};

const FORMAT_NAME: &str = "a Parquet file";
/// This many values are decoded ahead in each column.
const DECODE_BATCH_SIZE: usize = 128;

pub(in crate::input) fn read(
    path: &Path,
    on_row: &mut RowCallback<'_>,
    warnings: &mut Vec<String>,
) -> Result<(), InputReadError> {
    let file = File::open(path)?;
    let metadata = read_checked_metadata(&file)?;
    let root = ParquetColumnSchema::from_metadata(&metadata)?;
    let reader = catch_parser_panic(FORMAT_NAME, || {
        let schema = SchemaDescriptor::new(schema::to_readable_type(metadata.schema(), "root")?);
        let options = ReadOptionsBuilder::new().with_parquet_schema(Arc::new(schema));
        SerializedFileReader::new_with_options(file, options.build())
    })?;

    let mut rows = catch_parser_panic(FORMAT_NAME, || reader.get_row_iter(None))?
        .with_batch_size(DECODE_BATCH_SIZE);
    let mut converter = ParquetRowConverter::default();
    let mut row_number = 0;
    while let Some(row) = catch_parser_panic(FORMAT_NAME, || rows.next().transpose())? {
        row_number += 1;
        converter.row_bytes = 0;
        let row = converter.convert_row(&row, &root);
        if converter.row_bytes > MAX_ROW_BYTES {
            return Err(InputReadError::row_too_large(
                row_number,
                "export the file without its largest column",
            ));
        }
        if on_row(row).is_break() {
            break;
        }
    }
    if !converter.binary_columns.is_empty() {
        let names = quoted_list(converter.binary_columns.iter().map(String::as_str));
        warnings.push(format!("values of {names} that are not text are read as Base64"));
    }
    Ok(())
}

/// Returns the file's metadata, once its columns are known to unpack within the limit.
fn read_checked_metadata(file: &File) -> Result<FileMetaData, InputReadError> {
    let max_bytes = DecompressionLimit::COLUMNAR.max_unpacked_bytes(file.metadata()?.len());
    let file = file.try_clone()?;
    let reader = catch_parser_panic(FORMAT_NAME, || SerializedFileReader::new(file))?;
    let chunks = reader.metadata().row_groups().iter().flat_map(|group| group.columns());
    let sizes = chunks.map(|chunk| chunk.uncompressed_size().unsigned_abs());
    if sizes.fold(0, u64::saturating_add) > max_bytes {
        return Err(DecompressionLimit::COLUMNAR.exceeded_error());
    }
    Ok(reader.metadata().file_metadata().clone())
}
