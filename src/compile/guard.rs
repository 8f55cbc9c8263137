//! A guard, with every field given its namespace.

use super::view::{Checked, View};
use crate::config::{ActionConfig, Alias, Gate, ReplyConfig, WorkConfig};
use crate::diagnostic::{Code, Findings, Severity, Span, Text, quoted};
use crate::expr::{Declared, Expr, SyntaxError};
use crate::locator::Locator;
use crate::plan::{Condition, Guard, OnExhausted, OnFalse, OnMismatch};

/// The errors, and the warnings, that one condition reports. Each quotes the condition's line.
const MOST_FINDINGS: usize = 20;

pub(super) fn compile(view: &View, findings: &mut Findings) -> Option<Guard> {
    if let Some(gate) = &view.action.place.gate {
        return self::gate(view, gate, findings);
    }
    let written = view.action.guard.as_ref()?;
    let condition = match written.function.clone() {
        Some(function) => {
            Condition::Function { function, passthrough_on_error: written.passthrough_on_error }
        }
        None => Condition::Expr(expression(view, &written.condition, findings)?),
    };
    let text = written.condition.value.clone();
    Some(Guard { condition, inverted: false, text, on_false: written.on_false })
}

fn gate(view: &View, gate: &Gate, findings: &mut Findings) -> Option<Guard> {
    let (condition, inverted) = match gate {
        Gate::Case { router, case } => {
            // The router's name is put in afterwards, since it may be a keyword such as `like`.
            let parsed = Expr::parse(&format!("router.case == \"{}\"", case.value));
            let fault = |error: SyntaxError| Code::Syntax.at(&case.span, error.message);
            let mut condition = findings.keep(parsed.map_err(fault))?;
            condition.fields_mut().into_iter().for_each(|field| field.path[0].clone_from(router));
            (condition, false)
        }
        Gate::Again { after } => (until(view, after, findings)?, true),
    };
    let (text, on_false) = (condition.to_string(), OnFalse::Elsewhere);
    Some(Guard { condition: Condition::Expr(condition), inverted, text, on_false })
}

/// The condition on which a record leaves its loop after the action `result`, if there is one.
pub(super) fn until(view: &View, result: &str, findings: &mut Findings) -> Option<Expr> {
    let text = view.producer(result)?.0.place.until.as_ref()?;
    expression(&view.after(result)?, text, findings)
}

fn expression(view: &View, text: &Text, findings: &mut Findings) -> Option<Expr> {
    let parsed = Expr::parse(&text.value)
        .map_err(|error| Code::Syntax.at(&text.locate(error.span), error.message).hint(error.hint));
    let mut condition = findings.keep(parsed)?;
    let locator = Locator::new(text);
    let mut own = Findings::default();
    for field in condition.fields_mut() {
        let at = locator.locate(field.span.clone());
        if let Err(finding) = qualify(view, &mut field.path, &at, &mut own) {
            own.extend(finding);
        } else if let Some(namespace) = view.namespace(&field.path[0]).map(str::to_owned) {
            field.path[0] = namespace;
        }
    }
    for constant in condition.constants(&|path| declared(view, path)) {
        let at = locator.locate(constant.field.span.clone());
        let finding = Code::ConstantComparison.at(&at, constant.message(&text.value));
        own.push(finding.hint(constant.hint).warning());
    }
    for severity in [Severity::Error, Severity::Warning] {
        let alike = own.all().iter().filter(|finding| finding.severity == severity);
        findings.extend(alike.take(MOST_FINDINGS).cloned());
    }
    Some(condition)
}

/// What every value at `path` is sure to meet.
fn declared<'a>(view: &View<'a>, path: &[String]) -> Option<Declared<'a>> {
    let [name, field, inner @ ..] = path else { return None };
    let (producer, output) = view.producer(name)?;
    let is_sure = match producer.work {
        // A join hands on what one of the actions above it gave.
        WorkConfig::Pick => view.after(name)?.upstream().all(|(it, _)| keeps_to_its_schema(it)),
        _ => keeps_to_its_schema(producer),
    };
    let field = output.field(field).filter(|_| is_sure)?;
    let outer = Declared { schema: &field.schema, required: field.required };
    inner.iter().try_fold(outer, |Declared { schema, .. }, key| {
        let mut listed = schema["required"].as_array().into_iter().flatten();
        let required = listed.any(|name| name == key);
        Some(Declared { schema: schema.get("properties")?.get(key)?, required })
    })
}

/// False if a reply that breaks the schema may be kept, since a guard may be there to catch it.
fn keeps_to_its_schema(action: &ActionConfig) -> bool {
    let llm = match &action.work {
        WorkConfig::Llm(llm) => llm,
        work => {
            let is_flow =
                matches!(work, WorkConfig::Route(_) | WorkConfig::Pick | WorkConfig::Review(_));
            return action.sound && (is_flow || work.is_tool());
        }
    };
    let reprompts =
        action.checks.reprompt.as_ref().is_some_and(|policy| match policy.on_mismatch {
            OnMismatch::Reject => true,
            OnMismatch::Reprompt | OnMismatch::RepromptIfValid => {
                policy.on_exhausted != Some(OnExhausted::ReturnLast)
            }
            OnMismatch::Warn => false,
        });
    let repair = action.checks.expect.as_ref().and_then(|expect| expect.repair.as_ref());
    let repairs = repair.is_some_and(|repair| repair.on_exhausted != OnExhausted::ReturnLast);
    action.sound && (reprompts || repairs || matches!(llm.reply, ReplyConfig::Text { .. }))
}

fn qualify(view: &View, path: &mut Vec<String>, at: &Span, findings: &mut Findings) -> Checked<()> {
    let name = path[0].clone();
    if name == "seed" {
        let finding = Code::UnknownName.at(at, "a guard reads the record, not seed data");
        return Err(Some(finding.fix("write the value in the condition")));
    }
    if matches!(view.alias(&name), Some(Alias::Feedback(_))) {
        let message = format!("a condition cannot read `{name}`, feedback that round 1 lacks");
        return Err(Some(
            Code::InvalidFlow.at(at, message).fix("test an action of the same round"),
        ));
    }
    let mut owners = view.owners(&name);
    // An action may share its name with its own field, as in `sentiment == "good"`.
    let is_field = view.is_state(&name) && (path.len() == 1 || !owners.is_empty());
    if view.is_namespace(&name)
        && !is_field
        && (path.len() > 1 || owners.is_empty() || view.path(path, at).is_ok())
    {
        return view.path(path, at);
    }
    // Input rows declare nothing, so the scopes are the evidence of what they hold.
    let field = format!("source.{name}");
    let mut scopes = view.upstream().map(|(action, _)| action).chain([view.action]);
    if scopes.any(|action| {
        let observed = action.scope.observe.iter().map(|(text, _)| text);
        observed.chain(&action.scope.passthrough).any(|text| text.value == field)
    }) {
        owners.insert(0, "source");
    }
    let quote = format!("write `{field}` for a field of the input, or \"{name}\" for text");
    let owner = match owners[..] {
        [owner] => owner,
        [] if path.len() > 1 => return view.path(path, at),
        [] if view.action.dependencies.is_empty() => {
            let message = format!("`{name}` is taken to be a field of the input");
            findings.push(Code::AmbiguousField.at(at, message).hint(quote).warning());
            "source"
        }
        [] if view.is_doubtful() => return Err(None),
        [] => {
            let message = format!("no action before `{}` declares `{name}`", view.action.label());
            return Err(Some(Code::UnknownField.at(at, message).hint(quote)));
        }
        _ => {
            let message = format!("`{name}` is a field of {}", quoted(owners.iter().copied()));
            let hint = format!("say which, as in `{}.{name}`", owners[0]);
            return Err(Some(Code::AmbiguousField.at(at, message).hint(hint)));
        }
    };
    path.insert(0, owner.to_owned());
    Ok(())
}
