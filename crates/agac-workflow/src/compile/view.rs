//! The namespaces that one action can read, and the errors for reading anything else.
//!
//! Inside a branch, a name as it is written differs from the namespace that it stands for.

use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::graph::DependencyGraph;
use super::output::DeclaredOutput;
use crate::config::{ActionConfig, BranchAlias, BranchInstance};
use crate::plan::ContextScope;
use agac_base::diagnostic::{Code, Finding, Span, closest_name, quoted_list, unknown_name_hint};
use agac_base::field_path::is_within;

const BUILT_IN_NAMESPACES: [&str; 4] = ["source", "seed", "version", "workflow"];

pub(super) struct NameResolver<'a> {
    pub(super) action: &'a ActionConfig,
    /// `version` and the bare version names. Empty for an action without versions.
    pub(super) version_variables: Map<String, Value>,
    graph: &'a DependencyGraph<'a>,
    outputs: &'a [DeclaredOutput],
    index: usize,
    ancestors: Vec<bool>,
}

/// `Err(None)` is a fault that another error explains.
pub(super) type ResolveResult<T> = Result<T, Option<Finding>>;

impl<'a> NameResolver<'a> {
    pub(super) fn new(
        graph: &'a DependencyGraph<'a>,
        outputs: &'a [DeclaredOutput],
        index: usize,
    ) -> Self {
        let action = graph.action(index);
        let variables = action.version.as_ref().map(|v| v.variables()).unwrap_or_default();
        Self {
            action,
            version_variables: variables,
            graph,
            outputs,
            index,
            ancestors: graph.ancestors(index),
        }
    }

    /// The view of a record that has just left the action `name`.
    pub(super) fn after_action(&self, name: &str) -> Option<Self> {
        let mut view =
            Self::new(self.graph, self.outputs, *self.graph.indexes_named(name).first()?);
        view.ancestors[view.index] = true;
        Some(view)
    }

    fn branch_instance(&self) -> Option<&'a BranchInstance> {
        self.action.flow.branch_instance.as_deref()
    }

    pub(super) fn alias(&self, name: &str) -> Option<&'a BranchAlias> {
        self.branch_instance()?.aliases.get(name)
    }

    /// The namespace that a checked name stands for. Feedback stands for none in the first round.
    pub(super) fn namespace<'n>(&'n self, name: &'n str) -> Option<&'n str> {
        self.alias(name).map_or(Some(name), BranchAlias::target)
    }

    /// The short names of what a scope holds. Others are left out, so that a change elsewhere in
    /// the branch redoes nothing here.
    pub(super) fn aliases(&self, scope: &ContextScope) -> IndexMap<String, Option<String>> {
        let held = |namespace: &str| {
            scope.observe.iter().chain(&scope.passthrough).any(|r| r.namespace == namespace)
        };
        (self.branch_instance().into_iter().flat_map(|instance| &instance.aliases))
            .filter(|(short, alias)| alias.target().is_none_or(|full| full != *short && held(full)))
            .map(|(short, alias)| (short.clone(), alias.target().map(str::to_owned)))
            .collect()
    }

    /// Whether a record may come here by a case that the action `namespace` is not in.
    pub(super) fn may_bypass(&self, namespace: &str) -> bool {
        self.graph
            .indexes_named(namespace)
            .iter()
            .any(|&it| self.graph.route_cases.may_bypass(self.index, it))
    }

    /// The actions above that this one can read, by the names that it knows them by.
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

    /// The actions that come before this one.
    pub(super) fn ancestor_actions(
        &self,
    ) -> impl Iterator<Item = (&'a ActionConfig, &'a DeclaredOutput)> {
        self.ancestor_indexes().map(|index| (self.graph.action(index), &self.outputs[index]))
    }

    /// Every action of the workflow.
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

    pub(super) fn producer(&self, name: &str) -> Option<(&'a ActionConfig, &'a DeclaredOutput)> {
        let index = *self.graph.indexes_named(name).first()?;
        Some((self.graph.action(index), &self.outputs[index]))
    }

    /// An action or a version's variable of that name wins.
    pub(super) fn is_state_namespace(&self, name: &str) -> bool {
        name == "state"
            && self.alias(name).is_none()
            && self.graph.indexes_named(name).is_empty()
            && !self.version_variables.contains_key(name)
    }

    pub(super) fn has_state(&self) -> bool {
        self.graph.has_state()
    }

    pub(super) fn is_namespace(&self, name: &str) -> bool {
        BUILT_IN_NAMESPACES.contains(&name)
            || self.is_state_namespace(name)
            || self.alias(name).is_some()
            || self.branch_instance().is_none() && !self.graph.indexes_named(name).is_empty()
    }

    /// The upstream actions that declare a field.
    pub(super) fn actions_declaring(&self, field: &str) -> Vec<&'a str> {
        self.readable_ancestors()
            .filter(|(_, output)| output.declares(field))
            .map(|(name, _)| name)
            .collect()
    }

    /// The actions above that the workflow knows by a name that means nothing in this branch.
    pub(super) fn outer_namespaces(&self, name: &str) -> Option<Vec<String>> {
        let named = self.graph.indexes_named(name);
        let above = named.iter().filter(|index| self.ancestors[**index]);
        (self.branch_instance().is_some() && !self.is_namespace(name) && !named.is_empty())
            .then(|| above.map(|index| self.graph.action(*index).name.value.clone()).collect())
    }

    /// The namespaces that a name stands for: one, or each version of an action. Feedback stands
    /// for none in the first round.
    pub(super) fn resolve_namespaces(&self, name: &str, at: &Span) -> ResolveResult<Vec<String>> {
        let label = self.action.base_name();
        if name == "version" && self.action.version.is_none() {
            let message = format!("action `{label}` reads `version`, but has no `versions`");
            return Err(Some(
                Code::UnknownName
                    .error_at(at, message)
                    .with_hint_text("add `versions: {range: [1, 3]}`"),
            ));
        }
        if BUILT_IN_NAMESPACES.contains(&name) || self.is_state_namespace(name) {
            return Ok(vec![name.to_owned()]);
        }
        if matches!(self.alias(name), Some(BranchAlias::Feedback(None))) {
            return Ok(Vec::new());
        }
        let named = self.graph.resolve_name(self.action, name);
        let visible = named.iter().filter(|index| self.ancestors[**index]);
        let visible: Vec<_> = visible.map(|i| self.graph.action(*i).name.value.clone()).collect();
        let Some(&first) = named.first() else { return Err(self.unknown_name_error(name, at)) };
        if !visible.is_empty() {
            return Ok(visible);
        }
        if self.has_uncertain_dependencies() {
            return Err(None);
        }
        if self.ancestors[self.index] {
            let message = format!("`until` reads `{name}`, which does not come before `{label}`");
            let hint = "test the loop's `result`, or an action that it depends on";
            return Err(Some(Code::NotUpstream.error_at(at, message).with_hint_text(hint)));
        }
        let hint = if named.contains(&self.index) {
            "an action cannot read its own output".to_owned()
        } else if self.graph.ancestors(first)[self.index] {
            format!("`{name}` depends on `{label}`, so its output does not exist yet")
        } else {
            format!("add `{name}` to its `dependencies`")
        };
        let message = format!("action `{label}` reads `{name}`, which does not come before it");
        Err(Some(Code::NotUpstream.error_at(at, message).with_hint(hint)))
    }

    /// Checks a path in a prompt or a guard, where a name cannot stand for several versions.
    pub(super) fn check_path(&self, path: &[String], at: &Span) -> ResolveResult<()> {
        let Some((name, rest)) = path.split_first() else { return Ok(()) };
        let namespaces = self.resolve_namespaces(name, at)?;
        let Some(namespace) = self.namespace(name) else { return Ok(()) };
        if namespaces != [namespace] {
            let short = |full: &String| full.replacen(namespace, name, 1);
            let names: Vec<_> = namespaces.iter().map(short).collect();
            let hint = format!("name one of {}", quoted_list(names.iter().map(String::as_str)));
            let message = format!("`{name}` stands for several versions");
            return Err(Some(Code::AmbiguousField.error_at(at, message).with_hint(hint)));
        }
        rest.first().map_or(Ok(()), |field| self.check_field(namespace, field, at).map_err(Some))
    }

    /// Checks that a namespace may hold a field. What input rows hold is not known.
    pub(super) fn check_field(
        &self,
        namespace: &str,
        field: &str,
        at: &Span,
    ) -> Result<(), Finding> {
        let producer = self.producer(namespace);
        let (names, otherwise): (Vec<&str>, _) = match (namespace, producer) {
            ("workflow", _) => (vec!["name", "run_id"], "remove it"),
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
            None => unknown_name_hint(field, names, otherwise),
        };
        let label = producer.map_or(namespace, |(action, _)| action.base_name());
        Err(Code::UnknownField
            .error_at(at, format!("`{label}` has no field `{field}`"))
            .with_hint(hint))
    }

    pub(super) fn has_uncertain_dependencies(&self) -> bool {
        self.ancestor_indexes()
            .chain([self.index])
            .any(|index| self.graph.has_uncertain_dependencies(index))
    }

    fn unknown_name_error(&self, name: &str, at: &Span) -> Option<Finding> {
        if let Some(instance) = self.branch_instance() {
            let mut finding = instance.unknown_name_error(name, at);
            if let Some(owner) = self.actions_declaring(name).first() {
                finding = finding.with_hint(format!("did you mean `{owner}.{name}`?"));
            }
            return match self.alias(name) {
                Some(alias) => self.graph.unknown_name_error(alias.target()?, finding),
                None => self.action.is_well_formed.then_some(finding),
            };
        }
        if let Some(&hidden) = self.graph.indexes_named(name).first() {
            return self
                .graph
                .action(hidden)
                .private_access_error(at)
                .filter(|_| self.action.is_well_formed);
        }
        // A search is refused where it is written.
        if name == "retrieve" && !self.action.is_well_formed {
            return None;
        }
        let upstream = self.readable_ancestors().map(|(name, _)| name);
        let names: Vec<_> = ["source", "seed"].into_iter().chain(upstream).collect();
        // A misspelt dependency has been reported where it is listed.
        if self.action.dependencies.iter().any(|dependency| dependency.value == name) {
            return None;
        }
        let hint =
            match (self.actions_declaring(name).first(), closest_name(name, names.iter().copied()))
            {
                (Some(owner), _) => format!("did you mean `{owner}.{name}`?"),
                (_, Some(near)) => format!("did you mean `{near}`?"),
                _ => format!(
                    "a field starts with one of {}, as in `source.{name}`",
                    quoted_list(names)
                ),
            };
        let message =
            format!("action `{}` reads the unknown name `{name}`", self.action.base_name());
        self.graph.unknown_name_error(name, Code::UnknownName.error_at(at, message).with_hint(hint))
    }
}
