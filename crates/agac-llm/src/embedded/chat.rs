//! Turns two messages into tokens, by the model's own chat template.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use llguidance::toktrie::{TokRxInfo, TokTrie, TokenizerEnv};
use minijinja::context;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokenizers::Tokenizer;

use super::source::{TOKENIZER_CONFIG_FILE, TOKENIZER_FILE};

/// Newer models keep their template in this file.
pub(super) const TEMPLATE_FILE: &str = "chat_template.jinja";

/// Stands for each message while the template is rendered.
const MESSAGE_PLACEHOLDER: &str = "\u{e000}";

pub(super) struct ChatTemplate {
    pub(super) vocabulary: Arc<Vocabulary>,
    /// The template's tokens before, between and after the two messages.
    delimiter_tokens: [Vec<u32>; 3],
}

/// Encodes text as text: nothing in it becomes a control token.
pub(super) struct Vocabulary {
    tokenizer: Tokenizer,
    trie: TokTrie,
}

pub(super) struct TokenizedPrompt {
    pub(super) tokens: Vec<u32>,
    /// How many tokens come before the user's message.
    pub(super) user_message_start: usize,
}

pub(super) fn read_json<T: DeserializeOwned>(folder: &Path, file: &'static str) -> Result<T> {
    serde_json::from_slice(&fs::read(folder.join(file)).context(file)?).context(file)
}

pub(super) fn needs_template_file(folder: &Path) -> bool {
    read_json(folder, TOKENIZER_CONFIG_FILE).is_ok_and(|it: Value| !it["chat_template"].is_string())
}

impl ChatTemplate {
    /// `size` is the number of tokens that the model scores.
    pub(super) fn load(folder: &Path, size: usize) -> Result<Self> {
        let settings: Value = read_json(folder, TOKENIZER_CONFIG_FILE)?;
        let control = |name: &str| settings[name].as_str().or(settings[name]["content"].as_str());
        let template = match settings["chat_template"].as_str() {
            Some(template) => template.to_owned(),
            None => {
                fs::read_to_string(folder.join(TEMPLATE_FILE)).context("it has no chat template")?
            }
        };
        let mut jinja = minijinja::Environment::new();
        let syntax = minijinja::syntax::SyntaxConfig::builder()
            .trim_blocks(true)
            .lstrip_blocks(true)
            .build()?;
        jinja.set_syntax(syntax);
        jinja.set_fuel(Some(1_000_000));
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        let messages =
            ["system", "user"].map(|role| context! { role, content => MESSAGE_PLACEHOLDER });
        let values = context! {
            messages => messages.to_vec(),
            add_generation_prompt => true,
            bos_token => control("bos_token").unwrap_or_default(),
            eos_token => control("eos_token").unwrap_or_default(),
        };
        let frame = jinja.render_str(&template, values).context("its chat template")?;

        let tokenizer = Tokenizer::from_file(folder.join(TOKENIZER_FILE));
        let mut tokenizer = tokenizer.map_err(|error| anyhow!("{TOKENIZER_FILE}: {error}"))?;
        tokenizer.with_padding(None).with_truncation(None).map_err(|error| anyhow!(error))?;
        let frame = frame.split(MESSAGE_PLACEHOLDER).map(|part| encode(&tokenizer, part));
        let frame = frame.collect::<Result<Vec<_>>>()?.try_into().ok();
        let frame = frame.context("its chat template does not take a system and a user message")?;
        tokenizer.set_encode_special_tokens(true);

        let end = control("eos_token").and_then(|token| tokenizer.token_to_id(token));
        let end = end.filter(|end| (*end as usize) < size).context("it names no `eos_token`")?;
        let mut words =
            llguidance::token_bytes_from_tokenizer_json(&read_json(folder, TOKENIZER_FILE)?)?;
        words.resize(size, Vec::new());
        let trie = TokTrie::from(&TokRxInfo::new(size as u32, end), &words);
        Ok(Self { vocabulary: Arc::new(Vocabulary { tokenizer, trie }), delimiter_tokens: frame })
    }

    pub(super) fn encode_prompt(&self, system: &str, user: &str) -> Result<TokenizedPrompt> {
        let [before, between, after] = &self.delimiter_tokens;
        let text = |text| encode(&self.vocabulary.tokenizer, text);
        let mut tokens = [&before[..], &text(system)?, between].concat();
        let head = tokens.len();
        tokens.extend(text(user)?.iter().chain(after));
        Ok(TokenizedPrompt { tokens, user_message_start: head })
    }
}

fn encode(tokenizer: &Tokenizer, text: &str) -> Result<Vec<u32>> {
    Ok(tokenizer.encode_fast(text, false).map_err(|error| anyhow!(error))?.get_ids().to_vec())
}

impl TokenizerEnv for Vocabulary {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<u32> {
        // Some tokenizers add a space in front, which would not be the text that the schema forces.
        self.trie.tokenize_with_greedy_fallback(bytes, |text| {
            let tokens = encode(&self.tokenizer, text).ok();
            let exact = tokens.filter(|tokens| self.trie.decode(tokens) == text.as_bytes());
            exact.unwrap_or_else(|| self.trie.greedy_tokenize(text.as_bytes()))
        })
    }
}
