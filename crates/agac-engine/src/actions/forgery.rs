//! Makes up an output that meets an action's schema and built-in rules, or that breaks a rule.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::context::ObservedContext;
use agac_lang::checks::{BuiltinCheck, CountBounds, ExpectRule, FieldSelector, RuleSeverity};
use agac_lang::schema::Schema;
use agac_llm::fake;
use agac_workflow::plan::{Action, ExpectedReply, RuleTest};

/// Rules that no keyword can state, such as `expression`, are met by drawing again.
const MAX_DRAWS: usize = 64;
/// The most words or items that a rule's bound adds to a value.
const MAX_ADDED_ITEMS: usize = 10_000;

pub(super) struct MockOutputBuilder<'a> {
    reply_format: &'a ExpectedReply,
    rules: Vec<(&'a ExpectRule, &'a BuiltinCheck)>,
    /// The fields that the action observes by name.
    echoed_fields: Vec<(&'a String, &'a Value)>,
}

impl<'a> MockOutputBuilder<'a> {
    /// `seen` holds the observed fields, by namespace.
    pub(super) fn new(
        action: &'a Action,
        wanted: &'a ExpectedReply,
        seen: &'a ObservedContext,
    ) -> Self {
        let rules = action.checks.expect.iter().flat_map(|expect| &expect.rules);
        let rules = rules.filter_map(|(rule, test)| match test {
            RuleTest::Builtin(test) => Some((rule, test)),
            _ => None,
        });
        let echoes = action.scope.observe.iter().filter_map(|reference| {
            let value = seen.field(reference)?;
            Some((reference.path.last()?, value))
        });
        Self { reply_format: wanted, rules: rules.collect(), echoed_fields: echoes.collect() }
    }

    fn schema(&self) -> Option<&Schema> {
        match self.reply_format {
            ExpectedReply::Json { schema } => schema.as_deref(),
            ExpectedReply::Text { .. } => None,
        }
    }

    /// The draw with the fewest faults. `pins` stay, whatever they break.
    pub(super) fn build_output(&self, pins: &Map<String, Value>, random: &mut Rng) -> Value {
        let (shape, mut best) = (self.constrained_schema(), (usize::MAX, Value::Null));
        for draw in 0..MAX_DRAWS {
            let mut output = fake::generate_value(&shape, random, draw >= MAX_DRAWS / 2);
            for (rule, test) in &self.rules {
                selected_values_mut(&rule.selector, &mut output)
                    .into_iter()
                    .for_each(|it| fit_text_to_rule(test, it));
            }
            if let Some(fields) = output.as_object_mut() {
                fields.extend(pins.clone());
            }
            let faults = self.violation_score(&output);
            if faults < best.0 {
                best = (faults, output);
            }
            if faults == 0 {
                break;
            }
        }
        // An id that a model is asked to repeat must come back, or the tools below cannot join on it.
        for (name, value) in self.echoed_fields.iter().filter(|_| self.schema().is_some()) {
            if best.1.get(name).is_some() && !pins.contains_key(*name) && !value.is_null() {
                let mut echoed = best.1.clone();
                echoed[name] = Value::clone(value);
                if self.violation_score(&echoed) <= best.0 {
                    best.1 = echoed;
                }
            }
        }
        best.1
    }

    /// The reply that a model would write for `output`. Text stands for itself.
    pub(super) fn reply_text(&self, mut output: Value) -> String {
        if let ExpectedReply::Text { field } = self.reply_format
            && let Some(text) = output.get_mut(field)
        {
            output = text.take();
        }
        if let Value::String(text) = output { text } else { output.to_string() }
    }

    /// Breaks each rule of these types, or with none, one that blocks. Returns how many it broke.
    pub(super) fn break_rules(
        &self,
        output: &mut Value,
        types: &[String],
        random: &mut Rng,
    ) -> u64 {
        let mut rules = self.rules.clone();
        rules.retain(|(rule, _)| match types {
            [] => rule.severity == RuleSeverity::Error,
            _ => types.contains(&rule.kind),
        });
        random.shuffle(&mut rules);
        let mut broken = 0;
        for (rule, test) in rules {
            if !output.is_object() || types.is_empty() && broken > 0 {
                break;
            }
            let mut variants = self.candidate_variants(output, rule, test, random);
            variants.retain(|variant| !satisfies_rule(rule, test, variant));
            // One that also breaks the schema would never come before the rule.
            if let Some(variant) = variants.into_iter().min_by_key(|it| self.schema_error_count(it))
            {
                (*output, broken) = (variant, broken + 1);
            }
        }
        broken
    }

    /// Outputs that differ from `output` where `rule` looks.
    fn candidate_variants(
        &self,
        output: &Value,
        rule: &ExpectRule,
        test: &BuiltinCheck,
        random: &mut Rng,
    ) -> Vec<Value> {
        let mut variants = Vec::new();
        let mut probe = output.clone();
        let old =
            selected_values_mut(&rule.selector, &mut probe).into_iter().next().map(Value::take);
        for new in old.map(|old| failing_candidates(test, &old, random)).unwrap_or_default() {
            let mut variant = output.clone();
            if let Some(target) =
                selected_values_mut(&rule.selector, &mut variant).into_iter().next()
            {
                *target = new;
            }
            variants.push(variant);
        }
        let plain = self.schema().map(Schema::json_schema).into_iter();
        let draws = plain.flat_map(|schema| std::iter::repeat_n(schema, MAX_DRAWS));
        variants.extend(draws.map(|schema| fake::generate_value(schema, random, false)));
        variants
    }

    fn schema_error_count(&self, output: &Value) -> usize {
        self.schema().map_or(0, |schema| schema.check(output).len())
    }

    fn violation_score(&self, output: &Value) -> usize {
        let unmet =
            self.rules.iter().filter(|(rule, test)| !satisfies_rule(rule, test, output)).count();
        self.schema_error_count(output) * (self.rules.len() + 1) + unmet
    }

    /// The schema, with the keywords that say what its rules say.
    fn constrained_schema(&self) -> Value {
        let mut shape = match (self.schema(), self.reply_format) {
            (Some(schema), _) => schema.json_schema().clone(),
            (_, ExpectedReply::Text { field }) => {
                json!({"properties": {field: {}}, "required": [field]})
            }
            _ => json!({"properties": {"reply": {}}, "required": ["reply"]}),
        };
        for (rule, test) in &self.rules {
            let (FieldSelector::Field(name) | FieldSelector::EachItem(name)) = &rule.selector
            else {
                continue;
            };
            let mut field = shape.get_mut("properties").and_then(|fields| fields.get_mut(name));
            if matches!(rule.selector, FieldSelector::EachItem(_)) {
                field = field.and_then(|field| field.get_mut("items"));
            }
            let Some(Value::Object(keywords)) = field else { continue };
            let mut set = |keyword: &str, value: Option<Value>| {
                keywords.extend(value.map(|value| (keyword.to_owned(), value)));
            };
            match test {
                BuiltinCheck::AcceptedValues(values) => set("enum", Some(values.clone().into())),
                BuiltinCheck::Matches { pattern, negate: false } => {
                    set("pattern", Some(pattern.source().into()));
                }
                BuiltinCheck::ItemCount(CountBounds { equals, min, max }) => {
                    set("minItems", equals.or(*min).map(Value::from));
                    set("maxItems", equals.or(*max).map(Value::from));
                }
                _ => {}
            }
        }
        shape
    }
}

fn satisfies_rule(rule: &ExpectRule, test: &BuiltinCheck, output: &Value) -> bool {
    let values = rule.selector.select(output);
    matches!(rule.skip_reason(output), Ok(Some(_)))
        || values.is_ok_and(|values| values.iter().all(|value| test.check(value).is_ok()))
}

/// The values that a rule tests, or that make up what it tests.
fn selected_values_mut<'v>(selector: &FieldSelector, output: &'v mut Value) -> Vec<&'v mut Value> {
    let is_named = |field: &String| match selector {
        FieldSelector::Record => true,
        FieldSelector::Field(name) | FieldSelector::EachItem(name) => name == field,
        FieldSelector::Fields(names) => names.contains(field),
    };
    let fields = output.as_object_mut().into_iter().flatten();
    let values = fields.filter(|(field, _)| is_named(field)).map(|(_, value)| value);
    match selector {
        FieldSelector::EachItem(_) => values.filter_map(Value::as_array_mut).flatten().collect(),
        _ => values.collect(),
    }
}

/// Gives text the words that a rule asks for.
fn fit_text_to_rule(test: &BuiltinCheck, value: &mut Value) {
    let Some(text) = value.as_str().filter(|_| test.check(value).is_err()) else { return };
    let mut words: Vec<_> = text.split_whitespace().collect();
    match test {
        BuiltinCheck::ContainsTerms { terms, least } => {
            words.extend(terms.iter().take(*least).map(String::as_str))
        }
        BuiltinCheck::WordCount(CountBounds { equals, min, max }) => {
            let count = words.len().max(min.unwrap_or(0)).min(max.unwrap_or(usize::MAX));
            words.resize(equals.unwrap_or(count).min(MAX_ADDED_ITEMS), "fake");
        }
        _ => return,
    }
    *value = words.join(" ").into();
}

/// Values that may fail `test` in place of `old`, those of its type first.
fn failing_candidates(test: &BuiltinCheck, old: &Value, random: &mut Rng) -> Vec<Value> {
    let past =
        |bounds: &CountBounds| (bounds.equals.or(bounds.max).unwrap_or(0) + 1).min(MAX_ADDED_ITEMS);
    let item = old.get(0).cloned().unwrap_or_default();
    let special: Option<Value> = match test {
        BuiltinCheck::Matches { pattern, negate: true } => {
            fake::generate_match(pattern.source(), 4, random).map(Value::from)
        }
        BuiltinCheck::NoPhrases { phrases, .. } => {
            phrases.first().map(|it| format!("fake {it}").into())
        }
        BuiltinCheck::WordCount(bounds) => Some(vec!["fake"; past(bounds)].join(" ").into()),
        BuiltinCheck::ItemCount(bounds) => Some(vec![item; past(bounds)].into()),
        BuiltinCheck::WordRatio { most } => {
            Some(json!(["fake", vec!["fake"; (*most as usize + 1).min(MAX_ADDED_ITEMS)].join(" ")]))
        }
        _ => None,
    };
    let usual = [json!("fake"), json!("?"), json!(""), json!([]), json!(-1), Value::Null];
    special.into_iter().chain(usual).collect()
}
