//! Turns the fields of a Parquet row into JSON.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::SignedDuration;
use jiff::civil::{DateTime, datetime};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::data_type::Decimal;
use parquet::record::{Field, Row};
use serde_json::{Map, Number, Value};

use super::schema::ParquetColumnSchema;
use crate::input::limits::MAX_ROW_BYTES;

const EPOCH: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);
const NANOS_IN_MILLI: i128 = 1_000_000;
const NANOS_IN_MICRO: i128 = 1_000;

/// The crate's fields leave out units and time zones, so the schema is walked beside them.
#[derive(Default)]
pub(super) struct ParquetRowConverter {
    /// About the size of the row so far.
    pub(super) row_bytes: usize,
    /// The columns that held bytes that are not text.
    pub(super) binary_columns: BTreeSet<String>,
}

impl ParquetRowConverter {
    pub(super) fn convert_row(
        &mut self,
        row: &Row,
        column: &ParquetColumnSchema,
    ) -> Map<String, Value> {
        let parts = column.children.iter().chain(std::iter::repeat(column));
        let fields = row.get_column_iter().zip(parts);
        fields
            .map(|((name, field), part)| (name.clone(), self.convert_field(field, part)))
            .collect()
    }

    fn convert_field(&mut self, field: &Field, column: &ParquetColumnSchema) -> Value {
        if self.row_bytes > MAX_ROW_BYTES {
            return Value::Null;
        }
        let value = match field {
            Field::Group(row) => self.convert_row(row, column).into(),
            Field::ListInternal(list) => list
                .elements()
                .iter()
                .map(|item| self.convert_field(item, column.list_element()))
                .collect(),
            Field::MapInternal(map) => {
                let pair = column.children.first().unwrap_or(column);
                let [keys, values] = [0, 1].map(|at| pair.children.get(at).unwrap_or(pair));
                let entries = map.entries().iter().map(|(key, value)| {
                    let key = self.convert_field(key, keys);
                    let key = key.as_str().map_or_else(|| key.to_string(), str::to_owned);
                    (key, self.convert_field(value, values))
                });
                entries.collect()
            }
            Field::Bytes(bytes) => self.convert_bytes(bytes.data(), column).into(),
            other => convert_scalar(other, column),
        };
        self.row_bytes += value.as_str().map_or(2, str::len);
        value
    }

    fn convert_bytes(&mut self, bytes: &[u8], column: &ParquetColumnSchema) -> String {
        let info = column.parquet_type.get_basic_info();
        if info.logical_type_ref() == Some(&LogicalType::Uuid)
            && let Ok(id) = uuid::Uuid::from_slice(bytes)
        {
            return id.to_string();
        }
        if info.converted_type() == ConvertedType::INTERVAL
            && let Some(text) = format_interval(bytes)
        {
            return text;
        }
        // Older writers do not mark text as such.
        str::from_utf8(bytes).map(str::to_owned).unwrap_or_else(|_| {
            self.binary_columns.insert(info.name().to_owned());
            BASE64_STANDARD.encode(bytes)
        })
    }
}

fn convert_scalar(field: &Field, column: &ParquetColumnSchema) -> Value {
    if let (&Field::Long(count), Some(unit)) = (field, column.duration_unit) {
        return duration_to_json(i128::from(count) * unit);
    }
    let kind = column.parquet_type;
    let logical = kind.get_basic_info().logical_type_ref();
    let is_utc = match logical {
        Some(LogicalType::Timestamp(stamp)) => stamp.is_adjusted_to_u_t_c,
        _ => kind.get_basic_info().converted_type() != ConvertedType::NONE,
    };
    let nanos = |count: i64, unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => i128::from(count) * NANOS_IN_MILLI,
        TimeUnit::MICROS => i128::from(count) * NANOS_IN_MICRO,
        TimeUnit::NANOS => i128::from(count),
    };
    let civil = |count, unit| {
        EPOCH.checked_add(SignedDuration::try_from_nanos_i128(nanos(count, unit))?).ok()
    };
    // A count that lies beyond the year 9999 stays a number.
    let stamp = |count: i64, unit| {
        let zone = if is_utc { "Z" } else { "" };
        civil(count, unit).map_or(count.into(), |at| Value::from(format!("{at}{zone}")))
    };
    // fastparquet writes a duration as a time of day, which may then lie outside the day.
    let time = |count: i64, unit| match civil(count, unit) {
        Some(at) if at.date() == EPOCH.date() => Value::from(at.time().to_string()),
        _ => duration_to_json(nanos(count, unit)),
    };
    match (field, logical) {
        (&Field::Long(count), Some(LogicalType::Timestamp(of))) => stamp(count, &of.unit),
        (&Field::Long(count), Some(LogicalType::Time(of))) => time(count, &of.unit),
        (&Field::TimestampMillis(count), _) => stamp(count, &TimeUnit::MILLIS),
        (&Field::TimestampMicros(count), _) => stamp(count, &TimeUnit::MICROS),
        (&Field::TimeMillis(count), _) => time(count.into(), &TimeUnit::MILLIS),
        (&Field::TimeMicros(count), _) => time(count, &TimeUnit::MICROS),
        (&Field::Date(days), _) => {
            let span = SignedDuration::from_hours(i64::from(days) * 24);
            let date = EPOCH.date().checked_add(span);
            date.map_or(days.into(), |date| date.to_string().into())
        }
        (&Field::Bool(flag), _) => flag.into(),
        (&Field::Byte(whole), _) => whole.into(),
        (&Field::Short(whole), _) => whole.into(),
        (&Field::Int(whole), _) => whole.into(),
        (&Field::Long(whole), _) => whole.into(),
        (&Field::UByte(whole), _) => whole.into(),
        (&Field::UShort(whole), _) => whole.into(),
        (&Field::UInt(whole), _) => whole.into(),
        (&Field::ULong(whole), _) => whole.into(),
        (Field::Float16(half), _) => f32_to_json(half.to_f32()),
        (&Field::Float(float), _) => f32_to_json(float),
        (&Field::Double(float), _) => f64_to_json(float),
        (Field::Decimal(number), _) => decimal_to_json(number),
        (Field::Str(text), _) => text.as_str().into(),
        _ => Value::Null,
    }
}

/// A length of time in ISO 8601, such as `PT26H`.
fn duration_to_json(nanos: i128) -> Value {
    SignedDuration::try_from_nanos_i128(nanos).map_or(Value::Null, |span| span.to_string().into())
}

/// An interval in ISO 8601, such as `P1M2DT3H`. It is stored as months, days and milliseconds.
fn format_interval(bytes: &[u8]) -> Option<String> {
    let (&[months, days, millis], []) = bytes.as_chunks::<4>() else { return None };
    let [months, days, millis] = [months, days, millis].map(u32::from_le_bytes);
    let mut text = "P".to_owned();
    for (count, unit) in [(months / 12, 'Y'), (months % 12, 'M'), (days, 'D')] {
        if count > 0 {
            text.push_str(&count.to_string());
            text.push(unit);
        }
    }
    if millis > 0 || text == "P" {
        let time = SignedDuration::from_millis(millis.into()).to_string();
        text.push_str(time.trim_start_matches('P'));
    }
    Some(text)
}

/// Goes through its shortest digits, so that 0.1 does not become 0.10000000149.
fn f32_to_json(float: f32) -> Value {
    f64_to_json(float.to_string().parse().unwrap_or(f64::NAN))
}

/// JSON has neither NaN, which data frames write for a missing value, nor infinity.
fn f64_to_json(float: f64) -> Value {
    match float {
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        _ => float.into(),
    }
}

fn decimal_to_json(number: &Decimal) -> Value {
    let whole = num_bigint::BigInt::from_signed_bytes_be(number.data());
    let scale = number.scale().clamp(0, 1000) as usize;
    let mut digits = format!("{:0>width$}", whole.magnitude().to_string(), width = scale + 1);
    if scale > 0 {
        digits.insert(digits.len() - scale, '.');
    }
    let sign = if whole.sign() == num_bigint::Sign::Minus { "-" } else { "" };
    format!("{sign}{digits}").parse::<Number>().map_or(Value::Null, Value::Number)
}
