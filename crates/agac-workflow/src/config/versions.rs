//! Expands `versions`, by which one written action stands for several. Each version gets a value
//! from `range`, which is filled into its name and its settings.

use agac_base::diagnostic::{Code, Finding, Findings};
use minijinja::Environment;
use serde_json::{Map, Value, json};

use super::size_limit::ExpandedSize;
use super::yaml_node::{YamlKind, YamlNode};
use super::{jinja, prompts};

const MAX_VERSIONS: usize = 1_000;

/// One version of an action.
#[derive(Clone)]
pub struct ActionVersion {
    /// The name that the action was written under.
    pub(crate) base_name: String,
    /// The name of the variable that holds this version's value.
    param: String,
    value: Value,
    /// The value of the version before this one, which `${param-1}` stands for.
    previous: Option<Value>,
    index: usize,
    count: usize,
}

/// Returns the versions that a checked `versions` block asks for.
pub(super) fn expand(base_name: &str, block: &YamlNode) -> Result<Vec<ActionVersion>, Finding> {
    let param = block.string_at("param").unwrap_or_else(|| "i".into());
    let range = block.get("range");
    let fail = |code: Code, message: String, hint| {
        Err(code.error_at(&range.unwrap_or(block).span, message).with_hint_text(hint))
    };
    let mut values: Vec<Value> = match range {
        Some(range) => {
            range.items().iter().map(YamlNode::to_json).filter(|value| !value.is_null()).collect()
        }
        None => vec![1.into()],
    };
    // Two whole numbers are the bounds of a range. Any other list holds the values themselves.
    if let [first, last] = &values[..]
        && let (Some(first), Some(last)) = (first.as_i64(), last.as_i64())
    {
        values = (first..=last).take(MAX_VERSIONS + 1).map(Value::from).collect();
    }
    if values.is_empty() {
        let hint = "write the lower bound first, as in `[1, 3]`";
        return fail(Code::InvalidValue, "this range gives no versions".into(), hint);
    }
    if values.len() > MAX_VERSIONS {
        let message = format!("this range gives more than {MAX_VERSIONS} versions");
        return fail(Code::Limit, message, "two numbers are the first and the last version");
    }
    let version = |(index, value): (usize, &Value)| ActionVersion {
        base_name: base_name.to_owned(),
        param: param.clone(),
        value: value.clone(),
        previous: index.checked_sub(1).map(|previous| values[previous].clone()),
        index,
        count: values.len(),
    };
    Ok(values.iter().enumerate().map(version).collect())
}

impl ActionVersion {
    /// Returns the version's action name, such as `vote_2`.
    pub(super) fn name(&self) -> String {
        format!("{}_{}", self.substitute(&self.base_name), unquoted_text(&self.value))
    }

    /// Returns the variables that templates see: the `version` namespace and the bare names.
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

    /// Returns the most bytes that [`Self::substitute`] can add to `text`.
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

/// Makes the `prompt` of `block` plain text, so that its tags are not rendered now. A reference to
/// a stored prompt is rendered if its name has a tag.
fn keep_prompt_tags(block: &mut YamlNode) {
    if let Some(prompt) = block.entries_mut().and_then(|entries| entries.get_mut("prompt"))
        && let YamlKind::Deferred(text) = &prompt.value.kind
        && (prompts::parse_reference(text).is_none()
            || !text.split(' ').next().is_some_and(|word| word.contains("{{")))
    {
        prompt.value.kind = YamlKind::Text(text.clone());
    }
}

/// Fills a version's values into an action. The tags of an inline prompt are left for each record.
/// Returns false if a tag could not be rendered. It stops early once `expanded_size` is past its
/// limit.
pub(super) fn apply(
    action: &mut YamlNode,
    version: Option<&ActionVersion>,
    environment: &Environment,
    expanded_size: &mut ExpandedSize,
    findings: &mut Findings,
) -> bool {
    keep_prompt_tags(action);
    if let Some(fold) = action.entries_mut().and_then(|entries| entries.get_mut("fold")) {
        keep_prompt_tags(&mut fold.value);
    }
    let variables = version.map(ActionVersion::variables).unwrap_or_default();
    let mut is_well_formed = true;
    action.walk(&mut |node| {
        if expanded_size.is_past_limit() {
            return;
        }
        if let YamlKind::Deferred(text) = &node.kind {
            let rendered = findings.ok_or_report(jinja::render_deferred(
                environment,
                text,
                &node.span,
                &variables,
            ));
            is_well_formed &= rendered.is_some();
            expanded_size.add_bytes(rendered.as_ref().map_or(0, String::len));
            node.kind = rendered.map_or(YamlKind::Null, YamlKind::Text);
        }
        match (version, &mut node.kind) {
            (Some(version), YamlKind::Text(text)) => {
                expanded_size.add_bytes(version.max_added_bytes(text));
                if !expanded_size.is_past_limit() {
                    *text = version.substitute(text);
                }
            }
            (Some(version), _) => {
                let span = node.span.clone();
                node.rename_keys(|name| {
                    let rendered = if name.contains("{{") {
                        jinja::render_deferred(environment, name, &span, &variables).ok()
                    } else {
                        None
                    };
                    version.substitute(rendered.as_deref().unwrap_or(name))
                });
            }
            (None, _) => {}
        }
    });
    is_well_formed
}
