//! The web page: `agac ui`, the page of a waiting review, and the site of `agac docs`.
//! See `docs/ui.md`.

mod api;
mod assets;
pub(crate) mod catalog;
mod gate;
mod index;
mod jobs;
mod markdown;
mod reply;
mod reviewer;
mod routes;
mod signin;
pub(crate) mod site;
mod timeline;
mod watch;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use reqwest::Url;

use self::gate::Origins;
use self::jobs::Jobs;
use self::reviewer::ReviewRight;
use self::signin::{Invitation, Sessions};
use self::watch::Watches;
use crate::chat::Chat;
use crate::config::{Project, ProjectLocation};
use crate::context::ProjectContext;
use crate::home::Home;
use crate::runner::Host;

/// The ports after a wanted one that are tried if it is taken.
const SPARE_PORTS: u16 = 10;

/// All that the routes share.
pub(crate) struct Server {
    context: ProjectContext,
    origins: Origins,
    home: Home,
    chat: Arc<Chat>,
    sessions: Sessions,
    watches: Watches,
    jobs: Jobs,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// On loopback, at `port` or soon after it.
pub(crate) fn bind_near(port: u16) -> Result<TcpListener> {
    let ports =
        (port..=port.saturating_add(SPARE_PORTS)).map(|port| (Ipv4Addr::LOCALHOST, port).into());
    let ports: Vec<SocketAddr> = ports.collect();
    TcpListener::bind(&ports[..])
        .with_context(|| format!("cannot listen on port {port} or the next {SPARE_PORTS}"))
}

fn serve(listener: TcpListener, router: axum::Router) -> Result<()> {
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        use axum::serve::ListenerExt;
        // A delayed packet only costs time.
        let listener =
            tokio::net::TcpListener::from_std(listener)?.tap_io(|it| drop(it.set_nodelay(true)));
        Ok(axum::serve(listener, router).await?)
    })
}

impl Server {
    /// `public` is the address of a proxy in front of it.
    pub(crate) fn new(
        context: ProjectContext,
        home: Home,
        address: SocketAddr,
        public: Option<&Url>,
    ) -> Arc<Self> {
        Arc::new(Self {
            chat: Chat::new(context.clone(), home.clone()),
            context,
            home,
            origins: Origins::new(address, public),
            sessions: Sessions::new(address.port()),
            watches: Watches::default(),
            jobs: Jobs::default(),
        })
    }

    /// Gives a link that signs in the local admin, once.
    pub(crate) fn admin_link(&self) -> Result<String> {
        self.link(Invitation::Admin)
    }

    fn link(&self, invitation: Invitation) -> Result<String> {
        Ok(format!("{}/signin?token={}", self.origins.first(), self.sessions.invite(invitation)?))
    }

    pub(crate) fn serve(self: Arc<Self>, listener: TcpListener) -> Result<()> {
        let warming = self.clone();
        std::thread::spawn(move || warming.warm_up());
        serve(listener, routes::router(self))
    }

    fn project(&self) -> Project {
        self.context.project()
    }
}

/// Starts a server when the first review needs one. It ends with the process.
pub(crate) fn review_host(location: ProjectLocation) -> Host {
    let running = Mutex::new(None::<Arc<Server>>);
    Box::new(move |plan, action, port| {
        let mut running = locked(&running);
        let server = match running.take() {
            Some(server) => server,
            None => {
                let listener = bind_near(port).or_else(|_| bind_near(0))?;
                let context = ProjectContext::new(location.clone());
                let server = Server::new(context, Home::of_user(), listener.local_addr()?, None);
                let serving = server.clone();
                std::thread::spawn(move || serving.serve(listener));
                server
            }
        };
        let mut place = Url::parse("page:/")?;
        place
            .query_pairs_mut()
            .extend_pairs([("workflow", plan.name.as_str()), ("action", action)]);
        let right = ReviewRight { run: plan.name.clone(), action: action.to_owned() };
        let link = running.insert(server).link(Invitation::Review(right))?;
        Ok(format!("{link}#/review?{}", place.query().unwrap_or_default()))
    })
}
