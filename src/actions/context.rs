//! The observed fields, which an action is given beside its prompt or as its argument.

use std::borrow::Cow;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use crate::plan::{Reference, Scope, Seed, dropped};

/// The fields by namespace. It serializes as a JSON object of objects.
#[derive(Default, Serialize)]
pub(super) struct Context(pub(super) IndexMap<String, Fields>);

/// One namespace's fields, by their dotted paths.
pub(super) type Fields = IndexMap<String, Field>;

pub(super) enum Field {
    Own(Value),
    /// Seed data can be megabytes, so no record gets a copy.
    Shared(Arc<Seed>),
}

impl Field {
    pub(super) fn value(&self) -> &Value {
        match self {
            Self::Own(value) => value,
            Self::Shared(seed) => seed.value(),
        }
    }

    fn remove(&mut self, paths: &[&[String]]) {
        match self {
            Self::Own(value) => {
                for path in paths {
                    dropped::remove(value, path);
                }
            }
            Self::Shared(seed) => *seed = seed.without(paths),
        }
    }
}

impl Serialize for Field {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value().serialize(serializer)
    }
}

impl Context {
    /// Takes each object among `namespaces` for a namespace.
    pub(super) fn of(namespaces: &Map<String, Value>) -> Self {
        let mut context = Self::default();
        for (name, value) in namespaces {
            if let Value::Object(fields) = value {
                context.add_all(name, fields);
            }
        }
        context
    }

    pub(super) fn add_all(&mut self, namespace: &str, fields: &Map<String, Value>) {
        let own = fields.iter().map(|(key, value)| (key.clone(), Field::Own(value.clone())));
        self.fields_mut(namespace).extend(own);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The fields of a namespace, which is added if it is new.
    pub(super) fn fields_mut(&mut self, namespace: &str) -> &mut Fields {
        self.0.entry(namespace.to_owned()).or_default()
    }

    /// The one field that `reference` names.
    pub(super) fn field(&self, reference: &Reference) -> Option<&Value> {
        Some(self.0.get(&reference.namespace)?.get(&reference.path.join("."))?.value())
    }

    /// As [`Self::field`], but a wildcard gives a copy of the whole namespace.
    pub(super) fn get(&self, reference: &Reference) -> Option<Cow<'_, Value>> {
        if !reference.path.is_empty() {
            return self.field(reference).map(Cow::Borrowed);
        }
        self.0.get(&reference.namespace).map(|fields| Cow::Owned(to_object(fields)))
    }

    pub(super) fn remove_dropped(&mut self, scope: &Scope) {
        self.0.retain(|namespace, fields| {
            fields.retain(|key, field| {
                let Some(paths) = scope.drops_inside(namespace, key) else { return false };
                field.remove(&paths);
                true
            });
            let is_whole =
                |dropped: &Reference| dropped.namespace == *namespace && dropped.path.is_empty();
            !scope.drop.iter().any(is_whole)
        });
    }
}

pub(super) fn to_object(fields: &Fields) -> Value {
    fields.iter().map(|(key, field)| (key.clone(), field.value().clone())).collect()
}
