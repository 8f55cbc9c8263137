//! Measures the unpacked size of a PDF's compressed streams, and refuses a file that exceeds the
//! limit. The hayro crate itself unpacks them with no limit, so a small file could exhaust memory.

use std::io::{ErrorKind, Read};
use std::sync::LazyLock;

use flate2::read::{DeflateDecoder, ZlibDecoder};
use hayro_syntax::object::{Dict, Name, Object, Stream};
use hayro_syntax::reader::{Reader, ReaderContext, ReaderExt};
use hayro_syntax::{Filter, Pdf};
use regex::bytes::Regex;

use crate::input::InputReadError;
use crate::input::decompression::DecompressionLimit;

/// Two bytes of the run-length filter stand for at most 128.
const MAX_RUN_LENGTH_RATIO: u64 = 64;

/// How much more of a file may be unpacked.
pub(super) struct UnpackBudget {
    remaining_bytes: u64,
}

/// The content of a stream, as far as it could be unpacked.
pub(super) struct UnpackedStream {
    pub(super) bytes: Vec<u8>,
    pub(super) is_damaged: bool,
}

impl UnpackBudget {
    pub(super) fn for_file(size: usize) -> Self {
        Self { remaining_bytes: DecompressionLimit::DEFLATED.max_unpacked_bytes(size as u64) }
    }

    pub(super) fn consume(&mut self, bytes: u64) -> Result<(), InputReadError> {
        self.remaining_bytes = self
            .remaining_bytes
            .checked_sub(bytes)
            .ok_or_else(|| DecompressionLimit::DEFLATED.exceeded_error())?;
        Ok(())
    }

    /// Unpacks a stream, and stops soon after the budget is spent. Predictors are not undone,
    /// since they never add to the size.
    pub(super) fn unpack(&mut self, stream: &Stream<'_>) -> Result<UnpackedStream, InputReadError> {
        let filters = stream.filters();
        // hayro silently ignores a filter that it does not know.
        let is_damaged = filters.is_empty() && stream.dict().get::<Name<'_>>("Filter").is_some();
        let mut unpacked = UnpackedStream { bytes: stream.raw_data().into_owned(), is_damaged };
        for filter in filters {
            let packed = &unpacked.bytes;
            let step = match filter {
                Filter::Crypt => continue,
                Filter::FlateDecode => inflate(packed, self.remaining_bytes),
                Filter::LzwDecode => {
                    expand_lzw(packed, self.remaining_bytes, has_early_change(stream))
                }
                Filter::Ascii85Decode => apply_filter("A85", packed),
                Filter::AsciiHexDecode => apply_filter("AHx", packed),

                Filter::RunLengthDecode
                    if packed.len() as u64 * MAX_RUN_LENGTH_RATIO > self.remaining_bytes =>
                {
                    return Err(DecompressionLimit::DEFLATED.exceeded_error());
                }
                Filter::RunLengthDecode => apply_filter("RL", packed),
                // hayro unpacks the filters for images only when an image is painted.
                _ => UnpackedStream { bytes: Vec::new(), is_damaged: true },
            };
            unpacked =
                UnpackedStream { is_damaged: unpacked.is_damaged || step.is_damaged, ..step };
            if unpacked.bytes.len() as u64 > self.remaining_bytes {
                break;
            }
        }
        self.consume(unpacked.bytes.len() as u64)?;
        Ok(unpacked)
    }
}

/// Checks the streams that hayro unpacks while it opens a file, which hold objects or their
/// offsets.
pub(super) fn check_structural_streams(file: &[u8]) -> Result<(), InputReadError> {
    static DICTIONARY_OBJECT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)[\d\s]obj\s*<<").expect("the pattern is valid"));
    let mut budget = UnpackBudget::for_file(file.len());
    let mut starts =
        DICTIONARY_OBJECT.find_iter(file).map(|found| found.end() - "<<".len()).peekable();
    while let Some(start) = starts.next() {
        let object = &file[start..starts.peek().copied().unwrap_or(file.len())];
        let Some(stream) = parse_stream(object) else { continue };
        // A stream of objects has the key `First`, and a cross-reference stream has `W`.
        if stream.dict().contains_key("First") || stream.dict().contains_key("W") {
            budget.unpack(&stream)?;
        }
    }
    Ok(())
}

/// Checks all streams but images and attached files, which are never unpacked.
pub(super) fn check_all_streams(pdf: &Pdf) -> Result<(), InputReadError> {
    let mut budget = UnpackBudget::for_file(pdf.data().as_ref().len());
    for stream in pdf.objects().into_iter().filter_map(Object::into_stream) {
        let dictionary = stream.dict();
        if !has_name(dictionary, "Subtype", "Image")
            && !has_name(dictionary, "Type", "EmbeddedFile")
        {
            budget.unpack(&stream)?;
        }
    }
    Ok(())
}

/// Whether the dictionary's entry `key` is the PDF name `name`.
pub(super) fn has_name(dictionary: &Dict<'_>, key: &str, name: &str) -> bool {
    dictionary.get::<Name<'_>>(key).is_some_and(|value| value.as_str() == name)
}

fn parse_stream(object: &[u8]) -> Option<Stream<'_>> {
    Reader::new(object).read_indirect(&ReaderContext::dummy())
}

/// Decodes one filter with hayro. hayro decodes only whole streams, so the bytes are wrapped in
/// one.
fn apply_filter(name: &str, packed: &[u8]) -> UnpackedStream {
    let head = format!("<< /Filter /{name} /Length {} >>\nstream\n", packed.len());
    let object = [head.as_bytes(), packed, b"\nendstream"].concat();
    let bytes = parse_stream(&object).and_then(|stream| Some(stream.decoded().ok()?.into_owned()));
    UnpackedStream { is_damaged: bytes.is_none(), bytes: bytes.unwrap_or_default() }
}

/// Undoes the Flate filter. Some programs leave out zlib's header or its checksum, which does not
/// count as damage. A wrong checksum does.
fn inflate(packed: &[u8], limit: u64) -> UnpackedStream {
    let mut bytes = Vec::new();
    let deflated = match packed {
        [] => return UnpackedStream { bytes, is_damaged: false },
        [method, flags, rest @ ..] if is_zlib_header(*method, *flags) => {
            match ZlibDecoder::new(packed).take(limit + 1).read_to_end(&mut bytes) {
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => rest,
                result => return UnpackedStream { bytes, is_damaged: result.is_err() },
            }
        }
        _ => packed,
    };
    bytes.clear();
    let result = DeflateDecoder::new(deflated).take(limit + 1).read_to_end(&mut bytes);
    UnpackedStream { bytes, is_damaged: result.is_err() }
}

fn is_zlib_header(method: u8, flags: u8) -> bool {
    method & 0x0f == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31)
}

fn has_early_change(stream: &Stream<'_>) -> bool {
    let parameters = stream.dict().get::<Dict<'_>>("DecodeParms");
    parameters.and_then(|parameters| parameters.get::<u8>("EarlyChange")) != Some(0)
}

fn expand_lzw(mut packed: &[u8], limit: u64, has_early_change: bool) -> UnpackedStream {
    use weezl::decode::Decoder;
    use weezl::{BitOrder, LzwStatus};

    let mut decoder = if has_early_change {
        Decoder::with_tiff_size_switch(BitOrder::Msb, 8)
    } else {
        Decoder::new(BitOrder::Msb, 8)
    };
    let mut bytes = Vec::new();
    let mut buffer = [0; 8192];
    loop {
        let step = decoder.decode_bytes(packed, &mut buffer);
        packed = &packed[step.consumed_in..];
        bytes.extend_from_slice(&buffer[..step.consumed_out]);
        if !matches!(step.status, Ok(LzwStatus::Ok)) || bytes.len() as u64 > limit {
            return UnpackedStream { bytes, is_damaged: step.status.is_err() };
        }
    }
}
