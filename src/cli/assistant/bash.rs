//! The commands of `agac assistant config` that show, edit and test the bash policy. The policy is
//! an ordered list of rules that decides which shell commands a model may run.

use std::process::ExitCode;

use agac_agent::user_settings::UserSettings;
use agac_base::error::UserError;
use agac_base::text::escape_controls;
use agac_engine::output::format::table;
use agac_lang::bash_policy::{
    BashPolicy, BashRule, BashRuleAction, DefaultBehavior, DenialKind, DenyBehavior,
};
use anyhow::{Context, Result, ensure};

use super::audit::AUDIT_ACTOR;
use crate::cli::flag_values::FlagValue;
use crate::cli::print::print;

#[derive(clap::Subcommand)]
pub(super) enum BashPolicyCommand {
    /// Show the bash policy, or set its behaviours
    #[command(after_help = "Example:\n  agac assistant config bash --deny-behavior block")]
    Bash {
        /// What happens to a command that no rule matches
        #[arg(long, value_name = "BEHAVIOR")]
        #[arg(value_parser = DefaultBehavior::parser())]
        default_behavior: Option<DefaultBehavior>,
        /// What happens to a denied command
        #[arg(long, value_name = "BEHAVIOR")]
        #[arg(value_parser = DenyBehavior::parser())]
        deny_behavior: Option<DenyBehavior>,
    },
    /// Edit the rules of the bash policy; the first that matches decides
    #[command(subcommand, after_help = "Example:\n  agac assistant config rule disable chmod")]
    Rule(BashRuleCommand),
    /// Say whether the bash policy allows a command, without running it
    #[command(after_help = "\
Example:
  agac assistant config test 'ls && rm -r build'

Exit codes: 0 allowed, 1 denied or in need of approval.")]
    Test {
        /// The whole command, as one argument
        command: String,
    },
}

#[derive(clap::Subcommand)]
pub(super) enum BashRuleCommand {
    /// Add a rule
    #[command(
        after_help = "Example:\n  agac assistant config rule add deny '^git push' --name push"
    )]
    Add {
        #[arg(value_parser = BashRuleAction::parser())]
        action: BashRuleAction,
        /// A regular expression, which is looked for in each part of a command
        pattern: String,
        /// The name that a denial shows for the rule
        #[arg(long)]
        name: Option<String>,
        /// The rule's position in the list [default: last]
        #[arg(long, value_name = "N")]
        at: Option<usize>,
    },
    /// Remove a rule
    #[command(after_help = "Example:\n  agac assistant config rule remove 2")]
    Remove(RuleSelectorArgs),
    /// Apply a disabled rule again
    #[command(after_help = "Example:\n  agac assistant config rule enable chmod")]
    Enable(RuleSelectorArgs),
    /// Keep a rule, but do not apply it
    #[command(after_help = "Example:\n  agac assistant config rule disable chmod")]
    Disable(RuleSelectorArgs),
    /// Replace all the rules with the starter rules
    #[command(after_help = "Example:\n  agac assistant config rule reset")]
    Reset,
}

#[derive(clap::Args)]
pub(super) struct RuleSelectorArgs {
    /// The rule's number or name
    rule: String,
}

pub(super) fn run(command: BashPolicyCommand, settings: &UserSettings) -> Result<ExitCode> {
    match command {
        BashPolicyCommand::Test { command } => {
            return test_command(&settings.config()?.tool_policy.bash, &command);
        }
        BashPolicyCommand::Bash { default_behavior: None, deny_behavior: None } => {}
        BashPolicyCommand::Bash { default_behavior, deny_behavior } => {
            settings.update_config(AUDIT_ACTOR, |config| {
                let policy = &mut config.tool_policy.bash;
                policy.default_behavior = default_behavior.unwrap_or(policy.default_behavior);
                policy.deny_behavior = deny_behavior.unwrap_or(policy.deny_behavior);
                Ok(())
            })?;
        }
        BashPolicyCommand::Rule(edit) => {
            settings.update_config(AUDIT_ACTOR, |config| {
                edit.apply(&mut config.tool_policy.bash.rules)
            })?;
        }
    }
    print_policy(settings.config()?.tool_policy.bash)
}

fn print_policy(policy: BashPolicy) -> Result<ExitCode> {
    let BashPolicy { rules, default_behavior, deny_behavior } = policy;
    let mut rows = Vec::new();
    for (index, rule) in rules.into_iter().enumerate() {
        let disabled_mark = if rule.enabled { "" } else { " (disabled)" };
        let action = format!("{}{disabled_mark}", rule.action.flag_name());
        rows.push(vec![
            (index + 1).to_string(),
            action,
            rule.name.unwrap_or_default(),
            rule.pattern,
        ]);
    }
    print(format_args!(
        "{}\ndefault_behavior: {}\ndeny_behavior: {}\n",
        table(&["rule", "action", "name", "pattern"], &rows),
        default_behavior.flag_name(),
        deny_behavior.flag_name()
    ))
}

/// Prints what the policy says of `command`. The exit code is 1 unless it is allowed.
fn test_command(policy: &BashPolicy, command: &str) -> Result<ExitCode> {
    let Some(denial) = policy.evaluate(command) else { return print("allowed\n") };
    let needs_approval = "It needs approval in safe mode, and runs at once outside it.";
    let (heading, outcome) = match denial.kind {
        DenialKind::Unmatched => ("not allowed", needs_approval),
        DenialKind::Denied => ("denied", needs_approval),
        DenialKind::Blocked => ("denied", "It is blocked."),
    };
    // The exit code reports the denial even if the text cannot be printed.
    let _ = print(format_args!("{heading}: {}\n{outcome}\n", escape_controls(&denial.reason)));
    Ok(ExitCode::FAILURE)
}

impl BashRuleCommand {
    fn apply(self, rules: &mut Vec<BashRule>) -> Result<()> {
        match self {
            Self::Add { action, pattern, name, at } => {
                let last = rules.len() + 1;
                let at = at.unwrap_or(last);
                ensure!(
                    (1..=last).contains(&at),
                    UserError::invalid("--at is out of range")
                        .with_hint(format!("give 1 to {last}"))
                );
                rules.insert(at - 1, BashRule { name, pattern, action, enabled: true });
            }
            Self::Remove(selector) => {
                let index = selector.find_index(rules)?;
                rules.remove(index);
            }
            Self::Enable(selector) => {
                let index = selector.find_index(rules)?;
                rules[index].enabled = true;
            }
            Self::Disable(selector) => {
                let index = selector.find_index(rules)?;
                rules[index].enabled = false;
            }
            Self::Reset => *rules = BashPolicy::with_default_rules().rules,
        }
        Ok(())
    }
}

impl RuleSelectorArgs {
    fn find_index(&self, rules: &[BashRule]) -> Result<usize> {
        let Self { rule } = self;
        if let Ok(number) = rule.parse::<usize>()
            && (1..=rules.len()).contains(&number)
        {
            return Ok(number - 1);
        }
        let mut named = (0..rules.len()).filter(|&index| rules[index].name.as_ref() == Some(rule));
        let hint = "`agac assistant config bash` lists the rules with their numbers";
        let index = named.next().with_context(|| {
            UserError::not_found(format!("there is no rule `{rule}`")).with_hint(hint)
        })?;
        ensure!(
            named.next().is_none(),
            UserError::conflict(format!("several rules are named `{rule}`")).with_hint(hint)
        );
        Ok(index)
    }
}
