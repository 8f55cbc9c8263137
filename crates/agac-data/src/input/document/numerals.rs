//! Writes the number of a list's item or of a note in the formats of Word and HTML, such as `iv`,
//! `b` or `Third`.

const LATIN_ALPHABET: &str = "abcdefghijklmnopqrstuvwxyz";
/// Word's lettering (`a`, `aa`, `aaa`) starts again at `a` after this many rounds of the alphabet.
const MAX_LETTER_REPEATS: usize = 30;
const MAX_PADDED_WIDTH: usize = 9;

/// Writes a number in one of Word's formats, or in digits if the format is unknown or has no form
/// for it.
pub(super) fn format_for_word(number: i64, format: &str) -> String {
    let formatted = usize::try_from(number).ok().and_then(|number| match format {
        "none" | "bullet" => Some(String::new()),
        "decimalZero" => Some(format!("{number:02}")),
        "numberInDash" => Some(format!("- {number} -")),
        "lowerRoman" => roman_numeral(number),
        "upperRoman" => roman_numeral(number).map(|text| text.to_uppercase()),
        "lowerLetter" => repeated_letter(number, LATIN_ALPHABET),
        "upperLetter" => repeated_letter(number, LATIN_ALPHABET).map(|text| text.to_uppercase()),
        "russianLower" => repeated_letter(number, "абвгдежзиклмнопрстуфхцчшщыэюя"),
        "russianUpper" => repeated_letter(number, "АБВГДЕЖЗИКЛМНОПРСТУФХЦЧШЩЫЭЮЯ"),
        "arabicAlpha" => repeated_letter(number, "أبتثجحخدذرزسشصضطظعغفقكلمنهوي"),
        "chicago" => repeated_letter(number, "*†‡§"),
        "hebrew1" => nth_letter(number, "אבגדהוזחטי"),
        "hebrew2" => nth_letter(number, "אבגדהוזחטיכלמנסעפצקרשת"),
        "ganada" => nth_letter(number, "가나다라마바사아자차카타파하"),
        "aiueo" | "aiueoFullWidth" => {
            nth_letter(number, "アイウエオカキクケコサシスセソタチツテト")
        }
        "iroha" | "irohaFullWidth" => {
            nth_letter(number, "イロハニホヘトチリヌルヲワカヨタレソツネ")
        }
        "ideographTraditional" => nth_letter(number, "甲乙丙丁戊己庚辛壬癸"),
        "decimalEnclosedCircle" | "decimalEnclosedCircleChinese" => {
            nth_letter(number, "①②③④⑤⑥⑦⑧⑨⑩⑪⑫⑬⑭⑮⑯⑰⑱⑲⑳")
        }
        "chineseCounting"
        | "chineseCountingThousand"
        | "japaneseCounting"
        | "taiwaneseCounting"
        | "taiwaneseCountingThousand" => chinese_numeral(number),
        "ordinal" => Some(format!("{number}{}", ordinal_ending(number))),
        "cardinalText" => english_cardinal(number).map(|words| capitalize(&words)),
        "ordinalText" => english_ordinal(number).map(|words| capitalize(&words)),

        _ if format.starts_with('0') => zero_padded(number, format),
        _ => None,
    });
    formatted.unwrap_or_else(|| number.to_string())
}

/// Writes a number as the `type` of an HTML list asks.
pub(super) fn format_for_html(number: i64, format: char) -> String {
    let formatted = usize::try_from(number).ok().and_then(|number| match format {
        'a' | 'A' => column_letters(number),
        'i' | 'I' => roman_numeral(number),
        _ => None,
    });
    let formatted = formatted.unwrap_or_else(|| number.to_string());
    if format.is_ascii_uppercase() { formatted.to_uppercase() } else { formatted }
}

/// Writes a number in a custom format. Word gives such a format as its first few numbers, as in
/// `001, 002, 003, ...`.
fn zero_padded(number: usize, format: &str) -> Option<String> {
    let width = format.find("1,")? + 1;
    (width <= MAX_PADDED_WIDTH).then(|| format!("{number:0width$}"))
}

fn roman_numeral(mut number: usize) -> Option<String> {
    const VALUES: [usize; 13] = [1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1];
    const LETTERS: &str = "m cm d cd c xc l xl x ix v iv i";
    if !(1..4000).contains(&number) {
        return None;
    }
    let mut text = String::new();
    for (value, letters) in VALUES.into_iter().zip(LETTERS.split(' ')) {
        text.push_str(&letters.repeat(number / value));
        number %= value;
    }
    Some(text)
}

/// Returns a letter of the alphabet, counting from 1.
fn nth_letter(number: usize, alphabet: &str) -> Option<String> {
    alphabet.chars().nth(number.checked_sub(1)?).map(String::from)
}

/// Writes a number as letters in Word's sequence: `a` to `z`, then `aa`, `bb` and so on.
fn repeated_letter(number: usize, alphabet: &str) -> Option<String> {
    let index = number.checked_sub(1)?;
    let length = alphabet.chars().count();
    let letter = nth_letter(index % length + 1, alphabet)?;
    Some(letter.repeat(index / length % MAX_LETTER_REPEATS + 1))
}

/// Writes a number as letters like a spreadsheet's columns: `a` to `z`, then `aa`, `ab` and so on.
fn column_letters(number: usize) -> Option<String> {
    let index = number.checked_sub(1)?;
    let prefix = column_letters(index / 26).unwrap_or_default();
    Some(prefix + &nth_letter(index % 26 + 1, LATIN_ALPHABET)?)
}

fn chinese_numeral(number: usize) -> Option<String> {
    let digit = |digit| nth_letter(digit, "一二三四五六七八九").unwrap_or_default();
    match number {
        1..10 => Some(digit(number)),
        10..20 => Some(format!("十{}", digit(number % 10))),
        20..100 => Some(format!("{}十{}", digit(number / 10), digit(number % 10))),
        _ => None,
    }
}

fn ordinal_ending(number: usize) -> &'static str {
    match (number % 100, number % 10) {
        (11..=13, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    }
}

fn english_cardinal(number: usize) -> Option<String> {
    const UNITS: &str = "zero one two three four five six seven eight nine ten eleven twelve \
                         thirteen fourteen fifteen sixteen seventeen eighteen nineteen";
    const TENS: &str = "twenty thirty forty fifty sixty seventy eighty ninety";
    if number < 20 {
        return UNITS.split(' ').nth(number).map(String::from);
    }
    let tens = TENS.split(' ').nth(number / 10 - 2)?;
    match number % 10 {
        0 => Some(tens.to_owned()),
        units => Some(format!("{tens}-{}", english_cardinal(units)?)),
    }
}

fn english_ordinal(number: usize) -> Option<String> {
    const ENDINGS: [(&str, &str); 8] = [
        ("one", "first"),
        ("two", "second"),
        ("three", "third"),
        ("five", "fifth"),
        ("eight", "eighth"),
        ("nine", "ninth"),
        ("twelve", "twelfth"),
        ("y", "ieth"),
    ];
    let words = english_cardinal(number)?;
    for (cardinal, ordinal) in ENDINGS {
        if let Some(prefix) = words.strip_suffix(cardinal) {
            return Some(format!("{prefix}{ordinal}"));
        }
    }
    Some(words + "th")
}

fn capitalize(ascii: &str) -> String {
    let (first, rest) = ascii.split_at(1);
    first.to_ascii_uppercase() + rest
}
