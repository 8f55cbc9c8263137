//! The Jinja2 filters that minijinja lacks or does differently. Each filter's function has the name
//! and the arguments that Jinja2 documents.

use agac_base::pyjson;
use minijinja::value::{ArgType, Kwargs, Rest, ValueKind, ValueOrKwargs, from_args};
use minijinja::{Environment, Error, ErrorKind, State, Value};
use minijinja_contrib::{filters, globals};

use super::errors::{invalid_operation, require_defined};
use super::fuel::require_fuel_for;
use super::size::measure;

type FilterResult<T> = Result<T, Error>;

/// The widest padding or indent that a template may ask for.
const MAX_WIDTH: usize = 1000;

// These are Jinja2's defaults.
const DEFAULT_CENTER_WIDTH: usize = 80;
const DEFAULT_WRAP_WIDTH: usize = 79;
const DEFAULT_TRUNCATE_LENGTH: usize = 255;
const DEFAULT_TRUNCATE_LEEWAY: usize = 5;

pub(super) fn register(environment: &mut Environment<'static>) {
    environment.add_function("joiner", globals::joiner);
    environment.add_test("iterable", is_collection);
    environment.add_test("sequence", is_collection);
    for name in ["default", "d"] {
        environment.add_filter(name, default);
    }
    for name in ["escape", "e", "forceescape"] {
        environment.add_filter(name, escape);
    }
    environment.add_filter("float", float);
    environment.add_filter("int", int);
    environment.add_filter("urlencode", urlencode);
    environment.add_filter("wordwrap", wordwrap);
    environment.add_filter("center", center);
    environment.add_filter("filesizeformat", filters::filesizeformat);
    environment.add_filter("striptags", filters::striptags);
    environment.add_filter("tojson", tojson);
    environment.add_filter("truncate", truncate);
    environment.add_filter("wordcount", wordcount);
}

/// Returns an argument that was given by position or by name, since Python allows either.
fn positional_or_named<'a, T>(
    positional: Option<T>,
    named: &'a Kwargs,
    name: &'a str,
) -> FilterResult<Option<T>>
where
    Option<T>: ArgType<'a, Output = Option<T>>,
{
    Ok(positional.or(named.get::<Option<T>>(name)?))
}

fn check_width(width: usize) -> FilterResult<usize> {
    if width > MAX_WIDTH {
        Err(invalid_operation(format!("the width is over {MAX_WIDTH}")))
    } else {
        Ok(width)
    }
}

/// Pads text as Python's `center`, `ljust` or `rjust` does, whichever `method` names.
pub(super) fn pad_text(text: &str, method: &str, width: usize, fill: char) -> FilterResult<String> {
    let padding = check_width(width)?.saturating_sub(text.chars().count());
    let left = match method {
        "ljust" => 0,
        "rjust" => padding,
        // As in Python, if the padding is odd, the extra character goes to the left only when the
        // width is odd too.
        _ => padding / 2 + (padding & width & 1),
    };
    let fill = fill.to_string();
    Ok(format!("{}{text}{}", fill.repeat(left), fill.repeat(padding - left)))
}

fn is_collection(value: &Value) -> bool {
    matches!(
        value.kind(),
        ValueKind::String | ValueKind::Seq | ValueKind::Map | ValueKind::Iterable
    )
}

fn center(text: String, width: Option<usize>, named: Kwargs) -> FilterResult<String> {
    let width = positional_or_named(width, &named, "width")?.unwrap_or(DEFAULT_CENTER_WIDTH);
    named.assert_all_used()?;
    pad_text(&text, "center", width, ' ')
}

fn default(value: &Value, args: Rest<ValueOrKwargs>) -> FilterResult<Value> {
    let args = args.into_values();
    let (positional, named): (&[Value], Kwargs) = from_args(&args)?;
    let fallback = positional_or_named(positional.first().cloned(), &named, "default_value")?;
    let replaces_false =
        positional_or_named(positional.get(1).map(Value::is_true), &named, "boolean")?
            .unwrap_or(false);
    named.assert_all_used()?;
    let is_absent = value.is_undefined() || (replaces_false && !value.is_true());
    Ok(if is_absent { fallback.unwrap_or_else(|| "".into()) } else { value.clone() })
}

fn escape(text: String) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&#34;")
        .replace('\'', "&#39;")
}

fn float(
    state: &State<'_, '_>,
    value: &Value,
    default: Option<Value>,
    named: Kwargs,
) -> FilterResult<Value> {
    let default = positional_or_named(default, &named, "default")?;
    named.assert_all_used()?;
    to_number("float", value, default, |value, default| {
        let float = value.as_str().and_then(|text| text.parse::<f64>().ok());
        if float.is_some_and(|float| !float.is_finite()) {
            return Err(ErrorKind::InvalidOperation.into());
        }
        minijinja::filters::float(state, value, default, empty_kwargs())
    })
}

fn int(
    state: &State<'_, '_>,
    value: &Value,
    default: Option<Value>,
    base: Option<u32>,
    named: Kwargs,
) -> FilterResult<Value> {
    let default = positional_or_named(default, &named, "default")?;
    let base = positional_or_named(base, &named, "base")?;
    named.assert_all_used()?;
    to_number("int", value, default, |value, default| {
        // minijinja would turn `NaN` into 0, and clamp what is too large.
        let float = value.as_str().and_then(|text| text.parse::<f64>().ok());
        if float.is_some_and(|float| float.is_nan() || float.abs() > i128::MAX as f64) {
            return Err(ErrorKind::InvalidOperation.into());
        }
        let is_decimal = base.is_none_or(|base| base == 10);
        if is_decimal && let Some(whole) = value.as_str().and_then(integer_part) {
            return Ok(whole.into());
        }
        minijinja::filters::int(state, value, default, base, empty_kwargs())
    })
}

/// Returns the digits before the point of a decimal, which a float might not represent exactly.
fn integer_part(text: &str) -> Option<i128> {
    let (whole, fraction) = text.split_once('.')?;
    if !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    whole.parse().ok()
}

/// Runs `convert` for the filter `int` or `float`. Where Jinja2 gives zero for a value that is not
/// a number, this fails unless there is a `default`.
fn to_number(
    filter: &str,
    value: &Value,
    default: Option<Value>,
    convert: impl Fn(&Value, Option<Value>) -> FilterResult<Value>,
) -> FilterResult<Value> {
    if value.is_undefined() {
        return convert(value, default);
    }
    let trimmed = value.as_str().map_or_else(|| value.clone(), |text| text.trim().into());
    let number = if value.is_none() { None } else { convert(&trimmed, None).ok() };
    number.or(default).ok_or_else(|| {
        invalid_operation(format!(
            "the value is not a plain number; fix it, or give a default as in {filter}(0)"
        ))
    })
}

fn empty_kwargs() -> Kwargs {
    std::iter::empty::<(&str, Value)>().collect()
}

fn urlencode(value: &Value) -> FilterResult<String> {
    match value.kind() {
        ValueKind::Undefined => Err(ErrorKind::UndefinedError.into()),
        ValueKind::Map => {
            let encode = |value: &Value| percent_encode(value, b"_.-~ ").replace(' ', "+");
            let mut pairs = Vec::new();
            for key in value.try_iter()? {
                pairs.push(format!("{}={}", encode(&key), encode(&value.get_item(&key)?)));
            }
            Ok(pairs.join("&"))
        }
        _ => Ok(percent_encode(value, b"_.-~/")),
    }
}

/// Writes each byte as `%XX`, except for letters, digits and the bytes in `kept`.
fn percent_encode(value: &Value, kept: &[u8]) -> String {
    let encode = |byte: u8| {
        if byte.is_ascii_alphanumeric() || kept.contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    value.to_string().bytes().map(encode).collect()
}

/// Adapts minijinja-contrib's filter, which takes its arguments by name only, and checks first that
/// the result will not be too long.
fn wordwrap(state: &State<'_, '_>, text: String, args: Rest<ValueOrKwargs>) -> FilterResult<Value> {
    let args = args.into_values();
    let (width, break_long_words, wrapstring, named): (
        Option<Value>,
        Option<Value>,
        Option<Value>,
        Kwargs,
    ) = from_args(&args)?;
    let parameters = [
        ("width", width),
        ("break_long_words", break_long_words),
        ("wrapstring", wrapstring),
        ("break_on_hyphens", None),
    ];
    let mut given = Vec::new();
    for (name, positional) in parameters {
        if let Some(value) = positional_or_named(positional, &named, name)? {
            given.push((name, value));
        }
    }
    named.assert_all_used()?;
    let given_for = |wanted| given.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value);
    let width = given_for("width").and_then(Value::as_usize).unwrap_or(DEFAULT_WRAP_WIDTH);
    let wrapstring = given_for("wrapstring").and_then(Value::as_str).unwrap_or("\n");
    // Any two consecutive wrapped lines are together longer than the width, which bounds the number
    // of lines.
    let max_lines = text.lines().count() + 2 * text.len() / width.max(1);
    require_fuel_for(state, (max_lines as u64).saturating_mul(wrapstring.len() as u64))?;
    filters::wordwrap(&text.into(), given.into_iter().collect())
}

fn tojson(
    state: &mut State<'_, '_>,
    value: &Value,
    indent: Option<usize>,
    named: Kwargs,
) -> FilterResult<String> {
    let indent = positional_or_named(indent, &named, "indent")?.map(check_width).transpose()?;
    let ensure_ascii = named.get::<Option<bool>>("ensure_ascii")?.unwrap_or(true);
    named.assert_all_used()?;
    require_defined(state, value)?;
    let size = measure(value)?;
    require_fuel_for(state, size.text_bytes + size.depth_sum * indent.unwrap_or(0) as u64)?;
    let data = serde_json::to_value(value)
        .map_err(|_| invalid_operation("the value does not fit JSON"))?;
    let text = pyjson::to_sorted_json(&data, indent, ensure_ascii);
    // Jinja2's `tojson` escapes these characters, so that the result is safe in HTML.
    Ok(text
        .replace('<', "\\u003c")
        .replace('>', "\\u003e")
        .replace('&', "\\u0026")
        .replace('\'', "\\u0027"))
}

fn truncate(
    text: &str,
    length: Option<usize>,
    killwords: Option<bool>,
    end: Option<&str>,
    named: Kwargs,
) -> FilterResult<String> {
    let length = positional_or_named(length, &named, "length")?.unwrap_or(DEFAULT_TRUNCATE_LENGTH);
    let killwords = positional_or_named(killwords, &named, "killwords")?.unwrap_or(false);
    let end = positional_or_named(end, &named, "end")?.unwrap_or("...");
    let leeway =
        positional_or_named::<usize>(None, &named, "leeway")?.unwrap_or(DEFAULT_TRUNCATE_LEEWAY);
    named.assert_all_used()?;
    let room = length
        .checked_sub(end.chars().count())
        .ok_or_else(|| invalid_operation("the length is less than its ending"))?;
    if text.chars().nth(length.saturating_add(leeway)).is_none() {
        return Ok(text.to_owned());
    }
    let kept: String = text.chars().take(room).collect();
    let words = match kept.rsplit_once(' ') {
        Some((whole_words, _)) if !killwords => whole_words,
        _ => kept.as_str(),
    };
    Ok(format!("{words}{end}"))
}

fn wordcount(text: String) -> usize {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).count()
}
