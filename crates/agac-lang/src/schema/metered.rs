//! Bounds the work of listing what is wrong with a value that breaks a JSON Schema.
//!
//! The validator gathers the errors of every branch of an `anyOf` or a `oneOf`. Where branches
//! refer to one definition, the number of errors grows exponentially with the depth of the value.
//! So a copy of the schema is "metered": two custom keywords count each `$ref` that is followed,
//! and stop at a limit.

use std::cell::Cell;

use jsonschema::{Keyword, ValidationError, ValidationOptions, Validator};
use serde_json::{Value, json};

/// The maximum number of `$ref`s that are followed while gathering one value's errors. Merely
/// testing a value does not count.
const MAX_REF_VISITS: usize = 2_000;

const COUNT_VISIT: &str = "x-agac-count-visit";
const HAS_VISITS_LEFT: &str = "x-agac-has-visits-left";

thread_local! {
    /// The references followed so far for the value that this thread is checking.
    static VISITS: Cell<usize> = const { Cell::new(0) };
}

/// A validator that stops following references once it has followed too many.
#[derive(Debug)]
pub(super) struct MeteredValidator(Validator);

impl MeteredValidator {
    /// Returns `None` for a schema with no references, since its errors cannot multiply. Also
    /// returns `None` if the metered copy does not compile.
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

    /// Returns whether gathering all the errors of `value` stays within the bound.
    pub(super) fn can_collect_all_errors(&self, value: &Value) -> bool {
        VISITS.set(0);
        // Gather the errors only to count the visits.
        self.0.iter_errors(value).count();
        VISITS.get() < MAX_REF_VISITS
    }

    /// Returns the first error of `value`. It is found before any visit is counted, so the bound
    /// cannot have caused it.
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
            && let Value::Array(all_of) = node.entry("allOf").or_insert_with(|| json!([]))
        {
            // The visit is counted first, so that the count also bounds the depth.
            let reference = json!({"allOf": [{COUNT_VISIT: true}, {keyword: target}]});
            all_of.push(json!({"if": {HAS_VISITS_LEFT: true}, "then": reference}));
        }
    }
}

/// A keyword that every value meets, and that counts a visit whenever errors are being gathered.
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

/// A keyword that every value meets until the visits are used up.
struct HasVisitsLeft;

impl<'i> Keyword<'i> for HasVisitsLeft {
    /// This keyword appears only under `if`, which calls [`Self::is_valid`] instead.
    fn validate(&self, _: &'i Value) -> Result<(), ValidationError<'i>> {
        Ok(())
    }

    fn is_valid(&self, _: &'i Value) -> bool {
        VISITS.get() < MAX_REF_VISITS
    }
}
