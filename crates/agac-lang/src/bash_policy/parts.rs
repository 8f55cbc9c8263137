//! Splits a command into the parts that rules are matched against.

use std::thread;

use brush_parser::Token;
use brush_parser::ast::{
    self, Command, CommandPrefixOrSuffixItem as Item, CompoundCommand, CompoundList,
    ExtendedTestExpr, IoFileRedirectKind, IoFileRedirectTarget, IoRedirect, RedirectList,
    SimpleCommand,
};

use super::word::{ShellWord, parser_options};
use super::{OpaqueCommandError, launch, screen};

const MAX_TOKENS: usize = 2_000;
const MAX_BLOCKS: usize = 64;
/// The parser reads the last branch of a `case` twice, so each one inside it doubles the work.
const MAX_CASE_STATEMENTS: usize = 4;
const PARSER_STACK_BYTES: usize = 32 << 20;

pub(super) struct CommandPart {
    /// Its words as they were written, with one space between them.
    pub(super) text: String,
    /// What deny rules see as well: it and each command that it starts, without disguise.
    pub(super) normalized_forms: Vec<String>,
    /// Whether it redirects to a file.
    pub(super) writes_file: bool,
}

pub(super) fn split_command(command: &str) -> Result<Vec<CommandPart>, OpaqueCommandError> {
    screen::check(command)?;
    // In a thread of its own, the parser depends on no caller's stack and can take none down.
    thread::scope(|scope| {
        let parser = thread::Builder::new()
            .stack_size(PARSER_STACK_BYTES)
            .spawn_scoped(scope, || parse_parts(command));
        let parts = parser.ok().and_then(|parser| parser.join().ok());
        parts.unwrap_or_else(|| Err(OpaqueCommandError("the parser failed on the command".into())))
    })
}

fn parse_parts(command: &str) -> Result<Vec<CommandPart>, OpaqueCommandError> {
    let options = parser_options();
    let tokens = brush_parser::uncached_tokenize_str(command, &options.tokenizer_options())
        .map_err(|_| OpaqueCommandError::unparsable())?;
    check_size(&tokens)?;
    let program = brush_parser::parse_tokens(&tokens, &options)
        .map_err(|_| OpaqueCommandError::unparsable())?;
    let mut walk = CommandPartCollector { source: command.chars().collect(), parts: Vec::new() };
    program.complete_commands.iter().try_for_each(|list| walk.visit_list(list))?;
    Ok(walk.parts)
}

fn check_size(tokens: &[Token]) -> Result<(), OpaqueCommandError> {
    let count = |names: &[&str]| tokens.iter().filter(|it| names.contains(&it.to_str())).count();
    if tokens.len() > MAX_TOKENS
        || count(&["(", "{", "!", "if", "for", "while", "until", "coproc"]) > MAX_BLOCKS
        || count(&["case"]) > MAX_CASE_STATEMENTS
    {
        return Err(screen::too_complex_error());
    }
    // The parser panics on a descriptor that is too large.
    let overflows = |pair: &[Token]| {
        let (number, next) = (pair[0].to_str(), pair[1].to_str());
        number.len() > 9
            && number.bytes().all(|byte| byte.is_ascii_digit())
            && next.starts_with(['<', '>'])
            && pair[0].location().end.index == pair[1].location().start.index
    };
    if tokens.windows(2).any(overflows) { Err(OpaqueCommandError::unparsable()) } else { Ok(()) }
}

struct CommandPartCollector {
    source: Vec<char>,
    parts: Vec<CommandPart>,
}

impl CommandPartCollector {
    fn visit_list(&mut self, list: &CompoundList) -> Result<(), OpaqueCommandError> {
        let pipelines = list.0.iter().flat_map(|item| item.0.iter());
        pipelines.flat_map(|(_, pipeline)| &pipeline.seq).try_for_each(|it| self.visit_command(it))
    }

    fn visit_command(&mut self, command: &Command) -> Result<(), OpaqueCommandError> {
        let first = self.parts.len();
        let redirects = match command {
            Command::Simple(simple) => return self.visit_simple_command(simple),
            Command::Compound(compound, redirects) => {
                self.visit_compound(compound)?;
                redirects
            }
            Command::Function(function) => {
                self.push_heading(format!("function {}", function.fname.value));
                self.visit_compound(&function.body.0)?;
                &function.body.1
            }
            Command::ExtendedTest(test, redirects) => {
                check_extended_test(&test.expr)?;
                self.push_heading(format!("[[ {} ]]", test.expr));
                redirects
            }
        };
        let mut redirects = redirects.iter().flat_map(|RedirectList(all)| all);
        redirects.try_for_each(|redirect| self.append_redirect(first, redirect))
    }

    fn visit_compound(&mut self, compound: &CompoundCommand) -> Result<(), OpaqueCommandError> {
        match compound {
            CompoundCommand::BraceGroup(group) => self.visit_list(&group.list),
            CompoundCommand::Subshell(subshell) => self.visit_list(&subshell.list),
            CompoundCommand::Coprocess(coprocess) => self.visit_command(&coprocess.body),
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.visit_list(&clause.0)?;
                self.visit_list(&clause.1.list)
            }
            CompoundCommand::IfClause(clause) => {
                let others = clause.elses.iter().flatten();
                let others = others.flat_map(|it| it.condition.iter().chain([&it.body]));
                let mut lists = [&clause.condition, &clause.then].into_iter().chain(others);
                lists.try_for_each(|list| self.visit_list(list))
            }
            CompoundCommand::CaseClause(clause) => {
                self.push_heading(format!("case {}", clause.value.value));
                clause
                    .cases
                    .iter()
                    .flat_map(|case| &case.cmd)
                    .try_for_each(|list| self.visit_list(list))
            }
            CompoundCommand::ForClause(clause) => {
                let mut heading = format!("for {} in", clause.variable_name);
                for value in clause.values.iter().flatten() {
                    check_no_substitution(value)?;
                    heading = heading + " " + &value.value;
                }
                self.push_heading(heading);
                self.visit_list(&clause.body.list)
            }
            CompoundCommand::ArithmeticForClause(clause) => {
                let steps = [&clause.initializer, &clause.condition, &clause.updater];
                let steps = steps.map(|step| step.as_ref().map_or("", |it| it.value.as_str()));
                self.push_heading(format!("for (({}))", steps.join("; ")));
                self.visit_list(&clause.body.list)
            }
            CompoundCommand::Arithmetic(sum) => {
                // The parser takes `( (ls) )` for arithmetic too, where bash runs `ls`.
                if self
                    .source
                    .get(sum.loc.start.index..)
                    .is_none_or(|it| !it.starts_with(&['('; 2]))
                {
                    return Err(screen::arithmetic_error());
                }
                self.push_heading(format!("(({}))", sum.expr.value));
                Ok(())
            }
        }
    }

    /// A part that starts no program, but may set a variable or redefine a name.
    fn push_heading(&mut self, written: String) {
        self.parts.push(CommandPart {
            text: written,
            normalized_forms: Vec::new(),
            writes_file: false,
        });
    }

    fn visit_simple_command(&mut self, command: &SimpleCommand) -> Result<(), OpaqueCommandError> {
        let name = command.word_or_name.clone().map(Item::Word);
        let prefix = command.prefix.iter().flat_map(|prefix| &prefix.0);
        let suffix = command.suffix.iter().flat_map(|suffix| &suffix.0);
        let (mut written, mut words, mut redirects) = (Vec::new(), Vec::new(), Vec::new());
        for item in prefix.chain(&name).chain(suffix) {
            match item {
                Item::IoRedirect(redirect) => redirects.push(redirect),
                Item::ProcessSubstitution(..) => {
                    return Err(OpaqueCommandError::unsupported("process substitution"));
                }
                Item::AssignmentWord(_, word) if words.is_empty() => {
                    check_no_substitution(word)?;
                    written.push(word.value.as_str());
                }
                Item::Word(word) | Item::AssignmentWord(_, word) => {
                    words.push(ShellWord::parse(&word.value)?);
                    written.push(word.value.as_str());
                }
            }
        }
        let (first, plain) = (self.parts.len(), launch::command_forms(&words)?);
        self.parts.push(CommandPart {
            text: written.join(" "),
            normalized_forms: plain,
            writes_file: false,
        });
        redirects.into_iter().try_for_each(|redirect| self.append_redirect(first, redirect))
    }

    /// Adds a redirection to the end of each part from `first` on.
    fn append_redirect(
        &mut self,
        first: usize,
        redirect: &IoRedirect,
    ) -> Result<(), OpaqueCommandError> {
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
                check_no_substitution(text)?;
                (*descriptor, "<<< ".to_owned(), text, false)
            }
            // What the parser adds for `|&`.
            IoRedirect::File(_, _, IoFileRedirectTarget::Fd(_)) => return Ok(()),
            IoRedirect::HereDocument(..) => {
                return Err(OpaqueCommandError::unsupported("a heredoc"));
            }
            IoRedirect::File(..) => {
                return Err(OpaqueCommandError::unsupported("process substitution"));
            }
        };
        let word = ShellWord::parse(&target.value)?;
        let is_copy = operator.ends_with('&');
        if is_copy {
            // Bash expands the target of `>&` twice.
            word.check_no_substitution()?;
        }
        let is_stream = ["/dev/null", "/dev/stdout", "/dev/stderr"].contains(&word.text.as_str())
            || is_copy && word.text.trim_end_matches('-').bytes().all(|it| it.is_ascii_digit());
        let operator = descriptor.map(|it| it.to_string()).unwrap_or_default() + &operator;
        for part in &mut self.parts[first..] {
            if part.normalized_forms.is_empty() {
                part.normalized_forms.push(part.text.clone());
            }
            let append = |form: &mut String, target: &str| {
                let space = if form.is_empty() { "" } else { " " };
                form.extend([space, &operator, target]);
            };
            append(&mut part.text, &target.value);
            part.normalized_forms.iter_mut().for_each(|form| append(form, &word.text));
            part.writes_file |= is_output && !is_stream;
        }
        Ok(())
    }
}

fn check_no_substitution(word: &ast::Word) -> Result<(), OpaqueCommandError> {
    ShellWord::parse(&word.value)?.check_no_substitution()
}

fn check_extended_test(test: &ExtendedTestExpr) -> Result<(), OpaqueCommandError> {
    match test {
        ExtendedTestExpr::And(left, right) | ExtendedTestExpr::Or(left, right) => {
            check_extended_test(left).and_then(|()| check_extended_test(right))
        }
        ExtendedTestExpr::Not(inner) | ExtendedTestExpr::Parenthesized(inner) => {
            check_extended_test(inner)
        }
        ExtendedTestExpr::UnaryTest(_, word) => check_no_substitution(word),
        ExtendedTestExpr::BinaryTest(_, left, right) => {
            check_no_substitution(left).and(check_no_substitution(right))
        }
    }
}
