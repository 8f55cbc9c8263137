//! A table as Parquet, one group of rows at a time.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Result;
use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type;
use serde_json::Value;

use super::kind::{ExportColumnType, ExportScalarType, as_whole_number};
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
    let fields =
        columns.names_and_types().map(|(name, kind)| parquet_field(&name, kind).map(Arc::new));
    let schema = Type::group_type_builder("records").with_fields(fields.collect::<Result<_, _>>()?);
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = SerializedFileWriter::new(out, schema.build()?.into(), properties.into())?;
    let mut buffers: Vec<_> =
        columns.names_and_types().map(|(_, kind)| ParquetColumnBuffer::new(kind)).collect();
    let most_bytes = ROW_GROUP_BYTES.max(buffers.len() * ROW_GROUP_BYTES_PER_COLUMN);
    let mut rows = rows.peekable();
    let mut group_rows = 0;
    let mut bytes = 0;
    while let Some(row) = rows.next() {
        for (column, cell) in columns.filled_cells(&row?) {
            bytes += buffers[column].push_cell(group_rows, cell);
        }
        group_rows += 1;
        bytes += size_of::<ParquetCellLevels>();
        if bytes >= most_bytes || rows.peek().is_none() {
            write_row_group(&mut writer, &mut buffers, group_rows).map_err(into_io_error)?;
            group_rows = 0;
            bytes = 0;
        }
    }
    Ok(writer.into_inner().map_err(into_io_error)?.flush()?)
}

/// So that a closed pipe is known for what it is.
fn into_io_error(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |it| *it),
        other => io::Error::other(other),
    }
}

fn parquet_field(name: &str, kind: ExportColumnType) -> Result<Type, ParquetError> {
    let leaf = |name, scalar| {
        let (physical, logical) = match scalar {
            ExportScalarType::Boolean => (Physical::BOOLEAN, None),
            ExportScalarType::Integer | ExportScalarType::Long => (Physical::INT64, None),
            ExportScalarType::Float => (Physical::DOUBLE, None),
            ExportScalarType::Text | ExportScalarType::Unknown => {
                (Physical::BYTE_ARRAY, Some(LogicalType::String))
            }
        };
        Type::primitive_type_builder(name, physical).with_logical_type(logical).build()
    };
    match kind {
        ExportColumnType::Scalar(scalar) => leaf(name, scalar),
        ExportColumnType::Json => leaf(name, ExportScalarType::Text),
        ExportColumnType::List(scalar) => {
            let items = Type::group_type_builder("list")
                .with_repetition(Repetition::REPEATED)
                .with_fields(vec![leaf("element", scalar)?.into()]);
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
    rows: usize,
) -> Result<(), ParquetError> {
    let mut group = writer.next_row_group()?;
    for buffer in buffers {
        let Some(column) = group.next_column()? else { break };
        std::mem::replace(buffer, ParquetColumnBuffer::new(buffer.kind)).write(column, rows)?;
    }
    group.close().map(drop)
}

/// One column of the rows that are not written yet. A null cell takes no room in it.
struct ParquetColumnBuffer {
    kind: ExportColumnType,
    values: ParquetColumnValues,
    levels: Vec<ParquetCellLevels>,
}

/// Where a value stands, or an empty list, or a null in a list.
struct ParquetCellLevels {
    /// Its row in the group.
    row: usize,
    /// How many of the levels down to it are there.
    definition: i16,
    /// 1 if it goes on with a list.
    repetition: i16,
}

enum ParquetColumnValues {
    Booleans(Vec<bool>),
    Integers(Vec<i64>),
    Floats(Vec<f64>),
    Texts(Vec<ByteArray>),
}

impl ParquetColumnBuffer {
    fn new(kind: ExportColumnType) -> Self {
        let scalar = if let ExportColumnType::Scalar(it) | ExportColumnType::List(it) = kind {
            it
        } else {
            ExportScalarType::Text
        };
        let values = match scalar {
            ExportScalarType::Boolean => ParquetColumnValues::Booleans(Vec::new()),
            ExportScalarType::Integer | ExportScalarType::Long => {
                ParquetColumnValues::Integers(Vec::new())
            }
            ExportScalarType::Float => ParquetColumnValues::Floats(Vec::new()),
            ExportScalarType::Text | ExportScalarType::Unknown => {
                ParquetColumnValues::Texts(Vec::new())
            }
        };
        Self { kind, values, levels: Vec::new() }
    }

    /// Returns about how much memory that took.
    fn push_cell(&mut self, row: usize, cell: &Value) -> usize {
        match (self.kind, cell) {
            (ExportColumnType::List(_), Value::Array(items)) if items.is_empty() => {
                self.push_value(row, &Value::Null, 1, 0)
            }
            (ExportColumnType::List(_), Value::Array(items)) => items
                .iter()
                .enumerate()
                .map(|(at, item)| self.push_value(row, item, 2, (at > 0).into()))
                .sum(),
            _ => self.push_value(row, cell, 0, 0),
        }
    }

    fn push_value(
        &mut self,
        row: usize,
        value: &Value,
        levels_above: i16,
        repetition: i16,
    ) -> usize {
        let definition = levels_above + i16::from(!value.is_null());
        self.levels.push(ParquetCellLevels { row, definition, repetition });
        // The column's kind was widened over these same rows, so each value fits.
        match &mut self.values {
            _ if value.is_null() => {}
            ParquetColumnValues::Booleans(values) => values.extend(value.as_bool()),
            ParquetColumnValues::Integers(values) => values.extend(as_whole_number(value)),
            ParquetColumnValues::Floats(values) => values.extend(value.as_f64()),
            ParquetColumnValues::Texts(values) => {
                let plain = value.as_str().filter(|_| self.kind != ExportColumnType::Json);
                let text = plain.map_or_else(|| value.to_string(), str::to_owned);
                let size = text.len() + size_of::<ParquetCellLevels>() + 2 * size_of::<ByteArray>();
                values.push(text.into_bytes().into());
                return size;
            }
        }
        size_of::<(i64, ParquetCellLevels)>()
    }

    fn write(self, mut column: SerializedColumnWriter, rows: usize) -> Result<(), ParquetError> {
        match &self.values {
            ParquetColumnValues::Booleans(values) => {
                self.write_as::<BoolType>(values, rows, &mut column)
            }
            ParquetColumnValues::Integers(values) => {
                self.write_as::<Int64Type>(values, rows, &mut column)
            }
            ParquetColumnValues::Floats(values) => {
                self.write_as::<DoubleType>(values, rows, &mut column)
            }
            ParquetColumnValues::Texts(values) => {
                self.write_as::<ByteArrayType>(values, rows, &mut column)
            }
        }?;
        column.close()
    }

    fn write_as<T: DataType>(
        &self,
        values: &[T::T],
        rows: usize,
        column: &mut SerializedColumnWriter,
    ) -> Result<usize, ParquetError> {
        let mut definitions = Vec::with_capacity(rows);
        let mut repetitions = Vec::with_capacity(rows);
        let mut next_row = 0;
        for levels in &self.levels {
            // A null cell is a 0 in both lists.
            let length = definitions.len() + levels.row.saturating_sub(next_row);
            definitions.resize(length, 0);
            repetitions.resize(length, 0);
            definitions.push(levels.definition);
            repetitions.push(levels.repetition);
            next_row = levels.row + 1;
        }
        definitions.resize(definitions.len() + rows - next_row, 0);
        repetitions.resize(definitions.len(), 0);
        let repetitions =
            matches!(self.kind, ExportColumnType::List(_)).then_some(&repetitions[..]);
        column.typed::<T>().write_batch(values, Some(&definitions), repetitions)
    }
}
