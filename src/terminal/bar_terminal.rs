//! The terminal that `indicatif` draws progress bars on: standard error, made safe against being
//! closed during a run.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use console::Term;
use indicatif::{ProgressDrawTarget, TermLike};

const REDRAWS_PER_SECOND: u8 = 20;

/// Standard error, with failed writes ignored. `indicatif` panics on them, and a terminal that has
/// been closed must not end a run that is being paid for.
#[derive(Debug)]
struct BarTerminal {
    term: Term,
    /// This is set by the first failed write. Later writes are skipped, since `Term` would keep
    /// adding them to a buffer that it cannot flush.
    is_closed: AtomicBool,
}

impl BarTerminal {
    fn write_if_open(&self, write: impl FnOnce(&Term) -> io::Result<()>) -> io::Result<()> {
        if !self.is_closed.load(Relaxed) && write(&self.term).is_err() {
            self.is_closed.store(true, Relaxed);
        }
        Ok(())
    }
}

pub(super) fn draw_target() -> ProgressDrawTarget {
    let terminal = BarTerminal { term: Term::buffered_stderr(), is_closed: AtomicBool::new(false) };
    ProgressDrawTarget::term_like_with_hz(Box::new(terminal), REDRAWS_PER_SECOND)
}

impl TermLike for BarTerminal {
    fn width(&self) -> u16 {
        self.term.size().1
    }

    fn height(&self) -> u16 {
        self.term.size().0
    }

    fn move_cursor_up(&self, lines: usize) -> io::Result<()> {
        self.write_if_open(|term| term.move_cursor_up(lines))
    }

    fn move_cursor_down(&self, lines: usize) -> io::Result<()> {
        self.write_if_open(|term| term.move_cursor_down(lines))
    }

    fn move_cursor_right(&self, columns: usize) -> io::Result<()> {
        self.write_if_open(|term| term.move_cursor_right(columns))
    }

    fn move_cursor_left(&self, columns: usize) -> io::Result<()> {
        self.write_if_open(|term| term.move_cursor_left(columns))
    }

    fn write_line(&self, line: &str) -> io::Result<()> {
        self.write_if_open(|term| term.write_line(line))
    }

    fn write_str(&self, text: &str) -> io::Result<()> {
        self.write_if_open(|term| term.write_str(text))
    }

    fn clear_line(&self) -> io::Result<()> {
        self.write_if_open(Term::clear_line)
    }

    fn flush(&self) -> io::Result<()> {
        self.write_if_open(Term::flush)
    }
}
