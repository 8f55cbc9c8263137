//! The Python methods of strings and lists that minijinja-contrib lacks or does differently.

use minijinja::formatting::FormatStyle;
use minijinja::value::{Tuple, ValueKind, from_args};
use minijinja::{Error, State, Value};
use minijinja_contrib::pycompat;

use super::errors::invalid_operation;
use super::filters::pad_text;
use super::format_limits::check_format;

/// Handles `value.method(args)` in a template, for a method that minijinja does not know.
pub(super) fn call_python_method(
    state: &mut State<'_, '_>,
    value: &Value,
    method: &str,
    args: &[Value],
) -> Result<Value, Error> {
    let not_found = || invalid_operation("index found no such item");
    let Some(text) = value.as_str() else {
        return match (method, args) {
            ("index", [wanted]) if value.kind() == ValueKind::Seq => value
                .try_iter()?
                .position(|item| item == *wanted)
                .map(Value::from)
                .ok_or_else(not_found),
            _ => pycompat::unknown_method_callback(state, value, method, args),
        };
    };
    if method == "format" {
        check_format(state, FormatStyle::StrFormat, text, args)?;
    }
    let text_argument = || from_args::<(&str,)>(args).map(|(argument,)| argument);
    Ok(match method {
        "center" | "ljust" | "rjust" => {
            let (width, fill): (usize, Option<char>) = from_args(args)?;
            pad_text(text, method, width, fill.unwrap_or(' '))?.into()
        }
        "zfill" => {
            let (width,): (usize,) = from_args(args)?;
            let sign_length = usize::from(text.starts_with(['+', '-']));
            let (sign, digits) = text.split_at(sign_length);
            let padded = pad_text(digits, "rjust", width.saturating_sub(sign_length), '0')?;
            format!("{sign}{padded}").into()
        }
        "removeprefix" => text.strip_prefix(text_argument()?).unwrap_or(text).into(),
        "removesuffix" => text.strip_suffix(text_argument()?).unwrap_or(text).into(),
        "index" => {
            let byte_offset = text.find(text_argument()?).ok_or_else(not_found)?;
            text[..byte_offset].chars().count().into()
        }
        "partition" => {
            let separator = text_argument()?;
            let parts = text
                .split_once(separator)
                .map_or([text, "", ""], |(head, tail)| [head, separator, tail]);
            Tuple::from(parts.map(Value::from).to_vec()).into()
        }
        "rsplit" => {
            let (separator, max_splits): (&str, Option<i64>) = from_args(args)?;
            // As in Python, a negative number means no limit.
            let max_splits = max_splits.and_then(|count| usize::try_from(count).ok());
            let max_parts = max_splits.map_or(usize::MAX, |count| count + 1);
            let mut parts: Vec<Value> =
                text.rsplitn(max_parts, separator).map(Value::from).collect();
            parts.reverse();
            parts.into()
        }
        // minijinja has no percent format, so `"{:.0%}"` becomes `"{:.0f}%"` of value * 100.
        "format"
            if let [fraction] = args
                && fraction.is_number()
                && text.contains("%}") =>
        {
            let pattern = text.replace("%}", "f}%");
            let percent = f64::try_from(fraction.clone())? * 100.0;
            pycompat::unknown_method_callback(state, &pattern.into(), method, &[percent.into()])?
        }
        _ => pycompat::unknown_method_callback(state, value, method, args)?,
    })
}
