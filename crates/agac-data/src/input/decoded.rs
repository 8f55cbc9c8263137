//! Opens a text file in any encoding as a stream of UTF-8, and finds the bytes that did not decode.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

pub(super) struct DecodedFile {
    pub(super) reader: BufReader<DecodeReaderBytes<BufReader<File>, Vec<u8>>>,
    pub(super) invalid_bytes: InvalidByteMode,
}

/// How bytes that did not decode show in the stream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum InvalidByteMode {
    /// UTF-8 passes through untouched, so invalid bytes stay invalid.
    PassedThrough,
    /// The decoder of any other encoding replaces invalid bytes with U+FFFD.
    Replaced,
}

impl DecodedFile {
    /// Opens a file. Its byte-order mark, if it has one, overrules `encoding`.
    pub(super) fn open(path: &Path, encoding: Option<&'static Encoding>) -> io::Result<Self> {
        let mut file = BufReader::new(File::open(path)?);
        let bom_encoding = Encoding::for_bom(file.fill_buf()?).map(|(encoding, _)| encoding);
        let non_utf8_encoding = bom_encoding.or(encoding).filter(|&encoding| encoding != UTF_8);
        let decoder = DecodeReaderBytesBuilder::new()
            .encoding(non_utf8_encoding)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(file);
        Ok(Self {
            reader: BufReader::new(decoder),
            invalid_bytes: if non_utf8_encoding.is_some() {
                InvalidByteMode::Replaced
            } else {
                InvalidByteMode::PassedThrough
            },
        })
    }

    /// Reads and consumes the next `limit` bytes, or fewer if the file ends.
    pub(super) fn read_prefix(&mut self, limit: usize) -> io::Result<Vec<u8>> {
        let mut prefix = Vec::new();
        self.reader.by_ref().take(limit as u64).read_to_end(&mut prefix)?;
        Ok(prefix)
    }
}

impl InvalidByteMode {
    /// Returns the bytes as text, or else the offset of the first byte that did not decode.
    pub(super) fn validate_text(self, bytes: &[u8]) -> Result<&str, usize> {
        let text = std::str::from_utf8(bytes).map_err(|error| error.valid_up_to())?;
        if self == Self::Replaced
            && let Some(offset) = text.find(char::REPLACEMENT_CHARACTER)
        {
            return Err(offset);
        }
        Ok(text)
    }
}

/// Counts each LF, CRLF and lone CR as one line break.
pub(super) fn count_line_breaks(bytes: &[u8]) -> u64 {
    let ends_line = |&(index, &byte): &(usize, &u8)| {
        byte == b'\n' || (byte == b'\r' && bytes.get(index + 1) != Some(&b'\n'))
    };
    bytes.iter().enumerate().filter(ends_line).count() as u64
}
