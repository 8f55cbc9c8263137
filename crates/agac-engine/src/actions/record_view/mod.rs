//! Implements `context_scope`: builds what one action sees of one record, and the digest that tells
//! whether that has changed.
//!
//! A record's fields are grouped in namespaces: `source` for the input row, and one for each action
//! above. A view holds the fields in two forms. The *context* is sent to a model or given to a
//! tool, and the *variables* are what a prompt template can read.

mod group;

use std::mem;

use agac_base::digest::{Digest, DigestBuilder};
use agac_base::field_path::{dotted_group, exists, value_at};
use agac_store::record::{ActionInput, RecordFailure};
use agac_workflow::plan::{Action, ContextScope, FieldRef, GROUP_NAMESPACE, Seeds, seeds_as_json};
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::attachments::RecordAttachments;
use super::group::is_member;
use super::mock_rule::MockRule;
use super::observed_context::{ObservedContext, ObservedField};
use super::run_namespaces::RunNamespaces;
use super::seeds::{observed_seed_fields, seeds_for_record};

/// What one action sees of one record.
pub struct RecordView {
    /// The observed fields, by namespace. A model gets them only if its action lists `observe`.
    pub(super) context: ObservedContext,
    /// What the prompt can read: the observed and passthrough fields.
    pub(super) variables: Map<String, Value>,
    /// The `seed` namespace (reference data from the project's files), as the prompt can read it.
    pub(super) seeds: Seeds,
    /// Whether the record chooses some of `seeds`. If not, the action's definition covers them all.
    has_chosen_seeds: bool,
    /// This is set if the action's judges (the models of its `llm_judge` rules) see other fields
    /// than its model does.
    judge_view: Option<Box<JudgeView>>,
    pub(super) attachments: RecordAttachments,
    /// What the scenario says for this record, in a sandbox run.
    pub(super) mock: Option<Box<MockRule>>,
    /// Whether a model is sent the context beside its prompt.
    pub(super) sends_context: bool,
    /// For a group, the digest of its key and members, which are loaded only if there is work.
    group_digest: Option<Digest>,
    /// Whether the view holds the results of a `fold`'s parts in place of members.
    pub(super) combines_results: bool,
}

/// The context and the variables, including the fields that are observed for judges.
#[derive(Clone)]
struct JudgeView {
    context: ObservedContext,
    variables: Map<String, Value>,
}

/// One of the variables as version 1 of the store hashed them, when they included the seed data.
#[derive(Serialize)]
#[serde(untagged)]
enum HashedVariable<'a> {
    Value(&'a Value),
    Seeds(IndexMap<&'a str, &'a RawValue>),
}

/// Who the fields are collected for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ViewAudience {
    Action,
    Judges,
}

/// Where the fields of a view come from.
struct ViewSources<'a> {
    action: &'a Action,
    input: &'a ActionInput,
    run_namespaces: &'a RunNamespaces,
    seeds: &'a Seeds,
}

impl ViewSources<'_> {
    /// Whether this view holds the field. With `group_by`, the fields of records belong to the
    /// members' views, and all others to the group's.
    fn includes(&self, reference: &FieldRef) -> bool {
        if self.action.grouping.is_none() {
            return true;
        }
        let is_member = is_member(self.action, self.input);
        match reference.namespace.as_str() {
            "seed" | "version" | "workflow" => !is_member,
            "state" if self.run_namespaces.state.is_some() => !is_member,
            // The action's own group is added later, so this means a member that is a group.
            GROUP_NAMESPACE => {
                is_member
                    && self.input.row.row_set().is_some()
                    && reference.path.first().is_none_or(|field| field != "members")
            }
            _ => is_member,
        }
    }
}

impl RecordView {
    pub fn new(
        action: &Action,
        input: &ActionInput,
        run_namespaces: &RunNamespaces,
    ) -> Result<Self, RecordFailure> {
        let scope = &action.scope;
        require_fields_kept_by_file_tools(scope, input)?;
        let attachments = match action.llm() {
            Some(llm) => RecordAttachments::resolve(&scope.attachments, &llm.model.root, input),
            None => RecordAttachments::default(),
        };
        let mock = MockRule::new(action, input).map(Box::new);
        let seeds = seeds_for_record(scope, input)?;
        let mut view = Self {
            context: ObservedContext::default(),
            variables: Map::new(),
            seeds: scope.visible_seeds(&seeds),
            has_chosen_seeds: !scope.per_record_seeds.is_empty(),
            judge_view: None,
            attachments,
            mock,
            sends_context: scope.sends_context,
            group_digest: None,
            combines_results: false,
        };
        let sources = ViewSources { action, input, run_namespaces, seeds: &seeds };
        if !scope.judge_only.is_empty() || !scope.prompt_and_judge.is_empty() {
            view.add_scoped_fields(&sources, ViewAudience::Judges)?;
            let context = mem::take(&mut view.context);
            let variables = mem::take(&mut view.variables);
            view.judge_view = Some(Box::new(JudgeView { context, variables }));
        }
        view.add_scoped_fields(&sources, ViewAudience::Action)?;
        Ok(view)
    }

    /// Returns the observed fields, including those that only judges see.
    pub(super) fn context_for_judges(&self) -> &ObservedContext {
        self.judge_view.as_ref().map_or(&self.context, |view| &view.context)
    }

    /// Whether the action's view can change while both its definition and the record stay the same.
    pub(crate) fn reads_files(action: &Action) -> bool {
        !action.scope.per_record_seeds.is_empty() || !action.scope.attachments.is_empty()
    }

    /// Hashes all that varies between records; the action's definition covers the rest of the view.
    /// The guard's warnings are hashed too, because they are stored with the outcome.
    pub fn digest(&self, guard_warnings: &[String]) -> Digest {
        let mut hasher = self.hasher_with(&(self.all_variables(), guard_warnings));
        if self.has_chosen_seeds {
            for (name, seed) in &self.seeds {
                hasher.add_part(name).add_part(seed.digest());
            }
        }
        if let Some(group_digest) = self.group_digest {
            hasher.add_part(group_digest);
        }
        hasher.finish()
    }

    /// Returns the digest that version 1 of the store gave a record that chooses seed data. It
    /// hashes the seeds' whole text, so use it only when [`Self::digest`] does not match.
    pub(crate) fn version_1_digest(&self, guard_warnings: &[String]) -> Option<Digest> {
        if !self.has_chosen_seeds {
            return None;
        }
        let mut variables: IndexMap<_, _> = self
            .all_variables()
            .iter()
            .map(|(name, value)| (name.as_str(), HashedVariable::Value(value)))
            .collect();
        let index = variables.get_index_of("workflow")?;
        variables.insert_before(index, "seed", HashedVariable::Seeds(seeds_as_json(&self.seeds)));
        Some(self.hasher_with(&(variables, guard_warnings)).finish())
    }

    fn all_variables(&self) -> &Map<String, Value> {
        self.judge_view.as_ref().map_or(&self.variables, |view| &view.variables)
    }

    /// Starts a digest with `fields` as JSON, the attachments and the sandbox's behavior.
    fn hasher_with(&self, fields: &impl Serialize) -> DigestBuilder {
        let mut hasher = DigestBuilder::new();
        hasher.add_part(serde_json::to_vec(fields).unwrap_or_default());
        self.attachments.hash_into(&mut hasher);
        if let Some(mock) = &self.mock {
            mock.hash_into(&mut hasher);
        }
        hasher
    }

    /// Fills the context and the variables. The order of the keys is part of the digest.
    fn add_scoped_fields(
        &mut self,
        sources: &ViewSources,
        audience: ViewAudience,
    ) -> Result<(), RecordFailure> {
        let ViewSources { action, input, run_namespaces, .. } = *sources;
        let scope = &action.scope;
        for reference in scope.observe.iter().filter(|field| sources.includes(field)) {
            self.add_observed(reference, sources, audience)?;
        }
        for reference in scope.passthrough.iter().filter(|field| sources.includes(field)) {
            self.add_passthrough(scope, reference, input);
        }
        for reference in &scope.optional_fields {
            self.undefine_if_missing(reference, input);
        }
        if let Some(llm) = action.llm() {
            for path in llm.prompt.read_paths() {
                self.add_dotted_column(scope, path, input);
            }
        }
        if let Some(state) = &run_namespaces.state {
            self.variables.insert("state".into(), state.clone());
        }
        if let Some((dropped, field)) = scope.find_misspelled_drop(&self.variables) {
            return Err(unmatched_drop_failure(dropped, &field));
        }
        self.context.remove_dropped(scope);
        scope.remove_dropped(&mut self.variables);
        self.add_aliases(scope);
        self.variables.insert("workflow".into(), run_namespaces.workflow.clone());
        Ok(())
    }

    /// Adds one entry of `observe`, and fails if the record lacks it.
    fn add_observed(
        &mut self,
        reference: &FieldRef,
        sources: &ViewSources,
        audience: ViewAudience,
    ) -> Result<(), RecordFailure> {
        let scope = &sources.action.scope;
        if audience == ViewAudience::Action && scope.judge_only.contains(reference) {
            return Ok(());
        }
        let name = reference.namespace.as_str();
        let is_in_context =
            audience == ViewAudience::Judges || !scope.prompt_and_judge.contains(reference);
        if name == "seed" {
            let fields = observed_seed_fields(scope, sources.seeds, reference)
                .ok_or_else(|| missing_field_failure(reference))?;
            if is_in_context {
                self.context.fields_mut(name).extend(fields);
            }
            return Ok(());
        }
        // These namespaces are the same for every record. Observing them adds only to the context.
        let constant = match name {
            "version" => scope.version.as_ref(),
            "workflow" => Some(&sources.run_namespaces.workflow),
            "state" => sources.run_namespaces.state.as_ref(),
            _ => None,
        };
        let namespace = constant.or_else(|| sources.input.namespace(name)).unwrap_or(&Value::Null);
        let redacted = scope.withheld.redact_details(name, namespace);
        let namespace = redacted.as_ref().unwrap_or(namespace);
        let group = dotted_group(namespace, &reference.path);
        let value = group
            .as_ref()
            .or_else(|| observed_value(scope, reference, namespace))
            .ok_or_else(|| missing_field_failure(reference))?;
        if is_in_context {
            self.add_to_context(reference, value);
        }
        if constant.is_none() {
            self.add_to_variables(reference, namespace, value);
        }
        Ok(())
    }

    /// Adds one entry of `passthrough` to the variables, if the record has it.
    fn add_passthrough(&mut self, scope: &ContextScope, reference: &FieldRef, input: &ActionInput) {
        let Some(namespace) = input.namespace(&reference.namespace) else { return };
        let redacted = scope.withheld.redact_details(&reference.namespace, namespace);
        let namespace = redacted.as_ref().unwrap_or(namespace);
        let group = dotted_group(namespace, &reference.path);
        let value =
            value_at(namespace, &reference.path).or(group.as_ref()).or(reference.default.as_ref());
        match value {
            Some(value) => self.add_to_variables(reference, namespace, value),
            None if namespace.is_null() => {
                self.add_to_variables(reference, namespace, &Value::Null);
            }
            None => {}
        }
    }

    /// Lets a prompt inside a branch (a reusable list of actions) read the branch's other actions
    /// by their short names.
    fn add_aliases(&mut self, scope: &ContextScope) {
        // All values are read before any is added, since a short name may hide a full one.
        let mut aliased = Vec::new();
        for (short_name, full_name) in &scope.aliases {
            let value = full_name.as_ref().and_then(|full_name| self.variables.get(full_name));
            aliased.push((short_name.clone(), value.cloned().unwrap_or_default()));
        }
        self.variables.extend(aliased);
    }

    fn add_to_context(&mut self, reference: &FieldRef, value: &Value) {
        if !reference.path.is_empty() {
            let fields = self.context.fields_mut(&reference.namespace);
            fields.insert(reference.path.join("."), ObservedField::Owned(value.clone()));
        } else if let Value::Object(fields) = value {
            // A wildcard on a skipped action, whose value is null, leaves the namespace out.
            self.context.add_fields(&reference.namespace, fields);
        }
    }

    /// Puts `value`, which `reference` names inside `namespace`, at its path among the variables.
    fn add_to_variables(&mut self, reference: &FieldRef, namespace: &Value, value: &Value) {
        let name = &reference.namespace;
        // A skipped action stays null, so that `{% if action %}` can test for it.
        if namespace.is_null() && reference.default.as_ref().is_none_or(Value::is_null) {
            self.variables.entry(name).or_insert(Value::Null);
            return;
        }
        let mut fields = ensure_object(&mut self.variables, name);
        let Some((last_key, parent_keys)) = reference.path.split_last() else {
            if let Value::Object(all_fields) = value {
                fields.extend(all_fields.clone());
            }
            return;
        };
        for key in parent_keys {
            // A value on the path that is already there, and is not an object, stays as it is.
            if fields.get(key).is_some_and(|present| !present.is_object() && !present.is_null()) {
                return;
            }
            fields = ensure_object(fields, key);
        }
        fields.insert(last_key.clone(), value.clone());
    }

    /// Handles an input column with a dot in its name. A prompt that reads `source.user.name` is
    /// given `user`. If that object has no `name`, this adds the column `user.name` beside it.
    /// Returns `None` if there is nothing to add.
    fn add_dotted_column(
        &mut self,
        scope: &ContextScope,
        read_path: &[String],
        input: &ActionInput,
    ) -> Option<()> {
        let (name, path) = read_path.split_first()?;
        if path.len() < 2 {
            return None;
        }
        let name = scope.aliases.get(name).and_then(Option::as_ref).unwrap_or(name);
        let visible = self.variables.get_mut(name)?;
        if !visible.get(&path[0])?.is_object() || exists(visible, path) {
            return None;
        }
        let namespace = input.namespace(name)?;
        let mut columns = (2..=path.len()).map(|length| path[..length].join("."));
        let (value, column) = columns.find_map(|column| Some((namespace.get(&column)?, column)))?;
        visible.as_object_mut()?.insert(column, value.clone());
        Some(())
    }

    /// Removes the null that stands in for an optional field which the record lacks, so that a
    /// prompt can tell a missing field from a null one.
    fn undefine_if_missing(&mut self, reference: &FieldRef, input: &ActionInput) {
        let FieldRef { namespace: name, path, .. } = reference;
        let Some(namespace @ Value::Object(_)) = input.namespace(name) else { return };
        let fields = ensure_object(&mut self.variables, name);
        let key = path.join(".");
        if fields.get(&key).is_some_and(Value::is_null) && value_at(namespace, path).is_none() {
            fields.shift_remove(&key);
        }
    }
}

/// Fails if the action needs a field that is no longer there. A row that a file tool made from
/// several records keeps only the earlier fields on which those records agree.
fn require_fields_kept_by_file_tools(
    scope: &ContextScope,
    input: &ActionInput,
) -> Result<(), RecordFailure> {
    let references = scope.observe.iter().chain(&scope.attachments);
    let required = references.filter(|reference| reference.default.is_none());
    for FieldRef { namespace, path, .. } in required {
        let Some(tool) = input.dropped_by(namespace, path) else { continue };
        let is_dropped_by_scope = scope
            .drop
            .iter()
            .any(|dropped| dropped.namespace == *namespace && path.starts_with(&dropped.path));
        if !path.is_empty() && !is_dropped_by_scope {
            let field = format!("{namespace}.{}", path.join("."));
            let cause =
                format!("`{field}` differs among the records that `{tool}` made this row from");
            let hint = format!(
                "have `{tool}` return the field, or name each row's one input with `source_index`"
            );
            return Err(RecordFailure::new(cause).hint(hint));
        }
    }
    Ok(())
}

/// Returns the value that `reference` observes in `namespace`, or `None` if it counts as missing.
fn observed_value<'a>(
    scope: &ContextScope,
    reference: &'a FieldRef,
    namespace: &'a Value,
) -> Option<&'a Value> {
    if reference.path.is_empty() {
        return Some(namespace);
    }
    if let Some(value) = value_at(namespace, &reference.path).or(reference.default.as_ref()) {
        return Some(value);
    }
    // As in Agent Actions, the Python tool whose projects agac runs, an action that gave none of
    // its observed fields counts as skipped.
    let mut observed_here = scope
        .observe
        .iter()
        .filter(|other| other.namespace == reference.namespace && !other.path.is_empty());
    let counts_as_skipped = reference.namespace != "source"
        && observed_here.all(|other| value_at(namespace, &other.path).is_none());
    let is_dropped = scope.is_dropped(&reference.namespace, &reference.path);
    (counts_as_skipped || is_dropped).then_some(&Value::Null)
}

fn missing_field_failure(reference: &FieldRef) -> RecordFailure {
    let field = format!("{}.{}", reference.namespace, reference.path.join("."));
    RecordFailure::new(format!("the observed field `{field}` is missing"))
        .hint(format!("check its spelling, or observe `{field}?` if some records may lack it"))
}

/// Returns the failure for an entry of `drop` that looks like a misspelling of `field`. Without the
/// failure, `field` would be sent although the user meant to drop it.
fn unmatched_drop_failure(dropped: &FieldRef, field: &str) -> RecordFailure {
    let written = format!("{}.{}", dropped.namespace, dropped.path.join("."));
    let actual = format!("{}.{field}", dropped.namespace);
    RecordFailure::new(format!("the dropped `{written}` does not match the field `{actual}`"))
        .hint(format!("list `{actual}` under `drop`, or under `observe` if it may be sent"))
}

/// Returns the object under `key`. An empty one is put there first if the key holds anything else.
fn ensure_object<'a>(fields: &'a mut Map<String, Value>, key: &str) -> &'a mut Map<String, Value> {
    let value = fields.entry(key).or_insert(Value::Null);
    if !value.is_object() {
        *value = Value::Object(Map::new());
    }
    value.as_object_mut().expect("it was just made an object")
}
