//! Common models, ready to be added.

use super::ModelEntry;

/// Id, display name, provider, identifier, context window, and whether it thinks.
type ModelPreset = (&'static str, &'static str, &'static str, &'static str, Option<u32>, bool);

const MILLION_TOKENS: Option<u32> = Some(1_000_000);

/// They name no prices: the engine's table has them, with the rates for cached and long prompts.
/// The context window of a server of the user's own depends on how it was started.
const PRESETS: [ModelPreset; 11] = [
    ("claude-sonnet", "Claude Sonnet 5.5", "anthropic", "claude-sonnet-5-5", MILLION_TOKENS, true),
    ("claude-opus", "Claude Opus 5.5", "anthropic", "claude-opus-5-5", MILLION_TOKENS, true),
    ("claude-haiku", "Claude Haiku 5.5", "anthropic", "claude-haiku-5-5", MILLION_TOKENS, true),
    ("gpt", "GPT-6.1 Sol", "openai", "gpt-6.1-sol", Some(1_050_000), true),
    ("gpt-mini", "GPT-5.4 mini", "openai", "gpt-5.4-mini", Some(400_000), true),
    ("gemini-flash", "Gemini 3.8 Flash", "gemini", "gemini-3.8-flash", MILLION_TOKENS, true),
    (
        "gemini-flash-lite",
        "Gemini 3.5 Flash Lite",
        "gemini",
        "gemini-3.5-flash-lite",
        MILLION_TOKENS,
        true,
    ),
    (
        "openrouter",
        "Claude Sonnet 5.5 on OpenRouter",
        "openrouter",
        "anthropic/claude-sonnet-5.5",
        MILLION_TOKENS,
        true,
    ),
    ("glm", "GLM-5.3", "zai", "glm-5.3", MILLION_TOKENS, true),
    ("ollama", "gpt-oss 20B on Ollama", "ollama", "gpt-oss:20b", None, true),
    ("local", "gpt-oss 20B on a local server", "local", "openai/gpt-oss-20b", None, false),
];

impl ModelEntry {
    pub fn presets() -> Vec<Self> {
        let entry =
            |(id, name, provider, model, context_window, supports_thinking): ModelPreset| Self {
                id: id.into(),
                name: name.into(),
                provider: provider.into(),
                model: model.into(),
                base_url: (provider == "local").then(|| "http://localhost:8000/v1".into()),
                context_window,
                supports_thinking,
                ..Self::default()
            };
        PRESETS.map(entry).into()
    }
}
