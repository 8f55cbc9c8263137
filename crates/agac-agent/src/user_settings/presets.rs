//! Common models that a user can add to the assistant's settings without typing their details.

use super::model::ModelEntry;

/// The fields of a [`ModelEntry`] that a preset fills in.
struct ModelPreset {
    id: &'static str,
    name: &'static str,
    provider: &'static str,
    model: &'static str,
    /// This is `None` for a server of the user's own, whose window depends on how the server was
    /// started.
    context_window: Option<u32>,
    supports_thinking: bool,
}

const LOCAL_BASE_URL: &str = "http://localhost:8000/v1";

/// Presets name no prices: agac's price table has them, with the rates for cached and long prompts.
const PRESETS: &[ModelPreset] = &[
    ModelPreset {
        id: "claude-sonnet",
        name: "Claude Sonnet 5.5",
        provider: "anthropic",
        model: "claude-sonnet-5-5",
        context_window: Some(1_000_000),
        supports_thinking: true,
    },
    ModelPreset {
        id: "claude-opus",
        name: "Claude Opus 5.5",
        provider: "anthropic",
        model: "claude-opus-5-5",
        context_window: Some(1_000_000),
        supports_thinking: true,
    },
    ModelPreset {
        id: "claude-haiku",
        name: "Claude Haiku 5.5",
        provider: "anthropic",
        model: "claude-haiku-5-5",
        context_window: Some(1_000_000),
        supports_thinking: true,
    },
    ModelPreset {
        id: "gpt",
        name: "GPT-6.1 Sol",
        provider: "openai",
        model: "gpt-6.1-sol",
        context_window: Some(1_050_000),
        supports_thinking: true,
    },
    ModelPreset {
        id: "gpt-mini",
        name: "GPT-5.4 mini",
        provider: "openai",
        model: "gpt-5.4-mini",
        context_window: Some(400_000),
        supports_thinking: true,
    },
    ModelPreset {
        id: "gemini-flash",
        name: "Gemini 3.8 Flash",
        provider: "gemini",
        model: "gemini-3.8-flash",
        context_window: Some(1_000_000),
        supports_thinking: true,
    },
    ModelPreset {
        id: "gemini-flash-lite",
        name: "Gemini 3.5 Flash Lite",
        provider: "gemini",
        model: "gemini-3.5-flash-lite",
        context_window: Some(1_000_000),
        supports_thinking: true,
    },
    ModelPreset {
        id: "openrouter",
        name: "Claude Sonnet 5.5 on OpenRouter",
        provider: "openrouter",
        model: "anthropic/claude-sonnet-5.5",
        context_window: Some(1_000_000),
        supports_thinking: true,
    },
    ModelPreset {
        id: "glm",
        name: "GLM-5.3",
        provider: "zai",
        model: "glm-5.3",
        context_window: Some(1_000_000),
        supports_thinking: true,
    },
    ModelPreset {
        id: "ollama",
        name: "gpt-oss 20B on Ollama",
        provider: "ollama",
        model: "gpt-oss:20b",
        context_window: None,
        supports_thinking: true,
    },
    ModelPreset {
        id: "local",
        name: "gpt-oss 20B on a local server",
        provider: "local",
        model: "openai/gpt-oss-20b",
        context_window: None,
        supports_thinking: false,
    },
];

impl ModelEntry {
    pub fn presets() -> Vec<Self> {
        let to_entry = |preset: &ModelPreset| Self {
            id: preset.id.into(),
            name: preset.name.into(),
            provider: preset.provider.into(),
            model: preset.model.into(),
            base_url: if preset.provider == "local" { Some(LOCAL_BASE_URL.into()) } else { None },
            context_window: preset.context_window,
            supports_thinking: preset.supports_thinking,
            ..Self::default()
        };
        PRESETS.iter().map(to_entry).collect()
    }
}
