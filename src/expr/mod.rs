//! Guard conditions: a small language like SQL's `WHERE`. See `docs/guards.md`.

mod comparison;
mod constant;
mod decimal;
mod evaluation;
mod parser;
#[cfg(test)]
mod tests;
mod text_order;
mod token;

use std::collections::HashSet;
use std::fmt;
use std::ops::Range;

use serde_json::Value;

pub(crate) use self::comparison::{Incomparable, Operand, compare_values, equal};
pub(crate) use self::constant::Declared;
pub(crate) use crate::text::SyntaxError;

/// A parsed condition. It prints in one canonical spelling, whatever its spacing, case and quotes were.
#[derive(Clone, Debug)]
pub(crate) struct Expr {
    root: Node,
    fields: Vec<Field>,
}

/// A dotted path that a condition reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Field {
    pub(crate) path: Vec<String>,
    /// Bytes of the condition's text.
    pub(crate) span: Range<usize>,
}

#[derive(Clone, Debug)]
enum Node {
    Literal(Value),
    /// An index into [`Expr::fields`].
    Field(usize),
    Call(Function, Box<Node>),
    IsNull {
        operand: Box<Node>,
        negated: bool,
    },
    Compare {
        left: Box<Node>,
        operator: Operator,
        negated: bool,
        right: Box<Node>,
    },
    Not(Box<Node>),
    All(Vec<Node>),
    Any(Vec<Node>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operator {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    In,
    Like,
    Contains,
    Between,
}

impl Operator {
    const SIGNS: [Self; 6] =
        [Self::Equal, Self::Unequal, Self::Less, Self::AtMost, Self::Greater, Self::AtLeast];
    /// These can follow `NOT`.
    const WORDS: [Self; 4] = [Self::In, Self::Like, Self::Contains, Self::Between];

    fn spelling(self) -> &'static str {
        match self {
            Self::Equal => "==",
            Self::Unequal => "!=",
            Self::Less => "<",
            Self::AtMost => "<=",
            Self::Greater => ">",
            Self::AtLeast => ">=",
            Self::In => "IN",
            Self::Like => "LIKE",
            Self::Contains => "CONTAINS",
            Self::Between => "BETWEEN",
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Function {
    Length,
    Upper,
    Lower,
    Trim,
}

impl Function {
    const ALL: [Self; 4] = [Self::Length, Self::Upper, Self::Lower, Self::Trim];

    fn spelling(self) -> &'static str {
        match self {
            Self::Length => "LENGTH",
            Self::Upper => "UPPER",
            Self::Lower => "LOWER",
            Self::Trim => "TRIM",
        }
    }
}

impl Expr {
    pub(crate) fn parse(text: &str) -> Result<Self, SyntaxError> {
        parser::parse(text)
    }

    /// Every mention of a field, from left to right.
    pub(crate) fn fields(&self) -> Vec<&Field> {
        self.fields.iter().collect()
    }

    pub(crate) fn fields_mut(&mut self) -> Vec<&mut Field> {
        self.fields.iter_mut().collect()
    }

    /// The paths that it tests for null, as one does with a field that may be missing.
    pub(crate) fn probed(&self) -> HashSet<&[String]> {
        let (mut open, mut probed) = (vec![&self.root], HashSet::new());
        while let Some(node) = open.pop() {
            match node {
                Node::All(parts) | Node::Any(parts) => open.extend(parts),
                Node::Not(operand) => open.push(operand),
                Node::IsNull { operand, .. } if let Node::Field(index) = **operand => {
                    probed.insert(&self.fields[index].path[..]);
                }
                _ => {}
            }
        }
        probed
    }

    /// Whether the condition is true; unknown counts as false. `root` resolves a path's first name.
    pub(crate) fn holds<'a>(
        &self,
        root: &dyn Fn(&str) -> Option<&'a Value>,
    ) -> Result<bool, Incomparable> {
        Ok(evaluation::Record { fields: &self.fields, root }.truth(&self.root)? == Some(true))
    }

    fn print(&self, node: &Node, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let not = |negated: &bool| if *negated { "NOT " } else { "" };
        match node {
            Node::Literal(value) => f.write_str(&crate::pyjson::spaced(value)),
            Node::Field(index) => f.write_str(&self.fields[*index].path.join(".")),
            Node::Call(function, argument) => {
                write!(f, "{}(", function.spelling())?;
                self.print(argument, f)?;
                f.write_str(")")
            }
            Node::IsNull { operand, negated } => {
                self.print_within(node, operand, f)?;
                write!(f, " IS {}NULL", not(negated))
            }
            Node::Compare { left, operator, negated, right } => {
                self.print_within(node, left, f)?;
                write!(f, " {}{} ", not(negated), operator.spelling())?;
                self.print_within(node, right, f)
            }
            Node::Not(operand) => {
                f.write_str("NOT ")?;
                self.print_within(node, operand, f)
            }
            Node::All(parts) | Node::Any(parts) => {
                parts.iter().enumerate().try_for_each(|(index, part)| {
                    if index > 0 {
                        f.write_str(if matches!(node, Node::All(_)) { " AND " } else { " OR " })?;
                    }
                    self.print_within(node, part, f)
                })
            }
        }
    }

    fn print_within(&self, parent: &Node, node: &Node, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let binding = |node: &Node| match node {
            Node::Any(_) => 0,
            Node::All(_) => 1,
            Node::Not(_) => 2,
            Node::Compare { .. } | Node::IsNull { .. } => 3,
            Node::Literal(_) | Node::Field(_) | Node::Call(..) => 4,
        };
        if binding(node) > binding(parent) {
            return self.print(node, f);
        }
        f.write_str("(")?;
        self.print(node, f)?;
        f.write_str(")")
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.print(&self.root, f)
    }
}
