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

use super::kind::{Kind, Scalar, whole};
use super::{Columns, Row};

/// About how much memory a group of rows takes before it is written.
const GROUP_BYTES: usize = 16 << 20;
/// The writer keeps a description of each column in each group until the end, so a wide table needs
/// fewer and larger groups.
const GROUP_BYTES_PER_COLUMN: usize = 4 << 10;

pub(crate) fn write(
    out: impl Write + Send,
    columns: &Columns,
    rows: impl Iterator<Item = Result<Row>>,
) -> Result<()> {
    let fields = columns.named().map(|(name, kind)| field(&name, kind).map(Arc::new));
    let schema = Type::group_type_builder("records").with_fields(fields.collect::<Result<_, _>>()?);
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = SerializedFileWriter::new(out, schema.build()?.into(), properties.into())?;
    let mut buffers: Vec<_> = columns.named().map(|(_, kind)| Buffer::new(kind)).collect();
    let most_bytes = GROUP_BYTES.max(buffers.len() * GROUP_BYTES_PER_COLUMN);
    let mut rows = rows.peekable();
    let mut group_rows = 0;
    let mut bytes = 0;
    while let Some(row) = rows.next() {
        for (column, cell) in columns.filled_cells(&row?) {
            bytes += buffers[column].push(group_rows, cell);
        }
        group_rows += 1;
        bytes += size_of::<Levels>();
        if bytes >= most_bytes || rows.peek().is_none() {
            write_group(&mut writer, &mut buffers, group_rows).map_err(as_io)?;
            group_rows = 0;
            bytes = 0;
        }
    }
    Ok(writer.into_inner().map_err(as_io)?.flush()?)
}

/// So that a closed pipe is known for what it is.
fn as_io(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |it| *it),
        other => io::Error::other(other),
    }
}

fn field(name: &str, kind: Kind) -> Result<Type, ParquetError> {
    let leaf = |name, scalar| {
        let (physical, logical) = match scalar {
            Scalar::Boolean => (Physical::BOOLEAN, None),
            Scalar::Integer | Scalar::Long => (Physical::INT64, None),
            Scalar::Float => (Physical::DOUBLE, None),
            Scalar::Text | Scalar::Unknown => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        };
        Type::primitive_type_builder(name, physical).with_logical_type(logical).build()
    };
    match kind {
        Kind::One(scalar) => leaf(name, scalar),
        Kind::Json => leaf(name, Scalar::Text),
        Kind::List(scalar) => {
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

fn write_group<W: Write + Send>(
    writer: &mut SerializedFileWriter<W>,
    buffers: &mut [Buffer],
    rows: usize,
) -> Result<(), ParquetError> {
    let mut group = writer.next_row_group()?;
    for buffer in buffers {
        let Some(column) = group.next_column()? else { break };
        std::mem::replace(buffer, Buffer::new(buffer.kind)).write(column, rows)?;
    }
    group.close().map(drop)
}

/// One column of the rows that are not written yet. A null cell takes no room in it.
struct Buffer {
    kind: Kind,
    values: Values,
    levels: Vec<Levels>,
}

/// Where a value stands, or an empty list, or a null in a list.
struct Levels {
    /// Its row in the group.
    row: usize,
    /// How many of the levels down to it are there.
    definition: i16,
    /// 1 if it goes on with a list.
    repetition: i16,
}

enum Values {
    Booleans(Vec<bool>),
    Integers(Vec<i64>),
    Floats(Vec<f64>),
    Texts(Vec<ByteArray>),
}

impl Buffer {
    fn new(kind: Kind) -> Self {
        let scalar = if let Kind::One(it) | Kind::List(it) = kind { it } else { Scalar::Text };
        let values = match scalar {
            Scalar::Boolean => Values::Booleans(Vec::new()),
            Scalar::Integer | Scalar::Long => Values::Integers(Vec::new()),
            Scalar::Float => Values::Floats(Vec::new()),
            Scalar::Text | Scalar::Unknown => Values::Texts(Vec::new()),
        };
        Self { kind, values, levels: Vec::new() }
    }

    /// Returns about how much memory that took.
    fn push(&mut self, row: usize, cell: &Value) -> usize {
        match (self.kind, cell) {
            (Kind::List(_), Value::Array(items)) if items.is_empty() => {
                self.put(row, &Value::Null, 1, 0)
            }
            (Kind::List(_), Value::Array(items)) => items
                .iter()
                .enumerate()
                .map(|(at, item)| self.put(row, item, 2, (at > 0).into()))
                .sum(),
            _ => self.put(row, cell, 0, 0),
        }
    }

    fn put(&mut self, row: usize, value: &Value, levels_above: i16, repetition: i16) -> usize {
        let definition = levels_above + i16::from(!value.is_null());
        self.levels.push(Levels { row, definition, repetition });
        // The column's kind was widened over these same rows, so each value fits.
        match &mut self.values {
            _ if value.is_null() => {}
            Values::Booleans(values) => values.extend(value.as_bool()),
            Values::Integers(values) => values.extend(whole(value)),
            Values::Floats(values) => values.extend(value.as_f64()),
            Values::Texts(values) => {
                let plain = value.as_str().filter(|_| self.kind != Kind::Json);
                let text = plain.map_or_else(|| value.to_string(), str::to_owned);
                let size = text.len() + size_of::<Levels>() + 2 * size_of::<ByteArray>();
                values.push(text.into_bytes().into());
                return size;
            }
        }
        size_of::<(i64, Levels)>()
    }

    fn write(self, mut column: SerializedColumnWriter, rows: usize) -> Result<(), ParquetError> {
        match &self.values {
            Values::Booleans(values) => self.write_as::<BoolType>(values, rows, &mut column),
            Values::Integers(values) => self.write_as::<Int64Type>(values, rows, &mut column),
            Values::Floats(values) => self.write_as::<DoubleType>(values, rows, &mut column),
            Values::Texts(values) => self.write_as::<ByteArrayType>(values, rows, &mut column),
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
        let repetitions = matches!(self.kind, Kind::List(_)).then_some(&repetitions[..]);
        column.typed::<T>().write_batch(values, Some(&definitions), repetitions)
    }
}
