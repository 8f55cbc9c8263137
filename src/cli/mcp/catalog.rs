//! The list of tools that the server offers. None takes a path, and none deletes a store.

use super::tool::ParameterKind::{
    self, Choice, Count, Dollars, Sandbox, State, Switch, Text, TextList,
};
use super::tool::ToolEffect::{self, ReadOnly, Run, SandboxRun, SteppedRun};
use super::tool::ToolHandler::{self, BuiltIn, Process, Query};
use super::tool::{ServedTool, ToolParameter};
use super::{built_in, queries};

const fn tool(
    name: &'static str,
    handler: ToolHandler,
    effect: ToolEffect,
    description: &'static str,
    parameters: &'static [ToolParameter],
) -> ServedTool {
    ServedTool { name, description, handler, effect, parameters }
}

/// An optional parameter. If the tool runs as a child process, it becomes the flag of the same
/// name.
const fn optional(
    name: &'static str,
    kind: ParameterKind,
    description: &'static str,
) -> ToolParameter {
    ToolParameter { name, flag: Some(name), kind, description, is_required: false }
}

const fn required(parameter: ToolParameter) -> ToolParameter {
    ToolParameter { is_required: true, ..parameter }
}

const fn with_flag(flag: &'static str, parameter: ToolParameter) -> ToolParameter {
    ToolParameter { flag: Some(flag), ..parameter }
}

const fn positional(parameter: ToolParameter) -> ToolParameter {
    ToolParameter { flag: None, ..required(parameter) }
}

const WORKFLOW: ToolParameter = required(optional("workflow", Text, "The workflow's name"));
const OPTIONAL_WORKFLOW: ToolParameter = optional("workflow", Text, "Only this workflow");
const WORKFLOW_OR_RUN: ToolParameter =
    ToolParameter { description: "The workflow's name, or the id of a stepped run", ..WORKFLOW };
const ACTION: ToolParameter = optional("action", Text, "The action's name");
const RECORD: ToolParameter = optional("record", Text, "The source_guid of one record");
const RUN: ToolParameter = optional("run", Text, "The stepped run's id; else the active one");
const FAKE_RESULTS: ToolParameter =
    optional("sandbox", Sandbox, "Read the sandbox's results, not the real ones");
const FAKE_ANSWERS: ToolParameter =
    optional("sandbox", Sandbox, "Use fake answers and the sandbox's own store");
const SCENARIO: ToolParameter = optional(
    "scenario",
    Choice(&["happy", "chaos"]),
    "In the sandbox, no faults or some of each; else as sandbox.yml says",
);
const SELECT: ToolParameter = optional(
    "select",
    TextList,
    "Only these actions: `a`, `a+` with those below it, `+a` with those above",
);
const FRESH: ToolParameter =
    optional("fresh", Switch, "Forget the stored results, and make every call again");
const RERUN: ToolParameter = optional("rerun", TextList, "Redo these actions and those below");
const WHERE: ToolParameter =
    optional("where", Text, "Rerun only the records for which this guard holds");
const RECORD_LIMIT: ToolParameter = with_flag(
    "record-limit",
    optional("record_limit", Count(1), "Only the first records of each file"),
);
const BUDGET: ToolParameter = optional("budget", Dollars, "Most dollars to spend");
const STATE: ToolParameter =
    with_flag("set", optional("state", State, "Keys to set in the workflow's state"));

pub(super) const TOOLS: &[ServedTool] = &[
    tool(
        "manual",
        BuiltIn(built_in::manual),
        ReadOnly,
        "Read a short guide to agac that lists the manual's pages, or one of those pages",
        &[optional("page", Text, "A page, such as `guards.md`")],
    ),
    tool(
        "list_workflows",
        Query(queries::list_workflows),
        ReadOnly,
        "List the workflows, broken ones too",
        &[],
    ),
    tool(
        "config_schema",
        BuiltIn(built_in::config_schema),
        ReadOnly,
        "Get the JSON Schema of a kind of settings file",
        &[required(optional("kind", Choice(&["project", "workflow", "branch"]), "The file"))],
    ),
    tool(
        "validate",
        Query(queries::validate),
        ReadOnly,
        "Check workflows, and get each mistake with its place and a fix",
        &[OPTIONAL_WORKFLOW, optional("strict", Switch, "Fail on warnings too")],
    ),
    tool(
        "inspect",
        Query(queries::inspect),
        ReadOnly,
        "Get a workflow's actions by level",
        &[WORKFLOW],
    ),
    tool(
        "inspect_action",
        Query(queries::inspect_action),
        ReadOnly,
        "Get one action, with its defaults applied and its prompt",
        &[WORKFLOW, required(ACTION)],
    ),
    tool(
        "inspect_context",
        Query(queries::inspect_context),
        ReadOnly,
        "Get the fields that one action can see",
        &[WORKFLOW, required(ACTION)],
    ),
    tool(
        "schema",
        Query(queries::schema),
        ReadOnly,
        "Get each action's input and output",
        &[WORKFLOW],
    ),
    tool(
        "plan",
        Process(&["plan", "--json"]),
        ReadOnly,
        "Find out what a real run would do and cost, and spend nothing",
        &[WORKFLOW, SELECT, FRESH, RERUN, WHERE, RECORD_LIMIT],
    ),
    tool(
        "run",
        Process(&["run", "--park-reviews"]),
        Run,
        "Run a workflow, or go on where its last run stopped. Its Python tools really run",
        &[
            WORKFLOW,
            FAKE_ANSWERS,
            SCENARIO,
            SELECT,
            FRESH,
            RERUN,
            WHERE,
            RECORD_LIMIT,
            BUDGET,
            STATE,
        ],
    ),
    tool(
        "retry",
        Process(&["retry", "--park-reviews"]),
        Run,
        "Redo the failed records, and carry them through the actions below",
        &[
            WORKFLOW,
            FAKE_ANSWERS,
            SCENARIO,
            optional("from", Text, "Only failures at this action and below it"),
            RECORD,
            with_flag("dry-run", optional("dry_run", Switch, "Only list what would be redone")),
            BUDGET,
        ],
    ),
    tool(
        "sandbox_check",
        Process(&["sandbox", "check", "--format=json"]),
        SandboxRun,
        "Run workflows afresh on fake answers, and compare them with sandbox_expected.yml",
        &[OPTIONAL_WORKFLOW, SCENARIO],
    ),
    tool(
        "status",
        Query(queries::status),
        ReadOnly,
        "See how far each action is",
        &[WORKFLOW_OR_RUN, FAKE_RESULTS],
    ),
    tool(
        "preview",
        Query(queries::preview),
        ReadOnly,
        "Get a page of an action's records",
        &[
            WORKFLOW_OR_RUN,
            required(ACTION),
            optional("limit", Count(1), "Most records; 10 by default"),
            optional("offset", Count(0), "Records to pass over first"),
            FAKE_RESULTS,
        ],
    ),
    tool(
        "records",
        Query(queries::records),
        ReadOnly,
        "Get stored records, or one field of each, as JSON lines. `preview` pages through many",
        &[
            WORKFLOW_OR_RUN,
            ACTION,
            RECORD,
            optional("field", Text, "A path such as `content.classify.label`"),
            FAKE_RESULTS,
        ],
    ),
    tool(
        "dispositions",
        Query(queries::dispositions),
        ReadOnly,
        "Count what became of each action's records",
        &[
            WORKFLOW_OR_RUN,
            ACTION,
            optional("quarantined", Switch, "List the failed ones, with reasons"),
            optional("filtered", Switch, "List the filtered ones, with reasons"),
            FAKE_RESULTS,
        ],
    ),
    tool(
        "lineage",
        Query(queries::lineage),
        ReadOnly,
        "Get all that happened to one record, from its input row on",
        &[
            WORKFLOW_OR_RUN,
            required(RECORD),
            optional("brief", Switch, "Leave out prompts and replies"),
            FAKE_RESULTS,
        ],
    ),
    tool(
        "traces",
        Query(queries::traces),
        ReadOnly,
        "Get the prompts that an action sent and the replies that came back",
        &[WORKFLOW_OR_RUN, required(ACTION), RECORD, FAKE_RESULTS],
    ),
    tool(
        "usage",
        Query(queries::usage),
        ReadOnly,
        "Get the tokens and the cost",
        &[WORKFLOW_OR_RUN, FAKE_RESULTS],
    ),
    tool(
        "diff",
        Query(queries::diff),
        ReadOnly,
        "See which outputs the latest run changed, field by field",
        &[WORKFLOW_OR_RUN, ACTION, FAKE_RESULTS],
    ),
    tool(
        "expect_report",
        Query(queries::expect_report),
        ReadOnly,
        "Count how the outputs fared against their rules",
        &[WORKFLOW_OR_RUN, ACTION, FAKE_RESULTS],
    ),
    tool(
        "show",
        Query(queries::show),
        ReadOnly,
        "Get the levels and edges of a workflow that may be stepped through",
        &[positional(WORKFLOW)],
    ),
    tool(
        "ps",
        Query(queries::ps),
        ReadOnly,
        "List the stepped runs that are not over",
        &[optional("all", Switch, "Also the completed and cancelled ones")],
    ),
    tool("state", Query(queries::state), ReadOnly, "Get the state of a stepped run", &[RUN]),
    tool(
        "start",
        Process(&["start", "--json"]),
        SteppedRun,
        "Start a real run to step through with `next`, and make it the active one",
        &[positional(WORKFLOW), STATE],
    ),
    tool(
        "next",
        Process(&["next", "--json", "--park-reviews"]),
        SteppedRun,
        "Execute the next level of a stepped run, on real models",
        &[
            RUN,
            optional("step", Switch, "Only report the current level"),
            with_flag(
                "until-done",
                optional("until_done", Switch, "Go on until it ends, pauses or waits"),
            ),
            optional("retry", Switch, "Redo the failed tasks"),
            optional("skip", TextList, "Give up these tasks"),
            BUDGET,
        ],
    ),
    tool(
        "set_state",
        Process(&["state", "--json"]),
        SteppedRun,
        "Edit a stepped run's state",
        &[RUN, required(STATE)],
    ),
    tool(
        "cancel",
        Process(&["cancel", "--json"]),
        SteppedRun,
        "End a stepped run for good",
        &[RUN],
    ),
];
