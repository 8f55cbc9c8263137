//! The value of a cell. It keeps its type, but for dates and padded numbers, which become text.

use calamine::{DataRef, ExcelDateTime};
use jiff::SignedDuration;
use serde_json::{Number, Value};

use super::padding::ZeroPaddingFormat;

/// Floats from here on are written with an exponent, and not as whole numbers.
const MIN_EXPONENT_FLOAT: f64 = 1e21;

pub(super) fn cell_to_json(cell: &DataRef, padding: Option<&ZeroPaddingFormat>) -> Value {
    let formatted = |float: f64| {
        let padding = padding.filter(|_| is_whole(float) && float >= 0.0);
        padding
            .and_then(|padding| padding.apply(float))
            .map_or_else(|| number_to_json(float), Value::from)
    };
    match cell {
        DataRef::Empty => Value::Null,
        DataRef::Bool(flag) => (*flag).into(),
        DataRef::Int(whole) => formatted(*whole as f64),
        DataRef::Float(float) => formatted(*float),
        DataRef::SharedString(text) => text.replace("\r\n", "\n").into(),
        DataRef::String(text) => text.replace("\r\n", "\n").into(),
        DataRef::DateTime(time) => datetime_to_json(time),
        DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.as_str().into(),
        DataRef::Error(error) => error.to_string().into(),
    }
}

fn is_whole(float: f64) -> bool {
    float.fract() == 0.0 && float.abs() < MIN_EXPONENT_FLOAT
}

/// A sheet stores every number as a float.
fn number_to_json(float: f64) -> Value {
    if is_whole(float) {
        float.to_string().parse::<Number>().map_or(Value::Null, Value::Number)
    } else {
        float.into()
    }
}

/// A date, a time, both, or a length of time, in ISO 8601.
fn datetime_to_json(cell: &ExcelDateTime) -> Value {
    /// The day after 9999-12-31.
    const END: f64 = 2_958_466.0;
    let days = cell.as_f64();
    if cell.is_duration() && days.abs() < END {
        return SignedDuration::from_millis((days * 86_400_000.0).round() as i64)
            .to_string()
            .into();
    }
    let Some(moment) = (0.0..END).contains(&days).then(|| cell.as_datetime()).flatten() else {
        return number_to_json(days);
    };
    match (days < 1.0, moment.time() == Default::default()) {
        (true, _) => moment.time().to_string(),
        (false, true) => moment.date().to_string(),
        (false, false) => format!("{}T{}", moment.date(), moment.time()),
    }
    .into()
}
