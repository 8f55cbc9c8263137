//! Opens the socket that a server listens on, and serves HTTP on it.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use anyhow::{Context, Result};
use axum::serve::ListenerExt;

/// How many ports after the wanted one are tried if it is taken.
const FALLBACK_PORT_COUNT: u16 = 10;

/// Listens on the loopback address, at `port` or at the first free port soon after it.
pub fn bind_loopback_near(port: u16) -> Result<TcpListener> {
    let ports = port..=port.saturating_add(FALLBACK_PORT_COUNT);
    let addresses: Vec<SocketAddr> = ports.map(|port| (Ipv4Addr::LOCALHOST, port).into()).collect();
    TcpListener::bind(&addresses[..])
        .with_context(|| format!("cannot listen on port {port} or the next {FALLBACK_PORT_COUNT}"))
}

/// Serves `router` on the calling thread, until the process ends.
pub(crate) fn serve_router(listener: TcpListener, router: axum::Router) -> Result<()> {
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let listener = tokio::net::TcpListener::from_std(listener)?.tap_io(|stream| {
            // If this fails, the connection is only slower.
            let _ = stream.set_nodelay(true);
        });
        Ok(axum::serve(listener, router).await?)
    })
}
