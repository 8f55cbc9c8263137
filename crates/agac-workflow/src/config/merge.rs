//! Merges the layers of an action's settings. From lowest to highest precedence, they are the
//! project's `default_agent_config`, the workflow's `defaults` and the action's own keys.

use super::yaml_node::{YamlEntries, YamlEntry, YamlKind, YamlNode};

/// Merges the workflow's `defaults` over the project's `default_agent_config`.
pub(super) fn merge_defaults(project: &YamlNode, workflow: &YamlNode) -> YamlNode {
    let mut merged = YamlNode::empty_map(&workflow.span);
    if let Some(entries) = merged.entries_mut() {
        let project_format = project.entry("output_format");
        entries.extend(project_format.map(|entry| ("output_format".to_owned(), entry.clone())));
        let layers = [project.get("default_agent_config"), workflow.get("defaults")];
        for layer in layers.into_iter().flatten() {
            overlay(entries, layer);
        }
    }
    merged
}

/// Returns the fields that one layer drops, under `context_scope.drop` or `drops`.
pub(super) fn dropped_fields(layer: &YamlNode) -> Vec<YamlNode> {
    let lists =
        [layer.get("context_scope").and_then(|scope| scope.get("drop")), layer.get("drops")];
    lists.into_iter().flatten().flat_map(YamlNode::items).cloned().collect()
}

/// Adds a list of references to `drops`.
fn add_drops(entries: &mut YamlEntries, more: &YamlEntry) {
    let earlier = entries.get("drops").map_or(&[][..], |entry| entry.value.items());
    let kind = YamlKind::List([earlier, more.value.items()].concat());
    let value = YamlNode { kind, span: more.value.span.clone() };
    entries.insert("drops".to_owned(), YamlEntry { key_span: more.key_span.clone(), value });
}

/// Preserves the fields that `entries` and the overriding `layer` drop, before the layer replaces
/// the other keys. If `context_scope` is about to be replaced, its `drop` list moves to `drops`.
pub(super) fn preserve_drops(entries: &mut YamlEntries, layer: &YamlNode) {
    let is_replaced = layer.entries().any(|(name, _)| name == "context_scope");
    if is_replaced
        && let Some(scope) = entries.get("context_scope")
        && let Some(list) = scope.value.entry("drop").cloned()
    {
        add_drops(entries, &list);
    }
    if let Some(list) = layer.entry("drops") {
        add_drops(entries, list);
    }
}

/// Applies a block of defaults over `entries`. `agent` is merged key by key, dropped fields
/// accumulate, and other keys are replaced whole.
pub(super) fn overlay(entries: &mut YamlEntries, layer: &YamlNode) {
    preserve_drops(entries, layer);
    for (name, entry) in layer.non_null_entries().filter(|(name, _)| *name != "drops") {
        let mut entry = entry.clone();
        if name == "agent"
            && let Some(weaker) = entries.get(name)
        {
            inherit_agent(&weaker.value, &mut entry.value);
        }
        entries.insert(name.to_owned(), entry);
    }
}

/// Adds to an `agent` block the inherited keys that it does not set.
fn inherit_agent(inherited: &YamlNode, own: &mut YamlNode) {
    let Some(own) = own.entries_mut() else { return };
    own.retain(|_, entry| !entry.value.is_null());
    for (name, entry) in inherited.non_null_entries() {
        own.entry(name.to_owned()).or_insert_with(|| entry.clone());
    }
}

/// Merges an action over its defaults. `context_scope`, `drops`, `expect` and `agent` are combined
/// with the inherited ones; other keys replace them whole.
pub(super) fn merge_action(defaults: &YamlNode, action: &YamlNode) -> YamlNode {
    let mut merged = action.clone();
    let Some(entries) = merged.entries_mut() else { return merged };
    for (name, entry) in defaults.non_null_entries().filter(|(name, _)| *name != "data_source") {
        if action.get(name).is_none() {
            entries.insert(name.to_owned(), entry.clone());
        }
    }
    if let Some(inherited) = defaults.entry("drops")
        && action.get("drops").is_some()
    {
        add_drops(entries, inherited);
    }
    if let Some(scope) = entries.get_mut("context_scope").filter(|scope| scope.value.is_map()) {
        let layers = [defaults, action].map(|layer| layer.get("context_scope"));
        scope.value = merge_scopes(layers.into_iter().flatten(), &scope.value);
    }
    if let Some(inherited) = defaults.get("expect")
        && let Some(own) = entries.get_mut("expect").and_then(|own| own.value.entries_mut())
    {
        inherit_expect(inherited, own);
    }
    if let Some(inherited) = defaults.get("agent")
        && let Some(own) = entries.get_mut("agent")
    {
        inherit_agent(inherited, &mut own.value);
    }
    merged
}

/// Adds to an `expect` block the inherited keys that it does not set.
fn inherit_expect(inherited: &YamlNode, own: &mut YamlEntries) {
    own.retain(|_, entry| !entry.value.is_null());
    // The two ways to name rules stand for one setting.
    let is_rules = |name: &str| matches!(name, "expectations" | "suite");
    let has_rules = own.keys().any(|name| is_rules(name));
    for (name, entry) in
        inherited.non_null_entries().filter(|(name, _)| !(has_rules && is_rules(name)))
    {
        own.entry(name.to_owned()).or_insert_with(|| entry.clone());
    }
}

/// Combines `context_scope` blocks, weakest first: lists are concatenated and maps are merged by
/// key. The result has the span of `original`.
fn merge_scopes<'a>(layers: impl Iterator<Item = &'a YamlNode>, original: &YamlNode) -> YamlNode {
    let mut joined = YamlEntries::new();
    for (name, entry) in layers.flat_map(YamlNode::non_null_entries) {
        let name = if name == "seed_path" { "seed" } else { name };
        let Some(YamlEntry { value: earlier, .. }) = joined.get_mut(name) else {
            joined.insert(name.to_owned(), entry.clone());
            continue;
        };
        match (&mut earlier.kind, &entry.value.kind) {
            (YamlKind::Map(earlier), YamlKind::Map(later)) => earlier.extend(later.clone()),
            (YamlKind::Map(_), _) | (_, YamlKind::Map(_)) => *earlier = entry.value.clone(),
            _ => earlier.kind = YamlKind::List([earlier.items(), entry.value.items()].concat()),
        }
    }
    YamlNode { kind: YamlKind::Map(joined), span: original.span.clone() }
}
