//! Finds the outside data that a template reads, by walking its syntax tree without rendering it.
//!
//! A "read" is a path such as `review.stars` whose first name the template does not define itself.
//! The workflow checks compare the reads with the fields that will exist, before anything is run. A
//! read is "guarded" if the template copes with its absence, as in `review.stars | default(0)`.

use std::ops::Range;

use agac_base::text::SyntaxError;
use minijinja::machinery::Span;
use minijinja::machinery::ast::{BinOpKind, Call, CallArg, Expr, ForLoop, Macro, Stmt};
use minijinja::{Environment, Value};

use super::syntax_tree::{argument_value, byte_range, string_literal};

/// One mention of outside data, as far as its names are written out: `a.b[0].c` reads `a.b`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TemplateRead {
    pub path: Vec<String>,
    /// The byte range of the read in the template's source.
    pub span: Range<usize>,
    /// Whether the read is an existence check, or lies under a condition that tests its path or a
    /// prefix of it. In `{% if a %}{{ a.b }}{% endif %}`, `a.b` is guarded. `a` is not: it must
    /// exist, though it may be null.
    pub is_guarded: bool,
    /// Whether the read is itself the subject of `is defined`, `default` or `.get()`.
    pub is_existence_check: bool,
}

impl TemplateRead {
    /// Extends the path by `name`, and the span to the end of `span`.
    fn with_segment(mut self, name: &str, span: Span) -> Self {
        self.path.push(name.to_owned());
        self.span.end = byte_range(span).end;
        self
    }
}

/// Returns a template's reads in source order. It also rejects what would fail for every record:
/// unknown filters and tests, and tags that load other template files.
pub(super) fn collect_reads(
    tree: &Stmt<'_>,
    environment: &Environment<'_>,
) -> Result<Vec<TemplateRead>, SyntaxError> {
    let mut collector = ReadCollector {
        environment,
        locals: Vec::new(),
        tested_paths: Vec::new(),
        reads: Vec::new(),
        first_error: None,
    };
    collector.visit_statement(tree);
    collector.reads.sort_by_key(|read| read.span.start);
    collector.first_error.map_or(Ok(collector.reads), Err)
}

/// Walks a syntax tree, and keeps track of the names and conditions that are in scope.
struct ReadCollector<'a> {
    environment: &'a Environment<'a>,
    /// The names in scope that the template defines itself. Using one is not a read.
    locals: Vec<&'a str>,
    /// The paths that the enclosing conditions read.
    tested_paths: Vec<Vec<String>>,
    reads: Vec<TemplateRead>,
    first_error: Option<SyntaxError>,
}

impl<'a> ReadCollector<'a> {
    fn visit_block(&mut self, body: &[Stmt<'a>]) {
        // Declare the macros first, since a macro may call another that is defined below it.
        for statement in body {
            if let Stmt::Macro(definition) = statement {
                self.locals.push(definition.name);
            }
        }
        for statement in body {
            self.visit_statement(statement);
        }
    }

    /// Runs `visit_body`, and then forgets the names that it has declared.
    fn with_local_scope(&mut self, visit_body: impl FnOnce(&mut Self)) {
        let outer_count = self.locals.len();
        visit_body(self);
        self.locals.truncate(outer_count);
    }

    /// Visits `condition`, and then runs `visit_body` with the paths that it reads marked as
    /// tested.
    fn with_condition(&mut self, condition: &Expr<'a>, visit_body: impl FnOnce(&mut Self)) {
        let outer_count = self.tested_paths.len();
        let earlier_read_count = self.reads.len();
        self.visit_expression(condition);
        let condition_reads = &self.reads[earlier_read_count..];
        self.tested_paths.extend(condition_reads.iter().map(|read| read.path.clone()));
        visit_body(self);
        self.tested_paths.truncate(outer_count);
    }

    fn visit_statement(&mut self, statement: &Stmt<'a>) {
        match statement {
            Stmt::Template(template) => self.visit_block(&template.children),
            Stmt::EmitExpr(emit) => self.visit_expression(&emit.expr),
            Stmt::EmitRaw(_) | Stmt::Continue(_) | Stmt::Break(_) => {}
            Stmt::IfCond(branch) => self.with_condition(&branch.expr, |collector| {
                collector.visit_block(&branch.true_body);
                collector.visit_block(&branch.false_body);
            }),
            Stmt::ForLoop(for_loop) => self.visit_for_loop(for_loop),
            Stmt::WithBlock(with) => self.with_local_scope(|collector| {
                for (target, value) in &with.assignments {
                    collector.visit_expression(value);
                    collector.declare_locals(target);
                }
                collector.visit_block(&with.body);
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
            Stmt::Block(block) => {
                self.with_local_scope(|collector| collector.visit_block(&block.body));
            }
            Stmt::FilterBlock(block) => {
                self.visit_expression(&block.filter);
                self.visit_block(&block.body);
            }
            Stmt::Macro(definition) => self.visit_macro(definition),
            Stmt::CallBlock(block) => {
                self.visit_call(&block.call, block.call.span());
                self.visit_macro(&block.macro_decl);
            }
            Stmt::Do(do_tag) => self.visit_call(&do_tag.call, do_tag.call.span()),
            Stmt::Import(tag) => self.reject_file_load(tag.span()),
            Stmt::FromImport(tag) => self.reject_file_load(tag.span()),
            Stmt::Extends(tag) => self.reject_file_load(tag.span()),
            Stmt::Include(tag) => self.reject_file_load(tag.span()),
        }
    }

    fn visit_for_loop(&mut self, for_loop: &ForLoop<'a>) {
        self.visit_expression(&for_loop.iter);
        self.with_local_scope(|collector| {
            collector.declare_locals(&for_loop.target);
            collector.locals.push("loop");
            collector.visit_expressions(&for_loop.filter_expr);
            collector.visit_block(&for_loop.body);
        });
        self.with_local_scope(|collector| collector.visit_block(&for_loop.else_body));
    }

    fn visit_macro(&mut self, definition: &Macro<'a>) {
        self.with_local_scope(|collector| {
            // Jinja defines these names in every macro.
            collector.locals.extend(["caller", "varargs", "kwargs"]);
            for argument in &definition.args {
                collector.declare_locals(argument);
            }
            collector.visit_expressions(&definition.defaults);
            collector.visit_block(&definition.body);
        });
    }

    /// Declares the names that an assignment binds. `target` may unpack a value, as `key, value`
    /// does.
    fn declare_locals(&mut self, target: &Expr<'a>) {
        let inner_targets = match target {
            Expr::Var(name) => {
                self.locals.push(name.id);
                return;
            }
            Expr::List(list) => &list.items,
            Expr::Tuple(tuple) => &tuple.items,
            _ => return,
        };
        for inner_target in inner_targets {
            self.declare_locals(inner_target);
        }
    }

    fn visit_expressions<'e>(&mut self, expressions: impl IntoIterator<Item = &'e Expr<'a>>)
    where
        'a: 'e,
    {
        for expression in expressions {
            self.visit_expression(expression);
        }
    }

    fn visit_expression(&mut self, expression: &Expr<'a>) {
        if let Some(read) = self.as_read(expression) {
            self.record_read(read);
            return;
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
            // The left side of `and` or `or` is a condition for the right side.
            Expr::BinOp(operation)
                if matches!(operation.op, BinOpKind::ScAnd | BinOpKind::ScOr) =>
            {
                self.with_condition(&operation.left, |collector| {
                    collector.visit_expression(&operation.right);
                });
            }
            Expr::BinOp(operation) => self.visit_expressions([&operation.left, &operation.right]),
            Expr::Compare(chain) => {
                self.visit_expressions(
                    chain.ops.iter().map(|link| &link.expr).chain([&chain.expr]),
                );
            }
            Expr::IfExpr(choice) => self.with_condition(&choice.test_expr, |collector| {
                collector.visit_expressions(choice.false_expr.iter().chain([&choice.true_expr]));
            }),
            Expr::Filter(filter) => {
                self.require_known("filter", filter.name, filter.span());
                match &filter.expr {
                    Some(subject) if matches!(filter.name, "default" | "d") => {
                        self.visit_existence_check(subject);
                    }
                    Some(subject) => self.visit_expression(subject),
                    // In `{% filter upper %}`, the subject is the block's text.
                    None => {}
                }
                self.visit_arguments(&filter.args);
            }
            Expr::Test(test) => {
                self.require_known("test", test.name, test.span());
                if matches!(test.name, "defined" | "undefined") {
                    self.visit_existence_check(&test.expr);
                } else {
                    self.visit_expression(&test.expr);
                }
                self.visit_arguments(&test.args);
            }
            Expr::Call(call) => self.visit_call(call, call.span()),
            Expr::List(list) => self.visit_expressions(&list.items),
            Expr::Tuple(tuple) => self.visit_expressions(&tuple.items),
            Expr::Map(map) => self.visit_expressions(map.keys.iter().chain(&map.values)),
        }
    }

    /// Visits the subject of a filter or a test that accepts an undefined value.
    fn visit_existence_check(&mut self, subject: &Expr<'a>) {
        match self.as_read(subject) {
            Some(read) => self.record_existence_check(read),
            None => self.visit_expression(subject),
        }
    }

    fn visit_call(&mut self, call: &Call<'a>, span: Span) {
        match &call.expr {
            // A built-in function, such as `range`, is not outside data.
            Expr::Var(function)
                if self.environment.globals().any(|(name, _)| name == function.id) => {}
            // `a.get('b')` reads `a.b`, which may be missing.
            Expr::GetAttr(method)
                if method.name == "get"
                    && let Some(CallArg::Pos(key)) = call.args.first()
                    && let Some(key) = string_literal(key)
                    && let Some(receiver) = self.as_read(&method.expr) =>
            {
                self.record_existence_check(receiver.with_segment(key, span));
            }
            // A method's name is not part of the path: `a.items()` reads `a`.
            Expr::GetAttr(method) => self.visit_expression(&method.expr),
            callee => self.visit_expression(callee),
        }
        self.visit_arguments(&call.args);
    }

    fn visit_arguments(&mut self, arguments: &[CallArg<'a>]) {
        self.visit_expressions(arguments.iter().map(argument_value));
    }

    /// Returns `expression` as a read, if it is only a path (`a.b` or `a['b']`) whose first name is
    /// not a local.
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
            Expr::GetItem(access) => {
                let parent = self.as_read(&access.expr)?;
                let key = string_literal(&access.subscript_expr)?;
                Some(parent.with_segment(key, access.span()))
            }
            _ => None,
        }
    }

    /// Records a read, which is guarded if an enclosing condition tests its path or a prefix of it.
    fn record_read(&mut self, read: TemplateRead) {
        let is_guarded = self.tested_paths.iter().any(|tested| read.path.starts_with(tested));
        self.reads.push(TemplateRead { is_guarded, ..read });
    }

    fn record_existence_check(&mut self, read: TemplateRead) {
        self.reads.push(TemplateRead { is_guarded: true, is_existence_check: true, ..read });
    }

    /// Notes an error unless a filter or a test called `name` exists. `kind` is `filter` or `test`.
    /// Both words are also built-in Jinja tests that check whether a name exists, as in
    /// `"upper" is filter`.
    fn require_known(&mut self, kind: &str, name: &str, span: Span) {
        let exists = self.environment.empty_state().perform_test(kind, &[Value::from(name)]);
        if !exists.unwrap_or(false) {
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
