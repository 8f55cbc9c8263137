//! How a server is started, and what must not be shown of that.

use serde_json::Value;
use tokio::process::Command;

use crate::ErrorMask;
use agac_base::error::UserError;
use agac_base::secret;
use agac_workflow::config::ProjectLocation;
use agac_workflow::plan::mcp_server::McpServer;

/// All that a server gets of our environment, besides its `env`.
const INHERITED_VARIABLES: &[&str] = if cfg!(windows) {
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

/// Hiding anything shorter would garble messages, and guard nothing.
const MIN_MASKED_BYTES: usize = 4;
const MIN_SECRET_BYTES: usize = 8;

/// The variables that were filled in, with their values.
pub(super) struct McpServerSecrets {
    variables: Vec<(String, String)>,
    /// The keys that `env` holds as they are.
    literal_keys: Vec<String>,
    /// Hides the keys that the server found for itself, such as by reading `.env`.
    mask: ErrorMask,
}

/// The command that starts a server, and what must be hidden in all that the server says.
pub(super) fn command(
    server: &McpServer,
    location: &ProjectLocation,
) -> Result<(Command, McpServerSecrets), UserError> {
    let environment = &location.environment;
    let line = server.command_line(&location.root, environment)?;
    let inherited =
        INHERITED_VARIABLES.iter().filter_map(|name| Some((name, environment.get_os(name)?)));
    let mut command = Command::new(line.program);
    command.args(line.args).current_dir(line.folder).env_clear().envs(inherited).envs(line.env);

    let mut variables = line.variables;
    // One value may hold another.
    variables.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
    let mut written_keys = Vec::new();
    for (name, value) in &server.env {
        let is_written_out = !value.contains("${") && value.len() >= MIN_SECRET_BYTES;
        if is_written_out && secret::is_secret_name(name) {
            written_keys.push(value.clone());
        }
    }
    Ok((
        command,
        McpServerSecrets { variables, literal_keys: written_keys, mask: ErrorMask::new(location) },
    ))
}

impl McpServerSecrets {
    /// For a message: each value gives way to its variable, and any other key is masked.
    pub(super) fn mask_message(&self, text: &str) -> String {
        let mut text = self.restore_placeholders(text, |_, value| value.len() >= MIN_MASKED_BYTES);
        for key in &self.literal_keys {
            text = text.replace(key, crate::MASK_PLACEHOLDER);
        }
        self.mask.apply(&text)
    }

    /// For a result, in which a folder or a region is data: only what seems secret gives way.
    pub(super) fn mask_result(&self, value: &mut Value) {
        let is_secret = |name: &str, value: &str| {
            secret::is_secret_name(name) && value.len() >= MIN_SECRET_BYTES
                || secret::looks_like_secret(value) && !value.contains(std::path::is_separator)
        };
        match value {
            Value::String(text) => *text = self.restore_placeholders(text, is_secret),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_result(item)),
            Value::Object(fields) => fields.values_mut().for_each(|it| self.mask_result(it)),
            _ => {}
        }
    }

    fn restore_placeholders(&self, text: &str, hides: impl Fn(&str, &str) -> bool) -> String {
        let hidden = self.variables.iter().filter(|(name, value)| hides(name, value));
        hidden.fold(text.into(), |text, (name, value)| text.replace(value, &format!("${{{name}}}")))
    }
}
