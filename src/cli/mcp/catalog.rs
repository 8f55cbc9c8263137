//! The commands that are served. None takes a path, and none deletes a store.

use super::tool::CommandEffect::{self, ReadOnly, Run, SandboxRun, SteppedRun};
use super::tool::ParameterKind::{
    self, Choice, Count, Dollars, Sandbox, State, Switch, Text, TextList,
};
use super::tool::{CommandParameter, CommandTool};

/// The one tool that is answered in this process.
pub(super) const MANUAL_TOOL: &str = "manual";

type StaticStr = &'static str;

const fn optional(
    name: StaticStr,
    flag: StaticStr,
    kind: ParameterKind,
    about: StaticStr,
) -> CommandParameter {
    CommandParameter { name, flag, kind, description: about, is_required: false }
}

const fn required(parameter: CommandParameter) -> CommandParameter {
    CommandParameter { is_required: true, ..parameter }
}

const fn positional(parameter: CommandParameter) -> CommandParameter {
    CommandParameter { flag: "", ..required(parameter) }
}

const fn tool(
    (name, command): (StaticStr, StaticStr),
    effect: CommandEffect,
    about: StaticStr,
    parameters: &'static [CommandParameter],
) -> CommandTool {
    CommandTool { name, description: about, command, effect, parameters }
}

const WORKFLOW: CommandParameter =
    required(optional("workflow", "workflow", Text, "The workflow's name"));
const OPTIONAL_WORKFLOW: CommandParameter =
    optional("workflow", "workflow", Text, "Only this workflow");
const WORKFLOW_OR_RUN: CommandParameter =
    CommandParameter { description: "The workflow's name, or the id of a stepped run", ..WORKFLOW };
const ACTION: CommandParameter = optional("action", "action", Text, "The action's name");
const RECORD: CommandParameter =
    optional("record", "record", Text, "The source_guid of one record");
const RUN: CommandParameter =
    optional("run", "run", Text, "The stepped run's id; else the active one");
const FAKE_RESULTS: CommandParameter =
    optional("sandbox", "sandbox", Sandbox, "Read the sandbox's results, not the real ones");
const FAKE_ANSWERS: CommandParameter =
    optional("sandbox", "sandbox", Sandbox, "Use fake answers and the sandbox's own store");
const SCENARIO: CommandParameter = optional(
    "scenario",
    "scenario",
    Choice(&["happy", "chaos"]),
    "In the sandbox, no faults or some of each; else as sandbox.yml says",
);
const SELECT: CommandParameter = optional(
    "select",
    "select",
    TextList,
    "Only these actions: `a`, `a+` with those below it, `+a` with those above",
);
const FRESH: CommandParameter =
    optional("fresh", "fresh", Switch, "Forget the stored results, and make every call again");
const RERUN: CommandParameter =
    optional("rerun", "rerun", TextList, "Redo these actions and those below");
const WHERE: CommandParameter =
    optional("where", "where", Text, "Rerun only the records for which this guard holds");
const RECORD_LIMIT: CommandParameter =
    optional("record_limit", "record-limit", Count(1), "Only the first records of each file");
const BUDGET: CommandParameter = optional("budget", "budget", Dollars, "Most dollars to spend");
const STATE: CommandParameter =
    optional("state", "set", State, "Keys to set in the workflow's state");

pub(super) const TOOLS: &[CommandTool] = &[
    tool(
        (MANUAL_TOOL, ""),
        ReadOnly,
        "Read a short guide to agac that lists the manual's pages, or one of those pages",
        &[optional("page", "", Text, "A page, such as `guards.md`")],
    ),
    tool(("list_workflows", "ls --json"), ReadOnly, "List the workflows, broken ones too", &[]),
    tool(
        ("config_schema", "config-schema"),
        ReadOnly,
        "Get the JSON Schema of a kind of settings file",
        &[positional(optional("kind", "", Choice(&["project", "workflow", "branch"]), "The file"))],
    ),
    tool(
        ("validate", "validate --format=json"),
        ReadOnly,
        "Check workflows, and get each mistake with its place and a fix",
        &[OPTIONAL_WORKFLOW, optional("strict", "strict", Switch, "Fail on warnings too")],
    ),
    tool(("inspect", "inspect --json"), ReadOnly, "Get a workflow's actions by level", &[WORKFLOW]),
    tool(
        ("inspect_action", "inspect action --json"),
        ReadOnly,
        "Get one action, with its defaults applied and its prompt",
        &[WORKFLOW, positional(ACTION)],
    ),
    tool(
        ("inspect_context", "inspect context --json"),
        ReadOnly,
        "Get the fields that one action can see",
        &[WORKFLOW, positional(ACTION)],
    ),
    tool(("schema", "schema --json"), ReadOnly, "Get each action's input and output", &[WORKFLOW]),
    tool(
        ("plan", "plan --json"),
        ReadOnly,
        "Find out what a real run would do and cost, and spend nothing",
        &[WORKFLOW, SELECT, FRESH, RERUN, WHERE, RECORD_LIMIT],
    ),
    tool(
        ("run", "run --park-reviews"),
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
        ("retry", "retry --park-reviews"),
        Run,
        "Redo the failed records, and carry them through the actions below",
        &[
            WORKFLOW,
            FAKE_ANSWERS,
            SCENARIO,
            optional("from", "from", Text, "Only failures at this action and below it"),
            RECORD,
            optional("dry_run", "dry-run", Switch, "Only list what would be redone"),
            BUDGET,
        ],
    ),
    tool(
        ("sandbox_check", "sandbox check --format=json"),
        SandboxRun,
        "Run workflows afresh on fake answers, and compare them with sandbox_expected.yml",
        &[OPTIONAL_WORKFLOW, SCENARIO],
    ),
    tool(
        ("status", "status --json"),
        ReadOnly,
        "See how far each action is",
        &[WORKFLOW_OR_RUN, FAKE_RESULTS],
    ),
    tool(
        ("preview", "preview --format=raw"),
        ReadOnly,
        "Get a page of an action's records",
        &[
            WORKFLOW_OR_RUN,
            required(ACTION),
            optional("limit", "limit", Count(1), "Most records; 10 by default"),
            optional("offset", "offset", Count(0), "Records to pass over first"),
            FAKE_RESULTS,
        ],
    ),
    tool(
        ("records", "records --format=jsonl"),
        ReadOnly,
        "Get stored records, or one field of each, as JSON lines. `preview` pages through many",
        &[
            WORKFLOW_OR_RUN,
            ACTION,
            CommandParameter { flag: "source-guid", ..RECORD },
            optional("field", "field", Text, "A path such as `content.classify.label`"),
            FAKE_RESULTS,
        ],
    ),
    tool(
        ("dispositions", "dispositions --json"),
        ReadOnly,
        "Count what became of each action's records",
        &[
            WORKFLOW_OR_RUN,
            ACTION,
            optional("quarantined", "quarantined", Switch, "List the failed ones, with reasons"),
            optional("filtered", "filtered", Switch, "List the filtered ones, with reasons"),
            FAKE_RESULTS,
        ],
    ),
    tool(
        ("lineage", "lineage --json"),
        ReadOnly,
        "Get all that happened to one record, from its input row on",
        &[
            WORKFLOW_OR_RUN,
            positional(RECORD),
            optional("brief", "brief", Switch, "Leave out prompts and replies"),
            FAKE_RESULTS,
        ],
    ),
    tool(
        ("traces", "traces --json"),
        ReadOnly,
        "Get the prompts that an action sent and the replies that came back",
        &[WORKFLOW_OR_RUN, required(ACTION), RECORD, FAKE_RESULTS],
    ),
    tool(
        ("usage", "usage --json"),
        ReadOnly,
        "Get the tokens and the cost",
        &[WORKFLOW_OR_RUN, FAKE_RESULTS],
    ),
    tool(
        ("diff", "diff --json"),
        ReadOnly,
        "See which outputs the latest run changed, field by field",
        &[WORKFLOW_OR_RUN, ACTION, FAKE_RESULTS],
    ),
    tool(
        ("expect_report", "expect report --json"),
        ReadOnly,
        "Count how the outputs fared against their rules",
        &[WORKFLOW_OR_RUN, ACTION, FAKE_RESULTS],
    ),
    tool(
        ("show", "show --json"),
        ReadOnly,
        "Get the levels and edges of a workflow that may be stepped through",
        &[positional(WORKFLOW)],
    ),
    tool(
        ("ps", "ps --json"),
        ReadOnly,
        "List the stepped runs that are not over",
        &[optional("all", "all", Switch, "Also the completed and cancelled ones")],
    ),
    tool(("state", "state --json"), ReadOnly, "Get the state of a stepped run", &[RUN]),
    tool(
        ("start", "start --json"),
        SteppedRun,
        "Start a real run to step through with `next`, and make it the active one",
        &[positional(WORKFLOW), STATE],
    ),
    tool(
        ("next", "next --json --park-reviews"),
        SteppedRun,
        "Execute the next level of a stepped run, on real models",
        &[
            RUN,
            optional("step", "step", Switch, "Only report the current level"),
            optional("until_done", "until-done", Switch, "Go on until it ends, pauses or waits"),
            optional("retry", "retry", Switch, "Redo the failed tasks"),
            optional("skip", "skip", TextList, "Give up these tasks"),
            BUDGET,
        ],
    ),
    tool(
        ("set_state", "state --json"),
        SteppedRun,
        "Edit a stepped run's state",
        &[RUN, required(STATE)],
    ),
    tool(("cancel", "cancel --json"), SteppedRun, "End a stepped run for good", &[RUN]),
];
