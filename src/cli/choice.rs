//! The flags that choose what a run does, and what it pays for again.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use uuid::Uuid;

use super::workflow::StoredResults;
use super::{buffered_stdout, print_stderr};
use agac_base::diagnostic::unknown_name_hint;
use agac_base::environment::Environment;
use agac_base::error::UserError;
use agac_base::text::{self, escape_controls};
use agac_engine::output::format::{self, pluralize};
use agac_engine::runner::{RedoFilter, RedoRequest, selector};
use agac_engine::scheduler::{EngineSettings, InputLimits};
use agac_lang::expr::Expr;
use agac_store::record::WorkflowGraph;
use agac_workflow::plan::{ActionId, Plan};

#[derive(clap::Args)]
#[command(next_help_heading = "What to run")]
pub(super) struct RunSelectionArgs {
    /// Only these actions: `a`, `a+` with those below it, `+a` with those above (repeatable)
    #[arg(short, long, value_name = "ACTIONS", num_args = 1..)]
    select: Vec<String>,
    /// Pay for every call again; each stored result stays until it is replaced
    #[arg(long)]
    fresh: bool,
    /// Pay again for this action and those below it (repeatable)
    #[arg(long, value_name = "ACTION", conflicts_with = "fresh")]
    rerun: Vec<String>,
    /// Rerun only the records for which this guard expression holds
    #[arg(long = "where", value_name = "EXPR", requires = "rerun")]
    condition: Option<String>,
    /// Rerun only the records in this file, one source_guid on each line
    #[arg(long, value_name = "FILE", requires = "rerun")]
    records: Option<PathBuf>,
    /// Take only the first N records of each file, at every action [env: AGAC_RECORD_LIMIT]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    record_limit: Option<u64>,
    /// Take only the first N input files [env: AGAC_FILE_LIMIT]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    file_limit: Option<u64>,
}

impl RunSelectionArgs {
    /// `settings` with the choice made, and what to get new answers for.
    pub(super) fn resolve(
        &self,
        plan: &Plan,
        settings: EngineSettings,
    ) -> Result<(EngineSettings, RedoRequest)> {
        if plan.environment.get_os("AGAC_MAX_RECORDS").is_some() {
            bail!(
                UserError::invalid("AGAC_MAX_RECORDS is no longer read")
                    .with_hint("set AGAC_RECORD_LIMIT instead")
            );
        }
        let limits = InputLimits {
            records: limit_from_flag_or_env(
                self.record_limit,
                "AGAC_RECORD_LIMIT",
                &plan.environment,
            )?,
            files: limit_from_flag_or_env(self.file_limit, "AGAC_FILE_LIMIT", &plan.environment)?,
        };
        let graph = WorkflowGraph::from_plan(plan);
        let selected = (!self.select.is_empty()).then(|| selector::select(&graph, &self.select));
        let selected = selected.transpose()?;
        let (actions, narrowing) = self.resolve_rerun(plan, &graph)?;
        let mut redone = graph.with_descendants(actions.iter().copied());
        if let Some(selected) = &selected {
            if let Some(&left) = actions.iter().find(|&&id| !selected[id]) {
                let name = &graph.nodes[left].name;
                bail!(
                    UserError::invalid(format!(
                        "--rerun names `{name}`, which --select leaves out"
                    ))
                    .with_hint("select it too")
                );
            }
            redone.iter_mut().zip(selected).for_each(|(redone, selected)| *redone &= selected);
        }
        let redo = match (&selected, narrowing) {
            (Some(selected), _) if self.fresh => RedoRequest::Actions(selected.clone()),
            (None, _) if self.fresh => RedoRequest::Everything,
            _ if actions.is_empty() => RedoRequest::Nothing,
            (_, Some(narrowing)) => RedoRequest::Records { actions, redone, narrowing },
            (_, None) => RedoRequest::Actions(redone),
        };
        Ok((EngineSettings { limits, selected_actions: selected, ..settings }, redo))
    }

    fn resolve_rerun(
        &self,
        plan: &Plan,
        graph: &WorkflowGraph,
    ) -> Result<(Vec<ActionId>, Option<RedoFilter>)> {
        let named = self.rerun.iter().map(|name| selector::actions_named(graph, name));
        let actions = named.collect::<Result<Vec<_>>>()?.concat();
        if self.condition.is_none() && self.records.is_none() {
            return Ok((actions, None));
        }
        if self.rerun.len() > 1 {
            bail!(
                UserError::invalid("--where and --records narrow one action")
                    .with_hint("give --rerun once")
            );
        }
        let condition =
            self.condition.as_ref().map(|text| parse_condition(text, plan, graph, &actions));
        let records = self.records.as_deref().map(read_guids);
        let (condition, records) = (condition.transpose()?, records.transpose()?);
        Ok((actions, Some(RedoFilter { condition, records })))
    }

    /// Prints the stored records that `--rerun` matches, in the form that `--records` reads.
    pub(super) fn print_rerun_matches(&self, plan: &Plan) -> Result<()> {
        let stored = StoredResults::open_as_last_run(&plan.name)?;
        let graph = WorkflowGraph::from_plan(plan);
        let (actions, narrowing) = self.resolve_rerun(plan, &graph)?;
        let (narrowing, mut out, mut matched) =
            (narrowing.unwrap_or_default(), buffered_stdout(), 0);
        for family in stored.store.resolved_row_trees(&graph)? {
            for guid in narrowing.matching_guids(&family?, &graph, &actions)? {
                writeln!(out, "{guid}")?;
                matched += 1;
            }
        }
        out.flush()?;
        let names = escape_controls(&self.rerun.join(", ")).into_owned();
        print_stderr(format_args!(
            "A rerun would redo {} from {names} down.\n",
            pluralize(matched, "record")
        ));
        Ok(())
    }
}

/// The variable is read here, and not by the parser, because it may come from `.env`.
fn limit_from_flag_or_env(
    flag: Option<u64>,
    variable: &str,
    environment: &Environment,
) -> Result<Option<u64>> {
    let text = environment.get(variable).unwrap_or_default();
    if flag.is_some() || text.trim().is_empty() {
        return Ok(flag);
    }
    let limit = text.trim().parse().ok().filter(|&limit| limit > 0);
    limit.map(Some).with_context(|| {
        UserError::invalid(format!("{variable} is `{text}`"))
            .with_hint("set it to a whole number from 1 up, or unset it")
    })
}

/// A bare field is the action's own.
fn parse_condition(
    text: &str,
    plan: &Plan,
    graph: &WorkflowGraph,
    actions: &[ActionId],
) -> Result<Expr> {
    let mut expr = Expr::parse(text).map_err(|error| {
        anyhow!(UserError::invalid(format!("--where: {}", error.message)).with_hint(error.hint))
    })?;
    let visible = graph.with_ancestors(actions.iter().copied());
    let visible = || plan.actions.iter().filter(|action| visible[action.id]);
    for field in expr.fields_mut() {
        let (own, name) = (&plan.actions[actions[0]], &field.path[0]);
        let is_namespace = name == "source" || visible().any(|action| action.name == *name);
        if own.output_fields.iter().any(|field| field.name == *name)
            && (field.path.len() == 1 || !is_namespace)
        {
            field.path.insert(0, own.name.clone());
        } else if !is_namespace {
            let names = visible().map(|action| action.name.as_str()).chain(["source"]);
            let hint = unknown_name_hint(name, names, "put text in quotes");
            bail!(
                UserError::invalid(format!(
                    "--where reads `{name}`, which `{}` does not hold",
                    own.name
                ))
                .with_hint(hint)
            );
        }
    }
    Ok(expr)
}

fn read_guids(file: &Path) -> Result<HashSet<Uuid>> {
    let shown = format::display_path(file);
    let text = text::read_text_file(file).with_context(|| format!("cannot read {shown}"))?;
    let lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty());
    let parse = |(number, line): (u64, &str)| {
        line.parse().map_err(|_| {
            let line = text::truncate_chars(line, 60);
            anyhow!(
                UserError::invalid(format!("{shown}:{number}: `{line}` is not a source_guid"))
                    .with_hint("put one on each line")
            )
        })
    };
    lines.map(parse).collect()
}
