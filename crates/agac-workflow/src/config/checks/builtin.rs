//! Turns the `params` of a built-in rule type, such as `not_null` or `matches_regex`, into the
//! check that runs on an output.

use agac_base::diagnostic::{Code, Finding, SpannedText};
use agac_lang::checks::{BuiltinCheck, CountBounds, RulePattern};
use agac_lang::expr::Expr;
use serde_json::Value;

use crate::config::text_choices::source_text;
use crate::config::yaml_node::{YamlKind, YamlNode};
use crate::locator::TextLocator;

/// Builds the check for a rule, and adds the fields that it reads to `referenced_fields`. `params`
/// must already have been validated for this rule type.
pub(super) fn parse_builtin(
    type_name: &SpannedText,
    params: &YamlNode,
    referenced_fields: &mut Vec<SpannedText>,
) -> Result<BuiltinCheck, Finding> {
    let size = |key| params.number_at(key).map(|size| size as usize);

    let text = |key| params.text_at(key).unwrap_or_else(|| type_name.clone());
    let is_on = |key| params.flag_at(key) == Some(true);
    let pattern_check = |key, compile: fn(&str) -> Result<RulePattern, String>| {
        let SpannedText { value, span } = text(key);
        let pattern = compile(&value).map_err(|error| {
            let hint = "in YAML, single quotes keep a backslash as it is";
            Code::Syntax.error_at(&span, format!("invalid pattern: {error}")).with_hint_text(hint)
        });
        pattern.map(|pattern| BuiltinCheck::Matches { pattern, negate: is_on("negate") })
    };
    let bounds = CountBounds { equals: size("equals"), min: size("min"), max: size("max") };
    let builtin = match type_name.value.as_str() {
        "no_null_fields" => BuiltinCheck::NoNullFields { exclude: params.strings_at("exclude") },
        "item_count" => BuiltinCheck::ItemCount(bounds),
        "word_count_between" => BuiltinCheck::WordCount(bounds),
        "word_count_ratio" => {
            BuiltinCheck::WordRatio { max_ratio: params.number_at("max_ratio").unwrap_or(1.0) }
        }
        "accepted_values" => {
            let values = params.items_at("values");
            // YAML reads `yes` as a boolean, and the field may contain either the boolean or the
            // word.
            let flags = values.iter().filter(|value| matches!(value.kind, YamlKind::Bool(_)));
            let words = flags.filter_map(source_text);
            let words = words.filter(|word| word.to_lowercase().parse::<bool>().is_err());
            BuiltinCheck::AcceptedValues(
                words.map(Value::from).chain(values.iter().map(YamlNode::to_json)).collect(),
            )
        }
        "matches_regex" => pattern_check("pattern", RulePattern::from_python_regex)?,
        "match_like_pattern" => pattern_check("like_pattern", RulePattern::from_sql_like)?,
        "no_forbidden_phrases" => BuiltinCheck::NoPhrases {
            phrases: params.strings_at("phrases"),
            case_sensitive: is_on("case_sensitive"),
        },
        "contains_terms_from" => BuiltinCheck::ContainsTerms {
            terms: params.strings_at("terms"),
            min_matches: size("min_matches").unwrap_or(1),
        },
        "expression" => {
            BuiltinCheck::Expression(parse_condition(&text("condition"), referenced_fields)?)
        }
        _ => BuiltinCheck::NotNull,
    };
    let is_unsatisfiable = match &builtin {
        BuiltinCheck::AcceptedValues(values) => values.is_empty(),
        BuiltinCheck::ContainsTerms { terms, min_matches } => terms.len() < *min_matches,
        _ => !bounds.can_be_met(),
    };
    if is_unsatisfiable {
        let finding = Code::InvalidRule.error_at(&params.span, "no value can meet these params");
        return Err(finding.with_hint_text("loosen them, or every record will use up its repairs"));
    }
    Ok(builtin)
}

/// Parses a rule's condition, and adds the fields that it reads to `referenced_fields`.
pub(super) fn parse_condition(
    text: &SpannedText,
    referenced_fields: &mut Vec<SpannedText>,
) -> Result<Expr, Finding> {
    if text.value.trim_start().starts_with("udf:") {
        let finding =
            Code::InvalidRule.error_at(&text.span, "a rule's condition cannot call a function");
        return Err(finding.with_hint_text(
            "mark it with `@expectation_check`, and name it as the rule's `type`",
        ));
    }
    let condition = Expr::parse(&text.value).map_err(|error| {
        Code::Syntax.error_at(&text.span_of(error.span), error.message).with_hint(error.hint)
    })?;
    let locator = TextLocator::new(text);
    referenced_fields.extend(condition.fields().into_iter().map(|field| SpannedText {
        value: field.path[0].clone(),
        span: locator.locate(field.span.clone()),
    }));
    Ok(condition)
}
