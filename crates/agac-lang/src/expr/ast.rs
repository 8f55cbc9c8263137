//! The syntax tree of a guard condition, such as `review.stars >= 4 AND NOT review.is_spam`.

use std::collections::HashSet;
use std::ops::Range;

use serde_json::Value;

/// A parsed guard condition. It prints in one canonical spelling, whatever its spacing, case and
/// quotes were.
#[derive(Clone, Debug)]
pub struct Expr {
    pub(super) root: ExprNode,
    pub(super) fields: Vec<ExprField>,
}

impl Expr {
    /// Returns every mention of a field, from left to right.
    pub fn fields(&self) -> Vec<&ExprField> {
        self.fields.iter().collect()
    }

    pub fn fields_mut(&mut self) -> Vec<&mut ExprField> {
        self.fields.iter_mut().collect()
    }

    /// Returns the paths that the condition tests with `IS NULL` or `IS NOT NULL`, which suggests
    /// that the author expects them to be missing at times.
    pub fn null_tested_paths(&self) -> HashSet<&[String]> {
        let mut stack = vec![&self.root];
        let mut paths = HashSet::new();
        while let Some(node) = stack.pop() {
            match node {
                ExprNode::And(parts) | ExprNode::Or(parts) => stack.extend(parts),
                ExprNode::Not(operand) => stack.push(operand),
                ExprNode::IsNull { operand, .. } if let ExprNode::Field(index) = **operand => {
                    paths.insert(&self.fields[index].path[..]);
                }
                _ => {}
            }
        }
        paths
    }
}

/// A dotted path that a condition reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExprField {
    pub path: Vec<String>,
    /// The byte range of the path in the condition's text.
    pub span: Range<usize>,
}

#[derive(Clone, Debug)]
pub(super) enum ExprNode {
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
pub(super) enum Operator {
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
    pub(super) const SYMBOLS: [Self; 6] = [
        Self::Equal,
        Self::NotEqual,
        Self::Less,
        Self::LessOrEqual,
        Self::Greater,
        Self::GreaterOrEqual,
    ];
    /// The operators that are words. These can follow `NOT`.
    pub(super) const KEYWORDS: [Self; 4] = [Self::In, Self::Like, Self::Contains, Self::Between];

    pub(super) fn as_str(self) -> &'static str {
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
pub(super) enum ExprFunction {
    Length,
    Upper,
    Lower,
    Trim,
}

impl ExprFunction {
    pub(super) const ALL: [Self; 4] = [Self::Length, Self::Upper, Self::Lower, Self::Trim];

    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Length => "LENGTH",
            Self::Upper => "UPPER",
            Self::Lower => "LOWER",
            Self::Trim => "TRIM",
        }
    }
}
