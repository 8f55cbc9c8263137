//! Reads, checks and changes `nodes.json`. A node is another agac server, to whose assistant the
//! `remote_agent` tool may hand a task.

use std::fmt;

use agac_base::diagnostic::unknown_name_hint;
use agac_base::error::UserError;
use agac_base::text::truncate_chars;
use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::folder::UserSettings;
use super::validation::{MAX_QUOTED_ID_CHARS, check_id, check_secret, is_loopback, parse_url};

const NODES_FILE: &str = "nodes.json";
const MAX_TIMEOUT_SECONDS: u64 = 86_400;
const DEFAULT_TIMEOUT_SECONDS: u64 = 300;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RemoteNode {
    pub name: String,
    /// The server's address. Once saved, it is an origin: it has no path, not even `/`.
    pub url: String,
    /// An API token for the server. Saving an empty one keeps the stored token, unless the URL has
    /// changed.
    pub token: String,
    /// How many seconds the node may take to answer.
    pub timeout: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct NodesFile {
    nodes: Vec<RemoteNode>,
}

impl Default for RemoteNode {
    fn default() -> Self {
        Self {
            name: String::new(),
            url: String::new(),
            token: String::new(),
            timeout: DEFAULT_TIMEOUT_SECONDS,
        }
    }
}

impl fmt::Debug for RemoteNode {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.to_redacted_json())
    }
}

impl RemoteNode {
    /// Returns the node as JSON, with `hasToken` in place of the token.
    pub fn to_redacted_json(&self) -> Value {
        let Self { name, url, token, timeout } = self;
        json!({"name": name, "url": url, "timeout": timeout, "hasToken": !token.is_empty()})
    }

    /// Checks the node, and returns it with its URL and token in their stored form.
    fn validated(self) -> Result<Self> {
        check_id("a node's name", &self.name)?;
        let url = parse_url(self.url.trim())?;
        ensure!(
            url.scheme() == "https" || is_loopback(&url),
            UserError::invalid("a node on another machine needs HTTPS")
                .with_hint("use an `https://` URL, or a tunnel to a port of 127.0.0.1")
        );
        ensure!(
            url.path() == "/" && url.query().is_none(),
            UserError::invalid("the node's URL has a path or a query")
                .with_hint("give only the scheme, host and port")
        );
        ensure!(
            (1..=MAX_TIMEOUT_SECONDS).contains(&self.timeout),
            UserError::invalid("the node's timeout is out of range")
                .with_hint(format!("give 1 to {MAX_TIMEOUT_SECONDS} seconds"))
        );
        let token = self.token.trim().to_owned();
        check_secret("token", &token)?;
        Ok(Self { url: url.origin().ascii_serialization(), token, ..self })
    }
}

impl UserSettings {
    pub fn nodes(&self) -> Result<Vec<RemoteNode>> {
        let NodesFile { nodes } = self.read_json(NODES_FILE)?;
        let checked = |(node, number): (RemoteNode, u32)| {
            node.validated()
                .with_context(|| format!("{}: node {number}", self.error_location(NODES_FILE)))
        };
        nodes.into_iter().zip(1..).map(checked).collect()
    }

    /// Adds a node, or replaces the one with its name.
    pub fn save_node(&self, actor: &str, node: RemoteNode) -> Result<()> {
        let mut node = node.validated()?;
        let lock = self.lock()?;
        let mut nodes = self.nodes()?;
        let old_index = nodes.iter().position(|old| old.name == node.name);
        let has_new_token = !node.token.is_empty();
        if !has_new_token {
            let same_server =
                old_index.map(|index| &nodes[index]).filter(|old| old.url == node.url);
            let missing = UserError::invalid("a new node, or one with a new URL, needs a token")
                .with_hint("`agac assistant user token NAME` on the node makes one");
            node.token.clone_from(&same_server.context(missing)?.token);
        }
        let mut details = node.to_redacted_json();
        details["tokenChanged"] = has_new_token.into();
        match old_index {
            Some(index) => nodes[index] = node,
            None => nodes.push(node),
        }
        lock.write_json(NODES_FILE, &NodesFile { nodes })?;
        self.audit(actor, "node_saved", details)
    }

    pub fn remove_node(&self, actor: &str, name: &str) -> Result<()> {
        let lock = self.lock()?;
        let mut nodes = self.nodes()?;
        let Some(index) = nodes.iter().position(|node| node.name == name) else {
            let names = nodes.iter().map(|node| node.name.as_str());
            let hint = unknown_name_hint(name, names, "see `agac assistant node list`");
            let name = truncate_chars(name, MAX_QUOTED_ID_CHARS);
            bail!(UserError::not_found(format!("there is no node `{name}`")).with_hint(hint));
        };
        nodes.remove(index);
        lock.write_json(NODES_FILE, &NodesFile { nodes })?;
        self.audit(actor, "node_removed", json!({"name": name}))
    }
}
