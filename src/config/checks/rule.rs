//! One rule, as it is written.

use serde_json::Value;

use super::custom::{self, CustomType};
use super::types::{RULE, RULE_KEYS, RULE_TYPES, RuleType};
use crate::checks::{Bounds, Builtin, Pattern, Rule, Selector, Severity};
use crate::config::action::Reader;
use crate::config::node::{Kind, Node};
use crate::config::shape;
use crate::config::text_choices::spelling;
use crate::diagnostic::{Code, Finding, Text, nearest, quoted, suggest};
use crate::expr::Expr;
use crate::locator::Locator;
use crate::plan::Function;

pub(crate) struct RuleConfig {
    pub(crate) rule: Rule,
    pub(crate) test: TestConfig,
    /// The output's fields that it names.
    pub(crate) reads: Vec<Text>,
}

pub(crate) enum TestConfig {
    Builtin(Builtin),
    Function(Function),
    Judge(JudgeConfig),
}

pub(crate) struct JudgeConfig {
    pub(crate) rule: String,
    pub(crate) model: Option<String>,
    pub(crate) votes: u32,
    pub(crate) context: Vec<Text>,
}

impl Reader<'_> {
    /// `under` is the field of a schema that the rule is written under.
    pub(super) fn rule(&mut self, written: &Node, under: Option<&Text>) -> Option<RuleConfig> {
        let mut node = written.clone();
        let placed = self.refuse_stray_params(&mut node);
        if !(shape::check(&mut node, &RULE, "a rule", self.findings) && placed) {
            return None;
        }
        let Some(kind) = node.text_at("type") else {
            let finding = Code::MissingKey.at(&node.span, "this rule has no `type`");
            self.findings.push(finding.fix("write one such as `{type: not_null, field: title}`"));
            return None;
        };
        let params = node.get("params").cloned().unwrap_or_else(|| Node::empty_map(&kind.span));
        let mut reads = Vec::new();
        let customs = custom::all(self.functions);
        let (whole, test) = match RULE_TYPES.iter().find(|known| known.name == kind.value) {
            Some(known) => {
                self.refuse_shadows(known.name, &customs);
                (known.whole, self.builtin(known, &kind, params.clone(), &mut reads))
            }
            None => {
                let custom = self.findings.keep(find_custom(&kind, &customs))?;
                (custom.whole, self.custom(custom, &kind, &params))
            }
        };
        let selector = self.findings.keep(selector(&node, &kind, under, whole, &mut reads));
        let when = params.text_at("row_condition").map(|text| condition(&text, &mut reads));
        let rule = Rule {
            id: node.string_at("id").unwrap_or_default(),
            when: self.findings.keep(when.transpose())?,
            selector: selector?,
            kind: kind.value,
            params: params.to_json().as_object().cloned().unwrap_or_default(),
            severity: match node.word_at("severity").as_deref() {
                Some("warn") => Severity::Warn,
                Some("info") => Severity::Info,
                _ => Severity::Error,
            },
            hint: node.string_at("hint"),
            hash: String::new(),
        };
        Some(RuleConfig { rule: rule.sealed(), test: test?, reads })
    }

    /// Takes out the keys that are no slip for one of a rule's own. Returns whether there were none.
    fn refuse_stray_params(&mut self, node: &mut Node) -> bool {
        let Some(entries) = node.entries_mut() else { return true };
        let count = entries.len();
        entries.retain(|name, entry| {
            let own = nearest(name, RULE_KEYS.iter().map(|key| key.name)).is_some();
            let finding =
                Code::UnknownKey.at(&entry.key, format!("unknown key `{name}` in a rule"));
            let hint = format!("a type's arguments go under `params`: `params: {{{name}: ...}}`");
            self.findings.extend((!own).then(|| finding.hint(hint)));
            own
        });
        entries.len() == count
    }

    fn refuse_shadows(&mut self, name: &str, customs: &[CustomType]) {
        for custom in customs.iter().filter(|custom| custom.name == name) {
            let message = format!("`{name}` is a built-in type of rule");
            let finding = Code::InvalidName.at(&custom.marked.arguments.span, message);
            self.findings.push(finding.fix("give the check another name"));
        }
    }

    /// Returns whether all are there.
    fn require(&mut self, kind: &Text, params: &Node, names: &[impl AsRef<str>]) -> bool {
        let names = names.iter().map(AsRef::as_ref);
        let missing: Vec<_> = names.filter(|name| params.get(name).is_none()).collect();
        for name in &missing {
            let message = format!("a rule of type `{}` needs `{name}`", kind.value);
            let hint = format!("write `params: {{{name}: ...}}`");
            self.findings.push(Code::MissingKey.at(&kind.span, message).hint(hint));
        }
        missing.is_empty()
    }

    fn builtin(
        &mut self,
        known: &RuleType,
        kind: &Text,
        mut params: Node,
        reads: &mut Vec<Text>,
    ) -> Option<TestConfig> {
        let label = format!("the params of `{}`", known.name);
        if !(shape::check(&mut params, &known.params, &label, self.findings)
            && self.require(kind, &params, known.required))
        {
            return None;
        }
        if known.name != "llm_judge" {
            return self.findings.keep(builtin(kind, &params, reads)).map(TestConfig::Builtin);
        }
        Some(TestConfig::Judge(JudgeConfig {
            rule: params.string_at("rule")?,
            model: params.string_at("model"),
            votes: params.number_at("votes").map_or(1, |votes| votes as u32),
            context: params.texts_at("context"),
        }))
    }

    fn custom(&mut self, custom: &CustomType, kind: &Text, params: &Node) -> Option<TestConfig> {
        let declared = custom.params.iter().flatten().chain(&custom.required);
        let declared: Vec<_> = declared.map(String::as_str).chain(["row_condition"]).collect();
        for (name, entry) in params.entries() {
            if custom.params.is_some() && !declared.contains(&name) {
                let message = format!("the check `{}` takes no `{name}`", custom.name);
                let otherwise = "add it to `params=` of its `@expectation_check`";
                let hint = suggest(name, declared.iter().copied(), otherwise);
                self.findings.push(Code::UnknownKey.at(&entry.key, message).hint(hint));
            }
        }
        let whole = self.require(kind, params, &custom.required);
        whole.then(|| TestConfig::Function(self.functions.function(&custom.marked)))
    }
}

fn find_custom<'a>(kind: &Text, customs: &'a [CustomType]) -> Result<&'a CustomType, Finding> {
    let name = &kind.value;
    let found: Vec<_> = customs.iter().filter(|custom| custom.name == *name).collect();
    match found[..] {
        [custom] => Ok(custom),
        [] => {
            let builtins = RULE_TYPES.iter().map(|known| known.name);
            let names = customs.iter().map(|custom| custom.name.as_str());
            let hint = match nearest(name, names.chain(builtins.clone().map(|name| name as &str))) {
                Some(near) => format!("did you mean `{near}`?"),
                None => format!(
                    "mark a function with `@expectation_check(\"{name}\")`, or use one of {}",
                    builtins.collect::<Vec<_>>().join(", ")
                ),
            };
            Err(Code::InvalidRule
                .at(&kind.span, format!("unknown type of rule `{name}`"))
                .hint(hint))
        }
        _ => {
            let files =
                quoted(found.iter().map(|custom| custom.marked.name.span.file.path.as_str()));
            let message = format!("the check `{name}` is defined more than once: {files}");
            Err(Code::AmbiguousFile.at(&kind.span, message).fix("rename all but one"))
        }
    }
}

/// `params` fits the type, and has what it requires.
fn builtin(kind: &Text, params: &Node, reads: &mut Vec<Text>) -> Result<Builtin, Finding> {
    let size = |key| params.number_at(key).map(|size| size as usize);
    let strings = |key| params.texts_at(key).into_iter().map(|text| text.value).collect::<Vec<_>>();
    let text = |key| params.text_at(key).unwrap_or_else(|| kind.clone());
    let is_on = |key| params.flag_at(key) == Some(true);
    let matches = |key, compile: fn(&str) -> Result<Pattern, String>| {
        let Text { value, span } = text(key);
        let pattern = compile(&value).map_err(|error| {
            let hint = "in YAML, single quotes keep a backslash as it is";
            Code::Syntax.at(&span, format!("invalid pattern: {error}")).fix(hint)
        });
        pattern.map(|pattern| Builtin::Matches { pattern, negate: is_on("negate") })
    };
    let bounds = Bounds { equals: size("equals"), min: size("min"), max: size("max") };
    let builtin = match kind.value.as_str() {
        "no_null_fields" => Builtin::NoNullFields { exclude: strings("exclude") },
        "item_count" => Builtin::ItemCount(bounds),
        "word_count_between" => Builtin::WordCount(bounds),
        "word_count_ratio" => {
            Builtin::WordRatio { most: params.number_at("max_ratio").unwrap_or(1.0) }
        }
        "accepted_values" => {
            let values = params.get("values").map_or(&[][..], Node::items);
            // YAML reads `yes` as a boolean, and the field may hold either that or the word.
            let flags = values.iter().filter(|value| matches!(value.kind, Kind::Bool(_)));
            let words = flags.filter_map(spelling);
            let words = words.filter(|word| word.to_lowercase().parse::<bool>().is_err());
            Builtin::Accepted(
                words.map(Value::from).chain(values.iter().map(Node::to_json)).collect(),
            )
        }
        "matches_regex" => matches("pattern", Pattern::python)?,
        "match_like_pattern" => matches("like_pattern", Pattern::like)?,
        "no_forbidden_phrases" => Builtin::NoPhrases {
            phrases: strings("phrases"),
            case_sensitive: is_on("case_sensitive"),
        },
        "contains_terms_from" => {
            Builtin::Terms { terms: strings("terms"), least: size("min_matches").unwrap_or(1) }
        }
        "expression" => Builtin::Expression(condition(&text("condition"), reads)?),
        _ => Builtin::NotNull,
    };
    let hopeless = match &builtin {
        Builtin::Accepted(values) => values.is_empty(),
        Builtin::Terms { terms, least } => terms.len() < *least,
        _ => !bounds.can_be_met(),
    };
    if hopeless {
        let finding = Code::InvalidRule.at(&params.span, "no value can meet these params");
        return Err(finding.fix("loosen them, or every record will use up its repairs"));
    }
    Ok(builtin)
}

fn condition(text: &Text, reads: &mut Vec<Text>) -> Result<Expr, Finding> {
    if text.value.trim_start().starts_with("udf:") {
        let finding = Code::InvalidRule.at(&text.span, "a rule's condition cannot call a function");
        return Err(
            finding.fix("mark it with `@expectation_check`, and name it as the rule's `type`")
        );
    }
    let condition = Expr::parse(&text.value).map_err(|error| {
        Code::Syntax.at(&text.locate(error.span), error.message).hint(error.hint)
    })?;
    let locator = Locator::new(text);
    reads.extend(condition.fields().into_iter().map(|field| Text {
        value: field.path[0].clone(),
        span: locator.locate(field.span.clone()),
    }));
    Ok(condition)
}

fn selector(
    rule: &Node,
    kind: &Text,
    under: Option<&Text>,
    whole: bool,
    reads: &mut Vec<Text>,
) -> Result<Selector, Finding> {
    let refuse = |at, message: &str, hint| {
        let message = format!("a rule of type `{}` {message}", kind.value);
        Err(Code::InvalidRule.at(at, message).fix(hint))
    };
    let (written, mut names) = (rule.get("field"), rule.texts_at("field"));
    let selector = match (written, under) {
        (None, None) if whole => Selector::Record,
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
            Selector::Field(field.value.clone())
        }
        _ if names.is_empty() => {
            return refuse(&kind.span, "needs a `field`", "name one of the action's output fields");
        }
        (Some(Node { kind: Kind::List(_), .. }), _) => {
            Selector::Several(names.iter().map(|name| name.value.clone()).collect())
        }
        _ => match names[0].value.strip_suffix("[*]").map(str::to_owned) {
            Some(list) => {
                names[0].value = list.clone();
                Selector::Each(list)
            }
            None => Selector::Field(names[0].value.clone()),
        },
    };
    reads.append(&mut names);
    Ok(selector)
}
