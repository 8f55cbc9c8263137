//! Keeps keys out of what a model sees, of transcripts, and of the commands that it runs.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use serde_json::Value;

use crate::config::Project;
use crate::home::Home;
use crate::secret::is_plausible;
use crate::vendors::Vendor;

pub(super) const HIDDEN: &str = "[masked]";
/// A shorter value is a placeholder, and would also be found in ordinary words.
const SHORTEST: usize = 8;

/// Where a project's files name the variable of a key.
static NAMED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:\b(?:api_key|env)["']?[ \t]*:[ \t]*["']?\$?\{?)([A-Za-z_]\w*)"#)
        .expect("the pattern is valid")
});

pub(crate) struct Mask {
    /// Longest first, so that no key is left half shown by one that it contains.
    secrets: Vec<String>,
    /// Those of this process that a command must not be given.
    pub(super) variables: Vec<String>,
}

impl Mask {
    pub(crate) fn new(home: &Home, root: &Path) -> Result<Self> {
        let project = Project::at(root);
        let mut named: BTreeSet<String> = Vendor::key_variables().map(Into::into).collect();
        named.extend(home.models()?.into_iter().filter_map(|model| model.api_key_variable));
        for file in project.workflows().iter().flat_map(|it| project.settings_files(&it.name)) {
            named.extend(NAMED.captures_iter(&file.text).map(|found| found[1].to_owned()));
        }
        let set: Vec<_> = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
            .collect();
        let in_file: Vec<_> = project.env_file().into_iter().collect();
        let mut secrets = home.secrets()?;
        for (name, value) in set.iter().chain(&in_file) {
            match named.contains(name) {
                true => secrets.push(value.trim().into()),
                false => secrets.extend(suspect(name, value).filter(|it| !is_word(it))),
            }
        }
        secrets.extend(in_file.into_iter().map(|it| it.1).filter(|it| is_plausible(it)));
        secrets.retain(|secret| secret.len() >= SHORTEST);
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let holds_one = |value: &str| secrets.iter().any(|secret| value.contains(secret));
        let barred = set.into_iter().filter(|(name, value)| {
            named.contains(name) || suspect(name, value).is_some() || holds_one(value)
        });
        let variables = barred.map(|(name, _)| name).chain(Project::variables()).collect();
        Ok(Self { secrets, variables })
    }

    pub(crate) fn apply(&self, text: &str) -> String {
        self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, HIDDEN))
    }

    /// What may be shown of a text that arrives in pieces. An end that could be the start of a key
    /// stays in `withheld` until the next piece.
    pub(crate) fn trickle(&self, withheld: &mut String, piece: &str) -> String {
        let mut shown = self.apply(&(std::mem::take(withheld) + piece));
        let is_start = |&at: &usize| self.secrets.iter().any(|it| it.starts_with(&shown[at..]));
        let start = shown.char_indices().map(|(at, _)| at).find(is_start);
        *withheld = shown.split_off(start.unwrap_or(shown.len()));
        shown
    }

    /// Masks every string in it.
    pub(crate) fn scrub(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.apply(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.scrub(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.scrub(field)),
            _ => {}
        }
    }
}

/// What may be secret in a variable that nothing names as a key's.
fn suspect(name: &str, value: &str) -> Option<String> {
    const ENDS: [&str; 7] = ["_KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "_PASS"];
    let (name, value) = (name.to_ascii_uppercase(), value.trim());
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
    let is_marked = |end: &&str| stem.ends_with(end) || name.contains(end) && is_plausible(value);
    match ENDS.iter().any(is_marked) {
        true => Some(value.into()),
        false => reqwest::Url::parse(value).ok()?.password().map(Into::into),
    }
}

/// Such as `postgres` or `customer_id`. To mask it would spoil the records that have that word.
fn is_word(value: &str) -> bool {
    let is_plain = |part: &str| part.len() <= 12 && part.chars().all(|c| c.is_ascii_lowercase());
    value.len() <= 24 && value.split('_').all(is_plain)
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
            assert_eq!(suspect(name, value).filter(|it| !is_word(it)).as_deref(), secret, "{name}");
        }
    }

    #[test]
    fn a_key_that_arrives_in_pieces_is_never_shown() {
        let mask = Mask { secrets: vec!["sk-secret".into()], variables: Vec::new() };
        let mut withheld = String::new();
        let shown = ["é sk", "-sec", "ret, sk-", "y"].map(|it| mask.trickle(&mut withheld, it));
        assert_eq!(shown, ["é ", "", "[masked], ", "sk-y"]);
    }
}
