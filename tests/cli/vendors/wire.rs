//! Every vendor, and servers that answer as each does. The shapes are those of the vendors' SDKs,
//! and `scripts/check_exchanges.py` holds them to it.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Mock, Project, Reply, Request};

pub(crate) const KEY: &str = "a-long-secret-key";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Wire {
    OpenAi,
    Anthropic,
    Gemini,
    Cohere,
    Ollama,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ending {
    Complete,
    CutOff,
    /// As near as the protocol comes.
    Refused,
    Unheard,
}

#[derive(Clone, Copy)]
pub(crate) struct Vendor {
    pub name: &'static str,
    pub wire: Wire,
    /// `None` if it takes its address from `base_url` only.
    url_variable: Option<&'static str>,
    key_variable: Option<&'static str>,
    pub key_header: &'static str,
    /// Where calls arrive at a server whose address was given with no path.
    pub path: &'static str,
}

const fn vendor(name: &'static str, wire: Wire, path: &'static str) -> Vendor {
    Vendor { name, wire, path, url_variable: None, key_variable: None, key_header: "authorization" }
}

const CHAT: &str = "/chat/completions";

#[rustfmt::skip]
pub(crate) const ALL: [Vendor; 16] = [
    vendor("openai", Wire::OpenAi, CHAT).reads("OPENAI_BASE_URL", "OPENAI_API_KEY"),
    vendor("azure", Wire::OpenAi, "/openai/v1/chat/completions").reads("AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY").sends("api-key"),
    vendor("anthropic", Wire::Anthropic, "/v1/messages").reads("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY").sends("x-api-key"),
    vendor("gemini", Wire::Gemini, "/v1beta/models/test-model:generateContent").reads("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY").sends("x-goog-api-key"),
    vendor("google", Wire::Gemini, "/v1beta/models/test-model:generateContent").reads("GOOGLE_GEMINI_BASE_URL", "GOOGLE_API_KEY").sends("x-goog-api-key"),
    vendor("groq", Wire::OpenAi, "/openai/v1/chat/completions").reads("GROQ_BASE_URL", "GROQ_API_KEY"),
    vendor("mistral", Wire::OpenAi, "/v1/chat/completions").reads("MISTRAL_BASE_URL", "MISTRAL_API_KEY"),
    vendor("cohere", Wire::Cohere, "/v2/chat").reads("CO_API_URL", "COHERE_API_KEY"),
    vendor("ollama", Wire::Ollama, "/api/chat").reads("OLLAMA_HOST", "OLLAMA_API_KEY"),
    vendor("ollama_local", Wire::Ollama, "/api/chat"),
    vendor("ollama_cloud", Wire::Ollama, "/api/chat").reads("OLLAMA_CLOUD_HOST", "OLLAMA_API_KEY"),
    vendor("openrouter", Wire::OpenAi, CHAT).reads("OPENROUTER_BASE_URL", "OPENROUTER_API_KEY"),
    vendor("zai", Wire::OpenAi, CHAT).reads("ZAI_BASE_URL", "ZAI_API_KEY"),
    vendor("llamafile", Wire::OpenAi, "/v1/chat/completions"),
    vendor("local", Wire::OpenAi, "/v1/chat/completions"),
    vendor("gateway", Wire::OpenAi, CHAT),
];

pub(crate) fn named(name: &str) -> Vendor {
    *ALL.iter().find(|vendor| vendor.name == name).unwrap()
}

impl Vendor {
    const fn reads(self, url: &'static str, key: &'static str) -> Self {
        Self { url_variable: Some(url), key_variable: Some(key), ..self }
    }

    const fn sends(self, key_header: &'static str) -> Self {
        Self { key_header, ..self }
    }

    /// As [`super::project`], with this vendor served by `mock`.
    pub(crate) fn project(&self, mock: &Mock, rows: usize, settings: &str) -> Project {
        let (name, url) = (self.name, mock.url());
        let project = super::project(rows, settings).env("MY_KEY", KEY);
        let defaults =
            format!("default_agent_config:\n  model_vendor: {name}\n  model_name: test-model");
        let (project, rest) = match self.url_variable.zip(self.key_variable) {
            Some((address, key)) => (project.env(address, &url).env(key, KEY), String::new()),
            None if name == "gateway" => {
                (project, format!("endpoints:\n  gateway: {{url: '{url}', auth: {{env: MY_KEY}}}}"))
            }
            None => (project, format!("  base_url: {url}\n  api_key: MY_KEY")),
        };
        // A debug build is slow to load the bundled prices.
        let prices = "prices: {test-model: {input: 1, output: 1}}";
        project.write("agent_actions.yml", format!("{defaults}\n{rest}\n{prices}"));
        project
    }

    /// Keeps an exchange for the check against the vendor's SDK.
    pub(crate) fn record(&self, case: &str, request: &Request, reply: &Value) {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("exchanges");
        std::fs::create_dir_all(&folder).unwrap();
        let exchange = json!({"vendor": self.name, "request": request.body, "reply": reply});
        std::fs::write(folder.join(format!("{}-{case}.json", self.name)), exchange.to_string())
            .unwrap();
    }
}

impl Wire {
    /// A reply of 100 tokens in and 20 out, with some thinking ahead of its text.
    pub(crate) fn body(self, text: &str, ending: Ending) -> Value {
        let pick = |reasons: [&'static str; 3]| *reasons.get(ending as usize).unwrap_or(&"novel");
        match self {
            Self::OpenAi => json!({
                "id": "1", "object": "chat.completion", "created": 1, "model": "test-model",
                "system_fingerprint": null,
                "choices": [{
                    "index": 0,
                    "message": {"role": "assistant", "content": format!("<think>Hm.</think>\n{text}")},
                    "finish_reason": pick(["stop", "length", "content_filter"]),
                }],
                "usage": {
                    "prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120,
                    "prompt_tokens_details": {"cached_tokens": 60},
                    "completion_tokens_details": {"reasoning_tokens": 5},
                },
            }),
            Self::Anthropic => json!({
                "id": "1", "type": "message", "role": "assistant", "model": "test-model",
                "content": [
                    {"type": "thinking", "thinking": "Hm.", "signature": "s"},
                    {"type": "text", "text": text},
                ],
                "stop_reason": pick(["end_turn", "max_tokens", "refusal"]),
                "usage": {
                    "input_tokens": 30, "cache_creation_input_tokens": 10,
                    "cache_read_input_tokens": 60, "output_tokens": 20,
                    "output_tokens_details": {"thinking_tokens": 5},
                },
            }),
            Self::Gemini => json!({
                "candidates": [{
                    "content": {"role": "model", "parts": [{"text": "Hm.", "thought": true}, {"text": text}]},
                    "finishReason": pick(["STOP", "MAX_TOKENS", "SAFETY"]),
                }],
                "usageMetadata": {
                    "promptTokenCount": 100, "cachedContentTokenCount": 60,
                    "candidatesTokenCount": 15, "thoughtsTokenCount": 5,
                },
            }),
            Self::Cohere => json!({
                "id": "1",
                "finish_reason": pick(["COMPLETE", "MAX_TOKENS", "TOOL_CALL"]),
                "message": {"role": "assistant", "content": [
                    {"type": "thinking", "thinking": "Hm."},
                    {"type": "text", "text": text},
                ]},
                "usage": {
                    "billed_units": {"input_tokens": 100.0, "output_tokens": 20.0},
                    "tokens": {"input_tokens": 300.0, "output_tokens": 22.0},
                    "cached_tokens": 60.0,
                },
            }),
            Self::Ollama => json!({
                "model": "test-model", "done": true,
                "message": {"role": "assistant", "thinking": "Hm.", "content": text},
                "done_reason": pick(["stop", "length", "unload"]),
                "prompt_eval_count": 100, "eval_count": 20,
            }),
        }
    }

    pub(crate) fn good_body(self) -> Value {
        self.body(r#"{"aisle": "bakery"}"#, Ending::Complete)
    }

    pub(crate) fn good(self) -> Reply {
        Reply::raw(200, self.good_body())
    }

    pub(crate) fn error(self, status: u16, message: &str) -> Reply {
        let body = match self {
            Self::OpenAi => json!({"error": {"message": message, "type": "error"}}),
            Self::Anthropic => {
                json!({"type": "error", "error": {"type": "api_error", "message": message}})
            }
            Self::Gemini => {
                json!({"error": {"code": status, "message": message, "status": "UNKNOWN"}})
            }
            Self::Cohere => json!({"message": message}),
            Self::Ollama => json!({"error": message}),
        };
        Reply::raw(status, body)
    }

    /// A server that gives `replies` in turn, and then good ones.
    pub(crate) fn serving(self, replies: impl Into<Vec<Reply>>) -> Mock {
        let mut replies = replies.into().into_iter();
        Mock::new(move |_| replies.next().unwrap_or_else(|| self.good()))
    }
}
