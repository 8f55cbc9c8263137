//! A word of a command, as the program will receive it.

use brush_parser::ParserOptions;
use brush_parser::word::{WordPiece, WordPieceWithSource};

use super::OpaqueCommandError;

/// How much of a word is known before the command runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum WordExpansion {
    Literal,
    /// One argument, whose text is not known.
    OneArgument,
    /// Any number of arguments.
    ManyArguments,
}

#[derive(Clone, Debug)]
pub(super) struct ShellWord {
    /// Without quoting. Expansions stay as they were written.
    pub(super) text: String,
    pub(super) expansion: WordExpansion,
}

/// Those of `bash -c`. A tilde stays text.
pub(super) fn parser_options() -> ParserOptions {
    ParserOptions {
        enable_extended_globbing: false,
        tilde_expansion_at_word_start: false,
        ..ParserOptions::default()
    }
}

impl ShellWord {
    pub(super) fn parse(written: &str) -> Result<Self, OpaqueCommandError> {
        let pieces = brush_parser::word::parse(written, &parser_options())
            .map_err(|_| OpaqueCommandError::unparsable())?;
        let mut word = Self { text: String::new(), expansion: WordExpansion::Literal };
        let mut bare = String::new();
        for piece in &pieces {
            word.push_piece(written, piece, WordExpansion::ManyArguments)?;
            if let WordPiece::Text(text) = &piece.piece {
                bare.push_str(text);
            }
        }
        let has_braces = bare.contains('{') && (bare.contains(',') || bare.contains(".."));
        if has_braces || bare.contains(['*', '?']) || bare.contains('[') && word.text != "[" {
            word.expansion = WordExpansion::ManyArguments;
        } else if bare.starts_with('~') && !word.text.contains('/') {
            word.expansion = word.expansion.max(WordExpansion::OneArgument);
        }
        Ok(word)
    }

    /// `expanded` is what an expansion makes of the word at this place.
    fn push_piece(
        &mut self,
        written: &str,
        WordPieceWithSource { piece, start_index, end_index }: &WordPieceWithSource,
        expanded: WordExpansion,
    ) -> Result<(), OpaqueCommandError> {
        match piece {
            WordPiece::Text(text) | WordPiece::SingleQuotedText(text) => self.text.push_str(text),
            WordPiece::EscapeSequence(text) => self.text.extend(text.chars().skip(1)),
            WordPiece::AnsiCQuotedText(text) => {
                self.text += &unescape_ansi_c(text)
                    .ok_or_else(|| OpaqueCommandError::unsupported("a rare escape"))?;
            }
            WordPiece::DoubleQuotedSequence(pieces)
            | WordPiece::GettextDoubleQuotedSequence(pieces) => {
                pieces.iter().try_for_each(|piece| {
                    self.push_piece(written, piece, WordExpansion::OneArgument)
                })?;
            }
            WordPiece::TildeExpansion(_)
            | WordPiece::ParameterExpansion(_)
            | WordPiece::ArithmeticExpression(_) => {
                let source = written.get(*start_index..*end_index).unwrap_or("$");
                self.text.push_str(source);
                // `"$@"` is several words, in spite of its quotes.
                let shape =
                    if source.contains('@') { WordExpansion::ManyArguments } else { expanded };
                self.expansion = self.expansion.max(shape);
            }
            WordPiece::CommandSubstitution(_) | WordPiece::BackquotedCommandSubstitution(_) => {
                return Err(OpaqueCommandError::unsupported("`$(...)`"));
            }
        }
        Ok(())
    }

    /// For a word that bash may evaluate later, as it does `x='a[$(ls)]'` in `$((x))`.
    pub(super) fn check_no_substitution(&self) -> Result<(), OpaqueCommandError> {
        if ["$(", "`", "${ ", "${|"].iter().any(|start| self.text.contains(start)) {
            return Err(OpaqueCommandError::unsupported(
                "a quoted substitution where bash may still evaluate it",
            ));
        }
        Ok(())
    }

    pub(super) fn is_assignment(&self) -> bool {
        self.text.split_once('=').is_some_and(|(name, _)| !name.contains(['$', '/']))
    }
}

/// The inside of `$'...'`. `None` for a control escape or a NUL, at which bash cuts the text.
fn unescape_ansi_c(mut rest: &str) -> Option<String> {
    let mut text = String::new();
    while let Some((before, escape)) = rest.split_once('\\') {
        text.push_str(before);
        let (skipped, radix, most) = match escape.chars().next()? {
            'x' => (1, 16, 2),
            'u' => (1, 16, 4),
            'U' => (1, 16, 8),
            '0'..='3' => (0, 8, 3),
            letter => {
                let at = "abeEfnrtv\\'\"?".find(letter)?;
                text.push(b"\x07\x08\x1b\x1b\x0c\n\r\t\x0b\\'\"?"[at].into());
                rest = &escape[1..];
                continue;
            }
        };
        let digits = &escape[skipped..];
        let count = digits.chars().take(most).take_while(|c| c.is_digit(radix)).count();
        let code = u32::from_str_radix(&digits[..count], radix).ok().filter(|&code| code != 0)?;
        text.push(char::from_u32(code)?);
        rest = &digits[count..];
    }
    Some(text + rest)
}
