//! The outside data that a template names, found without rendering it.

use std::ops::Range;

use minijinja::machinery::Span;
use minijinja::machinery::ast::{BinOpKind, Call, CallArg, Expr, Macro, Stmt};
use minijinja::{Environment, Value};

use super::SyntaxError;

/// One mention of outside data, as far as its names are written out: `a.b[0].c` reads `a.b`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Read {
    pub(crate) path: Vec<String>,
    /// Bytes of the template's source.
    pub(crate) span: Range<usize>,
    /// It stands behind `is defined`, `default`, `.get()`, or an `if` that tests it or what holds it.
    /// The subject of a plain `if` is not itself guarded: it must exist, though it may be null.
    pub(crate) guarded: bool,
    /// It is itself the subject of `is defined`, `default` or `.get()`.
    pub(crate) is_probe: bool,
}

/// Also refuses what would fail for every record: unknown filters and tests, and other template files.
pub(super) fn collect(
    tree: &Stmt<'_>,
    environment: &Environment<'_>,
) -> Result<Vec<Read>, SyntaxError> {
    let mut walk = Walk {
        environment,
        locals: Vec::new(),
        tested: Vec::new(),
        reads: Vec::new(),
        mistake: None,
    };
    walk.statement(tree);
    walk.reads.sort_by_key(|read| read.span.start);
    walk.mistake.map_or(Ok(walk.reads), Err)
}

struct Walk<'a> {
    environment: &'a Environment<'a>,
    locals: Vec<&'a str>,
    /// The paths that enclosing conditions look at.
    tested: Vec<Vec<String>>,
    reads: Vec<Read>,
    mistake: Option<SyntaxError>,
}

impl<'a> Walk<'a> {
    fn block(&mut self, body: &[Stmt<'a>]) {
        // A macro may call one that is defined below it.
        self.locals.extend(
            body.iter().filter_map(|s| if let Stmt::Macro(m) = s { Some(m.name) } else { None }),
        );
        body.iter().for_each(|statement| self.statement(statement));
    }

    fn scoped(&mut self, inside: impl FnOnce(&mut Self)) {
        let outer = self.locals.len();
        inside(self);
        self.locals.truncate(outer);
    }

    fn under(&mut self, condition: &Expr<'a>, inside: impl FnOnce(&mut Self)) {
        let (outer, first) = (self.tested.len(), self.reads.len());
        self.expression(condition);
        self.tested.extend(self.reads[first..].iter().map(|read| read.path.clone()));
        inside(self);
        self.tested.truncate(outer);
    }

    fn statement(&mut self, statement: &Stmt<'a>) {
        match statement {
            Stmt::Template(template) => self.block(&template.children),
            Stmt::EmitExpr(emit) => self.expression(&emit.expr),
            Stmt::EmitRaw(_) | Stmt::Continue(_) | Stmt::Break(_) => {}
            Stmt::IfCond(branch) => self.under(&branch.expr, |walk| {
                walk.block(&branch.true_body);
                walk.block(&branch.false_body);
            }),
            Stmt::ForLoop(each) => {
                self.expression(&each.iter);
                self.scoped(|walk| {
                    walk.assign(&each.target);
                    walk.locals.push("loop");
                    walk.expressions(&each.filter_expr);
                    walk.block(&each.body);
                });
                self.scoped(|walk| walk.block(&each.else_body));
            }
            Stmt::WithBlock(with) => self.scoped(|walk| {
                for (target, value) in &with.assignments {
                    walk.expression(value);
                    walk.assign(target);
                }
                walk.block(&with.body);
            }),
            Stmt::Set(set) => {
                self.expression(&set.expr);
                self.assign(&set.target);
            }
            Stmt::SetBlock(set) => {
                self.block(&set.body);
                self.expressions(&set.filter);
                self.assign(&set.target);
            }
            Stmt::AutoEscape(block) => self.block(&block.body),
            Stmt::Block(block) => self.scoped(|walk| walk.block(&block.body)),
            Stmt::FilterBlock(block) => {
                self.expression(&block.filter);
                self.block(&block.body);
            }
            Stmt::Macro(definition) => self.definition(definition),
            Stmt::CallBlock(block) => {
                self.call(&block.call, block.call.span());
                self.definition(&block.macro_decl);
            }
            Stmt::Do(effect) => self.call(&effect.call, effect.call.span()),
            Stmt::Import(tag) => self.other_file(tag.span()),
            Stmt::FromImport(tag) => self.other_file(tag.span()),
            Stmt::Extends(tag) => self.other_file(tag.span()),
            Stmt::Include(tag) => self.other_file(tag.span()),
        }
    }

    fn definition(&mut self, definition: &Macro<'a>) {
        self.scoped(|walk| {
            walk.locals.extend(["caller", "varargs", "kwargs"]);
            definition.args.iter().for_each(|argument| walk.assign(argument));
            walk.expressions(&definition.defaults);
            walk.block(&definition.body);
        });
    }

    fn assign(&mut self, target: &Expr<'a>) {
        match target {
            Expr::Var(name) => self.locals.push(name.id),
            Expr::List(targets) => targets.items.iter().for_each(|target| self.assign(target)),
            Expr::Tuple(targets) => targets.items.iter().for_each(|target| self.assign(target)),
            _ => {}
        }
    }

    fn expressions<'e>(&mut self, expressions: impl IntoIterator<Item = &'e Expr<'a>>)
    where
        'a: 'e,
    {
        expressions.into_iter().for_each(|expression| self.expression(expression));
    }

    fn expression(&mut self, expression: &Expr<'a>) {
        if let Some(read) = self.path(expression) {
            return self.note(read, false);
        }
        match expression {
            Expr::Var(_) | Expr::Const(_) => {}
            Expr::GetAttr(access) => self.expression(&access.expr),
            Expr::GetItem(access) => self.expressions([&access.expr, &access.subscript_expr]),
            Expr::Slice(slice) => {
                self.expression(&slice.expr);
                self.expressions([&slice.start, &slice.stop, &slice.step].into_iter().flatten());
            }
            Expr::UnaryOp(operation) => self.expression(&operation.expr),
            Expr::BinOp(operation)
                if matches!(operation.op, BinOpKind::ScAnd | BinOpKind::ScOr) =>
            {
                self.under(&operation.left, |walk| walk.expression(&operation.right));
            }
            Expr::BinOp(operation) => self.expressions([&operation.left, &operation.right]),
            Expr::Compare(chain) => {
                self.expressions(chain.ops.iter().map(|link| &link.expr).chain([&chain.expr]))
            }
            Expr::IfExpr(choice) => self.under(&choice.test_expr, |walk| {
                walk.expressions(choice.false_expr.iter().chain([&choice.true_expr]));
            }),
            Expr::Filter(filter) => {
                self.require("filter", filter.name, filter.span());
                if let Some(subject) = &filter.expr {
                    self.subject(subject, matches!(filter.name, "default" | "d"));
                }
                self.arguments(&filter.args);
            }
            Expr::Test(test) => {
                self.require("test", test.name, test.span());
                self.subject(&test.expr, matches!(test.name, "defined" | "undefined"));
                self.arguments(&test.args);
            }
            Expr::Call(call) => self.call(call, call.span()),
            Expr::List(list) => self.expressions(&list.items),
            Expr::Tuple(tuple) => self.expressions(&tuple.items),
            Expr::Map(map) => self.expressions(map.keys.iter().chain(&map.values)),
        }
    }

    fn subject(&mut self, subject: &Expr<'a>, guarded: bool) {
        match self.path(subject) {
            Some(read) => self.note(read, guarded),
            None => self.expression(subject),
        }
    }

    fn call(&mut self, call: &Call<'a>, span: Span) {
        match &call.expr {
            Expr::Var(function)
                if self.environment.globals().any(|(name, _)| name == function.id) => {}
            Expr::GetAttr(method) => {
                match (method.name, call.args.first(), self.path(&method.expr)) {
                    ("get", Some(CallArg::Pos(key)), Some(owner))
                        if let Some(key) = constant(key) =>
                    {
                        self.note(owner.child(key, span), true);
                    }
                    _ => self.expression(&method.expr),
                }
            }
            callee => self.expression(callee),
        }
        self.arguments(&call.args);
    }

    fn arguments(&mut self, arguments: &[CallArg<'a>]) {
        self.expressions(arguments.iter().map(argument_value));
    }

    /// The read that `expression` is, if it is nothing but names that start outside the template.
    fn path(&self, expression: &Expr<'a>) -> Option<Read> {
        match expression {
            Expr::Var(name) if !self.locals.contains(&name.id) => Some(Read {
                path: vec![name.id.to_owned()],
                span: bytes(name.span()),
                guarded: false,
                is_probe: false,
            }),
            Expr::GetAttr(access) => {
                Some(self.path(&access.expr)?.child(access.name, access.span()))
            }
            Expr::GetItem(access) => Some(
                self.path(&access.expr)?.child(constant(&access.subscript_expr)?, access.span()),
            ),
            _ => None,
        }
    }

    fn note(&mut self, mut read: Read, guarded: bool) {
        read.is_probe = guarded;
        read.guarded = guarded || self.tested.iter().any(|tested| read.path.starts_with(tested));
        self.reads.push(read);
    }

    /// `kind` is `filter` or `test`, each of which is also the name of the test that looks one up.
    fn require(&mut self, kind: &str, name: &str, span: Span) {
        if !self.environment.empty_state().perform_test(kind, &[Value::from(name)]).unwrap_or(false)
        {
            let hint = format!("prompts have Jinja's built-in {kind}s; check the spelling");
            self.mistake.get_or_insert(SyntaxError::new(
                bytes(span),
                format!("unknown {kind} `{name}`"),
                hint,
            ));
        }
    }

    fn other_file(&mut self, span: Span) {
        let hint = "share text between prompts with `{{ load_prompt(\"file.Name\") }}`";
        self.mistake.get_or_insert(SyntaxError::new(
            bytes(span),
            "a prompt cannot load a template file",
            hint,
        ));
    }
}

impl Read {
    fn child(mut self, name: &str, span: Span) -> Self {
        self.path.push(name.to_owned());
        self.span.end = bytes(span).end;
        self
    }
}

fn constant<'e>(expression: &'e Expr<'_>) -> Option<&'e str> {
    if let Expr::Const(constant) = expression { constant.value.as_str() } else { None }
}

fn bytes(span: Span) -> Range<usize> {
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
