//! Programs that run the command which follows their own options.

use super::Opaque;
use super::word::{Shape, Word};

pub(super) struct Wrapper {
    name: &'static str,
    /// The short options that take a value.
    letters: &'static str,
    /// The long options that do, with spaces between them.
    names: &'static str,
    /// How many arguments come between the options and the command.
    operands: usize,
}

const fn row(
    name: &'static str,
    letters: &'static str,
    names: &'static str,
    operands: usize,
) -> Wrapper {
    Wrapper { name, letters, names, operands }
}

const UV: &str = "with with-editable with-requirements python project directory env-file extra \
                  group package from index";

const WRAPPERS: [Wrapper; 27] = [
    row("builtin", "", "", 0),
    row("busybox", "", "", 0),
    row("caffeinate", "tw", "", 0),
    row("chroot", "", "groups userspec", 1),
    row("chrt", "DPT", "sched-deadline sched-period sched-runtime", 1),
    row("command", "", "", 0),
    row("doas", "Cau", "", 0),
    row("env", "CPSau", "argv0 chdir split-string unset", 0),
    row("exec", "a", "", 0),
    row("flock", "Ew", "conflict-exit-code timeout wait", 1),
    row("gtimeout", "ks", "kill-after signal", 1),
    row("ionice", "Pcnpu", "class classdata pgid pid uid", 0),
    row("nice", "n", "adjustment", 0),
    row("nohup", "", "", 0),
    row("npx", "cpw", "call package workspace", 0),
    row("pipenv run", "", "", 0),
    row("poetry run", "CP", "directory project", 0),
    row("setsid", "", "", 0),
    row("stdbuf", "eio", "error input output", 0),
    row("strace", "EIOPSXabeopsu", "attach env output user", 0),
    row("sudo", "CDRTUghprtu", "chdir chroot close-from group host prompt role type user", 0),
    row("taskset", "", "", 1),
    row("time", "fo", "format output", 0),
    row("timeout", "ks", "kill-after signal", 1),
    row("uv run", "pw", UV, 0),
    row("uvx", "pw", UV, 0),
    row(
        "xargs",
        "EIJLPRSadns",
        "arg-file delimiter max-args max-chars max-procs process-slot-var",
        0,
    ),
];

/// An option as it was read: `-n` or `--name`, and its value.
type Setting<'a> = (String, &'a str);

impl Wrapper {
    /// The wrapper that `program` is, and its arguments after any subcommand.
    pub(super) fn find<'a>(program: &str, rest: &'a [Word]) -> Option<(&'static Self, &'a [Word])> {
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
    pub(super) fn command(&self, arguments: &[Word]) -> Result<Vec<Word>, Opaque> {
        let (settings, rest) = self.options(arguments);
        let assignments = rest.iter().skip(self.operands).take_while(|it| it.is_assignment());
        let command = rest.get(self.operands + assignments.count()..).unwrap_or_default();
        for word in &arguments[..arguments.len() - command.len()] {
            word.check_inert()?;
            if word.shape == Shape::Many {
                let what = format!("an unquoted expansion among the options of `{}`", self.name);
                return Err(Opaque::uses(&what));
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
            return Err(Opaque::uses(&format!("`{}` to run text as a command", self.name)));
        }
        Ok(match self.name {
            "command" if value(&["-v", "-V"], "").is_some() => Vec::new(),
            "xargs" if !command.is_empty() => match value(&["-I", "-J", "-i"], "--replace") {
                Some(mark) => filled(command, if mark.is_empty() { "{}" } else { mark }),
                None => [command, &[Word { text: String::new(), shape: Shape::Many }]].concat(),
            },
            _ => command.to_vec(),
        })
    }

    /// Reads options as `getopt_long` does, and gives what is left.
    fn options<'a>(&self, mut rest: &'a [Word]) -> (Vec<Setting<'a>>, &'a [Word]) {
        let mut settings = Vec::new();
        while let [Word { text, .. }, tail @ ..] = rest
            && let Some(option) = text.strip_prefix('-')
        {
            rest = tail;
            let mut next = || rest.split_off_first().map_or("", |word| word.text.as_str());
            match option.strip_prefix('-').map(|long| (long, long.split_once('='))) {
                Some(("", _)) => break,
                Some((_, Some((name, value)))) => settings.push((format!("--{name}"), value)),
                Some((name, None)) => {
                    let has_value = self.names.split(' ').any(|known| known.starts_with(name));
                    settings.push((text.clone(), if has_value { next() } else { "" }));
                }
                None => {
                    for (at, letter) in option.char_indices() {
                        let attached = &option[at + letter.len_utf8()..];
                        let needs_value = self.letters.contains(letter);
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
pub(super) fn filled(command: &[Word], mark: &str) -> Vec<Word> {
    let fill = |word: &Word| {
        let least = if word.text.contains(mark) { Shape::One } else { Shape::Fixed };
        Word { text: word.text.clone(), shape: word.shape.max(least) }
    };
    command.iter().map(fill).collect()
}
