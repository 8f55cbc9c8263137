//! `agac assistant model`

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::{AUDIT_ACTOR, read_secret};
use crate::cli::print::print;
use crate::cli::print::print_json;
use crate::cli::print::print_stderr;
use agac_agent::user_settings::{ModelEntry, UserSettings};
use agac_base::diagnostic::unknown_name_hint;
use agac_base::environment::Environment;
use agac_base::error::UserError;
use agac_engine::output::format::{number, table};
use agac_llm::TokenUsage;

#[derive(clap::Subcommand)]
pub(super) enum ModelCommand {
    Add(Box<AddModelArgs>),
    /// List the models; a star marks the default
    #[command(after_help = "Example:\n  agac assistant model list")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List the models that `add --preset` knows
    #[command(after_help = "Example:\n  agac assistant model presets")]
    Presets {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Make a model the default
    #[command(after_help = "Example:\n  agac assistant model default main")]
    Default {
        id: String,
    },
    /// Remove a model, and forget its key
    #[command(after_help = "Example:\n  agac assistant model remove main")]
    Remove {
        id: String,
    },
}

/// Add a model, or replace one; the first becomes the default
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  agac assistant model add main --preset claude-sonnet --key-stdin
  agac assistant model add mine --provider local --model qwen3 --base-url http://localhost:8000/v1")]
pub(super) struct AddModelArgs {
    /// Lowercase letters, digits and hyphens
    id: String,
    /// Start from one of `agac assistant model presets`
    #[arg(long, value_name = "NAME")]
    preset: Option<String>,
    /// The name to display [default: the preset's, or the id]
    #[arg(long)]
    name: Option<String>,
    /// A value of `model_vendor`, such as anthropic, openai, gemini, openrouter, zai or local
    #[arg(long, required_unless_present = "preset")]
    provider: Option<String>,
    /// The provider's identifier for it
    #[arg(long, required_unless_present = "preset")]
    model: Option<String>,
    /// The server's address; `local` needs one
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The environment variable that holds the key [default: the provider's usual one]
    #[arg(long, value_name = "NAME")]
    key_variable: Option<String>,
    /// Store a key, which is asked for, or read from standard input
    #[arg(long, conflicts_with = "key_variable")]
    key_stdin: bool,
    /// Forget the stored key of the model that this replaces
    #[arg(long, conflicts_with = "key_stdin")]
    forget_key: bool,
    /// How much a request and its reply may hold
    #[arg(long, value_name = "TOKENS")]
    context_window: Option<u32>,
    /// How long a reply may be
    #[arg(long, value_name = "TOKENS")]
    max_output_tokens: Option<u32>,
    /// Dollars for a million input tokens [default: from the built-in table]
    #[arg(long, value_name = "USD", requires = "output_price")]
    input_price: Option<f64>,
    /// Dollars for a million output tokens
    #[arg(long, value_name = "USD", requires = "input_price")]
    output_price: Option<f64>,
    /// Let it think before it answers
    #[arg(long)]
    thinking: bool,
    /// Do not, whatever the preset says
    #[arg(long, conflicts_with = "thinking")]
    no_thinking: bool,
    /// Make it the default
    #[arg(long)]
    default: bool,
}

pub(super) fn run(command: ModelCommand, home: &UserSettings) -> Result<ExitCode> {
    let is_json = matches!(command, ModelCommand::List { json: true });
    match command {
        ModelCommand::Add(add) => add.save(home)?,
        ModelCommand::Default { id } => make_default(home, id)?,
        ModelCommand::Remove { id } => home.remove_model(AUDIT_ACTOR, &id)?,
        ModelCommand::List { .. } => {}
        ModelCommand::Presets { json } => return print_models(&ModelEntry::presets(), None, json),
    }
    let (models, default) = (home.models()?, home.config()?.default_model_id);
    if default.is_none() && !models.is_empty() {
        print_stderr(
            "There is no default model; choose one with `agac assistant model default ID`.\n",
        );
    }
    print_models(&models, default.as_deref(), is_json)
}

fn make_default(home: &UserSettings, id: String) -> Result<()> {
    home.update_config(AUDIT_ACTOR, |config| {
        config.default_model_id = Some(id);
        Ok(())
    })
}

impl AddModelArgs {
    fn save(self, home: &UserSettings) -> Result<()> {
        let preset = self.preset.as_deref().map(find_preset).transpose()?.unwrap_or_default();
        // A preset's name and window are not those of another model.
        let is_its_model = self.model.as_ref().is_none_or(|model| *model == preset.model);
        let entry = ModelEntry {
            id: self.id.clone(),
            name: self.name.or(is_its_model.then_some(preset.name)).unwrap_or_default(),
            provider: self.provider.unwrap_or(preset.provider),
            model: self.model.unwrap_or(preset.model),
            base_url: self.base_url.or(preset.base_url),
            api_key_variable: self.key_variable,
            api_key: if self.key_stdin {
                Some(read_key()?)
            } else {
                self.forget_key.then(String::new)
            },
            context_window: self.context_window.or(preset.context_window.filter(|_| is_its_model)),
            max_output_tokens: self.max_output_tokens.or(preset.max_output_tokens),
            input_price: self.input_price,
            output_price: self.output_price,
            supports_thinking: self.thinking || preset.supports_thinking && !self.no_thinking,
        };
        let has_key = || home.model(Some(&self.id)).is_ok_and(|model| model.api_key.is_some());
        let had_key = has_key();
        home.save_model(AUDIT_ACTOR, entry)?;
        if had_key && !has_key() && !self.forget_key {
            print_stderr(
                "The stored key was forgotten, as the provider, URL or variable has changed.\n",
            );
        }
        if self.default { make_default(home, self.id) } else { Ok(()) }
    }
}

fn read_key() -> Result<String> {
    let key = read_secret("Key")?;
    ensure!(
        !key.trim().is_empty(),
        UserError::invalid("no key was given").with_hint("write it to standard input")
    );
    Ok(key)
}

fn find_preset(name: &str) -> Result<ModelEntry> {
    let presets = ModelEntry::presets();
    presets.iter().find(|preset| preset.id == name).cloned().with_context(|| {
        let ids = presets.iter().map(|preset| preset.id.as_str());
        let hint = unknown_name_hint(name, ids, "give --provider and --model");
        UserError::not_found(format!("there is no preset `{name}`")).with_hint(hint)
    })
}

fn print_models(models: &[ModelEntry], default: Option<&str>, is_json: bool) -> Result<ExitCode> {
    let is_default = |model: &ModelEntry| default == Some(&model.id);
    if is_json {
        let shown = models.iter().map(|model| {
            let mut shown = model.to_redacted_json();
            shown["isDefault"] = is_default(model).into();
            shown
        });
        return print_json(&shown.collect::<Vec<_>>());
    }
    let row = |model: &ModelEntry| {
        let stored = model.api_key.as_ref().map(|_| "stored".to_owned());
        vec![
            format!("{}{}", model.id, if is_default(model) { " *" } else { "" }),
            model.provider.clone(),
            model.model.clone(),
            stored.or(model.api_key_variable.clone()).unwrap_or_else(|| "-".into()),
            model.context_window.map_or("-".into(), |tokens| number(tokens.into())),
            format_prices(model).unwrap_or_else(|| "unknown".into()),
        ]
    };
    let header = ["id", "provider", "model", "key", "context", "$ in / out, per million"];
    print(table(&header, &models.iter().map(row).collect::<Vec<_>>()))
}

/// Those of a short prompt, as the table has higher ones for some long prompts.
fn format_prices(entry: &ModelEntry) -> Option<String> {
    let model = entry.to_model(Path::new(""), &Environment::default()).ok()?;
    let price = |input, output| {
        let cost = model.cost(TokenUsage { input, output, ..TokenUsage::default() })?;
        Some((cost.dollars() * 1e6).round() / 1e4)
    };
    Some(format!("{} / {}", price(10_000, 0)?, price(0, 10_000)?))
}
