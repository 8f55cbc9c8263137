//! What every rule has, whatever its type.

use std::borrow::Cow;
use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::expr::Expr;
use agac_base::field_path::value_at_dotted;
use agac_base::pyjson;

#[derive(Clone, Debug)]
pub struct ExpectRule {
    pub id: String,
    /// Its `type`.
    pub kind: String,
    pub selector: FieldSelector,
    /// As written, with `row_condition`.
    pub params: Map<String, Value>,
    pub severity: RuleSeverity,
    pub hint: Option<String>,
    /// `row_condition`: the rule applies only to outputs that meet it.
    pub row_condition: Option<Expr>,
    pub hash: String,
}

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
    Record,
    Field(String),
    /// `name[*]`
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

    /// Why the rule does not apply to `output`, if it does not. The error is the rule's detail.
    pub fn skip_reason(&self, output: &Value) -> Result<Option<String>, String> {
        let Some(when) = &self.row_condition else { return Ok(None) };
        match when.evaluate(&|name| output.get(name)) {
            Ok(holds) => Ok((!holds).then(|| format!("the row_condition `{when}` is false"))),
            Err(error) => Err(format!("the row_condition `{when}` cannot be tested: {error}")),
        }
    }
}

/// Agent Actions' `definition_hash`, which default ids are made of.
pub(crate) fn short_hash(value: &Value) -> String {
    let digest = Sha256::digest(pyjson::to_compact_json(value).as_bytes());
    digest[..6].iter().map(|byte| format!("{byte:02x}")).collect()
}

impl FieldSelector {
    /// The rule's `field`, or null.
    pub fn to_json(&self) -> Value {
        match self {
            Self::Record => Value::Null,
            Self::Field(_) | Self::EachItem(_) => self.to_string().into(),
            Self::Fields(names) => json!(names),
        }
    }

    /// The values to test, one at a time. The error is the rule's detail.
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
