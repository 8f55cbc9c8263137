//! A router, checked against the field that it reads.

use serde_json::Value;

use super::view::NameResolver;
use crate::config::RouteConfig;
use crate::plan::RouteAction;
use agac_base::diagnostic::{Code, Findings, quoted_list, unknown_name_hint};

pub(super) fn compile(
    view: &NameResolver,
    route: &RouteConfig,
    findings: &mut Findings,
) -> RouteAction {
    let on: Vec<_> = route.on.value.trim().split('.').map(str::to_owned).collect();
    match view.check_path(&on, &route.on.span) {
        Ok(()) => {
            field_schema(view, &on).into_iter().for_each(|s| check_cases(view, route, s, findings))
        }
        Err(finding) => findings.extend(finding),
    }
    let cases = route.cases.iter().map(|case| case.value.clone()).collect();
    RouteAction { field_path: on, cases, filters_unmatched: route.filters_unmatched }
}

/// The schema of the field at `path`, if its action has one.
fn field_schema<'a>(view: &NameResolver<'a>, path: &[String]) -> Option<&'a Value> {
    let [action, field, inner @ ..] = path else { return None };
    let schema = &view.producer(action)?.1.field(field)?.schema;
    inner.iter().try_fold(schema, |schema, key| schema.get("properties")?.get(key))
}

fn check_cases(view: &NameResolver, route: &RouteConfig, schema: &Value, findings: &mut Findings) {
    let on = route.on.value.trim();
    let types = schema.get("type").map(|types| match types {
        Value::Array(types) => &types[..],
        one => std::slice::from_ref(one),
    });
    if types.is_some_and(|types| !types.iter().any(|name| name == "string")) {
        let message = format!("`{on}` is not text, and a route matches only text");
        let hint = "route on a string field, or use guards";
        return findings
            .push(Code::InvalidFlow.error_at(&route.on.span, message).with_hint_text(hint));
    }
    let Some(values) = schema.get("enum").and_then(Value::as_array) else { return };
    let values: Vec<_> = values.iter().filter_map(Value::as_str).collect();
    let mut whole = view.action.is_well_formed;
    for case in route.cases.iter().filter(|case| !values.contains(&case.value.as_str())) {
        let message = format!("the schema of `{on}` does not allow `{}`", case.value);
        let hint = unknown_name_hint(&case.value, values.iter().copied(), "add it to the `enum`");
        findings.push(Code::InvalidFlow.error_at(&case.span, message).with_hint(hint));
        whole = false;
    }
    let has_case = |value: &&str| route.cases.iter().any(|case| case.value == *value);
    let lost: Vec<_> = values.into_iter().filter(|value| !has_case(value)).collect();
    if route.filters_unmatched && whole && !lost.is_empty() {
        let message = format!("`{on}` may be {}, which no case takes", quoted_list(lost));
        let hint = "add a case, or let `default` name an action; a guard can filter such records";
        findings.push(Code::InvalidFlow.error_at(&route.on.span, message).with_hint_text(hint));
    }
}
