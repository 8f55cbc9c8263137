//! Makes up an output that meets an action's schema and built-in rules, or that breaks a rule.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::context::Context;
use crate::checks::{Bounds, Builtin, Rule, Selector, Severity};
use crate::plan::{Action, Reply, Test};
use crate::schema::Schema;
use crate::vendors::fake;

/// Rules that no keyword can state, such as `expression`, are met by drawing again.
const DRAWS: usize = 64;
/// The most words or items that a rule's bound adds to a value.
const MOST_ADDED: usize = 10_000;

pub(super) struct Forger<'a> {
    wanted: &'a Reply,
    rules: Vec<(&'a Rule, &'a Builtin)>,
    /// The fields that the action observes by name.
    echoes: Vec<(&'a String, &'a Value)>,
}

impl<'a> Forger<'a> {
    /// `seen` holds the observed fields, by namespace.
    pub(super) fn new(action: &'a Action, wanted: &'a Reply, seen: &'a Context) -> Self {
        let rules = action.checks.expect.iter().flat_map(|expect| &expect.rules);
        let rules = rules.filter_map(|(rule, test)| match test {
            Test::Builtin(test) => Some((rule, test)),
            _ => None,
        });
        let echoes = action.scope.observe.iter().filter_map(|reference| {
            let value = seen.field(reference)?;
            Some((reference.path.last()?, value))
        });
        Self { wanted, rules: rules.collect(), echoes: echoes.collect() }
    }

    fn schema(&self) -> Option<&Schema> {
        match self.wanted {
            Reply::Json { schema } => schema.as_deref(),
            Reply::Text { .. } => None,
        }
    }

    /// The draw with the fewest faults. `pins` stay, whatever they break.
    pub(super) fn forge(&self, pins: &Map<String, Value>, random: &mut Rng) -> Value {
        let (shape, mut best) = (self.shape(), (usize::MAX, Value::Null));
        for draw in 0..DRAWS {
            let mut output = fake::draw(&shape, random, draw >= DRAWS / 2);
            for (rule, test) in &self.rules {
                targets(&rule.selector, &mut output).into_iter().for_each(|it| reword(test, it));
            }
            if let Some(fields) = output.as_object_mut() {
                fields.extend(pins.clone());
            }
            let faults = self.faults(&output);
            if faults < best.0 {
                best = (faults, output);
            }
            if faults == 0 {
                break;
            }
        }
        // An id that a model is asked to repeat must come back, or the tools below cannot join on it.
        for (name, value) in self.echoes.iter().filter(|_| self.schema().is_some()) {
            if best.1.get(name).is_some() && !pins.contains_key(*name) && !value.is_null() {
                let mut echoed = best.1.clone();
                echoed[name] = Value::clone(value);
                if self.faults(&echoed) <= best.0 {
                    best.1 = echoed;
                }
            }
        }
        best.1
    }

    /// The reply that a model would write for `output`. Text stands for itself.
    pub(super) fn text(&self, mut output: Value) -> String {
        if let Reply::Text { field } = self.wanted
            && let Some(text) = output.get_mut(field)
        {
            output = text.take();
        }
        if let Value::String(text) = output { text } else { output.to_string() }
    }

    /// Breaks each rule of these types, or with none, one that blocks. Returns how many it broke.
    pub(super) fn spoil(&self, output: &mut Value, types: &[String], random: &mut Rng) -> u64 {
        let mut rules = self.rules.clone();
        rules.retain(|(rule, _)| match types {
            [] => rule.severity == Severity::Error,
            _ => types.contains(&rule.kind),
        });
        random.shuffle(&mut rules);
        let mut broken = 0;
        for (rule, test) in rules {
            if !output.is_object() || types.is_empty() && broken > 0 {
                break;
            }
            let mut variants = self.variants(output, rule, test, random);
            variants.retain(|variant| !meets(rule, test, variant));
            // One that also breaks the schema would never come before the rule.
            if let Some(variant) = variants.into_iter().min_by_key(|it| self.mismatches(it)) {
                (*output, broken) = (variant, broken + 1);
            }
        }
        broken
    }

    /// Outputs that differ from `output` where `rule` looks.
    fn variants(
        &self,
        output: &Value,
        rule: &Rule,
        test: &Builtin,
        random: &mut Rng,
    ) -> Vec<Value> {
        let mut variants = Vec::new();
        let mut probe = output.clone();
        let old = targets(&rule.selector, &mut probe).into_iter().next().map(Value::take);
        for new in old.map(|old| misfits(test, &old, random)).unwrap_or_default() {
            let mut variant = output.clone();
            if let Some(target) = targets(&rule.selector, &mut variant).into_iter().next() {
                *target = new;
            }
            variants.push(variant);
        }
        let plain = self.schema().map(Schema::whole).into_iter();
        let draws = plain.flat_map(|schema| std::iter::repeat_n(schema, DRAWS));
        variants.extend(draws.map(|schema| fake::draw(schema, random, false)));
        variants
    }

    fn mismatches(&self, output: &Value) -> usize {
        self.schema().map_or(0, |schema| schema.check(output).len())
    }

    fn faults(&self, output: &Value) -> usize {
        let unmet = self.rules.iter().filter(|(rule, test)| !meets(rule, test, output)).count();
        self.mismatches(output) * (self.rules.len() + 1) + unmet
    }

    /// The schema, with the keywords that say what its rules say.
    fn shape(&self) -> Value {
        let mut shape = match (self.schema(), self.wanted) {
            (Some(schema), _) => schema.whole().clone(),
            (_, Reply::Text { field }) => json!({"properties": {field: {}}, "required": [field]}),
            _ => json!({"properties": {"reply": {}}, "required": ["reply"]}),
        };
        for (rule, test) in &self.rules {
            let (Selector::Field(name) | Selector::Each(name)) = &rule.selector else { continue };
            let mut field = shape.get_mut("properties").and_then(|fields| fields.get_mut(name));
            if matches!(rule.selector, Selector::Each(_)) {
                field = field.and_then(|field| field.get_mut("items"));
            }
            let Some(Value::Object(keywords)) = field else { continue };
            let mut set = |keyword: &str, value: Option<Value>| {
                keywords.extend(value.map(|value| (keyword.to_owned(), value)));
            };
            match test {
                Builtin::Accepted(values) => set("enum", Some(values.clone().into())),
                Builtin::Matches { pattern, negate: false } => {
                    set("pattern", Some(pattern.source().into()));
                }
                Builtin::ItemCount(Bounds { equals, min, max }) => {
                    set("minItems", equals.or(*min).map(Value::from));
                    set("maxItems", equals.or(*max).map(Value::from));
                }
                _ => {}
            }
        }
        shape
    }
}

fn meets(rule: &Rule, test: &Builtin, output: &Value) -> bool {
    let values = rule.selector.select(output);
    matches!(rule.waiver(output), Ok(Some(_)))
        || values.is_ok_and(|values| values.iter().all(|value| test.check(value).is_ok()))
}

/// The values that a rule tests, or that make up what it tests.
fn targets<'v>(selector: &Selector, output: &'v mut Value) -> Vec<&'v mut Value> {
    let is_named = |field: &String| match selector {
        Selector::Record => true,
        Selector::Field(name) | Selector::Each(name) => name == field,
        Selector::Several(names) => names.contains(field),
    };
    let fields = output.as_object_mut().into_iter().flatten();
    let values = fields.filter(|(field, _)| is_named(field)).map(|(_, value)| value);
    match selector {
        Selector::Each(_) => values.filter_map(Value::as_array_mut).flatten().collect(),
        _ => values.collect(),
    }
}

/// Gives text the words that a rule asks for.
fn reword(test: &Builtin, value: &mut Value) {
    let Some(text) = value.as_str().filter(|_| test.check(value).is_err()) else { return };
    let mut words: Vec<_> = text.split_whitespace().collect();
    match test {
        Builtin::Terms { terms, least } => {
            words.extend(terms.iter().take(*least).map(String::as_str))
        }
        Builtin::WordCount(Bounds { equals, min, max }) => {
            let count = words.len().max(min.unwrap_or(0)).min(max.unwrap_or(usize::MAX));
            words.resize(equals.unwrap_or(count).min(MOST_ADDED), "fake");
        }
        _ => return,
    }
    *value = words.join(" ").into();
}

/// Values that may fail `test` in place of `old`, those of its type first.
fn misfits(test: &Builtin, old: &Value, random: &mut Rng) -> Vec<Value> {
    let past = |bounds: &Bounds| (bounds.equals.or(bounds.max).unwrap_or(0) + 1).min(MOST_ADDED);
    let item = old.get(0).cloned().unwrap_or_default();
    let special: Option<Value> = match test {
        Builtin::Matches { pattern, negate: true } => {
            fake::matching(pattern.source(), 4, random).map(Value::from)
        }
        Builtin::NoPhrases { phrases, .. } => phrases.first().map(|it| format!("fake {it}").into()),
        Builtin::WordCount(bounds) => Some(vec!["fake"; past(bounds)].join(" ").into()),
        Builtin::ItemCount(bounds) => Some(vec![item; past(bounds)].into()),
        Builtin::WordRatio { most } => {
            Some(json!(["fake", vec!["fake"; (*most as usize + 1).min(MOST_ADDED)].join(" ")]))
        }
        _ => None,
    };
    let usual = [json!("fake"), json!("?"), json!(""), json!([]), json!(-1), Value::Null];
    special.into_iter().chain(usual).collect()
}
