//! Evaluates a guard condition for one record. The logic is three-valued, as in SQL: throughout,
//! `None` means "unknown", which is what a missing field gives.

use std::borrow::Cow;

use agac_base::field_path::value_at;
use serde_json::Value;

use super::ast::{Expr, ExprField, ExprFunction, ExprNode};
use super::comparison::{
    ComparisonError, Operand, TruthResult, all_true, any_true, compare, is_truthy, value_as_text,
};

impl Expr {
    /// Returns whether the condition is true; unknown counts as false. `resolve_root` looks up the
    /// first name of a path.
    pub fn evaluate<'a>(
        &self,
        resolve_root: &dyn Fn(&str) -> Option<&'a Value>,
    ) -> Result<bool, ComparisonError> {
        let evaluator = ExprEvaluator { fields: &self.fields, resolve_root };
        Ok(evaluator.eval_truth(&self.root)? == Some(true))
    }
}

struct ExprEvaluator<'e, 'v> {
    fields: &'e [ExprField],
    resolve_root: &'e dyn Fn(&str) -> Option<&'v Value>,
}

impl<'e, 'v: 'e> ExprEvaluator<'e, 'v> {
    fn eval_truth(&self, node: &'e ExprNode) -> TruthResult {
        match node {
            ExprNode::Or(parts) => any_true(parts.iter().map(|part| self.eval_truth(part))),
            ExprNode::And(parts) => all_true(parts.iter().map(|part| self.eval_truth(part))),
            ExprNode::Not(operand) => Ok(self.eval_truth(operand)?.map(|truth| !truth)),
            ExprNode::IsNull { operand, negated } => {
                let is_null = self.eval_value(operand)?.is_none_or(|value| value.is_null());
                Ok(Some(is_null != *negated))
            }
            ExprNode::Compare { left, operator, negated, right } => {
                let Some(left_value) = self.eval_value(left)? else { return Ok(None) };
                let Some(right_value) = self.eval_value(right)? else { return Ok(None) };
                let truth = compare(
                    to_operand(left, &left_value),
                    *operator,
                    to_operand(right, &right_value),
                )?;
                Ok(truth.map(|truth| truth != *negated))
            }
            ExprNode::Literal(_) | ExprNode::Field(_) | ExprNode::Call(..) => {
                self.eval_value(node)?.map(|value| is_truthy(&value)).transpose()
            }
        }
    }

    fn eval_value(&self, node: &'e ExprNode) -> Result<Option<Cow<'e, Value>>, ComparisonError> {
        Ok(match node {
            ExprNode::Literal(value) => Some(Cow::Borrowed(value)),
            ExprNode::Field(index) => {
                self.field_value(&self.fields[*index].path).map(Cow::Borrowed)
            }
            ExprNode::Call(function, argument) => self
                .eval_value(argument)?
                .map(|value| Cow::Owned(apply_function(*function, &value))),
            _ => self.eval_truth(node)?.map(|truth| Cow::Owned(truth.into())),
        })
    }

    /// Looks up a path. The root name may span several steps, because a path in an `expect` rule
    /// starts with an output field, whose name may itself contain dots.
    fn field_value(&self, path: &[String]) -> Option<&'e Value> {
        (1..=path.len()).find_map(|steps| {
            let (name, rest) = path.split_at(steps);
            value_at((self.resolve_root)(&name.join("."))?, rest)
        })
    }
}

fn to_operand<'a>(node: &ExprNode, value: &'a Value) -> Operand<'a> {
    Operand { value, is_literal: matches!(node, ExprNode::Literal(_)) }
}

pub(super) fn apply_function(function: ExprFunction, argument: &Value) -> Value {
    let text = || value_as_text(argument).unwrap_or_default();
    match (function, argument) {
        (ExprFunction::Length, Value::Array(items)) => items.len().into(),
        (ExprFunction::Length, Value::Object(map)) => map.len().into(),
        (ExprFunction::Length, _) => text().chars().count().into(),
        (ExprFunction::Upper, _) => text().to_uppercase().into(),
        (ExprFunction::Lower, _) => text().to_lowercase().into(),
        (ExprFunction::Trim, _) => text().trim().into(),
    }
}
