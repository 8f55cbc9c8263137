//! Generates a random value that a JSON Schema accepts, for the fake vendor. The same random seed
//! gives the same value.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::pattern;

/// Deeper than this, only required fields and items are generated, which ends a recursive schema.
const MAX_OPTIONAL_DEPTH: usize = 6;

/// This limit and the next two bound one reply, whatever its schema demands.
const MAX_DEPTH: usize = 48;
const MAX_STEPS: usize = 20_000;
const MAX_TEXT_LENGTH: usize = 10_000;

/// An array with `uniqueItems` is left short after this many duplicates.
const MAX_DUPLICATE_ITEMS: usize = 100;

type KeywordMap = Map<String, Value>;

/// Returns text that nobody can mistake for a real model's output.
pub(super) fn fake_text(name: &str, random: &mut Rng) -> String {
    format!("fake {name} {:04}", random.u32(..10_000))
}

/// Generates up to `attempts` values, and returns the first that `fits` accepts, or else the last.
/// The second half of the attempts may leave out optional fields.
pub(super) fn generate_valid_value(
    schema: &Value,
    random: &mut Rng,
    attempts: usize,
    fits: impl Fn(&Value) -> bool,
) -> Value {
    let mut value = Value::Null;
    for attempt in 0..attempts {
        value = generate_value(schema, random, attempt >= attempts / 2);
        if fits(&value) {
            break;
        }
    }
    value
}

/// Generates one value, which may not be valid. With `is_sparse`, optional fields may be left out.
pub fn generate_value(schema: &Value, random: &mut Rng, is_sparse: bool) -> Value {
    ValueGenerator { root: schema, random, steps: 0, is_sparse }.value(schema, "value", 0)
}

struct ValueGenerator<'a> {
    root: &'a Value,
    random: &'a mut Rng,
    steps: usize,
    /// Whether optional fields may be left out.
    is_sparse: bool,
}

impl ValueGenerator<'_> {
    /// Counts one step, and returns whether the bounds allow it.
    fn try_step(&mut self, depth: usize) -> bool {
        self.steps += 1;
        depth < MAX_DEPTH && self.steps < MAX_STEPS
    }

    fn value(&mut self, schema: &Value, name: &str, depth: usize) -> Value {
        if !self.try_step(depth) {
            return Value::Null;
        }
        let mut keywords = KeywordMap::new();
        self.merge_keywords(schema, &mut keywords, depth);
        let schema = &Value::Object(keywords);
        if let Some(value) = schema.get("const").or_else(|| self.pick(&schema["enum"])) {
            return value.clone();
        }
        let has = |keyword| schema.get(keyword).is_some();
        let kind = match &schema["type"] {
            Value::Array(kinds) => kinds.iter().find(|kind| *kind != "null").or(kinds.first()),
            kind => Some(kind),
        };
        match kind.and_then(Value::as_str) {
            Some("null") => Value::Null,
            Some("boolean") => self.random.bool().into(),
            Some("integer") => json!(self.number(schema, Some(1.0)).round() as i64),
            // Rounding removes the binary noise that would break `multipleOf`.
            Some("number") => json!((self.number(schema, None) * 1e9).round() / 1e9),
            Some("object") => self.object(schema, depth),
            Some("array") => self.array(schema, name, depth),
            None if has("properties") || has("required") => self.object(schema, depth),
            None if has("items") => self.array(schema, name, depth),
            _ => self.string(schema, name).into(),
        }
    }

    fn pick<'v>(&mut self, options: &'v Value) -> Option<&'v Value> {
        self.random.choice(options.as_array()?)
    }

    /// Merges into `into` the keywords of `schema`, of the target of its `$ref`, and of one of its
    /// alternatives.
    fn merge_keywords(&mut self, schema: &Value, into: &mut KeywordMap, depth: usize) {
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            match (keyword.as_str(), into.get_mut(keyword), value) {
                ("$defs" | "definitions", ..) => {}
                ("required", Some(Value::Array(known)), Value::Array(more)) => {
                    known.extend(more.iter().cloned());
                }
                ("properties", Some(Value::Object(known)), Value::Object(more)) => {
                    for (name, schema) in more {
                        let known = known.entry(name).or_insert(Value::Null);
                        *known = json!({"allOf": [known.take(), schema]});
                    }
                }
                _ => {
                    into.insert(keyword.clone(), value.clone());
                }
            }
        }
        let pointer = schema["$ref"].as_str().and_then(|target| target.strip_prefix('#'));
        let target = pointer.and_then(|pointer| self.root.pointer(pointer));
        let chosen = [target, self.pick(&schema["anyOf"]), self.pick(&schema["oneOf"])];
        let all = schema["allOf"].as_array().into_iter().flatten();
        for part in all.chain(chosen.into_iter().flatten()) {
            if self.try_step(depth) {
                self.merge_keywords(part, into, depth + 1);
            }
        }
    }

    fn object(&mut self, schema: &Value, depth: usize) -> Value {
        let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
        let mut object = Map::new();
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let is_wanted = depth < MAX_OPTIONAL_DEPTH && (!self.is_sparse || self.random.bool());
            if *field != false && (is_wanted || required.iter().any(|entry| entry == name)) {
                object.insert(name.clone(), self.value(field, name, depth + 1));
            }
        }
        let extra = &schema["additionalProperties"];
        for name in required.iter().filter_map(Value::as_str) {
            if !object.contains_key(name) {
                object.insert(name.into(), self.value(extra, name, depth + 1));
            }
        }
        // An empty reply counts as no output, so the top-level object gets at least one field.
        let min_size = keyword_count(schema, "minProperties")
            .unwrap_or((depth == 0 && *extra != false).into());
        while object.len() < min_size && self.try_step(depth) {
            object.insert(format!("fake_{}", self.steps), self.value(extra, "value", depth + 1));
        }
        object.into()
    }

    fn array(&mut self, schema: &Value, name: &str, depth: usize) -> Value {
        let prefix = schema["prefixItems"].as_array().or(schema["items"].as_array());
        let mut item_schemas: Vec<_> = prefix.into_iter().flatten().cloned().collect();
        if let Some(contained) = schema.get("contains") {
            item_schemas.push(json!({"allOf": [schema["items"], contained]}));
        }
        let random_length = if depth < MAX_OPTIONAL_DEPTH && item_schemas.is_empty() {
            self.random.usize(1..=3)
        } else {
            0
        };
        let length = random_length
            .max(item_schemas.len())
            .max(keyword_count(schema, "minItems").unwrap_or(0));
        let length = length.min(keyword_count(schema, "maxItems").unwrap_or(usize::MAX));
        let mut items = Vec::new();
        let mut duplicates = 0;
        while items.len() < length && duplicates < MAX_DUPLICATE_ITEMS && self.try_step(depth) {
            let item = self.value(
                item_schemas.get(items.len()).unwrap_or(&schema["items"]),
                name,
                depth + 1,
            );
            if schema["uniqueItems"] == true && items.contains(&item) {
                duplicates += 1;
            } else {
                items.push(item);
            }
        }
        items.into()
    }

    /// Picks a number within the schema's bounds. It is a multiple of `multipleOf`, or else of
    /// `default_step`, or else of a step that suits the range.
    fn number(&mut self, schema: &Value, default_step: Option<f64>) -> f64 {
        let bound = |keyword: &str| schema[keyword].as_f64();
        let exclusive_min = bound("exclusiveMinimum");
        let exclusive_max = bound("exclusiveMaximum");
        let low = [bound("minimum"), exclusive_min].into_iter().flatten().reduce(f64::max);
        let high = [bound("maximum"), exclusive_max].into_iter().flatten().reduce(f64::min);
        // A missing bound is put a hundred steps from the other.
        let span = bound("multipleOf").unwrap_or(1.0).max(1.0) * 100.0;
        let low =
            low.unwrap_or_else(|| high.filter(|high| *high <= 0.0).map_or(0.0, |high| high - span));
        let high = high.unwrap_or(low + span).min(low + span * 1e4);
        // The step is at most a tenth of the range, and no coarser than 0.01.
        let fine_step = 10f64.powf((high - low).log10().floor() - 1.0).clamp(1e-9, 0.01);
        let step = bound("multipleOf").or(default_step).unwrap_or(fine_step);
        // These are the first and last multiples of the step that the bounds allow.
        let first =
            (low / step).ceil() + f64::from(exclusive_min == Some((low / step).ceil() * step));
        let last =
            (high / step).floor() - f64::from(exclusive_max == Some((high / step).floor() * step));
        (first + (self.random.f64() * (last - first + 1.0)).floor()) * step
    }

    fn string(&mut self, schema: &Value, name: &str) -> String {
        let min_size = keyword_count(schema, "minLength").unwrap_or(0).min(MAX_TEXT_LENGTH);
        let pattern = schema["pattern"].as_str();
        let extra_repeats = 4 + 2 * min_size as u32;
        if let Some(text) =
            pattern.and_then(|regex| pattern::generate_match(regex, extra_repeats, self.random))
        {
            return text;
        }
        // Every number up to 28 is valid as a day of the month, and in each other format below.
        let n = self.random.u32(1..=28);
        match schema["format"].as_str() {
            Some("date") => format!("2000-01-{n:02}"),
            Some("time") => format!("00:{n:02}:00Z"),
            Some("date-time") => format!("2000-01-{n:02}T00:00:00Z"),
            Some("duration") => format!("P{n}D"),
            Some("email" | "idn-email") => format!("fake{n}@example.com"),
            Some("hostname" | "idn-hostname") => format!("fake{n}.example.com"),
            Some("uri" | "iri" | "uri-reference" | "url") => format!("https://example.com/fake{n}"),
            Some("ipv4") => format!("192.0.2.{n}"),
            Some("ipv6") => format!("2001:db8::{n}"),
            Some("uuid") => format!("00000000-0000-4000-8000-{n:012}"),
            _ => {
                let text = format!("{:.<min_size$}", fake_text(name, self.random));
                text.chars()
                    .take(keyword_count(schema, "maxLength").unwrap_or(usize::MAX))
                    .collect()
            }
        }
    }
}

fn keyword_count(schema: &Value, keyword: &str) -> Option<usize> {
    schema[keyword].as_f64().map(|count| count as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_fit_their_schema() {
        let schemas = json!([
            {"type": "integer", "minimum": 1, "exclusiveMaximum": 3},
            {"type": "integer", "maximum": -5, "multipleOf": 7},
            {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 0.001},
            {"type": "number", "minimum": 0.3, "maximum": 0.9, "multipleOf": 0.1},
            {"type": "string", "minLength": 40, "maxLength": 41},
            {"type": ["null", "string"], "maxLength": 2},
            {"type": "string", "pattern": "^[A-Z]{3}-\\d+(x|é)?$", "minLength": 9},
            {"type": "string", "format": "date-time"},
            {"type": "array", "items": {"enum": [1, 2, 3, 4]}, "minItems": 4, "uniqueItems": true},
            {"type": "array", "prefixItems": [{"const": 1}, {"type": "boolean"}], "items": false},
            {"type": "array", "items": {"type": "integer"}, "contains": {"minimum": 5000}},
            {"enum": ["a", "b"], "not": {"const": "a"}},
            {"oneOf": [{"type": "integer"}, {"type": "null"}]},
            {"allOf": [{"properties": {"a": {"type": "integer"}}}, {"required": ["a", "b"]}]},
            {"type": "object", "minProperties": 2, "additionalProperties": {"type": "integer"}},
            {"properties": {"a": {}, "b": {}}, "maxProperties": 1},
            {"properties": {"kids": {"type": "array", "items": {"$ref": "#"}}}, "required": ["kids"]},
        ]);
        for schema in schemas.as_array().unwrap() {
            let validator =
                jsonschema::options().should_validate_formats(true).build(schema).unwrap();
            for seed in 0..20 {
                let value = generate_valid_value(schema, &mut Rng::with_seed(seed), 64, |value| {
                    validator.is_valid(value)
                });
                assert!(validator.is_valid(&value), "{value} against {schema}");
            }
        }
    }

    #[test]
    fn a_schema_that_nothing_small_fits_still_ends() {
        let schemas = json!([
            {"allOf": [{"$ref": "#"}, {"$ref": "#"}]},
            {"type": "array", "minItems": 1e12, "items": {"$ref": "#"}},
            {"type": "string", "pattern": "((a{999}){999}){999}"},
        ]);
        for schema in schemas.as_array().unwrap() {
            assert!(
                generate_valid_value(schema, &mut Rng::with_seed(0), 1, |_| false)
                    .to_string()
                    .len()
                    < 1 << 20
            );
        }
    }

    #[test]
    fn text_is_labelled_as_fake() {
        let schema = json!({"properties": {"summary": {"type": "string"}}});
        let value = generate_valid_value(&schema, &mut Rng::with_seed(0), 64, |_| true);
        assert!(value["summary"].as_str().unwrap().starts_with("fake summary "));
    }
}
