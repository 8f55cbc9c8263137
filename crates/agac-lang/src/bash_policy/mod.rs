//! Decides whether a shell command may run. It prevents accidents, and is no sandbox.
//!
//! [`screen`] refuses what hides a command or would strain the parser, [`parts`] splits the rest
//! into simple commands, and [`launch`] finds the programs that each of those starts.

mod launch;
mod parts;
mod screen;
#[cfg(test)]
mod tests;
mod word;
mod wrapper;

use anyhow::{Result, anyhow, ensure};
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use self::parts::CommandPart;
use agac_base::error::UserError;
use agac_base::text::truncate_chars;

const MAX_RULES: usize = 200;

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

/// What becomes of a command that no rule matches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DefaultBehavior {
    /// Ask in safe mode, and run it otherwise
    #[default]
    Ask,
    /// Run it without asking
    Allow,
    /// Treat it as a rule that denies it would
    Deny,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DenyBehavior {
    /// Ask in safe mode, and run it otherwise
    #[default]
    AskUser,
    /// Never run it
    Block,
}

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

/// Why the rules cannot be applied to a command, which therefore counts as denied.
#[derive(Debug, PartialEq, Eq)]
struct OpaqueCommandError(String);

impl OpaqueCommandError {
    fn unsupported(what: &str) -> Self {
        Self(format!("the command uses {what}, which the policy cannot see through"))
    }

    fn unparsable() -> Self {
        Self("the command cannot be parsed as bash".into())
    }
}

impl BashRule {
    /// The error is a message about the pattern alone.
    pub fn regex(&self) -> Result<Regex, String> {
        if self.pattern.trim().is_empty() {
            return Err("the pattern is empty".into());
        }
        RegexBuilder::new(&self.pattern).size_limit(1 << 20).build().map_err(|error| {
            let error = error.to_string();
            let why = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("`{}` is not a regular expression: {why}", truncate_chars(&self.pattern, 80))
        })
    }

    fn label(&self) -> &str {
        self.name.as_deref().filter(|name| !name.is_empty()).unwrap_or(&self.pattern)
    }
}

impl BashPolicy {
    /// What a new installation has.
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
        let rule = |(name, pattern): (&str, &str)| BashRule {
            name: Some(name.into()),
            pattern: pattern.into(),
            action: BashRuleAction::Deny,
            enabled: true,
        };
        Self { rules: rules.map(rule).into(), ..Self::default() }
    }

    pub fn validate(&self) -> Result<()> {
        ensure!(
            self.rules.len() <= MAX_RULES,
            UserError::limit(format!("there are more than {MAX_RULES} bash rules"))
                .with_hint("join patterns with `|`")
        );
        for (rule, number) in self.rules.iter().zip(1..) {
            let hint = r"write a pattern such as `^git\s+push`; there is no look-around";
            rule.regex().map_err(|why| {
                anyhow!(UserError::invalid(format!("bash rule {number}: {why}")).with_hint(hint))
            })?;
        }
        Ok(())
    }

    /// Whether any command can run without approval.
    pub fn allows_any_command(&self) -> bool {
        self.default_behavior == DefaultBehavior::Allow
            || self.rules.iter().any(|rule| rule.enabled && rule.action == BashRuleAction::Allow)
    }

    /// `None` if the command may run.
    pub fn evaluate(&self, command: &str) -> Option<Denial> {
        let denied = match self.deny_behavior {
            DenyBehavior::AskUser => DenialKind::Denied,
            DenyBehavior::Block => DenialKind::Blocked,
        };
        match self.apply_rules(command) {
            Ok(unmatched) => Some(Denial { reason: unmatched?, kind: DenialKind::Unmatched }),
            Err(reason) => Some(Denial { reason, kind: denied }),
        }
    }

    /// Judges a command by this policy and an agent's own. It may run if one of them allows it
    /// and neither denies it.
    pub fn evaluate_with(&self, other: Option<&Self>, command: &str) -> Option<Denial> {
        let verdicts: Vec<_> =
            [self].into_iter().chain(other).map(|policy| policy.evaluate(command)).collect();
        let is_allowed = verdicts.contains(&None);
        let strongest = verdicts.into_iter().flatten().max_by_key(|denial| denial.kind);
        strongest.filter(|denial| denial.kind != DenialKind::Unmatched || !is_allowed)
    }

    /// The error says why the command is denied. Otherwise it gives the reason, if any, for which
    /// the rules do not allow it.
    fn apply_rules(&self, command: &str) -> Result<Option<String>, String> {
        let parts = parts::split_command(command).map_err(|OpaqueCommandError(reason)| reason)?;
        let enabled = self.rules.iter().filter(|rule| rule.enabled);
        let rules: Vec<_> =
            enabled.map(|rule| Ok((rule, rule.regex()?))).collect::<Result<_, String>>()?;
        let mut unmatched = None;
        for CommandPart { text: written, normalized_forms: plain, writes_file: writes } in &parts {
            let decisive = rules.iter().find(|(rule, regex)| {
                regex.is_match(written)
                    || rule.action == BashRuleAction::Deny
                        && plain.iter().any(|form| regex.is_match(form))
            });
            let part = truncate_chars(written, 200);
            let reason = match decisive {
                Some((rule, _)) if rule.action == BashRuleAction::Deny => {
                    return Err(format!("the rule `{}` denies `{part}`", rule.label()));
                }
                None => format!("no rule allows `{part}`"),
                Some(_) if *writes => format!("`{part}` redirects to a file"),
                Some(_) => continue,
            };
            match self.default_behavior {
                DefaultBehavior::Allow => {}
                // A later part may yet be denied.
                DefaultBehavior::Ask => unmatched = unmatched.or(Some(reason)),
                DefaultBehavior::Deny => return Err(reason),
            }
        }
        Ok(unmatched)
    }
}
