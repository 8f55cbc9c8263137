//! Caches the model's state after the text that prompts begin with, so that this text is processed
//! once.
//!
//! Floating-point sums depend on how tokens are grouped. A prompt is therefore always processed in
//! the same blocks, and state is cached only between blocks, so reuse never changes an answer.

use std::collections::VecDeque;

use super::template::TokenizedPrompt;

const BLOCK_TOKENS: usize = 64;

/// This limit and the next bound the cache's size. One token of state takes 80 KB for the default
/// model.
const MAX_CACHED_TOKENS: usize = 4096;
const MAX_CACHED_STATES: usize = 16;

pub(super) struct PrefixCache<S> {
    /// Each cached prefix with its state, the most recently used first.
    states: VecDeque<(Vec<u32>, S)>,
    /// The most recent prompts, each cut off where its user message starts.
    recent_prompts: VecDeque<Vec<u32>>,
}

/// The end of a run of tokens that the model processes in one step.
pub(super) struct TokenBlock {
    pub(super) end: usize,
    /// Whether later prompts are likely to begin with everything up to `end`.
    pub(super) should_cache: bool,
}

impl<S: Clone> PrefixCache<S> {
    pub(super) fn new() -> Self {
        Self { states: VecDeque::new(), recent_prompts: VecDeque::new() }
    }

    /// Returns the length and state of the longest cached prefix of `tokens` that leaves some
    /// tokens to process.
    pub(super) fn longest_prefix(&mut self, tokens: &[u32]) -> Option<(usize, S)> {
        let is_proper_prefix =
            |prefix: &[u32]| prefix.len() < tokens.len() && tokens.starts_with(prefix);
        let found =
            self.states.iter().enumerate().filter(|(_, (prefix, _))| is_proper_prefix(prefix));
        let (index, _) = found.max_by_key(|(_, (prefix, _))| prefix.len())?;
        let (prefix, state) = self.states.remove(index)?;
        let resumed = (prefix.len(), state.clone());
        self.states.push_front((prefix, state));
        Some(resumed)
    }

    /// Splits a prompt into blocks. It marks for caching the system message, and the part that this
    /// prompt shares with a recent one.
    pub(super) fn plan_blocks(
        &mut self,
        TokenizedPrompt { tokens, user_message_start }: &TokenizedPrompt,
    ) -> Vec<TokenBlock> {
        let common =
            |other: &Vec<u32>| tokens.iter().zip(other).take_while(|(a, b)| a == b).count();
        let shared =
            self.recent_prompts.iter().map(common).max().unwrap_or(0).min(*user_message_start);
        self.recent_prompts.truncate(MAX_CACHED_STATES);
        self.recent_prompts.push_front(tokens[..*user_message_start].to_vec());

        let starts = (0..*user_message_start)
            .step_by(BLOCK_TOKENS)
            .chain((*user_message_start..tokens.len()).step_by(BLOCK_TOKENS));
        let should_cache = |end| {
            end == *user_message_start
                || shared < *user_message_start && end == shared / BLOCK_TOKENS * BLOCK_TOKENS
        };
        starts
            .skip(1)
            .chain([tokens.len()])
            .map(|end| TokenBlock { end, should_cache: should_cache(end) })
            .collect()
    }

    pub(super) fn insert(&mut self, prefix: &[u32], state: &S) {
        self.states.push_front((prefix.to_vec(), state.clone()));
        let tokens = |states: &VecDeque<(Vec<u32>, S)>| {
            states.iter().map(|(prefix, _)| prefix.len()).sum::<usize>()
        };
        while self.states.len() > MAX_CACHED_STATES
            || self.states.len() > 1 && tokens(&self.states) > MAX_CACHED_TOKENS
        {
            self.states.pop_back();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads a prompt whose system message has 200 tokens, `common` of them as in every other, and
    /// returns how many were reused.
    fn read(prefixes: &mut PrefixCache<()>, common: usize, record: u32) -> usize {
        let mut tokens = vec![0; common];
        tokens.resize(230, record);
        let prompt = TokenizedPrompt { tokens, user_message_start: 200 };
        let reused = prefixes.longest_prefix(&prompt.tokens).map_or(0, |(length, ())| length);
        let blocks = prefixes.plan_blocks(&prompt);
        assert_eq!(
            blocks.iter().map(|block| block.end).collect::<Vec<_>>(),
            [64, 128, 192, 200, 230]
        );
        for block in blocks.iter().filter(|block| block.should_cache && block.end > reused) {
            prefixes.insert(&prompt.tokens[..block.end], &());
        }
        reused
    }

    #[test]
    fn a_fixed_system_message_is_read_once() {
        let mut prefixes = PrefixCache::new();
        assert_eq!([1, 2, 3].map(|record| read(&mut prefixes, 200, record)), [0, 200, 200]);
    }

    #[test]
    fn the_text_before_a_quoted_field_is_learnt_and_outlives_other_states() {
        let mut prefixes = PrefixCache::new();
        let reused: Vec<_> = (1..99).map(|record| read(&mut prefixes, 150, record)).collect();
        assert!(reused[..2] == [0, 0] && reused[2..] == [128; 96]);
        assert!(prefixes.states.len() <= MAX_CACHED_STATES);
    }
}
