//! A list or an object of a record or a seed, which remembers its size.
//!
//! A template cannot change such a value. So the limits measure it once, however often a loop puts
//! it into a list, an object or a namespace.

use std::fmt;
use std::sync::{Arc, OnceLock};

use minijinja::Value;
use minijinja::value::{DynObject, Enumerator, Object, ObjectRepr};

use super::limits::{TemplateValueSize, measure};

#[derive(Debug)]
pub(super) struct MeasuredObject {
    object: DynObject,
    size: OnceLock<Option<TemplateValueSize>>,
}

impl MeasuredObject {
    /// Any other value than a list or an object is returned as it is.
    pub(super) fn wrap(value: Value) -> Value {
        match value.as_object() {
            Some(object) => {
                Value::from_object(Self { object: object.clone(), size: OnceLock::new() })
            }
            None => value,
        }
    }

    /// `None` if it is too large to write out.
    pub(super) fn size(&self) -> Option<TemplateValueSize> {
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
