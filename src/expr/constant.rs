//! Comparisons whose result the schemas of their fields settle.
//!
//! Each side is reduced to a few values, among which the comparison holds if it ever can. Those
//! go through the evaluation that a run uses, so the two cannot disagree.

use serde_json::{Value, json};

use super::comparison::{Operand, compare, shown, text};
use super::evaluation::call;
use super::{Expr, Field, Node, Operator};
use crate::diagnostic::nearest;

/// A longer `enum` is not gone through.
const MOST_CHOICES: usize = 1_000;

/// What is known of a field.
#[derive(Clone, Copy)]
pub(crate) struct Declared<'a> {
    pub(crate) schema: &'a Value,
    /// An optional field may be null.
    pub(crate) required: bool,
}

pub(crate) struct Constant<'e> {
    pub(crate) field: &'e Field,
    verdict: String,
    /// Completes "the field is ...".
    allowed: String,
    pub(crate) hint: String,
}

impl Constant<'_> {
    /// `condition` is the text that was parsed.
    pub(crate) fn message(&self, condition: &str) -> String {
        let name = condition.get(self.field.span.clone()).unwrap_or_default();
        format!("{}, since `{name}` is {}", self.verdict, self.allowed)
    }
}

type Lookup<'l, 's> = &'l dyn Fn(&[String]) -> Option<Declared<'s>>;

impl Expr {
    pub(crate) fn constants(&self, declared: Lookup<'_, '_>) -> Vec<Constant<'_>> {
        let (mut open, mut found) = (vec![&self.root], Vec::new());
        while let Some(node) = open.pop() {
            match node {
                Node::All(parts) | Node::Any(parts) => open.extend(parts.iter().rev()),
                Node::Not(operand) => open.push(operand),
                Node::Compare { left, operator, negated, right } => {
                    let sides = self.side(left, declared).zip(self.side(right, declared));
                    found.extend(sides.and_then(|(a, b)| judge(a, *operator, *negated, b)));
                }
                _ => {}
            }
        }
        found
    }

    fn side<'e, 's>(&'e self, node: &Node, declared: Lookup<'_, 's>) -> Option<Side<'e, 's>> {
        match node {
            Node::Literal(value) => Some(Side::only(value.clone())),
            Node::Field(index) => {
                let field = &self.fields[*index];
                Side::of(field, declared(&field.path)?)
            }
            Node::Call(function, argument) => {
                let side = self.side(argument, declared).filter(|side| side.types.is_empty())?;
                let values = side.values.iter().map(|value| call(*function, value));
                Some(Side { values: values.collect(), ..side })
            }
            _ => None,
        }
    }
}

/// The values that one side of a comparison can have.
struct Side<'e, 's> {
    field: Option<(&'e Field, &'s Value)>,
    values: Vec<Value>,
    /// It can also be any value of these types.
    types: Vec<&'s str>,
}

impl<'e, 's> Side<'e, 's> {
    fn only(value: Value) -> Self {
        Self { field: None, values: vec![value], types: Vec::new() }
    }

    fn of(field: &'e Field, Declared { schema, required }: Declared<'s>) -> Option<Self> {
        let (mut values, mut types) = (Vec::new(), Vec::new());
        match choices(schema) {
            Some(choices) => values.extend_from_slice(choices),
            None => {
                for name in self::types(schema)? {
                    match name {
                        "null" => values.push(Value::Null),
                        "boolean" => values.extend([true, false].map(Value::Bool)),
                        name => types.push(name),
                    }
                }
            }
        }
        values.extend((!required).then_some(Value::Null));
        Some(Self { field: Some((field, schema)), values, types })
    }

    /// For a field that is a list, its items.
    fn items(&self) -> Option<Self> {
        let (field, schema) = self.field.filter(|_| self.types == ["array"])?;
        let items = schema.get("items").filter(|_| schema.get("prefixItems").is_none())?;
        Self::of(field, Declared { schema: items, required: true })
    }

    /// The least and the greatest of each type, and those of `others` that it can be.
    fn samples(&self, others: &[Value]) -> Vec<Value> {
        let mut samples = self.values.clone();
        let Some((_, schema)) = self.field else { return samples };
        let others = others.iter().flat_map(|other| [other].into_iter().chain(listed(other)));
        for name in &self.types {
            match *name {
                "string" => {
                    samples.extend(["", "\0", "-1e999", "1e999"].map(Value::from));
                    samples.push(json!(char::MAX));
                    samples.extend(others.clone().filter_map(text).map(Value::from));
                }
                "array" => {
                    samples.push(json!([]));
                    samples.extend(others.clone().filter(|it| it.is_array()).cloned());
                }
                "object" => {
                    samples.push(json!({}));
                    samples.extend(others.clone().filter(|it| it.is_object()).cloned());
                }
                _ => {
                    let [least, most] = bounds(schema);
                    let bounds = json!([
                        least.unwrap_or(&json!(f64::MIN)),
                        most.unwrap_or(&json!(f64::MAX))
                    ]);
                    // These two equal false and true.
                    let flags = [json!(0), json!(1)];
                    let within = |value: &&Value| {
                        let truth =
                            compare(self.operand(value), Operator::Between, self.operand(&bounds));
                        truth == Ok(Some(true))
                    };
                    samples.extend(others.clone().filter(within).cloned());
                    samples.extend(flags.iter().filter(within).cloned());
                    samples.extend_from_slice(listed(&bounds));
                }
            }
        }
        samples
    }

    fn can(&self, operator: Operator, negated: bool, other: &Self) -> bool {
        let (ours, theirs) = (self.samples(&other.samples(&[])), other.samples(&self.samples(&[])));
        let holds =
            |a, b| compare(self.operand(a), operator, other.operand(b)) == Ok(Some(!negated));
        ours.iter().any(|a| theirs.iter().any(|b| holds(a, b)))
    }

    fn operand<'v>(&self, value: &'v Value) -> Operand<'v> {
        Operand { value, is_literal: self.field.is_none() }
    }
}

fn judge<'e>(
    left: Side<'e, '_>,
    operator: Operator,
    negated: bool,
    right: Side<'e, '_>,
) -> Option<Constant<'e>> {
    let always = |is_true: bool| {
        let result = if is_true { "never false" } else { "always false" };
        format!("this comparison is {result}")
    };
    let member = |list: &Side<'e, '_>, item: &Side<'e, '_>| {
        let items = list.items().filter(|items| !items.can(Operator::Equal, false, item))?;
        let constant = explain(&items, item, always(negated))?;
        Some(Constant {
            allowed: format!("a list whose items are each {}", constant.allowed),
            ..constant
        })
    };
    let is_open = |side: &Side| !side.types.is_empty();
    let verdict = match operator {
        Operator::Contains if is_open(&left) => return member(&left, &right),
        Operator::In if is_open(&right) => return member(&right, &left),
        Operator::Like | Operator::Contains if is_open(&left) || is_open(&right) => return None,
        Operator::Between if is_open(&right) => return None,
        Operator::In if let (None, [Value::Array(items)]) = (right.field, &right.values[..]) => {
            let mut items = items.iter().map(|item| Side::only(item.clone()));
            let stray = items.find(|item| !left.can(Operator::Equal, false, item))?;
            return explain(&left, &stray, format!("{} never matches", shown(&stray.values[0])));
        }
        Operator::Unequal => (!left.can(Operator::Equal, false, &right)).then(|| always(true))?,
        _ => (!left.can(operator, negated, &right)).then(|| always(false))?,
    };
    match left.field {
        Some(_) => explain(&left, &right, verdict),
        None => explain(&right, &left, verdict),
    }
}

fn explain<'e>(side: &Side<'e, '_>, other: &Side, verdict: String) -> Option<Constant<'e>> {
    let (field, schema) = side.field?;
    let literal = other.values.first().filter(|_| other.field.is_none());
    let literal = literal.map(|value| listed(value).first().unwrap_or(value));
    let words = side.values.iter().filter_map(Value::as_str);
    let hint = match literal {
        Some(Value::Null) => "test it with `IS NULL` or `IS NOT NULL`".to_owned(),
        Some(Value::String(text)) if let Some(near) = nearest(text, words) => {
            format!("did you mean {}?", shown(&near.into()))
        }
        _ => "change the condition, or the field's schema".to_owned(),
    };
    let mut allowed = describe(schema);
    if let Some((_, theirs)) = other.field {
        allowed += &format!(", and the other side is {}", describe(theirs));
    }
    Some(Constant { field, verdict, allowed, hint })
}

fn describe(schema: &Value) -> String {
    if let Some(choices) = choices(schema) {
        let first: Vec<_> = choices.iter().take(10).map(shown).collect();
        let rest = if choices.len() > first.len() { " and others" } else { "" };
        return format!("one of {}{rest}", first.join(", "));
    }
    let name = |name| match (name, bounds(schema)) {
        ("string", _) => "text".to_owned(),
        ("boolean", _) => "true or false".to_owned(),
        ("array", _) => "a list".to_owned(),
        ("object", _) => "an object".to_owned(),
        ("null", _) => "null".to_owned(),
        (_, [Some(least), Some(most)]) => format!("a number from {least} to {most}"),
        (_, [Some(least), None]) => format!("a number from {least} up"),
        (_, [None, Some(most)]) => format!("a number up to {most}"),
        (_, [None, None]) => "a number".to_owned(),
    };
    types(schema).into_iter().flatten().map(name).collect::<Vec<_>>().join(" or ")
}

fn listed(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn choices(schema: &Value) -> Option<&[Value]> {
    let only = schema.get("const").map(std::slice::from_ref);
    only.or(schema.get("enum").map(listed)).filter(|all| (1..=MOST_CHOICES).contains(&all.len()))
}

fn types(schema: &Value) -> Option<impl Iterator<Item = &str>> {
    let written = schema.get("type")?;
    Some([written].into_iter().chain(listed(written)).filter_map(Value::as_str))
}

fn bounds(schema: &Value) -> [Option<&Value>; 2] {
    [["minimum", "exclusiveMinimum"], ["maximum", "exclusiveMaximum"]]
        .map(|keys| keys.iter().find_map(|key| schema.get(key).filter(|bound| bound.is_number())))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each field's schema, with values that it allows.
    fn fields() -> Value {
        json!({
            "mood": [{"type": "string", "enum": ["good", "bad"]}, ["good", "bad"]],
            "stars": [{"type": "integer", "minimum": 1, "maximum": 5}, [1, 2, 3, 4, 5]],
            "size": [{"type": "number"}, [-9, 0, 1, 2.5, 3, 5, 9, 99]],
            "note": [{"type": "string"}, ["", "3", "good", "GOOD", "zz"]],
            "ok": [{"type": "boolean"}, [true, false]],
            "either": [{"type": ["string", "number", "null"]}, ["3", 3, null]],
            "tags": [{"type": "array", "items": {"enum": ["good", 3]}}, [[], ["good"], [3]]],
        })
    }

    fn messages(condition: &str) -> Vec<String> {
        let fields = fields();
        let declared = |path: &[String]| {
            Some(Declared { schema: &fields.get(&path[0])?[0], required: path[0] != "note" })
        };
        let parsed = Expr::parse(condition).unwrap();
        parsed.constants(&declared).iter().map(|found| found.message(condition)).collect()
    }

    #[test]
    fn what_the_schemas_settle_is_found() {
        for condition in [
            "mood == 'god'",
            "NOT ('god' == mood) AND ok",
            "mood != 'Good'",
            "mood IN ['good', 'ugly']",
            "mood LIKE 'x%'",
            "UPPER(mood) == 'good'",
            "stars > 5",
            "stars == '7'",
            "stars BETWEEN 6 AND 9",
            "stars == null",
            "mood >= 4",
            "ok == 'yes'",
            "ok > 0",
            "tags CONTAINS 'bad'",
            "tags == 'good'",
        ] {
            assert_eq!(messages(condition).len(), 1, "{condition}");
        }
    }

    #[test]
    fn no_allowed_value_contradicts_a_finding() {
        let fields = fields();
        let literals = "'good' 'GOOD' '3' '' 'g%' 0 1 2.5 3 5 9 true null [] ['good'] [3,9] [2,3]";
        let calls = ["UPPER(mood)", "LENGTH(mood)", "LENGTH(note)", "unknown"];
        let names = fields.as_object().unwrap().keys().map(String::as_str);
        let sides: Vec<_> = names.chain(calls).chain(literals.split(' ')).collect();
        let words = Operator::WORDS.map(|word| format!("NOT {}", word.spelling()));
        let plain = Operator::SIGNS.into_iter().chain(Operator::WORDS);
        let plain = plain.map(|operator| operator.spelling().to_owned());
        let values = |field: Option<&&Field>| match field.and_then(|it| fields.get(&it.path[0])) {
            Some(field) => listed(&field[1]),
            None => std::slice::from_ref(&Value::Null),
        };
        let mut judged = 0;
        for operator in plain.chain(words) {
            for (left, right) in sides.iter().flat_map(|a| sides.iter().map(move |b| (a, b))) {
                let condition = format!("{left} {operator} {right}");
                let Ok(parsed) = Expr::parse(&condition) else { continue };
                let Some(message) = messages(&condition).pop() else { continue };
                if message.contains("never matches") {
                    continue;
                }
                let not = if message.contains("never false") { "NOT" } else { "" };
                let refuted = Expr::parse(&format!("{not} ({condition})")).unwrap();
                let read = parsed.fields();
                for a in values(read.first()) {
                    for b in values(read.get(1)) {
                        let root = |name: &str| Some(if name == read[0].path[0] { a } else { b });
                        assert_ne!(refuted.holds(&root), Ok(true), "{condition}: {a}, {b}");
                        judged += 1;
                    }
                }
            }
        }
        assert!(judged > 1_000, "{judged}");
    }
}
