//! Limits the size of what a project's function returns. The limit is checked as the worker's line
//! of JSON arrives and before that is parsed, so that a huge result cannot fill the memory.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use agac_store::record::RecordFailure;
use serde::Serialize;
use tokio::io::{AsyncRead, ReadBuf};

use crate::output::format::number;

/// SQLite stores no value of more than a billion bytes.
const MAX_STORED_BYTES: u64 = 900 << 20;
/// The limit for a whole file is this, plus [`ARGUMENT_GROWTH_FACTOR`] times its arguments' size.
const FILE_BASE_LIMIT: ResultSize = ResultSize { bytes: 256 << 20, values: 10_000_000 };
const ARGUMENT_GROWTH_FACTOR: u64 = 2;

/// The size of a JSON text, or a limit on it. Values are counted as well as bytes, because a parsed
/// `0,` takes fifty times the room of its text.
#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct ResultSize {
    bytes: u64,
    values: u64,
}

impl ResultSize {
    /// The limit on a result for one record.
    pub(super) const RECORD_LIMIT: Self = Self { bytes: 64 << 20, values: 2_000_000 };

    /// The limit on a result for a whole file or run, which grows with the JSON of the arguments.
    pub(super) fn file_limit(arguments: &[u8]) -> Self {
        let mut meter = JsonSizeMeter::default();
        for &byte in arguments {
            meter.add_byte(byte);
        }
        let bytes = FILE_BASE_LIMIT.bytes + ARGUMENT_GROWTH_FACTOR * meter.size.bytes;
        let values = FILE_BASE_LIMIT.values + ARGUMENT_GROWTH_FACTOR * meter.size.values;
        Self { bytes: bytes.min(MAX_STORED_BYTES), values }
    }

    /// Builds the failure of a call that has exceeded this limit.
    pub(super) fn exceeded_failure(self, function_name: &str) -> RecordFailure {
        let limit = format!("{} MiB of JSON, or {} values", self.bytes >> 20, number(self.values));
        RecordFailure::new(format!("`{function_name}` returned too large a result"))
            .detail(format!("the limit is {limit}"))
            .hint("have it write large results to files, and return their names")
    }
}

/// Measures JSON without parsing it.
#[derive(Default)]
struct JsonSizeMeter {
    size: ResultSize,
    is_in_string: bool,
    is_escaped: bool,
}

impl JsonSizeMeter {
    fn add_byte(&mut self, byte: u8) {
        self.size.bytes += 1;
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'\\' => self.is_escaped = self.is_in_string,
            b'"' => self.is_in_string = !self.is_in_string,
            // One of these comes before each value in a list or an object.
            b',' | b'[' | b'{' if !self.is_in_string => self.size.values += 1,
            _ => {}
        }
    }
}

/// A stream of JSON lines that fails at the first line past its limit.
pub(super) struct SizeLimitedLines<R> {
    stream: R,
    pub(super) limit: ResultSize,
    line_meter: JsonSizeMeter,
    /// Whether a line has exceeded the limit. Every read fails from then on.
    pub(super) is_exceeded: bool,
}

impl<R> SizeLimitedLines<R> {
    pub(super) fn new(stream: R) -> Self {
        Self {
            stream,
            limit: ResultSize::RECORD_LIMIT,
            line_meter: JsonSizeMeter::default(),
            is_exceeded: false,
        }
    }

    /// Counts these bytes, and returns whether their lines are within the limit.
    fn count_within_limit(&mut self, bytes: &[u8]) -> bool {
        for &byte in bytes {
            if byte == b'\n' {
                self.line_meter = JsonSizeMeter::default();
                continue;
            }
            self.line_meter.add_byte(byte);
            let size = self.line_meter.size;
            if size.bytes > self.limit.bytes || size.values > self.limit.values {
                return false;
            }
        }
        true
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for SizeLimitedLines<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.is_exceeded {
            let before = buffer.filled().len();
            ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
            if self.count_within_limit(&buffer.filled()[before..]) {
                return Poll::Ready(Ok(()));
            }
            buffer.set_filled(before);
            self.is_exceeded = true;
        }
        Poll::Ready(Err(io::Error::other("a message is too large")))
    }
}
