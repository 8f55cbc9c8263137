//! Reads one rule of an `expect` block or a schema: its type (built in, a Python function or a
//! model as judge), its parameters and the output fields that it tests.

use agac_base::diagnostic::{
    Code, Finding, SpannedText, closest_name, quoted_list, unknown_name_hint,
};
use agac_lang::checks::{BuiltinCheck, ExpectRule, FieldSelector, RuleSeverity};

use super::builtin::{parse_builtin, parse_condition};
use super::custom;
use super::custom::CustomRuleType;
use super::types::{BUILTIN_RULE_TYPES, BuiltinRuleType, RULE_KEYS, RULE_SHAPE};
use crate::config::reader::ActionReader;
use crate::config::validation::check_shape;
use crate::config::yaml_node::{YamlKind, YamlNode};
use crate::plan::PythonFunction;

pub struct RuleConfig {
    pub rule: ExpectRule,
    pub test: RuleTestConfig,
    /// The fields of the output that the rule names.
    pub(crate) referenced_fields: Vec<SpannedText>,
}

/// The test that decides whether a rule passes.
pub enum RuleTestConfig {
    Builtin(BuiltinCheck),
    Function(PythonFunction),
    Judge(JudgeConfig),
}

/// An `llm_judge` rule, which asks a model whether a value meets a requirement.
pub struct JudgeConfig {
    /// The requirement, in words.
    pub rule: String,
    pub model: Option<String>,
    pub votes: u32,
    /// Further fields that the judge is shown.
    pub context: Vec<SpannedText>,
}

impl ActionReader<'_> {
    /// Reads one rule. `parent_field` is the field of a schema that the rule is written under.
    pub(super) fn read_rule(
        &mut self,
        written: &YamlNode,
        parent_field: Option<&SpannedText>,
    ) -> Option<RuleConfig> {
        let mut node = written.clone();
        let has_only_rule_keys = self.reject_misplaced_params(&mut node);
        let fits_shape = check_shape(&mut node, &RULE_SHAPE, "a rule", self.findings);
        if !fits_shape || !has_only_rule_keys {
            return None;
        }
        let Some(type_name) = node.text_at("type") else {
            let finding = Code::MissingKey.error_at(&node.span, "this rule has no `type`");
            self.findings
                .push(finding.with_hint_text("write one such as `{type: not_null, field: title}`"));
            return None;
        };
        let params =
            node.get("params").cloned().unwrap_or_else(|| YamlNode::empty_map(&type_name.span));
        let mut referenced_fields = Vec::new();
        let custom_types = custom::find_rule_types(self.functions);
        let (tests_whole_output, test) =
            match BUILTIN_RULE_TYPES.iter().find(|builtin| builtin.name == type_name.value) {
                Some(builtin) => {
                    self.reject_shadowed_builtin(builtin.name, &custom_types);
                    (
                        builtin.tests_whole_output,
                        self.read_builtin_test(
                            builtin,
                            &type_name,
                            params.clone(),
                            &mut referenced_fields,
                        ),
                    )
                }
                None => {
                    let custom =
                        self.findings.ok_or_report(find_custom_type(&type_name, &custom_types))?;
                    (custom.tests_whole_output, self.read_custom_test(custom, &type_name, &params))
                }
            };
        let selector = self.findings.ok_or_report(parse_selector(
            &node,
            &type_name,
            parent_field,
            tests_whole_output,
            &mut referenced_fields,
        ));
        let row_condition = params
            .text_at("row_condition")
            .map(|text| parse_condition(&text, &mut referenced_fields));
        let rule = ExpectRule {
            id: node.string_at("id").unwrap_or_default(),
            row_condition: self.findings.ok_or_report(row_condition.transpose())?,
            selector: selector?,
            kind: type_name.value,
            params: params.to_json().as_object().cloned().unwrap_or_default(),
            severity: match node.lowercase_at("severity").as_deref() {
                Some("warn") => RuleSeverity::Warn,
                Some("info") => RuleSeverity::Info,
                _ => RuleSeverity::Error,
            },
            hint: node.string_at("hint"),
            // `with_hash_and_id` fills this in below, along with a missing id.
            hash: String::new(),
        };
        Some(RuleConfig { rule: rule.with_hash_and_id(), test: test?, referenced_fields })
    }

    /// Reports and removes the keys that do not resemble a rule's own keys, as they probably belong
    /// under `params`. Returns `true` if no key was removed.
    fn reject_misplaced_params(&mut self, node: &mut YamlNode) -> bool {
        let Some(entries) = node.entries_mut() else { return true };
        let count = entries.len();
        entries.retain(|name, entry| {
            let is_rule_key = closest_name(name, RULE_KEYS.iter().map(|key| key.name)).is_some();
            if !is_rule_key {
                let finding = Code::UnknownKey
                    .error_at(&entry.key_span, format!("unknown key `{name}` in a rule"));
                let hint =
                    format!("a type's arguments go under `params`: `params: {{{name}: ...}}`");
                self.findings.push(finding.with_hint(hint));
            }
            is_rule_key
        });
        entries.len() == count
    }

    /// Refuses the project's rule types that have the name of a built-in one.
    fn reject_shadowed_builtin(&mut self, name: &str, custom_types: &[CustomRuleType]) {
        for custom in custom_types.iter().filter(|custom| custom.name == name) {
            let message = format!("`{name}` is a built-in type of rule");
            let finding =
                Code::InvalidName.error_at(&custom.function.decorator_arguments.span, message);
            self.findings.push(finding.with_hint_text("give the check another name"));
        }
    }

    /// Reports each of `names` that `params` lacks. Returns `true` if none is missing.
    fn check_required_params(
        &mut self,
        type_name: &SpannedText,
        params: &YamlNode,
        names: &[impl AsRef<str>],
    ) -> bool {
        let names = names.iter().map(AsRef::as_ref);
        let missing: Vec<_> = names.filter(|name| params.get(name).is_none()).collect();
        for name in &missing {
            let message = format!("a rule of type `{}` needs `{name}`", type_name.value);
            let hint = format!("write `params: {{{name}: ...}}`");
            self.findings.push(Code::MissingKey.error_at(&type_name.span, message).with_hint(hint));
        }
        missing.is_empty()
    }

    fn read_builtin_test(
        &mut self,
        builtin: &BuiltinRuleType,
        type_name: &SpannedText,
        mut params: YamlNode,
        referenced_fields: &mut Vec<SpannedText>,
    ) -> Option<RuleTestConfig> {
        let label = format!("the params of `{}`", builtin.name);
        if !(check_shape(&mut params, &builtin.params, &label, self.findings)
            && self.check_required_params(type_name, &params, builtin.required))
        {
            return None;
        }
        if builtin.name != "llm_judge" {
            return self
                .findings
                .ok_or_report(parse_builtin(type_name, &params, referenced_fields))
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
        type_name: &SpannedText,
        params: &YamlNode,
    ) -> Option<RuleTestConfig> {
        let declared = custom.params.iter().flatten().chain(&custom.required_params);
        let declared: Vec<_> = declared.map(String::as_str).chain(["row_condition"]).collect();
        for (name, entry) in params.entries() {
            if custom.params.is_some() && !declared.contains(&name) {
                let message = format!("the check `{}` takes no `{name}`", custom.name);
                let fallback_hint = "add it to `params=` of its `@expectation_check`";
                let hint = unknown_name_hint(name, declared.iter().copied(), fallback_hint);
                self.findings
                    .push(Code::UnknownKey.error_at(&entry.key_span, message).with_hint(hint));
            }
        }
        if !self.check_required_params(type_name, params, &custom.required_params) {
            return None;
        }
        Some(RuleTestConfig::Function(self.functions.resolve_decorated(&custom.function)))
    }
}

fn find_custom_type<'a>(
    type_name: &SpannedText,
    custom_types: &'a [CustomRuleType],
) -> Result<&'a CustomRuleType, Finding> {
    let name = &type_name.value;
    let found: Vec<_> = custom_types.iter().filter(|custom| custom.name == *name).collect();
    match found[..] {
        [custom] => Ok(custom),
        [] => {
            let builtins = BUILTIN_RULE_TYPES.iter().map(|builtin| builtin.name);
            let names = custom_types.iter().map(|custom| custom.name.as_str());
            let hint =
                match closest_name(name, names.chain(builtins.clone().map(|name| name as &str))) {
                    Some(suggestion) => format!("did you mean `{suggestion}`?"),
                    None => format!(
                        "mark a function with `@expectation_check(\"{name}\")`, or use one of {}",
                        builtins.collect::<Vec<_>>().join(", ")
                    ),
                };
            Err(Code::InvalidRule
                .error_at(&type_name.span, format!("unknown type of rule `{name}`"))
                .with_hint(hint))
        }
        _ => {
            let files = quoted_list(
                found.iter().map(|custom| custom.function.name.span.file.path.as_str()),
            );
            let message = format!("the check `{name}` is defined more than once: {files}");
            Err(Code::AmbiguousFile
                .error_at(&type_name.span, message)
                .with_hint_text("rename all but one"))
        }
    }
}

/// Decides which fields a rule tests, and adds them to `referenced_fields`.
fn parse_selector(
    rule: &YamlNode,
    type_name: &SpannedText,
    parent_field: Option<&SpannedText>,
    tests_whole_output: bool,
    referenced_fields: &mut Vec<SpannedText>,
) -> Result<FieldSelector, Finding> {
    let fail = |at, message: &str, hint| {
        let message = format!("a rule of type `{}` {message}", type_name.value);
        Err(Code::InvalidRule.error_at(at, message).with_hint_text(hint))
    };
    let written = rule.get("field");
    let mut names = rule.texts_at("field");
    let selector = match (written, parent_field) {
        (None, None) if tests_whole_output => FieldSelector::Record,
        (Some(field), _) if tests_whole_output => {
            return fail(&field.span, "tests the whole output", "remove `field`");
        }
        (None, Some(_)) if tests_whole_output => {
            let hint = "move it to the `expectations` at the top level of the schema";
            return fail(&type_name.span, "tests the whole output", hint);
        }
        (Some(field), Some(_)) => {
            let hint = "remove `field`, or move the rule to the top level of the schema";
            return fail(&field.span, "tests the field that it is written under", hint);
        }
        (None, Some(field)) => {
            names.push(field.clone());
            FieldSelector::Field(field.value.clone())
        }
        _ if names.is_empty() => {
            return fail(
                &type_name.span,
                "needs a `field`",
                "name one of the action's output fields",
            );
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
    referenced_fields.append(&mut names);
    Ok(selector)
}
