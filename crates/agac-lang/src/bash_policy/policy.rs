//! The bash policy, which decides whether an agent may run a shell command. It prevents accidents,
//! and is not a sandbox.
//!
//! A command line is split into its simple commands, and each is decided by the first enabled rule
//! whose regular expression matches it. In "safe mode", a person is asked to approve what the
//! policy does not allow.

use agac_base::error::UserError;
use agac_base::text::truncate_chars;
use anyhow::{Result, anyhow, ensure};
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::error::OpaqueCommandError;
use super::parts::{CommandPart, split_command};

const MAX_RULES: usize = 200;
const MAX_COMPILED_PATTERN_BYTES: usize = 1 << 20;
const MAX_QUOTED_PATTERN_CHARS: usize = 80;
const MAX_QUOTED_COMMAND_CHARS: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BashPolicy {
    pub rules: Vec<BashRule>,
    #[serde(alias = "defaultBehavior")]
    pub default_behavior: DefaultBehavior,
    #[serde(alias = "denyBehavior")]
    pub deny_behavior: DenyBehavior,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BashRule {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub pattern: String,
    pub action: BashRuleAction,
    #[serde(default = "default_enabled")]
    pub enabled: bool,
}

fn default_enabled() -> bool {
    true
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BashRuleAction {
    Allow,
    Deny,
}

/// What happens to a command that no rule matches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DefaultBehavior {
    /// Ask for approval in safe mode, and run the command otherwise.
    #[default]
    Ask,
    /// Run the command without asking.
    Allow,
    /// Treat the command as if a rule denied it.
    Deny,
}

/// What happens to a command that the policy denies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DenyBehavior {
    /// Ask for approval in safe mode, and run the command otherwise.
    #[default]
    AskUser,
    /// Never run the command.
    Block,
}

/// Why a command may not run right away, and whether a person can approve it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Denial {
    pub reason: String,
    pub kind: DenialKind,
}

/// The kinds of denial, from the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DenialKind {
    /// The policy neither allows nor denies the command, so it needs approval in safe mode.
    Unmatched,
    /// The policy denies the command, which needs approval in safe mode.
    Denied,
    /// Nobody may approve the command, and it does not run outside safe mode either.
    Blocked,
}

impl BashRule {
    /// Compiles the pattern. The error's message is about the pattern, and does not name the rule.
    pub fn regex(&self) -> Result<Regex, String> {
        if self.pattern.trim().is_empty() {
            return Err("the pattern is empty".into());
        }
        RegexBuilder::new(&self.pattern).size_limit(MAX_COMPILED_PATTERN_BYTES).build().map_err(
            |error| {
                let error = error.to_string();
                // The regex crate's message draws the pattern first, and ends with the reason.
                let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
                format!(
                    "`{}` is not a regular expression: {reason}",
                    truncate_chars(&self.pattern, MAX_QUOTED_PATTERN_CHARS)
                )
            },
        )
    }

    fn label(&self) -> &str {
        self.name.as_deref().filter(|name| !name.is_empty()).unwrap_or(&self.pattern)
    }

    /// Returns whether this rule, compiled as `regex`, matches. An allow rule is matched only
    /// against the text as written. A deny rule is also matched against the normalized forms, so
    /// that `"rm"`, `/bin/rm` or `env rm` cannot evade it.
    fn matches(&self, regex: &Regex, part: &CommandPart) -> bool {
        regex.is_match(&part.text)
            || self.action == BashRuleAction::Deny
                && part.normalized_forms.iter().any(|form| regex.is_match(form))
    }
}

impl BashPolicy {
    /// Returns the policy that a new installation has.
    pub fn with_default_rules() -> Self {
        let rules = [
            ("rm", r"^rm(\s|$)"),
            ("chmod", r"^chmod(\s|$)"),
            ("sudo", r"^sudo(\s|$)"),
            (
                "agac",
                r"^agac\s+(run|retry|batch|start|next|worker|clean|assistant|chat|mcp|ui)(\s|$)",
            ),
        ];
        let deny_rule = |(name, pattern): (&str, &str)| BashRule {
            name: Some(name.into()),
            pattern: pattern.into(),
            action: BashRuleAction::Deny,
            enabled: true,
        };
        Self { rules: rules.map(deny_rule).into(), ..Self::default() }
    }

    /// Checks that there are not too many rules, and that each pattern compiles.
    pub fn validate(&self) -> Result<()> {
        ensure!(
            self.rules.len() <= MAX_RULES,
            UserError::limit(format!("there are more than {MAX_RULES} bash rules"))
                .with_hint("join patterns with `|`")
        );
        for (rule, number) in self.rules.iter().zip(1..) {
            let hint = r"write a pattern such as `^git\s+push`; there is no look-around";
            rule.regex().map_err(|reason| {
                anyhow!(UserError::invalid(format!("bash rule {number}: {reason}")).with_hint(hint))
            })?;
        }
        Ok(())
    }

    /// Returns whether any command at all can run without approval.
    pub fn allows_any_command(&self) -> bool {
        self.default_behavior == DefaultBehavior::Allow
            || self.rules.iter().any(|rule| rule.enabled && rule.action == BashRuleAction::Allow)
    }

    /// Returns why a command may not run, or `None` if it may.
    pub fn evaluate(&self, command: &str) -> Option<Denial> {
        let denied = match self.deny_behavior {
            DenyBehavior::AskUser => DenialKind::Denied,
            DenyBehavior::Block => DenialKind::Blocked,
        };
        match self.apply_rules(command) {
            Ok(unmatched) => unmatched.map(|reason| Denial { reason, kind: DenialKind::Unmatched }),
            Err(reason) => Some(Denial { reason, kind: denied }),
        }
    }

    /// Evaluates a command against this policy and `other`, which is an agent's own policy. The
    /// command may run if at least one policy allows it and neither denies it.
    pub fn evaluate_with(&self, other: Option<&Self>, command: &str) -> Option<Denial> {
        let verdicts: Vec<_> =
            [self].into_iter().chain(other).map(|policy| policy.evaluate(command)).collect();
        let is_allowed = verdicts.contains(&None);
        let strongest = verdicts.into_iter().flatten().max_by_key(|denial| denial.kind);
        strongest.filter(|denial| denial.kind != DenialKind::Unmatched || !is_allowed)
    }

    /// Applies the rules to each part of a command. `Err` says why the command is denied,
    /// `Ok(Some)` says why it is neither allowed nor denied, and `Ok(None)` means that it is
    /// allowed.
    fn apply_rules(&self, command: &str) -> Result<Option<String>, String> {
        let parts = split_command(command).map_err(|OpaqueCommandError(reason)| reason)?;
        let enabled = self.rules.iter().filter(|rule| rule.enabled);
        let rules: Vec<_> =
            enabled.map(|rule| Ok((rule, rule.regex()?))).collect::<Result<_, String>>()?;
        let mut unmatched = None;
        for part in &parts {
            let first_match = rules.iter().find(|(rule, regex)| rule.matches(regex, part));
            let text = truncate_chars(&part.text, MAX_QUOTED_COMMAND_CHARS);
            let reason = match first_match {
                Some((rule, _)) if rule.action == BashRuleAction::Deny => {
                    return Err(format!("the rule `{}` denies `{text}`", rule.label()));
                }
                None => format!("no rule allows `{text}`"),
                // An allow rule does not extend to writing a file by redirection.
                Some(_) if part.writes_file => format!("`{text}` redirects to a file"),
                Some(_) => continue,
            };
            match self.default_behavior {
                DefaultBehavior::Allow => {}
                // Keep checking, since a later part may still be denied.
                DefaultBehavior::Ask => unmatched = unmatched.or(Some(reason)),
                DefaultBehavior::Deny => return Err(reason),
            }
        }
        Ok(unmatched)
    }
}
