//! The state that all routes of one web server share. `dispatch.rs` adds the method that serves
//! requests.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::{Arc, Mutex};

use agac_agent::user_settings::UserSettings;
use agac_engine::api::{CommandLine, Launcher, ProjectApi};
use agac_engine::context::ProjectContext;
use anyhow::Result;
use reqwest::Url;

use crate::chat::ChatService;
use crate::current_project::CurrentProject;
use crate::jobs::BackgroundJobs;
use crate::login_sessions::{LoginSessions, SignInGrant};
use crate::run_cache::RunCaches;
use crate::security::AllowedOrigins;
use crate::sign_in_limits::SignInLimits;
use crate::waiting_reviews::WaitingReviews;

/// The web server of one project.
pub struct WebServer {
    pub(crate) api: ProjectApi,
    pub(crate) project: Arc<CurrentProject>,
    pub(crate) origins: AllowedOrigins,
    pub(crate) user_settings: UserSettings,
    /// This is held from the check of a setting's version until the setting is saved.
    pub(crate) settings_lock: Mutex<()>,
    pub(crate) chat: Arc<ChatService>,
    pub(crate) sessions: LoginSessions,
    pub(crate) sign_in_limits: SignInLimits,
    pub(crate) run_caches: RunCaches,
    pub(crate) waiting_reviews: WaitingReviews,
    pub(crate) jobs: BackgroundJobs,
}

impl WebServer {
    /// Creates a server that will listen at `address`. `public_url` is the address of a proxy in
    /// front of it, if there is one.
    pub fn new(
        context: ProjectContext,
        user_settings: UserSettings,
        address: SocketAddr,
        public_url: Option<&Url>,
    ) -> Arc<Self> {
        let project = Arc::new(CurrentProject::new(context.location().clone()));
        Arc::new(Self {
            chat: ChatService::new(context.clone(), user_settings.clone()),
            // Ignore the API's notices: the page gets its errors and warnings in the JSON that it
            // loads.
            api: ProjectApi::new(context, |_| {}),
            user_settings,
            settings_lock: Mutex::default(),
            origins: AllowedOrigins::new(address, public_url),
            sessions: LoginSessions::new(address.port()),
            sign_in_limits: SignInLimits::default(),
            run_caches: RunCaches::new(project.clone()),
            waiting_reviews: WaitingReviews::default(),
            project,
            jobs: BackgroundJobs::default(),
        })
    }

    /// Returns a link that signs in the local admin, once.
    pub fn admin_link(&self) -> Result<String> {
        self.sign_in_link(SignInGrant::Admin)
    }

    pub(crate) fn sign_in_link(&self, grant: SignInGrant) -> Result<String> {
        let token = self.sessions.issue_link_token(grant)?;
        Ok(format!("{}/signin?token={token}", self.origins.primary()))
    }

    /// Prepares a child process that runs an agac command in this server's project.
    pub(crate) fn agac_command(&self, line: &CommandLine) -> Result<Command> {
        Launcher::for_project(self.api.context().location()).command(line)
    }
}
