//! A list that a prompt can append to.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use minijinja::value::{Enumerator, Object, ObjectRepr};
use minijinja::{Error, ErrorKind, State, Value};

use super::filters::require_defined;
use super::limits;

#[derive(Debug, Default)]
pub(super) struct AppendableList {
    items: Mutex<Vec<Value>>,
    /// How deep it lies in the namespaces and growing lists that hold it.
    depth: AtomicUsize,
}

impl AppendableList {
    pub(super) fn depth(&self) -> usize {
        self.depth.load(Relaxed)
    }

    pub(super) fn raise_depth(&self, depth: usize) {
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
            ("extend", [items]) => items.try_iter()?.take(limits::MAX_FUEL as usize).collect(),
            _ => return Err(ErrorKind::UnknownMethod.into()),
        };
        require_defined(state, &args[0])?;
        state.consume_fuel(added.len() as u64)?;
        for item in added.iter().filter(|item| item.as_object().is_some()) {
            limits::check_stored(state, item, Some(self))?;
        }
        self.lock_items().extend(added);
        Ok(Value::from(()))
    }
}
