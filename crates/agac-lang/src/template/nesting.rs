//! Rejects a template whose syntax tree would be deep enough to overflow the stack.
//!
//! minijinja already limits the nesting of brackets and blocks. But each `elif`, and each operator,
//! filter or lookup in a row, is one more level of the tree too.

use agac_base::text::SyntaxError;
use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;

use super::syntax_tree::byte_range;

const MAX_BRANCHES: usize = 500;
const MAX_OPERATORS: usize = 500;

/// Fails if `source` has too many `elif` branches, or too many operators in one expression. Call it
/// before parsing. It leaves other mistakes to the parser.
pub fn check_nesting(source: &str, syntax: &SyntaxConfig) -> Result<(), SyntaxError> {
    let mut branches = ElifCounter::default();
    let mut operators = OperatorDepthCounter::default();
    let mut follows_block_start = false;
    for (token, span) in tokenize(source, false, syntax.clone()).map_while(Result::ok) {
        match token {
            Token::Ident(keyword) if follows_block_start => branches.add(keyword),
            _ => operators.add(&token),
        }
        follows_block_start = matches!(token, Token::BlockStart);
        let span = byte_range(span);
        if branches.total > MAX_BRANCHES {
            let message = format!("an `if` has more than {MAX_BRANCHES} `elif` branches");
            return Err(SyntaxError::new(span, message, "look the value up in an object instead"));
        }
        if operators.depth() > MAX_OPERATORS {
            let message =
                format!("an expression has more than {MAX_OPERATORS} operators and filters");
            let hint = "split it with `{% set %}`, or use a list with `in` or `join`";
            return Err(SyntaxError::new(span, message, hint));
        }
    }
    Ok(())
}

/// Counts the `elif` branches of each open `if`.
#[derive(Default)]
struct ElifCounter {
    per_open_if: Vec<usize>,
    total: usize,
}

impl ElifCounter {
    fn add(&mut self, keyword: &str) {
        match (keyword, self.per_open_if.last_mut()) {
            ("if", _) => self.per_open_if.push(0),
            ("elif", Some(count)) => {
                *count += 1;
                self.total += 1;
            }
            ("endif", _) => self.total -= self.per_open_if.pop().unwrap_or(0),
            _ => {}
        }
    }
}

/// Gives an upper bound on the depth of the expression that is being read.
#[derive(Default)]
struct OperatorDepthCounter {
    /// The innermost open pair of brackets, or the tag itself if none is open.
    current: BracketDepth,
    /// The enclosing pairs, outermost first.
    outer: Vec<BracketDepth>,
    /// The sum of the operator counts in `outer`.
    outer_count: usize,
}

/// The depth of what has been read inside one pair of brackets, where commas separate the items.
#[derive(Default)]
struct BracketDepth {
    /// The number of operators in the current item.
    operator_count: usize,
    /// The depth of the current item's deepest part in brackets.
    inner_depth: usize,
    /// The depth of the deepest item before the last comma.
    earlier_items_depth: usize,
}

impl BracketDepth {
    fn depth(&self) -> usize {
        self.earlier_items_depth.max(self.operator_count + self.inner_depth)
    }
}

impl OperatorDepthCounter {
    fn depth(&self) -> usize {
        self.outer_count + self.current.depth()
    }

    fn add(&mut self, token: &Token<'_>) {
        match token {
            Token::VariableStart | Token::BlockStart => *self = Self::default(),
            Token::Comma => {
                self.current = BracketDepth {
                    earlier_items_depth: self.current.depth(),
                    ..BracketDepth::default()
                };
            }
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => {
                self.current.operator_count += 1;
                self.outer_count += self.current.operator_count;
                self.outer.push(std::mem::take(&mut self.current));
            }
            Token::ParenClose | Token::BracketClose | Token::BraceClose => {
                let depth = self.current.depth();
                self.current = self.outer.pop().unwrap_or_default();
                self.outer_count -= self.current.operator_count;
                self.current.inner_depth = self.current.inner_depth.max(depth);
            }
            Token::Ident("and" | "or" | "not" | "if" | "is")
            | Token::Plus
            | Token::Minus
            | Token::Mul
            | Token::Div
            | Token::FloorDiv
            | Token::Mod
            | Token::Pow
            | Token::Tilde
            | Token::Pipe
            | Token::Dot => self.current.operator_count += 1,
            _ => {}
        }
    }
}
