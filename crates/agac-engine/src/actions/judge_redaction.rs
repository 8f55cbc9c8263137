//! Keeps a judge's `context` out of the feedback that is sent to the judged model.
//!
//! A judge may see fields that the model must not, such as the expected answer, and may quote them
//! in its reason. A repair prompt that held that reason would give the answer away.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use agac_lang::checks::Verdict;
use agac_workflow::plan::{Action, FieldRef, Judge, RuleTest};
use serde_json::Value;

use super::observed_context::fields_to_object;
use super::record_view::RecordView;

/// A value of at most this many words may be the expected answer itself, so it is secret even if
/// the prompt mentions it, for example as one of several choices.
const MAX_SHORT_VALUE_WORDS: usize = 3;

/// These words occur in any English text, so they are never secret.
const STOP_WORDS: &str = "a an and any are as at be been but by can do does for from has have if in is \
    it its must no not of on only or s should so than that the their there they this to was were \
    when which will with you your";

/// The range of Japanese kana and of the common Chinese characters.
const CJK_CHARACTERS: RangeInclusive<char> = '\u{3040}'..='\u{9fff}';

/// Returns a copy of the verdicts for a repair prompt to the action's model, which was sent
/// `prompt` and gave `reply`. A judge's reason that quotes secret context is replaced by the rule's
/// own text.
pub(super) fn redact_judge_context(
    action: &Action,
    view: &RecordView,
    prompt: &str,
    reply: &str,
    verdicts: &[Verdict],
) -> Vec<Verdict> {
    let mut verdicts = verdicts.to_vec();
    let mut known_texts = vec![prompt.to_owned(), reply.to_owned(), STOP_WORDS.to_owned()];
    if action.scope.sends_context {
        for fields in view.context.0.values() {
            collect_texts(&fields_to_object(fields), &mut known_texts);
        }
    }
    for (rule, test) in action.checks.expect.iter().flat_map(|expect| &expect.rules) {
        let RuleTest::Judge(judge) = test else { continue };
        let secrets = judge_secrets(action, view, judge, &known_texts);
        for outcome in verdicts.iter_mut().flat_map(|verdict| &mut verdict.outcomes) {
            if outcome.id == rule.id && contains_secret(&outcome.detail, &secrets) {
                outcome.detail = format!("a judge found that it breaks this rule: {}", judge.rule);
            }
        }
    }
    verdicts
}

/// Returns the words and short phrases of the judge's context that the model must not be told.
/// `known_texts` are the texts that the model has seen already.
fn judge_secrets(
    action: &Action,
    view: &RecordView,
    judge: &Judge,
    known_texts: &[String],
) -> HashSet<String> {
    let known_words: HashSet<_> =
        known_texts.iter().chain([&judge.rule]).flat_map(|text| lowercase_words(text)).collect();
    let mut secrets = HashSet::new();
    for field in &judge.context {
        for text in context_texts(view, field) {
            let words = lowercase_words(&text);
            let is_hidden = action.scope.judge_only.contains(field) && !known_texts.contains(&text);
            if is_hidden && (1..=MAX_SHORT_VALUE_WORDS).contains(&words.len()) {
                secrets.insert(words.join(" "));
            }
            secrets.extend(words.into_iter().filter(|word| !known_words.contains(word)));
        }
    }
    secrets
}

/// Returns the texts in one field of a judge's context. For a wildcard, the names of the
/// namespace's fields are left out, since they are no secret.
fn context_texts(view: &RecordView, field: &FieldRef) -> Vec<String> {
    let mut texts = Vec::new();
    match view.context_for_judges().get(field).as_deref() {
        Some(Value::Object(fields)) if field.path.is_empty() => {
            for value in fields.values() {
                collect_texts(value, &mut texts);
            }
        }
        Some(value) => collect_texts(value, &mut texts),
        None => {}
    }
    texts
}

/// Adds every key and every scalar inside `value` to `texts`.
fn collect_texts(value: &Value, texts: &mut Vec<String>) {
    match value {
        Value::Null => {}
        Value::Array(items) => {
            for item in items {
                collect_texts(item, texts);
            }
        }
        Value::Object(fields) => {
            for (key, inner) in fields {
                texts.push(key.clone());
                collect_texts(inner, texts);
            }
        }
        Value::String(text) => texts.push(text.clone()),
        other => texts.push(other.to_string()),
    }
}

/// Returns the words of a text, in lower case. Chinese and Japanese have no spaces, so each of
/// their characters counts as a word.
fn lowercase_words(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    for character in text.to_lowercase().chars() {
        match character {
            _ if !character.is_alphanumeric() => spaced.push(' '),
            _ if CJK_CHARACTERS.contains(&character) => spaced.extend([' ', character, ' ']),
            _ => spaced.push(character),
        }
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

/// Whether `reason` holds one of the words or short phrases in `secrets`.
fn contains_secret(reason: &str, secrets: &HashSet<String>) -> bool {
    let words = lowercase_words(reason);
    let mut phrases = (1..=MAX_SHORT_VALUE_WORDS).flat_map(|length| words.windows(length));
    phrases.any(|phrase| secrets.contains(&phrase.join(" ")))
}
