//! Infers from a model's name which requests it accepts. A name that is not known here is assumed
//! to accept whatever the user wrote.

use crate::model::Model;
use crate::vendor::Vendor;

/// A number with more digits in a model's name is a date, not a version.
const MAX_VERSION_DIGITS: usize = 2;

/// Parses the major and minor version in a name, such as (4, 5) in `claude-haiku-4-5-20251001`. A
/// date does not count as a version.
fn parse_version(name: &str) -> Option<(u32, u32)> {
    let parts = name.split(['-', '.', '@']).skip_while(|part| part.parse::<u32>().is_err());
    let mut parts = parts
        .take_while(|part| part.len() <= MAX_VERSION_DIGITS)
        .map_while(|part| part.parse().ok());
    Some((parts.next()?, parts.next().unwrap_or(0)))
}

impl Model {
    /// Returns the model's version if its name, after any path, starts with `family`.
    fn family_version(&self, family: &str) -> Option<(u32, u32)> {
        let name = self.name.rsplit('/').next()?.strip_prefix(family)?;
        // Only Claude's names put a word before the version. In other names, a number after a word
        // is a date or a size.
        let has_version = name.starts_with(|c: char| c.is_ascii_digit() || family == "claude-");
        if has_version { parse_version(name) } else { None }
    }

    pub(super) fn claude_version(&self) -> Option<(u32, u32)> {
        if self.vendor == Vendor::Anthropic { self.family_version("claude-") } else { None }
    }

    pub(super) fn gemini_version(&self) -> Option<(u32, u32)> {
        if self.vendor == Vendor::Gemini { self.family_version("gemini-") } else { None }
    }

    /// Returns the GPT version. Azure writes GPT-3.5 as `gpt-35`.
    fn gpt_version(&self) -> Option<(u32, u32)> {
        self.family_version("gpt-").map(|version| if version.0 == 35 { (3, 5) } else { version })
    }

    /// Returns whether this is one of OpenAI's reasoning models.
    pub(super) fn is_reasoning_model(&self) -> bool {
        let is_o_series = matches!(self.name.split('-').next(), Some("o1" | "o3" | "o4"));
        matches!(self.vendor, Vendor::OpenAi | Vendor::Azure)
            && (is_o_series
                || self.gpt_version() >= Some((5, 0)) && !self.name.starts_with("gpt-5-chat"))
    }

    /// Returns whether a reasoning model has reasoning turned off, which lets it accept sampling
    /// settings.
    pub(super) fn skips_reasoning(&self) -> bool {
        let by_default =
            matches!(self.gpt_version(), Some((5, 1..=4))) && !self.name.contains("chat");
        self.vendor_params.get("reasoning_effort").map_or(by_default, |effort| effort == "none")
    }

    /// Returns whether Chat Completions refuses tools for this model unless reasoning is turned
    /// off.
    pub(super) fn reasons_only_without_tools(&self) -> bool {
        self.is_reasoning_model()
            && self.gpt_version() >= Some((5, 4))
            && !self.name.contains("chat")
    }

    /// Returns whether the model lacks its vendor's feature for enforcing a reply schema.
    pub(super) fn lacks_schema_support(&self) -> bool {
        let name = self.name.as_str();
        let starts_with_any =
            |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        match self.vendor {
            Vendor::OpenAi => starts_with_any(&["gpt-3.5", "gpt-4-"]),
            Vendor::Anthropic => self.claude_version().is_some_and(|version| version <= (4, 0)),
            Vendor::Groq => {
                starts_with_any(&["llama-3", "llama3", "gemma", "mixtral", "qwen/qwen3-32b"])
            }
            // A local Ollama forwards these models to Ollama Cloud.
            Vendor::Ollama => name.ends_with("-cloud") || name.ends_with(":cloud"),
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn model(vendor: Vendor, name: &str) -> Model {
        Model { name: name.into(), ..Model::for_test(vendor, None) }
    }

    #[test]
    fn versions_are_read_from_names() {
        let claude = |name| model(Vendor::Anthropic, name).claude_version();
        assert_eq!(claude("claude-3-5-haiku-20241022"), Some((3, 5)));
        assert_eq!(claude("claude-sonnet-4-20250514"), Some((4, 0)));
        assert_eq!(claude("claude-opus-5"), Some((5, 0)));
        assert_eq!(claude("my-model-9"), None);
        assert_eq!(model(Vendor::Gemini, "models/gemini-3.6-flash").gemini_version(), Some((3, 6)));
        assert_eq!(model(Vendor::Gemini, "gemini-flash-latest").gemini_version(), None);
        for name in ["o3-mini", "gpt-5", "gpt-5-2025-08-07", "gpt-6.1-sol"] {
            assert!(model(Vendor::OpenAi, name).is_reasoning_model(), "{name}");
        }
        for name in ["gpt-4o-2024-08-06", "gpt-4.1", "gpt-35-turbo", "gpt-oss-20b", "olmo-7"] {
            assert!(!model(Vendor::Azure, name).is_reasoning_model(), "{name}");
        }
    }
}
