//! Puts the checks of [`super::limits`] around the expressions that build or store lists and objects.

use std::ops::Range;

use minijinja::machinery::Span;
use minijinja::machinery::ast::{BinOp, BinOpKind, Call, CallArg, Expr, Macro, Set, Stmt};
use minijinja::syntax::SyntaxConfig;

use super::limits::{CHECK_BUILT_FN, CHECK_CYCLE_FN, CHECK_JOINED_FN, CHECK_STORED_FN};
use super::reads::argument_value;

/// In a long sum, one in so many `+` is checked, since each check nests the sum in a call.
const OPERATORS_PER_CHECK: usize = 16;

/// A template with the checks in it. Its lines keep their numbers.
#[derive(Debug, Default)]
pub struct InstrumentedTemplate {
    pub text: String,
    /// Each insertion's range in `text`, and its offset in the source.
    insertions: Vec<(Range<usize>, usize)>,
}

impl InstrumentedTemplate {
    /// `source` must have passed [`super::check_nesting`]. One that does not parse stays as it is.
    pub fn new(source: &str, syntax: &SyntaxConfig) -> Self {
        let mut finder = CheckInserter { source, insertions: Vec::new() };
        if let Ok(tree) = minijinja::machinery::parse(source, "", syntax.clone()) {
            finder.visit_statement(&tree);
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
    pub fn source_range(&self, range: Range<usize>) -> Range<usize> {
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

struct CheckInserter<'a> {
    source: &'a str,
    /// Each with its offset in the source.
    insertions: Vec<(usize, String)>,
}

impl CheckInserter<'_> {
    fn wrap_in_call(&mut self, function: &str, range: Range<usize>) {
        // The space parts the name from a keyword, and the inner brackets keep `a, b` one value.
        self.insertions.push((range.start, format!(" {function}((")));
        self.insertions.push((range.end, "))".to_owned()));
    }

    fn visit_block(&mut self, body: &[Stmt<'_>]) {
        for statement in body {
            self.visit_statement(statement);
        }
    }

    fn visit_statement(&mut self, statement: &Stmt<'_>) {
        match statement {
            Stmt::Template(template) => self.visit_block(&template.children),
            Stmt::EmitExpr(emit) => self.visit_expression(&emit.expr),
            Stmt::IfCond(branch) => {
                self.visit_expression(&branch.expr);
                self.visit_block(&branch.true_body);
                self.visit_block(&branch.false_body);
            }
            Stmt::ForLoop(each) => {
                self.visit_expressions(each.filter_expr.iter().chain([&each.iter]));
                self.visit_block(&each.body);
                self.visit_block(&each.else_body);
            }
            Stmt::WithBlock(with) => {
                self.visit_expressions(with.assignments.iter().map(|(_, value)| value));
                self.visit_block(&with.body);
            }
            Stmt::Set(set) => self.visit_assignment(set, byte_range(set.span())),
            Stmt::SetBlock(set) => {
                self.visit_expressions(&set.filter);
                self.visit_block(&set.body);
            }
            Stmt::AutoEscape(block) => self.visit_block(&block.body),
            Stmt::Block(block) => self.visit_block(&block.body),
            Stmt::FilterBlock(block) => {
                self.visit_expression(&block.filter);
                self.visit_block(&block.body);
            }
            Stmt::Macro(definition) => self.visit_macro(definition),
            Stmt::CallBlock(block) => {
                self.visit_call(&block.call);
                self.visit_macro(&block.macro_decl);
            }
            Stmt::Do(effect) => self.visit_call(&effect.call),
            Stmt::EmitRaw(_)
            | Stmt::Continue(_)
            | Stmt::Break(_)
            | Stmt::Import(_)
            | Stmt::FromImport(_)
            | Stmt::Extends(_)
            | Stmt::Include(_) => {}
        }
    }

    fn visit_macro(&mut self, definition: &Macro<'_>) {
        self.visit_expressions(&definition.defaults);
        self.visit_block(&definition.body);
    }

    fn visit_assignment(&mut self, set: &Set<'_>, whole: Range<usize>) {
        let after = |sign: char, from: usize| Some(from + self.source[from..].find(sign)? + 1);
        let Some(start) = after('=', whole.start) else { return };
        match &set.expr {
            // In `ns.items = ns.items + [item]`, checking only what is new keeps a loop linear.
            Expr::BinOp(sum)
                if matches!(sum.op, BinOpKind::Add) && is_same_field(&sum.left, &set.target) =>
            {
                let Some(added) = after('+', start) else { return };
                self.wrap_in_call(CHECK_JOINED_FN, byte_range(sum.span()));
                self.wrap_in_call(CHECK_STORED_FN, added..byte_range(sum.span()).end);
                return self.visit_expression(&sum.right);
            }
            Expr::Const(_) => {}
            _ if assigns_to_namespace(&set.target) => {
                self.wrap_in_call(CHECK_STORED_FN, start..whole.end)
            }
            Expr::Tuple(_) => self.wrap_in_call(CHECK_BUILT_FN, start..whole.end),
            _ => {}
        }
        match &set.expr {
            // A tuple that has no brackets has no true span.
            Expr::Tuple(tuple) => self.visit_expressions(&tuple.items),
            value => self.visit_expression(value),
        }
    }

    fn visit_expressions<'e, 's: 'e>(
        &mut self,
        expressions: impl IntoIterator<Item = &'e Expr<'s>>,
    ) {
        for expression in expressions {
            self.visit_expression(expression);
        }
    }

    fn visit_expression(&mut self, expression: &Expr<'_>) {
        match expression {
            Expr::Var(_) | Expr::Const(_) => {}
            Expr::GetAttr(access) => self.visit_expression(&access.expr),
            Expr::GetItem(access) => self.visit_expressions([&access.expr, &access.subscript_expr]),
            Expr::Slice(slice) => {
                self.visit_expression(&slice.expr);
                self.visit_expressions(
                    [&slice.start, &slice.stop, &slice.step].into_iter().flatten(),
                );
            }
            Expr::UnaryOp(operation) => self.visit_expression(&operation.expr),
            Expr::BinOp(operation) => self.visit_binary_op(operation, operation.span(), 0),
            Expr::Compare(chain) => {
                self.visit_expressions(
                    chain.ops.iter().map(|link| &link.expr).chain([&chain.expr]),
                );
            }
            Expr::IfExpr(choice) => {
                self.visit_expressions([&choice.test_expr, &choice.true_expr]);
                self.visit_expressions(&choice.false_expr);
            }
            Expr::Filter(filter) => {
                self.visit_expressions(&filter.expr);
                self.visit_arguments(&filter.args);
            }
            Expr::Test(test) => {
                self.visit_expression(&test.expr);
                self.visit_arguments(&test.args);
            }
            Expr::Call(call) => {
                self.wrap_cycle_arguments(call, call.span());
                self.visit_call(call);
            }
            Expr::List(list) => self.visit_collection(list.items.iter(), list.span()),
            Expr::Tuple(tuple) => self.visit_collection(tuple.items.iter(), tuple.span()),
            Expr::Map(map) => self.visit_collection(map.keys.iter().chain(&map.values), map.span()),
        }
    }

    /// `position` counts the same operators that follow this one in a row.
    fn visit_binary_op(&mut self, operation: &BinOp<'_>, span: Span, position: usize) {
        let check = check_function_for(operation);
        if let Some(check) = check.filter(|_| position.is_multiple_of(OPERATORS_PER_CHECK)) {
            self.wrap_in_call(check, byte_range(span));
        }
        match &operation.left {
            Expr::BinOp(left) if check_function_for(left) == check => {
                self.visit_binary_op(left, left.span(), position + 1);
            }
            left => self.visit_expression(left),
        }
        self.visit_expression(&operation.right);
    }

    fn visit_collection<'e, 's: 'e>(
        &mut self,
        items: impl Iterator<Item = &'e Expr<'s>> + Clone,
        span: Span,
    ) {
        // A list or an object inside it has a check of its own, if it needs one.
        let is_written_out = |item: &Expr<'_>| {
            matches!(item, Expr::Const(_) | Expr::List(_) | Expr::Tuple(_) | Expr::Map(_))
        };
        if !items.clone().all(is_written_out) {
            self.wrap_in_call(CHECK_BUILT_FN, byte_range(span));
        }
        self.visit_expressions(items);
    }

    /// Checks the arguments of `loop.cycle`.
    fn wrap_cycle_arguments(&mut self, call: &Call<'_>, span: Span) {
        let Expr::GetAttr(method) = &call.expr else { return };
        let name_end = byte_range(method.span()).end;
        if method.name == "cycle"
            && let Some(bracket) = self.source[name_end..].find('(')
        {
            self.insertions.push((name_end + bracket, format!("(*{CHECK_CYCLE_FN}")));
            self.insertions.push((byte_range(span).end, ")".to_owned()));
        }
    }

    fn visit_call(&mut self, call: &Call<'_>) {
        self.visit_expression(&call.expr);
        self.visit_arguments(&call.args);
    }

    fn visit_arguments(&mut self, arguments: &[CallArg<'_>]) {
        self.visit_expressions(arguments.iter().map(argument_value));
    }
}

fn check_function_for(operation: &BinOp<'_>) -> Option<&'static str> {
    match operation.op {
        BinOpKind::Add => Some(CHECK_JOINED_FN),
        BinOpKind::Mul => Some(CHECK_BUILT_FN),
        _ => None,
    }
}

/// Whether an assignment to `target` changes a namespace.
fn assigns_to_namespace(target: &Expr<'_>) -> bool {
    match target {
        Expr::GetAttr(_) => true,
        Expr::List(targets) => targets.items.iter().any(assigns_to_namespace),
        Expr::Tuple(targets) => targets.items.iter().any(assigns_to_namespace),
        _ => false,
    }
}

/// Whether both are the same `name.field`.
fn is_same_field(first: &Expr<'_>, second: &Expr<'_>) -> bool {
    let (Expr::GetAttr(first), Expr::GetAttr(second)) = (first, second) else { return false };
    first.name == second.name
        && matches!((&first.expr, &second.expr), (Expr::Var(a), Expr::Var(b)) if a.id == b.id)
}

fn byte_range(span: Span) -> Range<usize> {
    span.start_offset as usize..span.end_offset as usize
}
