//! What a tool call produced, and how that is shown to the client.

use std::io::{self, Read, Seek, SeekFrom};

use rmcp::model::{CallToolResult, ContentBlock};

/// The most bytes of data that a result holds.
pub(super) const MAX_DATA_BYTES: usize = 100_000;
/// The most bytes of messages that a result holds: half from their start, and half from their end.
const MAX_MESSAGE_BYTES: usize = 16_000;

/// The outcome of a query or a run, expressed as the exit code and output of the equivalent
/// command.
pub(super) struct ToolOutcome {
    /// The exit code, unless a signal ended the process.
    pub(super) exit_code: Option<i32>,
    /// What the command writes to standard output.
    pub(super) data: String,
    /// What the command writes to standard error.
    pub(super) messages: String,
    /// Why the call was stopped early, if it was.
    pub(super) stop_reason: Option<String>,
}

impl ToolOutcome {
    /// The result has up to two blocks: the data, and then the messages with how the call ended.
    pub(super) fn into_result(self) -> CallToolResult {
        let ending = match (&self.stop_reason, self.exit_code) {
            (Some(reason), _) => format!("{reason} What it had finished is stored."),
            (None, Some(0)) if !self.data.is_empty() => String::new(),
            (None, Some(3)) => "Exit code 3: some records failed.".into(),
            (None, Some(4)) => "Exit code 4: paused, or waiting for a batch or a review.".into(),
            (None, Some(5)) => "Exit code 5: out of quota or budget.".into(),
            (None, Some(code)) => format!("Exit code {code}."),
            (None, None) => "A signal ended the command.".into(),
        };
        let messages = format!("{}\n{ending}", self.messages.trim_end()).trim().to_owned();
        let texts = [self.data, messages].into_iter().filter(|text| !text.is_empty());
        let content = texts.map(ContentBlock::text).collect();
        match (self.stop_reason, self.exit_code) {
            (None, Some(0 | 3 | 4)) => CallToolResult::success(content),
            _ => CallToolResult::error(content),
        }
    }
}

/// Cuts data that is too long, at the end of a line if one is near, and says so.
pub(super) fn cut_data(bytes: &[u8]) -> String {
    if bytes.len() <= MAX_DATA_BYTES {
        return String::from_utf8_lossy(bytes).into_owned();
    }
    let last_line_end = bytes[..MAX_DATA_BYTES].iter().rposition(|&byte| byte == b'\n');
    let end = last_line_end.filter(|&end| end > MAX_DATA_BYTES / 2).unwrap_or(MAX_DATA_BYTES);
    format!(
        "{}\n[Cut at {MAX_DATA_BYTES} bytes. Ask for less, such as one action, record or field.]",
        String::from_utf8_lossy(&bytes[..end])
    )
}

/// Reads the start of a log, which has the warnings, and its end, which has the summary.
pub(super) fn read_head_and_tail(mut log: impl Read + Seek) -> io::Result<String> {
    let max_bytes = MAX_MESSAGE_BYTES as u64;
    let length = log.seek(SeekFrom::End(0))?;
    let mut bytes = Vec::new();
    log.rewind()?;
    if length > max_bytes {
        (&mut log).take(max_bytes / 2).read_to_end(&mut bytes)?;
        bytes.extend(format!("\n[{} bytes left out]\n", length - max_bytes).bytes());
        log.seek(SeekFrom::Start(length - max_bytes / 2))?;
    }
    log.take(max_bytes).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
