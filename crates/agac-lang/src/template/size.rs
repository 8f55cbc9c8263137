//! Measures how large a template's value would be when printed, so that a value that is too large
//! or too deep can be rejected first.
//!
//! Measuring is charged to the rendering's fuel, which is its budget of steps.

use std::fmt;
use std::sync::{Arc, OnceLock};

use minijinja::value::{DynObject, Enumerator, Object, ObjectRepr, ValueKind};
use minijinja::{Error, ErrorKind, Value};

use super::errors::invalid_operation;
use super::fuel::{BYTES_PER_STEP, MAX_FUEL};

/// How many values can be measured for one unit of fuel. Visiting a value is much quicker than a
/// step.
const VALUES_PER_STEP: u64 = 16;

/// How deep lists and objects may nest. This is twice the depth that an input row may have.
const MAX_DEPTH: usize = 200;

/// How large a value is once it is written out.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct TemplateValueSize {
    /// The number of items and fields in it, at any depth.
    pub(super) value_count: u64,
    pub(super) text_bytes: u64,
    /// The sum of the depths of its values. Multiplied by an indent, this gives the bytes of
    /// indentation.
    pub(super) depth_sum: u64,
    /// The depth of its deepest value.
    max_depth: usize,
    /// How many of `value_count` lie in a [`MeasuredObject`], and so did not have to be visited.
    cached_value_count: u64,
}

impl TemplateValueSize {
    /// Adds the remembered size of a [`MeasuredObject`] that lies at `depth`.
    fn add_cached(&mut self, inner: Self, depth: usize) {
        self.value_count += inner.value_count;
        self.cached_value_count += inner.value_count;
        self.text_bytes += inner.text_bytes;
        self.depth_sum += inner.depth_sum + inner.value_count * depth as u64;
        self.max_depth = self.max_depth.max(depth + inner.max_depth);
    }

    /// Returns the fuel that measuring the value has cost.
    pub(super) fn fuel_cost(self) -> u64 {
        (self.value_count - self.cached_value_count) / VALUES_PER_STEP
    }
}

/// Measures a value, and fails if it is too large or too deep to write out.
pub(super) fn measure(value: &Value) -> Result<TemplateValueSize, Error> {
    measure_with(value, 0, |_, _| Ok(()))
}

/// Works like [`measure`], for a value at `depth`. `visit` is called with each list and object and
/// its depth, but not with those inside a [`MeasuredObject`].
pub(super) fn measure_with(
    value: &Value,
    depth: usize,
    mut visit: impl FnMut(&Value, usize) -> Result<(), Error>,
) -> Result<TemplateValueSize, Error> {
    let mut size = TemplateValueSize::default();
    let mut stack = vec![(value.clone(), depth)];
    while let Some((value, depth)) = stack.pop() {
        let measured = value.downcast_object_ref::<MeasuredObject>();
        let cached_size = match measured {
            Some(measured) => measured.size().ok_or(ErrorKind::OutOfFuel)?,
            None => TemplateValueSize::default(),
        };
        size.add_cached(cached_size, depth);
        // Descend only into a value with a known length. Any other may be a one-shot iterator,
        // which measuring would consume.
        let length =
            if measured.is_none() && value.as_object().is_some() { value.len() } else { None };
        size.value_count += length.unwrap_or(0) as u64;
        size.text_bytes += value.as_str().map_or(0, str::len) as u64;
        size.depth_sum += depth as u64;
        if size.value_count + size.text_bytes / BYTES_PER_STEP > MAX_FUEL {
            return Err(ErrorKind::OutOfFuel.into());
        }
        if value.as_object().is_none() {
            continue;
        }
        if depth + cached_size.max_depth.saturating_sub(1) >= MAX_DEPTH {
            return Err(invalid_operation(format!(
                "lists and objects nest more than {MAX_DEPTH} deep"
            )));
        }
        visit(&value, depth)?;
        if length.is_none() {
            continue;
        }
        for item in value.try_iter().into_iter().flatten() {
            if value.kind() == ValueKind::Map
                && let Ok(field) = value.get_item(&item)
            {
                stack.push((field, depth + 1));
            }
            stack.push((item, depth + 1));
        }
    }
    Ok(size)
}

/// A list or an object from a record or from seed data (reference data that all records share),
/// which remembers its size.
///
/// A template cannot change such a value. So it is measured once, however often a loop puts it into
/// a list, an object or a namespace.
#[derive(Debug)]
pub(super) struct MeasuredObject {
    object: DynObject,
    size: OnceLock<Option<TemplateValueSize>>,
}

impl MeasuredObject {
    /// Wraps a list or an object. Any other value is returned as it is.
    pub(super) fn wrap(value: Value) -> Value {
        match value.as_object() {
            Some(object) => {
                Value::from_object(Self { object: object.clone(), size: OnceLock::new() })
            }
            None => value,
        }
    }

    /// Returns the size, or `None` if the value is too large to write out.
    fn size(&self) -> Option<TemplateValueSize> {
        *self.size.get_or_init(|| measure(&Value::from_dyn_object(self.object.clone())).ok())
    }
}

impl Object for MeasuredObject {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        self.object.repr()
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.object.get_value(key)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.object.enumerate()
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        self.object.enumerator_len()
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.object.render(f)
    }
}
