//! The fields that an action observes in one record. They are sent to a model beside its prompt, or
//! given to a tool as its argument.

use std::borrow::Cow;
use std::sync::Arc;

use agac_workflow::plan::{ContextScope, FieldRef, Seed, dropped};
use indexmap::IndexMap;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

/// The observed fields by namespace, which is `source`, `seed` or the name of an action above. It
/// serializes as a JSON object of objects.
#[derive(Clone, Default, Serialize)]
pub(super) struct ObservedContext(pub(super) IndexMap<String, ObservedFields>);

/// One namespace's fields, by their dotted paths.
pub(super) type ObservedFields = IndexMap<String, ObservedField>;

#[derive(Clone)]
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
    /// Observes all fields of each value in `namespaces` that is an object.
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
        let owned =
            fields.iter().map(|(key, value)| (key.clone(), ObservedField::Owned(value.clone())));
        self.fields_mut(namespace).extend(owned);
    }

    /// Does the same as [`Self::add_fields`], with no copy.
    pub(super) fn move_fields(&mut self, namespace: &str, fields: Map<String, Value>) {
        let owned = fields.into_iter().map(|(key, value)| (key, ObservedField::Owned(value)));
        self.fields_mut(namespace).extend(owned);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the fields of a namespace, which is added if it is new.
    pub(super) fn fields_mut(&mut self, namespace: &str) -> &mut ObservedFields {
        self.0.entry(namespace.to_owned()).or_default()
    }

    /// Returns the one field that `reference` names.
    pub(super) fn field(&self, reference: &FieldRef) -> Option<&Value> {
        Some(self.0.get(&reference.namespace)?.get(&reference.path.join("."))?.value())
    }

    /// Returns the field that `reference` names, or a copy of the whole namespace for a wildcard.
    pub(super) fn get(&self, reference: &FieldRef) -> Option<Cow<'_, Value>> {
        if !reference.path.is_empty() {
            return self.field(reference).map(Cow::Borrowed);
        }
        self.0.get(&reference.namespace).map(|fields| Cow::Owned(fields_to_object(fields)))
    }

    /// Removes the namespaces, the fields and the parts of fields that the scope lists under
    /// `drop`.
    pub(super) fn remove_dropped(&mut self, scope: &ContextScope) {
        self.0.retain(|namespace, fields| {
            fields.retain(|key, field| {
                let Some(paths) = scope.dropped_paths_inside(namespace, key) else { return false };
                field.remove_paths(&paths);
                true
            });
            let drops_namespace =
                |dropped: &FieldRef| dropped.namespace == *namespace && dropped.path.is_empty();
            !scope.drop.iter().any(drops_namespace)
        });
    }
}

/// Copies the fields into a JSON object.
pub(super) fn fields_to_object(fields: &ObservedFields) -> Value {
    fields.iter().map(|(key, field)| (key.clone(), field.value().clone())).collect()
}
