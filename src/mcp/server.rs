//! How a server is started, and what must not be shown of that.

use std::env;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tokio::process::Command;

use crate::config::normal;
use crate::secret;
use crate::vendors::Missing;
use crate::workers::ErrorMask;

/// All that a server gets of our environment, besides its `env`.
const INHERITED: &[&str] = if cfg!(windows) {
    &[
        "APPDATA",
        "COMSPEC",
        "HOMEDRIVE",
        "HOMEPATH",
        "LOCALAPPDATA",
        "PATH",
        "PATHEXT",
        "PROCESSOR_ARCHITECTURE",
        "PROGRAMDATA",
        "PROGRAMFILES",
        "SYSTEMDRIVE",
        "SYSTEMROOT",
        "TEMP",
        "USERNAME",
        "USERPROFILE",
        "WINDIR",
    ]
} else {
    &["HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"]
};

const SCRIPT_EXTENSIONS: [&str; 8] = ["py", "js", "mjs", "cjs", "ts", "mts", "sh", "rb"];

/// Hiding anything shorter would garble messages, and guard nothing.
const SHORTEST_HIDDEN: usize = 4;
const SHORTEST_SECRET: usize = 8;

/// An entry of `mcp_servers`, with each `${VARIABLE}` still in place.
#[derive(Debug)]
pub(crate) struct Server {
    pub(crate) name: String,
    pub(crate) command: String,
    pub(crate) args: Vec<String>,
    pub(crate) env: Vec<(String, String)>,
    /// From the project's root.
    pub(crate) cwd: Option<String>,
}

/// The variables that were filled in, with their values.
pub(super) struct Filled {
    variables: Vec<(String, String)>,
    /// The keys that `env` holds as they are.
    written_keys: Vec<String>,
    /// Hides the keys that the server found for itself, such as by reading `.env`.
    mask: ErrorMask,
}

impl Server {
    /// All of it that may shape a result. With no `..`, a new field forces a decision.
    pub(crate) fn definition(&self) -> Value {
        let Self { name: _, command, args, env, cwd } = self;
        json!([command, args, env, cwd])
    }

    /// The project's source files that its command line names. Other files that it names may be
    /// ones that it writes.
    pub(crate) fn scripts(&self, root: &Path) -> Vec<PathBuf> {
        let folder = root.join(self.cwd.as_deref().unwrap_or_default());
        let named = self.args.iter().chain([&self.command]).map(|word| folder.join(word));
        let is_script = |path: &PathBuf| {
            path.extension().is_some_and(|end| SCRIPT_EXTENSIONS.iter().any(|known| end == *known))
        };
        named
            .filter(is_script)
            .map(|path| normal(&path))
            .filter(|path| path.starts_with(root))
            .collect()
    }

    /// Checks what can be known without starting it.
    pub(crate) fn check_environment(&self, root: &Path) -> Result<(), Missing> {
        self.command(root).map(drop)
    }

    pub(super) fn command(&self, root: &Path) -> Result<(Command, Filled), Missing> {
        let mut filled =
            Filled { variables: Vec::new(), written_keys: Vec::new(), mask: ErrorMask::new(root) };
        let folder = root.join(self.cwd.as_deref().unwrap_or_default());
        if !folder.is_dir() {
            return Err(Missing {
                message: format!("the `cwd` of the MCP server `{}` is not a folder", self.name),
                hint: "write a folder's path, from the project's root".into(),
            });
        }
        let program = self.expand(&self.command, &mut filled)?;
        // Platforms differ on where a relative path starts.
        let mut command = match program.contains(std::path::is_separator) {
            true => Command::new(folder.join(program)),
            false => Command::new(program),
        };
        let inherited = INHERITED.iter().filter_map(|name| Some((name, env::var_os(name)?)));
        command.current_dir(folder).env_clear().envs(inherited);
        for argument in &self.args {
            command.arg(self.expand(argument, &mut filled)?);
        }
        for (name, value) in &self.env {
            command.env(name, self.expand(value, &mut filled)?);
            let is_written_out = !value.contains("${") && value.len() >= SHORTEST_SECRET;
            if is_written_out && secret::is_named_as_one(name) {
                filled.written_keys.push(value.clone());
            }
        }
        // One value may hold another.
        filled.variables.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
        Ok((command, filled))
    }

    fn expand(&self, text: &str, filled: &mut Filled) -> Result<String, Missing> {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, tail)) = rest.split_once("${")
            && let Some((name, after)) = tail.split_once('}')
        {
            let value = env::var(name).map_err(|_| Missing {
                message: format!(
                    "the MCP server `{}` needs the environment variable `{name}`, which is not set",
                    self.name
                ),
                hint: format!("export it, or add `{name}=...` to the project's .env file"),
            })?;
            expanded.extend([before, &value]);
            filled.variables.push((name.to_owned(), value));
            rest = after;
        }
        Ok(expanded + rest)
    }
}

impl Filled {
    /// For a message: each value gives way to its variable, and any other key is masked.
    pub(super) fn hide(&self, text: &str) -> String {
        let mut text = self.replace(text, |_, value| value.len() >= SHORTEST_HIDDEN);
        for key in &self.written_keys {
            text = text.replace(key, crate::agent::HIDDEN);
        }
        self.mask.apply(&text)
    }

    /// For a result, in which a folder or a region is data: only what seems secret gives way.
    pub(super) fn hide_secrets(&self, value: &mut Value) {
        let is_secret = |name: &str, value: &str| {
            secret::is_named_as_one(name) && value.len() >= SHORTEST_SECRET
                || secret::is_plausible(value) && !value.contains(std::path::is_separator)
        };
        match value {
            Value::String(text) => *text = self.replace(text, is_secret),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_secrets(item)),
            Value::Object(fields) => fields.values_mut().for_each(|it| self.hide_secrets(it)),
            _ => {}
        }
    }

    fn replace(&self, text: &str, hides: impl Fn(&str, &str) -> bool) -> String {
        let hidden = self.variables.iter().filter(|(name, value)| hides(name, value));
        hidden.fold(text.into(), |text, (name, value)| text.replace(value, &format!("${{{name}}}")))
    }
}
