//! The outside data that a template names, found without rendering it.

use std::ops::Range;

use minijinja::machinery::Span;
use minijinja::machinery::ast::{BinOpKind, Call, CallArg, Expr, Macro, Stmt};
use minijinja::{Environment, Value};

use super::SyntaxError;

/// One mention of outside data, as far as its names are written out: `a.b[0].c` reads `a.b`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TemplateRead {
    pub path: Vec<String>,
    /// Bytes of the template's source.
    pub span: Range<usize>,
    /// It stands behind `is defined`, `default`, `.get()`, or an `if` that tests it or what holds it.
    /// The subject of a plain `if` is not itself guarded: it must exist, though it may be null.
    pub is_guarded: bool,
    /// It is itself the subject of `is defined`, `default` or `.get()`.
    pub is_existence_check: bool,
}

/// Also refuses what would fail for every record: unknown filters and tests, and other template files.
pub(super) fn collect_reads(
    tree: &Stmt<'_>,
    environment: &Environment<'_>,
) -> Result<Vec<TemplateRead>, SyntaxError> {
    let mut walk = ReadCollector {
        environment,
        locals: Vec::new(),
        tested_paths: Vec::new(),
        reads: Vec::new(),
        first_error: None,
    };
    walk.visit_statement(tree);
    walk.reads.sort_by_key(|read| read.span.start);
    walk.first_error.map_or(Ok(walk.reads), Err)
}

struct ReadCollector<'a> {
    environment: &'a Environment<'a>,
    locals: Vec<&'a str>,
    /// The paths that enclosing conditions look at.
    tested_paths: Vec<Vec<String>>,
    reads: Vec<TemplateRead>,
    first_error: Option<SyntaxError>,
}

impl<'a> ReadCollector<'a> {
    fn visit_block(&mut self, body: &[Stmt<'a>]) {
        // A macro may call one that is defined below it.
        self.locals.extend(
            body.iter().filter_map(|s| if let Stmt::Macro(m) = s { Some(m.name) } else { None }),
        );
        body.iter().for_each(|statement| self.visit_statement(statement));
    }

    fn with_local_scope(&mut self, inside: impl FnOnce(&mut Self)) {
        let outer = self.locals.len();
        inside(self);
        self.locals.truncate(outer);
    }

    fn with_condition(&mut self, condition: &Expr<'a>, inside: impl FnOnce(&mut Self)) {
        let (outer, first) = (self.tested_paths.len(), self.reads.len());
        self.visit_expression(condition);
        self.tested_paths.extend(self.reads[first..].iter().map(|read| read.path.clone()));
        inside(self);
        self.tested_paths.truncate(outer);
    }

    fn visit_statement(&mut self, statement: &Stmt<'a>) {
        match statement {
            Stmt::Template(template) => self.visit_block(&template.children),
            Stmt::EmitExpr(emit) => self.visit_expression(&emit.expr),
            Stmt::EmitRaw(_) | Stmt::Continue(_) | Stmt::Break(_) => {}
            Stmt::IfCond(branch) => self.with_condition(&branch.expr, |walk| {
                walk.visit_block(&branch.true_body);
                walk.visit_block(&branch.false_body);
            }),
            Stmt::ForLoop(each) => {
                self.visit_expression(&each.iter);
                self.with_local_scope(|walk| {
                    walk.declare_locals(&each.target);
                    walk.locals.push("loop");
                    walk.visit_expressions(&each.filter_expr);
                    walk.visit_block(&each.body);
                });
                self.with_local_scope(|walk| walk.visit_block(&each.else_body));
            }
            Stmt::WithBlock(with) => self.with_local_scope(|walk| {
                for (target, value) in &with.assignments {
                    walk.visit_expression(value);
                    walk.declare_locals(target);
                }
                walk.visit_block(&with.body);
            }),
            Stmt::Set(set) => {
                self.visit_expression(&set.expr);
                self.declare_locals(&set.target);
            }
            Stmt::SetBlock(set) => {
                self.visit_block(&set.body);
                self.visit_expressions(&set.filter);
                self.declare_locals(&set.target);
            }
            Stmt::AutoEscape(block) => self.visit_block(&block.body),
            Stmt::Block(block) => self.with_local_scope(|walk| walk.visit_block(&block.body)),
            Stmt::FilterBlock(block) => {
                self.visit_expression(&block.filter);
                self.visit_block(&block.body);
            }
            Stmt::Macro(definition) => self.visit_macro(definition),
            Stmt::CallBlock(block) => {
                self.visit_call(&block.call, block.call.span());
                self.visit_macro(&block.macro_decl);
            }
            Stmt::Do(effect) => self.visit_call(&effect.call, effect.call.span()),
            Stmt::Import(tag) => self.reject_file_load(tag.span()),
            Stmt::FromImport(tag) => self.reject_file_load(tag.span()),
            Stmt::Extends(tag) => self.reject_file_load(tag.span()),
            Stmt::Include(tag) => self.reject_file_load(tag.span()),
        }
    }

    fn visit_macro(&mut self, definition: &Macro<'a>) {
        self.with_local_scope(|walk| {
            walk.locals.extend(["caller", "varargs", "kwargs"]);
            definition.args.iter().for_each(|argument| walk.declare_locals(argument));
            walk.visit_expressions(&definition.defaults);
            walk.visit_block(&definition.body);
        });
    }

    fn declare_locals(&mut self, target: &Expr<'a>) {
        match target {
            Expr::Var(name) => self.locals.push(name.id),
            Expr::List(targets) => {
                targets.items.iter().for_each(|target| self.declare_locals(target))
            }
            Expr::Tuple(targets) => {
                targets.items.iter().for_each(|target| self.declare_locals(target))
            }
            _ => {}
        }
    }

    fn visit_expressions<'e>(&mut self, expressions: impl IntoIterator<Item = &'e Expr<'a>>)
    where
        'a: 'e,
    {
        expressions.into_iter().for_each(|expression| self.visit_expression(expression));
    }

    fn visit_expression(&mut self, expression: &Expr<'a>) {
        if let Some(read) = self.as_read(expression) {
            return self.record_read(read, false);
        }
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
            Expr::BinOp(operation)
                if matches!(operation.op, BinOpKind::ScAnd | BinOpKind::ScOr) =>
            {
                self.with_condition(&operation.left, |walk| {
                    walk.visit_expression(&operation.right)
                });
            }
            Expr::BinOp(operation) => self.visit_expressions([&operation.left, &operation.right]),
            Expr::Compare(chain) => {
                self.visit_expressions(chain.ops.iter().map(|link| &link.expr).chain([&chain.expr]))
            }
            Expr::IfExpr(choice) => self.with_condition(&choice.test_expr, |walk| {
                walk.visit_expressions(choice.false_expr.iter().chain([&choice.true_expr]));
            }),
            Expr::Filter(filter) => {
                self.require_known("filter", filter.name, filter.span());
                if let Some(subject) = &filter.expr {
                    self.visit_subject(subject, matches!(filter.name, "default" | "d"));
                }
                self.visit_arguments(&filter.args);
            }
            Expr::Test(test) => {
                self.require_known("test", test.name, test.span());
                self.visit_subject(&test.expr, matches!(test.name, "defined" | "undefined"));
                self.visit_arguments(&test.args);
            }
            Expr::Call(call) => self.visit_call(call, call.span()),
            Expr::List(list) => self.visit_expressions(&list.items),
            Expr::Tuple(tuple) => self.visit_expressions(&tuple.items),
            Expr::Map(map) => self.visit_expressions(map.keys.iter().chain(&map.values)),
        }
    }

    fn visit_subject(&mut self, subject: &Expr<'a>, guarded: bool) {
        match self.as_read(subject) {
            Some(read) => self.record_read(read, guarded),
            None => self.visit_expression(subject),
        }
    }

    fn visit_call(&mut self, call: &Call<'a>, span: Span) {
        match &call.expr {
            Expr::Var(function)
                if self.environment.globals().any(|(name, _)| name == function.id) => {}
            Expr::GetAttr(method) => {
                match (method.name, call.args.first(), self.as_read(&method.expr)) {
                    ("get", Some(CallArg::Pos(key)), Some(owner))
                        if let Some(key) = string_literal(key) =>
                    {
                        self.record_read(owner.with_segment(key, span), true);
                    }
                    _ => self.visit_expression(&method.expr),
                }
            }
            callee => self.visit_expression(callee),
        }
        self.visit_arguments(&call.args);
    }

    fn visit_arguments(&mut self, arguments: &[CallArg<'a>]) {
        self.visit_expressions(arguments.iter().map(argument_value));
    }

    /// The read that `expression` is, if it is nothing but names that start outside the template.
    fn as_read(&self, expression: &Expr<'a>) -> Option<TemplateRead> {
        match expression {
            Expr::Var(name) if !self.locals.contains(&name.id) => Some(TemplateRead {
                path: vec![name.id.to_owned()],
                span: byte_range(name.span()),
                is_guarded: false,
                is_existence_check: false,
            }),
            Expr::GetAttr(access) => {
                Some(self.as_read(&access.expr)?.with_segment(access.name, access.span()))
            }
            Expr::GetItem(access) => Some(
                self.as_read(&access.expr)?
                    .with_segment(string_literal(&access.subscript_expr)?, access.span()),
            ),
            _ => None,
        }
    }

    fn record_read(&mut self, mut read: TemplateRead, guarded: bool) {
        read.is_existence_check = guarded;
        read.is_guarded =
            guarded || self.tested_paths.iter().any(|tested| read.path.starts_with(tested));
        self.reads.push(read);
    }

    /// `kind` is `filter` or `test`, each of which is also the name of the test that looks one up.
    fn require_known(&mut self, kind: &str, name: &str, span: Span) {
        if !self.environment.empty_state().perform_test(kind, &[Value::from(name)]).unwrap_or(false)
        {
            let hint = format!("prompts have Jinja's built-in {kind}s; check the spelling");
            self.first_error.get_or_insert(SyntaxError::new(
                byte_range(span),
                format!("unknown {kind} `{name}`"),
                hint,
            ));
        }
    }

    fn reject_file_load(&mut self, span: Span) {
        let hint = "share text between prompts with `{{ load_prompt(\"file.Name\") }}`";
        self.first_error.get_or_insert(SyntaxError::new(
            byte_range(span),
            "a prompt cannot load a template file",
            hint,
        ));
    }
}

impl TemplateRead {
    fn with_segment(mut self, name: &str, span: Span) -> Self {
        self.path.push(name.to_owned());
        self.span.end = byte_range(span).end;
        self
    }
}

fn string_literal<'e>(expression: &'e Expr<'_>) -> Option<&'e str> {
    if let Expr::Const(constant) = expression { constant.value.as_str() } else { None }
}

fn byte_range(span: Span) -> Range<usize> {
    span.start_offset as usize..span.end_offset as usize
}

/// The expression of an argument, however it is passed.
pub(super) fn argument_value<'e, 's>(argument: &'e CallArg<'s>) -> &'e Expr<'s> {
    match argument {
        CallArg::Pos(value)
        | CallArg::Kwarg(_, value)
        | CallArg::PosSplat(value)
        | CallArg::KwargSplat(value) => value,
    }
}
