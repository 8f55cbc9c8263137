//! Finds the command behind a "wrapper": a program such as `env`, `sudo` or `xargs` that runs the
//! command that follows its own options. This lets a bash policy rule that denies `rm` deny `env
//! rm` too.

use super::error::OpaqueCommandError;
use super::word::{ShellWord, WordExpansion};

pub(super) struct WrapperProgram {
    /// The program's name, followed by a subcommand if it needs one, as in `uv run`.
    name: &'static str,
    /// The short options that take a value.
    short_value_options: &'static str,
    /// The long options that take a value, with spaces between them.
    long_value_options: &'static str,
    /// How many arguments come between the options and the command.
    operand_count: usize,
}

const fn wrapper_program(
    name: &'static str,
    short_value_options: &'static str,
    long_value_options: &'static str,
    operand_count: usize,
) -> WrapperProgram {
    WrapperProgram { name, short_value_options, long_value_options, operand_count }
}

const UV_VALUE_OPTIONS: &str = "with with-editable with-requirements python project directory env-file extra \
                  group package from index";

const WRAPPERS: [WrapperProgram; 27] = [
    wrapper_program("builtin", "", "", 0),
    wrapper_program("busybox", "", "", 0),
    wrapper_program("caffeinate", "tw", "", 0),
    wrapper_program("chroot", "", "groups userspec", 1),
    wrapper_program("chrt", "DPT", "sched-deadline sched-period sched-runtime", 1),
    wrapper_program("command", "", "", 0),
    wrapper_program("doas", "Cau", "", 0),
    wrapper_program("env", "CPSau", "argv0 chdir split-string unset", 0),
    wrapper_program("exec", "a", "", 0),
    wrapper_program("flock", "Ew", "conflict-exit-code timeout wait", 1),
    wrapper_program("gtimeout", "ks", "kill-after signal", 1),
    wrapper_program("ionice", "Pcnpu", "class classdata pgid pid uid", 0),
    wrapper_program("nice", "n", "adjustment", 0),
    wrapper_program("nohup", "", "", 0),
    wrapper_program("npx", "cpw", "call package workspace", 0),
    wrapper_program("pipenv run", "", "", 0),
    wrapper_program("poetry run", "CP", "directory project", 0),
    wrapper_program("setsid", "", "", 0),
    wrapper_program("stdbuf", "eio", "error input output", 0),
    wrapper_program("strace", "EIOPSXabeopsu", "attach env output user", 0),
    wrapper_program(
        "sudo",
        "CDRTUghprtu",
        "chdir chroot close-from group host prompt role type user",
        0,
    ),
    wrapper_program("taskset", "", "", 1),
    wrapper_program("time", "fo", "format output", 0),
    wrapper_program("timeout", "ks", "kill-after signal", 1),
    wrapper_program("uv run", "pw", UV_VALUE_OPTIONS, 0),
    wrapper_program("uvx", "pw", UV_VALUE_OPTIONS, 0),
    wrapper_program(
        "xargs",
        "EIJLPRSadns",
        "arg-file delimiter max-args max-chars max-procs process-slot-var",
        0,
    ),
];

/// An option that was given to a wrapper.
struct WrapperOption<'a> {
    /// The name with its dashes, as in `-n` or `--name`.
    name: String,
    value: &'a str,
}

/// Returns the value of the last option that is one of `short_names`, or that abbreviates
/// `long_name`.
fn option_value<'a>(
    options: &[WrapperOption<'a>],
    short_names: &[&str],
    long_name: &str,
) -> Option<&'a str> {
    let is_wanted = |name: &str| {
        short_names.contains(&name) || name.len() > "--".len() && long_name.starts_with(name)
    };
    options.iter().rev().find(|option| is_wanted(&option.name)).map(|option| option.value)
}

/// Returns the command that `xargs` runs, with the arguments that come from its input marked as
/// unknown.
fn xargs_command(options: &[WrapperOption<'_>], command: &[ShellWord]) -> Vec<ShellWord> {
    match option_value(options, &["-I", "-J", "-i"], "--replace") {
        Some("") => mark_placeholders(command, "{}"),
        Some(placeholder) => mark_placeholders(command, placeholder),
        None => {
            let input = ShellWord { text: String::new(), expansion: WordExpansion::ManyArguments };
            [command, &[input]].concat()
        }
    }
}

impl WrapperProgram {
    /// Returns the wrapper that `program` is, if any, and its arguments after any subcommand.
    pub(super) fn find<'a>(
        program: &str,
        arguments: &'a [ShellWord],
    ) -> Option<(&'static Self, &'a [ShellWord])> {
        WRAPPERS.iter().find_map(|wrapper| match wrapper.name.split_once(' ') {
            None => (wrapper.name == program).then_some((wrapper, arguments)),
            Some((name, _)) if name != program => None,
            Some((_, subcommand)) => {
                let index = arguments.iter().position(|word| word.text == subcommand)?;
                Some((wrapper, &arguments[index + 1..]))
            }
        })
    }

    /// Returns the command that the wrapper runs with these arguments, which may be empty.
    pub(super) fn wrapped_command(
        &self,
        arguments: &[ShellWord],
    ) -> Result<Vec<ShellWord>, OpaqueCommandError> {
        let (options, rest) = self.parse_options(arguments);
        let assignments =
            rest.iter().skip(self.operand_count).take_while(|word| word.is_assignment());
        let command = rest.get(self.operand_count + assignments.count()..).unwrap_or_default();
        for word in &arguments[..arguments.len() - command.len()] {
            word.check_no_substitution()?;
            if word.expansion == WordExpansion::ManyArguments {
                let what = format!("an unquoted expansion among the options of `{}`", self.name);
                return Err(OpaqueCommandError::unsupported(&what));
            }
        }
        let has_option = |short_names: &[&str], long_name: &str| {
            option_value(&options, short_names, long_name).is_some()
        };
        let runs_text = match self.name {
            "env" => has_option(&["-S"], "--split-string"),
            "npx" => has_option(&["-c"], "--call"),
            "sudo" | "doas" => has_option(&["-s"], "--shell") || has_option(&["-i"], "--login"),
            _ => false,
        };
        if runs_text {
            return Err(OpaqueCommandError::unsupported(&format!(
                "`{}` to run text as a command",
                self.name
            )));
        }
        Ok(match self.name {
            // `command -v` only looks a program up.
            "command" if has_option(&["-v", "-V"], "") => Vec::new(),
            "xargs" if !command.is_empty() => xargs_command(&options, command),
            _ => command.to_vec(),
        })
    }

    /// Reads options as `getopt_long` does, and returns them with the words that are left.
    fn parse_options<'a>(
        &self,
        mut rest: &'a [ShellWord],
    ) -> (Vec<WrapperOption<'a>>, &'a [ShellWord]) {
        let mut options = Vec::new();
        while let [ShellWord { text, .. }, tail @ ..] = rest
            && let Some(letters) = text.strip_prefix('-')
        {
            rest = tail;
            match letters.strip_prefix('-') {
                Some("") => break,
                Some(long) => options.push(self.parse_long_option(long, &mut rest)),
                None => options.extend(self.parse_short_options(letters, &mut rest)),
            }
        }
        (options, rest)
    }

    /// Reads `--name` or `--name=value`, given without its dashes. It may take a value from `rest`.
    fn parse_long_option<'a>(
        &self,
        text: &'a str,
        rest: &mut &'a [ShellWord],
    ) -> WrapperOption<'a> {
        if let Some((name, value)) = text.split_once('=') {
            return WrapperOption { name: format!("--{name}"), value };
        }
        let needs_value = self.long_value_options.split(' ').any(|known| known.starts_with(text));
        let value = if needs_value { take_word(rest) } else { "" };
        WrapperOption { name: format!("--{text}"), value }
    }

    /// Reads a group such as `-rn1`, given without its dash. It may take a value from `rest`.
    fn parse_short_options<'a>(
        &self,
        letters: &'a str,
        rest: &mut &'a [ShellWord],
    ) -> Vec<WrapperOption<'a>> {
        let mut options = Vec::new();
        for (offset, letter) in letters.char_indices() {
            let attached = &letters[offset + letter.len_utf8()..];
            let needs_value = self.short_value_options.contains(letter);
            // These `xargs` options take an optional value, which must be attached.
            let may_have_value = self.name == "xargs" && "eil".contains(letter);
            let value = if needs_value && attached.is_empty() { take_word(rest) } else { attached };
            options.push(WrapperOption { name: format!("-{letter}"), value });
            if needs_value || may_have_value {
                break;
            }
        }
        options
    }
}

/// Removes the first of `words` and returns its text, or an empty string if no word is left.
fn take_word<'a>(words: &mut &'a [ShellWord]) -> &'a str {
    words.split_off_first().map_or("", |word| word.text.as_str())
}

/// Returns `command` with each word that contains `placeholder` marked as unknown until the command
/// runs.
pub(super) fn mark_placeholders(command: &[ShellWord], placeholder: &str) -> Vec<ShellWord> {
    let mark_word = |word: &ShellWord| {
        let min_expansion = if word.text.contains(placeholder) {
            WordExpansion::OneArgument
        } else {
            WordExpansion::Literal
        };
        ShellWord { text: word.text.clone(), expansion: word.expansion.max(min_expansion) }
    };
    command.iter().map(mark_word).collect()
}
