//! Keeps a judge's `context` out of the reasons that a repair shows to the judged model.

use std::collections::HashSet;

use serde_json::Value;

use super::RecordView;
use super::context::fields_to_object;
use agac_lang::checks::Verdict;
use agac_workflow::plan::{Action, FieldRef, RuleTest};

/// A value of at most this many words may be the answer itself, even if the prompt offers it.
const MAX_SHORT_VALUE_WORDS: usize = 3;

/// Words that any two English texts share.
const STOP_WORDS: &str = "a an and any are as at be been but by can do does for from has have if in is \
    it its must no not of on only or s should so than that the their there they this to was were \
    when which will with you your";

/// The verdicts as a repair may show them to the action's model, which was sent `prompt` and gave
/// `reply`. Where a judge's reason gives away its context, the rule's own text stands in for it.
pub(super) fn redact_judge_context(
    action: &Action,
    view: &RecordView,
    prompt: &str,
    reply: &str,
    verdicts: &[Verdict],
) -> Vec<Verdict> {
    let mut verdicts = verdicts.to_vec();
    let mut sent = vec![prompt.to_owned(), reply.to_owned(), STOP_WORDS.to_owned()];
    for fields in view.context.0.values().filter(|_| action.scope.sends_context) {
        collect_texts(&fields_to_object(fields), &mut sent);
    }
    for (rule, test) in action.checks.expect.iter().flat_map(|expect| &expect.rules) {
        let RuleTest::Judge(judge) = test else { continue };
        let seen: HashSet<_> =
            sent.iter().chain([&judge.rule]).flat_map(|text| lowercase_words(text)).collect();
        let mut secrets = HashSet::new();
        for field in &judge.context {
            for text in context_texts(view, field) {
                let words = lowercase_words(&text);
                let is_hidden = action.scope.judge_only.contains(field) && !sent.contains(&text);
                if is_hidden && (1..=MAX_SHORT_VALUE_WORDS).contains(&words.len()) {
                    secrets.insert(words.join(" "));
                }
                secrets.extend(words.into_iter().filter(|word| !seen.contains(word)));
            }
        }
        let rulings = verdicts.iter_mut().flat_map(|verdict| &mut verdict.outcomes);
        for ruling in rulings.filter(|ruling| ruling.id == rule.id) {
            if contains_secret(&ruling.detail, &secrets) {
                ruling.detail = format!("a judge found that it breaks this rule: {}", judge.rule);
            }
        }
    }
    verdicts
}

/// The texts in one field of a judge's context. The names of a record's own fields are no secret.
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

/// Adds every key and every plain value.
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

/// The words of a text, in lower case. Chinese and Japanese have no spaces, so each of their
/// characters counts as a word.
fn lowercase_words(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    for c in text.to_lowercase().chars() {
        match c {
            _ if !c.is_alphanumeric() => spaced.push(' '),
            '\u{3040}'..='\u{9fff}' => spaced.extend([' ', c, ' ']),
            _ => spaced.push(c),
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
