//! Writes an exported table as Parquet. Rows are buffered and written one row group at a time, so
//! memory does not grow with the table.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Result;
use parquet::basic::{Compression, LogicalType, Repetition, Type as PhysicalType};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use super::column_type::{ExportColumnType, ExportScalarType};
use super::parquet_buffer::{ParquetColumnBuffer, ROW_OVERHEAD_BYTES};
use super::{ExportColumns, ExportRow};

/// About how much memory a group of rows takes before it is written.
const ROW_GROUP_BYTES: usize = 16 << 20;
/// The writer keeps a description of each column in each group until the end, so a wide table needs
/// fewer and larger groups.
const ROW_GROUP_BYTES_PER_COLUMN: usize = 4 << 10;

pub fn write(
    out: impl Write + Send,
    columns: &ExportColumns,
    rows: impl Iterator<Item = Result<ExportRow>>,
) -> Result<()> {
    let schema = parquet_schema(columns)?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = SerializedFileWriter::new(out, schema.into(), properties.into())?;
    let mut buffers: Vec<_> = columns
        .names_and_types()
        .map(|(_, column_type)| ParquetColumnBuffer::new(column_type))
        .collect();
    let max_group_bytes = ROW_GROUP_BYTES.max(buffers.len() * ROW_GROUP_BYTES_PER_COLUMN);
    let mut rows = rows.peekable();
    let mut group_rows = 0;
    let mut group_bytes = 0;
    while let Some(row) = rows.next() {
        for (column, cell) in columns.filled_cells(&row?) {
            group_bytes += buffers[column].push_cell(group_rows, cell);
        }
        group_rows += 1;
        group_bytes += ROW_OVERHEAD_BYTES;
        if group_bytes >= max_group_bytes || rows.peek().is_none() {
            write_row_group(&mut writer, &mut buffers, group_rows).map_err(into_io_error)?;
            group_rows = 0;
            group_bytes = 0;
        }
    }
    Ok(writer.into_inner().map_err(into_io_error)?.flush()?)
}

/// Unwraps an I/O error, so that the caller can recognise a closed pipe.
fn into_io_error(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => match cause.downcast::<io::Error>() {
            Ok(io_error) => *io_error,
            Err(other) => io::Error::other(other),
        },
        other => io::Error::other(other),
    }
}

fn parquet_schema(columns: &ExportColumns) -> Result<Type, ParquetError> {
    let mut fields = Vec::new();
    for (name, column_type) in columns.names_and_types() {
        fields.push(Arc::new(parquet_field(&name, column_type)?));
    }
    Type::group_type_builder("records").with_fields(fields).build()
}

fn parquet_field(name: &str, column_type: ExportColumnType) -> Result<Type, ParquetError> {
    let scalar_field = |name, scalar| {
        let (physical, logical) = match scalar {
            ExportScalarType::Boolean => (PhysicalType::BOOLEAN, None),
            ExportScalarType::Integer | ExportScalarType::Long => (PhysicalType::INT64, None),
            ExportScalarType::Float => (PhysicalType::DOUBLE, None),
            ExportScalarType::Text | ExportScalarType::Unknown => {
                (PhysicalType::BYTE_ARRAY, Some(LogicalType::String))
            }
        };
        Type::primitive_type_builder(name, physical).with_logical_type(logical).build()
    };
    match column_type {
        ExportColumnType::Scalar(scalar) => scalar_field(name, scalar),
        ExportColumnType::Json => scalar_field(name, ExportScalarType::Text),
        ExportColumnType::List(scalar) => {
            let items = Type::group_type_builder("list")
                .with_repetition(Repetition::REPEATED)
                .with_fields(vec![scalar_field("element", scalar)?.into()]);
            Type::group_type_builder(name)
                .with_repetition(Repetition::OPTIONAL)
                .with_logical_type(Some(LogicalType::List))
                .with_fields(vec![items.build()?.into()])
                .build()
        }
    }
}

fn write_row_group<W: Write + Send>(
    writer: &mut SerializedFileWriter<W>,
    buffers: &mut [ParquetColumnBuffer],
    row_count: usize,
) -> Result<(), ParquetError> {
    let mut group = writer.next_row_group()?;
    for buffer in buffers {
        let Some(column) = group.next_column()? else { break };
        buffer.flush(column, row_count)?;
    }
    group.close()?;
    Ok(())
}
