//! Seed data: the reference files that an action can read under the `seed` namespace. All actions
//! and records share one copy of each, and of each form that is derived from it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use agac_base::digest::{Digest, DigestBuilder};
use agac_base::field_path::{dotted_group, value_at};
use agac_lang::template;
use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::dropped;

/// The contents of the `seed` namespace, by name.
pub type Seeds = IndexMap<String, Arc<Seed>>;

/// Seed data whose file depends on the record.
#[derive(Clone)]
pub struct PerRecordSeed {
    pub name: String,
    /// The field of `source` whose value chooses one of `files`.
    pub field: String,
    pub files: Seeds,
}

/// A seed file's content, or a part of it. Each form of it is made once, when first asked for.
pub struct Seed {
    value: Value,
    json: OnceLock<Box<RawValue>>,
    digest: OnceLock<Digest>,
    template_value: OnceLock<minijinja::Value>,
    derived_cache: Mutex<HashMap<SeedDerivation, Option<Arc<Seed>>>>,
}

/// The key under which a derived seed is cached.
#[derive(PartialEq, Eq, Hash)]
enum SeedDerivation {
    AtPath(Vec<String>),
    WithoutPaths(Vec<Vec<String>>),
}

impl From<Value> for Seed {
    fn from(value: Value) -> Self {
        Self {
            value,
            json: OnceLock::new(),
            digest: OnceLock::new(),
            template_value: OnceLock::new(),
            derived_cache: Mutex::default(),
        }
    }
}

impl Seed {
    pub fn value(&self) -> &Value {
        &self.value
    }

    /// Returns the value as compact JSON.
    pub fn json(&self) -> &RawValue {
        self.json.get_or_init(|| to_raw_value(&self.value).expect("a JSON value serializes"))
    }

    pub fn digest(&self) -> Digest {
        *self.digest.get_or_init(|| DigestBuilder::new().add_part(self.json().get()).finish())
    }

    pub fn template_value(&self) -> minijinja::Value {
        self.template_value.get_or_init(|| template::to_template_value(&self.value)).clone()
    }

    /// Returns the value at `path`, or the group of dotted keys there.
    pub fn at_path(self: &Arc<Self>, path: &[String]) -> Option<Arc<Self>> {
        if path.is_empty() {
            return Some(self.clone());
        }
        self.derive_cached(SeedDerivation::AtPath(path.to_vec()), || {
            dotted_group(&self.value, path).or_else(|| value_at(&self.value, path).cloned())
        })
    }

    /// Returns the same data with the fields at `paths` dropped.
    pub fn without_paths(self: &Arc<Self>, paths: &[&[String]]) -> Arc<Self> {
        if paths.is_empty() {
            return self.clone();
        }
        let key = SeedDerivation::WithoutPaths(paths.iter().map(|path| path.to_vec()).collect());
        let reduced = self.derive_cached(key, || {
            let mut value = self.value.clone();
            for path in paths {
                dropped::remove_path(&mut value, path);
            }
            // Actions whose drops match nothing here all share the original.
            (value != self.value).then_some(value)
        });
        reduced.unwrap_or_else(|| self.clone())
    }

    fn derive_cached(
        &self,
        key: SeedDerivation,
        make: impl FnOnce() -> Option<Value>,
    ) -> Option<Arc<Self>> {
        let mut derived = self.derived_cache.lock().unwrap_or_else(PoisonError::into_inner);
        derived.entry(key).or_insert_with(|| make().map(|value| Arc::new(value.into()))).clone()
    }
}

/// Returns each seed's name with its JSON. The result serializes as the `seed` namespace does.
pub fn seeds_as_json(seeds: &Seeds) -> IndexMap<&str, &RawValue> {
    seeds.iter().map(|(name, seed)| (name.as_str(), seed.json())).collect()
}
