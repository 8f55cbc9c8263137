//! The programs that a simple command starts: its own, and those that it hands over to.

use super::word::{ShellWord, WordExpansion};
use super::wrapper::{WrapperProgram, mark_placeholders};
use super::{OpaqueCommandError, screen};

const MAX_COMMAND_FORMS: usize = 32;

const SHELLS: [&str; 13] = [
    "sh", "bash", "rbash", "dash", "ash", "zsh", "ksh", "mksh", "yash", "csh", "tcsh", "fish",
    "pwsh",
];

/// These take a command as text, or make a name stand for another program.
const EVAL_COMMANDS: [&str; 11] = [
    "eval", "alias", "enable", "fc", "compgen", "su", "sg", "runuser", "script", "watch",
    "parallel",
];

/// These evaluate the subscript in a variable's name, or store text that may be evaluated.
const VARIABLE_COMMANDS: [&str; 12] = [
    "declare", "typeset", "local", "export", "readonly", "let", "read", "unset", "set", "wait",
    "test", "[",
];

/// Where the parser has taken one of these for a program, bash may not.
const KEYWORDS: [&str; 9] =
    ["!", "if", "for", "while", "until", "case", "select", "function", "coproc"];

/// Each command that these words run, without quoting, with and without its program's directory.
pub(super) fn command_forms(words: &[ShellWord]) -> Result<Vec<String>, OpaqueCommandError> {
    let mut forms = Vec::new();
    collect_forms(words, &mut forms)?;
    Ok(forms)
}

fn collect_forms(words: &[ShellWord], forms: &mut Vec<String>) -> Result<(), OpaqueCommandError> {
    let Some((first, rest)) = words.split_first() else { return Ok(()) };
    if forms.len() > MAX_COMMAND_FORMS {
        return Err(screen::too_complex_error());
    }
    if first.expansion != WordExpansion::Literal || first.text.contains('{') {
        return Err(OpaqueCommandError::unsupported(
            "a program whose name is only known when it runs",
        ));
    }
    if first.text.starts_with('-') || KEYWORDS.contains(&first.text.as_str()) {
        return Err(OpaqueCommandError::unsupported(&format!(
            "`{}` in the place of a program",
            first.text
        )));
    }
    let name = first.text.rsplit('/').next().unwrap_or_default();
    // Some file systems find `RM` too.
    let program = name.to_lowercase();
    let mut spellings = vec![first.text.as_str(), name, &program];
    spellings.dedup();
    forms.extend(spellings.into_iter().map(|spelling| join_command(spelling, rest)));

    let has =
        |letter: char| rest.iter().any(|it| it.text.starts_with('-') && it.text.contains(letter));
    let evaluates = || Err(OpaqueCommandError::unsupported(&format!("`{program}`")));
    match program.as_str() {
        name if EVAL_COMMANDS.contains(&name) => evaluates(),
        "trap" if rest.first().is_some_and(|it| !["", "-", "-l", "-p"].contains(&&*it.text)) => {
            evaluates()
        }
        "hash" if has('p') => evaluates(),
        "mapfile" | "readarray" if has('C') => evaluates(),
        "jobs" if has('x') => evaluates(),
        name if VARIABLE_COMMANDS.contains(&name) || name == "printf" && has('v') => {
            rest.iter().try_for_each(ShellWord::check_no_substitution)
        }
        name if SHELLS.contains(&name) || matches!(name, "source" | ".") => {
            let what = format!("`{name}` on text instead of a named script");
            if runs_a_script(rest) { Ok(()) } else { Err(OpaqueCommandError::unsupported(&what)) }
        }
        "find" => {
            let mut rest = rest;
            let starts =
                |it: &ShellWord| ["-exec", "-execdir", "-ok", "-okdir"].contains(&&*it.text);
            while let Some(at) = rest.iter().position(starts) {
                rest = &rest[at + 1..];
                let ends = |&at: &usize| {
                    rest[at].text == ";" || rest[at].text == "+" && rest[at - 1].text == "{}"
                };
                let command;
                (command, rest) = rest.split_at((1..rest.len()).find(ends).unwrap_or(rest.len()));
                collect_forms(&mark_placeholders(command, "{}"), forms)?;
            }
            Ok(())
        }
        "agac" => {
            forms.push(join_command("agac", agac_subcommand(rest)?));
            Ok(())
        }
        name => match WrapperProgram::find(name, rest) {
            Some((wrapper, arguments)) => {
                collect_forms(&wrapper.wrapped_command(arguments)?, forms)
            }
            None => Ok(()),
        },
    }
}

fn join_command(program: &str, arguments: &[ShellWord]) -> String {
    let arguments = arguments.iter().filter(|it| !it.text.is_empty());
    arguments.fold(program.to_owned(), |line, word| line + " " + &word.text)
}

/// Whether a shell with these arguments runs a file, or nothing. Otherwise it runs the text of
/// `-c`, or its standard input.
fn runs_a_script(mut rest: &[ShellWord]) -> bool {
    while let Some(ShellWord { text, expansion: WordExpansion::Literal }) = rest.split_off_first() {
        let values = match text.as_str() {
            "--version" | "--help" => return true,
            "--" | "--login" | "--noprofile" | "--norc" | "--posix" | "--verbose" => 0,
            long if long.starts_with("--") => return false,
            short if short.starts_with(['-', '+']) => {
                if short.contains(['c', 'C', 's', 'i']) {
                    return false;
                }
                short.matches(['o', 'O']).count()
            }
            path => {
                let mut steps = path.split('/');
                return !steps.any(|step| ["stdin", "fd"].contains(&step))
                    && !path.starts_with("/dev/");
            }
        };
        match rest.split_off(..values) {
            Some(values) if values.iter().all(|it| it.expansion == WordExpansion::Literal) => {}
            _ => return false,
        }
    }
    false
}

/// agac's arguments from its subcommand on, so that `agac -q run` is seen as `agac run`.
fn agac_subcommand(arguments: &[ShellWord]) -> Result<&[ShellWord], OpaqueCommandError> {
    let mut is_value = false;
    for (at, ShellWord { text, expansion: shape }) in arguments.iter().enumerate() {
        let is_option = is_value || text.starts_with('-');
        if *shape > if is_option { WordExpansion::OneArgument } else { WordExpansion::Literal } {
            return Err(OpaqueCommandError::unsupported(
                "a command of agac that is only known when it runs",
            ));
        }
        if !is_option {
            return Ok(&arguments[at..]);
        }
        is_value = !is_value && ["--log-format", "--workflows-dir"].contains(&text.as_str());
    }
    Ok(&[])
}
