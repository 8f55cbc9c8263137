//! One rule, as it is written.

use serde_json::Value;

use super::custom::{self, CustomRuleType};
use super::types::{BUILTIN_RULE_TYPES, BuiltinRuleType, RULE_KEYS, RULE_SHAPE};
use crate::config::action::ActionReader;
use crate::config::node::{YamlKind, YamlNode};
use crate::config::shape;
use crate::config::text_choices::source_text;
use crate::locator::TextLocator;
use crate::plan::PythonFunction;
use agac_base::diagnostic::{
    Code, Finding, SpannedText, closest_name, quoted_list, unknown_name_hint,
};
use agac_lang::checks::{
    BuiltinCheck, CountBounds, ExpectRule, FieldSelector, RulePattern, RuleSeverity,
};
use agac_lang::expr::Expr;

pub struct RuleConfig {
    pub rule: ExpectRule,
    pub test: RuleTestConfig,
    /// The output's fields that it names.
    pub(crate) referenced_fields: Vec<SpannedText>,
}

pub enum RuleTestConfig {
    Builtin(BuiltinCheck),
    Function(PythonFunction),
    Judge(JudgeConfig),
}

pub struct JudgeConfig {
    pub rule: String,
    pub model: Option<String>,
    pub votes: u32,
    pub context: Vec<SpannedText>,
}

impl ActionReader<'_> {
    /// `under` is the field of a schema that the rule is written under.
    pub(super) fn read_rule(
        &mut self,
        written: &YamlNode,
        under: Option<&SpannedText>,
    ) -> Option<RuleConfig> {
        let mut node = written.clone();
        let placed = self.reject_misplaced_params(&mut node);
        if !(shape::check(&mut node, &RULE_SHAPE, "a rule", self.findings) && placed) {
            return None;
        }
        let Some(kind) = node.text_at("type") else {
            let finding = Code::MissingKey.error_at(&node.span, "this rule has no `type`");
            self.findings
                .push(finding.with_hint_text("write one such as `{type: not_null, field: title}`"));
            return None;
        };
        let params = node.get("params").cloned().unwrap_or_else(|| YamlNode::empty_map(&kind.span));
        let mut reads = Vec::new();
        let customs = custom::find_rule_types(self.functions);
        let (whole, test) = match BUILTIN_RULE_TYPES.iter().find(|known| known.name == kind.value) {
            Some(known) => {
                self.reject_shadowed_builtin(known.name, &customs);
                (
                    known.tests_whole_output,
                    self.read_builtin_test(known, &kind, params.clone(), &mut reads),
                )
            }
            None => {
                let custom = self.findings.ok_or_report(find_custom_type(&kind, &customs))?;
                (custom.tests_whole_output, self.read_custom_test(custom, &kind, &params))
            }
        };
        let selector =
            self.findings.ok_or_report(parse_selector(&node, &kind, under, whole, &mut reads));
        let when = params.text_at("row_condition").map(|text| parse_condition(&text, &mut reads));
        let rule = ExpectRule {
            id: node.string_at("id").unwrap_or_default(),
            row_condition: self.findings.ok_or_report(when.transpose())?,
            selector: selector?,
            kind: kind.value,
            params: params.to_json().as_object().cloned().unwrap_or_default(),
            severity: match node.lowercase_at("severity").as_deref() {
                Some("warn") => RuleSeverity::Warn,
                Some("info") => RuleSeverity::Info,
                _ => RuleSeverity::Error,
            },
            hint: node.string_at("hint"),
            hash: String::new(),
        };
        Some(RuleConfig { rule: rule.with_hash_and_id(), test: test?, referenced_fields: reads })
    }

    /// Takes out the keys that are no slip for one of a rule's own. Returns whether there were none.
    fn reject_misplaced_params(&mut self, node: &mut YamlNode) -> bool {
        let Some(entries) = node.entries_mut() else { return true };
        let count = entries.len();
        entries.retain(|name, entry| {
            let own = closest_name(name, RULE_KEYS.iter().map(|key| key.name)).is_some();
            let finding = Code::UnknownKey
                .error_at(&entry.key_span, format!("unknown key `{name}` in a rule"));
            let hint = format!("a type's arguments go under `params`: `params: {{{name}: ...}}`");
            self.findings.extend((!own).then(|| finding.with_hint(hint)));
            own
        });
        entries.len() == count
    }

    fn reject_shadowed_builtin(&mut self, name: &str, customs: &[CustomRuleType]) {
        for custom in customs.iter().filter(|custom| custom.name == name) {
            let message = format!("`{name}` is a built-in type of rule");
            let finding =
                Code::InvalidName.error_at(&custom.function.decorator_arguments.span, message);
            self.findings.push(finding.with_hint_text("give the check another name"));
        }
    }

    /// Returns whether all are there.
    fn check_required_params(
        &mut self,
        kind: &SpannedText,
        params: &YamlNode,
        names: &[impl AsRef<str>],
    ) -> bool {
        let names = names.iter().map(AsRef::as_ref);
        let missing: Vec<_> = names.filter(|name| params.get(name).is_none()).collect();
        for name in &missing {
            let message = format!("a rule of type `{}` needs `{name}`", kind.value);
            let hint = format!("write `params: {{{name}: ...}}`");
            self.findings.push(Code::MissingKey.error_at(&kind.span, message).with_hint(hint));
        }
        missing.is_empty()
    }

    fn read_builtin_test(
        &mut self,
        known: &BuiltinRuleType,
        kind: &SpannedText,
        mut params: YamlNode,
        reads: &mut Vec<SpannedText>,
    ) -> Option<RuleTestConfig> {
        let label = format!("the params of `{}`", known.name);
        if !(shape::check(&mut params, &known.params, &label, self.findings)
            && self.check_required_params(kind, &params, known.required))
        {
            return None;
        }
        if known.name != "llm_judge" {
            return self
                .findings
                .ok_or_report(parse_builtin(kind, &params, reads))
                .map(RuleTestConfig::Builtin);
        }
        Some(RuleTestConfig::Judge(JudgeConfig {
            rule: params.string_at("rule")?,
            model: params.string_at("model"),
            votes: params.number_at("votes").map_or(1, |votes| votes as u32),
            context: params.texts_at("context"),
        }))
    }

    fn read_custom_test(
        &mut self,
        custom: &CustomRuleType,
        kind: &SpannedText,
        params: &YamlNode,
    ) -> Option<RuleTestConfig> {
        let declared = custom.params.iter().flatten().chain(&custom.required_params);
        let declared: Vec<_> = declared.map(String::as_str).chain(["row_condition"]).collect();
        for (name, entry) in params.entries() {
            if custom.params.is_some() && !declared.contains(&name) {
                let message = format!("the check `{}` takes no `{name}`", custom.name);
                let otherwise = "add it to `params=` of its `@expectation_check`";
                let hint = unknown_name_hint(name, declared.iter().copied(), otherwise);
                self.findings
                    .push(Code::UnknownKey.error_at(&entry.key_span, message).with_hint(hint));
            }
        }
        let whole = self.check_required_params(kind, params, &custom.required_params);
        whole.then(|| RuleTestConfig::Function(self.functions.resolve_decorated(&custom.function)))
    }
}

fn find_custom_type<'a>(
    kind: &SpannedText,
    customs: &'a [CustomRuleType],
) -> Result<&'a CustomRuleType, Finding> {
    let name = &kind.value;
    let found: Vec<_> = customs.iter().filter(|custom| custom.name == *name).collect();
    match found[..] {
        [custom] => Ok(custom),
        [] => {
            let builtins = BUILTIN_RULE_TYPES.iter().map(|known| known.name);
            let names = customs.iter().map(|custom| custom.name.as_str());
            let hint =
                match closest_name(name, names.chain(builtins.clone().map(|name| name as &str))) {
                    Some(near) => format!("did you mean `{near}`?"),
                    None => format!(
                        "mark a function with `@expectation_check(\"{name}\")`, or use one of {}",
                        builtins.collect::<Vec<_>>().join(", ")
                    ),
                };
            Err(Code::InvalidRule
                .error_at(&kind.span, format!("unknown type of rule `{name}`"))
                .with_hint(hint))
        }
        _ => {
            let files = quoted_list(
                found.iter().map(|custom| custom.function.name.span.file.path.as_str()),
            );
            let message = format!("the check `{name}` is defined more than once: {files}");
            Err(Code::AmbiguousFile
                .error_at(&kind.span, message)
                .with_hint_text("rename all but one"))
        }
    }
}

/// `params` fits the type, and has what it requires.
fn parse_builtin(
    kind: &SpannedText,
    params: &YamlNode,
    reads: &mut Vec<SpannedText>,
) -> Result<BuiltinCheck, Finding> {
    let size = |key| params.number_at(key).map(|size| size as usize);
    let strings = |key| params.texts_at(key).into_iter().map(|text| text.value).collect::<Vec<_>>();
    let text = |key| params.text_at(key).unwrap_or_else(|| kind.clone());
    let is_on = |key| params.flag_at(key) == Some(true);
    let matches = |key, compile: fn(&str) -> Result<RulePattern, String>| {
        let SpannedText { value, span } = text(key);
        let pattern = compile(&value).map_err(|error| {
            let hint = "in YAML, single quotes keep a backslash as it is";
            Code::Syntax.error_at(&span, format!("invalid pattern: {error}")).with_hint_text(hint)
        });
        pattern.map(|pattern| BuiltinCheck::Matches { pattern, negate: is_on("negate") })
    };
    let bounds = CountBounds { equals: size("equals"), min: size("min"), max: size("max") };
    let builtin = match kind.value.as_str() {
        "no_null_fields" => BuiltinCheck::NoNullFields { exclude: strings("exclude") },
        "item_count" => BuiltinCheck::ItemCount(bounds),
        "word_count_between" => BuiltinCheck::WordCount(bounds),
        "word_count_ratio" => {
            BuiltinCheck::WordRatio { most: params.number_at("max_ratio").unwrap_or(1.0) }
        }
        "accepted_values" => {
            let values = params.get("values").map_or(&[][..], YamlNode::items);
            // YAML reads `yes` as a boolean, and the field may hold either that or the word.
            let flags = values.iter().filter(|value| matches!(value.kind, YamlKind::Bool(_)));
            let words = flags.filter_map(source_text);
            let words = words.filter(|word| word.to_lowercase().parse::<bool>().is_err());
            BuiltinCheck::AcceptedValues(
                words.map(Value::from).chain(values.iter().map(YamlNode::to_json)).collect(),
            )
        }
        "matches_regex" => matches("pattern", RulePattern::from_python_regex)?,
        "match_like_pattern" => matches("like_pattern", RulePattern::from_sql_like)?,
        "no_forbidden_phrases" => BuiltinCheck::NoPhrases {
            phrases: strings("phrases"),
            case_sensitive: is_on("case_sensitive"),
        },
        "contains_terms_from" => BuiltinCheck::ContainsTerms {
            terms: strings("terms"),
            least: size("min_matches").unwrap_or(1),
        },
        "expression" => BuiltinCheck::Expression(parse_condition(&text("condition"), reads)?),
        _ => BuiltinCheck::NotNull,
    };
    let hopeless = match &builtin {
        BuiltinCheck::AcceptedValues(values) => values.is_empty(),
        BuiltinCheck::ContainsTerms { terms, least } => terms.len() < *least,
        _ => !bounds.can_be_met(),
    };
    if hopeless {
        let finding = Code::InvalidRule.error_at(&params.span, "no value can meet these params");
        return Err(finding.with_hint_text("loosen them, or every record will use up its repairs"));
    }
    Ok(builtin)
}

fn parse_condition(text: &SpannedText, reads: &mut Vec<SpannedText>) -> Result<Expr, Finding> {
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
    reads.extend(condition.fields().into_iter().map(|field| SpannedText {
        value: field.path[0].clone(),
        span: locator.locate(field.span.clone()),
    }));
    Ok(condition)
}

fn parse_selector(
    rule: &YamlNode,
    kind: &SpannedText,
    under: Option<&SpannedText>,
    whole: bool,
    reads: &mut Vec<SpannedText>,
) -> Result<FieldSelector, Finding> {
    let refuse = |at, message: &str, hint| {
        let message = format!("a rule of type `{}` {message}", kind.value);
        Err(Code::InvalidRule.error_at(at, message).with_hint_text(hint))
    };
    let (written, mut names) = (rule.get("field"), rule.texts_at("field"));
    let selector = match (written, under) {
        (None, None) if whole => FieldSelector::Record,
        (Some(field), _) if whole => {
            return refuse(&field.span, "tests the whole output", "remove `field`");
        }
        (None, Some(_)) if whole => {
            let hint = "move it to the `expectations` at the top level of the schema";
            return refuse(&kind.span, "tests the whole output", hint);
        }
        (Some(field), Some(_)) => {
            let hint = "remove `field`, or move the rule to the top level of the schema";
            return refuse(&field.span, "tests the field that it is written under", hint);
        }
        (None, Some(field)) => {
            names.push(field.clone());
            FieldSelector::Field(field.value.clone())
        }
        _ if names.is_empty() => {
            return refuse(&kind.span, "needs a `field`", "name one of the action's output fields");
        }
        (Some(YamlNode { kind: YamlKind::List(_), .. }), _) => {
            FieldSelector::Fields(names.iter().map(|name| name.value.clone()).collect())
        }
        _ => match names[0].value.strip_suffix("[*]").map(str::to_owned) {
            Some(list) => {
                names[0].value = list.clone();
                FieldSelector::EachItem(list)
            }
            None => FieldSelector::Field(names[0].value.clone()),
        },
    };
    reads.append(&mut names);
    Ok(selector)
}
