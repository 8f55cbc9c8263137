//! Limits the size and depth of the values that a template builds. minijinja's fuel (its budget of
//! steps for one rendering) does not limit these.
//!
//! Lists share their parts, and `+` and `*` make lists without copying. So a few steps can build a
//! value that takes hours to write out, or that nests deep enough to overflow the stack. Some
//! functions here replace built-in ones; calls to the others are inserted into a template's source
//! by [`super::InstrumentedTemplate`].

use minijinja::value::{Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State, Value, filters, functions};

use super::appendable_list::{check_stored, reject_namespace};
use super::errors::invalid_operation;
use super::format_limits::format_filter;
use super::fuel::MAX_FUEL;
use super::size::{measure, measure_with};

/// The template function that checks the length of the result of `+`.
pub(super) const CHECK_JOINED_FN: &str = "__joined";
/// The template function that checks the size and depth of a new list or object.
pub(super) const CHECK_BUILT_FN: &str = "__built";
/// The template function that checks a value that is assigned to a field of a `namespace()`.
pub(super) const CHECK_STORED_FN: &str = "__stored";
/// The template function that checks the arguments of `loop.cycle`.
pub(super) const CHECK_CYCLE_FN: &str = "__cycled";

pub(super) fn register(environment: &mut Environment<'static>) {
    environment.add_function(CHECK_JOINED_FN, check_joined);
    environment.add_function(CHECK_BUILT_FN, check_built);
    environment.add_function(CHECK_STORED_FN, check_and_materialize);
    environment.add_function(CHECK_CYCLE_FN, check_cycle_arguments);
    environment.add_filter("format", format_filter);
    environment.add_filter("chain", chain);
    environment.add_filter("batch", with_size_check(Value::from_function(filters::batch)));
    environment.add_filter("slice", with_size_check(Value::from_function(filters::slice)));
    environment.add_function("dict", with_size_check(Value::from_function(functions::dict)));
    environment.add_function("cycler", cycler);
}

/// Wraps `function` so that the list or object that it builds is checked.
fn with_size_check(
    function: Value,
) -> impl Fn(&mut State<'_, '_>, Rest<ValueOrKwargs>) -> Result<Value, Error> {
    move |state, arguments| {
        let result = function.call(state, &arguments.into_values())?;
        check_built(state, result)
    }
}

/// Fails on a list with too many items. It does not look at the items, so it is cheap.
fn check_joined(value: Value) -> Result<Value, Error> {
    if value.as_object().is_some() && value.len().is_some_and(|length| length as u64 > MAX_FUEL) {
        return Err(ErrorKind::OutOfFuel.into());
    }
    Ok(value)
}

/// Fails on a list or an object that is too large or too deep, and charges fuel for measuring it.
fn check_built(state: &State<'_, '_>, value: Value) -> Result<Value, Error> {
    if value.as_object().is_some() {
        state.consume_fuel(measure(&value)?.fuel_cost())?;
    }
    Ok(value)
}

/// Checks a value that goes into a `namespace()`, and collects the items of a lazy list.
fn check_and_materialize(state: &State<'_, '_>, value: Value) -> Result<Value, Error> {
    check_stored(state, &value, None)?;
    if value.kind() != ValueKind::Iterable {
        return Ok(value);
    }
    // A lazy list wraps the list that it is made from, so a loop could build a deep chain of
    // wrappers that no size check sees.
    let items: Vec<_> = value.try_iter()?.take(MAX_FUEL as usize).collect();
    Ok(Value::make_object_iterable(items, |items| Box::new(items.iter().cloned())))
}

/// Runs minijinja's `chain` filter and collects the result. A lazy result would get slower to read
/// each time it is chained again.
fn chain(state: &State<'_, '_>, first: Value, others: Rest<Value>) -> Result<Value, Error> {
    let chained = check_joined(filters::chain(state, first, others)?)?;
    if chained.kind() != ValueKind::Seq {
        return Ok(chained);
    }
    Ok(chained.try_iter()?.collect::<Vec<_>>().into())
}

/// Creates a cycler. The size checks cannot look inside a cycler, so it must not contain a
/// namespace or another opaque object, such as a cycler.
fn cycler(items: Rest<Value>) -> Result<Value, Error> {
    for item in items.iter() {
        measure_with(item, 0, |part, _| match part.kind() {
            ValueKind::Plain => Err(invalid_operation("a cycler cannot hold another")),
            _ => reject_namespace(part),
        })?;
    }
    minijinja_contrib::globals::cycler(items.0)
}

/// Passes on the arguments of `loop.cycle`, which would panic if there were none.
fn check_cycle_arguments(items: Rest<Value>) -> Result<Vec<Value>, Error> {
    if items.is_empty() {
        return Err(invalid_operation("there are no items to cycle through"));
    }
    Ok(items.0)
}
