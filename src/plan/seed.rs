//! Seed data, which all actions and records share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::dropped;
use crate::digest::{Digest, Hasher};
use crate::field_path::{dig, dotted_group};
use crate::template;

/// The `seed` namespace.
pub(crate) type Seeds = IndexMap<String, Arc<Seed>>;

/// Seed data whose file depends on the record.
#[derive(Clone)]
pub(crate) struct ChosenSeed {
    pub(crate) name: String,
    /// The field of `source` that chooses.
    pub(crate) field: String,
    pub(crate) files: Seeds,
}

/// A seed file's content, or a part of it. Each form of it is made once, when first asked for.
pub(crate) struct Seed {
    value: Value,
    text: OnceLock<Box<RawValue>>,
    digest: OnceLock<Digest>,
    for_templates: OnceLock<minijinja::Value>,
    derived: Mutex<HashMap<Derivation, Option<Arc<Seed>>>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Derivation {
    Part(Vec<String>),
    Without(Vec<Vec<String>>),
}

impl From<Value> for Seed {
    fn from(value: Value) -> Self {
        Self {
            value,
            text: OnceLock::new(),
            digest: OnceLock::new(),
            for_templates: OnceLock::new(),
            derived: Mutex::default(),
        }
    }
}

impl Seed {
    pub(crate) fn value(&self) -> &Value {
        &self.value
    }

    /// The value as compact JSON.
    pub(crate) fn text(&self) -> &RawValue {
        self.text.get_or_init(|| to_raw_value(&self.value).expect("a JSON value serializes"))
    }

    pub(crate) fn digest(&self) -> Digest {
        *self.digest.get_or_init(|| Hasher::new().part(self.text().get()).finish())
    }

    pub(crate) fn for_templates(&self) -> minijinja::Value {
        self.for_templates.get_or_init(|| template::value(&self.value)).clone()
    }

    /// The value at `path`, or the group of dotted keys there.
    pub(crate) fn part(self: &Arc<Self>, path: &[String]) -> Option<Arc<Self>> {
        if path.is_empty() {
            return Some(self.clone());
        }
        self.derive(Derivation::Part(path.to_vec()), || {
            dotted_group(&self.value, path).or_else(|| dig(&self.value, path).cloned())
        })
    }

    /// The same data with the fields at `paths` dropped.
    pub(crate) fn without(self: &Arc<Self>, paths: &[&[String]]) -> Arc<Self> {
        if paths.is_empty() {
            return self.clone();
        }
        let key = Derivation::Without(paths.iter().map(|path| path.to_vec()).collect());
        let reduced = self.derive(key, || {
            let mut value = self.value.clone();
            for path in paths {
                dropped::remove(&mut value, path);
            }
            // Actions whose drops match nothing here all share the original.
            (value != self.value).then_some(value)
        });
        reduced.unwrap_or_else(|| self.clone())
    }

    fn derive(&self, key: Derivation, make: impl FnOnce() -> Option<Value>) -> Option<Arc<Self>> {
        let mut derived = self.derived.lock().unwrap_or_else(PoisonError::into_inner);
        derived.entry(key).or_insert_with(|| make().map(|value| Arc::new(value.into()))).clone()
    }
}

/// Each seed's name with its JSON, which serializes as the namespace does.
pub(crate) fn seed_texts(seeds: &Seeds) -> IndexMap<&str, &RawValue> {
    seeds.iter().map(|(name, seed)| (name.as_str(), seed.text())).collect()
}
