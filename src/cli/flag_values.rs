//! The names and help of the engine's enums, for flags that take one of a few values.
//!
//! The library crates do not depend on clap, so their enums cannot derive `ValueEnum`.

use agac_agent::user_settings::UserRole;
use agac_engine::scheduler::ExecutionMode;
use agac_lang::bash_policy::{BashRuleAction, DefaultBehavior, DenyBehavior};
use agac_workflow::config::ConfigFileKind;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

/// An enum that a flag takes.
pub(super) trait FlagValue: Copy + PartialEq + Send + Sync + 'static {
    /// Each variant, with the name that a user types and its line of help, which may be empty.
    const VARIANTS: &'static [(Self, &'static str, &'static str)];

    /// The parser to give to clap as `value_parser`.
    fn parser() -> impl TypedValueParser<Value = Self> {
        let possible_values = Self::VARIANTS.iter().map(|&(_, name, help)| {
            let value = PossibleValue::new(name);
            if help.is_empty() { value } else { value.help(help) }
        });
        PossibleValuesParser::new(possible_values).try_map(|typed| {
            let mut variants = Self::VARIANTS.iter();
            let found = variants.find(|(_, name, _)| name.eq_ignore_ascii_case(&typed));
            found.map(|(variant, ..)| *variant).ok_or("no such value")
        })
    }

    /// The name that a user types for this variant.
    fn flag_name(self) -> &'static str {
        let found = Self::VARIANTS.iter().find(|(variant, ..)| *variant == self);
        found.map_or("", |(_, name, _)| name)
    }
}

impl FlagValue for ConfigFileKind {
    const VARIANTS: &'static [(Self, &'static str, &'static str)] = &[
        (Self::Project, "project", "agent_actions.yml"),
        (Self::Workflow, "workflow", "A file in agent_config/"),
        (Self::Branch, "branch", "A file in branches/"),
    ];
}

impl FlagValue for ExecutionMode {
    const VARIANTS: &'static [(Self, &'static str, &'static str)] = &[
        (Self::Auto, "auto", "Each record moves on as soon as its own inputs are ready"),
        (Self::Parallel, "parallel", "One level at a time, its actions together"),
        (Self::Sequential, "sequential", "One action at a time"),
    ];
}

impl FlagValue for UserRole {
    const VARIANTS: &'static [(Self, &'static str, &'static str)] = &[
        (Self::Viewer, "viewer", "Reads"),
        (Self::Operator, "operator", "Also starts, steps and cancels runs, and reviews records"),
        (
            Self::Developer,
            "developer",
            "Also has the assistant run commands and change files, as the server's own account",
        ),
        (Self::Admin, "admin", "Also manages settings, users, souls, skills and memory"),
    ];
}

impl FlagValue for BashRuleAction {
    const VARIANTS: &'static [(Self, &'static str, &'static str)] =
        &[(Self::Allow, "allow", ""), (Self::Deny, "deny", "")];
}

impl FlagValue for DefaultBehavior {
    const VARIANTS: &'static [(Self, &'static str, &'static str)] = &[
        (Self::Ask, "ask", "Ask in safe mode, and run it otherwise"),
        (Self::Allow, "allow", "Run it without asking"),
        (Self::Deny, "deny", "Treat it as a rule that denies it would"),
    ];
}

impl FlagValue for DenyBehavior {
    const VARIANTS: &'static [(Self, &'static str, &'static str)] = &[
        (Self::AskUser, "ask_user", "Ask in safe mode, and run it otherwise"),
        (Self::Block, "block", "Never run it"),
    ];
}
