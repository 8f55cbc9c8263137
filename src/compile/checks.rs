//! An action's rules, checked against what it yields, with a model for each judge.

use serde_json::{Value, json};

use super::output::Output;
use super::view::View;
use super::{drops, model, scope};
use crate::checks::{Template, VERDICT_KEY};
use crate::config::{ExpectConfig, JudgeConfig, Project, TestConfig, WorkConfig};
use crate::diagnostic::{Code, Findings, Severity, Text, suggest};
use crate::field_path::is_within;
use crate::plan::{Checks, Expect, Function, Judge, Repair, Reply, Reprompt, Scope, Test};
use crate::vendors::{Model, RunMode};

/// A cap that suits the action's own replies must not cut off a judge's.
const JUDGE_TOKENS: u32 = 1024;

pub(super) struct Reader<'a> {
    pub(super) view: &'a View<'a>,
    pub(super) output: &'a Output,
    /// The action's own model.
    pub(super) own: Option<&'a Model>,
    /// Gains the fields that judges are shown.
    pub(super) scope: &'a mut Scope,
    pub(super) project: &'a Project,
    pub(super) check_keys: bool,
    pub(super) findings: &'a mut Findings,
}

impl Reader<'_> {
    pub(super) fn compile(mut self) -> Checks {
        let written = &self.view.action.checks;
        let expect = written.expect.as_ref().map(|expect| self.expect(expect));
        Checks { reprompt: written.reprompt.clone(), expect }
    }

    /// A rule is left out only after an error.
    fn expect(&mut self, written: &ExpectConfig) -> Expect {
        let mut rules = Vec::new();
        let mut enforced = Vec::new();
        for rule in &written.rules {
            let mut is_applicable = true;
            for name in &rule.reads {
                is_applicable &= self.check_field(name);
            }
            if written.fails_a_tool && is_applicable {
                enforced.push(rule.rule.id.clone());
            }
            let test = match &rule.test {
                TestConfig::Builtin(test) => Some(Test::Builtin(test.clone())),
                TestConfig::Function(function) => Some(Test::Function(function.clone())),
                TestConfig::Judge(judge) => {
                    self.judge(judge, written).map(Box::new).map(Test::Judge)
                }
            };
            rules.extend(test.map(|test| (rule.rule.clone(), test)));
        }
        let (suite, repair) = (written.suite.clone(), written.repair.clone());
        Expect { suite, rules, repair, enforced, judge_budget: written.judge_budget }
    }

    /// Returns whether the action may yield the field.
    fn check_field(&mut self, name: &Text) -> bool {
        let names = self.output.fields.iter().map(|field| field.name.as_str());
        let names: Vec<_> = names.filter(|name| *name != VERDICT_KEY).collect();
        let mut fields = self.output.fields.iter().filter(|field| field.name != VERDICT_KEY);
        if self.output.open || fields.any(|field| may_hold(&field.name, &field.schema, &name.value))
        {
            return true;
        }
        let (action, field) = (self.view.action, &name.value);
        let hint = match is_within(field, action.label()) {
            true => "name its output fields bare, with no namespace".into(),
            false => suggest(field, names, "add it to the schema"),
        };
        let message = format!("a rule reads `{field}`, which `{}` does not yield", action.label());
        let finding = Code::UnknownField.at(&name.span, message).hint(hint);
        // Rules in `defaults` are seldom written with tools in mind, and cost a tool nothing.
        let is_tool = action.work.is_tool();
        self.findings.push(if is_tool { finding.warning() } else { finding });
        false
    }

    fn judge(&mut self, judge: &JudgeConfig, expect: &ExpectConfig) -> Option<Judge> {
        let action = self.view.action;
        let mut context = Vec::new();
        for text in &judge.context {
            match scope::resolve(self.view, text, None, Severity::Error, self.findings) {
                Ok(references) if scope::is_any_dropped(self.scope, &references) => {
                    self.findings.push(drops::conflict(self.view, text, "a judge's `context`"));
                }
                Ok(references) => context.extend(references),
                Err(finding) => self.findings.extend(finding),
            }
        }
        for shown in &context {
            let Scope { observe, judge_only, .. } = &mut *self.scope;
            if !observe.iter().any(|own| own.covers(shown) && !judge_only.contains(own)) {
                scope::add(judge_only, shown.clone());
            }
            scope::add(observe, shown.clone());
        }

        let own = action.model.as_ref()?;
        let mut config = judge.model.as_ref().map_or_else(|| own.clone(), |name| own.named(name));
        config.params.stop.clear();
        config.params.max_tokens = config.params.max_tokens.map(|cap| cap.max(JUDGE_TOKENS));
        config.run_mode = match (&action.work, expect.batch_judges) {
            (WorkConfig::Llm(_), None) => own.run_mode,
            (WorkConfig::Llm(_), Some(true)) => RunMode::Batch,
            _ => RunMode::Online,
        };
        let reply = Reply::Text { field: String::new() };
        let (rule, votes) = (judge.rule.clone(), judge.votes);
        if own.vendor.is_none() && action.work.agent().is_some() {
            // It names no vendor, so its judges are on the assistant's model too.
            let mut model = Model { params: config.params, ..self.own?.clone() };
            if let Some(name) = &judge.model {
                (model.name, model.rates) = (name.clone(), own.prices.get(name).copied());
            }
            let model = model::vet(action, own, model, Some(&reply), false, self.findings);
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
fn may_hold(name: &str, schema: &Value, path: &str) -> bool {
    let Some(inner) = path.strip_prefix(name).and_then(|rest| rest.strip_prefix('.')) else {
        return is_within(name, path);
    };
    match (schema["type"].as_str(), schema["properties"].as_object()) {
        (Some("array"), _) => {
            let position = inner.split('.').next().unwrap_or_default();
            position.parse::<usize>().is_ok() && may_hold(position, &schema["items"], inner)
        }
        (Some("object") | None, Some(fields)) if schema["additionalProperties"] != true => {
            fields.iter().any(|(name, schema)| may_hold(name, schema, inner))
        }
        (kind, _) => matches!(kind, Some("object") | None),
    }
}

/// All of them that shapes a result. With no `..`, a new field forces a decision.
pub(super) fn definition(Checks { reprompt, expect }: &Checks) -> Value {
    let function = |function: &Function| function.digest.to_string();
    let reprompt = reprompt.as_ref().map(|reprompt| {
        let Reprompt {
            attempts,
            validation,
            on_mismatch,
            strict,
            on_exhausted,
            reflect,
            critique_from,
        } = reprompt;
        let validation = validation.as_ref().map(function);
        json!([attempts, validation, on_mismatch, strict, on_exhausted, reflect, critique_from])
    });
    let expect =
        expect.as_ref().map(|Expect { suite: _, rules, repair, enforced: _, judge_budget }| {
            let rules = rules.iter().map(|(rule, test)| {
                let test = match test {
                    Test::Builtin(_) => Value::Null,
                    Test::Function(check) => function(check).into(),
                    Test::Judge(judge) => judge.model.definition(),
                };
                json!([rule.id, rule.hash, test])
            });
            let repair = repair.as_ref().map(|repair| {
                let Repair { after_rule, after_structure, iterations, on_exhausted } = repair;
                let prompts =
                    [after_rule, after_structure].map(|t| t.as_ref().map(Template::source));
                json!([prompts, iterations, on_exhausted])
            });
            json!([rules.collect::<Value>(), repair, judge_budget])
        });
    json!([reprompt, expect])
}
