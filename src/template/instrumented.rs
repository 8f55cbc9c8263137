//! Puts the checks of [`super::limits`] around the expressions that build or store lists and objects.

use std::ops::Range;

use minijinja::machinery::Span;
use minijinja::machinery::ast::{BinOp, BinOpKind, Call, CallArg, Expr, Macro, Set, Stmt};
use minijinja::syntax::SyntaxConfig;

use super::limits::{BUILT, CYCLED, JOINED, STORED};
use super::reads::argument_value;

/// In a long sum, one in so many `+` is checked, since each check nests the sum in a call.
const OPERATORS_PER_CHECK: usize = 16;

/// A template with the checks in it. Its lines keep their numbers.
#[derive(Debug, Default)]
pub(crate) struct Instrumented {
    pub(crate) text: String,
    /// Each insertion's range in `text`, and its offset in the source.
    insertions: Vec<(Range<usize>, usize)>,
}

impl Instrumented {
    /// `source` must have passed [`super::check_nesting`]. One that does not parse stays as it is.
    pub(crate) fn new(source: &str, syntax: &SyntaxConfig) -> Self {
        let mut finder = Finder { source, insertions: Vec::new() };
        if let Ok(tree) = minijinja::machinery::parse(source, "", syntax.clone()) {
            finder.statement(&tree);
        }
        // The sort is stable, so of two calls that open at one place the outer stays first.
        finder.insertions.sort_by_key(|(offset, _)| *offset);
        let mut result = Self::default();
        let mut done = 0;
        for (offset, inserted) in finder.insertions {
            result.text += &source[done..offset];
            let start = result.text.len();
            result.text += &inserted;
            result.insertions.push((start..result.text.len(), offset));
            done = offset;
        }
        result.text += &source[done..];
        result
    }

    /// Where a range of the text is in the source. A check's call stands for what it checks.
    pub(crate) fn source_range(&self, range: Range<usize>) -> Range<usize> {
        let offset = |at: usize| {
            let passed = self.insertions.partition_point(|(inserted, _)| inserted.start <= at);
            match passed.checked_sub(1).map(|last| &self.insertions[last]) {
                Some((inserted, offset)) => offset + at.saturating_sub(inserted.end),
                None => at,
            }
        };
        offset(range.start)..offset(range.end)
    }

    /// A range of the text, without the checks in it. The text is given, as its owner may take it.
    pub(super) fn excerpt(&self, text: &str, range: Range<usize>) -> String {
        let mut excerpt = String::new();
        let mut done = range.start;
        for (inserted, _) in self.insertions.iter().take_while(|(at, _)| at.start < range.end) {
            excerpt += text.get(done..inserted.start).unwrap_or_default();
            done = done.max(inserted.end);
        }
        excerpt + text.get(done..range.end).unwrap_or_default()
    }
}

struct Finder<'a> {
    source: &'a str,
    /// Each with its offset in the source.
    insertions: Vec<(usize, String)>,
}

impl Finder<'_> {
    fn wrap(&mut self, function: &str, range: Range<usize>) {
        // The space parts the name from a keyword, and the inner brackets keep `a, b` one value.
        self.insertions.push((range.start, format!(" {function}((")));
        self.insertions.push((range.end, "))".to_owned()));
    }

    fn block(&mut self, body: &[Stmt<'_>]) {
        for statement in body {
            self.statement(statement);
        }
    }

    fn statement(&mut self, statement: &Stmt<'_>) {
        match statement {
            Stmt::Template(template) => self.block(&template.children),
            Stmt::EmitExpr(emit) => self.expression(&emit.expr),
            Stmt::IfCond(branch) => {
                self.expression(&branch.expr);
                self.block(&branch.true_body);
                self.block(&branch.false_body);
            }
            Stmt::ForLoop(each) => {
                self.expressions(each.filter_expr.iter().chain([&each.iter]));
                self.block(&each.body);
                self.block(&each.else_body);
            }
            Stmt::WithBlock(with) => {
                self.expressions(with.assignments.iter().map(|(_, value)| value));
                self.block(&with.body);
            }
            Stmt::Set(set) => self.assignment(set, bytes(set.span())),
            Stmt::SetBlock(set) => {
                self.expressions(&set.filter);
                self.block(&set.body);
            }
            Stmt::AutoEscape(block) => self.block(&block.body),
            Stmt::Block(block) => self.block(&block.body),
            Stmt::FilterBlock(block) => {
                self.expression(&block.filter);
                self.block(&block.body);
            }
            Stmt::Macro(definition) => self.definition(definition),
            Stmt::CallBlock(block) => {
                self.call(&block.call);
                self.definition(&block.macro_decl);
            }
            Stmt::Do(effect) => self.call(&effect.call),
            Stmt::EmitRaw(_)
            | Stmt::Continue(_)
            | Stmt::Break(_)
            | Stmt::Import(_)
            | Stmt::FromImport(_)
            | Stmt::Extends(_)
            | Stmt::Include(_) => {}
        }
    }

    fn definition(&mut self, definition: &Macro<'_>) {
        self.expressions(&definition.defaults);
        self.block(&definition.body);
    }

    fn assignment(&mut self, set: &Set<'_>, whole: Range<usize>) {
        let after = |sign: char, from: usize| Some(from + self.source[from..].find(sign)? + 1);
        let Some(start) = after('=', whole.start) else { return };
        match &set.expr {
            // In `ns.items = ns.items + [item]`, checking only what is new keeps a loop linear.
            Expr::BinOp(sum)
                if matches!(sum.op, BinOpKind::Add) && is_same_field(&sum.left, &set.target) =>
            {
                let Some(added) = after('+', start) else { return };
                self.wrap(JOINED, bytes(sum.span()));
                self.wrap(STORED, added..bytes(sum.span()).end);
                return self.expression(&sum.right);
            }
            Expr::Const(_) => {}
            _ if has_field(&set.target) => self.wrap(STORED, start..whole.end),
            Expr::Tuple(_) => self.wrap(BUILT, start..whole.end),
            _ => {}
        }
        match &set.expr {
            // A tuple that has no brackets has no true span.
            Expr::Tuple(tuple) => self.expressions(&tuple.items),
            value => self.expression(value),
        }
    }

    fn expressions<'e, 's: 'e>(&mut self, expressions: impl IntoIterator<Item = &'e Expr<'s>>) {
        for expression in expressions {
            self.expression(expression);
        }
    }

    fn expression(&mut self, expression: &Expr<'_>) {
        match expression {
            Expr::Var(_) | Expr::Const(_) => {}
            Expr::GetAttr(access) => self.expression(&access.expr),
            Expr::GetItem(access) => self.expressions([&access.expr, &access.subscript_expr]),
            Expr::Slice(slice) => {
                self.expression(&slice.expr);
                self.expressions([&slice.start, &slice.stop, &slice.step].into_iter().flatten());
            }
            Expr::UnaryOp(operation) => self.expression(&operation.expr),
            Expr::BinOp(operation) => self.operation(operation, operation.span(), 0),
            Expr::Compare(chain) => {
                self.expressions(chain.ops.iter().map(|link| &link.expr).chain([&chain.expr]));
            }
            Expr::IfExpr(choice) => {
                self.expressions([&choice.test_expr, &choice.true_expr]);
                self.expressions(&choice.false_expr);
            }
            Expr::Filter(filter) => {
                self.expressions(&filter.expr);
                self.arguments(&filter.args);
            }
            Expr::Test(test) => {
                self.expression(&test.expr);
                self.arguments(&test.args);
            }
            Expr::Call(call) => {
                self.check_cycle(call, call.span());
                self.call(call);
            }
            Expr::List(list) => self.literal(list.items.iter(), list.span()),
            Expr::Tuple(tuple) => self.literal(tuple.items.iter(), tuple.span()),
            Expr::Map(map) => self.literal(map.keys.iter().chain(&map.values), map.span()),
        }
    }

    /// `position` counts the same operators that follow this one in a row.
    fn operation(&mut self, operation: &BinOp<'_>, span: Span, position: usize) {
        let check = check_for(operation);
        if let Some(check) = check.filter(|_| position.is_multiple_of(OPERATORS_PER_CHECK)) {
            self.wrap(check, bytes(span));
        }
        match &operation.left {
            Expr::BinOp(left) if check_for(left) == check => {
                self.operation(left, left.span(), position + 1);
            }
            left => self.expression(left),
        }
        self.expression(&operation.right);
    }

    fn literal<'e, 's: 'e>(
        &mut self,
        items: impl Iterator<Item = &'e Expr<'s>> + Clone,
        span: Span,
    ) {
        // A list or an object inside it has a check of its own, if it needs one.
        let is_written_out = |item: &Expr<'_>| {
            matches!(item, Expr::Const(_) | Expr::List(_) | Expr::Tuple(_) | Expr::Map(_))
        };
        if !items.clone().all(is_written_out) {
            self.wrap(BUILT, bytes(span));
        }
        self.expressions(items);
    }

    /// Checks the arguments of `loop.cycle`.
    fn check_cycle(&mut self, call: &Call<'_>, span: Span) {
        let Expr::GetAttr(method) = &call.expr else { return };
        let name_end = bytes(method.span()).end;
        if method.name == "cycle"
            && let Some(bracket) = self.source[name_end..].find('(')
        {
            self.insertions.push((name_end + bracket, format!("(*{CYCLED}")));
            self.insertions.push((bytes(span).end, ")".to_owned()));
        }
    }

    fn call(&mut self, call: &Call<'_>) {
        self.expression(&call.expr);
        self.arguments(&call.args);
    }

    fn arguments(&mut self, arguments: &[CallArg<'_>]) {
        self.expressions(arguments.iter().map(argument_value));
    }
}

fn check_for(operation: &BinOp<'_>) -> Option<&'static str> {
    match operation.op {
        BinOpKind::Add => Some(JOINED),
        BinOpKind::Mul => Some(BUILT),
        _ => None,
    }
}

/// Whether an assignment to `target` changes a namespace.
fn has_field(target: &Expr<'_>) -> bool {
    match target {
        Expr::GetAttr(_) => true,
        Expr::List(targets) => targets.items.iter().any(has_field),
        Expr::Tuple(targets) => targets.items.iter().any(has_field),
        _ => false,
    }
}

/// Whether both are the same `name.field`.
fn is_same_field(first: &Expr<'_>, second: &Expr<'_>) -> bool {
    let (Expr::GetAttr(first), Expr::GetAttr(second)) = (first, second) else { return false };
    first.name == second.name
        && matches!((&first.expr, &second.expr), (Expr::Var(a), Expr::Var(b)) if a.id == b.id)
}

fn bytes(span: Span) -> Range<usize> {
    span.start_offset as usize..span.end_offset as usize
}
