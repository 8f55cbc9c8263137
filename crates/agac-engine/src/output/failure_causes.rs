//! Groups failed records by cause. Two causes are the same if they differ only in numbers and ids,
//! such as the token count or the request's id that a vendor puts in each error.

use std::cmp::Reverse;
use std::sync::{Arc, LazyLock};

use agac_base::digest::{Digest, DigestBuilder};
use agac_store::record::{ActionInput, RecordFailure};
use indexmap::IndexMap;
use regex::{Match, Regex};
use uuid::Uuid;

/// The most causes that are counted separately for one action.
const MAX_CAUSES: usize = 1_000;
/// What a group's cause shows in place of a number or an id that differs among its records.
const VARYING_MARK: &str = "…";
/// A name between backticks is taken for an id if it has this many digits.
const MIN_ID_DIGITS: usize = 4;
/// A word without a digit is taken for an id only if it has this many letters.
const MIN_ID_LETTERS: usize = 12;

/// Matches a word, a number with its separators, a time or an id.
static WORD_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?:[.,:][0-9]|[A-Za-z0-9_-])+").expect("the pattern is valid"));

/// The failed records of one action, by cause, in the order in which the causes were first seen.
#[derive(Default)]
pub struct FailureCauses(IndexMap<Digest, FailureGroup>);

/// The records that failed for one cause. `guid` and `file` are those of the first.
pub struct FailureGroup {
    /// This is the same for the same cause, in any run.
    pub id: Digest,
    pub count: u64,
    pub first_failure: RecordFailure,
    pub guid: Uuid,
    pub file: Arc<str>,
    /// For each number or id in the cause, whether some record has another.
    is_varying: Vec<bool>,
}

impl FailureCauses {
    pub(super) fn add(&mut self, failure: &RecordFailure, input: &ActionInput) {
        let id = cause_id(&failure.cause);
        if let Some(group) = self.0.get_mut(&id) {
            group.add(&failure.cause);
        } else if self.0.len() < MAX_CAUSES {
            let group = FailureGroup {
                id,
                count: 1,
                first_failure: failure.clone(),
                guid: input.identity.guid,
                file: input.row.file.clone(),
                is_varying: variable_words(&failure.cause).map(|_| false).collect(),
            };
            self.0.insert(id, group);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &FailureGroup> {
        self.0.values()
    }

    /// Returns at most `limit` groups, the largest first.
    pub fn most_common(&self, limit: usize) -> Vec<&FailureGroup> {
        let mut groups: Vec<_> = self.iter().collect();
        groups.sort_by_key(|group| Reverse(group.count));
        groups.truncate(limit);
        groups
    }

    /// Returns the position of a failure's group in [`Self::iter`].
    pub fn position_of(&self, failure: &RecordFailure) -> Option<usize> {
        self.0.get_index_of(&cause_id(&failure.cause))
    }
}

impl FailureGroup {
    fn add(&mut self, cause: &str) {
        self.count += 1;
        if cause == self.first_failure.cause {
            return;
        }
        let pairs = variable_words(&self.first_failure.cause).zip(variable_words(cause));
        for (is_varying, (first, other)) in self.is_varying.iter_mut().zip(pairs) {
            *is_varying |= first.as_str() != other.as_str();
        }
    }

    /// Returns the cause, with a mark in place of each number or id that varies.
    pub fn cause(&self) -> String {
        let first = &self.first_failure.cause;
        let mut cause = String::new();
        let mut copied = 0;
        for (word, &is_varying) in variable_words(first).zip(&self.is_varying) {
            if is_varying {
                cause += &first[copied..word.start()];
                cause += VARYING_MARK;
                copied = word.end();
            }
        }
        cause + &first[copied..]
    }

    /// Returns what is particular to the first record, with its whole cause if that varies.
    pub fn first_detail(&self) -> Option<String> {
        if self.is_varying.contains(&true) {
            return Some(self.first_failure.reason());
        }
        self.first_failure.detail.clone()
    }
}

/// Returns a digest of the text around the numbers and ids.
fn cause_id(cause: &str) -> Digest {
    let mut digest = DigestBuilder::new();
    let mut start = 0;
    for word in variable_words(cause) {
        digest.add_part(&cause[start..word.start()]);
        start = word.end();
    }
    digest.add_part(&cause[start..]).finish()
}

/// Finds the numbers and ids in a cause.
fn variable_words(cause: &str) -> impl Iterator<Item = Match<'_>> {
    let mut is_quoted = false;
    let mut previous_end = 0;
    WORD_PATTERN.find_iter(cause).filter(move |word| {
        is_quoted ^= cause[previous_end..word.start()].matches('`').count() % 2 == 1;
        previous_end = word.end();
        let before = &cause[..word.start()];
        !names_the_cause(before, word.as_str()) && is_variable(word.as_str(), is_quoted)
    })
}

/// Whether a number tells one cause from another: an HTTP status, or a line of a tool's code.
fn names_the_cause(before: &str, word: &str) -> bool {
    let is_line_of_code = before.ends_with('.')
        && word
            .split_once(':')
            .is_some_and(|(extension, _)| ["py", "ts", "mts", "js", "mjs"].contains(&extension));
    before == "HTTP " || is_line_of_code
}

/// Whether a word is a number or an id. A word between backticks needs more than one digit, since
/// it is usually the name of a field, a rule or a function.
fn is_variable(word: &str, is_quoted: bool) -> bool {
    let digits = word.bytes().filter(u8::is_ascii_digit).count();
    let has_id_digits = if is_quoted {
        digits >= MIN_ID_DIGITS || word.starts_with(|c: char| c.is_ascii_digit())
    } else {
        digits > 0
    };
    has_id_digits || word.split(['_', '-']).any(is_random_word)
}

/// Whether a long word mixes cases more than `CamelCase` does.
fn is_random_word(word: &str) -> bool {
    let upper = word.bytes().filter(u8::is_ascii_uppercase).count();
    word.len() >= MIN_ID_LETTERS && upper * 4 > word.len() && upper < word.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grouped(causes: &[&str]) -> Vec<(String, u64)> {
        let mut groups = FailureCauses::default();
        for cause in causes {
            groups.add(&RecordFailure::new(*cause), &ActionInput::for_run_level());
        }
        groups.iter().map(|group| (group.cause(), group.count)).collect()
    }

    #[test]
    fn causes_that_differ_in_numbers_and_ids_are_one() {
        for (first, second, cause) in [
            (
                "HTTP 400: the limit is 8192 tokens, and you sent 9001.",
                "HTTP 400: the limit is 8192 tokens, and you sent 12,500.",
                "HTTP 400: the limit is 8192 tokens, and you sent ….",
            ),
            ("wait 1.5s (req_9fA2)", "wait 20ms (req_QwErTyUiOpAsDf)", "wait … (…)"),
            ("no `3f2a-77` in T-7", "no `a1b2c3d4` in T-1234", "no `…` in …"),
            ("at 2026-01-31T09:30:00Z: -4", "at 2026-02-01T10:00:07Z: 12", "at …: …"),
        ] {
            assert_eq!(grouped(&[first, second, first]), [(cause.to_owned(), 3)]);
        }
    }

    #[test]
    fn a_status_a_name_or_a_line_of_code_tells_causes_apart() {
        for pair in [
            ["HTTP 500: try again", "HTTP 503: try again"],
            ["the reply fails `rule_1`", "the reply fails `rule_2`"],
            ["`f` raised KeyError at tools/f.py:3", "`f` raised KeyError at tools/f.py:9"],
            ["`f` raised ConnectionResetError", "`f` raised ConnectionAbortedError"],
        ] {
            assert_eq!(grouped(&pair), pair.map(|cause| (cause.to_owned(), 1)));
        }
    }
}
