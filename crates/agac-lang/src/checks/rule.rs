//! An `expect` rule on an action's output: the parts that every rule has, whatever its type.

use std::borrow::Cow;
use std::fmt::{self, Display, Formatter};

use agac_base::field_path::value_at_dotted;
use agac_base::pyjson;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::expr::Expr;

/// How many bytes of SHA-256 a rule's hash keeps.
const SHORT_HASH_BYTES: usize = 6;

#[derive(Clone, Debug)]
pub struct ExpectRule {
    pub id: String,
    /// The rule's `type`, such as `not_null`.
    pub kind: String,
    pub selector: FieldSelector,
    /// The parameters as the user wrote them, including `row_condition`.
    pub params: Map<String, Value>,
    pub severity: RuleSeverity,
    pub hint: Option<String>,
    /// If set, the rule applies only to outputs that meet this condition.
    pub row_condition: Option<Expr>,
    /// The hash of the rule's definition, which is stored with each outcome.
    pub hash: String,
}

/// How much a failure matters. Only an `Error` makes an output fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleSeverity {
    Error,
    Warn,
    Info,
}

impl RuleSeverity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warn => "warn",
            Self::Info => "info",
        }
    }
}

/// The part of an output that a rule tests.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FieldSelector {
    /// The whole output.
    Record,
    Field(String),
    /// Each item of a list in turn, written `name[*]`.
    EachItem(String),
    /// One list of these fields' values.
    Fields(Vec<String>),
}

impl ExpectRule {
    /// Fills in `hash`, and `id` if that is empty.
    pub fn with_hash_and_id(mut self) -> Self {
        let mut definition = json!({
            "type": self.kind,
            "field": self.selector.to_json(),
            "params": self.params,
            "severity": self.severity,
            "hint": self.hint,
        });
        if let Some(keys) = definition.as_object_mut() {
            keys.retain(|_, value| !value.is_null());
        }
        self.hash = short_hash(&definition);
        if self.id.is_empty() {
            self.id = format!("{}_{}", self.kind, self.hash);
        }
        self
    }

    /// Returns `Ok(Some(reason))` if the `row_condition` excludes `output`, and `Ok(None)` if the
    /// rule applies. `Err` means that the condition cannot be evaluated, so the rule fails with
    /// that message.
    pub fn skip_reason(&self, output: &Value) -> Result<Option<String>, String> {
        let Some(condition) = &self.row_condition else { return Ok(None) };
        match condition.evaluate(&|name| output.get(name)) {
            Ok(holds) => Ok((!holds).then(|| format!("the row_condition `{condition}` is false"))),
            Err(error) => Err(format!("the row_condition `{condition}` cannot be tested: {error}")),
        }
    }
}

/// Computes the same `definition_hash` as Agent Actions (the Python tool whose workflows agac
/// runs), from which a rule's default id is made.
pub(super) fn short_hash(value: &Value) -> String {
    let digest = Sha256::digest(pyjson::to_compact_json(value).as_bytes());
    digest[..SHORT_HASH_BYTES].iter().map(|byte| format!("{byte:02x}")).collect()
}

impl FieldSelector {
    /// Returns the rule's `field` as it is written, or null for the whole output.
    pub fn to_json(&self) -> Value {
        match self {
            Self::Record => Value::Null,
            Self::Field(_) | Self::EachItem(_) => self.to_string().into(),
            Self::Fields(names) => json!(names),
        }
    }

    /// Returns the values to test, one at a time. On `Err`, the rule fails with that message.
    pub fn select<'a>(&self, output: &'a Value) -> Result<Vec<Cow<'a, Value>>, String> {
        let field = |name: &String| {
            value_at_dotted(output, name).ok_or_else(|| format!("the field `{name}` is missing"))
        };
        Ok(match self {
            Self::Record => vec![Cow::Borrowed(output)],
            Self::Field(name) => vec![Cow::Borrowed(field(name)?)],
            Self::EachItem(name) => match field(name)? {
                Value::Array(items) => items.iter().map(Cow::Borrowed).collect(),
                _ => return Err(format!("the field `{name}` is not a list")),
            },
            Self::Fields(names) => {
                let values = names.iter().map(|name| field(name).cloned());
                vec![Cow::Owned(values.collect::<Result<Value, _>>()?)]
            }
        })
    }
}

impl Display for FieldSelector {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Record => f.write_str("(record)"),
            Self::Field(name) => f.write_str(name),
            Self::EachItem(name) => write!(f, "{name}[*]"),
            Self::Fields(names) => f.write_str(&names.join(", ")),
        }
    }
}
