//! The commands of `agac assistant config` that concern the bash policy.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::{ACTOR, word};
use crate::cli::{print, verdict};
use crate::error::UserError;
use crate::home::Home;
use crate::output::format::table;
use crate::policy::{Action, BashPolicy, DefaultBehavior, DenialKind, DenyBehavior, Rule};
use crate::text::printable;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show the bash policy, or set its behaviours
    #[command(after_help = "Example:\n  agac assistant config bash --deny-behavior block")]
    Bash {
        /// What becomes of a command that no rule matches
        #[arg(long, value_name = "BEHAVIOR")]
        default_behavior: Option<DefaultBehavior>,
        /// What becomes of a denied command
        #[arg(long, value_name = "BEHAVIOR")]
        deny_behavior: Option<DenyBehavior>,
    },
    /// Edit the rules of the bash policy; the first that matches decides
    #[command(subcommand, after_help = "Example:\n  agac assistant config rule disable chmod")]
    Rule(Edit),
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
pub(super) enum Edit {
    /// Add a rule
    #[command(
        after_help = "Example:\n  agac assistant config rule add deny '^git push' --name push"
    )]
    Add {
        action: Action,
        /// A regular expression, which is looked for in each part of a command
        pattern: String,
        /// What a denial calls it
        #[arg(long)]
        name: Option<String>,
        /// Its number in the list [default: last]
        #[arg(long, value_name = "N")]
        at: Option<usize>,
    },
    /// Remove a rule
    #[command(after_help = "Example:\n  agac assistant config rule remove 2")]
    Remove(Which),
    /// Put a rule back in force
    #[command(after_help = "Example:\n  agac assistant config rule enable chmod")]
    Enable(Which),
    /// Keep a rule, but pass over it
    #[command(after_help = "Example:\n  agac assistant config rule disable chmod")]
    Disable(Which),
    /// Replace all the rules with the starter rules
    #[command(after_help = "Example:\n  agac assistant config rule reset")]
    Reset,
}

#[derive(clap::Args)]
pub(super) struct Which {
    /// Its number or its name
    rule: String,
}

pub(super) fn run(command: Command, home: &Home) -> Result<ExitCode> {
    match command {
        Command::Test { command } => return test(&home.config()?.tool_policy.bash, &command),
        Command::Bash { default_behavior: None, deny_behavior: None } => {}
        Command::Bash { default_behavior, deny_behavior } => {
            home.change_config(ACTOR, |config| {
                let policy = &mut config.tool_policy.bash;
                policy.default_behavior = default_behavior.unwrap_or(policy.default_behavior);
                policy.deny_behavior = deny_behavior.unwrap_or(policy.deny_behavior);
                Ok(())
            })?
        }
        Command::Rule(edit) => {
            home.change_config(ACTOR, |config| edit.apply(&mut config.tool_policy.bash.rules))?;
        }
    }
    let BashPolicy { rules, default_behavior, deny_behavior } = home.config()?.tool_policy.bash;
    let rows = rules.into_iter().zip(1..).map(|(rule, number): (Rule, u32)| {
        let action = word(rule.action) + if rule.enabled { "" } else { " (disabled)" };
        vec![number.to_string(), action, rule.name.unwrap_or_default(), rule.pattern]
    });
    print(format_args!(
        "{}\ndefault_behavior: {}\ndeny_behavior: {}\n",
        table(&["rule", "action", "name", "pattern"], &rows.collect::<Vec<_>>()),
        word(default_behavior),
        word(deny_behavior)
    ))
}

fn test(policy: &BashPolicy, command: &str) -> Result<ExitCode> {
    let Some(denial) = policy.judge(command) else { return print("allowed\n") };
    let needs_approval = "It needs approval in safe mode, and runs at once outside it.";
    let (heading, outcome) = match denial.kind {
        DenialKind::Unmatched => ("not allowed", needs_approval),
        DenialKind::Denied => ("denied", needs_approval),
        DenialKind::Blocked => ("denied", "It is blocked."),
    };
    verdict(false, print(format_args!("{heading}: {}\n{outcome}\n", printable(&denial.reason))))
}

impl Edit {
    fn apply(self, rules: &mut Vec<Rule>) -> Result<()> {
        match self {
            Self::Add { action, pattern, name, at } => {
                let last = rules.len() + 1;
                let at = at.unwrap_or(last);
                ensure!(
                    (1..=last).contains(&at),
                    UserError::invalid("--at is out of range")
                        .with_hint(format!("give 1 to {last}"))
                );
                rules.insert(at - 1, Rule { name, pattern, action, enabled: true });
            }
            Self::Remove(which) => drop(rules.remove(which.among(rules)?)),
            Self::Enable(ref which) | Self::Disable(ref which) => {
                let at = which.among(rules)?;
                rules[at].enabled = matches!(self, Self::Enable(_));
            }
            Self::Reset => *rules = BashPolicy::starter().rules,
        }
        Ok(())
    }
}

impl Which {
    fn among(&self, rules: &[Rule]) -> Result<usize> {
        let Self { rule } = self;
        if let Some(number) =
            rule.parse::<usize>().ok().filter(|number| (1..=rules.len()).contains(number))
        {
            return Ok(number - 1);
        }
        let mut named = (0..rules.len()).filter(|&at| rules[at].name.as_ref() == Some(rule));
        let hint = "`agac assistant config bash` lists the rules with their numbers";
        let at = named.next().with_context(|| {
            UserError::not_found(format!("there is no rule `{rule}`")).with_hint(hint)
        })?;
        ensure!(
            named.next().is_none(),
            UserError::conflict(format!("several rules are named `{rule}`")).with_hint(hint)
        );
        Ok(at)
    }
}
