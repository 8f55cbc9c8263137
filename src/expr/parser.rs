//! The grammar of conditions, one function for each rule in `docs/guards.md`.

use serde_json::Value;

use super::token::{Kind, Token, tokens};
use super::{Expr, Field, Function, Node, Operator, SyntaxError};
use crate::text::clipped;

const MAX_BYTES: usize = 256 * 1024;
const MAX_NESTING: usize = 32;
/// Comparisons in a row, as in `a == b == c`. Each deepens the tree.
const MAX_CHAIN: usize = 8;

type Parsed<T> = Result<T, SyntaxError>;

pub(super) fn parse(text: &str) -> Parsed<Expr> {
    if text.len() > MAX_BYTES {
        let message = format!("the condition is longer than {} KiB", MAX_BYTES / 1024);
        return Err(SyntaxError::new(0..0, message, "decide in a `udf:` guard"));
    }
    let mut parser = Parser { tokens: tokens(text)?, at: 0, depth: 0, fields: Vec::new() };
    let root = parser.any()?;
    let hint = match parser.next().text {
        "" => return Ok(Expr { root, fields: parser.fields }),
        "<>" => "write `!=`",
        "[" => "write a list position after a dot, as in `source.tags.0`",
        ")" => "remove it, or add the `(` that it closes",
        _ => "join conditions with `AND` or `OR`, and put text in quotes",
    };
    Err(parser.expected("an operator", hint))
}

struct Parser<'a> {
    tokens: Vec<Token<'a>>,
    at: usize,
    depth: usize,
    fields: Vec<Field>,
}

impl<'a> Parser<'a> {
    fn next(&self) -> &Token<'a> {
        &self.tokens[self.at]
    }

    /// Takes the next token if it is this sign or keyword, in any case.
    fn eat(&mut self, text: &str) -> bool {
        let found = self.next().text.eq_ignore_ascii_case(text);
        self.at += usize::from(found);
        found
    }

    fn require(&mut self, text: &str, hint: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"), hint)) }
    }

    fn expected(&self, what: &str, hint: &str) -> SyntaxError {
        let token = self.next();
        let message = match token.kind {
            Kind::End => format!("expected {what}, but the condition ends"),
            _ => format!("expected {what}, found `{}`", clipped(token.text, 40)),
        };
        SyntaxError::new(token.span.clone(), message, hint)
    }

    fn nested(&mut self, rule: fn(&mut Self) -> Parsed<Node>) -> Parsed<Node> {
        if self.depth == MAX_NESTING {
            let message = format!("the condition nests more than {MAX_NESTING} levels deep");
            return Err(SyntaxError::new(
                self.next().span.clone(),
                message,
                "simplify it, or decide in a `udf:` guard",
            ));
        }
        self.depth += 1;
        let node = rule(self);
        self.depth -= 1;
        node
    }

    fn any(&mut self) -> Parsed<Node> {
        self.joined("OR", Self::all, Node::Any)
    }

    fn all(&mut self) -> Parsed<Node> {
        self.joined("AND", Self::not, Node::All)
    }

    fn joined(
        &mut self,
        word: &str,
        part: fn(&mut Self) -> Parsed<Node>,
        join: fn(Vec<Node>) -> Node,
    ) -> Parsed<Node> {
        let mut parts = vec![part(self)?];
        while self.eat(word) {
            parts.push(part(self)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { join(parts) })
    }

    fn not(&mut self) -> Parsed<Node> {
        if self.eat("NOT") {
            Ok(Node::Not(Box::new(self.nested(Self::not)?)))
        } else {
            self.comparison()
        }
    }

    fn comparison(&mut self) -> Parsed<Node> {
        let mut left = self.postfix()?;
        for _ in 0..=MAX_CHAIN {
            let Some((operator, negated)) = self.operator()? else { return Ok(left) };
            let right =
                if operator == Operator::Between { self.bounds()? } else { self.postfix()? };
            left =
                Node::Compare { left: Box::new(left), operator, negated, right: Box::new(right) };
        }
        Err(SyntaxError::new(
            self.next().span.clone(),
            "too many comparisons in a row",
            "join comparisons with `AND`",
        ))
    }

    fn operator(&mut self) -> Parsed<Option<(Operator, bool)>> {
        if let Some(sign) = Operator::SIGNS.into_iter().find(|sign| self.eat(sign.spelling())) {
            return Ok(Some((sign, false)));
        }
        let negated = self.eat("NOT");
        match Operator::WORDS.into_iter().find(|word| self.eat(word.spelling())) {
            None if negated => Err(self.expected(
                "`IN`, `LIKE`, `CONTAINS` or `BETWEEN`",
                "for \"not equal\", write `!=`",
            )),
            word => Ok(word.map(|word| (word, negated))),
        }
    }

    /// `2 AND 7`, `[2, 7]` or a field that holds such a list.
    fn bounds(&mut self) -> Parsed<Node> {
        const HINT: &str = "write `BETWEEN 2 AND 7`; to compare with fields, use `>=` and `<=`";
        if let Some(low) = self.literal() {
            self.require("AND", HINT)?;
            let high =
                self.literal().ok_or_else(|| self.expected("a number or quoted text", HINT))?;
            return Ok(Node::Literal(Value::Array(vec![low, high])));
        }
        let start = self.next().span.start;
        match self.operand()? {
            Node::Literal(Value::Array(bounds)) if bounds.len() != 2 => Err(SyntaxError::new(
                start..self.tokens[self.at - 1].span.end,
                "`BETWEEN` takes two bounds",
                HINT,
            )),
            bounds => Ok(bounds),
        }
    }

    fn postfix(&mut self) -> Parsed<Node> {
        let operand = self.operand()?;
        if !self.eat("IS") {
            return Ok(operand);
        }
        let negated = self.eat("NOT");
        self.require("NULL", "`IS` only tests for null; compare other values with `==` or `!=`")?;
        Ok(Node::IsNull { operand: Box::new(operand), negated })
    }

    fn operand(&mut self) -> Parsed<Node> {
        if let Some(value) = self.literal() {
            return Ok(Node::Literal(value));
        }
        if self.eat("[") {
            return self.list();
        }
        if self.eat("(") {
            let inner = self.nested(Self::any)?;
            self.require(")", "close each `(`; a list goes in square brackets, as in `IN [1, 2]`")?;
            return Ok(inner);
        }
        let Token { kind, text, span } = self.next().clone();
        let reserved =
            ["AND", "OR", "NOT", "IS"].into_iter().chain(Operator::WORDS.map(Operator::spelling));
        if !matches!(kind, Kind::Word)
            || reserved.into_iter().any(|word| word.eq_ignore_ascii_case(text))
        {
            return Err(
                self.expected("a field or a value", "a condition looks like `review.stars >= 4`")
            );
        }
        self.at += 1;
        if !self.eat("(") {
            self.fields.push(Field { path: text.split('.').map(str::to_owned).collect(), span });
            return Ok(Node::Field(self.fields.len() - 1));
        }
        let Some(function) =
            Function::ALL.into_iter().find(|known| known.spelling().eq_ignore_ascii_case(text))
        else {
            let message = format!("unknown function `{}`", clipped(text, 40));
            return Err(SyntaxError::new(
                span,
                message,
                "the functions are LENGTH, UPPER, LOWER and TRIM",
            ));
        };
        let argument = self.nested(Self::operand)?;
        self.require(")", "a function takes one field or value")?;
        Ok(Node::Call(function, Box::new(argument)))
    }

    fn list(&mut self) -> Parsed<Node> {
        const HINT: &str = "a list looks like `[\"red\", \"green\"]` or `[1, 2]`";
        let mut items = Vec::new();
        while !self.eat("]") {
            items.push(
                self.literal().ok_or_else(|| self.expected("a number or quoted text", HINT))?,
            );
            if !self.eat(",") {
                self.require("]", HINT)?;
                break;
            }
        }
        Ok(Node::Literal(Value::Array(items)))
    }

    fn literal(&mut self) -> Option<Value> {
        if let Kind::Literal(value) = self.next().kind.clone() {
            self.at += 1;
            return Some(value);
        }
        let words =
            [("TRUE", Value::Bool(true)), ("FALSE", Value::Bool(false)), ("NULL", Value::Null)];
        words.into_iter().find(|(word, _)| self.eat(word)).map(|(_, value)| value)
    }
}
