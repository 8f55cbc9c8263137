//! Finds the API keys and other secrets in a user's settings, the environment and a project's
//! `.env`, and hides them. This keeps them out of what a model sees, out of transcripts, and out of
//! the environment of the commands that a model runs.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use agac_base::json::replace_strings;
use agac_base::secret::{is_placeholder, looks_like_secret};
use agac_llm::Vendor;
use agac_workflow::config::{Project, ProjectLocation};
use anyhow::Result;
use regex::Regex;
use serde_json::Value;

use crate::user_settings::UserSettings;

pub(crate) const MASK_PLACEHOLDER: &str = "[masked]";
/// A shorter value is assumed to be a placeholder, and would also be found in ordinary words.
pub(crate) const MIN_SECRET_BYTES: usize = 8;
/// The shortest value that is hidden if its variable's name leaves no doubt that it is a
/// credential.
const MIN_CREDENTIAL_BYTES: usize = 6;

/// Matches where a project's files fill in a variable, as in the `env` of an MCP server.
static EXPANDED_VARIABLE_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([A-Za-z_]\w*)").expect("the pattern is valid"));

/// Matches where a project's files name the variable of a key.
static KEY_VARIABLE_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:\b(?:api_key|env)["']?[ \t]*:[ \t]*["']?\$?\{?)([A-Za-z_]\w*)"#)
        .expect("the pattern is valid")
});

/// Replaces known secrets in text with `[masked]`.
pub struct SecretMask {
    /// Sorted longest first. Masking a short secret first would leave visible the rest of a longer
    /// one that contains it.
    secrets: Vec<String>,
    /// The environment variables that a model's command must not be given.
    pub(super) secret_variables: Vec<String>,
}

impl SecretMask {
    /// Builds the mask for data. It leaves values that look like ordinary words unmasked, unless
    /// they are configured as keys and are no usual placeholder.
    pub fn new(settings: &UserSettings, location: &ProjectLocation) -> Result<Self> {
        let project = Project::open(&location.with_workflows_dir(None));
        let mut key_variables = named_variables(&project, &KEY_VARIABLE_PATTERN);
        key_variables
            .extend(settings.models()?.into_iter().filter_map(|model| model.api_key_variable));
        let environment = location.environment.all();
        let env_file = project.read_env_file();

        let mut secrets = settings.secrets()?;
        for (name, value) in environment.iter().chain(&env_file) {
            if key_variables.contains(name) {
                secrets.push(value.trim().into());
            } else if let Some(secret) = suspected_secret(name, value)
                && !is_plain_word(&secret)
            {
                secrets.push(secret);
            }
        }
        for (_, value) in env_file {
            if looks_like_secret(&value) {
                secrets.push(value);
            }
        }
        secrets.retain(|secret| secret.len() >= MIN_SECRET_BYTES && !is_placeholder(secret));
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));

        let mut secret_variables = Vec::new();
        for (name, value) in environment {
            if key_variables.contains(&name)
                || suspected_secret(&name, &value).is_some()
                || secrets.iter().any(|secret| value.contains(secret))
            {
                secret_variables.push(name);
            }
        }
        Ok(Self { secrets, secret_variables })
    }

    /// Builds a stricter mask, for errors and printed lines. Those are not data, so this mask also
    /// hides values that are only possibly secret, and the forms that a key takes in a URL or in a
    /// quoted string.
    pub(crate) fn for_errors(location: &ProjectLocation) -> Self {
        let project = Project::open(&location.with_workflows_dir(None));
        let settings = UserSettings::for_current_user();
        // Damaged settings must not keep the project's own keys from being hidden.
        let mut secrets = settings.secrets().unwrap_or_default();
        let mut key_variables = named_variables(&project, &KEY_VARIABLE_PATTERN);
        let models = settings.models().unwrap_or_default();
        key_variables.extend(models.into_iter().filter_map(|model| model.api_key_variable));
        let env_file = project.read_env_file();
        let mut private_variables = named_variables(&project, &EXPANDED_VARIABLE_PATTERN);
        private_variables.extend(env_file.iter().map(|(name, _)| name.clone()));
        for (name, value) in location.environment.all().iter().chain(&env_file) {
            let value = value.trim();
            // A password such as `changeme` is real, unlike such a key for a local model.
            if key_variables.contains(name) && is_placeholder(value) {
                continue;
            }
            let is_key = key_variables.contains(name) || is_credential_name(name);
            let is_private = private_variables.contains(name) || has_secret_word(name);
            if is_key && value.len() >= MIN_CREDENTIAL_BYTES
                || is_private && value.len() >= MIN_SECRET_BYTES && !is_word_or_path(value)
            {
                secrets.extend(quotable_parts(value));
            }
            if let Some(secret) = suspected_secret(name, value)
                && secret.len() >= MIN_SECRET_BYTES
                && !is_plain_word(&secret)
            {
                secrets.push(secret);
            }
        }
        let mut secrets: Vec<_> = secrets.iter().flat_map(|secret| encoded_forms(secret)).collect();
        secrets.retain(|secret| secret.len() >= MIN_CREDENTIAL_BYTES);
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self { secrets, secret_variables: Vec::new() }
    }

    pub fn apply(&self, text: &str) -> String {
        self.secrets
            .iter()
            .fold(text.to_owned(), |text, secret| text.replace(secret, MASK_PLACEHOLDER))
    }

    /// Masks the next chunk of a streamed text, and returns what may be shown now. A suffix that
    /// could be the start of a key stays in `withheld` until the next chunk.
    pub fn apply_to_chunk(&self, withheld: &mut String, chunk: &str) -> String {
        let mut shown = self.apply(&(std::mem::take(withheld) + chunk));
        let may_start_secret = |&offset: &usize| {
            self.secrets.iter().any(|secret| secret.starts_with(&shown[offset..]))
        };
        let start = shown.char_indices().map(|(offset, _)| offset).find(may_start_secret);
        *withheld = shown.split_off(start.unwrap_or(shown.len()));
        shown
    }

    /// Masks every string in `value`, at any depth.
    pub fn apply_to_json(&self, value: &mut Value) {
        replace_strings(value, |text| self.apply(text));
    }
}

/// Returns the vendors' key variables, and those that `pattern` finds in the project's files.
fn named_variables(project: &Project, pattern: &Regex) -> BTreeSet<String> {
    let mut named: BTreeSet<String> = Vendor::key_variables().map(Into::into).collect();
    for workflow in project.all_workflows() {
        for file in project.settings_files(&workflow.name) {
            named.extend(pattern.captures_iter(&file.text).map(|found| found[1].to_owned()));
        }
    }
    named
}

/// Whether a variable's name says that its value is a credential, however ordinary the value looks.
fn is_credential_name(name: &str) -> bool {
    const SUFFIXES: [&str; 7] =
        ["API_KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE"];
    let name = name.to_ascii_uppercase();
    SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}

/// Whether a variable's name has a word which suggests that its value is private.
fn has_secret_word(name: &str) -> bool {
    const WORDS: &str = "AUTH AUTHORIZATION BEARER COOKIE CREDENTIAL CREDENTIALS DSN KEY KEYS PASS \
        PASSWORD PAT PWD SECRET SECRETS TOKEN WEBHOOK";
    name.to_ascii_uppercase().ends_with("KEY")
        || name
            .split('_')
            .any(|word| WORDS.split(' ').any(|known| word.eq_ignore_ascii_case(known)))
}

/// Whether a value is a plain word or names a file, in which case it is unlikely to be secret and
/// helps to explain an error.
fn is_word_or_path(value: &str) -> bool {
    is_plain_word(value) || Path::new(value).exists()
}

/// Returns the value, and the parts of it that an error may quote: a line, or the token in
/// `Bearer TOKEN` or in a URL.
fn quotable_parts(value: &str) -> Vec<String> {
    let lines = value.lines().map(str::trim).filter(|line| line.len() >= MIN_SECRET_BYTES);
    let words = value.split(|c: char| c.is_whitespace() || "/?&=:@;,\"'".contains(c));
    let tokens = words.filter(|word| looks_like_secret(word));
    [value].into_iter().chain(lines).chain(tokens).map(Into::into).collect()
}

/// Returns a secret unchanged, escaped for a quoted string, and percent-encoded for a URL's path or
/// query.
fn encoded_forms(secret: &str) -> BTreeSet<String> {
    let percent_encoded = |unescaped: &str| {
        let encode = |byte: u8| {
            if byte.is_ascii_alphanumeric() || unescaped.as_bytes().contains(&byte) {
                char::from(byte).to_string()
            } else {
                format!("%{byte:02X}")
            }
        };
        secret.bytes().map(encode).collect::<String>()
    };
    let backslashes = secret.replace('\\', "\\\\");
    BTreeSet::from([
        secret.to_owned(),
        backslashes.replace('"', "\\\""),
        backslashes.replace('\'', "\\'"),
        backslashes,
        percent_encoded("-._~"),
        percent_encoded("-._~/"),
        percent_encoded("-._~!*'()"),
        percent_encoded("-._~ ").replace(' ', "+"),
    ])
}

/// Returns the part of a variable's value that may be secret, judging by its name and its form: the
/// whole value, or the password in a URL.
fn suspected_secret(name: &str, value: &str) -> Option<String> {
    const SUFFIXES: [&str; 7] =
        ["_KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "_PASS"];
    let name = name.to_ascii_uppercase();
    let value = value.trim();
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
    let has_secret_name = SUFFIXES
        .iter()
        .any(|suffix| stem.ends_with(suffix) || name.contains(suffix) && looks_like_secret(value));
    let looks_like_key =
        looks_like_secret(value) && (stem.ends_with("KEY") || value.starts_with("sk-"));
    if has_secret_name || looks_like_key {
        return Some(value.into());
    }
    reqwest::Url::parse(value).ok()?.password().map(Into::into)
}

/// Whether a value is a word such as `postgres` or `customer_id`. Masking it would corrupt the
/// records that contain that word.
fn is_plain_word(value: &str) -> bool {
    const MAX_WORD_BYTES: usize = 12;
    const MAX_VALUE_BYTES: usize = 24;
    let is_plain =
        |part: &str| part.len() <= MAX_WORD_BYTES && part.chars().all(|c| c.is_ascii_lowercase());
    value.len() <= MAX_VALUE_BYTES && value.split('_').all(is_plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_told_from_settings_and_from_ordinary_words() {
        let random = "sk-a1b2c3d4e5f6g7h8i9j0";
        for (name, value, secret) in [
            ("SMTP_PASS", "Tr0ub4dor&3", Some("Tr0ub4dor&3")),
            ("OPENAI_API_KEY_2", "sk-second", Some("sk-second")),
            ("API_KEY_STAGING", random, Some(random)),
            ("DATABASE_URL", "postgres://me:Hunter-22@db/shop", Some("Hunter-22")),
            ("DATABASE_URL", "postgres://postgres:postgres@db/shop", None),
            ("DB_PASSWORD", "password", None),
            ("SORT_KEY", "customer_id", None),
            ("TOKEN_LIMIT", "10000000", None),
            ("SSH_KEY_FILE", "/home/me/.ssh/id_ed25519", None),
        ] {
            assert_eq!(
                suspected_secret(name, value).filter(|found| !is_plain_word(found)).as_deref(),
                secret,
                "{name}"
            );
        }
    }

    #[test]
    fn a_key_that_arrives_in_pieces_is_never_shown() {
        let mask = SecretMask { secrets: vec!["sk-secret".into()], secret_variables: Vec::new() };
        let mut withheld = String::new();
        let shown = ["é sk", "-sec", "ret, sk-", "y"]
            .map(|chunk| mask.apply_to_chunk(&mut withheld, chunk));
        assert_eq!(shown, ["é ", "", "[masked], ", "sk-y"]);
    }
}
