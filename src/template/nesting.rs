//! Refuses a template whose syntax tree would be deep enough to overflow the stack.
//!
//! minijinja bounds brackets and blocks. But each `elif`, and each operator, filter or lookup in a
//! row, is one more level of the tree too.

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;

use super::SyntaxError;

const MAX_BRANCHES: usize = 500;
const MAX_OPERATORS: usize = 500;

/// Call it before `source` is parsed. It leaves other mistakes to the parser.
pub(crate) fn check_nesting(source: &str, syntax: &SyntaxConfig) -> Result<(), SyntaxError> {
    let mut branches = Branches::default();
    let mut operators = Operators::default();
    let mut opens_block = false;
    for (token, span) in tokenize(source, false, syntax.clone()).map_while(Result::ok) {
        match token {
            Token::Ident(keyword) if opens_block => branches.add(keyword),
            _ => operators.add(&token),
        }
        opens_block = matches!(token, Token::BlockStart);
        let span = span.start_offset as usize..span.end_offset as usize;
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
struct Branches {
    open: Vec<usize>,
    total: usize,
}

impl Branches {
    fn add(&mut self, keyword: &str) {
        match (keyword, self.open.last_mut()) {
            ("if", _) => self.open.push(0),
            ("elif", Some(count)) => {
                *count += 1;
                self.total += 1;
            }
            ("endif", _) => self.total -= self.open.pop().unwrap_or(0),
            _ => {}
        }
    }
}

/// Gives an upper bound on the depth of the expression that is being read.
#[derive(Default)]
struct Operators {
    current: Bracket,
    outer: Vec<Bracket>,
    /// The operators that the outer brackets have had so far.
    outer_count: usize,
}

/// What has been read inside one pair of brackets.
#[derive(Default)]
struct Bracket {
    /// The operators of the present item.
    count: usize,
    /// The depth of the present item's deepest part in brackets.
    inner: usize,
    /// The depth of the deepest item before the last comma.
    earlier: usize,
}

impl Bracket {
    fn depth(&self) -> usize {
        self.earlier.max(self.count + self.inner)
    }
}

impl Operators {
    fn depth(&self) -> usize {
        self.outer_count + self.current.depth()
    }

    fn add(&mut self, token: &Token<'_>) {
        match token {
            Token::VariableStart | Token::BlockStart => *self = Self::default(),
            Token::Comma => {
                self.current = Bracket { earlier: self.current.depth(), ..Bracket::default() };
            }
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => {
                self.current.count += 1;
                self.outer_count += self.current.count;
                self.outer.push(std::mem::take(&mut self.current));
            }
            Token::ParenClose | Token::BracketClose | Token::BraceClose => {
                let depth = self.current.depth();
                self.current = self.outer.pop().unwrap_or_default();
                self.outer_count -= self.current.count;
                self.current.inner = self.current.inner.max(depth);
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
            | Token::Dot => self.current.count += 1,
            _ => {}
        }
    }
}
