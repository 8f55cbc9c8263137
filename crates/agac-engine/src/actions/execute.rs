//! The entry point for a task, which is one action's work on one record. It picks the code for the
//! action's kind: a model, a Python tool, an MCP tool or a review.

use agac_llm::SlotProvider;
use agac_store::record::Outcome;
use agac_workflow::plan::{Action, ActionWork};

use super::executor::Executor;
use super::fold::FoldRun;
use super::llm_task::LlmTask;
use super::mock_rule::MockRule;
use super::task::{RunStop, TaskExit, TaskLog, TaskRequest};

impl Executor<'_> {
    /// Does `action`'s work on one record. `slots` bounds the requests in flight, and `log`
    /// collects what is to be stored with the outcome.
    pub(crate) async fn execute_task(
        &self,
        action: &Action,
        mut request: TaskRequest,
        slots: &impl SlotProvider,
        log: &mut TaskLog,
    ) -> Result<Outcome, RunStop> {
        let result = async {
            // Take the permit before any other `await`, so that records get permits in the same
            // order in which they may spend the `judge_budget`.
            let _record_permit = match self.agent_resources_for(action) {
                Some(resources) => Box::pin(resources.acquire_record_permit()).await,
                None => None,
            };
            // Imports are checked at the first task: a tool that cannot be imported must stop the
            // run before any call is paid for, yet a run with no work must not start Python.
            self.import_check.get_or_try_init(|| Box::pin(self.python.check_imports())).await?;

            let fold = action.grouping.as_ref().and_then(|grouping| grouping.fold.as_ref());
            if let Some(group) = request.group.take_if(|_| fold.is_none()) {
                let members = group.load_members(&group.members)?;
                request.view.set_group(action, &group.key, members.len(), members);
            }
            let folded = fold.zip(request.group.take());

            let stub_origin = || request.view.mock.as_ref().map(|_| MockRule::stub_origin());
            let tool_outcome = match (&action.work, self.client(action.id)) {
                (ActionWork::Llm(llm), Some(client)) => {
                    let task = LlmTask { executor: self, action, llm, client, request, slots };
                    let Some((fold, group)) = folded else { return task.run(log).await };
                    return Box::pin(FoldRun { task: &task, fold, group }.run(log)).await;
                }
                (ActionWork::Review(_), _) => return self.run_review(action, request, log),
                (ActionWork::Tool(tool), _) => {
                    log.notes.origin = stub_origin();
                    self.run_record_tool(action, tool, &request).await?
                }
                (ActionWork::Mcp(mcp), _) => {
                    log.notes.origin = stub_origin();
                    Box::pin(self.run_mcp_action(action, mcp, &request, slots)).await?
                }
                _ => unreachable!(
                    "`flow`, `run_level` and the scheduler handle the other kinds of work"
                ),
            };
            self.check_tool_outputs(action, tool_outcome, &request, slots, log)
                .await
                .map_err(TaskExit::Stop)
        };
        result.await.or_else(TaskExit::into_outcome)
    }
}
