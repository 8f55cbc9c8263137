//! Extends an action's `drop` to the copies that the operators on sets make of a field: the items
//! of an unnested list, and the key of a group.

use std::collections::HashSet;

use super::name_resolver::NameResolver;
use super::origins::field_names;
use super::references::{add_reference, new_reference, parse_reference};
use crate::config::{ActionConfig, WorkConfig};
use crate::plan::dropped::path_below;
use crate::plan::{ContextScope, FieldRef, GROUP_NAMESPACE, PLAIN_ITEM_FIELD};

/// Adds to `scope.drop` the copies of what it hides, and notes the lists whose items are read.
pub(super) fn hide_copies(resolver: &NameResolver, scope: &mut ContextScope) {
    // A `drop` may name a field that no longer reaches the action, although a copy of it does.
    let fields = scope.drop.iter().cloned().chain(written_drops(resolver)).collect();
    let drops = DroppedFields { resolver, fields };
    for (action, output) in resolver.ancestor_actions() {
        let name = &action.name.value;
        for list in output.origins.iter().flat_map(|origin| &origin.unnested_lists) {
            for path in drops.paths_inside(list, name) {
                for in_item in item_paths(&path) {
                    add_reference(&mut scope.drop, new_reference(name, &in_item));
                }
            }
            for path in drops.paths_inside(list, &list.namespace) {
                let in_list = [&list.path[..], &path].concat();
                add_reference(&mut scope.drop, new_reference(&list.namespace, &in_list));
            }
            if list.namespace == "source" {
                scope.withheld.unnested_input_lists.push((name.clone(), list.path.clone()));
            }
        }
    }
    if resolver.grouping_above().is_some_and(|action| drops.hides_key_of(action)) {
        add_reference(&mut scope.drop, new_reference(GROUP_NAMESPACE, &["key".to_owned()]));
    }
}

/// Returns the action's drops as they are written, with no name resolved.
pub(super) fn written_drops<'a>(
    resolver: &NameResolver<'a>,
) -> impl Iterator<Item = FieldRef> + use<'a> {
    let config = &resolver.action.scope;
    config.drop.iter().chain(&config.extra_drops).map(|text| parse_reference(&text.value))
}

/// Returns where a path inside a list can be in the namespace that holds one item of it.
fn item_paths(mut path: &[String]) -> Vec<Vec<String>> {
    // An item does not know its index, so what is dropped in one item is hidden in all.
    if path.first().is_some_and(|step| step.parse::<usize>().is_ok()) {
        path = &path[1..];
    }
    if path.is_empty() {
        return vec![Vec::new()];
    }
    // An item that is itself a list has its objects one level down.
    vec![path.to_vec(), [&[PLAIN_ITEM_FIELD.to_owned()], path].concat()]
}

/// The fields that one action drops.
struct DroppedFields<'a> {
    resolver: &'a NameResolver<'a>,
    fields: Vec<FieldRef>,
}

impl DroppedFields<'_> {
    /// Returns `field` with the fields that it is a copy of.
    fn names(&self, field: &FieldRef) -> Vec<FieldRef> {
        let output = self.resolver.producer(&field.namespace).map(|(_, output)| output);
        field_names(output, field.clone())
    }

    /// Returns the dropped paths inside `field`, for the sake of its copy in `namespace`. An empty
    /// path stands for all of it.
    fn paths_inside(&self, field: &FieldRef, namespace: &str) -> Vec<Vec<String>> {
        let key = field.path.join(".");
        let mut paths = Vec::new();
        for dropped in &self.fields {
            // Dropping an item's `value` hides its whole list, but not the item's other fields.
            let is_own = dropped.namespace == namespace;
            let names = if is_own { vec![dropped.clone()] } else { self.names(dropped) };
            let of_field = names.iter().filter(|name| name.namespace == field.namespace);
            let inside = of_field.filter_map(|name| path_below(&key, &name.path));
            paths.extend(inside.map(<[_]>::to_vec));
        }
        paths
    }

    /// Whether the key by which `action` groups holds any part of a dropped field.
    fn hides_key_of(&self, action: &ActionConfig) -> bool {
        let mut to_visit = vec![action];
        let mut visited = HashSet::new();
        while let Some(action) = to_visit.pop() {
            if !visited.insert(&action.name.value) {
                continue;
            }
            for field in copied_fields(action) {
                if field.namespace == GROUP_NAMESPACE {
                    let own = self.resolver.for_action(&action.name.value);
                    to_visit.extend(own.and_then(|own| own.grouping_above()));
                    continue;
                }
                let producer = self.resolver.producer(&field.namespace).map(|(other, _)| other);
                to_visit
                    .extend(producer.filter(|other| matches!(other.work, WorkConfig::Route(_))));
                let is_hidden = |name| !self.paths_inside(name, &field.namespace).is_empty();
                if self.names(&field).iter().any(is_hidden) {
                    return true;
                }
            }
        }
        false
    }
}

/// Returns the fields whose values a group's key, or a router's `case`, repeats.
fn copied_fields(action: &ActionConfig) -> Vec<FieldRef> {
    let mut texts: Vec<_> = action.grouping.iter().flat_map(|grouping| &grouping.fields).collect();
    if let WorkConfig::Route(route) = &action.work {
        texts.push(&route.on);
    }
    texts.into_iter().map(|text| parse_reference(&text.value)).collect()
}
