//! Resolves the names that one action reads, and builds the errors for names that it cannot read.
//!
//! A record's fields are grouped in namespaces: a few built-in ones, and one for each earlier
//! action. Inside a branch (a reusable group of actions), a name as it is written is an alias for
//! the full name of a namespace.

use agac_base::diagnostic::{Code, Finding, Span, closest_name, quoted_list, unknown_name_hint};
use agac_base::field_path::is_within;
use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::cases::RouteCases;
use super::graph::DependencyGraph;
use super::output::DeclaredOutput;
use crate::config::{ActionConfig, BranchAlias, BranchInstance};
use crate::plan::{ContextScope, GROUP_NAMESPACE, ORIGIN_NAMESPACE};

const BUILT_IN_NAMESPACES: [&str; 4] = ["source", "seed", "version", "workflow"];
/// The built-in namespaces that contain no data from a record.
pub(super) const NON_RECORD_NAMESPACES: [&str; 3] = ["seed", "version", "workflow"];

/// The names of a workflow as one of its actions sees them.
pub(super) struct NameResolver<'a> {
    pub(super) action: &'a ActionConfig,
    /// The template variables of an action that `versions` expanded into several copies: `version`,
    /// and the names that can be used without that prefix. Empty for other actions.
    pub(super) version_variables: Map<String, Value>,
    graph: &'a DependencyGraph<'a>,
    route_cases: &'a RouteCases<'a>,
    /// The output of each action of the workflow.
    outputs: &'a [DeclaredOutput],
    /// The index of `action` in the workflow.
    index: usize,
    /// For each action, whether its output is in the records that reach this one.
    ancestors: Vec<bool>,
}

/// The result of resolving a name. `Err(None)` is a failure that another error explains.
pub(super) type ResolveResult<T> = Result<T, Option<Finding>>;

impl<'a> NameResolver<'a> {
    pub(super) fn new(
        graph: &'a DependencyGraph<'a>,
        route_cases: &'a RouteCases<'a>,
        outputs: &'a [DeclaredOutput],
        index: usize,
    ) -> Self {
        let action = graph.action(index);
        let version_variables =
            action.version.as_ref().map(|version| version.variables()).unwrap_or_default();
        Self {
            action,
            version_variables,
            graph,
            route_cases,
            outputs,
            index,
            ancestors: graph.ancestors_in_record(index),
        }
    }

    /// Returns the resolver for the action `name`.
    pub(super) fn for_action(&self, name: &str) -> Option<Self> {
        let index = *self.graph.indexes_named(name).first()?;
        Some(Self::new(self.graph, self.route_cases, self.outputs, index))
    }

    /// Returns the resolver for a record that has just left the action `name`, and so also contains
    /// that action's output.
    pub(super) fn after_action(&self, name: &str) -> Option<Self> {
        let mut resolver = self.for_action(name)?;
        resolver.ancestors[resolver.index] = true;
        Some(resolver)
    }

    fn branch_instance(&self) -> Option<&'a BranchInstance> {
        self.action.flow.branch_instance.as_deref()
    }

    pub(super) fn alias(&self, name: &str) -> Option<&'a BranchAlias> {
        self.branch_instance()?.aliases.get(name)
    }

    /// Returns the namespace that an already checked name refers to. Returns `None` for a loop's
    /// feedback (the previous round's output) in the first round.
    pub(super) fn namespace<'n>(&'n self, name: &'n str) -> Option<&'n str> {
        self.alias(name).map_or(Some(name), BranchAlias::target)
    }

    /// Maps the branch's aliases to their full names, for the namespaces that `scope` uses. Other
    /// aliases are omitted, so that a change elsewhere in the branch does not redo this action.
    pub(super) fn aliases(&self, scope: &ContextScope) -> IndexMap<String, Option<String>> {
        let is_in_scope = |namespace: &str| {
            scope.observe.iter().chain(&scope.passthrough).any(|field| field.namespace == namespace)
        };
        let Some(instance) = self.branch_instance() else { return IndexMap::new() };
        instance
            .aliases
            .iter()
            .filter(|(short, alias)| {
                alias.target().is_none_or(|full| full != *short && is_in_scope(full))
            })
            .map(|(short, alias)| (short.clone(), alias.target().map(str::to_owned)))
            .collect()
    }

    /// Whether a record can reach this action without going through the action `namespace`, by
    /// taking another case of a route.
    pub(super) fn may_bypass(&self, namespace: &str) -> bool {
        self.graph
            .indexes_named(namespace)
            .iter()
            .any(|&producer| self.route_cases.may_bypass(self.index, producer))
    }

    /// Returns the earlier actions that this action can read, each under the name that it must use.
    fn readable_ancestors(&self) -> impl Iterator<Item = (&'a str, &'a DeclaredOutput)> {
        self.ancestor_indexes().filter_map(|index| {
            let full = self.graph.action(index).name.value.as_str();
            let name = match self.branch_instance() {
                Some(instance) => instance.aliases.iter().find_map(|(short, alias)| {
                    matches!(alias, BranchAlias::Action(name) if name == full)
                        .then_some(short.as_str())
                }),
                None => self.graph.is_public(index).then_some(full),
            };
            Some((name?, &self.outputs[index]))
        })
    }

    /// Returns the actions that come before this one.
    pub(super) fn ancestor_actions(
        &self,
    ) -> impl Iterator<Item = (&'a ActionConfig, &'a DeclaredOutput)> {
        self.ancestor_indexes().map(|index| (self.graph.action(index), &self.outputs[index]))
    }

    pub(super) fn all_actions(
        &self,
    ) -> impl Iterator<Item = (&'a ActionConfig, &'a DeclaredOutput)> {
        self.outputs.iter().enumerate().map(|(index, output)| (self.graph.action(index), output))
    }

    /// Whether `is_operational: false` or a branch's `remove` leaves out an action of this name.
    pub(super) fn is_disabled_or_removed(&self, name: &str) -> bool {
        let mut instances =
            self.all_actions().filter_map(|(action, _)| action.flow.branch_instance.as_deref());
        self.graph.is_disabled(name)
            || self.graph.is_disabled(&format!("{}{name}", self.action.flow.prefix))
            || instances.any(|instance| instance.is_removed(name))
    }

    fn ancestor_indexes(&self) -> impl Iterator<Item = usize> {
        (0..self.ancestors.len()).filter(|index| self.ancestors[*index])
    }

    /// Returns the action that yields the namespace `name`, or its first version, with its output.
    pub(super) fn producer(&self, name: &str) -> Option<(&'a ActionConfig, &'a DeclaredOutput)> {
        let index = *self.graph.indexes_named(name).first()?;
        Some((self.graph.action(index), &self.outputs[index]))
    }

    /// Whether `name` means the run's state. An action or a version's variable named `state` takes
    /// precedence.
    pub(super) fn is_state_namespace(&self, name: &str) -> bool {
        name == "state" && self.is_free_name(name)
    }

    /// Whether `name` means a built-in namespace that gives way to a project's own use of the name.
    pub(super) fn is_optional_namespace(&self, name: &str) -> bool {
        let is_built_in = name == "state"
            || name == ORIGIN_NAMESPACE
            || name == GROUP_NAMESPACE && self.works_on_groups();
        is_built_in && self.is_free_name(name)
    }

    fn is_free_name(&self, name: &str) -> bool {
        self.alias(name).is_none()
            && self.graph.indexes_named(name).is_empty()
            && !self.version_variables.contains_key(name)
    }

    /// Whether the values of this namespace belong to a record, and not to the action or the run.
    pub(super) fn is_record_namespace(&self, name: &str) -> bool {
        !NON_RECORD_NAMESPACES.contains(&name) && !self.is_state_namespace(name)
    }

    /// Whether this action has a `group_by`, or comes after one.
    pub(super) fn works_on_groups(&self) -> bool {
        self.action.grouping.is_some() || self.grouping_above().is_some()
    }

    /// Returns an earlier action whose groups are the records that reach this one.
    pub(super) fn grouping_above(&self) -> Option<&'a ActionConfig> {
        self.ancestor_actions().map(|(action, _)| action).find(|action| action.grouping.is_some())
    }

    /// Returns the error for reading a namespace that only the members of an earlier group had.
    fn grouped_away_error(&self, name: &str, span: &Span) -> Option<Finding> {
        let grouping = self.grouping_above()?.base_name();
        let message = format!("the groups of `{grouping}` have no `{name}`");
        let hint = format!("read `group.key`, or have `{grouping}` return what is needed");
        Some(Code::NotInScope.error_at(span, message).with_hint(hint))
    }

    pub(super) fn has_state(&self) -> bool {
        self.graph.has_state()
    }

    pub(super) fn is_namespace(&self, name: &str) -> bool {
        BUILT_IN_NAMESPACES.contains(&name)
            || self.is_optional_namespace(name)
            || self.alias(name).is_some()
            || self.branch_instance().is_none() && !self.graph.indexes_named(name).is_empty()
    }

    /// Returns the names of the readable earlier actions that declare `field`.
    pub(super) fn actions_declaring(&self, field: &str) -> Vec<&'a str> {
        self.readable_ancestors()
            .filter(|(_, output)| output.declares(field))
            .map(|(name, _)| name)
            .collect()
    }

    /// If `name` means nothing in this branch but is an action of the workflow around it, returns
    /// the full names of that action, or of its versions, that come before this action.
    pub(super) fn outer_namespaces(&self, name: &str) -> Option<Vec<String>> {
        let named = self.graph.indexes_named(name);
        if self.branch_instance().is_none() || self.is_namespace(name) || named.is_empty() {
            return None;
        }
        Some(self.ancestor_names(named))
    }

    /// Returns the names of those of the actions at `indexes` that come before this one.
    fn ancestor_names(&self, indexes: &[usize]) -> Vec<String> {
        let ancestors = indexes.iter().filter(|&&index| self.ancestors[index]);
        ancestors.map(|&index| self.graph.action(index).name.value.clone()).collect()
    }

    /// Returns the namespaces that a name refers to: a single one, or one for each version of an
    /// action. The list is empty for a loop's feedback in the first round.
    pub(super) fn resolve_namespaces(&self, name: &str, span: &Span) -> ResolveResult<Vec<String>> {
        let action_name = self.action.base_name();
        if name == "version" && self.action.version.is_none() {
            let message = format!("action `{action_name}` reads `version`, but has no `versions`");
            return Err(Some(
                Code::UnknownName
                    .error_at(span, message)
                    .with_hint_text("add `versions: {range: [1, 3]}`"),
            ));
        }
        if BUILT_IN_NAMESPACES.contains(&name) || self.is_optional_namespace(name) {
            if ["source", ORIGIN_NAMESPACE].contains(&name)
                && let Some(error) = self.grouped_away_error(name, span)
            {
                return Err(Some(error));
            }
            return Ok(vec![name.to_owned()]);
        }
        if matches!(self.alias(name), Some(BranchAlias::Feedback(None))) {
            return Ok(Vec::new());
        }
        let named = self.graph.resolve_name(self.action, name);
        let visible = self.ancestor_names(named);
        let Some(&first) = named.first() else { return Err(self.unknown_name_error(name, span)) };
        if !visible.is_empty() {
            return Ok(visible);
        }
        if self.has_uncertain_dependencies() {
            return Err(None);
        }
        if self.graph.ancestors(self.index)[first] {
            return Err(self.grouped_away_error(name, span));
        }
        // An action is its own ancestor only in the resolver for a loop's `until`.
        if self.ancestors[self.index] {
            let message =
                format!("`until` reads `{name}`, which does not come before `{action_name}`");
            let hint = "test the loop's `result`, or an action that it depends on";
            return Err(Some(Code::NotUpstream.error_at(span, message).with_hint_text(hint)));
        }
        let hint = if named.contains(&self.index) {
            "an action cannot read its own output".to_owned()
        } else if self.graph.ancestors(first)[self.index] {
            format!("`{name}` depends on `{action_name}`, so its output does not exist yet")
        } else {
            format!("add `{name}` to its `dependencies`")
        };
        let message =
            format!("action `{action_name}` reads `{name}`, which does not come before it");
        Err(Some(Code::NotUpstream.error_at(span, message).with_hint(hint)))
    }

    /// Checks a path in a prompt or a guard, where a name cannot refer to several versions.
    pub(super) fn check_path(&self, path: &[String], span: &Span) -> ResolveResult<()> {
        let Some((name, rest)) = path.split_first() else { return Ok(()) };
        let namespaces = self.resolve_namespaces(name, span)?;
        let Some(namespace) = self.namespace(name) else { return Ok(()) };
        if namespaces != [namespace] {
            let short = |full: &String| full.replacen(namespace, name, 1);
            let names: Vec<_> = namespaces.iter().map(short).collect();
            let hint = format!("name one of {}", quoted_list(names.iter().map(String::as_str)));
            let message = format!("`{name}` stands for several versions");
            return Err(Some(Code::AmbiguousField.error_at(span, message).with_hint(hint)));
        }
        rest.first().map_or(Ok(()), |field| self.check_field(namespace, field, span).map_err(Some))
    }

    /// Checks that a namespace may contain a field. Any field of `source` is accepted, since input
    /// rows have no schema.
    pub(super) fn check_field(
        &self,
        namespace: &str,
        field: &str,
        span: &Span,
    ) -> Result<(), Finding> {
        let producer = self.producer(namespace);
        let (names, fallback_hint): (Vec<&str>, _) = match (namespace, producer) {
            ("workflow", _) => (vec!["name", "run_id"], "remove it"),
            (ORIGIN_NAMESPACE, None) => (vec!["file", "row", "page", "chunk"], "remove it"),
            (GROUP_NAMESPACE, None) if self.action.grouping.is_some() => {
                (vec!["key", "count", "members"], "remove it")
            }
            (GROUP_NAMESPACE, None) => (vec!["key", "count"], "remove it"),
            ("version", _) => {
                let version = self.version_variables.get("version").and_then(Value::as_object);
                (version.into_iter().flat_map(Map::keys).map(String::as_str).collect(), "remove it")
            }
            ("seed", _) if self.action.is_well_formed => {
                let names = self.action.scope.seed.keys().map(String::as_str);
                (names.collect(), "name its file under `context_scope.seed`")
            }
            (_, Some((_, output))) if !output.allows_extra_fields => {
                let names = output.fields.iter().map(|field| field.name.as_str());
                (names.collect(), "add it to that action's schema")
            }
            _ => return Ok(()),
        };
        if names.iter().any(|name| is_within(name, field)) {
            return Ok(());
        }
        let suffix = format!(".{field}");
        let passed = producer.iter().flat_map(|(action, _)| &action.scope.passthrough);
        let hint = match passed.into_iter().find(|passed| passed.value.ends_with(&suffix)) {
            Some(passed) => {
                format!("a field keeps its namespace when passed through: use `{}`", passed.value)
            }
            None => unknown_name_hint(field, names, fallback_hint),
        };
        let action_name = producer.map_or(namespace, |(action, _)| action.base_name());
        Err(Code::UnknownField
            .error_at(span, format!("`{action_name}` has no field `{field}`"))
            .with_hint(hint))
    }

    /// Whether an error here or further up leaves it unclear what comes before this action.
    pub(super) fn has_uncertain_dependencies(&self) -> bool {
        self.ancestor_indexes()
            .chain([self.index])
            .any(|index| self.graph.has_uncertain_dependencies(index))
    }

    /// Returns the error for a name that is not a namespace here, unless another error explains it.
    fn unknown_name_error(&self, name: &str, span: &Span) -> Option<Finding> {
        if let Some(instance) = self.branch_instance() {
            let mut finding = instance.unknown_name_error(name, span);
            if let Some(owner) = self.actions_declaring(name).first() {
                finding = finding.with_hint(format!("did you mean `{owner}.{name}`?"));
            }
            return match self.alias(name) {
                Some(alias) => self.graph.unknown_name_error(alias.target()?, finding),
                None => self.action.is_well_formed.then_some(finding),
            };
        }
        if let Some(&private) = self.graph.indexes_named(name).first() {
            if !self.action.is_well_formed {
                return None;
            }
            return self.graph.action(private).private_access_error(span);
        }
        // The `retrieve` key is unsupported, and has been reported where it is written.
        if name == "retrieve" && !self.action.is_well_formed {
            return None;
        }
        let ancestors = self.readable_ancestors().map(|(name, _)| name);
        let names: Vec<_> = ["source", "seed"].into_iter().chain(ancestors).collect();
        // A misspelt dependency has been reported where it is listed.
        if self.action.dependencies.iter().any(|dependency| dependency.value == name) {
            return None;
        }
        let hint = if let Some(owner) = self.actions_declaring(name).first() {
            format!("did you mean `{owner}.{name}`?")
        } else if let Some(near) = closest_name(name, names.iter().copied()) {
            format!("did you mean `{near}`?")
        } else {
            format!("a field starts with one of {}, as in `source.{name}`", quoted_list(names))
        };
        let message =
            format!("action `{}` reads the unknown name `{name}`", self.action.base_name());
        self.graph
            .unknown_name_error(name, Code::UnknownName.error_at(span, message).with_hint(hint))
    }
}
