//! The observed fields, which an action is given beside its prompt or as its argument.

use std::borrow::Cow;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use agac_workflow::plan::{ContextScope, FieldRef, Seed, dropped};

/// The fields by namespace. It serializes as a JSON object of objects.
#[derive(Default, Serialize)]
pub(super) struct ObservedContext(pub(super) IndexMap<String, ObservedFields>);

/// One namespace's fields, by their dotted paths.
pub(super) type ObservedFields = IndexMap<String, ObservedField>;

pub(super) enum ObservedField {
    Owned(Value),
    /// Seed data can be megabytes, so no record gets a copy.
    SharedSeed(Arc<Seed>),
}

impl ObservedField {
    pub(super) fn value(&self) -> &Value {
        match self {
            Self::Owned(value) => value,
            Self::SharedSeed(seed) => seed.value(),
        }
    }

    fn remove_paths(&mut self, paths: &[&[String]]) {
        match self {
            Self::Owned(value) => {
                for path in paths {
                    dropped::remove_path(value, path);
                }
            }
            Self::SharedSeed(seed) => *seed = seed.without_paths(paths),
        }
    }
}

impl Serialize for ObservedField {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value().serialize(serializer)
    }
}

impl ObservedContext {
    /// Takes each object among `namespaces` for a namespace.
    pub(super) fn from_namespaces(namespaces: &Map<String, Value>) -> Self {
        let mut context = Self::default();
        for (name, value) in namespaces {
            if let Value::Object(fields) = value {
                context.add_fields(name, fields);
            }
        }
        context
    }

    pub(super) fn add_fields(&mut self, namespace: &str, fields: &Map<String, Value>) {
        let own =
            fields.iter().map(|(key, value)| (key.clone(), ObservedField::Owned(value.clone())));
        self.fields_mut(namespace).extend(own);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The fields of a namespace, which is added if it is new.
    pub(super) fn fields_mut(&mut self, namespace: &str) -> &mut ObservedFields {
        self.0.entry(namespace.to_owned()).or_default()
    }

    /// The one field that `reference` names.
    pub(super) fn field(&self, reference: &FieldRef) -> Option<&Value> {
        Some(self.0.get(&reference.namespace)?.get(&reference.path.join("."))?.value())
    }

    /// As [`Self::field`], but a wildcard gives a copy of the whole namespace.
    pub(super) fn get(&self, reference: &FieldRef) -> Option<Cow<'_, Value>> {
        if !reference.path.is_empty() {
            return self.field(reference).map(Cow::Borrowed);
        }
        self.0.get(&reference.namespace).map(|fields| Cow::Owned(fields_to_object(fields)))
    }

    pub(super) fn remove_dropped(&mut self, scope: &ContextScope) {
        self.0.retain(|namespace, fields| {
            fields.retain(|key, field| {
                let Some(paths) = scope.dropped_paths_inside(namespace, key) else { return false };
                field.remove_paths(&paths);
                true
            });
            let is_whole =
                |dropped: &FieldRef| dropped.namespace == *namespace && dropped.path.is_empty();
            !scope.drop.iter().any(is_whole)
        });
    }
}

pub(super) fn fields_to_object(fields: &ObservedFields) -> Value {
    fields.iter().map(|(key, field)| (key.clone(), field.value().clone())).collect()
}
