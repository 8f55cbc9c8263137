//! Turns a workbook's cell into JSON. A value keeps its type, except for dates and zero-padded
//! numbers, which become text.

use calamine::{DataRef, ExcelDateTime};
use jiff::SignedDuration;
use serde_json::{Number, Value};

use super::padding::ZeroPaddingFormat;

/// Floats of at least this magnitude are written with an exponent, and not as whole numbers.
const MIN_EXPONENT_FLOAT: f64 = 1e21;
/// Excel's number for the day after 9999-12-31, where its dates end.
const END_OF_DATES: f64 = 2_958_466.0;
const MILLIS_PER_DAY: f64 = 86_400_000.0;

pub(super) fn cell_to_json(cell: &DataRef, padding: Option<&ZeroPaddingFormat>) -> Value {
    let formatted = |float: f64| {
        if is_whole(float)
            && float >= 0.0
            && let Some(padded) = padding.and_then(|padding| padding.apply(float))
        {
            return Value::from(padded);
        }
        number_to_json(float)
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

/// Writes a whole number without a fraction, although a sheet stores every number as a float.
fn number_to_json(float: f64) -> Value {
    if is_whole(float) {
        float.to_string().parse::<Number>().map_or(Value::Null, Value::Number)
    } else {
        float.into()
    }
}

/// Returns a date, a time, both, or a length of time, in ISO 8601. A value out of range stays a
/// number.
fn datetime_to_json(cell: &ExcelDateTime) -> Value {
    let days = cell.as_f64();
    if cell.is_duration() && days.abs() < END_OF_DATES {
        let millis = (days * MILLIS_PER_DAY).round() as i64;
        return SignedDuration::from_millis(millis).to_string().into();
    }
    if !(0.0..END_OF_DATES).contains(&days) {
        return number_to_json(days);
    }
    let Some(moment) = cell.as_datetime() else { return number_to_json(days) };
    let is_midnight = moment.time() == Default::default();
    if days < 1.0 {
        moment.time().to_string().into()
    } else if is_midnight {
        moment.date().to_string().into()
    } else {
        format!("{}T{}", moment.date(), moment.time()).into()
    }
}
