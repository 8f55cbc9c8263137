//! Rewrites a template's source so that it checks the size of each list and object that it builds.
//!
//! In a few steps, a template can build a value that takes hours to print or that overflows the
//! stack. minijinja has no hook for that, so this file parses the template and wraps the risky
//! expressions in calls to the check functions of [`super::limits`]. Each check function returns
//! its argument, or fails the rendering.
//!
//! | Written                | Rewritten                          |
//! |------------------------|------------------------------------|
//! | `a + b`                | `__joined((a + b))`                |
//! | `a * 3`                | `__built((a * 3))`                 |
//! | `[a, b]`               | `__built(([a, b]))`                |
//! | `{% set ns.all = a %}` | `{% set ns.all = __stored((a)) %}` |
//! | `loop.cycle(a, b)`     | `loop.cycle(*__cycled(a, b))`      |
//!
//! Here `ns` is a Jinja `namespace()`, the one built-in object whose fields a template can assign.
//! Text is only ever inserted, so an error's position can be mapped back to what the user wrote.

use std::ops::Range;

use minijinja::machinery::Span;
use minijinja::machinery::ast::{BinOp, BinOpKind, Call, CallArg, Expr, Macro, Set, Stmt};
use minijinja::syntax::SyntaxConfig;

use super::limits::{CHECK_BUILT_FN, CHECK_CYCLE_FN, CHECK_JOINED_FN, CHECK_STORED_FN};
use super::syntax_tree::{argument_value, byte_range};

/// In a chain such as `a + b + c + ...`, only one operator in this many is checked. Each check
/// nests the chain in one more call, and the parser limits nesting.
const OPERATORS_PER_CHECK: usize = 16;

/// A template's source with the check calls inserted. Its lines keep their numbers.
#[derive(Debug, Default)]
pub struct InstrumentedTemplate {
    pub text: String,
    /// The pieces of `text` that are not in the source, in order.
    insertions: Vec<InsertedRange>,
}

/// The place of one inserted piece of text, before and after the rewrite.
#[derive(Debug)]
struct InsertedRange {
    /// The bytes that the piece takes up in the rewritten text.
    in_text: Range<usize>,
    /// The offset in the source at which it was inserted.
    source_offset: usize,
}

impl InstrumentedTemplate {
    /// Inserts the checks into `source`, which must have passed [`super::check_nesting`]. A source
    /// that does not parse stays as it is.
    pub fn new(source: &str, syntax: &SyntaxConfig) -> Self {
        let mut planner = CheckPlanner { source, insertions: Vec::new() };
        if let Ok(tree) = minijinja::machinery::parse(source, "", syntax.clone()) {
            planner.visit_statement(&tree);
        }
        // The sort is stable, so of two calls that open at one offset the outer stays first.
        planner.insertions.sort_by_key(|planned| planned.source_offset);

        let mut text = String::new();
        let mut insertions = Vec::new();
        let mut copied_to = 0;
        for PlannedInsertion { source_offset, code } in planner.insertions {
            text += &source[copied_to..source_offset];
            copied_to = source_offset;
            let start = text.len();
            text += &code;
            insertions.push(InsertedRange { in_text: start..text.len(), source_offset });
        }
        text += &source[copied_to..];
        Self { text, insertions }
    }

    /// Maps a range of the rewritten text to the source. The range of a check's call maps to the
    /// expression that it checks.
    pub fn source_range(&self, range: Range<usize>) -> Range<usize> {
        self.source_offset(range.start)..self.source_offset(range.end)
    }

    /// Maps an offset in the rewritten text to the source, by way of the last insertion that starts
    /// at or before it. An offset inside an insertion maps to the place where it was inserted.
    fn source_offset(&self, text_offset: usize) -> usize {
        let started_count =
            self.insertions.partition_point(|inserted| inserted.in_text.start <= text_offset);
        match self.insertions[..started_count].last() {
            Some(last) => last.source_offset + text_offset.saturating_sub(last.in_text.end),
            None => text_offset,
        }
    }

    /// Returns a range of the rewritten text with the inserted pieces left out. The caller passes
    /// that text, since it may have moved `self.text` into a minijinja environment.
    pub(super) fn excerpt(&self, text: &str, range: Range<usize>) -> String {
        let mut excerpt = String::new();
        let mut copied_to = range.start;
        for InsertedRange { in_text, .. } in &self.insertions {
            if in_text.start >= range.end {
                break;
            }
            excerpt += text.get(copied_to..in_text.start).unwrap_or_default();
            copied_to = copied_to.max(in_text.end);
        }
        excerpt + text.get(copied_to..range.end).unwrap_or_default()
    }
}

/// A piece of template code, and the offset in the source at which it is to be inserted.
struct PlannedInsertion {
    source_offset: usize,
    code: String,
}

/// Walks a syntax tree and notes what to insert where. It visits an expression before its parts.
struct CheckPlanner<'a> {
    source: &'a str,
    insertions: Vec<PlannedInsertion>,
}

impl CheckPlanner<'_> {
    fn insert(&mut self, source_offset: usize, code: String) {
        self.insertions.push(PlannedInsertion { source_offset, code });
    }

    /// Makes the code in `range` the one argument of a call to `function`.
    fn wrap_in_call(&mut self, function: &str, range: Range<usize>) {
        // The space separates the name from a keyword. The inner brackets keep `a, b` one value.
        self.insert(range.start, format!(" {function}(("));
        self.insert(range.end, "))".to_owned());
    }

    /// Returns the offset just past the first `symbol` at or after `start`.
    fn offset_after(&self, symbol: char, start: usize) -> Option<usize> {
        Some(start + self.source[start..].find(symbol)? + symbol.len_utf8())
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
            Stmt::ForLoop(for_loop) => {
                self.visit_expressions(for_loop.filter_expr.iter().chain([&for_loop.iter]));
                self.visit_block(&for_loop.body);
                self.visit_block(&for_loop.else_body);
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
            Stmt::Do(do_tag) => self.visit_call(&do_tag.call),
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

    /// Plans the checks for `{% set target = value %}`. `tag_range` covers the statement.
    fn visit_assignment(&mut self, set: &Set<'_>, tag_range: Range<usize>) {
        // A tuple without brackets has no accurate span, so the value is located by the `=`.
        let Some(value_start) = self.offset_after('=', tag_range.start) else { return };
        let value_range = value_start..tag_range.end;
        match &set.expr {
            // In `ns.items = ns.items + [item]`, checking only what is new keeps a loop's running
            // time linear.
            Expr::BinOp(sum)
                if matches!(sum.op, BinOpKind::Add) && is_same_field(&sum.left, &set.target) =>
            {
                let Some(added_start) = self.offset_after('+', value_start) else { return };
                let sum_range = byte_range(sum.span());
                let added_range = added_start..sum_range.end;
                self.wrap_in_call(CHECK_JOINED_FN, sum_range);
                self.wrap_in_call(CHECK_STORED_FN, added_range);
                self.visit_expression(&sum.right);
            }
            Expr::Const(_) => {}
            // This arm wraps the tuple itself, since `visit_expression` would rely on its span.
            Expr::Tuple(tuple) => {
                let check = if assigns_to_namespace(&set.target) {
                    CHECK_STORED_FN
                } else {
                    CHECK_BUILT_FN
                };
                self.wrap_in_call(check, value_range);
                self.visit_expressions(&tuple.items);
            }
            value => {
                if assigns_to_namespace(&set.target) {
                    self.wrap_in_call(CHECK_STORED_FN, value_range);
                }
                self.visit_expression(value);
            }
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

    /// Plans the check for `+` or `*`. The chain `a + b + c` is parsed as `(a + b) + c`, so it is
    /// walked from its last operator to its first. `chain_index` counts the operators of the same
    /// chain that have been passed on the way.
    fn visit_binary_op(&mut self, operation: &BinOp<'_>, span: Span, chain_index: usize) {
        let check = check_function_for(operation);
        if let Some(check) = check
            && chain_index.is_multiple_of(OPERATORS_PER_CHECK)
        {
            self.wrap_in_call(check, byte_range(span));
        }
        match &operation.left {
            Expr::BinOp(left) if check_function_for(left) == check => {
                self.visit_binary_op(left, left.span(), chain_index + 1);
            }
            left => self.visit_expression(left),
        }
        self.visit_expression(&operation.right);
    }

    /// Plans the check for a list, a tuple or an object. One that contains only literals needs
    /// none, since it is no larger than its source.
    fn visit_collection<'e, 's: 'e>(
        &mut self,
        items: impl Iterator<Item = &'e Expr<'s>> + Clone,
        span: Span,
    ) {
        // A nested list or object gets a check of its own, if it needs one.
        let is_literal = |item: &Expr<'_>| {
            matches!(item, Expr::Const(_) | Expr::List(_) | Expr::Tuple(_) | Expr::Map(_))
        };
        if !items.clone().all(is_literal) {
            self.wrap_in_call(CHECK_BUILT_FN, byte_range(span));
        }
        self.visit_expressions(items);
    }

    /// Turns `x.cycle(a, b)` into `x.cycle(*__cycled(a, b))`, and leaves other calls alone.
    fn wrap_cycle_arguments(&mut self, call: &Call<'_>, span: Span) {
        let Expr::GetAttr(method) = &call.expr else { return };
        let name_end = byte_range(method.span()).end;
        if method.name == "cycle"
            && let Some(bracket_distance) = self.source[name_end..].find('(')
        {
            self.insert(name_end + bracket_distance, format!("(*{CHECK_CYCLE_FN}"));
            self.insert(byte_range(span).end, ")".to_owned());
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

/// Returns the name of the check for an operator's result, if the operator can build a list.
fn check_function_for(operation: &BinOp<'_>) -> Option<&'static str> {
    match operation.op {
        BinOpKind::Add => Some(CHECK_JOINED_FN),
        BinOpKind::Mul => Some(CHECK_BUILT_FN),
        _ => None,
    }
}

/// Returns whether an assignment to `target` sets a field of a namespace, as `ns.total` does.
fn assigns_to_namespace(target: &Expr<'_>) -> bool {
    match target {
        Expr::GetAttr(_) => true,
        Expr::List(targets) => targets.items.iter().any(assigns_to_namespace),
        Expr::Tuple(targets) => targets.items.iter().any(assigns_to_namespace),
        _ => false,
    }
}

/// Returns whether both expressions are the same `name.field`.
fn is_same_field(first: &Expr<'_>, second: &Expr<'_>) -> bool {
    let (Expr::GetAttr(first), Expr::GetAttr(second)) = (first, second) else { return false };
    first.name == second.name
        && matches!((&first.expr, &second.expr), (Expr::Var(a), Expr::Var(b)) if a.id == b.id)
}
