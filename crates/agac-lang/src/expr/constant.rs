//! Finds the comparisons in a guard condition whose result is determined by the schemas of their
//! fields, such as `stars > 5` where `stars` is at most 5. These are reported before a workflow
//! runs.
//!
//! Each side is reduced to an [`OperandDomain`], which can determine whether a comparison can ever
//! be true.

use agac_base::diagnostic::closest_name;
use serde_json::Value;

use super::ast::{Expr, ExprField, ExprNode, Operator};
use super::comparison::display_value;
use super::operand_domain::{DeclaredField, OperandDomain, array_items, describe_schema};

const ALWAYS_FALSE: &str = "this comparison is always false";
/// The message avoids "always true", because a null field can still make the result unknown.
const NEVER_FALSE: &str = "this comparison is never false";

/// A comparison whose result does not depend on the record.
pub struct ConstantComparison<'e> {
    pub field: &'e ExprField,
    summary: String,
    /// The words that complete "the field is ...".
    allowed_values: String,
    pub hint: String,
}

impl ConstantComparison<'_> {
    /// Returns the message for the user. `condition` is the text that was parsed.
    pub fn message(&self, condition: &str) -> String {
        let name = condition.get(self.field.span.clone()).unwrap_or_default();
        format!("{}, since `{name}` is {}", self.summary, self.allowed_values)
    }
}

/// Returns what is declared about the field at a path, if anything is.
type FieldSchemaLookup<'l, 's> = &'l dyn Fn(&[String]) -> Option<DeclaredField<'s>>;

impl Expr {
    /// Returns the condition's constant comparisons, from left to right.
    pub fn constant_comparisons(
        &self,
        declared: FieldSchemaLookup<'_, '_>,
    ) -> Vec<ConstantComparison<'_>> {
        let mut stack = vec![&self.root];
        let mut found = Vec::new();
        while let Some(node) = stack.pop() {
            match node {
                ExprNode::And(parts) | ExprNode::Or(parts) => stack.extend(parts.iter().rev()),
                ExprNode::Not(operand) => stack.push(operand),
                ExprNode::Compare { left, operator, negated, right } => {
                    if let Some(left) = self.operand_domain(left, declared)
                        && let Some(right) = self.operand_domain(right, declared)
                    {
                        found.extend(detect_constant(&left, *operator, *negated, &right));
                    }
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
                self.operand_domain(argument, declared)?.apply(*function)
            }
            _ => None,
        }
    }
}

/// Explains why `left operator right` is constant, if it is.
fn detect_constant<'e>(
    left: &OperandDomain<'e, '_>,
    operator: Operator,
    negated: bool,
    right: &OperandDomain<'e, '_>,
) -> Option<ConstantComparison<'e>> {
    let summary = match operator {
        Operator::Contains if left.is_open() => {
            return detect_impossible_item(left, right, negated);
        }
        Operator::In if right.is_open() => return detect_impossible_item(right, left, negated),
        // An "open" side has too many values to list, and samples cannot represent every text,
        // pattern or pair of bounds.
        Operator::Like | Operator::Contains if left.is_open() || right.is_open() => return None,
        Operator::Between if right.is_open() => return None,
        // In a list that is written out, one item that can never match is reported too.
        Operator::In
            if right.field.is_none()
                && let [Value::Array(items)] = &right.values[..] =>
        {
            let mut items = items.iter().map(|item| OperandDomain::from_literal(item.clone()));
            let unmatched = items.find(|item| !left.can_equal(item))?;
            let summary = format!("{} never matches", display_value(&unmatched.values[0]));
            return explain_constant(left, &unmatched, summary);
        }
        Operator::NotEqual if left.can_equal(right) => return None,
        Operator::NotEqual => NEVER_FALSE,
        _ if left.can_satisfy(operator, negated, right) => return None,
        _ => ALWAYS_FALSE,
    };
    match left.field {
        Some(_) => explain_constant(left, right, summary.to_owned()),
        None => explain_constant(right, left, summary.to_owned()),
    }
}

/// Explains why the field `list` can never contain `item`, if its schema says so.
fn detect_impossible_item<'e>(
    list: &OperandDomain<'e, '_>,
    item: &OperandDomain<'e, '_>,
    negated: bool,
) -> Option<ConstantComparison<'e>> {
    let items = list.item_domain()?;
    if items.can_equal(item) {
        return None;
    }
    let summary = if negated { NEVER_FALSE } else { ALWAYS_FALSE };
    let constant = explain_constant(&items, item, summary.to_owned())?;
    Some(ConstantComparison {
        allowed_values: format!("a list whose items are each {}", constant.allowed_values),
        ..constant
    })
}

/// Builds the report on a constant comparison. Returns `None` if `side` is not a field.
fn explain_constant<'e>(
    side: &OperandDomain<'e, '_>,
    other: &OperandDomain,
    summary: String,
) -> Option<ConstantComparison<'e>> {
    let (field, schema) = side.field?;
    let literal = if other.field.is_none() { other.values.first() } else { None };
    // For a list, the hint is about its first item.
    let literal = literal.map(|value| array_items(value).first().unwrap_or(value));
    let allowed_texts = side.values.iter().filter_map(Value::as_str);
    let hint = match literal {
        Some(Value::Null) => "test it with `IS NULL` or `IS NOT NULL`".to_owned(),
        Some(Value::String(text)) if let Some(closest) = closest_name(text, allowed_texts) => {
            format!("did you mean {}?", display_value(&closest.into()))
        }
        _ => "change the condition, or the field's schema".to_owned(),
    };
    let mut allowed_values = describe_schema(schema);
    if let Some((_, other_schema)) = other.field {
        allowed_values += &format!(", and the other side is {}", describe_schema(other_schema));
    }
    Some(ConstantComparison { field, summary, allowed_values, hint })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Returns each field's schema, with values that it allows.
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
    fn comparisons_that_the_schemas_settle_are_found() {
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
        let negated_operators = Operator::KEYWORDS.map(|word| format!("NOT {}", word.as_str()));
        let operators = Operator::SYMBOLS.into_iter().chain(Operator::KEYWORDS);
        let operators = operators.map(|operator| operator.as_str().to_owned());
        let allowed_values =
            |field: Option<&&ExprField>| match field.and_then(|field| fields.get(&field.path[0])) {
                Some(field) => array_items(&field[1]),
                None => std::slice::from_ref(&Value::Null),
            };
        let mut checked_count = 0;
        for operator in operators.chain(negated_operators) {
            for (left, right) in sides.iter().flat_map(|a| sides.iter().map(move |b| (a, b))) {
                let condition = format!("{left} {operator} {right}");
                let Ok(parsed) = Expr::parse(&condition) else { continue };
                let Some(message) = messages(&condition).pop() else { continue };
                if message.contains("never matches") {
                    continue;
                }
                let not = if message.contains("never false") { "NOT" } else { "" };
                let counterclaim = Expr::parse(&format!("{not} ({condition})")).unwrap();
                let read_fields = parsed.fields();
                for a in allowed_values(read_fields.first()) {
                    for b in allowed_values(read_fields.get(1)) {
                        let root =
                            |name: &str| Some(if name == read_fields[0].path[0] { a } else { b });
                        assert_ne!(counterclaim.evaluate(&root), Ok(true), "{condition}: {a}, {b}");
                        checked_count += 1;
                    }
                }
            }
        }
        assert!(checked_count > 1_000, "{checked_count}");
    }
}
