//! Guard conditions: a small language like SQL's `WHERE`. See `docs/reference/guards.md`.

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

pub use self::comparison::loosely_equal;
pub(crate) use self::comparison::{ComparisonError, Operand, compare_values};
pub use self::constant::DeclaredField;
pub use agac_base::text::SyntaxError;

/// A parsed condition. It prints in one canonical spelling, whatever its spacing, case and quotes were.
#[derive(Clone, Debug)]
pub struct Expr {
    root: ExprNode,
    fields: Vec<ExprField>,
}

/// A dotted path that a condition reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExprField {
    pub path: Vec<String>,
    /// Bytes of the condition's text.
    pub span: Range<usize>,
}

#[derive(Clone, Debug)]
enum ExprNode {
    Literal(Value),
    /// An index into [`Expr::fields`].
    Field(usize),
    Call(ExprFunction, Box<ExprNode>),
    IsNull {
        operand: Box<ExprNode>,
        negated: bool,
    },
    Compare {
        left: Box<ExprNode>,
        operator: Operator,
        negated: bool,
        right: Box<ExprNode>,
    },
    Not(Box<ExprNode>),
    And(Vec<ExprNode>),
    Or(Vec<ExprNode>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    Like,
    Contains,
    Between,
}

impl Operator {
    const SYMBOLS: [Self; 6] = [
        Self::Equal,
        Self::NotEqual,
        Self::Less,
        Self::LessOrEqual,
        Self::Greater,
        Self::GreaterOrEqual,
    ];
    /// These can follow `NOT`.
    const KEYWORDS: [Self; 4] = [Self::In, Self::Like, Self::Contains, Self::Between];

    fn as_str(self) -> &'static str {
        match self {
            Self::Equal => "==",
            Self::NotEqual => "!=",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
            Self::In => "IN",
            Self::Like => "LIKE",
            Self::Contains => "CONTAINS",
            Self::Between => "BETWEEN",
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum ExprFunction {
    Length,
    Upper,
    Lower,
    Trim,
}

impl ExprFunction {
    const ALL: [Self; 4] = [Self::Length, Self::Upper, Self::Lower, Self::Trim];

    fn as_str(self) -> &'static str {
        match self {
            Self::Length => "LENGTH",
            Self::Upper => "UPPER",
            Self::Lower => "LOWER",
            Self::Trim => "TRIM",
        }
    }
}

impl Expr {
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        parser::parse(text)
    }

    /// Every mention of a field, from left to right.
    pub fn fields(&self) -> Vec<&ExprField> {
        self.fields.iter().collect()
    }

    pub fn fields_mut(&mut self) -> Vec<&mut ExprField> {
        self.fields.iter_mut().collect()
    }

    /// The paths that it tests for null, as one does with a field that may be missing.
    pub fn null_tested_paths(&self) -> HashSet<&[String]> {
        let (mut open, mut probed) = (vec![&self.root], HashSet::new());
        while let Some(node) = open.pop() {
            match node {
                ExprNode::And(parts) | ExprNode::Or(parts) => open.extend(parts),
                ExprNode::Not(operand) => open.push(operand),
                ExprNode::IsNull { operand, .. } if let ExprNode::Field(index) = **operand => {
                    probed.insert(&self.fields[index].path[..]);
                }
                _ => {}
            }
        }
        probed
    }

    /// Whether the condition is true; unknown counts as false. `root` resolves a path's first name.
    pub fn evaluate<'a>(
        &self,
        root: &dyn Fn(&str) -> Option<&'a Value>,
    ) -> Result<bool, ComparisonError> {
        Ok(evaluation::ExprEvaluator { fields: &self.fields, resolve_root: root }
            .eval_truth(&self.root)?
            == Some(true))
    }

    fn write_node(&self, node: &ExprNode, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let not = |negated: &bool| if *negated { "NOT " } else { "" };
        match node {
            ExprNode::Literal(value) => f.write_str(&agac_base::pyjson::to_spaced_json(value)),
            ExprNode::Field(index) => f.write_str(&self.fields[*index].path.join(".")),
            ExprNode::Call(function, argument) => {
                write!(f, "{}(", function.as_str())?;
                self.write_node(argument, f)?;
                f.write_str(")")
            }
            ExprNode::IsNull { operand, negated } => {
                self.write_child(node, operand, f)?;
                write!(f, " IS {}NULL", not(negated))
            }
            ExprNode::Compare { left, operator, negated, right } => {
                self.write_child(node, left, f)?;
                write!(f, " {}{} ", not(negated), operator.as_str())?;
                self.write_child(node, right, f)
            }
            ExprNode::Not(operand) => {
                f.write_str("NOT ")?;
                self.write_child(node, operand, f)
            }
            ExprNode::And(parts) | ExprNode::Or(parts) => {
                parts.iter().enumerate().try_for_each(|(index, part)| {
                    if index > 0 {
                        f.write_str(if matches!(node, ExprNode::And(_)) {
                            " AND "
                        } else {
                            " OR "
                        })?;
                    }
                    self.write_child(node, part, f)
                })
            }
        }
    }

    fn write_child(
        &self,
        parent: &ExprNode,
        node: &ExprNode,
        f: &mut fmt::Formatter<'_>,
    ) -> fmt::Result {
        let binding = |node: &ExprNode| match node {
            ExprNode::Or(_) => 0,
            ExprNode::And(_) => 1,
            ExprNode::Not(_) => 2,
            ExprNode::Compare { .. } | ExprNode::IsNull { .. } => 3,
            ExprNode::Literal(_) | ExprNode::Field(_) | ExprNode::Call(..) => 4,
        };
        if binding(node) > binding(parent) {
            return self.write_node(node, f);
        }
        f.write_str("(")?;
        self.write_node(node, f)?;
        f.write_str(")")
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_node(&self.root, f)
    }
}
