//! Tells a pasted key from the name of the variable that holds one.

use std::ops::Range;

/// The name in `NAME`, `$NAME` or `${NAME}`, unless it looks like a key.
pub fn variable_name(written: &str) -> Option<&str> {
    let written = written.trim();
    let braced = written.strip_prefix("${").and_then(|name| name.strip_suffix('}'));
    let name = braced.or(written.strip_prefix('$')).unwrap_or(written);
    let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    // Some vendors' keys are cut into short words by underscores that fall at random.
    let kinds = [char::is_ascii_lowercase, char::is_ascii_uppercase, char::is_ascii_digit];
    let is_jumble = name.len() >= 32 && kinds.iter().all(|kind| name.chars().any(|c| kind(&c)));
    let looks_random = is_jumble || name.split('_').any(|word| word.len() > 24);
    (is_name && !name.is_empty() && !looks_random).then_some(name)
}

/// Where `text` gives `api_key`, however that is spelt, something other than a variable's name.
pub fn find_literal_keys(text: &str) -> Vec<Range<usize>> {
    let lower = text.to_ascii_lowercase();
    let value = |(at, _): (usize, &str)| {
        let rest = lower[at + 3..].trim_start_matches(['_', '-', ' ']).strip_prefix("key")?;
        let rest = rest.trim_start_matches(|c: char| c.is_ascii_alphabetic() || "_\"'".contains(c));
        let rest = rest.trim_start_matches(|c| " \t:=\"'[{$|>".contains(c));
        let start = text.len() - rest.len();
        let is_end = |c: char| c.is_whitespace() || ",\"'[]{}".contains(c);
        let range = start..start + rest.find(is_end).unwrap_or(rest.len());
        (!range.is_empty() && variable_name(&text[range.clone()]).is_none()).then_some(range)
    };
    lower.match_indices("api").filter_map(value).collect()
}

/// Whether the name of a header or a variable suggests that it holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    ["auth", "key", "token", "secret", "password", "cookie"].iter().any(|word| name.contains(word))
}

/// Whether a value is too long and too random to be a placeholder.
pub fn looks_like_secret(value: &str) -> bool {
    let mut words = value.split(|c: char| !c.is_ascii_alphanumeric());
    let is_mixed = |word: &str| {
        word.contains(|c: char| c.is_ascii_digit()) && word.contains(char::is_alphabetic)
    };
    value.len() >= 20 && words.any(|word| word.len() >= 12 && is_mixed(word))
}
