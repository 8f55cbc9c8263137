//! Comparisons whose result the schemas of their fields settle.
//!
//! Each side is reduced to a few values, among which the comparison holds if it ever can. Those
//! go through the evaluation that a run uses, so the two cannot disagree.

use serde_json::{Value, json};

use super::comparison::{Operand, compare, display_value, value_as_text};
use super::evaluation::apply_function;
use super::{Expr, ExprField, ExprNode, Operator};
use agac_base::diagnostic::closest_name;

/// A longer `enum` is not gone through.
const MAX_ENUM_VALUES: usize = 1_000;

/// What is known of a field.
#[derive(Clone, Copy)]
pub struct DeclaredField<'a> {
    pub schema: &'a Value,
    /// An optional field may be null.
    pub required: bool,
}

pub struct ConstantComparison<'e> {
    pub field: &'e ExprField,
    summary: String,
    /// Completes "the field is ...".
    allowed_values: String,
    pub hint: String,
}

impl ConstantComparison<'_> {
    /// `condition` is the text that was parsed.
    pub fn message(&self, condition: &str) -> String {
        let name = condition.get(self.field.span.clone()).unwrap_or_default();
        format!("{}, since `{name}` is {}", self.summary, self.allowed_values)
    }
}

type FieldSchemaLookup<'l, 's> = &'l dyn Fn(&[String]) -> Option<DeclaredField<'s>>;

impl Expr {
    pub fn constant_comparisons(
        &self,
        declared: FieldSchemaLookup<'_, '_>,
    ) -> Vec<ConstantComparison<'_>> {
        let (mut open, mut found) = (vec![&self.root], Vec::new());
        while let Some(node) = open.pop() {
            match node {
                ExprNode::And(parts) | ExprNode::Or(parts) => open.extend(parts.iter().rev()),
                ExprNode::Not(operand) => open.push(operand),
                ExprNode::Compare { left, operator, negated, right } => {
                    let sides = self
                        .operand_domain(left, declared)
                        .zip(self.operand_domain(right, declared));
                    found.extend(
                        sides.and_then(|(a, b)| detect_constant(a, *operator, *negated, b)),
                    );
                }
                _ => {}
            }
        }
        found
    }

    fn operand_domain<'e, 's>(
        &'e self,
        node: &ExprNode,
        declared: FieldSchemaLookup<'_, 's>,
    ) -> Option<OperandDomain<'e, 's>> {
        match node {
            ExprNode::Literal(value) => Some(OperandDomain::from_literal(value.clone())),
            ExprNode::Field(index) => {
                let field = &self.fields[*index];
                OperandDomain::from_field(field, declared(&field.path)?)
            }
            ExprNode::Call(function, argument) => {
                let side = self
                    .operand_domain(argument, declared)
                    .filter(|side| side.open_types.is_empty())?;
                let values = side.values.iter().map(|value| apply_function(*function, value));
                Some(OperandDomain { values: values.collect(), ..side })
            }
            _ => None,
        }
    }
}

/// The values that one side of a comparison can have.
struct OperandDomain<'e, 's> {
    field: Option<(&'e ExprField, &'s Value)>,
    values: Vec<Value>,
    /// It can also be any value of these types.
    open_types: Vec<&'s str>,
}

impl<'e, 's> OperandDomain<'e, 's> {
    fn from_literal(value: Value) -> Self {
        Self { field: None, values: vec![value], open_types: Vec::new() }
    }

    fn from_field(
        field: &'e ExprField,
        DeclaredField { schema, required }: DeclaredField<'s>,
    ) -> Option<Self> {
        let (mut values, mut types) = (Vec::new(), Vec::new());
        match enum_values(schema) {
            Some(choices) => values.extend_from_slice(choices),
            None => {
                for name in self::schema_types(schema)? {
                    match name {
                        "null" => values.push(Value::Null),
                        "boolean" => values.extend([true, false].map(Value::Bool)),
                        name => types.push(name),
                    }
                }
            }
        }
        values.extend((!required).then_some(Value::Null));
        Some(Self { field: Some((field, schema)), values, open_types: types })
    }

    /// For a field that is a list, its items.
    fn item_domain(&self) -> Option<Self> {
        let (field, schema) = self.field.filter(|_| self.open_types == ["array"])?;
        let items = schema.get("items").filter(|_| schema.get("prefixItems").is_none())?;
        Self::from_field(field, DeclaredField { schema: items, required: true })
    }

    /// The least and the greatest of each type, and those of `others` that it can be.
    fn sample_values(&self, others: &[Value]) -> Vec<Value> {
        let mut samples = self.values.clone();
        let Some((_, schema)) = self.field else { return samples };
        let others = others.iter().flat_map(|other| [other].into_iter().chain(array_items(other)));
        for name in &self.open_types {
            match *name {
                "string" => {
                    samples.extend(["", "\0", "-1e999", "1e999"].map(Value::from));
                    samples.push(json!(char::MAX));
                    samples.extend(others.clone().filter_map(value_as_text).map(Value::from));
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
                    let [least, most] = numeric_bounds(schema);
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
                    samples.extend_from_slice(array_items(&bounds));
                }
            }
        }
        samples
    }

    fn can_satisfy(&self, operator: Operator, negated: bool, other: &Self) -> bool {
        let (ours, theirs) = (
            self.sample_values(&other.sample_values(&[])),
            other.sample_values(&self.sample_values(&[])),
        );
        let holds =
            |a, b| compare(self.operand(a), operator, other.operand(b)) == Ok(Some(!negated));
        ours.iter().any(|a| theirs.iter().any(|b| holds(a, b)))
    }

    fn operand<'v>(&self, value: &'v Value) -> Operand<'v> {
        Operand { value, is_literal: self.field.is_none() }
    }
}

fn detect_constant<'e>(
    left: OperandDomain<'e, '_>,
    operator: Operator,
    negated: bool,
    right: OperandDomain<'e, '_>,
) -> Option<ConstantComparison<'e>> {
    let always = |is_true: bool| {
        let result = if is_true { "never false" } else { "always false" };
        format!("this comparison is {result}")
    };
    let member = |list: &OperandDomain<'e, '_>, item: &OperandDomain<'e, '_>| {
        let items =
            list.item_domain().filter(|items| !items.can_satisfy(Operator::Equal, false, item))?;
        let constant = explain_constant(&items, item, always(negated))?;
        Some(ConstantComparison {
            allowed_values: format!("a list whose items are each {}", constant.allowed_values),
            ..constant
        })
    };
    let is_open = |side: &OperandDomain| !side.open_types.is_empty();
    let verdict = match operator {
        Operator::Contains if is_open(&left) => return member(&left, &right),
        Operator::In if is_open(&right) => return member(&right, &left),
        Operator::Like | Operator::Contains if is_open(&left) || is_open(&right) => return None,
        Operator::Between if is_open(&right) => return None,
        Operator::In if let (None, [Value::Array(items)]) = (right.field, &right.values[..]) => {
            let mut items = items.iter().map(|item| OperandDomain::from_literal(item.clone()));
            let stray = items.find(|item| !left.can_satisfy(Operator::Equal, false, item))?;
            return explain_constant(
                &left,
                &stray,
                format!("{} never matches", display_value(&stray.values[0])),
            );
        }
        Operator::NotEqual => {
            (!left.can_satisfy(Operator::Equal, false, &right)).then(|| always(true))?
        }
        _ => (!left.can_satisfy(operator, negated, &right)).then(|| always(false))?,
    };
    match left.field {
        Some(_) => explain_constant(&left, &right, verdict),
        None => explain_constant(&right, &left, verdict),
    }
}

fn explain_constant<'e>(
    side: &OperandDomain<'e, '_>,
    other: &OperandDomain,
    verdict: String,
) -> Option<ConstantComparison<'e>> {
    let (field, schema) = side.field?;
    let literal = other.values.first().filter(|_| other.field.is_none());
    let literal = literal.map(|value| array_items(value).first().unwrap_or(value));
    let words = side.values.iter().filter_map(Value::as_str);
    let hint = match literal {
        Some(Value::Null) => "test it with `IS NULL` or `IS NOT NULL`".to_owned(),
        Some(Value::String(text)) if let Some(near) = closest_name(text, words) => {
            format!("did you mean {}?", display_value(&near.into()))
        }
        _ => "change the condition, or the field's schema".to_owned(),
    };
    let mut allowed = describe_schema(schema);
    if let Some((_, theirs)) = other.field {
        allowed += &format!(", and the other side is {}", describe_schema(theirs));
    }
    Some(ConstantComparison { field, summary: verdict, allowed_values: allowed, hint })
}

fn describe_schema(schema: &Value) -> String {
    if let Some(choices) = enum_values(schema) {
        let first: Vec<_> = choices.iter().take(10).map(display_value).collect();
        let rest = if choices.len() > first.len() { " and others" } else { "" };
        return format!("one of {}{rest}", first.join(", "));
    }
    let name = |name| match (name, numeric_bounds(schema)) {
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
    schema_types(schema).into_iter().flatten().map(name).collect::<Vec<_>>().join(" or ")
}

fn array_items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn enum_values(schema: &Value) -> Option<&[Value]> {
    let only = schema.get("const").map(std::slice::from_ref);
    only.or(schema.get("enum").map(array_items))
        .filter(|all| (1..=MAX_ENUM_VALUES).contains(&all.len()))
}

fn schema_types(schema: &Value) -> Option<impl Iterator<Item = &str>> {
    let written = schema.get("type")?;
    Some([written].into_iter().chain(array_items(written)).filter_map(Value::as_str))
}

fn numeric_bounds(schema: &Value) -> [Option<&Value>; 2] {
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
            Some(DeclaredField { schema: &fields.get(&path[0])?[0], required: path[0] != "note" })
        };
        let parsed = Expr::parse(condition).unwrap();
        parsed
            .constant_comparisons(&declared)
            .iter()
            .map(|found| found.message(condition))
            .collect()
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
        let words = Operator::KEYWORDS.map(|word| format!("NOT {}", word.as_str()));
        let plain = Operator::SYMBOLS.into_iter().chain(Operator::KEYWORDS);
        let plain = plain.map(|operator| operator.as_str().to_owned());
        let values = |field: Option<&&ExprField>| match field.and_then(|it| fields.get(&it.path[0]))
        {
            Some(field) => array_items(&field[1]),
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
                        assert_ne!(refuted.evaluate(&root), Ok(true), "{condition}: {a}, {b}");
                        judged += 1;
                    }
                }
            }
        }
        assert!(judged > 1_000, "{judged}");
    }
}
