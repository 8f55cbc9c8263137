//! Ctrl-C and termination: the first signal ends a run in good order, the second at once.

use std::io;

use tokio_util::sync::CancellationToken;

use crate::event::{Event, Events};
use crate::runner::Ending;

/// Listens on a thread of its own, so that signals are heard while the main thread reads input.
pub(super) fn listen(events: Events) -> io::Result<CancellationToken> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let mut signals = runtime.block_on(async { Signals::new() })?;
    let interrupt = CancellationToken::new();
    let token = interrupt.clone();
    std::thread::spawn(move || {
        runtime.block_on(async {
            signals.next().await;
            token.cancel();
            let text = "stopping once the calls in flight are stored; interrupt again to leave now";
            events(Event::Warning(text.into()));
            signals.next().await;
            crate::workers::isolation::close();
            std::process::exit(Ending::Interrupted as i32);
        })
    });
    Ok(interrupt)
}

#[cfg(unix)]
pub(super) struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    pub(super) fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    pub(super) async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
pub(super) struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    pub(super) fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    pub(super) async fn next(&mut self) {
        self.0.recv().await;
    }
}
