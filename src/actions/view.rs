//! `context_scope`: what an action sees of a record.

use std::mem;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::attachments::Attached;
use super::context::{Context, Field};
use super::cue::Cue;
use super::globals::Globals;
use super::seeds;
use crate::digest::{Digest, Hasher};
use crate::field_path::{dig, dotted_group, exists};
use crate::plan::{Action, Llm, Reference, Scope, Seeds, seed_texts};
use crate::record::{Failure, Input};

pub(crate) struct View {
    /// The observed fields, by namespace. A model gets them only if its action lists `observe`.
    pub(super) context: Context,
    /// What the prompt can read: the observed and passthrough fields.
    pub(super) variables: Map<String, Value>,
    /// The `seed` namespace, as the prompt can read it.
    pub(super) seeds: Seeds,
    /// Whether the record has a say in `seeds`. If not, the action's definition covers them.
    chooses_seeds: bool,
    /// The context and the variables with the fields that are observed for judges, if there are such.
    for_judges: Option<Box<JudgeView>>,
    pub(super) attached: Attached,
    pub(super) cue: Option<Box<Cue>>,
}

struct JudgeView {
    context: Context,
    variables: Map<String, Value>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Variable<'a> {
    Value(&'a Value),
    Seeds(IndexMap<&'a str, &'a RawValue>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Viewer {
    Action,
    Judges,
}

impl View {
    pub(crate) fn new(action: &Action, input: &Input, globals: &Globals) -> Result<Self, Failure> {
        let scope = &action.scope;
        super::file_tool::require_kept_fields(scope, input)?;
        let attached = |llm: &Llm| Attached::find(&scope.attachments, &llm.model.root, input);
        let attached = action.llm().map(attached).unwrap_or_default();
        let cue = Cue::new(action, input).map(Box::new);
        let seeds = seeds::of_record(scope, input)?;
        let mut view = Self {
            context: Context::default(),
            variables: Map::new(),
            seeds: scope.visible_seeds(&seeds),
            chooses_seeds: !scope.chosen_seeds.is_empty(),
            for_judges: None,
            attached,
            cue,
        };
        if !scope.judge_only.is_empty() || !scope.prompt_and_judge.is_empty() {
            view.fill(action, input, globals, &seeds, Viewer::Judges)?;
            let context = mem::take(&mut view.context);
            let variables = mem::take(&mut view.variables);
            view.for_judges = Some(Box::new(JudgeView { context, variables }));
        }
        view.fill(action, input, globals, &seeds, Viewer::Action)?;
        Ok(view)
    }

    fn fill(
        &mut self,
        action: &Action,
        input: &Input,
        globals: &Globals,
        seeds: &Seeds,
        viewer: Viewer,
    ) -> Result<(), Failure> {
        let scope = &action.scope;
        let Globals { workflow, state } = globals;
        for reference in &scope.observe {
            if viewer == Viewer::Action && scope.judge_only.contains(reference) {
                continue;
            }
            let name = reference.namespace.as_str();
            let is_sent = viewer == Viewer::Judges || !scope.prompt_and_judge.contains(reference);
            if name == "seed" {
                let fields =
                    seeds::observe(scope, seeds, reference).ok_or_else(|| missing(reference))?;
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
            let blanked = scope.withheld.without_details(name, namespace);
            let namespace = blanked.as_ref().unwrap_or(namespace);
            let group = dotted_group(namespace, &reference.path);
            let Some(value) = group.as_ref().or_else(|| observe(scope, reference, namespace))
            else {
                return Err(missing(reference));
            };
            if is_sent {
                self.send(reference, value);
            }
            if constant.is_none() {
                self.show(reference, namespace, value);
            }
        }
        for reference in &scope.passthrough {
            if let Some(namespace) = input.namespace(&reference.namespace) {
                let blanked = scope.withheld.without_details(&reference.namespace, namespace);
                let namespace = blanked.as_ref().unwrap_or(namespace);
                let group = dotted_group(namespace, &reference.path);
                let value = dig(namespace, &reference.path).or(group.as_ref());
                let value = value.or(reference.default.as_ref());
                if let Some(value) = value.or(namespace.is_null().then_some(namespace)) {
                    self.show(reference, namespace, value);
                }
            }
        }
        for reference in &scope.probed {
            self.leave_undefined(reference, input);
        }
        for path in action.llm().into_iter().flat_map(|llm| llm.prompt.read_paths()) {
            self.show_dotted_column(scope, path, input);
        }
        self.variables.extend(state.clone().map(|state| ("state".into(), state)));
        if let Some((dropped, field)) = scope.missed_drop(&self.variables) {
            return Err(missed(dropped, &field));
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
    pub(super) fn context_for_judges(&self) -> &Context {
        self.for_judges.as_ref().map_or(&self.context, |view| &view.context)
    }

    /// Whether the action's view can change while both its definition and the record stay the same.
    pub(crate) fn reads_files(action: &Action) -> bool {
        !action.scope.chosen_seeds.is_empty() || !action.scope.attachments.is_empty()
    }

    /// Covers all that varies between records: the rest of the context is in the definition.
    /// `warnings` are the guard's, which are stored with the outcome.
    pub(crate) fn digest(&self, warnings: &[String]) -> Digest {
        let mut hasher = self.hash(&(self.all_variables(), warnings));
        if self.chooses_seeds {
            for (name, seed) in &self.seeds {
                hasher.part(name).part(seed.digest());
            }
        }
        hasher.finish()
    }

    /// The other digest under which a store may hold the task, if the record chooses seed data.
    /// It hashes the seeds' whole text, so it is only for a task that [`Self::digest`] misses.
    pub(crate) fn version_1_digest(&self, warnings: &[String]) -> Option<Digest> {
        if !self.chooses_seeds {
            return None;
        }
        let variables = self.all_variables().iter().map(|(name, value)| (name.as_str(), value));
        let mut variables: IndexMap<_, _> =
            variables.map(|(name, value)| (name, Variable::Value(value))).collect();
        let place = variables.get_index_of("workflow")?;
        variables.insert_before(place, "seed", Variable::Seeds(seed_texts(&self.seeds)));
        Some(self.hash(&(variables, warnings)).finish())
    }

    fn all_variables(&self) -> &Map<String, Value> {
        self.for_judges.as_ref().map_or(&self.variables, |view| &view.variables)
    }

    fn hash(&self, seen: &impl Serialize) -> Hasher {
        let mut hasher = Hasher::new();
        self.attached.digest(hasher.part(serde_json::to_vec(seen).unwrap_or_default()));
        if let Some(cue) = &self.cue {
            cue.digest(&mut hasher);
        }
        hasher
    }

    fn send(&mut self, reference: &Reference, value: &Value) {
        match (reference.path.is_empty(), value) {
            (true, Value::Object(fields)) => self.context.add_all(&reference.namespace, fields),
            // A wildcard on a skipped action leaves the namespace out.
            (true, _) => {}
            (false, _) => {
                let fields = self.context.fields_mut(&reference.namespace);
                fields.insert(reference.path.join("."), Field::Own(value.clone()));
            }
        }
    }

    fn show(&mut self, reference: &Reference, namespace: &Value, value: &Value) {
        let name = &reference.namespace;
        // A skipped action stays null, so that `{% if action %}` tells it apart.
        if namespace.is_null() && reference.default.as_ref().is_none_or(Value::is_null) {
            self.variables.entry(name).or_insert(Value::Null);
            return;
        }
        let fields = object_at(&mut self.variables, name);
        match (reference.path.split_last(), value) {
            (Some((last, above)), _) => {
                // A value that is shown already, and is no object, stays as it is.
                let parent = above.iter().try_fold(fields, |fields, key| {
                    let is_free =
                        fields.get(key).is_none_or(|old| old.is_object() || old.is_null());
                    is_free.then(|| object_at(fields, key))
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
    fn show_dotted_column(&mut self, scope: &Scope, read: &[String], input: &Input) -> Option<()> {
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
    fn leave_undefined(&mut self, reference: &Reference, input: &Input) {
        let Reference { namespace: name, path, .. } = reference;
        let Some(namespace) = input.namespace(name).filter(|value| value.is_object()) else {
            return;
        };
        let fields = object_at(&mut self.variables, name);
        let key = path.join(".");
        if fields.get(&key).is_some_and(Value::is_null) && dig(namespace, path).is_none() {
            fields.shift_remove(&key);
        }
    }
}

fn observe<'a>(scope: &Scope, reference: &'a Reference, namespace: &'a Value) -> Option<&'a Value> {
    if reference.path.is_empty() {
        return Some(namespace);
    }
    dig(namespace, &reference.path).or(reference.default.as_ref()).or_else(|| {
        // As in Agent Actions, an action that gave none of what is observed counts as skipped.
        let gave_nothing = reference.namespace != "source"
            && (scope.observe.iter())
                .filter(|other| other.namespace == reference.namespace && !other.path.is_empty())
                .all(|other| dig(namespace, &other.path).is_none());
        let dropped = scope.drops(&reference.namespace, &reference.path);
        (gave_nothing || dropped).then_some(&Value::Null)
    })
}

fn missing(reference: &Reference) -> Failure {
    let field = format!("{}.{}", reference.namespace, reference.path.join("."));
    Failure::new(format!("the observed field `{field}` is missing"))
        .hint(format!("check its spelling, or observe `{field}?` if some records may lack it"))
}

fn missed(dropped: &Reference, field: &str) -> Failure {
    let namespace = &dropped.namespace;
    let written = format!("{namespace}.{}", dropped.path.join("."));
    Failure::new(format!("the dropped `{written}` does not match the field `{namespace}.{field}`"))
        .hint(format!(
            "list `{namespace}.{field}` under `drop`, or under `observe` if it may be sent"
        ))
}

fn object_at<'a>(fields: &'a mut Map<String, Value>, key: &str) -> &'a mut Map<String, Value> {
    let slot = fields.entry(key).or_insert(Value::Null);
    if !slot.is_object() {
        *slot = Value::Object(Map::new());
    }
    slot.as_object_mut().expect("it was just made an object")
}
