//! Connects to a server, with the settings that Temporal's own tools read.

use std::fmt::Display;
use std::fs;

use anyhow::{Context, Error, Result, anyhow};
use temporalio_client::errors::ClientConnectError;
use temporalio_client::tonic::{Code, Status};
use temporalio_client::{Client, ClientOptions, Connection, ConnectionOptions};
use temporalio_common::envconfig::{ClientConfigProfile, DataSource, load_client_config_profile};
use tokio::time::timeout;

use super::{ChunkActivities, RPC_TIMEOUT, TemporalClient, identity};
use crate::distributed::TemporalAddress;
use agac_base::environment::Environment;
use agac_base::error::UserError;
use agac_base::text::escape_controls;

impl TemporalClient {
    pub async fn connect(
        TemporalAddress { server, namespace }: &TemporalAddress,
        environment: &Environment,
    ) -> Result<Self> {
        let mut profile = load_profile(environment).map_err(settings_error)?;
        profile.address = Some(server.clone());
        let namespace = namespace.clone().or(profile.namespace.clone()).unwrap_or("default".into());
        let mut options = ConnectionOptions::try_from(profile).map_err(settings_error)?;
        options.identity = identity();
        let connection = match timeout(RPC_TIMEOUT, Connection::connect(options)).await {
            Ok(connection) => connection.map_err(root_cause),
            Err(_) => Err(format!("no answer within {} s", RPC_TIMEOUT.as_secs())),
        };
        let connection = connection.map_err(|why| {
            anyhow!(
                UserError::environment(format!(
                    "cannot reach Temporal at {server}: {}",
                    escape_controls(&why)
                ))
                .with_hint(
                    "check that the server is up, and TEMPORAL_TLS and TEMPORAL_API_KEY if it \
                 needs them"
                )
            )
        })?;
        let link = Self(Client::new(connection, ClientOptions::new(namespace.clone()).build())?);
        // Finds a wrong namespace or key, or a server that is too old, before any work does.
        let handle = link.0.get_activity_handle(ChunkActivities::work, "agac/none", None);
        let refusal = match timeout(RPC_TIMEOUT, handle.describe(Default::default())).await {
            Ok(Err(error)) => anyhow!(error).root_cause().downcast_ref::<Status>().cloned(),
            _ => None,
        };
        match refusal.filter(|it| it.code() != Code::NotFound || it.message().contains("amespace"))
        {
            Some(status) => Err(anyhow!(
                UserError::environment(format!(
                    "Temporal at {server} refuses the namespace `{namespace}`: {}",
                    escape_controls(status.message())
                ))
                .with_hint(
                    "check --namespace and the key; the server needs standalone activities \
                 (1.31 or later)"
                )
            )),
            None => Ok(link),
        }
    }
}

fn load_profile(environment: &Environment) -> Result<ClientConfigProfile> {
    // To Temporal's CLI an empty variable is unset. The SDK would take it for a key or a path.
    let variables = environment.all().into_iter().filter(|(_, value)| !value.is_empty());
    let profile = load_client_config_profile(Default::default(), Some(&variables.collect()))
        .map_err(|error| anyhow!("{error}"))?;
    let tls = profile.tls.iter().filter(|tls| tls.disabled != Some(true));
    for source in tls.flat_map(|tls| [&tls.server_ca_cert, &tls.client_cert, &tls.client_key]) {
        // The SDK's error names no file.
        if let Some(DataSource::Path(path)) = source {
            fs::File::open(path).with_context(|| format!("cannot read {path}"))?;
        }
    }
    Ok(profile)
}

fn settings_error(error: impl Display) -> Error {
    anyhow!(
        UserError::environment(format!("cannot use Temporal's settings: {error:#}"))
            .with_hint("check TEMPORAL_* and temporal.toml")
    )
}

fn root_cause(error: ClientConnectError) -> String {
    match error {
        ClientConnectError::SystemInfoCallError(status) => match std::error::Error::source(&status)
        {
            Some(_) => anyhow!(status).root_cause().to_string(),
            None => status.message().into(),
        },
        error => anyhow!(error).root_cause().to_string(),
    }
}
