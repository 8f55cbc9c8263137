//! What a model needs of this machine, found out with no call and no download.

use std::time::Duration;

use super::Fault;
use super::delivery::Failure;
use super::http::{self, Connections};
use super::model::Model;
use super::server::Server;
use super::vendor::Access;
use crate::environment::Environment;
use crate::error::UserError;

const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) enum Supply {
    Server(Box<Site>),
    /// Where the embedded model's files are, or are to come from.
    Files(Result<String, UserError>),
    Nothing,
}

/// A server whose address and credentials are in order, as far as can be told from here.
pub(crate) struct Site {
    server: Server,
    environment: Environment,
}

impl Model {
    /// The error is a key or an address that is missing or malformed.
    pub(crate) fn supply(&self) -> Result<Supply, UserError> {
        Ok(match self.vendor.access() {
            Access::Http(service) => Supply::Server(Box::new(Site {
                server: Server::find(self, service, |name| self.variable(name))?,
                environment: self.environment.clone(),
            })),
            Access::Embedded => {
                Supply::Files(embedded_files(&self.root, &self.name, &self.environment))
            }
            Access::Fake => Supply::Nothing,
        })
    }
}

#[cfg(feature = "embedded")]
pub(crate) fn embedded_files(
    root: &std::path::Path,
    name: &str,
    environment: &Environment,
) -> Result<String, UserError> {
    super::embedded::Source::find(root, name)?.whereabouts(environment)
}

#[cfg(not(feature = "embedded"))]
pub(crate) fn embedded_files(
    _: &std::path::Path,
    _: &str,
    _: &Environment,
) -> Result<String, UserError> {
    Err(super::model::no_embedded())
}

impl Site {
    /// The host and port.
    pub(crate) fn name(&self) -> String {
        self.server.name()
    }

    /// Where its key comes from. It never holds the key.
    pub(crate) fn credential(&self) -> String {
        match (&self.server.key_variable, &self.server.token) {
            (Some(variable), _) => format!("`{variable}` is set"),
            (None, Some(_)) => "a command supplies it".to_owned(),
            (None, None) => "none is needed".to_owned(),
        }
    }

    /// Asks for the server's front page, with no credentials. Any status shows that it is there.
    pub(crate) async fn reach(&self) -> Result<(), UserError> {
        let (server, connections) = (&self.server, Connections::default());
        let client = connections.client(&server.base, &self.environment).await?;
        let request = client.get(server.base.origin().ascii_serialization()).timeout(PATIENCE);
        match request.send().await.map_err(|error| http::classify(server, error)) {
            Ok(_) => Ok(()),
            Err(Failure::Unreachable(halt) | Failure::Final(Fault::Halt(halt))) => Err(halt.into()),
            Err(_) => {
                Err(UserError::environment(format!("{} gives no HTTP answer", server.name()))
                    .with_hint(format!(
                        "check that `{}` is right, and any proxy on the way",
                        server.setting
                    )))
            }
        }
    }
}
