//! Loads a Llama model with `candle`, and generates a reply token by token, optionally constrained
//! to a JSON Schema.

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

use super::files::{CONFIG_FILE, WEIGHTS_FILE, read_json};
use super::grammar;
use super::prefix_cache::PrefixCache;
use super::request::EmbeddedRequest;
use super::template::{ChatTemplate, TokenizedPrompt};
use crate::call::{CallError, FinishReason, ModelAnswer, TokenUsage};
use crate::model::GenerationParams;

/// The output cap when `max_tokens` is not set. It stops a small model that repeats itself
/// endlessly.
const DEFAULT_MAX_TOKENS: usize = 512;

/// A prompt with more than this many bytes per token of the context window is rejected without
/// being tokenized.
const MAX_BYTES_PER_TOKEN: usize = 32;

pub(super) struct TextGenerator {
    llama: Llama,
    /// The maximum number of tokens in the prompt and reply together.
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
        let template = ChatTemplate::load(folder, config.vocab_size)?;
        let mut grammars = ParserFactory::new_simple(&(template.vocabulary.clone() as TokEnv))?;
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
            template,
            grammars,
            empty_cache: Cache::new(true, DType::F32, &config, &Device::Cpu)?,
            prefix_cache: PrefixCache::new(),
        })
    }

    /// Generates the reply to a request. Every failure except cancellation becomes
    /// [`CallError::Rejected`].
    pub(super) fn answer(
        &mut self,
        request: &EmbeddedRequest,
        stop: &CancellationToken,
    ) -> Result<ModelAnswer, CallError> {
        self.generate(request, stop).map_err(|error| match error.to_string().lines().next() {
            _ if stop.is_cancelled() => CallError::Stopped,
            line => CallError::Rejected(line.unwrap_or_default().to_owned()),
        })
    }

    fn generate(
        &mut self,
        request: &EmbeddedRequest,
        stop: &CancellationToken,
    ) -> Result<ModelAnswer> {
        let EmbeddedRequest { system, user, schema, params, seed, model: _ } = request;
        let prompt = self.encode_within_window(system, user)?;
        let mut matcher = schema.as_ref().map(|schema| self.build_matcher(schema)).transpose()?;
        let (mut state, reused) = self.prefill(&prompt, stop)?;
        let cap = params.max_tokens.map_or(DEFAULT_MAX_TOKENS, |cap| cap as usize);
        let cap = cap.min(self.context_window - prompt.tokens.len());
        // A request has a seed only if it samples. With no temperature, decoding is greedy.
        let temperature = seed.and(params.temperature);
        let mut sampler = LogitsProcessor::new(seed.unwrap_or(0), temperature, params.top_p);
        let trie = self.template.vocabulary.tok_trie();

        let prompt_length = prompt.tokens.len();
        let mut tokens = prompt.tokens;
        let mut text = String::new();
        let finish = loop {
            // Tokens that the schema forces need no pass through the model.
            tokens.extend(matcher.iter_mut().flat_map(Matcher::consume_ff_tokens));
            let is_over_cap = tokens.len() > prompt_length + cap;
            tokens.truncate(prompt_length + cap);
            let generated =
                tokens[prompt_length..].iter().filter(|token| !trie.is_special_token(**token));
            let generated: Vec<_> = generated.copied().collect();
            text.clear();
            text.push_str(&String::from_utf8_lossy(&trie.decode(&generated)));
            if let Some(end) = find_stop_sequence(&text, &params.stop) {
                text.truncate(end);
                break FinishReason::Complete;
            }
            if let Some(error) = matcher.as_ref().and_then(Matcher::get_error) {
                bail!("the embedded model cannot follow the schema: {error}");
            }
            if !is_over_cap && matcher.as_ref().is_some_and(Matcher::is_stopped) {
                break FinishReason::Complete;
            }
            if tokens.len() == prompt_length + cap {
                break FinishReason::CutOff;
            }
            let mut scores = self.forward(&mut state, &tokens, stop)?.to_vec1::<f32>()?;
            apply_penalties(&mut scores, &generated, params);
            if let Some(matcher) = &mut matcher {
                let allowed = matcher.compute_mask_or_eos()?;
                allowed.iter_unset_entries(|token| {
                    if let Some(score) = scores.get_mut(token) {
                        *score = f32::NEG_INFINITY;
                    }
                });
            }
            let token = sampler.sample(&Tensor::new(scores, &Device::Cpu)?)?;
            if token == trie.eos_token() {
                break FinishReason::Complete;
            }
            tokens.push(token);
            if let Some(matcher) = &mut matcher {
                matcher.consume_token(token)?;
            }
        };
        let usage = TokenUsage {
            input: prompt_length as u64,
            output: (tokens.len() - prompt_length) as u64,
            cache_read: reused as u64,
            ..TokenUsage::default()
        };
        Ok(ModelAnswer { text, finish, usage, retries: 0, latency_ms: None })
    }

    /// Encodes the prompt, and fails if it leaves no room for a reply.
    fn encode_within_window(&self, system: &str, user: &str) -> Result<TokenizedPrompt> {
        if system.len() + user.len() < self.context_window.saturating_mul(MAX_BYTES_PER_TOKEN) {
            let prompt = self.template.encode_prompt(system, user)?;
            if prompt.tokens.len() < self.context_window {
                return Ok(prompt);
            }
        }
        bail!(
            "the prompt is longer than the model's {} tokens: observe fewer or shorter fields, or \
             use a larger model",
            self.context_window
        );
    }

    fn build_matcher(&self, schema: &Value) -> Result<Matcher> {
        match self.grammars.create_parser(grammar::build_grammar(schema)) {
            Ok(parser) => Ok(Matcher::new(Ok(parser))),
            Err(error) => bail!("the embedded model cannot follow the schema: {error}"),
        }
    }

    /// Feeds the prompt to the model, except for its last block, which the first decoding step
    /// processes. Returns the model's state and the number of tokens reused from the prefix cache.
    fn prefill(
        &mut self,
        prompt: &TokenizedPrompt,
        stop: &CancellationToken,
    ) -> Result<(DecoderState, usize)> {
        let resumed = self.prefix_cache.longest_prefix(&prompt.tokens);
        let (reused, cache) = resumed.unwrap_or_else(|| (0, self.empty_cache.clone()));
        let mut state = DecoderState { cache, length: reused };
        let blocks = self.prefix_cache.plan_blocks(prompt);
        for block in
            blocks.iter().filter(|block| block.end > reused && block.end < prompt.tokens.len())
        {
            let tokens = &prompt.tokens[..block.end];
            self.forward(&mut state, tokens, stop)?;
            if block.should_cache {
                self.prefix_cache.insert(tokens, &state.cache);
            }
        }
        Ok((state, reused))
    }

    /// Advances `state` to the end of `tokens`, and scores every token that could come next.
    fn forward(
        &self,
        state: &mut DecoderState,
        tokens: &[u32],
        stop: &CancellationToken,
    ) -> Result<Tensor> {
        ensure!(!stop.is_cancelled(), "stopped");
        let new = Tensor::new(&tokens[state.length..], &Device::Cpu)?.unsqueeze(0)?;
        let scores = self.llama.forward(&new, state.length, &mut state.cache)?;
        state.length = tokens.len();
        Ok(scores.squeeze(0)?)
    }
}

/// Returns the offset of the earliest stop sequence in `text`.
fn find_stop_sequence(text: &str, stops: &[String]) -> Option<usize> {
    stops.iter().filter(|stop| !stop.is_empty()).filter_map(|stop| text.find(stop)).min()
}

/// Applies OpenAI's penalties: the presence penalty once to each token that was generated, and the
/// frequency penalty once for each occurrence.
fn apply_penalties(scores: &mut [f32], generated: &[u32], params: &GenerationParams) {
    let mut generated = generated.to_vec();
    generated.sort_unstable();
    for run in generated.chunk_by(u32::eq) {
        let frequency = params.frequency_penalty.unwrap_or(0.0) * run.len() as f64;
        scores[run[0] as usize] -= (frequency + params.presence_penalty.unwrap_or(0.0)) as f32;
    }
}
