//! Flattens a record's observed fields, which are grouped by namespace (`source` or an action's
//! name), into one object. File tools receive each record in this form, and reviews show it.

use std::collections::HashSet;

use agac_lang::schema::Schema;
use agac_workflow::plan::ContextScope;
use indexmap::IndexMap;
use serde_json::Value;

use super::observed_context::{ObservedContext, ObservedFields, fields_to_object};

const RESERVED_NAMESPACES: [&str; 4] = ["source", "seed", "version", "workflow"];

/// Returns one record's observed fields as a flat object.
pub(super) fn flatten_context(scope: &ContextScope, context: ObservedContext) -> Value {
    fields_to_object(&FlatItemKeys::new(scope).flatten(context))
}

/// Chooses the keys of flat items. A key is the field's bare name, or `namespace.field` where the
/// bare name could be ambiguous.
pub(super) struct FlatItemKeys<'a> {
    scope: &'a ContextScope,
    /// The namespaces that are observed whole, whose field names are not known in advance.
    wildcard_namespaces: HashSet<&'a str>,
    aliases: IndexMap<String, String>,
    /// The bare name of each qualified key.
    bare_names: IndexMap<String, String>,
}

impl<'a> FlatItemKeys<'a> {
    pub(super) fn new(scope: &'a ContextScope) -> Self {
        let wildcard_namespaces = scope
            .observe
            .iter()
            .filter(|reference| reference.path.is_empty())
            .map(|reference| reference.namespace.as_str())
            .collect();
        Self { scope, wildcard_namespaces, aliases: IndexMap::new(), bare_names: IndexMap::new() }
    }

    /// Maps each field's other name, bare or qualified, to the name that is used as its key, so
    /// that a tool can read the field by either name.
    pub(super) fn aliases(&self) -> &IndexMap<String, String> {
        &self.aliases
    }

    pub(super) fn flatten(&mut self, context: ObservedContext) -> ObservedFields {
        let mut item = ObservedFields::new();
        for (namespace, fields) in context.0 {
            for (field, value) in fields {
                let qualified = format!("{namespace}.{field}");
                if self.is_ambiguous(&namespace, &field) {
                    self.aliases.insert(field.clone(), qualified.clone());
                    self.bare_names.insert(qualified.clone(), field);
                    item.insert(qualified, value);
                } else {
                    self.aliases.insert(qualified, field.clone());
                    item.insert(field, value);
                }
            }
        }
        item
    }

    /// Whether the bare name `field` could also mean a namespace, or another namespace's field.
    fn is_ambiguous(&self, namespace: &str, field: &str) -> bool {
        let observed = &self.scope.observe;
        let is_observed_twice = || {
            let mut others = observed.iter().filter(|other| other.namespace != namespace);
            !self.wildcard_namespaces.contains(namespace)
                && others.any(|other| other.path.join(".") == field)
        };
        self.wildcard_namespaces.iter().any(|other| *other != namespace)
            || RESERVED_NAMESPACES.contains(&field)
            || observed.iter().any(|reference| reference.namespace == field)
            || is_observed_twice()
    }

    /// Renames the qualified keys in a row that a tool returned, where `schema` knows only the bare
    /// name. This lets a tool return its items as it got them.
    pub(super) fn restore_bare_names(&self, schema: &Schema, row: &mut Value) {
        let Value::Object(fields) = row else { return };
        let is_declared = |name: &str| schema.fields().iter().any(|field| field.name == name);
        // Of two fields with the same bare name, the later one wins, so start from the last.
        for (qualified, bare) in self.bare_names.iter().rev() {
            if is_declared(bare)
                && !is_declared(qualified)
                && let Some(value) = fields.shift_remove(qualified)
            {
                fields.entry(bare).or_insert(value);
            }
        }
    }
}
