//! A guard, with every field given its namespace.

use super::view::{NameResolver, ResolveResult};
use crate::config::{ActionConfig, BranchAlias, FlowGate, ReplyConfig, WorkConfig};
use crate::locator::TextLocator;
use crate::plan::{Guard, GuardCondition, OnExhausted, OnFalse, OnMismatch};
use agac_base::diagnostic::{Code, FindingSeverity, Findings, Span, SpannedText, quoted_list};
use agac_lang::expr::{DeclaredField, Expr, SyntaxError};

/// The errors, and the warnings, that one condition reports. Each quotes the condition's line.
const MAX_FINDINGS_PER_CONDITION: usize = 20;

pub(super) fn compile(view: &NameResolver, findings: &mut Findings) -> Option<Guard> {
    if let Some(gate) = &view.action.flow.gate {
        return self::compile_gate(view, gate, findings);
    }
    let written = view.action.guard.as_ref()?;
    let condition = match written.function.clone() {
        Some(function) => GuardCondition::Function {
            function,
            passthrough_on_error: written.passthrough_on_error,
        },
        None => GuardCondition::Expr(compile_expression(view, &written.condition, findings)?),
    };
    let text = written.condition.value.clone();
    Some(Guard { condition, is_inverted: false, text, on_false: written.on_false })
}

fn compile_gate(view: &NameResolver, gate: &FlowGate, findings: &mut Findings) -> Option<Guard> {
    let (condition, inverted) = match gate {
        FlowGate::Case { router, case } => {
            // The router's name is put in afterwards, since it may be a keyword such as `like`.
            let parsed = Expr::parse(&format!("router.case == \"{}\"", case.value));
            let fault = |error: SyntaxError| Code::Syntax.error_at(&case.span, error.message);
            let mut condition = findings.ok_or_report(parsed.map_err(fault))?;
            condition.fields_mut().into_iter().for_each(|field| field.path[0].clone_from(router));
            (condition, false)
        }
        FlowGate::NextRound { after } => (compile_until(view, after, findings)?, true),
    };
    let (text, on_false) = (condition.to_string(), OnFalse::SendElsewhere);
    Some(Guard {
        condition: GuardCondition::Expr(condition),
        is_inverted: inverted,
        text,
        on_false,
    })
}

/// The condition on which a record leaves its loop after the action `result`, if there is one.
pub(super) fn compile_until(
    view: &NameResolver,
    result: &str,
    findings: &mut Findings,
) -> Option<Expr> {
    let text = view.producer(result)?.0.flow.until.as_ref()?;
    compile_expression(&view.after_action(result)?, text, findings)
}

fn compile_expression(
    view: &NameResolver,
    text: &SpannedText,
    findings: &mut Findings,
) -> Option<Expr> {
    let parsed = Expr::parse(&text.value).map_err(|error| {
        Code::Syntax.error_at(&text.span_of(error.span), error.message).with_hint(error.hint)
    });
    let mut condition = findings.ok_or_report(parsed)?;
    let locator = TextLocator::new(text);
    let mut own = Findings::default();
    for field in condition.fields_mut() {
        let at = locator.locate(field.span.clone());
        if let Err(finding) = qualify_path(view, &mut field.path, &at, &mut own) {
            own.extend(finding);
        } else if let Some(namespace) = view.namespace(&field.path[0]).map(str::to_owned) {
            field.path[0] = namespace;
        }
    }
    for constant in condition.constant_comparisons(&|path| declared_field(view, path)) {
        let at = locator.locate(constant.field.span.clone());
        let finding = Code::ConstantComparison.error_at(&at, constant.message(&text.value));
        own.push(finding.with_hint(constant.hint).into_warning());
    }
    for severity in [FindingSeverity::Error, FindingSeverity::Warning] {
        let alike = own.as_slice().iter().filter(|finding| finding.severity == severity);
        findings.extend(alike.take(MAX_FINDINGS_PER_CONDITION).cloned());
    }
    Some(condition)
}

/// What every value at `path` is sure to meet.
fn declared_field<'a>(view: &NameResolver<'a>, path: &[String]) -> Option<DeclaredField<'a>> {
    let [name, field, inner @ ..] = path else { return None };
    let (producer, output) = view.producer(name)?;
    let is_sure = match producer.work {
        // A join hands on what one of the actions above it gave.
        WorkConfig::Pick => {
            view.after_action(name)?.ancestor_actions().all(|(it, _)| enforces_schema(it))
        }
        _ => enforces_schema(producer),
    };
    let field = output.field(field).filter(|_| is_sure)?;
    let outer = DeclaredField { schema: &field.schema, required: field.required };
    inner.iter().try_fold(outer, |DeclaredField { schema, .. }, key| {
        let mut listed = schema["required"].as_array().into_iter().flatten();
        let required = listed.any(|name| name == key);
        Some(DeclaredField { schema: schema.get("properties")?.get(key)?, required })
    })
}

/// False if a reply that breaks the schema may be kept, since a guard may be there to catch it.
fn enforces_schema(action: &ActionConfig) -> bool {
    let llm = match &action.work {
        WorkConfig::Llm(llm) => llm,
        work => {
            let is_flow =
                matches!(work, WorkConfig::Route(_) | WorkConfig::Pick | WorkConfig::Review(_));
            return action.is_well_formed && (is_flow || work.is_tool());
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
    action.is_well_formed && (reprompts || repairs || matches!(llm.reply, ReplyConfig::Text { .. }))
}

fn qualify_path(
    view: &NameResolver,
    path: &mut Vec<String>,
    at: &Span,
    findings: &mut Findings,
) -> ResolveResult<()> {
    let name = path[0].clone();
    if name == "seed" {
        let finding = Code::UnknownName.error_at(at, "a guard reads the record, not seed data");
        return Err(Some(finding.with_hint_text("write the value in the condition")));
    }
    if matches!(view.alias(&name), Some(BranchAlias::Feedback(_))) {
        let message = format!("a condition cannot read `{name}`, feedback that round 1 lacks");
        return Err(Some(
            Code::InvalidFlow
                .error_at(at, message)
                .with_hint_text("test an action of the same round"),
        ));
    }
    let mut owners = view.actions_declaring(&name);
    // An action may share its name with its own field, as in `sentiment == "good"`.
    let is_field = view.is_state_namespace(&name) && (path.len() == 1 || !owners.is_empty());
    if view.is_namespace(&name)
        && !is_field
        && (path.len() > 1 || owners.is_empty() || view.check_path(path, at).is_ok())
    {
        return view.check_path(path, at);
    }
    // Input rows declare nothing, so the scopes are the evidence of what they hold.
    let field = format!("source.{name}");
    let mut scopes = view.ancestor_actions().map(|(action, _)| action).chain([view.action]);
    if scopes.any(|action| {
        let observed = action.scope.observe.iter().map(|(text, _)| text);
        observed.chain(&action.scope.passthrough).any(|text| text.value == field)
    }) {
        owners.insert(0, "source");
    }
    let quote = format!("write `{field}` for a field of the input, or \"{name}\" for text");
    let owner = match owners[..] {
        [owner] => owner,
        [] if path.len() > 1 => return view.check_path(path, at),
        [] if view.action.dependencies.is_empty() => {
            let message = format!("`{name}` is taken to be a field of the input");
            findings
                .push(Code::AmbiguousField.error_at(at, message).with_hint(quote).into_warning());
            "source"
        }
        [] if view.has_uncertain_dependencies() => return Err(None),
        [] => {
            let message =
                format!("no action before `{}` declares `{name}`", view.action.base_name());
            return Err(Some(Code::UnknownField.error_at(at, message).with_hint(quote)));
        }
        _ => {
            let message = format!("`{name}` is a field of {}", quoted_list(owners.iter().copied()));
            let hint = format!("say which, as in `{}.{name}`", owners[0]);
            return Err(Some(Code::AmbiguousField.error_at(at, message).with_hint(hint)));
        }
    };
    path.insert(0, owner.to_owned());
    Ok(())
}
