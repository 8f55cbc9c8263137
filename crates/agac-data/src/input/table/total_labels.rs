//! Recognises the labels that a table's row of totals has, in several languages.

/// Words for a total that could also be the name of something.
const AMBIGUOUS_TOTAL_WORDS: [&str; 12] = [
    "total", "sum", "overall", "gesamt", "summe", "somme", "suma", "soma", "totale", "totaal",
    "summa", "razem",
];

/// Labels that only a total has.
const CERTAIN_TOTAL_LABELS: [&str; 24] = [
    "totals",
    "grand total",
    "subtotal",
    "sub-total",
    "sub total",
    "gesamtsumme",
    "gesamtergebnis",
    "zwischensumme",
    "insgesamt",
    "totaux",
    "total général",
    "sous-total",
    "total general",
    "total geral",
    "итого",
    "всего",
    "合計",
    "合计",
    "总计",
    "総計",
    "小計",
    "小计",
    "합계",
    "총계",
];

const MAX_LABEL_BYTES: usize = 80;

/// How surely a row's label names a total.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TotalLabel {
    /// Only a total has this label, as with `Grand total` or `Total:`.
    Certain,
    /// The label is one word that could also be a name, such as `Total`.
    Word,
    /// The label starts or ends with such a word, as `North Total` does, but also `Total Energies`.
    Phrase,
    /// The row has no label, and starts with an empty cell.
    Absent,
}

pub(super) fn parse_total_label(text: &str) -> Option<TotalLabel> {
    if text.len() > MAX_LABEL_BYTES {
        return None;
    }
    let text = text.trim().to_lowercase();
    let bare = text.trim_matches([':', '：', '*', ' ']);
    let is_listed =
        |word: &str| AMBIGUOUS_TOTAL_WORDS.contains(&word) || CERTAIN_TOTAL_LABELS.contains(&word);
    let mut words = bare.split_whitespace().map(|word| word.trim_end_matches([':', ',']));
    if CERTAIN_TOTAL_LABELS.contains(&bare)
        || (AMBIGUOUS_TOTAL_WORDS.contains(&bare) && text.ends_with(':'))
    {
        Some(TotalLabel::Certain)
    } else if AMBIGUOUS_TOTAL_WORDS.contains(&bare) {
        Some(TotalLabel::Word)
    } else if words.next().is_some_and(is_listed) || words.next_back().is_some_and(is_listed) {
        Some(TotalLabel::Phrase)
    } else {
        None
    }
}
