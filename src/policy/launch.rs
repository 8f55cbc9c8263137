//! The programs that a simple command starts: its own, and those that it hands over to.

use super::word::{Shape, Word};
use super::wrapper::{Wrapper, filled};
use super::{Opaque, screen};

const MOST_FORMS: usize = 32;

const SHELLS: [&str; 13] = [
    "sh", "bash", "rbash", "dash", "ash", "zsh", "ksh", "mksh", "yash", "csh", "tcsh", "fish",
    "pwsh",
];

/// These take a command as text, or make a name stand for another program.
const EVALUATORS: [&str; 11] = [
    "eval", "alias", "enable", "fc", "compgen", "su", "sg", "runuser", "script", "watch",
    "parallel",
];

/// These evaluate the subscript in a variable's name, or store text that may be evaluated.
const SETTERS: [&str; 12] = [
    "declare", "typeset", "local", "export", "readonly", "let", "read", "unset", "set", "wait",
    "test", "[",
];

/// Where the parser has taken one of these for a program, bash may not.
const KEYWORDS: [&str; 9] =
    ["!", "if", "for", "while", "until", "case", "select", "function", "coproc"];

/// Each command that these words run, without quoting, with and without its program's directory.
pub(super) fn forms(words: &[Word]) -> Result<Vec<String>, Opaque> {
    let mut forms = Vec::new();
    collect(words, &mut forms)?;
    Ok(forms)
}

fn collect(words: &[Word], forms: &mut Vec<String>) -> Result<(), Opaque> {
    let Some((first, rest)) = words.split_first() else { return Ok(()) };
    if forms.len() > MOST_FORMS {
        return Err(screen::too_deep());
    }
    if first.shape != Shape::Fixed || first.text.contains('{') {
        return Err(Opaque::uses("a program whose name is only known when it runs"));
    }
    if first.text.starts_with('-') || KEYWORDS.contains(&first.text.as_str()) {
        return Err(Opaque::uses(&format!("`{}` in the place of a program", first.text)));
    }
    let name = first.text.rsplit('/').next().unwrap_or_default();
    // Some file systems find `RM` too.
    let program = name.to_lowercase();
    let mut spellings = vec![first.text.as_str(), name, &program];
    spellings.dedup();
    forms.extend(spellings.into_iter().map(|spelling| joined(spelling, rest)));

    let has =
        |letter: char| rest.iter().any(|it| it.text.starts_with('-') && it.text.contains(letter));
    let evaluates = || Err(Opaque::uses(&format!("`{program}`")));
    match program.as_str() {
        name if EVALUATORS.contains(&name) => evaluates(),
        "trap" if rest.first().is_some_and(|it| !["", "-", "-l", "-p"].contains(&&*it.text)) => {
            evaluates()
        }
        "hash" if has('p') => evaluates(),
        "mapfile" | "readarray" if has('C') => evaluates(),
        "jobs" if has('x') => evaluates(),
        name if SETTERS.contains(&name) || name == "printf" && has('v') => {
            rest.iter().try_for_each(Word::check_inert)
        }
        name if SHELLS.contains(&name) || matches!(name, "source" | ".") => {
            let what = format!("`{name}` on text instead of a named script");
            if runs_a_script(rest) { Ok(()) } else { Err(Opaque::uses(&what)) }
        }
        "find" => {
            let mut rest = rest;
            let starts = |it: &Word| ["-exec", "-execdir", "-ok", "-okdir"].contains(&&*it.text);
            while let Some(at) = rest.iter().position(starts) {
                rest = &rest[at + 1..];
                let ends = |&at: &usize| {
                    rest[at].text == ";" || rest[at].text == "+" && rest[at - 1].text == "{}"
                };
                let command;
                (command, rest) = rest.split_at((1..rest.len()).find(ends).unwrap_or(rest.len()));
                collect(&filled(command, "{}"), forms)?;
            }
            Ok(())
        }
        "agac" => {
            forms.push(joined("agac", subcommand(rest)?));
            Ok(())
        }
        name => match Wrapper::find(name, rest) {
            Some((wrapper, arguments)) => collect(&wrapper.command(arguments)?, forms),
            None => Ok(()),
        },
    }
}

fn joined(program: &str, arguments: &[Word]) -> String {
    let arguments = arguments.iter().filter(|it| !it.text.is_empty());
    arguments.fold(program.to_owned(), |line, word| line + " " + &word.text)
}

/// Whether a shell with these arguments runs a file, or nothing. Otherwise it runs the text of
/// `-c`, or its standard input.
fn runs_a_script(mut rest: &[Word]) -> bool {
    while let Some(Word { text, shape: Shape::Fixed }) = rest.split_off_first() {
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
            Some(values) if values.iter().all(|it| it.shape == Shape::Fixed) => {}
            _ => return false,
        }
    }
    false
}

/// agac's arguments from its subcommand on, so that `agac -q run` is seen as `agac run`.
fn subcommand(arguments: &[Word]) -> Result<&[Word], Opaque> {
    let mut is_value = false;
    for (at, Word { text, shape }) in arguments.iter().enumerate() {
        let is_option = is_value || text.starts_with('-');
        if *shape > if is_option { Shape::One } else { Shape::Fixed } {
            return Err(Opaque::uses("a command of agac that is only known when it runs"));
        }
        if !is_option {
            return Ok(&arguments[at..]);
        }
        is_value = !is_value && ["--log-format", "--workflows-dir"].contains(&text.as_str());
    }
    Ok(&[])
}
