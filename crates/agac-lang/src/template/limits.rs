//! Bounds the values that a template builds, where minijinja's fuel does not.
//!
//! Lists share their parts, and `+` and `*` make lists without copying. So a few steps can build a
//! value that takes hours to write out, or that nests deep enough to overflow the stack.

use std::sync::LazyLock;

use minijinja::formatting::FormatStyle;
use minijinja::value::{Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State, Value, filters, functions};
use regex::Regex;

use super::data::MeasuredObject;
use super::filters::invalid_operation;
use super::growing::AppendableList;

/// Bounds one rendering. A unit pays for one step, or for [`BYTES_PER_STEP`] built or written.
pub(super) const MAX_FUEL: u64 = 2_000_000;
/// [`FUEL`], for messages.
pub const MAX_FUEL_TEXT: &str = "2 million steps";
const BYTES_PER_STEP: u64 = 64;
/// Looking at a value is much quicker than a step.
const VALUES_PER_STEP: u64 = 16;
/// Twice the depth that a row may have.
const MAX_DEPTH: usize = 200;
/// Bounds the sum of the widths and precisions in one format.
const MAX_PADDING: u64 = 1_000_000;

/// The functions that [`super::Instrumented`] puts around expressions.
pub(super) const CHECK_JOINED_FN: &str = "__joined";
pub(super) const CHECK_BUILT_FN: &str = "__built";
pub(super) const CHECK_STORED_FN: &str = "__stored";
pub(super) const CHECK_CYCLE_FN: &str = "__cycled";

pub(super) fn register(environment: &mut Environment<'static>) {
    environment.add_function(CHECK_JOINED_FN, check_joined);
    environment.add_function(CHECK_BUILT_FN, check_built);
    environment.add_function(CHECK_STORED_FN, check_and_materialize);
    environment.add_function(CHECK_CYCLE_FN, check_cycle_arguments);
    environment.add_filter("format", format);
    environment.add_filter("chain", chain);
    environment.add_filter("batch", with_size_check(Value::from_function(filters::batch)));
    environment.add_filter("slice", with_size_check(Value::from_function(filters::slice)));
    environment.add_function("dict", with_size_check(Value::from_function(functions::dict)));
    environment.add_function("cycler", cycler);
}

/// The same function, with a check on the list or object that it builds.
fn with_size_check(
    function: Value,
) -> impl Fn(&mut State<'_, '_>, Rest<ValueOrKwargs>) -> Result<Value, Error> {
    move |state, arguments| {
        let result = function.call(state, &arguments.into_values())?;
        check_built(state, result)
    }
}

/// How large a value is once it is written out.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct TemplateValueSize {
    pub(super) value_count: u64,
    pub(super) text_bytes: u64,
    /// The sum of the depths of its values, which is what an indent is multiplied by.
    pub(super) depth_sum: u64,
    /// The depth of its deepest value.
    max_depth: usize,
    /// How many of `values` lie in [`Data`], and so were not looked at.
    cached_value_count: u64,
}

impl TemplateValueSize {
    /// Adds the size of what lies in a value at `depth`.
    fn add_cached(&mut self, inner: Self, depth: usize) {
        self.value_count += inner.value_count;
        self.cached_value_count += inner.value_count;
        self.text_bytes += inner.text_bytes;
        self.depth_sum += inner.depth_sum + inner.value_count * depth as u64;
        self.max_depth = self.max_depth.max(depth + inner.max_depth);
    }

    /// What measuring it has cost.
    fn fuel_cost(self) -> u64 {
        (self.value_count - self.cached_value_count) / VALUES_PER_STEP
    }
}

/// Fails on a value that is too large or too deep to write out.
pub(super) fn measure(value: &Value) -> Result<TemplateValueSize, Error> {
    measure_with(value, 0, |_, _| Ok(()))
}

/// As [`measure`], for a value at `depth`. `visit` is given each list and object with its depth.
fn measure_with(
    value: &Value,
    depth: usize,
    mut visit: impl FnMut(&Value, usize) -> Result<(), Error>,
) -> Result<TemplateValueSize, Error> {
    let mut size = TemplateValueSize::default();
    let mut waiting = vec![(value.clone(), depth)];
    while let Some((value, depth)) = waiting.pop() {
        let data = value.downcast_object_ref::<MeasuredObject>();
        let known = data
            .map_or(Some(TemplateValueSize::default()), MeasuredObject::size)
            .ok_or(ErrorKind::OutOfFuel)?;
        size.add_cached(known, depth);
        // What has no length may be used up by going through it.
        let length = value.as_object().filter(|_| data.is_none()).and_then(|_| value.len());
        size.value_count += length.unwrap_or(0) as u64;
        size.text_bytes += value.as_str().map_or(0, str::len) as u64;
        size.depth_sum += depth as u64;
        if size.value_count + size.text_bytes / BYTES_PER_STEP > MAX_FUEL {
            return Err(ErrorKind::OutOfFuel.into());
        }
        if value.as_object().is_none() {
            continue;
        }
        if depth + known.max_depth.saturating_sub(1) >= MAX_DEPTH {
            return Err(invalid_operation(format!(
                "lists and objects nest more than {MAX_DEPTH} deep"
            )));
        }
        visit(&value, depth)?;
        if length.is_none() {
            continue;
        }
        for item in value.try_iter().into_iter().flatten() {
            if value.kind() == ValueKind::Map {
                waiting.extend(value.get_item(&item).map(|field| (field, depth + 1)));
            }
            waiting.push((item, depth + 1));
        }
    }
    Ok(size)
}

/// Checks a value that goes into a namespace, or into `list`. These are all that a template can
/// change, so only here can a value come to hold itself.
pub(super) fn check_stored(
    state: &State<'_, '_>,
    value: &Value,
    list: Option<&AppendableList>,
) -> Result<(), Error> {
    let size = measure_with(value, list.map_or(0, AppendableList::depth) + 1, |part, depth| {
        if let Some(inner) = part.downcast_object_ref::<AppendableList>() {
            if list.is_some_and(|list| std::ptr::eq(list, inner)) {
                return Err(invalid_operation("a list cannot hold itself"));
            }
            inner.raise_depth(depth);
        }
        reject_namespace(part)
    })?;
    state.consume_fuel(size.fuel_cost())
}

fn reject_namespace(value: &Value) -> Result<(), Error> {
    // minijinja keeps the type private.
    if value.as_object().is_some_and(|object| object.type_name().ends_with("::Namespace")) {
        return Err(invalid_operation(
            "a namespace cannot be stored in a namespace or added to a list",
        ));
    }
    Ok(())
}

/// Fails unless the fuel that is left can pay for this much text.
pub(super) fn require_fuel_for(state: &State<'_, '_>, bytes: u64) -> Result<(), Error> {
    match state.fuel_levels() {
        Some((_, left)) if bytes / BYTES_PER_STEP > left => Err(ErrorKind::OutOfFuel.into()),
        _ => Ok(()),
    }
}

fn check_joined(value: Value) -> Result<Value, Error> {
    match value.as_object().and_then(|_| value.len()) {
        Some(length) if length as u64 > MAX_FUEL => Err(ErrorKind::OutOfFuel.into()),
        _ => Ok(value),
    }
}

fn check_built(state: &State<'_, '_>, value: Value) -> Result<Value, Error> {
    if value.as_object().is_some() {
        state.consume_fuel(measure(&value)?.fuel_cost())?;
    }
    Ok(value)
}

fn check_and_materialize(state: &State<'_, '_>, value: Value) -> Result<Value, Error> {
    check_stored(state, &value, None)?;
    if value.kind() != ValueKind::Iterable {
        return Ok(value);
    }
    // A lazy list wraps the one that it is made from, so a loop would nest them out of sight.
    let items: Vec<_> = value.try_iter()?.take(MAX_FUEL as usize).collect();
    Ok(Value::make_object_iterable(items, |items| Box::new(items.iter().cloned())))
}

/// minijinja's chain is lazy, and takes longer to read with each link.
fn chain(state: &State<'_, '_>, first: Value, others: Rest<Value>) -> Result<Value, Error> {
    let chained = check_joined(filters::chain(state, first, others)?)?;
    if chained.kind() != ValueKind::Seq {
        return Ok(chained);
    }
    Ok(chained.try_iter()?.collect::<Vec<_>>().into())
}

/// No check can see into a cycler, so it may hold only plain data.
fn cycler(items: Rest<Value>) -> Result<Value, Error> {
    for item in items.iter() {
        measure_with(item, 0, |part, _| match part.kind() {
            ValueKind::Plain => Err(invalid_operation("a cycler cannot hold another")),
            _ => reject_namespace(part),
        })?;
    }
    minijinja_contrib::globals::cycler(items.0)
}

/// The arguments of `loop.cycle`, which panics on none.
fn check_cycle_arguments(items: Rest<Value>) -> Result<Vec<Value>, Error> {
    if items.is_empty() {
        return Err(invalid_operation("there are no items to cycle through"));
    }
    Ok(items.0)
}

fn format(
    state: &mut State<'_, '_>,
    pattern: &Value,
    values: Rest<ValueOrKwargs>,
) -> Result<Value, Error> {
    let listed = Rest(values.0.clone()).into_values();
    check_format(state, FormatStyle::Printf, pattern.as_str().unwrap_or_default(), &listed)?;
    filters::format(state, pattern, values)
}

/// Fails on a format whose result would be too long, before any of it is made.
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
    let mut count = 0u64;
    let mut padding = 0u64;
    for spec in fields.captures_iter(pattern).filter_map(|field| field.name("spec")) {
        count += 1;
        let mut spec = spec.as_str();
        // The precision of a text only cuts it short.
        if let Some((width, _)) = spec.rsplit_once('.').filter(|_| spec.ends_with('s')) {
            spec = width;
        }
        for digits in spec.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty()) {
            padding = padding.saturating_add(digits.parse().unwrap_or(u64::MAX));
        }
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
    // Fields that outnumber the values may each repeat the largest.
    let repeats = count.saturating_sub(values.len() as u64);
    require_fuel_for(state, total.saturating_add(repeats.saturating_mul(largest)))
}
