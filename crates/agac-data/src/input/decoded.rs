//! An input file as a stream of UTF-8.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

pub(super) struct DecodedFile {
    pub(super) reader: BufReader<DecodeReaderBytes<BufReader<File>, Vec<u8>>>,
    pub(super) invalid_bytes: InvalidByteMode,
}

/// How undecodable bytes show in the stream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum InvalidByteMode {
    /// UTF-8 passes through untouched, so they are still invalid.
    PassedThrough,
    /// The decoder of any other encoding writes U+FFFD for them.
    Replaced,
}

impl DecodedFile {
    pub(super) fn open(path: &Path, encoding: Option<&'static Encoding>) -> io::Result<Self> {
        let mut file = BufReader::new(File::open(path)?);
        let marked = Encoding::for_bom(file.fill_buf()?).map(|(encoding, _)| encoding);
        let foreign = marked.or(encoding).filter(|&encoding| encoding != UTF_8);
        let decoder = DecodeReaderBytesBuilder::new()
            .encoding(foreign)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(file);
        Ok(Self {
            reader: BufReader::new(decoder),
            invalid_bytes: if foreign.is_some() {
                InvalidByteMode::Replaced
            } else {
                InvalidByteMode::PassedThrough
            },
        })
    }

    /// Takes up to `limit` bytes from the front.
    pub(super) fn read_prefix(&mut self, limit: usize) -> io::Result<Vec<u8>> {
        let mut head = Vec::new();
        self.reader.by_ref().take(limit as u64).read_to_end(&mut head)?;
        Ok(head)
    }
}

impl InvalidByteMode {
    /// The bytes as text, or else the offset of the first that did not decode.
    pub(super) fn validate_text(self, bytes: &[u8]) -> Result<&str, usize> {
        let text = std::str::from_utf8(bytes).map_err(|error| error.valid_up_to())?;
        let replaced =
            if self == Self::Replaced { text.find(char::REPLACEMENT_CHARACTER) } else { None };
        replaced.map_or(Ok(text), Err)
    }
}

/// Counts LF, CRLF and lone CR alike.
pub(super) fn count_line_breaks(bytes: &[u8]) -> u64 {
    let breaks = |&(at, &byte): &(usize, &u8)| {
        byte == b'\n' || (byte == b'\r' && bytes.get(at + 1) != Some(&b'\n'))
    };
    bytes.iter().enumerate().filter(breaks).count() as u64
}
