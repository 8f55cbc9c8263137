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

const HIDDEN: &str = "[masked]";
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
        let is_key = |name: &str| named.contains(name) || sounds_secret(name);
        let set: Vec<_> = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
            .collect();
        let mut secrets = home.secrets()?;
        secrets.extend(set.iter().filter(|it| is_key(&it.0)).map(|it| it.1.trim().to_owned()));
        let in_file = project.env_file().into_iter();
        secrets.extend(in_file.filter(|it| is_key(&it.0) || is_plausible(&it.1)).map(|it| it.1));
        secrets.retain(|secret| secret.len() >= SHORTEST);
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let holds_one = |value: &str| secrets.iter().any(|secret| value.contains(secret));
        let barred = set.into_iter().filter(|(name, value)| is_key(name) || holds_one(value));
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

fn sounds_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    ["_KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD"].iter().any(|end| name.ends_with(end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_arrives_in_pieces_is_never_shown() {
        let mask = Mask { secrets: vec!["sk-secret".into()], variables: Vec::new() };
        let mut withheld = String::new();
        let shown = ["é sk", "-sec", "ret, sk-", "y"].map(|it| mask.trickle(&mut withheld, it));
        assert_eq!(shown, ["é ", "", "[masked], ", "sk-y"]);
    }
}
