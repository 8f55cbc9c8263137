//! Parses one word of a shell command into the text that the program will receive, and notes how
//! much of that is known before the command runs. The bash policy matches its deny rules against
//! this text.

use brush_parser::ParserOptions;
use brush_parser::word::{WordPiece, WordPieceWithSource};

use super::error::OpaqueCommandError;

/// How much of a word is known before the command runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum WordExpansion {
    /// The word is one argument, whose text is known.
    Literal,
    /// The word is one argument whose text is not known, as `"$x"` is.
    OneArgument,
    /// The word may become any number of arguments, as `$x` and `*` may.
    ManyArguments,
}

#[derive(Clone, Debug)]
pub(super) struct ShellWord {
    /// The word without its quoting. Expansions stay as they were written.
    pub(super) text: String,
    pub(super) expansion: WordExpansion,
}

/// Returns the options that make the parser read as `bash -c` does. A leading tilde is kept as
/// text.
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
        let mut unquoted_text = String::new();
        for piece in &pieces {
            word.push_piece(written, piece, WordExpansion::ManyArguments)?;
            if let WordPiece::Text(text) = &piece.piece {
                unquoted_text.push_str(text);
            }
        }
        let has_brace_expansion = unquoted_text.contains('{')
            && (unquoted_text.contains(',') || unquoted_text.contains(".."));
        let has_glob =
            unquoted_text.contains(['*', '?']) || unquoted_text.contains('[') && word.text != "[";
        if has_brace_expansion || has_glob {
            word.expansion = WordExpansion::ManyArguments;
        } else if unquoted_text.starts_with('~') && !word.text.contains('/') {
            word.expansion = word.expansion.max(WordExpansion::OneArgument);
        }
        Ok(word)
    }

    /// Appends one piece of the word `written`. `variable_expansion` is how an expansion such as
    /// `$x` affects the word, which depends on whether the piece is inside double quotes.
    fn push_piece(
        &mut self,
        written: &str,
        WordPieceWithSource { piece, start_index, end_index }: &WordPieceWithSource,
        variable_expansion: WordExpansion,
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
                for piece in pieces {
                    self.push_piece(written, piece, WordExpansion::OneArgument)?;
                }
            }
            WordPiece::TildeExpansion(_)
            | WordPiece::ParameterExpansion(_)
            | WordPiece::ArithmeticExpression(_) => {
                let source = written.get(*start_index..*end_index).unwrap_or("$");
                self.text.push_str(source);
                // `"$@"` is several words, in spite of its quotes.
                let expansion = if source.contains('@') {
                    WordExpansion::ManyArguments
                } else {
                    variable_expansion
                };
                self.expansion = self.expansion.max(expansion);
            }
            WordPiece::CommandSubstitution(_) | WordPiece::BackquotedCommandSubstitution(_) => {
                return Err(OpaqueCommandError::unsupported("`$(...)`"));
            }
        }
        Ok(())
    }

    /// Fails if the text contains a command substitution, even a quoted one. Call it for a word
    /// that bash may evaluate later, as it does `x='a[$(ls)]'` in `$((x))`.
    pub(super) fn check_no_substitution(&self) -> Result<(), OpaqueCommandError> {
        if ["$(", "`", "${ ", "${|"].iter().any(|start| self.text.contains(start)) {
            return Err(OpaqueCommandError::unsupported(
                "a quoted substitution where bash may still evaluate it",
            ));
        }
        Ok(())
    }

    /// Returns whether the word has the form `NAME=value`.
    pub(super) fn is_assignment(&self) -> bool {
        self.text.split_once('=').is_some_and(|(name, _)| !name.contains(['$', '/']))
    }
}

/// Decodes the inside of `$'...'`. Returns `None` for a rare escape such as `\cA`, and for a NUL,
/// at which bash truncates the text.
fn unescape_ansi_c(mut rest: &str) -> Option<String> {
    let mut text = String::new();
    while let Some((before, escape)) = rest.split_once('\\') {
        text.push_str(before);
        let (prefix_length, radix, max_digits) = match escape.chars().next()? {
            'x' => (1, 16, 2),
            'u' => (1, 16, 4),
            'U' => (1, 16, 8),
            '0'..='3' => (0, 8, 3),
            letter => {
                // The two strings list the escape letters and their characters in the same order.
                let index = "abeEfnrtv\\'\"?".find(letter)?;
                text.push(b"\x07\x08\x1b\x1b\x0c\n\r\t\x0b\\'\"?"[index].into());
                rest = &escape[1..];
                continue;
            }
        };
        let digits = &escape[prefix_length..];
        let digit_count = digits.chars().take(max_digits).take_while(|c| c.is_digit(radix)).count();
        let code =
            u32::from_str_radix(&digits[..digit_count], radix).ok().filter(|&code| code != 0)?;
        text.push(char::from_u32(code)?);
        rest = &digits[digit_count..];
    }
    Some(text + rest)
}
