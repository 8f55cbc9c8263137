//! Parquet files. Values keep their types, and one page of each column is in memory at a time.

mod arrow;
mod schema;
mod value;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::serialized_reader::ReadOptionsBuilder;
use parquet::schema::types::SchemaDescriptor;

use self::schema::ParquetColumnSchema;
use self::value::ParquetRowConverter;
use crate::input::fault::catch_parser_panic;
use crate::input::limits::{DecompressionLimit, MAX_ROW_BYTES};
use crate::input::{InputReadError, RowCallback};
use agac_base::diagnostic::quoted_list;

const FORMAT_NAME: &str = "a Parquet file";
/// Values decoded ahead in each column.
const DECODE_BATCH_SIZE: usize = 128;

pub(in crate::input) fn read(
    path: &Path,
    each: &mut RowCallback<'_>,
    warnings: &mut Vec<String>,
) -> Result<(), InputReadError> {
    let file = File::open(path)?;
    let metadata = {
        let allowed = DecompressionLimit::COLUMNAR.max_unpacked_bytes(file.metadata()?.len());
        let file = file.try_clone()?;
        let reader = catch_parser_panic(FORMAT_NAME, || SerializedFileReader::new(file))?;
        let chunks = reader.metadata().row_groups().iter().flat_map(|group| group.columns());
        let sizes = chunks.map(|chunk| chunk.uncompressed_size().unsigned_abs());
        if sizes.fold(0, u64::saturating_add) > allowed {
            return Err(DecompressionLimit::COLUMNAR.exceeded_error());
        }
        reader.metadata().file_metadata().clone()
    };
    let root = ParquetColumnSchema::from_metadata(&metadata)?;
    let reader = catch_parser_panic(FORMAT_NAME, || {
        let schema = SchemaDescriptor::new(schema::to_readable_type(metadata.schema(), "root")?);
        let options = ReadOptionsBuilder::new().with_parquet_schema(Arc::new(schema));
        SerializedFileReader::new_with_options(file, options.build())
    })?;

    let mut rows = catch_parser_panic(FORMAT_NAME, || reader.get_row_iter(None))?
        .with_batch_size(DECODE_BATCH_SIZE);
    let mut values = ParquetRowConverter::default();
    let mut number = 0;
    while let Some(row) = catch_parser_panic(FORMAT_NAME, || rows.next().transpose())? {
        number += 1;
        values.row_bytes = 0;
        let row = values.convert_row(&row, &root);
        if values.row_bytes > MAX_ROW_BYTES {
            return Err(InputReadError::row_too_large(
                number,
                "export the file without its largest column",
            ));
        }
        if each(row).is_break() {
            break;
        }
    }
    if !values.binary_columns.is_empty() {
        let names = quoted_list(values.binary_columns.iter().map(String::as_str));
        warnings.push(format!("values of {names} that are not text are read as Base64"));
    }
    Ok(())
}
