//! Turns a system message and a user message into tokens, using the model's own chat template.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use llguidance::toktrie::{TokRxInfo, TokTrie, TokenizerEnv};
use minijinja::context;
use serde_json::Value;
use tokenizers::Tokenizer;

use super::files::{TEMPLATE_FILE, TOKENIZER_CONFIG_FILE, TOKENIZER_FILE, read_json};

/// A private-use character that replaces each message while the template is rendered.
const MESSAGE_PLACEHOLDER: &str = "\u{e000}";

/// Bounds the work that a downloaded template may do.
const TEMPLATE_FUEL: u64 = 1_000_000;

pub(super) struct ChatTemplate {
    pub(super) vocabulary: Arc<Vocabulary>,
    /// The template's tokens before, between and after the two messages.
    delimiter_tokens: [Vec<u32>; 3],
}

/// The model's tokenizer, set up so that no text in a message becomes a control token.
pub(super) struct Vocabulary {
    tokenizer: Tokenizer,
    trie: TokTrie,
}

pub(super) struct TokenizedPrompt {
    pub(super) tokens: Vec<u32>,
    /// How many tokens come before the user's message.
    pub(super) user_message_start: usize,
}

pub(super) fn needs_template_file(folder: &Path) -> bool {
    read_json(folder, TOKENIZER_CONFIG_FILE)
        .is_ok_and(|settings: Value| !settings["chat_template"].is_string())
}

impl ChatTemplate {
    /// Loads the template and the tokenizer. `vocabulary_size` is the number of tokens that the
    /// model scores.
    pub(super) fn load(folder: &Path, vocabulary_size: usize) -> Result<Self> {
        let settings: Value = read_json(folder, TOKENIZER_CONFIG_FILE)?;
        let rendered = render_with_placeholders(folder, &settings)?;

        let tokenizer = Tokenizer::from_file(folder.join(TOKENIZER_FILE));
        let mut tokenizer = tokenizer.map_err(|error| anyhow!("{TOKENIZER_FILE}: {error}"))?;
        tokenizer.with_padding(None).with_truncation(None).map_err(|error| anyhow!(error))?;
        let delimiters = rendered.split(MESSAGE_PLACEHOLDER).map(|part| encode(&tokenizer, part));
        let delimiters = delimiters.collect::<Result<Vec<_>>>()?.try_into().ok();
        let delimiters =
            delimiters.context("its chat template does not take a system and a user message")?;
        // The delimiters are tokenized, so from here on treat control tokens as ordinary text.
        tokenizer.set_encode_special_tokens(true);

        let end_token =
            special_token(&settings, "eos_token").and_then(|token| tokenizer.token_to_id(token));
        let end_token = end_token
            .filter(|end_token| (*end_token as usize) < vocabulary_size)
            .context("it names no `eos_token`")?;
        let mut token_bytes =
            llguidance::token_bytes_from_tokenizer_json(&read_json(folder, TOKENIZER_FILE)?)?;
        token_bytes.resize(vocabulary_size, Vec::new());
        let trie = TokTrie::from(&TokRxInfo::new(vocabulary_size as u32, end_token), &token_bytes);
        Ok(Self {
            vocabulary: Arc::new(Vocabulary { tokenizer, trie }),
            delimiter_tokens: delimiters,
        })
    }

    pub(super) fn encode_prompt(&self, system: &str, user: &str) -> Result<TokenizedPrompt> {
        let [before, between, after] = &self.delimiter_tokens;
        let text = |text| encode(&self.vocabulary.tokenizer, text);
        let mut tokens = [&before[..], &text(system)?, between].concat();
        let user_message_start = tokens.len();
        tokens.extend(text(user)?.iter().chain(after));
        Ok(TokenizedPrompt { tokens, user_message_start })
    }
}

/// Renders the chat template with [`MESSAGE_PLACEHOLDER`] as the system and the user message.
fn render_with_placeholders(folder: &Path, settings: &Value) -> Result<String> {
    let template = match settings["chat_template"].as_str() {
        Some(template) => template.to_owned(),
        None => {
            fs::read_to_string(folder.join(TEMPLATE_FILE)).context("it has no chat template")?
        }
    };
    let mut jinja = minijinja::Environment::new();
    let syntax =
        minijinja::syntax::SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?;
    jinja.set_syntax(syntax);
    jinja.set_fuel(Some(TEMPLATE_FUEL));
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    let messages = ["system", "user"].map(|role| context! { role, content => MESSAGE_PLACEHOLDER });
    let values = context! {
        messages => messages.to_vec(),
        add_generation_prompt => true,
        bos_token => special_token(settings, "bos_token").unwrap_or_default(),
        eos_token => special_token(settings, "eos_token").unwrap_or_default(),
    };
    jinja.render_str(&template, values).context("its chat template")
}

/// Returns the text of a special token, which the settings give as a string or as an object.
fn special_token<'a>(settings: &'a Value, name: &str) -> Option<&'a str> {
    settings[name].as_str().or(settings[name]["content"].as_str())
}

fn encode(tokenizer: &Tokenizer, text: &str) -> Result<Vec<u32>> {
    Ok(tokenizer.encode_fast(text, false).map_err(|error| anyhow!(error))?.get_ids().to_vec())
}

impl TokenizerEnv for Vocabulary {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<u32> {
        // Some tokenizers add a space in front, which would change the text that the schema forces.
        // Fall back to greedy tokenization when the text does not round-trip.
        self.trie.tokenize_with_greedy_fallback(bytes, |text| {
            let tokens = encode(&self.tokenizer, text).ok();
            let exact = tokens.filter(|tokens| self.trie.decode(tokens) == text.as_bytes());
            exact.unwrap_or_else(|| self.trie.greedy_tokenize(text.as_bytes()))
        })
    }
}
