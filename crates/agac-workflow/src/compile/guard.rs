//! Compiles an action's guard and a loop's `until`: parses the condition, and gives every field in
//! it its namespace. The first action of a route's case or of a loop's later round gets a generated
//! guard, called a gate.

use agac_base::diagnostic::{Code, FindingSeverity, Findings, Span, SpannedText, quoted_list};
use agac_lang::expr::{DeclaredField, Expr, SyntaxError};

use super::name_resolver::{NameResolver, ResolveResult};
use crate::config::{ActionConfig, BranchAlias, FlowGate, ReplyConfig, WorkConfig};
use crate::locator::TextLocator;
use crate::plan::{Guard, GuardCondition, OnExhausted, OnFalse, OnMismatch};

/// The maximum number of errors, and separately of warnings, reported for one condition. It is
/// limited because each finding quotes the condition's whole line.
const MAX_FINDINGS_PER_CONDITION: usize = 20;

pub(super) fn compile(resolver: &NameResolver, findings: &mut Findings) -> Option<Guard> {
    if let Some(gate) = &resolver.action.flow.gate {
        return compile_gate(resolver, gate, findings);
    }
    let config = resolver.action.guard.as_ref()?;
    let condition = match config.function.clone() {
        Some(function) => {
            GuardCondition::Function { function, passthrough_on_error: config.passthrough_on_error }
        }
        None => GuardCondition::Expr(compile_expression(resolver, &config.condition, findings)?),
    };
    let text = config.condition.value.clone();
    Some(Guard { condition, is_inverted: false, text, on_false: config.on_false })
}

fn compile_gate(
    resolver: &NameResolver,
    gate: &FlowGate,
    findings: &mut Findings,
) -> Option<Guard> {
    let (condition, is_inverted) = match gate {
        FlowGate::Case { router, case } => {
            // The router's name is put in afterwards, since it may be a keyword such as `like`.
            let parsed = Expr::parse(&format!("router.case == \"{}\"", case.value));
            let to_finding = |error: SyntaxError| Code::Syntax.error_at(&case.span, error.message);
            let mut condition = findings.ok_or_report(parsed.map_err(to_finding))?;
            for field in condition.fields_mut() {
                field.path[0].clone_from(router);
            }
            (condition, false)
        }
        FlowGate::NextRound { after } => (compile_until(resolver, after, findings)?, true),
    };
    let text = condition.to_string();
    Some(Guard {
        condition: GuardCondition::Expr(condition),
        is_inverted,
        text,
        on_false: OnFalse::SendElsewhere,
    })
}

/// Returns the condition on which a record leaves its loop after the action named `result`, or
/// `None` if that action ends no round of a loop.
pub(super) fn compile_until(
    resolver: &NameResolver,
    result: &str,
    findings: &mut Findings,
) -> Option<Expr> {
    let (action, _) = resolver.producer(result)?;
    let text = action.flow.until.as_ref()?;
    compile_expression(&resolver.after_action(result)?, text, findings)
}

fn compile_expression(
    resolver: &NameResolver,
    text: &SpannedText,
    findings: &mut Findings,
) -> Option<Expr> {
    let parsed = Expr::parse(&text.value).map_err(|error| {
        Code::Syntax.error_at(&text.span_of(error.span), error.message).with_hint(error.hint)
    });
    let mut condition = findings.ok_or_report(parsed)?;
    let locator = TextLocator::new(text);
    // Collected separately, so that their number can be limited.
    let mut condition_findings = Findings::default();
    for field in condition.fields_mut() {
        let span = locator.locate(field.span.clone());
        if let Err(finding) =
            qualify_path(resolver, &mut field.path, &span, &mut condition_findings)
        {
            condition_findings.extend(finding);
        } else if let Some(namespace) = resolver.namespace(&field.path[0]).map(str::to_owned) {
            field.path[0] = namespace;
        }
    }
    for constant in condition.constant_comparisons(&|path| declared_field(resolver, path)) {
        let span = locator.locate(constant.field.span.clone());
        let finding = Code::ConstantComparison.error_at(&span, constant.message(&text.value));
        condition_findings.push(finding.with_hint(constant.hint).into_warning());
    }
    for severity in [FindingSeverity::Error, FindingSeverity::Warning] {
        let of_severity =
            condition_findings.as_slice().iter().filter(|finding| finding.severity == severity);
        findings.extend(of_severity.take(MAX_FINDINGS_PER_CONDITION).cloned());
    }
    Some(condition)
}

/// Returns the schema that every value at `path` is sure to meet, if there is one.
fn declared_field<'a>(resolver: &NameResolver<'a>, path: &[String]) -> Option<DeclaredField<'a>> {
    let [name, field, inner @ ..] = path else { return None };
    let (producer, output) = resolver.producer(name)?;
    let is_enforced = match producer.work {
        // A join outputs what one of the actions above it produced.
        WorkConfig::Join => resolver
            .after_action(name)?
            .ancestor_actions()
            .all(|(action, _)| enforces_schema(action)),
        _ => enforces_schema(producer),
    };
    if !is_enforced {
        return None;
    }
    let field = output.field(field)?;
    let outer = DeclaredField { schema: &field.schema, required: field.required };
    inner.iter().try_fold(outer, |DeclaredField { schema, .. }, key| {
        let mut listed = schema["required"].as_array().into_iter().flatten();
        let required = listed.any(|name| name == key);
        Some(DeclaredField { schema: schema.get("properties")?.get(key)?, required })
    })
}

/// Whether every output of the action is sure to meet its schema. Otherwise a comparison that looks
/// constant may be there to catch a bad reply, and must not be warned about.
fn enforces_schema(action: &ActionConfig) -> bool {
    let llm = match &action.work {
        WorkConfig::Llm(llm) => llm,
        work => {
            let is_flow =
                matches!(work, WorkConfig::Route(_) | WorkConfig::Join | WorkConfig::Review(_));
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

/// Checks a path in a condition, and puts its namespace in front if it starts with a bare field.
fn qualify_path(
    resolver: &NameResolver,
    path: &mut Vec<String>,
    span: &Span,
    findings: &mut Findings,
) -> ResolveResult<()> {
    let name = path[0].clone();
    if name == "seed" {
        let finding = Code::UnknownName.error_at(span, "a guard reads the record, not seed data");
        return Err(Some(finding.with_hint_text("write the value in the condition")));
    }
    if matches!(resolver.alias(&name), Some(BranchAlias::Feedback(_))) {
        let message = format!("a condition cannot read `{name}`, feedback that round 1 lacks");
        return Err(Some(
            Code::InvalidFlow
                .error_at(span, message)
                .with_hint_text("test an action of the same round"),
        ));
    }
    let mut declaring_actions = resolver.actions_declaring(&name);
    // An action may share its name with its own field, as in `sentiment == "good"`.
    let is_field =
        resolver.is_optional_namespace(&name) && (path.len() == 1 || !declaring_actions.is_empty());
    if resolver.is_namespace(&name)
        && !is_field
        && (path.len() > 1
            || declaring_actions.is_empty()
            || resolver.check_path(path, span).is_ok())
    {
        return resolver.check_path(path, span);
    }
    if is_known_input_field(resolver, &name) {
        declaring_actions.insert(0, "source");
    }
    let hint = format!("write `source.{name}` for a field of the input, or \"{name}\" for text");
    let owner = match declaring_actions[..] {
        [owner] => owner,
        [] if path.len() > 1 => return resolver.check_path(path, span),
        [] if resolver.action.dependencies.is_empty() => {
            let message = format!("`{name}` is taken to be a field of the input");
            findings
                .push(Code::AmbiguousField.error_at(span, message).with_hint(hint).into_warning());
            "source"
        }
        [] if resolver.has_uncertain_dependencies() => return Err(None),
        [] => {
            let message =
                format!("no action before `{}` declares `{name}`", resolver.action.base_name());
            return Err(Some(Code::UnknownField.error_at(span, message).with_hint(hint)));
        }
        _ => {
            let message = format!(
                "`{name}` is a field of {}",
                quoted_list(declaring_actions.iter().copied())
            );
            let hint = format!("say which, as in `{}.{name}`", declaring_actions[0]);
            return Err(Some(Code::AmbiguousField.error_at(span, message).with_hint(hint)));
        }
    };
    path.insert(0, owner.to_owned());
    Ok(())
}

/// Whether the scope of this action, or of one above it, reads `source.{name}`. Input rows declare
/// nothing, so the scopes are the only evidence of what they contain.
fn is_known_input_field(resolver: &NameResolver, name: &str) -> bool {
    let field = format!("source.{name}");
    let mut actions =
        resolver.ancestor_actions().map(|(action, _)| action).chain([resolver.action]);
    actions.any(|action| {
        let observed = action.scope.observe.iter().map(|(text, _)| text);
        observed.chain(&action.scope.passthrough).any(|text| text.value == field)
    })
}
