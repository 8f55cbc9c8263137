//! Prints a guard condition in its canonical spelling, which parses back to the same condition.

use std::fmt;

use agac_base::pyjson::to_spaced_json;

use super::ast::{Expr, ExprNode};

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_node(&self.root, f)
    }
}

impl Expr {
    fn write_node(&self, node: &ExprNode, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let not_prefix = |negated: &bool| if *negated { "NOT " } else { "" };
        match node {
            ExprNode::Literal(value) => f.write_str(&to_spaced_json(value)),
            ExprNode::Field(index) => f.write_str(&self.fields[*index].path.join(".")),
            ExprNode::Call(function, argument) => {
                write!(f, "{}(", function.as_str())?;
                self.write_node(argument, f)?;
                f.write_str(")")
            }
            ExprNode::IsNull { operand, negated } => {
                self.write_child(node, operand, f)?;
                write!(f, " IS {}NULL", not_prefix(negated))
            }
            ExprNode::Compare { left, operator, negated, right } => {
                self.write_child(node, left, f)?;
                write!(f, " {}{} ", not_prefix(negated), operator.as_str())?;
                self.write_child(node, right, f)
            }
            ExprNode::Not(operand) => {
                f.write_str("NOT ")?;
                self.write_child(node, operand, f)
            }
            ExprNode::And(parts) | ExprNode::Or(parts) => {
                let separator = if matches!(node, ExprNode::And(_)) { " AND " } else { " OR " };
                for (index, part) in parts.iter().enumerate() {
                    if index > 0 {
                        f.write_str(separator)?;
                    }
                    self.write_child(node, part, f)?;
                }
                Ok(())
            }
        }
    }

    /// Writes `node`, in parentheses unless it binds more tightly than `parent`.
    fn write_child(
        &self,
        parent: &ExprNode,
        node: &ExprNode,
        f: &mut fmt::Formatter<'_>,
    ) -> fmt::Result {
        let precedence = |node: &ExprNode| match node {
            ExprNode::Or(_) => 0,
            ExprNode::And(_) => 1,
            ExprNode::Not(_) => 2,
            ExprNode::Compare { .. } | ExprNode::IsNull { .. } => 3,
            ExprNode::Literal(_) | ExprNode::Field(_) | ExprNode::Call(..) => 4,
        };
        if precedence(node) > precedence(parent) {
            return self.write_node(node, f);
        }
        f.write_str("(")?;
        self.write_node(node, f)?;
        f.write_str(")")
    }
}
