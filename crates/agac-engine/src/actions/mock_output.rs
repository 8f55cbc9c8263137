//! Makes up an output for a sandbox run, which calls no real model. The output tries to meet the
//! action's schema and its built-in `expect` rules, or breaks a rule on purpose if the sandbox's
//! scenario asks for that.

use std::iter;

use agac_lang::checks::{BuiltinCheck, CountBounds, ExpectRule, FieldSelector, RuleSeverity};
use agac_lang::schema::Schema;
use agac_llm::fake;
use agac_workflow::plan::{Action, ExpectedReply, RuleTest};
use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::observed_context::ObservedContext;

/// How many random outputs are tried. Trying again is the only way to meet a rule that no keyword
/// of JSON Schema can state, such as `expression`.
const MAX_DRAWS: usize = 64;
/// The most words or items that a rule's bound adds to a value.
const MAX_ADDED_ITEMS: usize = 10_000;
/// The most repetitions beyond its minimum that a quantifier such as `+` gets, in text that is
/// generated to match a pattern.
const MAX_EXTRA_REPEATS: u32 = 4;

pub(super) struct MockOutputBuilder<'a> {
    reply_format: &'a ExpectedReply,
    /// The action's built-in rules. Functions and judges are not taken into account.
    rules: Vec<(&'a ExpectRule, &'a BuiltinCheck)>,
    /// The fields that the action observes by name. Each may be copied into the output's field of
    /// the same name.
    echoed_fields: Vec<(&'a String, &'a Value)>,
}

impl<'a> MockOutputBuilder<'a> {
    pub(super) fn new(
        action: &'a Action,
        reply_format: &'a ExpectedReply,
        observed: &'a ObservedContext,
    ) -> Self {
        let all_rules = action.checks.expect.iter().flat_map(|expect| &expect.rules);
        let rules = all_rules.filter_map(|(rule, test)| match test {
            RuleTest::Builtin(check) => Some((rule, check)),
            _ => None,
        });
        let echoed_fields = action.scope.observe.iter().filter_map(|reference| {
            let value = observed.field(reference)?;
            Some((reference.path.last()?, value))
        });
        Self { reply_format, rules: rules.collect(), echoed_fields: echoed_fields.collect() }
    }

    fn schema(&self) -> Option<&Schema> {
        match self.reply_format {
            ExpectedReply::Json { schema } => schema.as_deref(),
            ExpectedReply::Text { .. } => None,
        }
    }

    /// Draws random outputs, and returns the one with the fewest violations. The output always has
    /// `fixed_fields`, even if they violate the schema or a rule.
    pub(super) fn build_output(&self, fixed_fields: &Map<String, Value>, rng: &mut Rng) -> Value {
        let schema = self.constrained_schema();
        let mut best = Value::Null;
        let mut best_score = usize::MAX;
        for draw in 0..MAX_DRAWS {
            let may_omit_optional = draw >= MAX_DRAWS / 2;
            let mut output = fake::generate_value(&schema, rng, may_omit_optional);
            for (rule, check) in &self.rules {
                for value in selected_values_mut(&rule.selector, &mut output) {
                    fit_text_to_check(check, value);
                }
            }
            if let Some(fields) = output.as_object_mut() {
                fields.extend(fixed_fields.clone());
            }
            let score = self.violation_score(&output);
            if score < best_score {
                best = output;
                best_score = score;
            }
            if score == 0 {
                break;
            }
        }
        if self.schema().is_some() {
            self.echo_observed_fields(&mut best, best_score, fixed_fields);
        }
        best
    }

    /// Copies observed fields into the output's fields of the same name, where the violation score
    /// stays within `max_score`. An id that a model is asked to repeat must come back, or the tools
    /// below cannot join on it.
    fn echo_observed_fields(
        &self,
        output: &mut Value,
        max_score: usize,
        fixed_fields: &Map<String, Value>,
    ) {
        for &(name, value) in &self.echoed_fields {
            if output.get(name).is_none() || fixed_fields.contains_key(name) || value.is_null() {
                continue;
            }
            let mut echoed = output.clone();
            echoed[name] = value.clone();
            if self.violation_score(&echoed) <= max_score {
                *output = echoed;
            }
        }
    }

    /// Returns the reply that a model would write for `output`. A string is returned as it is.
    pub(super) fn reply_text(&self, mut output: Value) -> String {
        if let ExpectedReply::Text { field } = self.reply_format
            && let Some(text) = output.get_mut(field)
        {
            output = text.take();
        }
        if let Value::String(text) = output { text } else { output.to_string() }
    }

    /// Changes `output` to break each rule of these types, or one rule of severity `error` if no
    /// type is given. Returns how many rules it broke.
    pub(super) fn break_rules(
        &self,
        output: &mut Value,
        rule_types: &[String],
        rng: &mut Rng,
    ) -> u64 {
        let mut rules = self.rules.clone();
        rules.retain(|(rule, _)| match rule_types {
            [] => rule.severity == RuleSeverity::Error,
            _ => rule_types.contains(&rule.kind),
        });
        rng.shuffle(&mut rules);
        let mut broken_count = 0;
        for (rule, check) in rules {
            let has_broken_enough = rule_types.is_empty() && broken_count > 0;
            if has_broken_enough || !output.is_object() {
                break;
            }
            let mut variants = self.candidate_variants(output, rule, check, rng);
            variants.retain(|variant| !satisfies_rule(rule, check, variant));
            // A variant that also breaks the schema would be rejected before the rule is run.
            let best = variants.into_iter().min_by_key(|variant| self.schema_error_count(variant));
            if let Some(variant) = best {
                *output = variant;
                broken_count += 1;
            }
        }
        broken_count
    }

    /// Returns outputs that may break `rule`: copies of `output` in which the first value that the
    /// rule tests is replaced, followed by random outputs.
    fn candidate_variants(
        &self,
        output: &Value,
        rule: &ExpectRule,
        check: &BuiltinCheck,
        rng: &mut Rng,
    ) -> Vec<Value> {
        let mut variants = Vec::new();
        if let Some(tested) = first_selected_mut(&rule.selector, &mut output.clone()) {
            for replacement in failing_candidates(check, tested, rng) {
                let mut variant = output.clone();
                if let Some(target) = first_selected_mut(&rule.selector, &mut variant) {
                    *target = replacement;
                }
                variants.push(variant);
            }
        }
        if let Some(schema) = self.schema() {
            let may_omit_optional = false;
            let draw = || fake::generate_value(schema.json_schema(), rng, may_omit_optional);
            variants.extend(iter::repeat_with(draw).take(MAX_DRAWS));
        }
        variants
    }

    fn schema_error_count(&self, output: &Value) -> usize {
        self.schema().map_or(0, |schema| schema.check(output).len())
    }

    /// Scores an output, with 0 as the best. One schema error weighs more than all rules together.
    fn violation_score(&self, output: &Value) -> usize {
        let broken_rules =
            self.rules.iter().filter(|(rule, check)| !satisfies_rule(rule, check, output)).count();
        self.schema_error_count(output) * (self.rules.len() + 1) + broken_rules
    }

    /// Returns the action's JSON Schema, with keywords added for the rules that it can state.
    fn constrained_schema(&self) -> Value {
        let mut schema = match (self.schema(), self.reply_format) {
            (Some(schema), _) => schema.json_schema().clone(),
            (_, ExpectedReply::Text { field }) => {
                json!({"properties": {field: {}}, "required": [field]})
            }
            _ => json!({"properties": {"reply": {}}, "required": ["reply"]}),
        };
        for (rule, check) in &self.rules {
            if let Some(Value::Object(keywords)) = selected_schema_mut(&rule.selector, &mut schema)
            {
                add_keywords(keywords, check);
            }
        }
        schema
    }
}

/// Returns the part of `schema` for the values that `selector` picks, if there is one such part.
fn selected_schema_mut<'a>(
    selector: &FieldSelector,
    schema: &'a mut Value,
) -> Option<&'a mut Value> {
    let properties = schema.get_mut("properties")?;
    match selector {
        FieldSelector::Field(name) => properties.get_mut(name),
        FieldSelector::EachItem(name) => properties.get_mut(name)?.get_mut("items"),
        FieldSelector::Record | FieldSelector::Fields(_) => None,
    }
}

/// Adds the JSON Schema keywords that mean the same as `check`, if there are any.
fn add_keywords(keywords: &mut Map<String, Value>, check: &BuiltinCheck) {
    match check {
        BuiltinCheck::AcceptedValues(values) => {
            keywords.insert("enum".into(), values.clone().into());
        }
        BuiltinCheck::Matches { pattern, negate: false } => {
            keywords.insert("pattern".into(), pattern.source().into());
        }
        BuiltinCheck::ItemCount(CountBounds { equals, min, max }) => {
            if let Some(min) = equals.or(*min) {
                keywords.insert("minItems".into(), min.into());
            }
            if let Some(max) = equals.or(*max) {
                keywords.insert("maxItems".into(), max.into());
            }
        }
        _ => {}
    }
}

/// Whether `output` passes the rule, or the rule does not apply to it.
fn satisfies_rule(rule: &ExpectRule, check: &BuiltinCheck, output: &Value) -> bool {
    if matches!(rule.skip_reason(output), Ok(Some(_))) {
        return true;
    }
    let Ok(values) = rule.selector.select(output) else { return false };
    values.iter().all(|value| check.check(value).is_ok())
}

/// Returns the values in `output` that a rule tests, or that make up the object that it tests.
fn selected_values_mut<'a>(selector: &FieldSelector, output: &'a mut Value) -> Vec<&'a mut Value> {
    let is_selected = |field: &String| match selector {
        FieldSelector::Record => true,
        FieldSelector::Field(name) | FieldSelector::EachItem(name) => name == field,
        FieldSelector::Fields(names) => names.contains(field),
    };
    let Value::Object(fields) = output else { return Vec::new() };
    let values = fields.iter_mut().filter(|(field, _)| is_selected(field)).map(|(_, value)| value);
    match selector {
        FieldSelector::EachItem(_) => values.filter_map(Value::as_array_mut).flatten().collect(),
        _ => values.collect(),
    }
}

fn first_selected_mut<'a>(
    selector: &FieldSelector,
    output: &'a mut Value,
) -> Option<&'a mut Value> {
    selected_values_mut(selector, output).into_iter().next()
}

/// Adds or removes words, if `value` is text that lacks the terms or the length that `check` wants.
fn fit_text_to_check(check: &BuiltinCheck, value: &mut Value) {
    let Some(text) = value.as_str() else { return };
    if check.check(value).is_ok() {
        return;
    }
    let mut words: Vec<_> = text.split_whitespace().collect();
    match check {
        BuiltinCheck::ContainsTerms { terms, min_matches } => {
            words.extend(terms.iter().take(*min_matches).map(String::as_str));
        }
        BuiltinCheck::WordCount(CountBounds { equals, min, max }) => {
            let count = words.len().max(min.unwrap_or(0)).min(max.unwrap_or(usize::MAX));
            words.resize(equals.unwrap_or(count).min(MAX_ADDED_ITEMS), "fake");
        }
        _ => return,
    }
    *value = words.join(" ").into();
}

/// Returns values that may fail `check` in place of `current`. A value tailored to the check, if
/// there is one, comes before the generic ones.
fn failing_candidates(check: &BuiltinCheck, current: &Value, rng: &mut Rng) -> Vec<Value> {
    let one_too_many =
        |bounds: &CountBounds| (bounds.equals.or(bounds.max).unwrap_or(0) + 1).min(MAX_ADDED_ITEMS);
    let words = |count: usize| vec!["fake"; count].join(" ");
    let specific: Option<Value> = match check {
        BuiltinCheck::Matches { pattern, negate: true } => {
            fake::generate_match(pattern.source(), MAX_EXTRA_REPEATS, rng).map(Value::from)
        }
        BuiltinCheck::NoPhrases { phrases, .. } => {
            phrases.first().map(|phrase| format!("fake {phrase}").into())
        }
        BuiltinCheck::WordCount(bounds) => Some(words(one_too_many(bounds)).into()),
        BuiltinCheck::ItemCount(bounds) => {
            let item = current.get(0).cloned().unwrap_or_default();
            Some(vec![item; one_too_many(bounds)].into())
        }
        BuiltinCheck::WordRatio { max_ratio } => {
            Some(json!(["fake", words((*max_ratio as usize + 1).min(MAX_ADDED_ITEMS))]))
        }
        _ => None,
    };
    let general = [json!("fake"), json!("?"), json!(""), json!([]), json!(-1), Value::Null];
    specific.into_iter().chain(general).collect()
}
