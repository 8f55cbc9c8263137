//! `versions`: one written action that stands for several.

use minijinja::Environment;
use serde_json::{Map, Value, json};

use super::expansion::ExpandedSize;
use super::node::{YamlKind, YamlNode};
use super::{jinja, prompts};
use agac_base::diagnostic::{Code, Finding, Findings};

const MAX_VERSIONS: usize = 1_000;

#[derive(Clone)]
pub struct ActionVersion {
    /// The name that the action was written under.
    pub(crate) base_name: String,
    param: String,
    value: Value,
    previous: Option<Value>,
    index: usize,
    count: usize,
}

/// The versions that a checked `versions` block asks for.
pub(super) fn expand(base: &str, block: &YamlNode) -> Result<Vec<ActionVersion>, Finding> {
    let param = block.string_at("param").unwrap_or_else(|| "i".into());
    let range = block.get("range");
    let refuse = |code: Code, message: String, hint| {
        Err(code.error_at(&range.unwrap_or(block).span, message).with_hint_text(hint))
    };
    let mut values: Vec<Value> = match range {
        Some(range) => {
            range.items().iter().map(YamlNode::to_json).filter(|v| !v.is_null()).collect()
        }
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
    let version = |(index, value): (usize, &Value)| ActionVersion {
        base_name: base.to_owned(),
        param: param.clone(),
        value: value.clone(),
        previous: index.checked_sub(1).map(|previous| values[previous].clone()),
        index,
        count: values.len(),
    };
    Ok(values.iter().enumerate().map(version).collect())
}

impl ActionVersion {
    pub(super) fn name(&self) -> String {
        format!("{}_{}", self.substitute(&self.base_name), unquoted_text(&self.value))
    }

    /// What templates see: the `version` namespace and the bare names.
    pub fn variables(&self) -> Map<String, Value> {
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
    fn max_added_bytes(&self, text: &str) -> usize {
        let values = self.previous.iter().chain([&self.value]);
        text.matches("${").count()
            * values.map(|value| unquoted_text(value).len()).max().unwrap_or(0)
    }

    /// Fills in `${param}` and `${param-1}`.
    pub(super) fn substitute(&self, text: &str) -> String {
        if !text.contains("${") {
            return text.to_owned();
        }
        let previous = self.previous.as_ref().map(unquoted_text).unwrap_or_default();
        text.replace(&format!("${{{}}}", self.param), &unquoted_text(&self.value))
            .replace(&format!("${{{}-1}}", self.param), &previous)
    }
}

fn unquoted_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Puts a version's values into an action. An inline prompt's tags go on waiting for the record.
/// Returns false if a tag could not be rendered. It stops early once `expansion` is past its limit.
pub(super) fn apply(
    action: &mut YamlNode,
    version: Option<&ActionVersion>,
    environment: &Environment,
    expansion: &mut ExpandedSize,
    findings: &mut Findings,
) -> bool {
    if let Some(prompt) = action.entries_mut().and_then(|entries| entries.get_mut("prompt"))
        && let YamlKind::Deferred(text) = &prompt.value.kind
        && (prompts::parse_reference(text).is_none()
            || !text.split(' ').next().is_some_and(|w| w.contains("{{")))
    {
        prompt.value.kind = YamlKind::Text(text.clone());
    }
    let variables = version.map(ActionVersion::variables).unwrap_or_default();
    let mut sound = true;
    action.walk(&mut |node| {
        if expansion.is_past_limit() {
            return;
        }
        if let YamlKind::Deferred(text) = &node.kind {
            let rendered = findings.ok_or_report(jinja::render_deferred(
                environment,
                text,
                &node.span,
                &variables,
            ));
            sound &= rendered.is_some();
            expansion.add_bytes(rendered.as_ref().map_or(0, String::len));
            node.kind = rendered.map_or(YamlKind::Null, YamlKind::Text);
        }
        match (version, &mut node.kind) {
            (Some(version), YamlKind::Text(text)) => {
                expansion.add_bytes(version.max_added_bytes(text));
                if !expansion.is_past_limit() {
                    *text = version.substitute(text);
                }
            }
            (Some(version), _) => {
                let span = node.span.clone();
                node.rename_keys(|name| {
                    let rendered = name
                        .contains("{{")
                        .then(|| jinja::render_deferred(environment, name, &span, &variables));
                    version.substitute(rendered.and_then(Result::ok).as_deref().unwrap_or(name))
                });
            }
            (None, _) => {}
        }
    });
    sound
}
