//! Escapes control characters on their way to a terminal, so that the text of records and files
//! cannot move the cursor, change the title or reorder what is shown.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

/// Matches a colour code or `\r\n`, which are kept, or else captures a control character or a
/// bidirectional override, which is to be escaped.
static CONTROL_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let control = r"[[\p{Cc}--[\n\t]]\u{202a}-\u{202e}\u{2066}-\u{2069}]";
    Regex::new(&format!(r"\x1b\[[0-9;]*m|\r\n|({control})")).expect("the pattern is valid")
});

/// Writes each control character as `\uXXXX`, so that JSON keeps its meaning.
pub(crate) fn escape_controls(text: &[u8]) -> Cow<'_, [u8]> {
    CONTROL_PATTERN.replace_all(text, |found: &Captures| {
        let control = found.get(1).map(|control| String::from_utf8_lossy(control.as_bytes()));
        match control.and_then(|control| control.chars().next()) {
            Some(control) => format!("\\u{:04x}", u32::from(control)).into_bytes(),
            None => found[0].to_vec(),
        }
    })
}

/// Whether a write to standard output failed because its pipe or terminal has been closed.
pub(crate) fn is_stdout_closed(error: &io::Error) -> bool {
    #[cfg(unix)]
    if error.raw_os_error() == Some(libc::EIO) {
        use std::os::fd::AsFd;
        use std::os::unix::fs::FileTypeExt;
        // A failing disk also gives EIO, and `is_terminal` is false for a closed terminal, so check
        // for a character device.
        let stdout = io::stdout().as_fd().try_clone_to_owned().map(std::fs::File::from);
        let metadata = stdout.and_then(|stdout| stdout.metadata());
        return metadata.is_ok_and(|metadata| metadata.file_type().is_char_device());
    }
    error.kind() == io::ErrorKind::BrokenPipe
}

/// A stream that applies [`escape_controls`] if it is a terminal. The caller flushes it.
pub(crate) struct EscapingWriter<W> {
    stream: W,
    is_terminal: bool,
    /// The start of a line, which is held back since a write may end inside a character.
    pending: Vec<u8>,
}

impl<W: Write + IsTerminal> EscapingWriter<W> {
    pub(crate) fn new(stream: W) -> Self {
        Self { is_terminal: stream.is_terminal(), stream, pending: Vec::new() }
    }
}

impl<W: Write> EscapingWriter<W> {
    fn write_pending(&mut self) -> io::Result<()> {
        let pending = std::mem::take(&mut self.pending);
        self.stream.write_all(&escape_controls(&pending)).map_err(|error| {
            // Commands then end as they do when a pipe's reader has gone.
            if is_stdout_closed(&error) { io::ErrorKind::BrokenPipe.into() } else { error }
        })
    }
}

impl<W: Write> Write for EscapingWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.is_terminal {
            return self.stream.write(bytes);
        }
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.pending.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                self.write_pending()?;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.write_pending()?;
        self.stream.flush()
    }
}
