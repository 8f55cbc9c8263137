//! What a condition means for one record. Throughout, `None` is SQL's "unknown".

use std::borrow::Cow;

use serde_json::Value;

use super::comparison::{
    ComparisonError, Operand, TruthResult, combine_truths, compare, is_truthy, value_as_text,
};
use super::{ExprField, ExprFunction, ExprNode};
use agac_base::field_path::value_at;

pub(super) struct ExprEvaluator<'e, 'v> {
    pub(super) fields: &'e [ExprField],
    pub(super) resolve_root: &'e dyn Fn(&str) -> Option<&'v Value>,
}

impl<'e, 'v: 'e> ExprEvaluator<'e, 'v> {
    pub(super) fn eval_truth(&self, node: &'e ExprNode) -> TruthResult {
        match node {
            ExprNode::Or(parts) => {
                combine_truths(true, parts.iter().map(|part| self.eval_truth(part)))
            }
            ExprNode::And(parts) => {
                combine_truths(false, parts.iter().map(|part| self.eval_truth(part)))
            }
            ExprNode::Not(operand) => Ok(self.eval_truth(operand)?.map(|truth| !truth)),
            ExprNode::IsNull { operand, negated } => {
                Ok(Some(self.eval_value(operand)?.is_none_or(|value| value.is_null()) != *negated))
            }
            ExprNode::Compare { left, operator, negated, right } => {
                let Some(first) = self.eval_value(left)? else { return Ok(None) };
                let Some(second) = self.eval_value(right)? else { return Ok(None) };
                let truth =
                    compare(to_operand(left, &first), *operator, to_operand(right, &second))?;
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

    /// A rule's paths start with a field of the output, whose name may itself hold dots.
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
