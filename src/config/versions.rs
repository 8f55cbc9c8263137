//! `versions`: one written action that stands for several.

use minijinja::Environment;
use serde_json::{Map, Value, json};

use super::expansion::Expansion;
use super::node::{Kind, Node};
use super::{jinja, prompts};
use crate::diagnostic::{Code, Finding, Findings};

const MAX_VERSIONS: usize = 1_000;

#[derive(Clone)]
pub(crate) struct Version {
    /// The name that the action was written under.
    pub(crate) base: String,
    param: String,
    value: Value,
    previous: Option<Value>,
    index: usize,
    count: usize,
}

/// The versions that a checked `versions` block asks for.
pub(super) fn expand(base: &str, block: &Node) -> Result<Vec<Version>, Finding> {
    let param = block.string_at("param").unwrap_or_else(|| "i".into());
    let range = block.get("range");
    let refuse = |code: Code, message: String, hint| {
        Err(code.at(&range.unwrap_or(block).span, message).fix(hint))
    };
    let mut values: Vec<Value> = match range {
        Some(range) => range.items().iter().map(Node::to_json).filter(|v| !v.is_null()).collect(),
        None => vec![1.into()],
    };
    if let [first, last] = &values[..]
        && let (Some(first), Some(last)) = (first.as_i64(), last.as_i64())
    {
        values = (first..=last).take(MAX_VERSIONS + 1).map(Value::from).collect();
    }
    if values.is_empty() {
        let hint = "write the lower bound first, as in `[1, 3]`";
        return refuse(Code::InvalidValue, "this range gives no versions".into(), hint);
    }
    if values.len() > MAX_VERSIONS {
        let message = format!("this range gives more than {MAX_VERSIONS} versions");
        return refuse(Code::Limit, message, "two numbers are the first and the last version");
    }
    let version = |(index, value): (usize, &Value)| Version {
        base: base.to_owned(),
        param: param.clone(),
        value: value.clone(),
        previous: index.checked_sub(1).map(|previous| values[previous].clone()),
        index,
        count: values.len(),
    };
    Ok(values.iter().enumerate().map(version).collect())
}

impl Version {
    pub(super) fn name(&self) -> String {
        format!("{}_{}", self.substitute(&self.base), plain(&self.value))
    }

    /// What templates see: the `version` namespace and the bare names.
    pub(crate) fn variables(&self) -> Map<String, Value> {
        let mut names = Map::new();
        names.insert("i".into(), self.value.clone());
        names.insert("idx".into(), self.index.into());
        names.insert(self.param.clone(), self.value.clone());
        let mut namespace = names.clone();
        namespace.insert("length".into(), self.count.into());
        namespace.insert("first".into(), json!(self.index == 0));
        namespace.insert("last".into(), json!(self.index + 1 == self.count));
        names.insert("version".into(), namespace.into());
        names
    }

    /// The most that [`Self::substitute`] can add to `text`.
    fn substituted_bytes(&self, text: &str) -> usize {
        let values = self.previous.iter().chain([&self.value]);
        text.matches("${").count() * values.map(|value| plain(value).len()).max().unwrap_or(0)
    }

    /// Fills in `${param}` and `${param-1}`.
    pub(super) fn substitute(&self, text: &str) -> String {
        if !text.contains("${") {
            return text.to_owned();
        }
        let previous = self.previous.as_ref().map(plain).unwrap_or_default();
        text.replace(&format!("${{{}}}", self.param), &plain(&self.value))
            .replace(&format!("${{{}-1}}", self.param), &previous)
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Puts a version's values into an action. An inline prompt's tags go on waiting for the record.
/// Returns false if a tag could not be rendered. It stops early once `expansion` is past its limit.
pub(super) fn apply(
    action: &mut Node,
    version: Option<&Version>,
    environment: &Environment,
    expansion: &mut Expansion,
    findings: &mut Findings,
) -> bool {
    if let Some(prompt) = action.entries_mut().and_then(|entries| entries.get_mut("prompt"))
        && let Kind::Deferred(text) = &prompt.value.kind
        && (prompts::reference(text).is_none()
            || !text.split(' ').next().is_some_and(|w| w.contains("{{")))
    {
        prompt.value.kind = Kind::Text(text.clone());
    }
    let variables = version.map(Version::variables).unwrap_or_default();
    let mut sound = true;
    action.walk(&mut |node| {
        if expansion.is_past_limit() {
            return;
        }
        if let Kind::Deferred(text) = &node.kind {
            let rendered = findings.keep(jinja::finish(environment, text, &node.span, &variables));
            sound &= rendered.is_some();
            expansion.add_bytes(rendered.as_ref().map_or(0, String::len));
            node.kind = rendered.map_or(Kind::Null, Kind::Text);
        }
        match (version, &mut node.kind) {
            (Some(version), Kind::Text(text)) => {
                expansion.add_bytes(version.substituted_bytes(text));
                if !expansion.is_past_limit() {
                    *text = version.substitute(text);
                }
            }
            (Some(version), _) => {
                let span = node.span.clone();
                node.rename_keys(|name| {
                    let rendered = name
                        .contains("{{")
                        .then(|| jinja::finish(environment, name, &span, &variables));
                    version.substitute(rendered.and_then(Result::ok).as_deref().unwrap_or(name))
                });
            }
            (None, _) => {}
        }
    });
    sound
}
