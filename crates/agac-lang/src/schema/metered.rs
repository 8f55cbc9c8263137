//! Bounds the search for a value's faults.
//!
//! The validator gathers the faults of every branch of an `anyOf` or a `oneOf`. Where branches
//! refer to one definition, their number grows exponentially with the depth of the value.

use std::cell::Cell;

use jsonschema::{Keyword, ValidationError, ValidationOptions, Validator};
use serde_json::{Value, json};

/// How often a `$ref` may be followed to gather faults. Testing a value does not count.
const MAX_REF_VISITS: usize = 2_000;

const COUNT_VISIT: &str = "x-agac-count-visit";
const HAS_VISITS_LEFT: &str = "x-agac-has-visits-left";

thread_local! {
    static VISITS: Cell<usize> = const { Cell::new(0) };
}

/// A validator that stops following references once it has followed too many.
#[derive(Debug)]
pub(super) struct MeteredValidator(Validator);

impl MeteredValidator {
    /// `None` for a schema with no references, whose faults are no more than its keywords.
    pub(super) fn new(schema: &Value, options: ValidationOptions<'_>) -> Option<Self> {
        let mut metered = schema.clone();
        meter_references(&mut metered);
        if metered == *schema {
            return None;
        }
        let options = options
            .with_keyword(COUNT_VISIT, |_, _, _| Ok(Box::new(CountVisit)))
            .with_keyword(HAS_VISITS_LEFT, |_, _, _| Ok(Box::new(HasVisitsLeft)));
        options.build(&metered).ok().map(Self)
    }

    /// Whether gathering all the faults of `value` stays within the bound.
    pub(super) fn can_collect_all_errors(&self, value: &Value) -> bool {
        VISITS.set(0);
        self.0.iter_errors(value).count();
        VISITS.get() < MAX_REF_VISITS
    }

    /// The value is found to be at fault before any visit is counted, so this fault is a true one.
    pub(super) fn first_error<'v>(&self, value: &'v Value) -> Option<ValidationError<'v>> {
        VISITS.set(0);
        self.0.validate(value).err()
    }
}

/// Makes each reference in a schema count a visit, and apply only while visits are left.
fn meter_references(schema: &mut Value) {
    let node = match schema {
        Value::Object(node) => node,
        Value::Array(schemas) => {
            for schema in schemas {
                meter_references(schema);
            }
            return;
        }
        _ => return,
    };
    for (keyword, value) in node.iter_mut() {
        match (keyword.as_str(), value) {
            ("const" | "enum" | "default" | "examples", _) => {}
            (
                "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions",
                Value::Object(named),
            ) => {
                for schema in named.values_mut() {
                    meter_references(schema);
                }
            }
            (_, value) => meter_references(value),
        }
    }
    for keyword in ["$ref", "$dynamicRef"] {
        if let Some(target) = node.shift_remove(keyword)
            && let Value::Array(all) = node.entry("allOf").or_insert_with(|| json!([]))
        {
            // The visit is counted first, so that the count also bounds the depth.
            let reference = json!({"allOf": [{COUNT_VISIT: true}, {keyword: target}]});
            all.push(json!({"if": {HAS_VISITS_LEFT: true}, "then": reference}));
        }
    }
}

struct CountVisit;

impl<'i> Keyword<'i> for CountVisit {
    fn validate(&self, _: &'i Value) -> Result<(), ValidationError<'i>> {
        Ok(())
    }

    fn is_valid(&self, _: &'i Value) -> bool {
        true
    }

    fn iter_errors(&self, _: &'i Value) -> Box<dyn Iterator<Item = ValidationError<'i>> + 'i> {
        VISITS.set(VISITS.get() + 1);
        Box::new(std::iter::empty())
    }
}

struct HasVisitsLeft;

impl<'i> Keyword<'i> for HasVisitsLeft {
    /// `if` asks only [`Self::is_valid`].
    fn validate(&self, _: &'i Value) -> Result<(), ValidationError<'i>> {
        Ok(())
    }

    fn is_valid(&self, _: &'i Value) -> bool {
        VISITS.get() < MAX_REF_VISITS
    }
}
