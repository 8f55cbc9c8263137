//! Checks an action's model settings against what its vendor and model support, before any call is
//! made. It drops the settings that a model is known to reject, and reports each problem.

use agac_lang::schema::Schema;

use crate::attachment::MediaType;
use crate::model::{GenerationParams, Model, RunMode};
use crate::protocol::{self, anthropic};
use crate::vendor::Vendor;

/// A setting that the vendor or model does not support.
pub struct ModelIncompatibility {
    /// The action's configuration key that the problem is about.
    pub key: &'static str,
    /// Whether the action cannot run. Otherwise it runs, and `message` or `hint` explains what
    /// changes.
    pub is_fatal: bool,
    pub message: String,
    pub hint: String,
}

const SAMPLING_KEYS: &[&str] = &["temperature", "top_p"];
const PENALTY_KEYS: &[&str] = &["frequency_penalty", "presence_penalty"];

fn fatal_incompatibility(key: &'static str, message: String, hint: &str) -> ModelIncompatibility {
    ModelIncompatibility { key, is_fatal: true, message, hint: hint.to_owned() }
}

impl GenerationParams {
    /// Clears the setting named `key`, and returns whether it was set.
    fn unset(&mut self, key: &str) -> bool {
        match key {
            "temperature" => self.temperature.take().is_some(),
            "top_p" => self.top_p.take().is_some(),
            "frequency_penalty" => self.frequency_penalty.take().is_some(),
            "presence_penalty" => self.presence_penalty.take().is_some(),
            _ => !std::mem::take(&mut self.stop).is_empty(),
        }
    }
}

impl Model {
    /// Removes the settings that the model is known to reject, and returns every incompatibility.
    pub fn adapt_settings(&mut self, schema: Option<&Schema>) -> Vec<ModelIncompatibility> {
        let mut problems: Vec<_> = self.remove_rejected_params().into_iter().collect();
        let vendor = self.vendor;
        let provider = &self.provider;
        if self.run_mode == RunMode::Batch && !vendor.supports_batch() {
            let message = format!("agac cannot send batches to `{provider}`");
            problems.push(fatal_incompatibility(
                "run_mode",
                message,
                "use `run_mode: online` for this action",
            ));
        }
        let unit_range_settings = [
            (Vendor::Anthropic, "temperature", self.params.temperature),
            (Vendor::Zai, "temperature", self.params.temperature),
            (Vendor::Cohere, "frequency_penalty", self.params.frequency_penalty),
            (Vendor::Cohere, "presence_penalty", self.params.presence_penalty),
        ];
        for (limited_vendor, key, value) in unit_range_settings {
            if limited_vendor == vendor && value.is_some_and(|value| !(0.0..=1.0).contains(&value))
            {
                let message = format!("`{provider}` takes a `{key}` from 0 to 1");
                problems.push(fatal_incompatibility(
                    key,
                    message,
                    "set one in that range for this action",
                ));
            }
        }
        if vendor.service().is_none() && !self.vendor_params.is_empty() && !vendor.is_fake() {
            let message = format!("`{provider}` takes no `vendor_params`");
            problems.push(fatal_incompatibility(
                "vendor_params",
                message,
                "remove them for this action",
            ));
        }
        if let Some(reason) =
            schema.and_then(|schema| protocol::unsupported_schema_reason(self, schema))
        {
            problems.push(ModelIncompatibility {
                key: "schema",
                is_fatal: false,
                message: format!("`{provider}` cannot hold a reply to this schema: {reason}"),
                hint: "the model is shown the schema in its prompt instead, and each reply is \
                       checked; change that part to have the vendor enforce it"
                    .into(),
            });
        }
        problems
    }

    /// Removes the generation settings that the model rejects, and returns a warning that names
    /// them.
    fn remove_rejected_params(&mut self) -> Option<ModelIncompatibility> {
        let mut rejected = Vec::new();
        if self.vendor.service().is_some_and(|service| !service.accepts_penalties)
            || self.gemini_version() >= Some((2, 5))
        {
            rejected.extend(PENALTY_KEYS);
        }
        if self.is_reasoning_model() {
            rejected.push(&"stop");
            if !self.skips_reasoning() {
                // The model samples at 1 anyway, so dropping that value needs no warning.
                self.params.temperature.take_if(|temperature| *temperature == 1.0);
                rejected.extend(SAMPLING_KEYS.iter().chain(PENALTY_KEYS));
            }
        }
        if self.gemini_version() >= Some((3, 6))
            || self.vendor == Vendor::Anthropic && !anthropic::accepts_sampling_params(self)
        {
            rejected.extend(SAMPLING_KEYS);
        } else if self.claude_version() >= Some((4, 1)) && self.params.temperature.is_some() {
            // These models accept `temperature` or `top_p`, but not both.
            rejected.push(&"top_p");
        }
        // Clear every rejected setting, and report only those that were set.
        rejected.retain(|key: &&&str| self.params.unset(key));
        let names = agac_base::diagnostic::quoted_list(rejected.iter().map(|key| **key));
        Some(ModelIncompatibility {
            key: rejected.first()?,
            is_fatal: false,
            message: format!("`{}` rejects {names}, which will not be sent", self.name),
            hint: "remove it for this model, or send it anyway under `vendor_params`".into(),
        })
    }

    /// Returns whether the vendor accepts attachments of this type.
    pub fn accepts_media(&self, media: MediaType) -> bool {
        match (self.vendor.service(), media) {
            (None, _) => self.vendor.is_fake(),
            (Some(service), MediaType::Pdf) => service.accepts_pdf,
            (Some(_), MediaType::Gif) => self.vendor != Vendor::Gemini,
            (Some(_), MediaType::Png | MediaType::Jpeg | MediaType::Webp) => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_a_model_is_known_to_reject_is_left_out() {
        use Vendor::*;
        let thinking = json!({"thinking": {"type": "adaptive"}});
        let cases = [
            (OpenAi, "gpt-4o-mini", json!({}), "temperature top_p penalty stop"),
            (OpenAi, "o3", json!({}), ""),
            (Azure, "gpt-5.6-luna", json!({}), ""),
            (OpenAi, "gpt-6-sol", json!({"reasoning_effort": "none"}), "temperature top_p penalty"),
            (OpenAi, "gpt-5.1", json!({}), "temperature top_p penalty"),
            (OpenAi, "gpt-5.1", json!({"reasoning_effort": "low"}), ""),
            (OpenRouter, "openai/o3", json!({}), "temperature top_p penalty stop"),
            (Anthropic, "claude-3-5-haiku-latest", json!({}), "temperature top_p stop"),
            (Anthropic, "claude-haiku-4-5", json!({}), "temperature stop"),
            (Anthropic, "claude-haiku-4-5", thinking, "stop"),
            (Anthropic, "claude-opus-4-7", json!({}), "stop"),
            (Gemini, "gemini-2.5-flash", json!({}), "temperature top_p stop"),
            (Gemini, "gemini-3.6-flash", json!({}), "stop"),
            (Groq, "any", json!({}), "temperature top_p stop"),
        ];
        for (vendor, name, extra, expected) in cases {
            let mut model = Model { name: name.into(), ..Model::for_test(vendor, None) };
            model.vendor_params = extra.as_object().unwrap().clone();
            model.params = GenerationParams {
                temperature: Some(0.0),
                top_p: Some(0.5),
                presence_penalty: Some(0.5),
                stop: vec!["END".into()],
                ..GenerationParams::default()
            };
            let problems = model.adapt_settings(None);
            let GenerationParams { temperature, top_p, presence_penalty, stop, .. } = model.params;
            let kept = [
                temperature.map(|_| "temperature"),
                top_p.map(|_| "top_p"),
                presence_penalty.map(|_| "penalty"),
                stop.first().map(|_| "stop"),
            ];
            let kept: Vec<_> = kept.into_iter().flatten().collect();
            assert_eq!(kept.join(" "), expected, "{name}");
            assert_eq!(problems.len(), usize::from(kept.len() < 4), "{name}");
        }
    }
}
