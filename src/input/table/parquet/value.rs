//! Turns the fields of a Parquet row into JSON.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::SignedDuration;
use jiff::civil::{DateTime, datetime};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::data_type::Decimal;
use parquet::record::{Field, Row};
use serde_json::{Map, Number, Value};

use super::schema::Column;
use crate::input::limits::MAX_ROW_BYTES;

const EPOCH: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);
const NANOS_IN_MILLI: i128 = 1_000_000;
const NANOS_IN_MICRO: i128 = 1_000;

/// The crate's fields leave out units and time zones, so the schema is walked beside them.
#[derive(Default)]
pub(super) struct Values {
    /// About the size of the row so far.
    pub(super) bytes: usize,
    /// The columns that held bytes that are not text.
    pub(super) binary: BTreeSet<String>,
}

impl Values {
    pub(super) fn object(&mut self, row: &Row, column: &Column) -> Map<String, Value> {
        let parts = column.parts.iter().chain(std::iter::repeat(column));
        let fields = row.get_column_iter().zip(parts);
        fields.map(|((name, field), part)| (name.clone(), self.value(field, part))).collect()
    }

    fn value(&mut self, field: &Field, column: &Column) -> Value {
        if self.bytes > MAX_ROW_BYTES {
            return Value::Null;
        }
        let value = match field {
            Field::Group(row) => self.object(row, column).into(),
            Field::ListInternal(list) => {
                list.elements().iter().map(|item| self.value(item, column.element())).collect()
            }
            Field::MapInternal(map) => {
                let pair = column.parts.first().unwrap_or(column);
                let [keys, values] = [0, 1].map(|at| pair.parts.get(at).unwrap_or(pair));
                let entries = map.entries().iter().map(|(key, value)| {
                    let key = self.value(key, keys);
                    let key = key.as_str().map_or_else(|| key.to_string(), str::to_owned);
                    (key, self.value(value, values))
                });
                entries.collect()
            }
            Field::Bytes(bytes) => self.binary(bytes.data(), column).into(),
            other => scalar(other, column),
        };
        self.bytes += value.as_str().map_or(2, str::len);
        value
    }

    fn binary(&mut self, bytes: &[u8], column: &Column) -> String {
        let info = column.kind.get_basic_info();
        if info.logical_type_ref() == Some(&LogicalType::Uuid)
            && let Ok(id) = uuid::Uuid::from_slice(bytes)
        {
            return id.to_string();
        }
        if info.converted_type() == ConvertedType::INTERVAL
            && let Some(text) = interval(bytes)
        {
            return text;
        }
        // Older writers do not mark text as such.
        str::from_utf8(bytes).map(str::to_owned).unwrap_or_else(|_| {
            self.binary.insert(info.name().to_owned());
            BASE64_STANDARD.encode(bytes)
        })
    }
}

fn scalar(field: &Field, column: &Column) -> Value {
    if let (&Field::Long(count), Some(unit)) = (field, column.duration_unit) {
        return duration(i128::from(count) * unit);
    }
    let kind = column.kind;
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
        _ => duration(nanos(count, unit)),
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
        (Field::Float16(half), _) => single(half.to_f32()),
        (&Field::Float(float), _) => single(float),
        (&Field::Double(float), _) => double(float),
        (Field::Decimal(number), _) => decimal(number),
        (Field::Str(text), _) => text.as_str().into(),
        _ => Value::Null,
    }
}

/// A length of time in ISO 8601, such as `PT26H`.
fn duration(nanos: i128) -> Value {
    SignedDuration::try_from_nanos_i128(nanos).map_or(Value::Null, |span| span.to_string().into())
}

/// An interval in ISO 8601, such as `P1M2DT3H`. It is stored as months, days and milliseconds.
fn interval(bytes: &[u8]) -> Option<String> {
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
fn single(float: f32) -> Value {
    double(float.to_string().parse().unwrap_or(f64::NAN))
}

/// JSON has neither NaN, which data frames write for a missing value, nor infinity.
fn double(float: f64) -> Value {
    match float {
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        _ => float.into(),
    }
}

fn decimal(number: &Decimal) -> Value {
    let whole = num_bigint::BigInt::from_signed_bytes_be(number.data());
    let scale = number.scale().clamp(0, 1000) as usize;
    let mut digits = format!("{:0>width$}", whole.magnitude().to_string(), width = scale + 1);
    if scale > 0 {
        digits.insert(digits.len() - scale, '.');
    }
    let sign = if whole.sign() == num_bigint::Sign::Minus { "-" } else { "" };
    format!("{sign}{digits}").parse::<Number>().map_or(Value::Null, Value::Number)
}
