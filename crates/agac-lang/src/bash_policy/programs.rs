//! Finds the programs that a simple shell command starts: the program that it names, and any that
//! this program runs in turn, as `env rm x` and `find -exec rm` do.
//!
//! Each is written out as a plain command line, called a "form", for the bash policy's deny rules
//! to match. A command whose programs cannot be known beforehand is an error.

use super::error::OpaqueCommandError;
use super::word::{ShellWord, WordExpansion};
use super::wrapper::{WrapperProgram, mark_placeholders};

const MAX_COMMAND_FORMS: usize = 32;

const SHELLS: [&str; 13] = [
    "sh", "bash", "rbash", "dash", "ash", "zsh", "ksh", "mksh", "yash", "csh", "tcsh", "fish",
    "pwsh",
];

/// The commands that take another command as text, or make a name refer to another program.
const EVAL_COMMANDS: [&str; 11] = [
    "eval", "alias", "enable", "fc", "compgen", "su", "sg", "runuser", "script", "watch",
    "parallel",
];

/// The commands that evaluate the subscript in a variable's name, or store text that may be
/// evaluated.
const VARIABLE_COMMANDS: [&str; 12] = [
    "declare", "typeset", "local", "export", "readonly", "let", "read", "unset", "set", "wait",
    "test", "[",
];

/// Bash's keywords. If the parser reads one of these as a program's name, bash may still read it as
/// a keyword, so the command is rejected.
const KEYWORDS: [&str; 9] =
    ["!", "if", "for", "while", "until", "case", "select", "function", "coproc"];

/// Returns each command that these words run, without quoting, and both with and without its
/// program's directory.
pub(super) fn command_forms(words: &[ShellWord]) -> Result<Vec<String>, OpaqueCommandError> {
    let mut forms = Vec::new();
    collect_forms(words, &mut forms)?;
    Ok(forms)
}

fn collect_forms(words: &[ShellWord], forms: &mut Vec<String>) -> Result<(), OpaqueCommandError> {
    let Some((first, rest)) = words.split_first() else { return Ok(()) };
    if forms.len() > MAX_COMMAND_FORMS {
        return Err(OpaqueCommandError::too_complex());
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
    // On a case-insensitive file system, `RM` runs `rm`.
    let program = name.to_lowercase();
    let mut spellings = vec![first.text.as_str(), name, &program];
    spellings.dedup();
    forms.extend(spellings.into_iter().map(|spelling| join_command(spelling, rest)));
    collect_inner_forms(&program, rest, forms)
}

/// Adds the forms of the commands that `program` itself runs, or fails if those cannot be known.
fn collect_inner_forms(
    program: &str,
    arguments: &[ShellWord],
    forms: &mut Vec<String>,
) -> Result<(), OpaqueCommandError> {
    let has_option = |letter: char| {
        arguments.iter().any(|word| word.text.starts_with('-') && word.text.contains(letter))
    };
    let refuse = || Err(OpaqueCommandError::unsupported(&format!("`{program}`")));
    match program {
        name if EVAL_COMMANDS.contains(&name) => refuse(),
        "trap" if sets_trap_handler(arguments) => refuse(),
        // `hash -p` binds a name to a program. `mapfile -C` and `jobs -x` run a command.
        "hash" if has_option('p') => refuse(),
        "mapfile" | "readarray" if has_option('C') => refuse(),
        "jobs" if has_option('x') => refuse(),
        name if VARIABLE_COMMANDS.contains(&name) || name == "printf" && has_option('v') => {
            for argument in arguments {
                argument.check_no_substitution()?;
            }
            Ok(())
        }
        name if SHELLS.contains(&name) || matches!(name, "source" | ".") => {
            let what = format!("`{name}` on text instead of a named script");
            if runs_a_script(arguments) {
                Ok(())
            } else {
                Err(OpaqueCommandError::unsupported(&what))
            }
        }
        "find" => collect_find_forms(arguments, forms),
        "agac" => {
            forms.push(join_command("agac", agac_subcommand(arguments)?));
            Ok(())
        }
        name => match WrapperProgram::find(name, arguments) {
            Some((wrapper, wrapper_arguments)) => {
                collect_forms(&wrapper.wrapped_command(wrapper_arguments)?, forms)
            }
            None => Ok(()),
        },
    }
}

/// Returns whether `trap` is given a command to run, and does not just list or reset handlers.
fn sets_trap_handler(arguments: &[ShellWord]) -> bool {
    arguments.first().is_some_and(|word| !["", "-", "-l", "-p"].contains(&word.text.as_str()))
}

/// Adds the forms of each command that `find` runs with `-exec` or a similar option.
fn collect_find_forms(
    mut rest: &[ShellWord],
    forms: &mut Vec<String>,
) -> Result<(), OpaqueCommandError> {
    let starts_command =
        |word: &ShellWord| ["-exec", "-execdir", "-ok", "-okdir"].contains(&word.text.as_str());
    while let Some(start) = rest.iter().position(starts_command) {
        rest = &rest[start + 1..];
        let ends_command = |&index: &usize| {
            rest[index].text == ";" || rest[index].text == "+" && rest[index - 1].text == "{}"
        };
        let end = (1..rest.len()).find(ends_command).unwrap_or(rest.len());
        collect_forms(&mark_placeholders(&rest[..end], "{}"), forms)?;
        rest = &rest[end..];
    }
    Ok(())
}

fn join_command(program: &str, arguments: &[ShellWord]) -> String {
    let arguments = arguments.iter().filter(|word| !word.text.is_empty());
    arguments.fold(program.to_owned(), |line, word| line + " " + &word.text)
}

/// Returns whether a shell with these arguments runs a script file, or only prints its version or
/// help. Otherwise it may run the text of `-c`, or its standard input.
fn runs_a_script(mut rest: &[ShellWord]) -> bool {
    while let Some(ShellWord { text, expansion: WordExpansion::Literal }) = rest.split_off_first() {
        let value_count = match text.as_str() {
            "--version" | "--help" => return true,
            "--" | "--login" | "--noprofile" | "--norc" | "--posix" | "--verbose" => 0,
            long if long.starts_with("--") => return false,
            short if short.starts_with(['-', '+']) => {
                if short.contains(['c', 'C', 's', 'i']) {
                    return false;
                }
                // Each `-o` or `-O` takes an option's name as its value.
                short.matches(['o', 'O']).count()
            }
            path => {
                let mut steps = path.split('/');
                return !steps.any(|step| ["stdin", "fd"].contains(&step))
                    && !path.starts_with("/dev/");
            }
        };
        match rest.split_off(..value_count) {
            Some(values) if values.iter().all(|word| word.expansion == WordExpansion::Literal) => {}
            _ => return false,
        }
    }
    false
}

/// Returns agac's arguments from its subcommand on, so that `agac -q run` is seen as `agac run`.
fn agac_subcommand(arguments: &[ShellWord]) -> Result<&[ShellWord], OpaqueCommandError> {
    let mut is_option_value = false;
    for (index, ShellWord { text, expansion }) in arguments.iter().enumerate() {
        let is_option = is_option_value || text.starts_with('-');
        let max_expansion =
            if is_option { WordExpansion::OneArgument } else { WordExpansion::Literal };
        if *expansion > max_expansion {
            return Err(OpaqueCommandError::unsupported(
                "a command of agac that is only known when it runs",
            ));
        }
        if !is_option {
            return Ok(&arguments[index..]);
        }
        is_option_value =
            !is_option_value && ["--log-format", "--workflows-dir"].contains(&text.as_str());
    }
    Ok(&[])
}
