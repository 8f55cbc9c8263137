//! Splits a command into the parts that rules are matched against.

use std::thread;

use brush_parser::Token;
use brush_parser::ast::{
    self, Command, CommandPrefixOrSuffixItem as Item, CompoundCommand, CompoundList,
    ExtendedTestExpr, IoFileRedirectKind, IoFileRedirectTarget, IoRedirect, RedirectList,
    SimpleCommand,
};

use super::word::{Word, options};
use super::{Opaque, launch, screen};

const MOST_TOKENS: usize = 2_000;
const MOST_BLOCKS: usize = 64;
/// The parser reads the last branch of a `case` twice, so each one inside it doubles the work.
const MOST_CASES: usize = 4;
const STACK: usize = 32 << 20;

pub(super) struct Part {
    /// Its words as they were written, with one space between them.
    pub(super) written: String,
    /// What deny rules see as well: it and each command that it starts, without disguise.
    pub(super) plain: Vec<String>,
    /// Whether it redirects to a file.
    pub(super) writes: bool,
}

pub(super) fn of(command: &str) -> Result<Vec<Part>, Opaque> {
    screen::check(command)?;
    // In a thread of its own, the parser depends on no caller's stack and can take none down.
    thread::scope(|scope| {
        let parser =
            thread::Builder::new().stack_size(STACK).spawn_scoped(scope, || split(command));
        let parts = parser.ok().and_then(|parser| parser.join().ok());
        parts.unwrap_or_else(|| Err(Opaque("the parser failed on the command".into())))
    })
}

fn split(command: &str) -> Result<Vec<Part>, Opaque> {
    let options = options();
    let tokens = brush_parser::uncached_tokenize_str(command, &options.tokenizer_options())
        .map_err(|_| Opaque::unparsable())?;
    check_size(&tokens)?;
    let program =
        brush_parser::parse_tokens(&tokens, &options).map_err(|_| Opaque::unparsable())?;
    let mut walk = Walk { source: command.chars().collect(), parts: Vec::new() };
    program.complete_commands.iter().try_for_each(|list| walk.list(list))?;
    Ok(walk.parts)
}

fn check_size(tokens: &[Token]) -> Result<(), Opaque> {
    let count = |names: &[&str]| tokens.iter().filter(|it| names.contains(&it.to_str())).count();
    if tokens.len() > MOST_TOKENS
        || count(&["(", "{", "!", "if", "for", "while", "until", "coproc"]) > MOST_BLOCKS
        || count(&["case"]) > MOST_CASES
    {
        return Err(screen::too_deep());
    }
    // The parser panics on a descriptor that is too large.
    let overflows = |pair: &[Token]| {
        let (number, next) = (pair[0].to_str(), pair[1].to_str());
        number.len() > 9
            && number.bytes().all(|byte| byte.is_ascii_digit())
            && next.starts_with(['<', '>'])
            && pair[0].location().end.index == pair[1].location().start.index
    };
    if tokens.windows(2).any(overflows) { Err(Opaque::unparsable()) } else { Ok(()) }
}

struct Walk {
    source: Vec<char>,
    parts: Vec<Part>,
}

impl Walk {
    fn list(&mut self, list: &CompoundList) -> Result<(), Opaque> {
        let pipelines = list.0.iter().flat_map(|item| item.0.iter());
        pipelines.flat_map(|(_, pipeline)| &pipeline.seq).try_for_each(|it| self.command(it))
    }

    fn command(&mut self, command: &Command) -> Result<(), Opaque> {
        let first = self.parts.len();
        let redirects = match command {
            Command::Simple(simple) => return self.simple(simple),
            Command::Compound(compound, redirects) => {
                self.compound(compound)?;
                redirects
            }
            Command::Function(function) => {
                self.heading(format!("function {}", function.fname.value));
                self.compound(&function.body.0)?;
                &function.body.1
            }
            Command::ExtendedTest(test, redirects) => {
                check_test(&test.expr)?;
                self.heading(format!("[[ {} ]]", test.expr));
                redirects
            }
        };
        let mut redirects = redirects.iter().flat_map(|RedirectList(all)| all);
        redirects.try_for_each(|redirect| self.redirect(first, redirect))
    }

    fn compound(&mut self, compound: &CompoundCommand) -> Result<(), Opaque> {
        match compound {
            CompoundCommand::BraceGroup(group) => self.list(&group.list),
            CompoundCommand::Subshell(subshell) => self.list(&subshell.list),
            CompoundCommand::Coprocess(coprocess) => self.command(&coprocess.body),
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.list(&clause.0)?;
                self.list(&clause.1.list)
            }
            CompoundCommand::IfClause(clause) => {
                let others = clause.elses.iter().flatten();
                let others = others.flat_map(|it| it.condition.iter().chain([&it.body]));
                let mut lists = [&clause.condition, &clause.then].into_iter().chain(others);
                lists.try_for_each(|list| self.list(list))
            }
            CompoundCommand::CaseClause(clause) => {
                self.heading(format!("case {}", clause.value.value));
                clause.cases.iter().flat_map(|case| &case.cmd).try_for_each(|list| self.list(list))
            }
            CompoundCommand::ForClause(clause) => {
                let mut heading = format!("for {} in", clause.variable_name);
                for value in clause.values.iter().flatten() {
                    check_inert(value)?;
                    heading = heading + " " + &value.value;
                }
                self.heading(heading);
                self.list(&clause.body.list)
            }
            CompoundCommand::ArithmeticForClause(clause) => {
                let steps = [&clause.initializer, &clause.condition, &clause.updater];
                let steps = steps.map(|step| step.as_ref().map_or("", |it| it.value.as_str()));
                self.heading(format!("for (({}))", steps.join("; ")));
                self.list(&clause.body.list)
            }
            CompoundCommand::Arithmetic(sum) => {
                // The parser takes `( (ls) )` for arithmetic too, where bash runs `ls`.
                if self
                    .source
                    .get(sum.loc.start.index..)
                    .is_none_or(|it| !it.starts_with(&['('; 2]))
                {
                    return Err(screen::arithmetic());
                }
                self.heading(format!("(({}))", sum.expr.value));
                Ok(())
            }
        }
    }

    /// A part that starts no program, but may set a variable or redefine a name.
    fn heading(&mut self, written: String) {
        self.parts.push(Part { written, plain: Vec::new(), writes: false });
    }

    fn simple(&mut self, command: &SimpleCommand) -> Result<(), Opaque> {
        let name = command.word_or_name.clone().map(Item::Word);
        let prefix = command.prefix.iter().flat_map(|prefix| &prefix.0);
        let suffix = command.suffix.iter().flat_map(|suffix| &suffix.0);
        let (mut written, mut words, mut redirects) = (Vec::new(), Vec::new(), Vec::new());
        for item in prefix.chain(&name).chain(suffix) {
            match item {
                Item::IoRedirect(redirect) => redirects.push(redirect),
                Item::ProcessSubstitution(..) => return Err(Opaque::uses("process substitution")),
                Item::AssignmentWord(_, word) if words.is_empty() => {
                    check_inert(word)?;
                    written.push(word.value.as_str());
                }
                Item::Word(word) | Item::AssignmentWord(_, word) => {
                    words.push(Word::read(&word.value)?);
                    written.push(word.value.as_str());
                }
            }
        }
        let (first, plain) = (self.parts.len(), launch::forms(&words)?);
        self.parts.push(Part { written: written.join(" "), plain, writes: false });
        redirects.into_iter().try_for_each(|redirect| self.redirect(first, redirect))
    }

    /// Adds a redirection to the end of each part from `first` on.
    fn redirect(&mut self, first: usize, redirect: &IoRedirect) -> Result<(), Opaque> {
        use IoFileRedirectKind::{DuplicateInput, DuplicateOutput, Read};
        use IoFileRedirectTarget::{Duplicate, Filename};
        let (descriptor, operator, target, is_output) = match redirect {
            IoRedirect::File(descriptor, kind, Filename(target) | Duplicate(target)) => {
                let is_copy = matches!(kind, DuplicateInput | DuplicateOutput);
                let operator = format!("{kind}{}", if is_copy { "" } else { " " });
                (*descriptor, operator, target, !matches!(kind, Read | DuplicateInput))
            }
            IoRedirect::OutputAndError(target, appends) => {
                (None, if *appends { "&>> " } else { "&> " }.to_owned(), target, true)
            }
            IoRedirect::HereString(descriptor, text) => {
                check_inert(text)?;
                (*descriptor, "<<< ".to_owned(), text, false)
            }
            // What the parser adds for `|&`.
            IoRedirect::File(_, _, IoFileRedirectTarget::Fd(_)) => return Ok(()),
            IoRedirect::HereDocument(..) => return Err(Opaque::uses("a heredoc")),
            IoRedirect::File(..) => return Err(Opaque::uses("process substitution")),
        };
        let word = Word::read(&target.value)?;
        let is_copy = operator.ends_with('&');
        if is_copy {
            // Bash expands the target of `>&` twice.
            word.check_inert()?;
        }
        let is_stream = ["/dev/null", "/dev/stdout", "/dev/stderr"].contains(&word.text.as_str())
            || is_copy && word.text.trim_end_matches('-').bytes().all(|it| it.is_ascii_digit());
        let operator = descriptor.map(|it| it.to_string()).unwrap_or_default() + &operator;
        for part in &mut self.parts[first..] {
            if part.plain.is_empty() {
                part.plain.push(part.written.clone());
            }
            let append = |form: &mut String, target: &str| {
                let space = if form.is_empty() { "" } else { " " };
                form.extend([space, &operator, target]);
            };
            append(&mut part.written, &target.value);
            part.plain.iter_mut().for_each(|form| append(form, &word.text));
            part.writes |= is_output && !is_stream;
        }
        Ok(())
    }
}

fn check_inert(word: &ast::Word) -> Result<(), Opaque> {
    Word::read(&word.value)?.check_inert()
}

fn check_test(test: &ExtendedTestExpr) -> Result<(), Opaque> {
    match test {
        ExtendedTestExpr::And(left, right) | ExtendedTestExpr::Or(left, right) => {
            check_test(left).and_then(|()| check_test(right))
        }
        ExtendedTestExpr::Not(inner) | ExtendedTestExpr::Parenthesized(inner) => check_test(inner),
        ExtendedTestExpr::UnaryTest(_, word) => check_inert(word),
        ExtendedTestExpr::BinaryTest(_, left, right) => check_inert(left).and(check_inert(right)),
    }
}
