//! What a condition means for one record. Throughout, `None` is SQL's "unknown".

use std::borrow::Cow;

use serde_json::Value;

use super::comparison::{Incomparable, Operand, Truth, compare, is_truthy, settled_by, text};
use super::{Field, Function, Node};
use crate::field_path::dig;

pub(super) struct Record<'e, 'v> {
    pub(super) fields: &'e [Field],
    pub(super) root: &'e dyn Fn(&str) -> Option<&'v Value>,
}

impl<'e, 'v: 'e> Record<'e, 'v> {
    pub(super) fn truth(&self, node: &'e Node) -> Truth {
        match node {
            Node::Any(parts) => settled_by(true, parts.iter().map(|part| self.truth(part))),
            Node::All(parts) => settled_by(false, parts.iter().map(|part| self.truth(part))),
            Node::Not(operand) => Ok(self.truth(operand)?.map(|truth| !truth)),
            Node::IsNull { operand, negated } => {
                Ok(Some(self.value(operand)?.is_none_or(|value| value.is_null()) != *negated))
            }
            Node::Compare { left, operator, negated, right } => {
                let Some(first) = self.value(left)? else { return Ok(None) };
                let Some(second) = self.value(right)? else { return Ok(None) };
                let truth = compare(operand(left, &first), *operator, operand(right, &second))?;
                Ok(truth.map(|truth| truth != *negated))
            }
            Node::Literal(_) | Node::Field(_) | Node::Call(..) => {
                self.value(node)?.map(|value| is_truthy(&value)).transpose()
            }
        }
    }

    fn value(&self, node: &'e Node) -> Result<Option<Cow<'e, Value>>, Incomparable> {
        Ok(match node {
            Node::Literal(value) => Some(Cow::Borrowed(value)),
            Node::Field(index) => self.field(&self.fields[*index].path).map(Cow::Borrowed),
            Node::Call(function, argument) => {
                self.value(argument)?.map(|value| Cow::Owned(call(*function, &value)))
            }
            _ => self.truth(node)?.map(|truth| Cow::Owned(truth.into())),
        })
    }

    /// A rule's paths start with a field of the output, whose name may itself hold dots.
    fn field(&self, path: &[String]) -> Option<&'e Value> {
        (1..=path.len()).find_map(|steps| {
            let (name, rest) = path.split_at(steps);
            dig((self.root)(&name.join("."))?, rest)
        })
    }
}

fn operand<'a>(node: &Node, value: &'a Value) -> Operand<'a> {
    Operand { value, is_literal: matches!(node, Node::Literal(_)) }
}

pub(super) fn call(function: Function, argument: &Value) -> Value {
    let text = || text(argument).unwrap_or_default();
    match (function, argument) {
        (Function::Length, Value::Array(items)) => items.len().into(),
        (Function::Length, Value::Object(map)) => map.len().into(),
        (Function::Length, _) => text().chars().count().into(),
        (Function::Upper, _) => text().to_uppercase().into(),
        (Function::Lower, _) => text().to_lowercase().into(),
        (Function::Trim, _) => text().trim().into(),
    }
}
