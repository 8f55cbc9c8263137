//! `nodes.json`: the other agac servers to which the assistant may hand a task.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Home, address, check_id, check_secret};
use crate::diagnostic::suggest;
use crate::error::UserError;
use crate::text::clipped;

const FILE: &str = "nodes.json";
const LONGEST_TIMEOUT: u64 = 86_400;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Node {
    pub(crate) name: String,
    /// Once saved, an origin: it has no path, not even `/`.
    pub(crate) url: String,
    /// On saving, an empty one keeps the stored token, unless the URL has changed.
    pub(crate) token: String,
    /// In seconds.
    pub(crate) timeout: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct File {
    nodes: Vec<Node>,
}

impl Default for Node {
    fn default() -> Self {
        Self { name: String::new(), url: String::new(), token: String::new(), timeout: 300 }
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.shown())
    }
}

impl Node {
    /// All but the token.
    pub(crate) fn shown(&self) -> Value {
        let Self { name, url, token, timeout } = self;
        json!({"name": name, "url": url, "timeout": timeout, "hasToken": !token.is_empty()})
    }

    fn checked(self) -> Result<Self> {
        check_id("a node's name", &self.name)?;
        let url = address::parse(self.url.trim())?;
        ensure!(
            url.scheme() == "https" || address::is_loopback(&url),
            UserError::invalid("a node on another machine needs HTTPS")
                .with_hint("use an `https://` URL, or a tunnel to a port of 127.0.0.1")
        );
        ensure!(
            url.path() == "/" && url.query().is_none(),
            UserError::invalid("the node's URL has a path or a query")
                .with_hint("give only the scheme, host and port")
        );
        ensure!(
            (1..=LONGEST_TIMEOUT).contains(&self.timeout),
            UserError::invalid("the node's timeout is out of range")
                .with_hint(format!("give 1 to {LONGEST_TIMEOUT} seconds"))
        );
        let token = self.token.trim().to_owned();
        check_secret("token", &token)?;
        Ok(Self { url: url.origin().ascii_serialization(), token, ..self })
    }
}

impl Home {
    pub(crate) fn nodes(&self) -> Result<Vec<Node>> {
        let File { nodes } = self.read(FILE)?;
        let checked = |(node, number): (Node, u32)| {
            node.checked().with_context(|| format!("{}: node {number}", self.within(FILE)))
        };
        nodes.into_iter().zip(1..).map(checked).collect()
    }

    /// Adds a node, or replaces the one with its name.
    pub(crate) fn put_node(&self, actor: &str, node: Node) -> Result<()> {
        let mut node = node.checked()?;
        let lock = self.lock()?;
        let mut nodes = self.nodes()?;
        let old = nodes.iter().position(|it| it.name == node.name);
        let has_new_token = !node.token.is_empty();
        if !has_new_token {
            let same = old.map(|at| &nodes[at]).filter(|old| old.url == node.url);
            let missing = UserError::invalid("a new node, or one with a new URL, needs a token")
                .with_hint("`agac assistant user token NAME` on the node makes one");
            node.token.clone_from(&same.context(missing)?.token);
        }
        let mut details = node.shown();
        details["tokenChanged"] = has_new_token.into();
        match old {
            Some(at) => nodes[at] = node,
            None => nodes.push(node),
        }
        lock.write(FILE, &File { nodes })?;
        self.audit(actor, "node_saved", details)
    }

    pub(crate) fn remove_node(&self, actor: &str, name: &str) -> Result<()> {
        let lock = self.lock()?;
        let mut nodes = self.nodes()?;
        let Some(at) = nodes.iter().position(|node| node.name == name) else {
            let names = nodes.iter().map(|node| node.name.as_str());
            let hint = suggest(name, names, "see `agac assistant node list`");
            bail!(
                UserError::not_found(format!("there is no node `{}`", clipped(name, 128)))
                    .with_hint(hint)
            );
        };
        nodes.remove(at);
        lock.write(FILE, &File { nodes })?;
        self.audit(actor, "node_removed", json!({"name": name}))
    }
}
