//! A loaded model, and the loop that writes a reply token by token.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::generation::LogitsProcessor;
use candle_transformers::models::llama::{Cache, Config, Llama, LlamaConfig};
use llguidance::toktrie::{TokEnv, TokenizerEnv};
use llguidance::{Matcher, ParserFactory};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::chat::{ChatTemplate, TokenizedPrompt, read_json};
use super::prefixes::PrefixCache;
use super::source::{CONFIG_FILE, WEIGHTS_FILE};
use super::{EmbeddedRequest, grammar};
use crate::{CallError, FinishReason, GenerationParams, ModelAnswer, TokenUsage};

/// The output cap when `max_tokens` is not set. It ends the loops that small models fall into.
const DEFAULT_MAX_TOKENS: usize = 512;

/// Text of more bytes than this for each token of the window is refused without being encoded.
const MAX_BYTES_PER_TOKEN: usize = 32;

pub(super) struct TextGenerator {
    llama: Llama,
    /// The most tokens of prompt and reply together.
    context_window: usize,
    template: ChatTemplate,
    grammars: ParserFactory,
    empty_cache: Cache,
    prefix_cache: PrefixCache<Cache>,
}

/// The model's state after `length` tokens.
struct DecoderState {
    cache: Cache,
    length: usize,
}

pub(super) fn load_config(folder: &Path) -> Result<Config> {
    let config: Value = read_json(folder, CONFIG_FILE)?;
    let kind = &config["model_type"];
    ensure!(kind == "llama", "its `model_type` is {kind}");
    let config = read_json::<LlamaConfig>(folder, CONFIG_FILE)?.into_config(false);
    ensure!(config.num_attention_heads.min(config.num_key_value_heads) > 0, "it has no heads");
    Ok(config)
}

impl TextGenerator {
    pub(super) fn load(folder: &Path) -> Result<Self> {
        let config = load_config(folder)?;
        let chat = ChatTemplate::load(folder, config.vocab_size)?;
        let mut grammars = ParserFactory::new_simple(&(chat.vocabulary.clone() as TokEnv))?;
        grammars.quiet();
        let weights = std::fs::read(folder.join(WEIGHTS_FILE)).context(WEIGHTS_FILE)?;
        let weights = VarBuilder::from_buffered_safetensors(weights, DType::F32, &Device::Cpu);
        let weights = weights.context(WEIGHTS_FILE)?;
        // `Llama::load` panics on a missing layer.
        let last = config.num_hidden_layers.saturating_sub(1);
        let last = format!("model.layers.{last}.self_attn.q_proj.weight");
        ensure!(weights.contains_tensor(&last), "{WEIGHTS_FILE} has no {last}");
        Ok(Self {
            llama: Llama::load(weights, &config).context(WEIGHTS_FILE)?,
            context_window: config.max_position_embeddings,
            template: chat,
            grammars,
            empty_cache: Cache::new(true, DType::F32, &config, &Device::Cpu)?,
            prefix_cache: PrefixCache::new(),
        })
    }

    pub(super) fn answer(
        &mut self,
        body: &EmbeddedRequest,
        stop: &CancellationToken,
    ) -> Result<ModelAnswer, CallError> {
        self.generate(body, stop).map_err(|error| match error.to_string().lines().next() {
            _ if stop.is_cancelled() => CallError::Stopped,
            line => CallError::Rejected(line.unwrap_or_default().to_owned()),
        })
    }

    fn generate(
        &mut self,
        body: &EmbeddedRequest,
        stop: &CancellationToken,
    ) -> Result<ModelAnswer> {
        let EmbeddedRequest { system, user, schema, params, seed, model: _ } = body;
        let may_fit =
            system.len() + user.len() < self.context_window.saturating_mul(MAX_BYTES_PER_TOKEN);
        let prompt = may_fit.then(|| self.template.encode_prompt(system, user)).transpose()?;
        let Some(prompt) = prompt.filter(|prompt| prompt.tokens.len() < self.context_window) else {
            bail!(
                "the prompt is longer than the model's {} tokens: observe fewer or shorter \
                 fields, or use a larger model",
                self.context_window
            );
        };
        let mut matcher = schema.as_ref().map(|schema| self.build_matcher(schema)).transpose()?;
        let (mut position, reused) = self.prefill(&prompt, stop)?;
        let cap = params.max_tokens.map_or(DEFAULT_MAX_TOKENS, |cap| cap as usize);
        let cap = cap.min(self.context_window - prompt.tokens.len());
        let temperature = seed.and(params.temperature);
        let mut sampler = LogitsProcessor::new(seed.unwrap_or(0), temperature, params.top_p);
        let trie = self.template.vocabulary.tok_trie();

        let input = prompt.tokens.len();
        let mut tokens = prompt.tokens;
        let mut text = String::new();
        let finish = loop {
            // What the schema dictates needs no step of its own.
            tokens.extend(matcher.iter_mut().flat_map(Matcher::consume_ff_tokens));
            let is_over_cap = tokens.len() > input + cap;
            tokens.truncate(input + cap);
            let said = tokens[input..].iter().filter(|token| !trie.is_special_token(**token));
            let said: Vec<_> = said.copied().collect();
            text.clear();
            text.push_str(&String::from_utf8_lossy(&trie.decode(&said)));
            let stops = params.stop.iter().filter(|it| !it.is_empty());
            if let Some(end) = stops.filter_map(|it| text.find(it)).min() {
                text.truncate(end);
                break FinishReason::Complete;
            }
            if let Some(error) = matcher.as_ref().and_then(Matcher::get_error) {
                bail!("the embedded model cannot follow the schema: {error}");
            }
            if !is_over_cap && matcher.as_ref().is_some_and(Matcher::is_stopped) {
                break FinishReason::Complete;
            }
            if tokens.len() == input + cap {
                break FinishReason::CutOff;
            }
            let mut scores = self.forward(&mut position, &tokens, stop)?.to_vec1::<f32>()?;
            apply_penalties(&mut scores, &said, params);
            if let Some(matcher) = &mut matcher {
                let allowed = matcher.compute_mask_or_eos()?;
                allowed.iter_unset_entries(|token| {
                    scores.get_mut(token).into_iter().for_each(|it| *it = f32::NEG_INFINITY);
                });
            }
            let token = sampler.sample(&Tensor::new(scores, &Device::Cpu)?)?;
            if token == trie.eos_token() {
                break FinishReason::Complete;
            }
            tokens.push(token);
            matcher.as_mut().map(|matcher| matcher.consume_token(token)).transpose()?;
        };
        let usage = TokenUsage {
            input: input as u64,
            output: (tokens.len() - input) as u64,
            cache_read: reused as u64,
            ..TokenUsage::default()
        };
        Ok(ModelAnswer { text, finish, usage, retries: 0, latency_ms: None })
    }

    fn build_matcher(&self, schema: &Value) -> Result<Matcher> {
        match self.grammars.create_parser(grammar::build_grammar(schema)) {
            Ok(parser) => Ok(Matcher::new(Ok(parser))),
            Err(error) => bail!("the embedded model cannot follow the schema: {error}"),
        }
    }

    /// Reads all of the prompt but its last block, which the first step of the reply takes.
    /// Also returns how many tokens did not have to be read.
    fn prefill(
        &mut self,
        prompt: &TokenizedPrompt,
        stop: &CancellationToken,
    ) -> Result<(DecoderState, usize)> {
        let resumed = self.prefix_cache.longest_prefix(&prompt.tokens);
        let (reused, cache) = resumed.unwrap_or_else(|| (0, self.empty_cache.clone()));
        let mut position = DecoderState { cache, length: reused };
        let blocks = self.prefix_cache.plan_blocks(prompt);
        for block in blocks.iter().filter(|it| it.end > reused && it.end < prompt.tokens.len()) {
            let tokens = &prompt.tokens[..block.end];
            self.forward(&mut position, tokens, stop)?;
            if block.should_cache {
                self.prefix_cache.insert(tokens, &position.cache);
            }
        }
        Ok((position, reused))
    }

    /// Moves `position` to the end of `tokens`, and scores every token that could come next.
    fn forward(
        &self,
        position: &mut DecoderState,
        tokens: &[u32],
        stop: &CancellationToken,
    ) -> Result<Tensor> {
        ensure!(!stop.is_cancelled(), "stopped");
        let new = Tensor::new(&tokens[position.length..], &Device::Cpu)?.unsqueeze(0)?;
        let scores = self.llama.forward(&new, position.length, &mut position.cache)?;
        position.length = tokens.len();
        Ok(scores.squeeze(0)?)
    }
}

/// OpenAI's rule: once for a token that was said, and again for each time it was.
fn apply_penalties(scores: &mut [f32], said: &[u32], params: &GenerationParams) {
    let mut said = said.to_vec();
    said.sort_unstable();
    for run in said.chunk_by(u32::eq) {
        let frequency = params.frequency_penalty.unwrap_or(0.0) * run.len() as f64;
        scores[run[0] as usize] -= (frequency + params.presence_penalty.unwrap_or(0.0)) as f32;
    }
}
