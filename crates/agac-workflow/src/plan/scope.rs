//! An action's compiled `context_scope`: which fields of a record it observes, passes through and
//! drops. A record's fields are grouped in namespaces, such as `source` or an action's name.

use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::dropped::{misspelled_field_paths, path_below, remove_path};
use super::field_ref::FieldRef;
use super::seed::{PerRecordSeed, Seeds};
use super::withheld::WithheldData;

/// What an action sees of a record.
#[derive(Default)]
pub struct ContextScope {
    /// The fields that the action lists, and those that its prompt, arguments and judges need.
    pub observe: Vec<FieldRef>,
    /// Whether the workflow lists any field under `observe`. If not, a model is sent its prompt
    /// alone.
    pub sends_context: bool,
    /// The part of `observe` that only judges see.
    pub judge_only: Vec<FieldRef>,
    /// The part of `observe` that judges see and the prompt reads, but that is not sent as context.
    pub prompt_and_judge: Vec<FieldRef>,
    /// The fields that the prompt allows to be missing, as with `default` or `is defined`.
    pub optional_fields: Vec<FieldRef>,
    pub passthrough: Vec<FieldRef>,
    pub drop: Vec<FieldRef>,
    /// The fields that the project file drops under a namespace that this workflow does not have.
    pub unresolved_drops: Vec<FieldRef>,
    pub withheld: WithheldData,
    /// The fields that hold the paths of files which a model is shown.
    pub attachments: Vec<FieldRef>,
    /// The seed data that is observed or that the prompt reads, by name: the `seed` namespace.
    pub seed: Seeds,
    /// The `version` namespace, for an action expanded from `versions`.
    pub version: Option<Value>,
    pub per_record_seeds: Vec<PerRecordSeed>,
    /// The keys of the run's state that the action reads. `None` stands for all.
    pub state_keys: Vec<Option<String>>,
    /// The short names by which a prompt or a record tool inside a branch knows other actions, with
    /// their full names. One that stands for no action is null in a prompt.
    pub aliases: IndexMap<String, Option<String>>,
}

impl ContextScope {
    /// Whether `drop` hides all of the field at `path`.
    pub fn is_dropped(&self, namespace: &str, path: &[String]) -> bool {
        let key = path.join(".");
        let mut dropped = self.drop.iter().filter(|dropped| dropped.namespace == namespace);
        dropped.any(|dropped| path_below(&key, &dropped.path).is_some_and(<[_]>::is_empty))
    }

    /// Whether anything is taken out of the fields that the action observes.
    pub fn hides_fields(&self) -> bool {
        !self.drop.is_empty() || !self.withheld.hidden_details.is_empty()
    }

    /// Removes the dropped fields from a map of namespaces.
    pub fn remove_dropped(&self, namespaces: &mut Map<String, Value>) {
        for dropped in &self.drop {
            if dropped.path.is_empty() {
                namespaces.shift_remove(&dropped.namespace);
            } else if let Some(fields) = namespaces.get_mut(&dropped.namespace) {
                remove_path(fields, &dropped.path);
            }
        }
    }

    /// Finds a `drop` that misses a field of nearly the same name in `namespaces`. Returns it with
    /// the path of that field.
    pub fn find_misspelled_drop(
        &self,
        namespaces: &Map<String, Value>,
    ) -> Option<(&FieldRef, String)> {
        self.withheld.undeclared_drops.iter().find_map(|dropped| {
            let FieldRef { namespace, path, .. } = dropped;
            let is_accounted_for = |field: &String| {
                let mut reads = self.observe.iter().chain(&self.passthrough);
                self.is_dropped(namespace, std::slice::from_ref(field))
                    || reads
                        .any(|read| read.namespace == *namespace && read.path.join(".") == *field)
            };
            let mut fields = misspelled_field_paths(namespaces.get(namespace)?, path).into_iter();
            Some((dropped, fields.find(|field| !is_accounted_for(field))?))
        })
    }

    /// Returns the paths that `drop` removes inside the field `key`, or `None` if it hides the
    /// whole field.
    pub fn dropped_paths_inside(&self, namespace: &str, key: &str) -> Option<Vec<&[String]>> {
        let dropped = self.drop.iter().filter(|dropped| dropped.namespace == namespace);
        let paths: Vec<_> = dropped.filter_map(|dropped| path_below(key, &dropped.path)).collect();
        paths.iter().all(|path| !path.is_empty()).then_some(paths)
    }

    /// Returns the `seed` namespace without its dropped fields, as a prompt may read it.
    pub fn visible_seeds(&self, seeds: &Seeds) -> Seeds {
        let visible = seeds.iter().filter_map(|(name, seed)| {
            Some((name.clone(), seed.without_paths(&self.dropped_paths_inside("seed", name)?)))
        });
        visible.collect()
    }
}
