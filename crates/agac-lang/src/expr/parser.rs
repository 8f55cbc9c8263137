//! Parses a guard condition by recursive descent, with one function for each rule of the grammar in
//! `docs/reference/guards.md`.

use agac_base::text::{SyntaxError, truncate_chars};
use serde_json::Value;

use super::ast::{Expr, ExprField, ExprFunction, ExprNode, Operator};
use super::lexer::{ExprToken, ExprTokenKind, tokenize};

const MAX_CONDITION_BYTES: usize = 256 * 1024;
const MAX_NESTING: usize = 32;
/// The limit on comparisons in a row, as in `a == b == c`. Each deepens the tree.
const MAX_CHAINED_COMPARISONS: usize = 8;
const MAX_QUOTED_TOKEN_CHARS: usize = 40;

type ExprParseResult<T> = Result<T, SyntaxError>;

impl Expr {
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        if text.len() > MAX_CONDITION_BYTES {
            let message =
                format!("the condition is longer than {} KiB", MAX_CONDITION_BYTES / 1024);
            return Err(SyntaxError::new(0..0, message, "decide in a `udf:` guard"));
        }
        let mut parser =
            ExprParser { tokens: tokenize(text)?, position: 0, depth: 0, fields: Vec::new() };
        let root = parser.parse_or()?;
        let hint = match parser.peek().text {
            "" => return Ok(Self { root, fields: parser.fields }),
            "<>" => "write `!=`",
            "[" => "write a list position after a dot, as in `source.tags.0`",
            ")" => "remove it, or add the `(` that it closes",
            _ => "join conditions with `AND` or `OR`, and put text in quotes",
        };
        Err(parser.expected_error("an operator", hint))
    }
}

struct ExprParser<'a> {
    tokens: Vec<ExprToken<'a>>,
    /// The index of the next token.
    position: usize,
    depth: usize,
    fields: Vec<ExprField>,
}

impl<'a> ExprParser<'a> {
    fn peek(&self) -> &ExprToken<'a> {
        &self.tokens[self.position]
    }

    /// Consumes the next token if it is this symbol or keyword, ignoring case, and returns whether
    /// it did.
    fn eat(&mut self, text: &str) -> bool {
        let found = self.peek().text.eq_ignore_ascii_case(text);
        if found {
            self.position += 1;
        }
        found
    }

    fn expect_token(&mut self, text: &str, hint: &str) -> ExprParseResult<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected_error(&format!("`{text}`"), hint)) }
    }

    fn expected_error(&self, what: &str, hint: &str) -> SyntaxError {
        let token = self.peek();
        let message = match token.kind {
            ExprTokenKind::End => format!("expected {what}, but the condition ends"),
            _ => format!(
                "expected {what}, found `{}`",
                truncate_chars(token.text, MAX_QUOTED_TOKEN_CHARS)
            ),
        };
        SyntaxError::new(token.span.clone(), message, hint)
    }

    /// Runs `rule` one level deeper, unless that would exceed the limit on nesting.
    fn parse_nested(
        &mut self,
        rule: fn(&mut Self) -> ExprParseResult<ExprNode>,
    ) -> ExprParseResult<ExprNode> {
        if self.depth == MAX_NESTING {
            let message = format!("the condition nests more than {MAX_NESTING} levels deep");
            return Err(SyntaxError::new(
                self.peek().span.clone(),
                message,
                "simplify it, or decide in a `udf:` guard",
            ));
        }
        self.depth += 1;
        let node = rule(self);
        self.depth -= 1;
        node
    }

    fn parse_or(&mut self) -> ExprParseResult<ExprNode> {
        self.parse_separated("OR", Self::parse_and, ExprNode::Or)
    }

    fn parse_and(&mut self) -> ExprParseResult<ExprNode> {
        self.parse_separated("AND", Self::parse_not, ExprNode::And)
    }

    /// Parses parts that `keyword` separates. If there are several, `join` makes one node of them.
    fn parse_separated(
        &mut self,
        keyword: &str,
        parse_part: fn(&mut Self) -> ExprParseResult<ExprNode>,
        join: fn(Vec<ExprNode>) -> ExprNode,
    ) -> ExprParseResult<ExprNode> {
        let mut parts = vec![parse_part(self)?];
        while self.eat(keyword) {
            parts.push(parse_part(self)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { join(parts) })
    }

    fn parse_not(&mut self) -> ExprParseResult<ExprNode> {
        if self.eat("NOT") {
            Ok(ExprNode::Not(Box::new(self.parse_nested(Self::parse_not)?)))
        } else {
            self.parse_comparison()
        }
    }

    fn parse_comparison(&mut self) -> ExprParseResult<ExprNode> {
        let mut left = self.parse_postfix()?;
        for _ in 0..=MAX_CHAINED_COMPARISONS {
            let Some((operator, negated)) = self.parse_operator()? else { return Ok(left) };
            let right = if operator == Operator::Between {
                self.parse_bounds()?
            } else {
                self.parse_postfix()?
            };
            left = ExprNode::Compare {
                left: Box::new(left),
                operator,
                negated,
                right: Box::new(right),
            };
        }
        Err(SyntaxError::new(
            self.peek().span.clone(),
            "too many comparisons in a row",
            "join comparisons with `AND`",
        ))
    }

    /// Parses a comparison operator, if one is next. The flag is true if `NOT` precedes it.
    fn parse_operator(&mut self) -> ExprParseResult<Option<(Operator, bool)>> {
        if let Some(symbol) = Operator::SYMBOLS.into_iter().find(|symbol| self.eat(symbol.as_str()))
        {
            return Ok(Some((symbol, false)));
        }
        let negated = self.eat("NOT");
        match Operator::KEYWORDS.into_iter().find(|keyword| self.eat(keyword.as_str())) {
            None if negated => Err(self.expected_error(
                "`IN`, `LIKE`, `CONTAINS` or `BETWEEN`",
                "for \"not equal\", write `!=`",
            )),
            keyword => Ok(keyword.map(|keyword| (keyword, negated))),
        }
    }

    /// Parses what follows `BETWEEN`: `2 AND 7`, `[2, 7]` or a field that contains such a list.
    fn parse_bounds(&mut self) -> ExprParseResult<ExprNode> {
        const HINT: &str = "write `BETWEEN 2 AND 7`; to compare with fields, use `>=` and `<=`";
        if let Some(low) = self.parse_literal() {
            self.expect_token("AND", HINT)?;
            let high = self
                .parse_literal()
                .ok_or_else(|| self.expected_error("a number or quoted text", HINT))?;
            return Ok(ExprNode::Literal(Value::Array(vec![low, high])));
        }
        let start = self.peek().span.start;
        match self.parse_operand()? {
            ExprNode::Literal(Value::Array(bounds)) if bounds.len() != 2 => Err(SyntaxError::new(
                start..self.tokens[self.position - 1].span.end,
                "`BETWEEN` takes two bounds",
                HINT,
            )),
            bounds => Ok(bounds),
        }
    }

    /// Parses an operand, and the `IS NULL` or `IS NOT NULL` that may follow it.
    fn parse_postfix(&mut self) -> ExprParseResult<ExprNode> {
        let operand = self.parse_operand()?;
        if !self.eat("IS") {
            return Ok(operand);
        }
        let negated = self.eat("NOT");
        self.expect_token(
            "NULL",
            "`IS` only tests for null; compare other values with `==` or `!=`",
        )?;
        Ok(ExprNode::IsNull { operand: Box::new(operand), negated })
    }

    fn parse_operand(&mut self) -> ExprParseResult<ExprNode> {
        if let Some(value) = self.parse_literal() {
            return Ok(ExprNode::Literal(value));
        }
        if self.eat("[") {
            return self.parse_list();
        }
        if self.eat("(") {
            let inner = self.parse_nested(Self::parse_or)?;
            self.expect_token(
                ")",
                "close each `(`; a list goes in square brackets, as in `IN [1, 2]`",
            )?;
            return Ok(inner);
        }
        self.parse_field_or_call()
    }

    fn parse_field_or_call(&mut self) -> ExprParseResult<ExprNode> {
        let ExprToken { kind, text, span } = self.peek().clone();
        if !matches!(kind, ExprTokenKind::Word) || is_reserved_word(text) {
            return Err(self.expected_error(
                "a field or a value",
                "a condition looks like `review.stars >= 4`",
            ));
        }
        self.position += 1;
        if !self.eat("(") {
            let path = text.split('.').map(str::to_owned).collect();
            self.fields.push(ExprField { path, span });
            return Ok(ExprNode::Field(self.fields.len() - 1));
        }
        let Some(function) =
            ExprFunction::ALL.into_iter().find(|known| known.as_str().eq_ignore_ascii_case(text))
        else {
            let message =
                format!("unknown function `{}`", truncate_chars(text, MAX_QUOTED_TOKEN_CHARS));
            return Err(SyntaxError::new(
                span,
                message,
                "the functions are LENGTH, UPPER, LOWER and TRIM",
            ));
        };
        let argument = self.parse_nested(Self::parse_operand)?;
        self.expect_token(")", "a function takes one field or value")?;
        Ok(ExprNode::Call(function, Box::new(argument)))
    }

    /// Parses the rest of a list, after its `[`.
    fn parse_list(&mut self) -> ExprParseResult<ExprNode> {
        const HINT: &str = "a list looks like `[\"red\", \"green\"]` or `[1, 2]`";
        let mut items = Vec::new();
        while !self.eat("]") {
            items.push(
                self.parse_literal()
                    .ok_or_else(|| self.expected_error("a number or quoted text", HINT))?,
            );
            if !self.eat(",") {
                self.expect_token("]", HINT)?;
                break;
            }
        }
        Ok(ExprNode::Literal(Value::Array(items)))
    }

    fn parse_literal(&mut self) -> Option<Value> {
        if let ExprTokenKind::Literal(value) = self.peek().kind.clone() {
            self.position += 1;
            return Some(value);
        }
        let words =
            [("TRUE", Value::Bool(true)), ("FALSE", Value::Bool(false)), ("NULL", Value::Null)];
        words.into_iter().find(|(word, _)| self.eat(word)).map(|(_, value)| value)
    }
}

fn is_reserved_word(text: &str) -> bool {
    let operators = Operator::KEYWORDS.map(Operator::as_str);
    ["AND", "OR", "NOT", "IS"].iter().chain(&operators).any(|word| word.eq_ignore_ascii_case(text))
}
