//! Programs that run the command which follows their own options.

use super::OpaqueCommandError;
use super::word::{ShellWord, WordExpansion};

pub(super) struct WrapperProgram {
    name: &'static str,
    /// The short options that take a value.
    short_value_options: &'static str,
    /// The long options that do, with spaces between them.
    long_value_options: &'static str,
    /// How many arguments come between the options and the command.
    operand_count: usize,
}

const fn wrapper_program(
    name: &'static str,
    letters: &'static str,
    names: &'static str,
    operands: usize,
) -> WrapperProgram {
    WrapperProgram {
        name,
        short_value_options: letters,
        long_value_options: names,
        operand_count: operands,
    }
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

/// An option as it was read: `-n` or `--name`, and its value.
type WrapperOption<'a> = (String, &'a str);

impl WrapperProgram {
    /// The wrapper that `program` is, and its arguments after any subcommand.
    pub(super) fn find<'a>(
        program: &str,
        rest: &'a [ShellWord],
    ) -> Option<(&'static Self, &'a [ShellWord])> {
        WRAPPERS.iter().find_map(|wrapper| match wrapper.name.split_once(' ') {
            None => (wrapper.name == program).then_some((wrapper, rest)),
            Some((name, _)) if name != program => None,
            Some((_, subcommand)) => {
                let at = rest.iter().position(|word| word.text == subcommand)?;
                Some((wrapper, &rest[at + 1..]))
            }
        })
    }

    /// The command that it runs, which may be empty.
    pub(super) fn wrapped_command(
        &self,
        arguments: &[ShellWord],
    ) -> Result<Vec<ShellWord>, OpaqueCommandError> {
        let (settings, rest) = self.parse_options(arguments);
        let assignments = rest.iter().skip(self.operand_count).take_while(|it| it.is_assignment());
        let command = rest.get(self.operand_count + assignments.count()..).unwrap_or_default();
        for word in &arguments[..arguments.len() - command.len()] {
            word.check_no_substitution()?;
            if word.expansion == WordExpansion::ManyArguments {
                let what = format!("an unquoted expansion among the options of `{}`", self.name);
                return Err(OpaqueCommandError::unsupported(&what));
            }
        }
        let value = |short: &[&str], long: &str| {
            let is_it =
                |name: &str| short.contains(&name) || name.len() > 2 && long.starts_with(name);
            settings.iter().rev().find(|(name, _)| is_it(name)).map(|(_, value)| *value)
        };
        let takes_text = match self.name {
            "env" => value(&["-S"], "--split-string"),
            "npx" => value(&["-c"], "--call"),
            "sudo" | "doas" => value(&["-s"], "--shell").or(value(&["-i"], "--login")),
            _ => None,
        };
        if takes_text.is_some() {
            return Err(OpaqueCommandError::unsupported(&format!(
                "`{}` to run text as a command",
                self.name
            )));
        }
        Ok(match self.name {
            "command" if value(&["-v", "-V"], "").is_some() => Vec::new(),
            "xargs" if !command.is_empty() => match value(&["-I", "-J", "-i"], "--replace") {
                Some(mark) => mark_placeholders(command, if mark.is_empty() { "{}" } else { mark }),
                None => [
                    command,
                    &[ShellWord { text: String::new(), expansion: WordExpansion::ManyArguments }],
                ]
                .concat(),
            },
            _ => command.to_vec(),
        })
    }

    /// Reads options as `getopt_long` does, and gives what is left.
    fn parse_options<'a>(
        &self,
        mut rest: &'a [ShellWord],
    ) -> (Vec<WrapperOption<'a>>, &'a [ShellWord]) {
        let mut settings = Vec::new();
        while let [ShellWord { text, .. }, tail @ ..] = rest
            && let Some(option) = text.strip_prefix('-')
        {
            rest = tail;
            let mut next = || rest.split_off_first().map_or("", |word| word.text.as_str());
            match option.strip_prefix('-').map(|long| (long, long.split_once('='))) {
                Some(("", _)) => break,
                Some((_, Some((name, value)))) => settings.push((format!("--{name}"), value)),
                Some((name, None)) => {
                    let has_value =
                        self.long_value_options.split(' ').any(|known| known.starts_with(name));
                    settings.push((text.clone(), if has_value { next() } else { "" }));
                }
                None => {
                    for (at, letter) in option.char_indices() {
                        let attached = &option[at + letter.len_utf8()..];
                        let needs_value = self.short_value_options.contains(letter);
                        let may_have_value = self.name == "xargs" && "eil".contains(letter);
                        let value =
                            if needs_value && attached.is_empty() { next() } else { attached };
                        settings.push((format!("-{letter}"), value));
                        if needs_value || may_have_value {
                            break;
                        }
                    }
                }
            }
        }
        (settings, rest)
    }
}

/// A command in which `mark` will be replaced by text that is not known yet.
pub(super) fn mark_placeholders(command: &[ShellWord], mark: &str) -> Vec<ShellWord> {
    let fill = |word: &ShellWord| {
        let least = if word.text.contains(mark) {
            WordExpansion::OneArgument
        } else {
            WordExpansion::Literal
        };
        ShellWord { text: word.text.clone(), expansion: word.expansion.max(least) }
    };
    command.iter().map(fill).collect()
}
