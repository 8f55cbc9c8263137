//! A list that a prompt can change with `append` and `extend`, which minijinja's own lists do not
//! allow. This file also checks each value that a template stores in such a list or in a Jinja
//! `namespace()`, to prevent cycles and deep nesting.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use minijinja::value::{Enumerator, Object, ObjectRepr};
use minijinja::{Error, ErrorKind, State, Value};

use super::errors::{invalid_operation, require_defined};
use super::fuel::MAX_FUEL;
use super::size::measure_with;

#[derive(Debug, Default)]
pub(super) struct AppendableList {
    items: Mutex<Vec<Value>>,
    /// How deeply this list is nested in namespaces and other appendable lists, at most.
    depth: AtomicUsize,
}

impl AppendableList {
    fn depth(&self) -> usize {
        self.depth.load(Relaxed)
    }

    fn raise_depth(&self, depth: usize) {
        self.depth.fetch_max(depth, Relaxed);
    }

    fn lock_items(&self) -> MutexGuard<'_, Vec<Value>> {
        self.items.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Object for AppendableList {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.lock_items().get(key.as_usize()?).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(self.lock_items().len())
    }

    fn call_method(
        self: &Arc<Self>,
        state: &mut State<'_, '_>,
        method: &str,
        args: &[Value],
    ) -> Result<Value, Error> {
        let added: Vec<Value> = match (method, args) {
            ("append", [item]) => vec![item.clone()],
            ("extend", [items]) => items.try_iter()?.take(MAX_FUEL as usize).collect(),
            _ => return Err(ErrorKind::UnknownMethod.into()),
        };
        require_defined(state, &args[0])?;
        state.consume_fuel(added.len() as u64)?;
        for item in added.iter().filter(|item| item.as_object().is_some()) {
            check_stored(state, item, Some(self))?;
        }
        self.lock_items().extend(added);
        Ok(Value::from(()))
    }
}

/// Checks a value that goes into `list`, or into a Jinja `namespace()` if `list` is `None`. These
/// are the only containers that a template can change, so only they can create a cycle. Checking
/// costs fuel, which is the rendering's budget of steps.
pub(super) fn check_stored(
    state: &State<'_, '_>,
    value: &Value,
    list: Option<&AppendableList>,
) -> Result<(), Error> {
    let stored_depth = list.map_or(0, AppendableList::depth) + 1;
    let size = measure_with(value, stored_depth, |part, depth| {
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

pub(super) fn reject_namespace(value: &Value) -> Result<(), Error> {
    // minijinja keeps the type private, so it can only be recognised by name.
    if value.as_object().is_some_and(|object| object.type_name().ends_with("::Namespace")) {
        return Err(invalid_operation(
            "a namespace cannot be stored in a namespace or added to a list",
        ));
    }
    Ok(())
}
