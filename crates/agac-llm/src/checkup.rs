//! What a model needs of this machine, found out with no call and no download.

use std::time::Duration;

use super::CallError;
use super::delivery::AttemptError;
use super::http::{self, ConnectionPools};
use super::model::Model;
use super::server::VendorServer;
use super::vendor::VendorAccess;
use agac_base::environment::Environment;
use agac_base::error::UserError;

const REACHABILITY_TIMEOUT: Duration = Duration::from_secs(10);

pub enum ModelRequirement {
    Server(Box<ConfiguredServer>),
    /// Where the embedded model's files are, or are to come from.
    Files(Result<String, UserError>),
    Nothing,
}

/// A server whose address and credentials are in order, as far as can be told from here.
pub struct ConfiguredServer {
    server: VendorServer,
    environment: Environment,
}

impl Model {
    /// The error is a key or an address that is missing or malformed.
    pub fn requirement(&self) -> Result<ModelRequirement, UserError> {
        Ok(match self.vendor.access() {
            VendorAccess::Http(service) => ModelRequirement::Server(Box::new(ConfiguredServer {
                server: VendorServer::resolve(self, service, |name| self.variable(name))?,
                environment: self.environment.clone(),
            })),
            VendorAccess::Embedded => ModelRequirement::Files(describe_embedded_files(
                &self.root,
                &self.name,
                &self.environment,
            )),
            VendorAccess::Fake => ModelRequirement::Nothing,
        })
    }
}

#[cfg(feature = "embedded")]
pub fn describe_embedded_files(
    root: &std::path::Path,
    name: &str,
    environment: &Environment,
) -> Result<String, UserError> {
    super::embedded::EmbeddedModelSource::resolve(root, name)?.describe_location(environment)
}

#[cfg(not(feature = "embedded"))]
pub fn describe_embedded_files(
    _: &std::path::Path,
    _: &str,
    _: &Environment,
) -> Result<String, UserError> {
    Err(super::model::no_embedded())
}

impl ConfiguredServer {
    /// The host and port.
    pub fn name(&self) -> String {
        self.server.host_and_port()
    }

    /// Where its key comes from. It never holds the key.
    pub fn credential_source(&self) -> String {
        match (&self.server.key_variable, &self.server.token) {
            (Some(variable), _) => format!("`{variable}` is set"),
            (None, Some(_)) => "a command supplies it".to_owned(),
            (None, None) => "none is needed".to_owned(),
        }
    }

    /// Asks for the server's front page, with no credentials. Any status shows that it is there.
    pub async fn check_reachable(&self) -> Result<(), UserError> {
        let (server, connections) = (&self.server, ConnectionPools::default());
        let client = connections.client(&server.base_url, &self.environment).await?;
        let request = client
            .get(server.base_url.origin().ascii_serialization())
            .timeout(REACHABILITY_TIMEOUT);
        match request.send().await.map_err(|error| http::classify_error(server, error)) {
            Ok(_) => Ok(()),
            Err(AttemptError::Unreachable(halt) | AttemptError::Final(CallError::Fatal(halt))) => {
                Err(halt.into())
            }
            Err(_) => Err(UserError::environment(format!(
                "{} gives no HTTP answer",
                server.host_and_port()
            ))
            .with_hint(format!(
                "check that `{}` is right, and any proxy on the way",
                server.url_setting
            ))),
        }
    }
}
