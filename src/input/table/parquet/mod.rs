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

use self::schema::Column;
use self::value::Values;
use crate::diagnostic::quoted;
use crate::input::fault::contained;
use crate::input::limits::{Expansion, MAX_ROW_BYTES};
use crate::input::{Each, Fault};

const KIND: &str = "a Parquet file";
/// Values decoded ahead in each column.
const BATCH: usize = 128;

pub(in crate::input) fn read(
    path: &Path,
    each: &mut Each<'_>,
    warnings: &mut Vec<String>,
) -> Result<(), Fault> {
    let file = File::open(path)?;
    let metadata = {
        let allowed = Expansion::COLUMNAR.most(file.metadata()?.len());
        let file = file.try_clone()?;
        let reader = contained(KIND, || SerializedFileReader::new(file))?;
        let chunks = reader.metadata().row_groups().iter().flat_map(|group| group.columns());
        let sizes = chunks.map(|chunk| chunk.uncompressed_size().unsigned_abs());
        if sizes.fold(0, u64::saturating_add) > allowed {
            return Err(Expansion::COLUMNAR.exceeded());
        }
        reader.metadata().file_metadata().clone()
    };
    let root = Column::root(&metadata)?;
    let reader = contained(KIND, || {
        let schema = SchemaDescriptor::new(schema::readable(metadata.schema(), "root")?);
        let options = ReadOptionsBuilder::new().with_parquet_schema(Arc::new(schema));
        SerializedFileReader::new_with_options(file, options.build())
    })?;

    let mut rows = contained(KIND, || reader.get_row_iter(None))?.with_batch_size(BATCH);
    let mut values = Values::default();
    let mut number = 0;
    while let Some(row) = contained(KIND, || rows.next().transpose())? {
        number += 1;
        values.bytes = 0;
        let row = values.object(&row, &root);
        if values.bytes > MAX_ROW_BYTES {
            return Err(Fault::oversized(number, "export the file without its largest column"));
        }
        if each(row).is_break() {
            break;
        }
    }
    if !values.binary.is_empty() {
        let names = quoted(values.binary.iter().map(String::as_str));
        warnings.push(format!("values of {names} that are not text are read as Base64"));
    }
    Ok(())
}
