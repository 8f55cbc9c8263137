//! Bounds the text that a template can produce with a format string, as in `"%1000000000d" % 1` or
//! `"{:>1000000000}".format(1)`.

use std::sync::LazyLock;

use minijinja::formatting::FormatStyle;
use minijinja::value::{Rest, ValueOrKwargs};
use minijinja::{Error, State, Value, filters};
use regex::Regex;

use super::errors::invalid_operation;
use super::fuel::require_fuel_for;
use super::size::measure;

/// The limit on the sum of the widths and precisions in one format string.
const MAX_PADDING: u64 = 1_000_000;

/// Runs minijinja's `format` filter, once [`check_format`] has passed.
pub(super) fn format_filter(
    state: &mut State<'_, '_>,
    pattern: &Value,
    values: Rest<ValueOrKwargs>,
) -> Result<Value, Error> {
    let arguments = Rest(values.to_vec()).into_values();
    check_format(state, FormatStyle::Printf, pattern.as_str().unwrap_or_default(), &arguments)?;
    filters::format(state, pattern, values)
}

/// Fails if formatting `values` with `pattern` would give too long a result, before any of it is
/// built.
pub(super) fn check_format(
    state: &State<'_, '_>,
    style: FormatStyle,
    pattern: &str,
    values: &[Value],
) -> Result<(), Error> {
    static PRINTF: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"%%|%(?:\([^)]*\))?(?<spec>[-+ #.0-9]*.?)").expect("the pattern is valid")
    });
    static BRACES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\{\{|\{[^:}]*(?<spec>[^}]*)").expect("the pattern is valid"));
    let fields = if style == FormatStyle::Printf { &PRINTF } else { &BRACES };
    let mut field_count = 0u64;
    let mut padding = 0u64;
    for spec in fields.captures_iter(pattern).filter_map(|field| field.name("spec")) {
        field_count += 1;
        padding = padding.saturating_add(requested_padding(spec.as_str()));
    }
    if padding > MAX_PADDING {
        return Err(invalid_operation(format!(
            "the widths and precisions add up to over {MAX_PADDING}"
        )));
    }
    let mut total = 0;
    let mut largest = 0;
    for value in values {
        let size = measure(value)?;
        total += size.value_count + size.text_bytes;
        largest = largest.max(size.value_count + size.text_bytes);
    }
    // If there are more fields than values, assume that each extra field repeats the largest value.
    let repeats = field_count.saturating_sub(values.len() as u64);
    require_fuel_for(state, total.saturating_add(repeats.saturating_mul(largest)))
}

/// Adds up the width and the precision in one field's specification, such as `8.2f`.
fn requested_padding(mut spec: &str) -> u64 {
    // For a string, the precision only truncates, so it adds no padding.
    if spec.ends_with('s')
        && let Some((width, _)) = spec.rsplit_once('.')
    {
        spec = width;
    }
    spec.split(|c: char| !c.is_ascii_digit())
        .filter(|digits| !digits.is_empty())
        .map(|digits| digits.parse().unwrap_or(u64::MAX))
        .fold(0, u64::saturating_add)
}
