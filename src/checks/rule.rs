//! What every rule has, whatever its type.

use std::borrow::Cow;
use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::expr::Expr;
use crate::field_path::dig_written;
use crate::pyjson;

#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub(crate) id: String,
    /// Its `type`.
    pub(crate) kind: String,
    pub(crate) selector: Selector,
    /// As written, with `row_condition`.
    pub(crate) params: Map<String, Value>,
    pub(crate) severity: Severity,
    pub(crate) hint: Option<String>,
    /// `row_condition`: the rule applies only to outputs that meet it.
    pub(crate) when: Option<Expr>,
    pub(crate) hash: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Severity {
    Error,
    Warn,
    Info,
}

impl Severity {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warn => "warn",
            Self::Info => "info",
        }
    }
}

/// The part of an output that a rule tests.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Selector {
    Record,
    Field(String),
    /// `name[*]`
    Each(String),
    /// One list of these fields' values.
    Several(Vec<String>),
}

impl Rule {
    /// Fills in `hash`, and `id` if that is empty.
    pub(crate) fn sealed(mut self) -> Self {
        let mut definition = json!({
            "type": self.kind,
            "field": self.selector.written(),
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
    pub(crate) fn waiver(&self, output: &Value) -> Result<Option<String>, String> {
        let Some(when) = &self.when else { return Ok(None) };
        match when.holds(&|name| output.get(name)) {
            Ok(holds) => Ok((!holds).then(|| format!("the row_condition `{when}` is false"))),
            Err(error) => Err(format!("the row_condition `{when}` cannot be tested: {error}")),
        }
    }
}

/// Agent Actions' `definition_hash`, which default ids are made of.
pub(crate) fn short_hash(value: &Value) -> String {
    let digest = Sha256::digest(pyjson::compact(value).as_bytes());
    digest[..6].iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Selector {
    /// The rule's `field`, or null.
    pub(crate) fn written(&self) -> Value {
        match self {
            Self::Record => Value::Null,
            Self::Field(_) | Self::Each(_) => self.to_string().into(),
            Self::Several(names) => json!(names),
        }
    }

    /// The values to test, one at a time. The error is the rule's detail.
    pub(crate) fn select<'a>(&self, output: &'a Value) -> Result<Vec<Cow<'a, Value>>, String> {
        let field = |name: &String| {
            dig_written(output, name).ok_or_else(|| format!("the field `{name}` is missing"))
        };
        Ok(match self {
            Self::Record => vec![Cow::Borrowed(output)],
            Self::Field(name) => vec![Cow::Borrowed(field(name)?)],
            Self::Each(name) => match field(name)? {
                Value::Array(items) => items.iter().map(Cow::Borrowed).collect(),
                _ => return Err(format!("the field `{name}` is not a list")),
            },
            Self::Several(names) => {
                let values = names.iter().map(|name| field(name).cloned());
                vec![Cow::Owned(values.collect::<Result<Value, _>>()?)]
            }
        })
    }
}

impl Display for Selector {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Record => f.write_str("(record)"),
            Self::Field(name) => f.write_str(name),
            Self::Each(name) => write!(f, "{name}[*]"),
            Self::Several(names) => f.write_str(&names.join(", ")),
        }
    }
}
