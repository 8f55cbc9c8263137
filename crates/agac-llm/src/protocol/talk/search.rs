//! Each vendor's own web search, and the options that it has.

use serde_json::{Map, Value, json};

use crate::protocol::non_empty_fields;
use crate::{Model, Vendor, WebSearch};
use agac_base::diagnostic::quoted_list;
use agac_base::error::UserError;

const ALL_SEARCH_OPTIONS: &[&str] =
    &["max_uses", "allowed_domains", "blocked_domains", "user_location"];

impl Model {
    /// Refuses a vendor with no tool calling here, and each search option that it lacks, by name.
    pub fn check_chat_support(&self, search: Option<&WebSearch>) -> Result<(), UserError> {
        if matches!(self.vendor, Vendor::Cohere | Vendor::Embedded) {
            return Err(UserError::environment(format!(
                "agac cannot give tools to a model of `{}`",
                self.provider
            ))
            .with_hint("use another vendor, such as `anthropic`, `openai`, `gemini` or `ollama`"));
        }
        search
            .filter(|search| search.enabled)
            .map_or(Ok(()), |search| self.check_search_support(search))
    }

    fn check_search_support(&self, search: &WebSearch) -> Result<(), UserError> {
        let provider = &self.provider;
        let offered = match self.vendor {
            Vendor::Gemini if self.gemini_version().is_some_and(|version| version < (3, 0)) => {
                return Err(UserError::environment(format!(
                    "`{}` cannot both search the web and call tools",
                    self.name
                ))
                .with_hint("use Gemini 3 or later, or turn web search off"));
            }
            Vendor::Anthropic | Vendor::OpenRouter | Vendor::Fake => ALL_SEARCH_OPTIONS,
            Vendor::OpenAi => &["user_location"],
            Vendor::Gemini | Vendor::Zai => &[],
            _ => {
                return Err(UserError::environment(format!("`{provider}` has no web search that agac can use")).with_hint("turn web search off, or use `anthropic`, `gemini`, `openai`, `openrouter` or `zai`"));
            }
        };
        let set = non_empty_fields(json!(search));
        let is_lacking = |option: &&str| set.contains_key(*option) && !offered.contains(option);
        let lacking: Vec<_> = ALL_SEARCH_OPTIONS.iter().copied().filter(is_lacking).collect();
        if !lacking.is_empty() {
            return Err(UserError::environment(format!(
                "the web search of `{provider}` does not take {}",
                quoted_list(lacking)
            ))
            .with_hint(
                "remove that from the search settings, or use `anthropic` or `openrouter`",
            ));
        }
        let has_both = !search.allowed_domains.is_empty() && !search.blocked_domains.is_empty();
        if has_both && self.vendor == Vendor::Anthropic {
            return Err(UserError::environment(format!(
                "`{provider}` takes `allowed_domains` or `blocked_domains`, but not both"
            ))
            .with_hint("keep one of the two lists"));
        }
        Ok(())
    }
}

fn user_location(search: &WebSearch) -> Option<Map<String, Value>> {
    Some(non_empty_fields(json!(search.user_location))).filter(|place| !place.is_empty())
}

fn typed_user_location(search: &WebSearch) -> Option<Map<String, Value>> {
    let mut place = user_location(search)?;
    place.insert("type".into(), "approximate".into());
    Some(place)
}

pub(super) fn anthropic_tool(search: &WebSearch) -> Value {
    Value::from(non_empty_fields(json!({
        "type": "web_search_20250305",
        "name": "web_search",
        "max_uses": search.max_uses,
        "allowed_domains": search.allowed_domains,
        "blocked_domains": search.blocked_domains,
        "user_location": typed_user_location(search),
    })))
}

pub(super) fn openrouter_tool(search: &WebSearch) -> Value {
    let parameters = non_empty_fields(json!({
        "max_uses": search.max_uses,
        "allowed_domains": search.allowed_domains,
        "excluded_domains": search.blocked_domains,
        "user_location": typed_user_location(search),
    }));
    non_empty_fields(json!({"type": "openrouter:web_search", "parameters": parameters})).into()
}

pub(super) fn openai_options(search: &WebSearch) -> Value {
    let place =
        user_location(search).map(|place| json!({"type": "approximate", "approximate": place}));
    non_empty_fields(json!({"user_location": place})).into()
}

pub(super) fn zai_tool() -> Value {
    json!({"type": "web_search", "web_search": {"enable": true, "search_result": true}})
}
