//! The web page: `agac ui`, the page of a waiting review, and the site of `agac docs`.
//! See `docs/reference/ui.md`.

mod api;
mod assets;
pub mod catalog;
pub mod chat;
mod gate;
mod index;
mod jobs;
mod markdown;
mod reply;
mod reviewer;
mod routes;
mod signin;
pub mod site;
mod timeline;
mod watch;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use reqwest::Url;

use self::gate::AllowedOrigins;
use self::jobs::BackgroundJobs;
use self::reviewer::ReviewGrant;
use self::signin::{LoginSessions, SignInGrant};
use self::watch::RunCaches;
use crate::chat::ChatService;
use agac_agent::user_settings::UserSettings;
use agac_engine::context::ProjectContext;
use agac_engine::runner::ReviewHost;
use agac_workflow::config::{Project, ProjectLocation};

/// The ports after a wanted one that are tried if it is taken.
const FALLBACK_PORT_COUNT: u16 = 10;

/// All that the routes share.
pub struct WebServer {
    context: ProjectContext,
    origins: AllowedOrigins,
    user_settings: UserSettings,
    chat: Arc<ChatService>,
    sessions: LoginSessions,
    run_caches: RunCaches,
    jobs: BackgroundJobs,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// On loopback, at `port` or soon after it.
pub fn bind_loopback_near(port: u16) -> Result<TcpListener> {
    let ports = (port..=port.saturating_add(FALLBACK_PORT_COUNT))
        .map(|port| (Ipv4Addr::LOCALHOST, port).into());
    let ports: Vec<SocketAddr> = ports.collect();
    TcpListener::bind(&ports[..])
        .with_context(|| format!("cannot listen on port {port} or the next {FALLBACK_PORT_COUNT}"))
}

fn serve_router(listener: TcpListener, router: axum::Router) -> Result<()> {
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

impl WebServer {
    /// `public` is the address of a proxy in front of it.
    pub fn new(
        context: ProjectContext,
        home: UserSettings,
        address: SocketAddr,
        public: Option<&Url>,
    ) -> Arc<Self> {
        Arc::new(Self {
            chat: ChatService::new(context.clone(), home.clone()),
            context,
            user_settings: home,
            origins: AllowedOrigins::new(address, public),
            sessions: LoginSessions::new(address.port()),
            run_caches: RunCaches::default(),
            jobs: BackgroundJobs::default(),
        })
    }

    /// Gives a link that signs in the local admin, once.
    pub fn admin_link(&self) -> Result<String> {
        self.sign_in_link(SignInGrant::Admin)
    }

    fn sign_in_link(&self, invitation: SignInGrant) -> Result<String> {
        Ok(format!(
            "{}/signin?token={}",
            self.origins.primary(),
            self.sessions.issue_link_token(invitation)?
        ))
    }

    pub fn serve(self: Arc<Self>, listener: TcpListener) -> Result<()> {
        let warming = self.clone();
        std::thread::spawn(move || warming.index_latest_run());
        serve_router(listener, routes::router(self))
    }

    fn open_project(&self) -> Project {
        self.context.project()
    }
}

/// Starts a server when the first review needs one. It ends with the process.
pub fn review_host(location: ProjectLocation) -> ReviewHost {
    let running = Mutex::new(None::<Arc<WebServer>>);
    Box::new(move |plan, action, port| {
        let mut running = locked(&running);
        let server = match running.take() {
            Some(server) => server,
            None => {
                let listener = bind_loopback_near(port).or_else(|_| bind_loopback_near(0))?;
                let context = ProjectContext::new(location.clone());
                let server = WebServer::new(
                    context,
                    UserSettings::for_current_user(),
                    listener.local_addr()?,
                    None,
                );
                let serving = server.clone();
                std::thread::spawn(move || serving.serve(listener));
                server
            }
        };
        let mut place = Url::parse("page:/")?;
        place
            .query_pairs_mut()
            .extend_pairs([("workflow", plan.name.as_str()), ("action", action)]);
        let right = ReviewGrant { run: plan.name.clone(), action: action.to_owned() };
        let link = running.insert(server).sign_in_link(SignInGrant::Review(right))?;
        Ok(format!("{link}#/review?{}", place.query().unwrap_or_default()))
    })
}
