//! Parses a shell command line, and splits it into the parts that the bash policy's rules are
//! matched against.
//!
//! A part is a simple command, such as each side of `ls | wc -l`, or the heading of a compound one,
//! such as `for f in a b`.

use std::thread;

use brush_parser::Token;
use brush_parser::ast::{
    self, Command, CommandPrefixOrSuffixItem as Item, CompoundCommand, CompoundList,
    ExtendedTestExpr, IoFileRedirectKind, IoFileRedirectTarget, IoRedirect, RedirectList,
    SimpleCommand,
};

use super::error::OpaqueCommandError;
use super::word::{ShellWord, parser_options};
use super::{prescan, programs};

const MAX_TOKENS: usize = 2_000;
const MAX_BLOCKS: usize = 64;
/// The parser reads the last branch of a `case` twice, so each nested `case` doubles the work.
const MAX_CASE_STATEMENTS: usize = 4;
const PARSER_STACK_BYTES: usize = 32 << 20;
/// Any number with this many digits fits the parser's 32-bit file descriptor.
const MAX_DESCRIPTOR_DIGITS: usize = 9;

pub(super) struct CommandPart {
    /// The part's words as they were written, with one space between them.
    pub(super) text: String,
    /// The part and each command that it starts, without quoting, and both with and without the
    /// program's directory. Deny rules are matched against these as well as against `text`.
    pub(super) normalized_forms: Vec<String>,
    /// Whether the part redirects output to a file.
    pub(super) writes_file: bool,
}

pub(super) fn split_command(command: &str) -> Result<Vec<CommandPart>, OpaqueCommandError> {
    prescan::check(command)?;
    // In its own thread, the parser has a stack of known size, and its panics are contained.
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
    let mut collector =
        CommandPartCollector { source: command.chars().collect(), parts: Vec::new() };
    for list in &program.complete_commands {
        collector.visit_list(list)?;
    }
    Ok(collector.parts)
}

/// Fails on tokens that would keep the parser busy for too long, or make it panic.
fn check_size(tokens: &[Token]) -> Result<(), OpaqueCommandError> {
    let count =
        |names: &[&str]| tokens.iter().filter(|token| names.contains(&token.to_str())).count();
    if tokens.len() > MAX_TOKENS
        || count(&["(", "{", "!", "if", "for", "while", "until", "coproc"]) > MAX_BLOCKS
        || count(&["case"]) > MAX_CASE_STATEMENTS
    {
        return Err(OpaqueCommandError::too_complex());
    }
    // The parser panics on a file descriptor that is too large.
    let is_oversized_descriptor = |pair: &[Token]| {
        let number = pair[0].to_str();
        let next = pair[1].to_str();
        number.len() > MAX_DESCRIPTOR_DIGITS
            && number.bytes().all(|byte| byte.is_ascii_digit())
            && next.starts_with(['<', '>'])
            && pair[0].location().end.index == pair[1].location().start.index
    };
    if tokens.windows(2).any(is_oversized_descriptor) {
        Err(OpaqueCommandError::unparsable())
    } else {
        Ok(())
    }
}

struct CommandPartCollector {
    /// The command as characters, which is what the parser's positions count.
    source: Vec<char>,
    parts: Vec<CommandPart>,
}

impl CommandPartCollector {
    fn visit_list(&mut self, list: &CompoundList) -> Result<(), OpaqueCommandError> {
        // Each item of the list is a chain of pipelines that are joined by `&&` or `||`.
        let pipelines = list.0.iter().flat_map(|item| item.0.iter());
        for (_, pipeline) in pipelines {
            for command in &pipeline.seq {
                self.visit_command(command)?;
            }
        }
        Ok(())
    }

    fn visit_command(&mut self, command: &Command) -> Result<(), OpaqueCommandError> {
        let first_part = self.parts.len();
        let redirects = match command {
            Command::Simple(simple) => return self.visit_simple_command(simple),
            Command::Compound(compound, redirects) => {
                self.visit_compound(compound)?;
                redirects
            }
            Command::Function(function) => {
                self.push_heading(format!("function {}", function.fname.value));
                let ast::FunctionBody(body, redirects) = &function.body;
                self.visit_compound(body)?;
                redirects
            }
            Command::ExtendedTest(test, redirects) => {
                check_extended_test(&test.expr)?;
                self.push_heading(format!("[[ {} ]]", test.expr));
                redirects
            }
        };
        if let Some(RedirectList(redirects)) = redirects {
            for redirect in redirects {
                self.append_redirect(first_part, redirect)?;
            }
        }
        Ok(())
    }

    fn visit_compound(&mut self, compound: &CompoundCommand) -> Result<(), OpaqueCommandError> {
        match compound {
            CompoundCommand::BraceGroup(group) => self.visit_list(&group.list),
            CompoundCommand::Subshell(subshell) => self.visit_list(&subshell.list),
            CompoundCommand::Coprocess(coprocess) => self.visit_command(&coprocess.body),
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                let ast::WhileOrUntilClauseCommand(condition, body, ..) = clause;
                self.visit_list(condition)?;
                self.visit_list(&body.list)
            }
            CompoundCommand::IfClause(clause) => {
                self.visit_list(&clause.condition)?;
                self.visit_list(&clause.then)?;
                for branch in clause.elses.iter().flatten() {
                    if let Some(condition) = &branch.condition {
                        self.visit_list(condition)?;
                    }
                    self.visit_list(&branch.body)?;
                }
                Ok(())
            }
            CompoundCommand::CaseClause(clause) => {
                self.push_heading(format!("case {}", clause.value.value));
                for list in clause.cases.iter().flat_map(|case| &case.cmd) {
                    self.visit_list(list)?;
                }
                Ok(())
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
                let steps = steps
                    .map(|step| step.as_ref().map_or("", |expression| expression.value.as_str()));
                self.push_heading(format!("for (({}))", steps.join("; ")));
                self.visit_list(&clause.body.list)
            }
            CompoundCommand::Arithmetic(arithmetic) => {
                // The parser mistakes `( (ls) )` for arithmetic, whereas bash runs `ls`.
                let text = self.source.get(arithmetic.loc.start.index..).unwrap_or_default();
                if !text.starts_with(&['(', '(']) {
                    return Err(OpaqueCommandError::not_plain_arithmetic());
                }
                self.push_heading(format!("(({}))", arithmetic.expr.value));
                Ok(())
            }
        }
    }

    /// Adds a part that starts no program, but may set a variable or redefine a name.
    fn push_heading(&mut self, text: String) {
        self.parts.push(CommandPart { text, normalized_forms: Vec::new(), writes_file: false });
    }

    fn visit_simple_command(&mut self, command: &SimpleCommand) -> Result<(), OpaqueCommandError> {
        let name = command.word_or_name.clone().map(Item::Word);
        let prefix = command.prefix.iter().flat_map(|prefix| &prefix.0);
        let suffix = command.suffix.iter().flat_map(|suffix| &suffix.0);
        let mut written = Vec::new();
        let mut words = Vec::new();
        let mut redirects = Vec::new();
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
        let first_part = self.parts.len();
        self.parts.push(CommandPart {
            text: written.join(" "),
            normalized_forms: programs::command_forms(&words)?,
            writes_file: false,
        });
        for redirect in redirects {
            self.append_redirect(first_part, redirect)?;
        }
        Ok(())
    }

    /// Adds a redirection to the end of each part from the index `first_part` on.
    fn append_redirect(
        &mut self,
        first_part: usize,
        redirect: &IoRedirect,
    ) -> Result<(), OpaqueCommandError> {
        let Some(Redirection { descriptor, operator, target, is_output }) =
            Redirection::from_ast(redirect)?
        else {
            return Ok(());
        };
        let word = ShellWord::parse(&target.value)?;
        let duplicates_descriptor = operator.ends_with('&');
        if duplicates_descriptor {
            // Bash expands the target of `>&` twice.
            word.check_no_substitution()?;
        }
        // These targets are not real files: a standard device, or a descriptor as in `2>&1`.
        let is_stream = ["/dev/null", "/dev/stdout", "/dev/stderr"].contains(&word.text.as_str())
            || duplicates_descriptor
                && word.text.trim_end_matches('-').bytes().all(|byte| byte.is_ascii_digit());
        let operator = descriptor.map(|number| number.to_string()).unwrap_or_default() + &operator;
        let append = |form: &mut String, target: &str| {
            let space = if form.is_empty() { "" } else { " " };
            form.extend([space, &operator, target]);
        };
        for part in &mut self.parts[first_part..] {
            if part.normalized_forms.is_empty() {
                part.normalized_forms.push(part.text.clone());
            }
            append(&mut part.text, &target.value);
            for form in &mut part.normalized_forms {
                append(form, &word.text);
            }
            part.writes_file |= is_output && !is_stream;
        }
        Ok(())
    }
}

/// The pieces of a redirection such as `2>> log`.
struct Redirection<'a> {
    descriptor: Option<ast::IoFd>,
    /// The operator with a space after it, except for `>&` and `<&`.
    operator: String,
    target: &'a ast::Word,
    is_output: bool,
}

impl<'a> Redirection<'a> {
    /// Returns `None` for the redirection that the parser adds for `|&`, which the user did not
    /// write.
    fn from_ast(redirect: &'a IoRedirect) -> Result<Option<Self>, OpaqueCommandError> {
        use IoFileRedirectKind::{DuplicateInput, DuplicateOutput, Read};
        use IoFileRedirectTarget::{Duplicate, Fd, Filename};
        match redirect {
            IoRedirect::File(descriptor, kind, Filename(target) | Duplicate(target)) => {
                let duplicates_descriptor = matches!(kind, DuplicateInput | DuplicateOutput);
                let operator = format!("{kind}{}", if duplicates_descriptor { "" } else { " " });
                let is_output = !matches!(kind, Read | DuplicateInput);
                Ok(Some(Self { descriptor: *descriptor, operator, target, is_output }))
            }
            IoRedirect::OutputAndError(target, appends) => {
                let operator = if *appends { "&>> " } else { "&> " }.to_owned();
                Ok(Some(Self { descriptor: None, operator, target, is_output: true }))
            }
            IoRedirect::HereString(descriptor, target) => {
                check_no_substitution(target)?;
                let operator = "<<< ".to_owned();
                Ok(Some(Self { descriptor: *descriptor, operator, target, is_output: false }))
            }
            IoRedirect::File(_, _, Fd(_)) => Ok(None),
            IoRedirect::HereDocument(..) => Err(OpaqueCommandError::unsupported("a heredoc")),
            IoRedirect::File(..) => Err(OpaqueCommandError::unsupported("process substitution")),
        }
    }
}

fn check_no_substitution(word: &ast::Word) -> Result<(), OpaqueCommandError> {
    ShellWord::parse(&word.value)?.check_no_substitution()
}

/// Checks the words of a `[[ ... ]]` test, which bash may evaluate as arithmetic.
fn check_extended_test(test: &ExtendedTestExpr) -> Result<(), OpaqueCommandError> {
    match test {
        ExtendedTestExpr::And(left, right) | ExtendedTestExpr::Or(left, right) => {
            check_extended_test(left)?;
            check_extended_test(right)
        }
        ExtendedTestExpr::Not(inner) | ExtendedTestExpr::Parenthesized(inner) => {
            check_extended_test(inner)
        }
        ExtendedTestExpr::UnaryTest(_, word) => check_no_substitution(word),
        ExtendedTestExpr::BinaryTest(_, left, right) => {
            check_no_substitution(left)?;
            check_no_substitution(right)
        }
    }
}
