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

use self::parts::Part;
use crate::error::UserError;
use crate::text::clipped;

const MOST_RULES: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct BashPolicy {
    pub(crate) rules: Vec<Rule>,
    #[serde(alias = "defaultBehavior")]
    pub(crate) default_behavior: DefaultBehavior,
    #[serde(alias = "denyBehavior")]
    pub(crate) deny_behavior: DenyBehavior,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rule {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) name: Option<String>,
    pub(crate) pattern: String,
    pub(crate) action: Action,
    #[serde(default = "yes")]
    pub(crate) enabled: bool,
}

fn yes() -> bool {
    true
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Action {
    Allow,
    Deny,
}

/// What becomes of a command that no rule matches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DefaultBehavior {
    /// Ask in safe mode, and run it otherwise
    #[default]
    Ask,
    /// Run it without asking
    Allow,
    /// Treat it as a rule that denies it would
    Deny,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub(crate) enum DenyBehavior {
    /// Ask in safe mode, and run it otherwise
    #[default]
    #[value(alias = "ask-user")]
    AskUser,
    /// Never run it
    Block,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Denial {
    pub(crate) reason: String,
    pub(crate) kind: DenialKind,
}

/// The kinds of denial, from the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum DenialKind {
    /// The policy neither allows nor denies the command, so it needs approval in safe mode.
    Unmatched,
    /// The policy denies the command, which needs approval in safe mode.
    Denied,
    /// Nobody may approve the command, and it does not run outside safe mode either.
    Blocked,
}

/// Why the rules cannot be applied to a command, which therefore counts as denied.
#[derive(Debug, PartialEq, Eq)]
struct Opaque(String);

impl Opaque {
    fn uses(what: &str) -> Self {
        Self(format!("the command uses {what}, which the policy cannot see through"))
    }

    fn unparsable() -> Self {
        Self("the command cannot be parsed as bash".into())
    }
}

impl Rule {
    /// The error is a message about the pattern alone.
    pub(crate) fn regex(&self) -> Result<Regex, String> {
        if self.pattern.trim().is_empty() {
            return Err("the pattern is empty".into());
        }
        RegexBuilder::new(&self.pattern).size_limit(1 << 20).build().map_err(|error| {
            let error = error.to_string();
            let why = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("`{}` is not a regular expression: {why}", clipped(&self.pattern, 80))
        })
    }

    fn label(&self) -> &str {
        self.name.as_deref().filter(|name| !name.is_empty()).unwrap_or(&self.pattern)
    }
}

impl BashPolicy {
    /// What a new installation has.
    pub(crate) fn starter() -> Self {
        let rules = [
            ("rm", r"^rm(\s|$)"),
            ("chmod", r"^chmod(\s|$)"),
            ("sudo", r"^sudo(\s|$)"),
            (
                "agac",
                r"^agac\s+(run|retry|batch|start|next|worker|clean|assistant|chat|mcp|ui)(\s|$)",
            ),
        ];
        let rule = |(name, pattern): (&str, &str)| Rule {
            name: Some(name.into()),
            pattern: pattern.into(),
            action: Action::Deny,
            enabled: true,
        };
        Self { rules: rules.map(rule).into(), ..Self::default() }
    }

    pub(crate) fn check(&self) -> Result<()> {
        ensure!(
            self.rules.len() <= MOST_RULES,
            UserError::limit(format!("there are more than {MOST_RULES} bash rules"))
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
    pub(crate) fn allows_anything(&self) -> bool {
        self.default_behavior == DefaultBehavior::Allow
            || self.rules.iter().any(|rule| rule.enabled && rule.action == Action::Allow)
    }

    /// `None` if the command may run.
    pub(crate) fn judge(&self, command: &str) -> Option<Denial> {
        let denied = match self.deny_behavior {
            DenyBehavior::AskUser => DenialKind::Denied,
            DenyBehavior::Block => DenialKind::Blocked,
        };
        match self.objection(command) {
            Ok(unmatched) => Some(Denial { reason: unmatched?, kind: DenialKind::Unmatched }),
            Err(reason) => Some(Denial { reason, kind: denied }),
        }
    }

    /// Judges a command by this policy and an agent's own. It may run if one of them allows it
    /// and neither denies it.
    pub(crate) fn judge_with(&self, other: Option<&Self>, command: &str) -> Option<Denial> {
        let verdicts: Vec<_> =
            [self].into_iter().chain(other).map(|policy| policy.judge(command)).collect();
        let is_allowed = verdicts.contains(&None);
        let strongest = verdicts.into_iter().flatten().max_by_key(|denial| denial.kind);
        strongest.filter(|denial| denial.kind != DenialKind::Unmatched || !is_allowed)
    }

    /// The error says why the command is denied. Otherwise it gives the reason, if any, for which
    /// the rules do not allow it.
    fn objection(&self, command: &str) -> Result<Option<String>, String> {
        let parts = parts::of(command).map_err(|Opaque(reason)| reason)?;
        let enabled = self.rules.iter().filter(|rule| rule.enabled);
        let rules: Vec<_> =
            enabled.map(|rule| Ok((rule, rule.regex()?))).collect::<Result<_, String>>()?;
        let mut unmatched = None;
        for Part { written, plain, writes } in &parts {
            let decisive = rules.iter().find(|(rule, regex)| {
                regex.is_match(written)
                    || rule.action == Action::Deny && plain.iter().any(|form| regex.is_match(form))
            });
            let part = clipped(written, 200);
            let reason = match decisive {
                Some((rule, _)) if rule.action == Action::Deny => {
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
