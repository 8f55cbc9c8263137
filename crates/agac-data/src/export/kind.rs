//! The type of a column: what the schema declares, widened until it holds every value exactly.

use serde_json::{Number, Value};

/// A float holds every whole number up to this one.
const MAX_EXACT_INTEGER: u64 = 1 << 53;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ExportScalarType {
    /// Only nulls so far.
    Unknown,
    Boolean,
    Integer,
    /// A 64-bit integer that a float would round.
    Long,
    Float,
    Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ExportColumnType {
    Scalar(ExportScalarType),
    List(ExportScalarType),
    Json,
}

impl ExportScalarType {
    fn from_value(value: &Value) -> Option<Self> {
        Some(match value {
            Value::Null => Self::Unknown,
            Value::Bool(_) => Self::Boolean,
            Value::String(_) => Self::Text,
            Value::Number(number) => match number.as_i64() {
                Some(whole) if whole.unsigned_abs() <= MAX_EXACT_INTEGER => Self::Integer,
                Some(_) => Self::Long,
                None if fits_a_float(number) => Self::Float,
                None => Self::Text,
            },
            Value::Array(_) | Value::Object(_) => return None,
        })
    }

    fn widened(self, value: &Value) -> Option<Self> {
        let other = Self::from_value(value)?;
        Some(match (self.min(other), self.max(other)) {
            // JSON Schema counts 3.0 as an integer.
            (Self::Integer | Self::Long, Self::Float)
                if other == Self::Float && as_whole_number(value).is_some() =>
            {
                self
            }
            (Self::Unknown, wider) | (Self::Integer, wider @ (Self::Long | Self::Float)) => wider,
            (narrower, wider) if narrower == wider => wider,
            _ => Self::Text,
        })
    }
}

impl ExportColumnType {
    pub(super) const UNKNOWN: Self = Self::Scalar(ExportScalarType::Unknown);

    pub(super) fn from_schema(schema: &Value) -> Self {
        let names =
            schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), |it| it);
        let names: Vec<_> =
            names.iter().filter_map(Value::as_str).filter(|&it| it != "null").collect();
        match names[..] {
            ["boolean"] => Self::Scalar(ExportScalarType::Boolean),
            ["integer"] => Self::Scalar(ExportScalarType::Integer),
            ["number"] => Self::Scalar(ExportScalarType::Float),
            ["string"] => Self::Scalar(ExportScalarType::Text),
            ["object"] => Self::Json,
            ["array"] => match Self::from_schema(&schema["items"]) {
                Self::Scalar(item) => Self::List(item),
                _ => Self::Json,
            },
            _ => Self::UNKNOWN,
        }
    }

    pub(super) fn widened(self, value: &Value) -> Self {
        let list = |item, items: &[Value]| {
            items.iter().try_fold(item, ExportScalarType::widened).map(Self::List)
        };
        match (self, value) {
            (_, Value::Null) => Some(self),
            (Self::UNKNOWN, Value::Array(items)) => list(ExportScalarType::Unknown, items),
            (Self::List(item), Value::Array(items)) => list(item, items),
            (Self::Scalar(scalar), _) => scalar.widened(value).map(Self::Scalar),
            _ => None,
        }
        .unwrap_or(Self::Json)
    }
}

/// The value, if it is a whole number however it is written.
pub(super) fn as_whole_number(value: &Value) -> Option<i64> {
    let float = || {
        value
            .as_f64()
            .filter(|float| float.fract() == 0.0 && float.abs() <= MAX_EXACT_INTEGER as f64)
    };
    value.as_i64().or_else(|| float().map(|float| float as i64))
}

/// Whether the nearest float reads back as the same number. Some of 16 or 17 digits do not.
fn fits_a_float(number: &Number) -> bool {
    let Some(float) = number.as_f64().filter(|_| number.is_f64()) else { return false };
    significant_digits(number.as_str()) == significant_digits(&format!("{float:e}"))
}

fn significant_digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
}
