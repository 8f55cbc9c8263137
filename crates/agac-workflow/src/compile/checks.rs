//! An action's rules, checked against what it yields, with a model for each judge.

use serde_json::{Value, json};

use super::output::DeclaredOutput;
use super::view::NameResolver;
use super::{drops, model, scope};
use crate::config::{ExpectConfig, JudgeConfig, Project, RuleTestConfig, WorkConfig};
use crate::plan::{
    Checks, ContextScope, Expectations, ExpectedReply, Judge, PythonFunction, RepairPolicy,
    RepromptPolicy, RuleTest,
};
use agac_base::diagnostic::{Code, FindingSeverity, Findings, SpannedText, unknown_name_hint};
use agac_base::field_path::is_within;
use agac_lang::checks::{RepairTemplate, VERDICT_KEY};
use agac_llm::{Model, RunMode};

/// A cap that suits the action's own replies must not cut off a judge's.
const MIN_JUDGE_OUTPUT_TOKENS: u32 = 1024;

pub(super) struct ChecksCompiler<'a> {
    pub(super) view: &'a NameResolver<'a>,
    pub(super) output: &'a DeclaredOutput,
    /// The action's own model.
    pub(super) action_model: Option<&'a Model>,
    /// Gains the fields that judges are shown.
    pub(super) scope: &'a mut ContextScope,
    pub(super) project: &'a Project,
    pub(super) check_keys: bool,
    pub(super) findings: &'a mut Findings,
}

impl ChecksCompiler<'_> {
    pub(super) fn compile(mut self) -> Checks {
        let written = &self.view.action.checks;
        let expect = written.expect.as_ref().map(|expect| self.compile_expect(expect));
        Checks { reprompt: written.reprompt.clone(), expect }
    }

    /// A rule is left out only after an error.
    fn compile_expect(&mut self, written: &ExpectConfig) -> Expectations {
        let mut rules = Vec::new();
        let mut enforced = Vec::new();
        for rule in &written.rules {
            let mut is_applicable = true;
            for name in &rule.referenced_fields {
                is_applicable &= self.check_field(name);
            }
            if written.fails_tool_record && is_applicable {
                enforced.push(rule.rule.id.clone());
            }
            let test = match &rule.test {
                RuleTestConfig::Builtin(test) => Some(RuleTest::Builtin(test.clone())),
                RuleTestConfig::Function(function) => Some(RuleTest::Function(function.clone())),
                RuleTestConfig::Judge(judge) => {
                    self.compile_judge(judge, written).map(Box::new).map(RuleTest::Judge)
                }
            };
            rules.extend(test.map(|test| (rule.rule.clone(), test)));
        }
        let (suite, repair) = (written.suite.clone(), written.repair.clone());
        Expectations {
            suite,
            rules,
            repair,
            enforced_rule_ids: enforced,
            judge_budget: written.judge_budget,
        }
    }

    /// Returns whether the action may yield the field.
    fn check_field(&mut self, name: &SpannedText) -> bool {
        let names = self.output.fields.iter().map(|field| field.name.as_str());
        let names: Vec<_> = names.filter(|name| *name != VERDICT_KEY).collect();
        let mut fields = self.output.fields.iter().filter(|field| field.name != VERDICT_KEY);
        if self.output.allows_extra_fields
            || fields.any(|field| may_contain_path(&field.name, &field.schema, &name.value))
        {
            return true;
        }
        let (action, field) = (self.view.action, &name.value);
        let hint = match is_within(field, action.base_name()) {
            true => "name its output fields bare, with no namespace".into(),
            false => unknown_name_hint(field, names, "add it to the schema"),
        };
        let message =
            format!("a rule reads `{field}`, which `{}` does not yield", action.base_name());
        let finding = Code::UnknownField.error_at(&name.span, message).with_hint(hint);
        // Rules in `defaults` are seldom written with tools in mind, and cost a tool nothing.
        let is_tool = action.work.is_tool();
        self.findings.push(if is_tool { finding.into_warning() } else { finding });
        false
    }

    fn compile_judge(&mut self, judge: &JudgeConfig, expect: &ExpectConfig) -> Option<Judge> {
        let action = self.view.action;
        let mut context = Vec::new();
        for text in &judge.context {
            match scope::resolve_reference(
                self.view,
                text,
                None,
                FindingSeverity::Error,
                self.findings,
            ) {
                Ok(references) if scope::is_any_dropped(self.scope, &references) => {
                    self.findings.push(drops::dropped_but_read_error(
                        self.view,
                        text,
                        "a judge's `context`",
                    ));
                }
                Ok(references) => context.extend(references),
                Err(finding) => self.findings.extend(finding),
            }
        }
        for shown in &context {
            let ContextScope { observe, judge_only, .. } = &mut *self.scope;
            if !observe.iter().any(|own| own.covers(shown) && !judge_only.contains(own)) {
                scope::add_reference(judge_only, shown.clone());
            }
            scope::add_reference(observe, shown.clone());
        }

        let own = action.model.as_ref()?;
        let mut config =
            judge.model.as_ref().map_or_else(|| own.clone(), |name| own.with_model_name(name));
        config.params.stop.clear();
        config.params.max_tokens =
            config.params.max_tokens.map(|cap| cap.max(MIN_JUDGE_OUTPUT_TOKENS));
        config.run_mode = match (&action.work, expect.batch_judges) {
            (WorkConfig::Llm(_), None) => own.run_mode,
            (WorkConfig::Llm(_), Some(true)) => RunMode::Batch,
            _ => RunMode::Online,
        };
        let reply = ExpectedReply::Text { field: String::new() };
        let (rule, votes) = (judge.rule.clone(), judge.votes);
        if own.vendor.is_none() && action.work.agent().is_some() {
            // It names no vendor, so its judges are on the assistant's model too.
            let mut model = Model { params: config.params, ..self.action_model?.clone() };
            if let Some(name) = &judge.model {
                (model.name, model.rates) = (name.clone(), own.prices.get(name).copied());
            }
            let model =
                model::validate_model(action, own, model, Some(&reply), false, self.findings);
            return Some(Judge { model, rule, votes, context });
        }
        let model = model::resolve(
            action,
            &config,
            Some(&reply),
            self.project,
            self.check_keys,
            self.findings,
        )?;
        Some(Judge { model, rule, votes, context })
    }
}

/// Whether the field `name`, with this schema, may hold a value at the written `path`.
fn may_contain_path(name: &str, schema: &Value, path: &str) -> bool {
    let Some(inner) = path.strip_prefix(name).and_then(|rest| rest.strip_prefix('.')) else {
        return is_within(name, path);
    };
    match (schema["type"].as_str(), schema["properties"].as_object()) {
        (Some("array"), _) => {
            let position = inner.split('.').next().unwrap_or_default();
            position.parse::<usize>().is_ok() && may_contain_path(position, &schema["items"], inner)
        }
        (Some("object") | None, Some(fields)) if schema["additionalProperties"] != true => {
            fields.iter().any(|(name, schema)| may_contain_path(name, schema, inner))
        }
        (kind, _) => matches!(kind, Some("object") | None),
    }
}

/// All of them that shapes a result. With no `..`, a new field forces a decision.
pub(super) fn checks_definition(Checks { reprompt, expect }: &Checks) -> Value {
    let function = |function: &PythonFunction| function.digest.to_string();
    let reprompt = reprompt.as_ref().map(|reprompt| {
        let RepromptPolicy {
            max_attempts: attempts,
            validation,
            on_mismatch,
            strict,
            on_exhausted,
            reflect,
            critique_from_attempt: critique_from,
        } = reprompt;
        let validation = validation.as_ref().map(function);
        json!([attempts, validation, on_mismatch, strict, on_exhausted, reflect, critique_from])
    });
    let expect = expect.as_ref().map(
        |Expectations { suite: _, rules, repair, enforced_rule_ids: _, judge_budget }| {
            let rules = rules.iter().map(|(rule, test)| {
                let test = match test {
                    RuleTest::Builtin(_) => Value::Null,
                    RuleTest::Function(check) => function(check).into(),
                    RuleTest::Judge(judge) => judge.model.definition(),
                };
                json!([rule.id, rule.hash, test])
            });
            let repair = repair.as_ref().map(|repair| {
                let RepairPolicy {
                    rule_failure_prompt: after_rule,
                    structure_failure_prompt: after_structure,
                    max_iterations: iterations,
                    on_exhausted,
                } = repair;
                let prompts =
                    [after_rule, after_structure].map(|t| t.as_ref().map(RepairTemplate::source));
                json!([prompts, iterations, on_exhausted])
            });
            json!([rules.collect::<Value>(), repair, judge_budget])
        },
    );
    json!([reprompt, expect])
}
