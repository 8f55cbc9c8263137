//! The Python methods that minijinja-contrib lacks or does differently.

use minijinja::formatting::FormatStyle;
use minijinja::value::{Tuple, ValueKind, from_args};
use minijinja::{Error, State, Value};
use minijinja_contrib::pycompat;

use super::filters::{invalid_operation, pad_text};
use super::limits;

pub(super) fn call_python_method(
    state: &mut State<'_, '_>,
    value: &Value,
    method: &str,
    args: &[Value],
) -> Result<Value, Error> {
    let absent = || invalid_operation("index found no such item");
    let Some(text) = value.as_str() else {
        return match (method, args) {
            ("index", [wanted]) if value.kind() == ValueKind::Seq => value
                .try_iter()?
                .position(|item| item == *wanted)
                .map(Value::from)
                .ok_or_else(absent),
            _ => pycompat::unknown_method_callback(state, value, method, args),
        };
    };
    if method == "format" {
        limits::check_format(state, FormatStyle::StrFormat, text, args)?;
    }
    let part = || from_args::<(&str,)>(args).map(|(part,)| part);
    Ok(match method {
        "center" | "ljust" | "rjust" => {
            let (width, fill): (usize, Option<char>) = from_args(args)?;
            pad_text(text, method, width, fill.unwrap_or(' '))?.into()
        }
        "zfill" => {
            let (width,): (usize,) = from_args(args)?;
            let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
            format!("{sign}{}", pad_text(digits, "rjust", width.saturating_sub(sign.len()), '0')?)
                .into()
        }
        "removeprefix" => text.strip_prefix(part()?).unwrap_or(text).into(),
        "removesuffix" => text.strip_suffix(part()?).unwrap_or(text).into(),
        "index" => text[..text.find(part()?).ok_or_else(absent)?].chars().count().into(),
        "partition" => {
            let separator = part()?;
            let parts = text
                .split_once(separator)
                .map_or([text, "", ""], |(head, tail)| [head, separator, tail]);
            Tuple::from(parts.map(Value::from).to_vec()).into()
        }
        "rsplit" => {
            let (separator, most): (&str, Option<i64>) = from_args(args)?;
            let pieces = most
                .and_then(|most| usize::try_from(most).ok())
                .map_or(usize::MAX, |most| most + 1);
            let mut parts: Vec<Value> = text.rsplitn(pieces, separator).map(Value::from).collect();
            parts.reverse();
            parts.into()
        }
        // `"{:.0%}".format(share)`
        "format"
            if let [share] = args
                && share.is_number()
                && text.contains("%}") =>
        {
            let (pattern, percent) =
                (text.replace("%}", "f}%"), f64::try_from(share.clone())? * 100.0);
            pycompat::unknown_method_callback(state, &pattern.into(), method, &[percent.into()])?
        }
        _ => pycompat::unknown_method_callback(state, value, method, args)?,
    })
}
