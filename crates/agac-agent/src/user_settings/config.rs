//! Reads, checks and changes `config.json`, which has the assistant's settings that hold no secret:
//! whether it is on, its default model, and what its tools may do.

use std::collections::BTreeMap;

use agac_base::diagnostic::closest_name;
use agac_base::error::UserError;
use agac_base::text::truncate_chars;
use agac_lang::bash_policy::{BashPolicy, DefaultBehavior};
use agac_llm::WebSearch;
use agac_workflow::plan::agent_names::{TOOL_NAMES, check_listed_path};
use anyhow::{Context, Result, bail};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::file::SettingsLock;
use super::folder::{UserSettings, user_env_var};
use super::model::{ModelEntry, find_model};
use super::validation::{MAX_QUOTED_NAME_CHARS, check_id};

const CONFIG_FILE: &str = "config.json";
const MAX_QUOTED_DOMAIN_CHARS: usize = 80;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AssistantConfig {
    /// The file's format version is checked before the rest is read, so it is ignored here.
    #[serde(skip_serializing)]
    pub version: IgnoredAny,
    pub enabled: bool,
    pub default_model_id: Option<String>,
    pub tool_policy: ToolPolicy,
    pub enabled_skills: Vec<String>,
    pub selected_soul_id: Option<String>,
    pub web_search: WebSearch,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ToolPolicy {
    /// Whether each tool is switched on, by name.
    pub tools: BTreeMap<String, bool>,
    pub bash: BashPolicy,
    /// The paths that `patch` may change without approval, relative to a project's root.
    pub write_paths: Vec<String>,
}

impl Default for ToolPolicy {
    fn default() -> Self {
        Self {
            tools: BTreeMap::new(),
            bash: BashPolicy::with_default_rules(),
            write_paths: Vec::new(),
        }
    }
}

impl AssistantConfig {
    /// Whether the assistant is on, by this file or by `AGAC_AGENT_ENABLED`.
    pub fn is_enabled(&self) -> bool {
        let is_true = |value: &str| value.trim().eq_ignore_ascii_case("true") || value == "1";
        self.enabled
            || user_env_var("AGAC_AGENT_ENABLED")
                .is_some_and(|value| is_true(&value.to_string_lossy()))
    }

    /// Whether the tool is switched on. A tool that is not listed is on.
    pub fn allows_tool(&self, tool: &str) -> bool {
        self.tool_policy.tools.get(tool).copied().unwrap_or(true)
    }

    /// Checks all that can be checked without the other settings files.
    fn check(&self) -> Result<()> {
        if let Some(tool) =
            self.tool_policy.tools.keys().find(|name| !TOOL_NAMES.contains(&name.as_str()))
        {
            let hint = match closest_name(tool, TOOL_NAMES) {
                Some(name) => format!("did you mean `{name}`?"),
                None => format!("the tools are {}", TOOL_NAMES.join(", ")),
            };
            let tool = truncate_chars(tool, MAX_QUOTED_NAME_CHARS);
            let message = format!("`toolPolicy.tools`: there is no tool `{tool}`");
            bail!(UserError::invalid(message).with_hint(hint));
        }
        self.tool_policy.bash.validate().context("`toolPolicy.bash.rules`")?;
        for path in &self.tool_policy.write_paths {
            check_listed_path(path).context("`toolPolicy.write_paths`")?;
        }
        for id in &self.enabled_skills {
            check_id("a skill's id", id).context("`enabledSkills`")?;
        }
        if let Some(id) = &self.selected_soul_id {
            check_id("a soul's id", id).context("`selectedSoulId`")?;
        }
        check_search(&self.web_search).context("`webSearch`")
    }

    /// Checks that the default model exists, and that it supports web search if that is on.
    pub(super) fn check_default_model(&self, models: &[ModelEntry]) -> Result<()> {
        let Some(id) = &self.default_model_id else { return Ok(()) };
        let entry = find_model(models, id)?;
        if self.web_search.enabled {
            let context = || format!("web search does not suit the default model, `{id}`");
            entry.check_chat_support(Some(&self.web_search)).with_context(context)?;
        }
        Ok(())
    }
}

/// Whether agac 0.1.0 saved the file. That release wrote every setting that it knew, and so
/// `"default_behavior": "allow"` even if nobody chose it. Later releases add `write_paths`.
fn has_old_defaults(file: &Value) -> bool {
    const ALWAYS_WRITTEN: [&str; 8] = [
        "/version",
        "/defaultModelId",
        "/enabledSkills",
        "/selectedSoulId",
        "/webSearch",
        "/toolPolicy/tools",
        "/toolPolicy/bash/default_behavior",
        "/toolPolicy/bash/deny_behavior",
    ];
    ALWAYS_WRITTEN.iter().all(|key| file.pointer(key).is_some())
        && file.pointer("/toolPolicy/write_paths").is_none()
}

fn check_search(search: &WebSearch) -> Result<()> {
    if search.max_uses == Some(0) {
        bail!(
            UserError::invalid("`max_uses` is 0")
                .with_hint("give 1 or more, or switch web search off")
        );
    }
    let is_malformed = |domain: &&String| {
        domain.is_empty() || domain.contains("://") || domain.contains([' ', ','])
    };
    let mut domains = search.allowed_domains.iter().chain(&search.blocked_domains);
    if let Some(domain) = domains.find(is_malformed) {
        let domain = truncate_chars(domain, MAX_QUOTED_DOMAIN_CHARS);
        bail!(
            UserError::invalid(format!("`{domain}` is not a domain"))
                .with_hint("write it as `example.com`")
        );
    }
    Ok(())
}

impl UserSettings {
    pub fn config(&self) -> Result<AssistantConfig> {
        let config = self.unchecked_config()?;
        config.check().with_context(|| self.error_location(CONFIG_FILE))?;
        Ok(config)
    }

    /// Applies `change` under the settings' lock, so that no other writer's change is lost. Only
    /// the result is validated, so `change` can fix invalid settings.
    pub fn update_config(
        &self,
        actor: &str,
        change: impl FnOnce(&mut AssistantConfig) -> Result<()>,
    ) -> Result<()> {
        let lock = self.lock()?;
        let mut config = self.unchecked_config()?;
        change(&mut config)?;
        self.save_config(&lock, actor, &config)
    }

    /// Reads the configuration without validating it. The `allow` that agac 0.1.0 wrote by default
    /// is read as `ask`.
    fn unchecked_config(&self) -> Result<AssistantConfig> {
        let mut config: AssistantConfig = self.read_json(CONFIG_FILE)?;
        let default_behavior = &mut config.tool_policy.bash.default_behavior;
        if *default_behavior == DefaultBehavior::Allow
            && has_old_defaults(&self.read_json(CONFIG_FILE)?)
        {
            *default_behavior = DefaultBehavior::Ask;
        }
        Ok(config)
    }

    /// Checks and writes the configuration, and audits the settings that have changed.
    pub(super) fn save_config(
        &self,
        lock: &SettingsLock,
        actor: &str,
        config: &AssistantConfig,
    ) -> Result<()> {
        config.check()?;
        config.check_default_model(&self.models()?)?;
        let before = json!(self.unchecked_config()?);
        lock.write_json(CONFIG_FILE, config)?;
        let mut changed = json!(config);
        if let Some(settings) = changed.as_object_mut() {
            settings.retain(|name, value| before.get(name) != Some(value));
            if settings.is_empty() {
                return Ok(());
            }
        }
        self.audit(actor, "config_changed", changed)
    }
}
