//! User data, kept as JSON text until something looks inside it.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// JSON that is parsed on first use, because a rerun only hashes most of what it reads. A clone
/// shares the text and the parsed value.
#[derive(Clone, Debug)]
pub struct LazyJson(Arc<LazyJsonInner>);

#[derive(Debug)]
struct LazyJsonInner {
    text: Box<RawValue>,
    value: OnceLock<Value>,
}

impl LazyJson {
    pub fn from_text(text: String) -> serde_json::Result<Self> {
        RawValue::from_string(text).map(Self::from_raw)
    }

    fn from_raw(text: Box<RawValue>) -> Self {
        Self(Arc::new(LazyJsonInner { text, value: OnceLock::new() }))
    }

    pub fn text(&self) -> &str {
        self.0.text.get()
    }

    pub fn value(&self) -> &Value {
        // The text is well-formed, and was once a `Value`, so it is within the parser's depth.
        self.0.value.get_or_init(|| serde_json::from_str(self.text()).unwrap_or_default())
    }
}

impl From<Value> for LazyJson {
    fn from(value: Value) -> Self {
        let text = serde_json::value::to_raw_value(&value).expect("a JSON value serializes");
        Self(Arc::new(LazyJsonInner { text, value: value.into() }))
    }
}

impl Serialize for LazyJson {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.text.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for LazyJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(deserializer).map(Self::from_raw)
    }
}
