//! The tools that only read. Each calls the engine's API and writes its answer as JSON.
//!
//! A call's arguments have been checked against its tool's schema, so a required one is there.

use std::sync::Arc;

use agac_base::error::UserError;
use agac_engine::api::results::{
    ChangeCounts, DispositionFilter, ExportFormat, RecordIdPrefix, RecordQuery, UsageQuery,
};
use agac_engine::api::{
    ApiNotice, CappedOutput, FindingsPlace, ProjectApi, ValidationRequest, inspect,
};
use agac_engine::output::format::write_json_array;
use agac_workflow::compile::CompileOptions;
use agac_workflow::plan::Plan;
use anyhow::{Result, ensure};
use uuid::Uuid;

use super::arguments::ToolArguments;

/// What a query is given.
pub(super) struct QueryCall<'a> {
    pub(super) api: &'a ProjectApi,
    pub(super) arguments: &'a ToolArguments,
    pub(super) out: &'a mut CappedOutput,
}

pub(super) type Query = fn(QueryCall) -> Result<()>;

impl QueryCall<'_> {
    fn plan(&self) -> Result<Arc<Plan>> {
        self.api.compile(&self.arguments.workflow(), &CompileOptions::default())
    }

    fn record_guid(&self) -> Result<Option<Uuid>> {
        let Some(text) = self.arguments.text("record") else { return Ok(None) };
        let guid = text.parse().map_err(|_| {
            UserError::invalid("`record` is not a source_guid").with_hint("`preview` shows the ids")
        })?;
        Ok(Some(guid))
    }
}

pub(super) fn list_workflows(call: QueryCall) -> Result<()> {
    call.out.write_json(&call.api.list_workflows())
}

pub(super) fn validate(call: QueryCall) -> Result<()> {
    let report = call.api.validate(&ValidationRequest {
        workflow: call.arguments.text("workflow").map(|_| call.arguments.workflow()),
        user_code: None,
        is_strict: call.arguments.is_on("strict"),
    })?;
    // A failed validation takes priority over the write error of a report that is too long.
    let written = call.out.write_json(&report);
    ensure!(report.valid, UserError::invalid("the check did not pass"));
    written
}

pub(super) fn inspect(call: QueryCall) -> Result<()> {
    let plan = call.plan()?;
    call.out.write_json(&inspect::levels_view(&plan))
}

pub(super) fn inspect_action(call: QueryCall) -> Result<()> {
    let plan = call.plan()?;
    call.out.write_json(&inspect::action_view(&plan, call.arguments.required("action"))?)
}

pub(super) fn inspect_context(call: QueryCall) -> Result<()> {
    let plan = call.plan()?;
    call.out.write_json(&inspect::context_view(&plan, call.arguments.required("action"))?)
}

pub(super) fn schema(call: QueryCall) -> Result<()> {
    let plan = call.plan()?;
    call.out.write_json(&inspect::fields_view(&plan))
}

pub(super) fn status(call: QueryCall) -> Result<()> {
    call.out.write_json(&call.api.status(&call.arguments.workflow())?)
}

pub(super) fn preview(QueryCall { api, arguments, out }: QueryCall) -> Result<()> {
    let offset = arguments.count("offset").unwrap_or(0);
    let action = arguments.required("action");
    api.write_record_page(&arguments.workflow(), action, offset, arguments.count("limit"), out)
}

pub(super) fn records(call: QueryCall) -> Result<()> {
    let workflow = call.arguments.workflow();
    let query = RecordQuery {
        action: call.arguments.text("action").map(str::to_owned),
        source_guid: call.record_guid()?,
        field: call.arguments.text("field").map(str::to_owned),
        ..RecordQuery::default()
    };
    let results = call.api.results(&workflow)?;
    let export = results.export(&query)?;
    let written = export.write(call.out, ExportFormat::Jsonl);
    if let Some(warning) = export.warning(&workflow) {
        call.api.notify(ApiNotice::Warning(warning));
    }
    written
}

pub(super) fn dispositions(QueryCall { api, arguments, out }: QueryCall) -> Result<()> {
    let results = api.results(&arguments.workflow())?;
    let filter = DispositionFilter {
        action: arguments.text("action"),
        quarantined: arguments.is_on("quarantined"),
        filtered: arguments.is_on("filtered"),
    };
    if filter.quarantined || filter.filtered {
        write_json_array(out, results.list_dispositions(filter)?)
    } else {
        out.write_json(&results.count_dispositions(filter.action)?)
    }
}

pub(super) fn lineage(QueryCall { api, arguments, out }: QueryCall) -> Result<()> {
    let id = RecordIdPrefix::parse(arguments.required("record")).map_err(UserError::invalid)?;
    let mut lineage = api.lineage(&arguments.workflow(), &id)?;
    if arguments.is_on("brief") {
        lineage.remove_calls();
    }
    out.write_json(&lineage)
}

pub(super) fn traces(call: QueryCall) -> Result<()> {
    let record = call.record_guid()?;
    let results = call.api.results_of_last_run(&call.arguments.workflow())?;
    write_json_array(call.out, results.traces(call.arguments.required("action"), record)?)
}

pub(super) fn usage(call: QueryCall) -> Result<()> {
    call.out.write_json(&call.api.usage(&call.arguments.workflow(), UsageQuery::ByAction)?)
}

pub(super) fn diff(QueryCall { api, arguments, out }: QueryCall) -> Result<()> {
    let results = api.results_of_last_run(&arguments.workflow())?;
    let mut counts = ChangeCounts::new(&results.store, &results.graph, arguments.text("action"))?;
    write_json_array(out, counts.all_changes()?)
}

pub(super) fn expect_report(QueryCall { api, arguments, out }: QueryCall) -> Result<()> {
    out.write_json(&api.expectation_report(&arguments.workflow(), arguments.text("action"))?)
}

pub(super) fn show(QueryCall { api, arguments, out }: QueryCall) -> Result<()> {
    out.write_coded_json(api.describe_workflow(&arguments.workflow(), FindingsPlace::ErrorMessage))
}

pub(super) fn ps(call: QueryCall) -> Result<()> {
    call.out.write_json(&call.api.list_stepped_runs(call.arguments.is_on("all")))
}

pub(super) fn state(QueryCall { api, arguments, out }: QueryCall) -> Result<()> {
    let run = api.stepped_runs().find(arguments.text("run"));
    out.write_coded_json(run.and_then(|run| Ok(run.read_snapshot()?.state)))
}
