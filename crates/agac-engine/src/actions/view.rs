//! `context_scope`: what an action sees of a record.

use std::mem;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::attachments::RecordAttachments;
use super::context::{ObservedContext, ObservedField};
use super::cue::MockRule;
use super::globals::RunNamespaces;
use super::seeds;
use agac_base::digest::{Digest, DigestBuilder};
use agac_base::field_path::{dotted_group, exists, value_at};
use agac_store::record::{ActionInput, RecordFailure};
use agac_workflow::plan::{Action, ContextScope, FieldRef, LlmAction, Seeds, seeds_as_json};

pub struct RecordView {
    /// The observed fields, by namespace. A model gets them only if its action lists `observe`.
    pub(super) context: ObservedContext,
    /// What the prompt can read: the observed and passthrough fields.
    pub(super) variables: Map<String, Value>,
    /// The `seed` namespace, as the prompt can read it.
    pub(super) seeds: Seeds,
    /// Whether the record has a say in `seeds`. If not, the action's definition covers them.
    has_chosen_seeds: bool,
    /// The context and the variables with the fields that are observed for judges, if there are such.
    judge_view: Option<Box<JudgeView>>,
    pub(super) attachments: RecordAttachments,
    pub(super) mock: Option<Box<MockRule>>,
}

struct JudgeView {
    context: ObservedContext,
    variables: Map<String, Value>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum HashedVariable<'a> {
    Value(&'a Value),
    Seeds(IndexMap<&'a str, &'a RawValue>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ViewAudience {
    Action,
    Judges,
}

impl RecordView {
    pub fn new(
        action: &Action,
        input: &ActionInput,
        globals: &RunNamespaces,
    ) -> Result<Self, RecordFailure> {
        let scope = &action.scope;
        super::file_tool::require_kept_fields(scope, input)?;
        let attached = |llm: &LlmAction| {
            RecordAttachments::resolve(&scope.attachments, &llm.model.root, input)
        };
        let attached = action.llm().map(attached).unwrap_or_default();
        let cue = MockRule::new(action, input).map(Box::new);
        let seeds = seeds::seeds_for_record(scope, input)?;
        let mut view = Self {
            context: ObservedContext::default(),
            variables: Map::new(),
            seeds: scope.visible_seeds(&seeds),
            has_chosen_seeds: !scope.per_record_seeds.is_empty(),
            judge_view: None,
            attachments: attached,
            mock: cue,
        };
        if !scope.judge_only.is_empty() || !scope.prompt_and_judge.is_empty() {
            view.add_scoped_fields(action, input, globals, &seeds, ViewAudience::Judges)?;
            let context = mem::take(&mut view.context);
            let variables = mem::take(&mut view.variables);
            view.judge_view = Some(Box::new(JudgeView { context, variables }));
        }
        view.add_scoped_fields(action, input, globals, &seeds, ViewAudience::Action)?;
        Ok(view)
    }

    fn add_scoped_fields(
        &mut self,
        action: &Action,
        input: &ActionInput,
        globals: &RunNamespaces,
        seeds: &Seeds,
        viewer: ViewAudience,
    ) -> Result<(), RecordFailure> {
        let scope = &action.scope;
        let RunNamespaces { workflow, state } = globals;
        for reference in &scope.observe {
            if viewer == ViewAudience::Action && scope.judge_only.contains(reference) {
                continue;
            }
            let name = reference.namespace.as_str();
            let is_sent =
                viewer == ViewAudience::Judges || !scope.prompt_and_judge.contains(reference);
            if name == "seed" {
                let fields = seeds::observed_seed_fields(scope, seeds, reference)
                    .ok_or_else(|| missing_field_failure(reference))?;
                if is_sent {
                    self.context.fields_mut(name).extend(fields);
                }
                continue;
            }
            let constant = match name {
                "version" => scope.version.clone(),
                "workflow" => Some(workflow.clone()),
                "state" => state.clone(),
                _ => None,
            };
            let namespace = constant.as_ref().or_else(|| input.namespace(name));
            let namespace = namespace.unwrap_or(&Value::Null);
            let blanked = scope.withheld.redact_details(name, namespace);
            let namespace = blanked.as_ref().unwrap_or(namespace);
            let group = dotted_group(namespace, &reference.path);
            let Some(value) =
                group.as_ref().or_else(|| observed_value(scope, reference, namespace))
            else {
                return Err(missing_field_failure(reference));
            };
            if is_sent {
                self.add_to_context(reference, value);
            }
            if constant.is_none() {
                self.add_to_variables(reference, namespace, value);
            }
        }
        for reference in &scope.passthrough {
            if let Some(namespace) = input.namespace(&reference.namespace) {
                let blanked = scope.withheld.redact_details(&reference.namespace, namespace);
                let namespace = blanked.as_ref().unwrap_or(namespace);
                let group = dotted_group(namespace, &reference.path);
                let value = value_at(namespace, &reference.path).or(group.as_ref());
                let value = value.or(reference.default.as_ref());
                if let Some(value) = value.or(namespace.is_null().then_some(namespace)) {
                    self.add_to_variables(reference, namespace, value);
                }
            }
        }
        for reference in &scope.optional_fields {
            self.leave_undefined(reference, input);
        }
        for path in action.llm().into_iter().flat_map(|llm| llm.prompt.read_paths()) {
            self.add_dotted_column(scope, path, input);
        }
        self.variables.extend(state.clone().map(|state| ("state".into(), state)));
        if let Some((dropped, field)) = scope.find_misspelled_drop(&self.variables) {
            return Err(unmatched_drop_failure(dropped, &field));
        }
        self.context.remove_dropped(scope);
        scope.remove_dropped(&mut self.variables);
        let short = scope.aliases.iter().map(|(short, full)| {
            let value = full.as_ref().and_then(|full| self.variables.get(full));
            (short.clone(), value.cloned().unwrap_or_default())
        });
        let short: Vec<_> = short.collect();
        self.variables.extend(short);
        self.variables.insert("workflow".into(), workflow.clone());
        Ok(())
    }

    /// The observed fields, with those that only judges see.
    pub(super) fn context_for_judges(&self) -> &ObservedContext {
        self.judge_view.as_ref().map_or(&self.context, |view| &view.context)
    }

    /// Whether the action's view can change while both its definition and the record stay the same.
    pub(crate) fn reads_files(action: &Action) -> bool {
        !action.scope.per_record_seeds.is_empty() || !action.scope.attachments.is_empty()
    }

    /// Covers all that varies between records: the rest of the context is in the definition.
    /// `warnings` are the guard's, which are stored with the outcome.
    pub fn digest(&self, warnings: &[String]) -> Digest {
        let mut hasher = self.hasher_with(&(self.all_variables(), warnings));
        if self.has_chosen_seeds {
            for (name, seed) in &self.seeds {
                hasher.add_part(name).add_part(seed.digest());
            }
        }
        hasher.finish()
    }

    /// The other digest under which a store may hold the task, if the record chooses seed data.
    /// It hashes the seeds' whole text, so it is only for a task that [`Self::digest`] misses.
    pub(crate) fn version_1_digest(&self, warnings: &[String]) -> Option<Digest> {
        if !self.has_chosen_seeds {
            return None;
        }
        let variables = self.all_variables().iter().map(|(name, value)| (name.as_str(), value));
        let mut variables: IndexMap<_, _> =
            variables.map(|(name, value)| (name, HashedVariable::Value(value))).collect();
        let place = variables.get_index_of("workflow")?;
        variables.insert_before(place, "seed", HashedVariable::Seeds(seeds_as_json(&self.seeds)));
        Some(self.hasher_with(&(variables, warnings)).finish())
    }

    fn all_variables(&self) -> &Map<String, Value> {
        self.judge_view.as_ref().map_or(&self.variables, |view| &view.variables)
    }

    fn hasher_with(&self, seen: &impl Serialize) -> DigestBuilder {
        let mut hasher = DigestBuilder::new();
        self.attachments.hash_into(hasher.add_part(serde_json::to_vec(seen).unwrap_or_default()));
        if let Some(cue) = &self.mock {
            cue.hash_into(&mut hasher);
        }
        hasher
    }

    fn add_to_context(&mut self, reference: &FieldRef, value: &Value) {
        match (reference.path.is_empty(), value) {
            (true, Value::Object(fields)) => self.context.add_fields(&reference.namespace, fields),
            // A wildcard on a skipped action leaves the namespace out.
            (true, _) => {}
            (false, _) => {
                let fields = self.context.fields_mut(&reference.namespace);
                fields.insert(reference.path.join("."), ObservedField::Owned(value.clone()));
            }
        }
    }

    fn add_to_variables(&mut self, reference: &FieldRef, namespace: &Value, value: &Value) {
        let name = &reference.namespace;
        // A skipped action stays null, so that `{% if action %}` tells it apart.
        if namespace.is_null() && reference.default.as_ref().is_none_or(Value::is_null) {
            self.variables.entry(name).or_insert(Value::Null);
            return;
        }
        let fields = ensure_object(&mut self.variables, name);
        match (reference.path.split_last(), value) {
            (Some((last, above)), _) => {
                // A value that is shown already, and is no object, stays as it is.
                let parent = above.iter().try_fold(fields, |fields, key| {
                    let is_free =
                        fields.get(key).is_none_or(|old| old.is_object() || old.is_null());
                    is_free.then(|| ensure_object(fields, key))
                });
                if let Some(parent) = parent {
                    parent.insert(last.clone(), value.clone());
                }
            }
            (None, Value::Object(all)) => fields.extend(all.clone()),
            (None, _) => {}
        }
    }

    /// A prompt that reads `source.user.name` is shown `user`. If that object has no `name`, this
    /// adds the column `user.name` from beside it.
    fn add_dotted_column(
        &mut self,
        scope: &ContextScope,
        read: &[String],
        input: &ActionInput,
    ) -> Option<()> {
        let (name, path) = read.split_first().filter(|(_, path)| path.len() > 1)?;
        let name = scope.aliases.get(name).and_then(Option::as_ref).unwrap_or(name);
        let shown = self.variables.get_mut(name)?;
        if !shown.get(&path[0])?.is_object() || exists(shown, path) {
            return None;
        }
        let namespace = input.namespace(name)?;
        let mut keys = (2..=path.len()).map(|steps| path[..steps].join("."));
        let (value, key) = keys.find_map(|key| Some((namespace.get(&key)?, key)))?;
        shown.as_object_mut()?.insert(key, value.clone());
        Some(())
    }

    /// Lets the prompt tell a missing field from a null one.
    fn leave_undefined(&mut self, reference: &FieldRef, input: &ActionInput) {
        let FieldRef { namespace: name, path, .. } = reference;
        let Some(namespace) = input.namespace(name).filter(|value| value.is_object()) else {
            return;
        };
        let fields = ensure_object(&mut self.variables, name);
        let key = path.join(".");
        if fields.get(&key).is_some_and(Value::is_null) && value_at(namespace, path).is_none() {
            fields.shift_remove(&key);
        }
    }
}

fn observed_value<'a>(
    scope: &ContextScope,
    reference: &'a FieldRef,
    namespace: &'a Value,
) -> Option<&'a Value> {
    if reference.path.is_empty() {
        return Some(namespace);
    }
    value_at(namespace, &reference.path).or(reference.default.as_ref()).or_else(|| {
        // As in Agent Actions, an action that gave none of what is observed counts as skipped.
        let gave_nothing = reference.namespace != "source"
            && (scope.observe.iter())
                .filter(|other| other.namespace == reference.namespace && !other.path.is_empty())
                .all(|other| value_at(namespace, &other.path).is_none());
        let dropped = scope.is_dropped(&reference.namespace, &reference.path);
        (gave_nothing || dropped).then_some(&Value::Null)
    })
}

fn missing_field_failure(reference: &FieldRef) -> RecordFailure {
    let field = format!("{}.{}", reference.namespace, reference.path.join("."));
    RecordFailure::new(format!("the observed field `{field}` is missing"))
        .hint(format!("check its spelling, or observe `{field}?` if some records may lack it"))
}

fn unmatched_drop_failure(dropped: &FieldRef, field: &str) -> RecordFailure {
    let namespace = &dropped.namespace;
    let written = format!("{namespace}.{}", dropped.path.join("."));
    RecordFailure::new(format!(
        "the dropped `{written}` does not match the field `{namespace}.{field}`"
    ))
    .hint(format!("list `{namespace}.{field}` under `drop`, or under `observe` if it may be sent"))
}

fn ensure_object<'a>(fields: &'a mut Map<String, Value>, key: &str) -> &'a mut Map<String, Value> {
    let slot = fields.entry(key).or_insert(Value::Null);
    if !slot.is_object() {
        *slot = Value::Object(Map::new());
    }
    slot.as_object_mut().expect("it was just made an object")
}
