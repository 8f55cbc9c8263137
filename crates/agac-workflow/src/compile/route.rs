//! Compiles a router, the action that picks a case for each record by the value of one field. If
//! that field has a schema, the cases are checked against it.

use agac_base::diagnostic::{Code, Findings, quoted_list, unknown_name_hint};
use serde_json::Value;

use super::name_resolver::NameResolver;
use crate::config::RouteConfig;
use crate::plan::RouteAction;

pub(super) fn compile(
    resolver: &NameResolver,
    route: &RouteConfig,
    findings: &mut Findings,
) -> RouteAction {
    let field_path: Vec<_> = route.on.value.trim().split('.').map(str::to_owned).collect();
    match resolver.check_path(&field_path, &route.on.span) {
        Ok(()) => {
            if let Some(schema) = field_schema(resolver, &field_path) {
                check_cases(resolver, route, schema, findings);
            }
        }
        Err(finding) => findings.extend(finding),
    }
    let cases = route.cases.iter().map(|case| case.value.clone()).collect();
    RouteAction { field_path, cases, filters_unmatched: route.filters_unmatched }
}

/// Returns the schema of the field at `path`, if its action has one.
fn field_schema<'a>(resolver: &NameResolver<'a>, path: &[String]) -> Option<&'a Value> {
    let (_, output) = resolver.producer(path.first()?)?;
    output.schema_at(&path[1..])
}

/// Checks that the field is text and that its `enum` allows each case. Also reports `enum` values
/// that match no case, if their records would be silently filtered out.
fn check_cases(
    resolver: &NameResolver,
    route: &RouteConfig,
    schema: &Value,
    findings: &mut Findings,
) {
    let field_path = route.on.value.trim();
    let types = schema.get("type").map(|types| match types {
        Value::Array(types) => &types[..],
        one => std::slice::from_ref(one),
    });
    if types.is_some_and(|types| !types.iter().any(|name| name == "string")) {
        let message = format!("`{field_path}` is not text, and a route matches only text");
        let hint = "route on a string field, or use guards";
        findings.push(Code::InvalidFlow.error_at(&route.on.span, message).with_hint_text(hint));
        return;
    }
    let Some(values) = schema.get("enum").and_then(Value::as_array) else { return };
    let values: Vec<_> = values.iter().filter_map(Value::as_str).collect();
    let mut are_cases_valid = resolver.action.is_well_formed;
    for case in route.cases.iter().filter(|case| !values.contains(&case.value.as_str())) {
        let message = format!("the schema of `{field_path}` does not allow `{}`", case.value);
        let hint = unknown_name_hint(&case.value, values.iter().copied(), "add it to the `enum`");
        findings.push(Code::InvalidFlow.error_at(&case.span, message).with_hint(hint));
        are_cases_valid = false;
    }
    let has_case = |value: &&str| route.cases.iter().any(|case| case.value == *value);
    let unmatched: Vec<_> = values.into_iter().filter(|value| !has_case(value)).collect();
    if route.filters_unmatched && are_cases_valid && !unmatched.is_empty() {
        let message =
            format!("`{field_path}` may be {}, which no case takes", quoted_list(unmatched));
        let hint = "add a case, or let `default` name an action; a guard can filter such records";
        findings.push(Code::InvalidFlow.error_at(&route.on.span, message).with_hint_text(hint));
    }
}
