//! The values that one side of a comparison in a guard condition can have, according to the field's
//! schema.
//!
//! To decide whether a comparison can ever be true, each side is reduced to a few sample values.
//! The samples are chosen so that if any values satisfy the comparison, some pair of samples does.
//! They go through the same comparison code that a run uses, so the two cannot disagree.

use serde_json::{Value, json};

use super::ast::{ExprField, ExprFunction, Operator};
use super::comparison::{Operand, compare, display_value, value_as_text};
use super::evaluation::apply_function;

/// The maximum number of choices of an `enum` that a message lists.
const MAX_LISTED_CHOICES: usize = 10;

/// An `enum` with more values than this is ignored, since trying each of its values would take too
/// long.
const MAX_ENUM_VALUES: usize = 1_000;

/// What an action's output schema declares about a field.
#[derive(Clone, Copy)]
pub struct DeclaredField<'a> {
    pub schema: &'a Value,
    /// Whether the field must have a value. An optional field may be null.
    pub required: bool,
}

/// The values that one side of a comparison can have.
pub(super) struct OperandDomain<'e, 's> {
    /// The field that this side reads, with its schema. It is `None` for a literal.
    pub(super) field: Option<(&'e ExprField, &'s Value)>,
    /// The values that can be listed: a literal, the choices of an `enum`, booleans and null.
    pub(super) values: Vec<Value>,
    /// The JSON Schema types, such as `string`, whose values are too many to list. The side may be
    /// any value of these types.
    open_types: Vec<&'s str>,
}

impl<'e, 's> OperandDomain<'e, 's> {
    pub(super) fn from_literal(value: Value) -> Self {
        Self { field: None, values: vec![value], open_types: Vec::new() }
    }

    /// Returns `None` if the field's schema gives neither a type nor a list of values.
    pub(super) fn from_field(field: &'e ExprField, declared: DeclaredField<'s>) -> Option<Self> {
        let DeclaredField { schema, required } = declared;
        let mut values = Vec::new();
        let mut open_types = Vec::new();
        if let Some(choices) = enum_values(schema) {
            values.extend_from_slice(choices);
        } else {
            for type_name in schema_types(schema)? {
                match type_name {
                    "null" => values.push(Value::Null),
                    "boolean" => values.extend([true, false].map(Value::Bool)),
                    _ => open_types.push(type_name),
                }
            }
        }
        if !required {
            values.push(Value::Null);
        }
        Some(Self { field: Some((field, schema)), values, open_types })
    }

    /// Returns whether the side can have more values than those in `values`.
    pub(super) fn is_open(&self) -> bool {
        !self.open_types.is_empty()
    }

    /// Returns the domain of the items, for a field that is a list whose items share one schema.
    pub(super) fn item_domain(&self) -> Option<Self> {
        let (field, schema) = self.field?;
        if self.open_types != ["array"] || schema.get("prefixItems").is_some() {
            return None;
        }
        Self::from_field(field, DeclaredField { schema: schema.get("items")?, required: true })
    }

    /// Returns the domain of `function` applied to this side, if its values can all be listed.
    pub(super) fn apply(self, function: ExprFunction) -> Option<Self> {
        if self.is_open() {
            return None;
        }
        let values = self.values.iter().map(|value| apply_function(function, value)).collect();
        Some(Self { values, ..self })
    }

    /// Returns the values that are worth trying: the listed ones, the least and the greatest of
    /// each open type, and those of `others` that this side can equal.
    fn sample_values(&self, others: &[Value]) -> Vec<Value> {
        let mut samples = self.values.clone();
        let Some((_, schema)) = self.field else { return samples };
        let others = others.iter().flat_map(|other| [other].into_iter().chain(array_items(other)));
        for type_name in &self.open_types {
            match *type_name {
                "string" => {
                    // The extremes of text, both in character order and when it is read as a
                    // number.
                    samples.extend(["", "\0", "-1e999", "1e999"].map(Value::from));
                    samples.push(json!(char::MAX));
                    samples.extend(others.clone().filter_map(value_as_text).map(Value::from));
                }
                "array" => {
                    samples.push(json!([]));
                    samples.extend(others.clone().filter(|other| other.is_array()).cloned());
                }
                "object" => {
                    samples.push(json!({}));
                    samples.extend(others.clone().filter(|other| other.is_object()).cloned());
                }
                _ => samples.extend(self.sample_numbers(schema, others.clone())),
            }
        }
        samples
    }

    /// Returns the bounds of a numeric field, and those of `others` that lie between them.
    fn sample_numbers<'v>(
        &self,
        schema: &Value,
        others: impl Iterator<Item = &'v Value>,
    ) -> Vec<Value> {
        let [min, max] = numeric_bounds(schema);
        let bounds = json!([min.unwrap_or(&json!(f64::MIN)), max.unwrap_or(&json!(f64::MAX))]);
        let is_within_bounds = |value: &Value| {
            compare(self.operand(value), Operator::Between, self.operand(&bounds)) == Ok(Some(true))
        };
        let mut samples: Vec<_> = others.filter(|other| is_within_bounds(other)).cloned().collect();
        // 0 and 1 are sampled because they compare equal to false and true.
        samples.extend([json!(0), json!(1)].into_iter().filter(is_within_bounds));
        samples.extend_from_slice(array_items(&bounds));
        samples
    }

    /// Returns whether the two sides can ever be equal.
    pub(super) fn can_equal(&self, other: &Self) -> bool {
        self.can_satisfy(Operator::Equal, false, other)
    }

    /// Returns whether `self operator other`, or its negation if `negated`, can ever be true.
    pub(super) fn can_satisfy(&self, operator: Operator, negated: bool, other: &Self) -> bool {
        let left_samples = self.sample_values(&other.sample_values(&[]));
        let right_samples = other.sample_values(&self.sample_values(&[]));
        let holds = |left, right| {
            compare(self.operand(left), operator, other.operand(right)) == Ok(Some(!negated))
        };
        left_samples.iter().any(|left| right_samples.iter().any(|right| holds(left, right)))
    }

    fn operand<'v>(&self, value: &'v Value) -> Operand<'v> {
        Operand { value, is_literal: self.field.is_none() }
    }
}

/// Describes the values that a schema allows, as in "a number from 1 to 5".
pub(super) fn describe_schema(schema: &Value) -> String {
    if let Some(choices) = enum_values(schema) {
        let listed: Vec<_> = choices.iter().take(MAX_LISTED_CHOICES).map(display_value).collect();
        let rest = if choices.len() > listed.len() { " and others" } else { "" };
        return format!("one of {}{rest}", listed.join(", "));
    }
    let describe_type = |type_name| match (type_name, numeric_bounds(schema)) {
        ("string", _) => "text".to_owned(),
        ("boolean", _) => "true or false".to_owned(),
        ("array", _) => "a list".to_owned(),
        ("object", _) => "an object".to_owned(),
        ("null", _) => "null".to_owned(),
        (_, [Some(min), Some(max)]) => format!("a number from {min} to {max}"),
        (_, [Some(min), None]) => format!("a number from {min} up"),
        (_, [None, Some(max)]) => format!("a number up to {max}"),
        (_, [None, None]) => "a number".to_owned(),
    };
    schema_types(schema).into_iter().flatten().map(describe_type).collect::<Vec<_>>().join(" or ")
}

/// Returns the items of a list, or an empty slice for any other value.
pub(super) fn array_items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Returns the values that a schema's `const` or `enum` allows.
fn enum_values(schema: &Value) -> Option<&[Value]> {
    let constant = schema.get("const").map(std::slice::from_ref);
    constant
        .or(schema.get("enum").map(array_items))
        .filter(|choices| (1..=MAX_ENUM_VALUES).contains(&choices.len()))
}

/// Returns the names in a schema's `type`, which is one name or a list of them.
fn schema_types(schema: &Value) -> Option<impl Iterator<Item = &str>> {
    let written = schema.get("type")?;
    Some([written].into_iter().chain(array_items(written)).filter_map(Value::as_str))
}

/// Returns a schema's lower and upper bound. An exclusive bound is treated as inclusive.
fn numeric_bounds(schema: &Value) -> [Option<&Value>; 2] {
    [["minimum", "exclusiveMinimum"], ["maximum", "exclusiveMaximum"]]
        .map(|keys| keys.iter().find_map(|key| schema.get(key).filter(|bound| bound.is_number())))
}
