//! The commands that are served. None takes a path, and none deletes a store.

use super::tool::Effect::{self, Reads, Rehearses, Runs, Steps};
use super::tool::Kind::{self, Choice, Count, Dollars, Sandbox, State, Switch, Text, Texts};
use super::tool::{Parameter, Tool};

/// The one tool that is answered in this process.
pub(super) const MANUAL: &str = "manual";

type Str = &'static str;

const fn optional(name: Str, flag: Str, kind: Kind, about: Str) -> Parameter {
    Parameter { name, flag, kind, about, is_required: false }
}

const fn required(parameter: Parameter) -> Parameter {
    Parameter { is_required: true, ..parameter }
}

const fn positional(parameter: Parameter) -> Parameter {
    Parameter { flag: "", ..required(parameter) }
}

const fn tool(
    (name, command): (Str, Str),
    effect: Effect,
    about: Str,
    parameters: &'static [Parameter],
) -> Tool {
    Tool { name, about, command, effect, parameters }
}

const WORKFLOW: Parameter = required(optional("workflow", "workflow", Text, "The workflow's name"));
const ANY_WORKFLOW: Parameter = optional("workflow", "workflow", Text, "Only this workflow");
const RESULTS: Parameter =
    Parameter { about: "The workflow's name, or the id of a stepped run", ..WORKFLOW };
const ACTION: Parameter = optional("action", "action", Text, "The action's name");
const RECORD: Parameter = optional("record", "record", Text, "The source_guid of one record");
const RUN: Parameter = optional("run", "run", Text, "The stepped run's id; else the active one");
const FAKE_RESULTS: Parameter =
    optional("sandbox", "sandbox", Sandbox, "Read the sandbox's results, not the real ones");
const FAKE_ANSWERS: Parameter =
    optional("sandbox", "sandbox", Sandbox, "Use fake answers and the sandbox's own store");
const SCENARIO: Parameter = optional(
    "scenario",
    "scenario",
    Choice(&["happy", "chaos"]),
    "In the sandbox, no faults or some of each; else as sandbox.yml says",
);
const SELECT: Parameter = optional(
    "select",
    "select",
    Texts,
    "Only these actions: `a`, `a+` with those below it, `+a` with those above",
);
const FRESH: Parameter =
    optional("fresh", "fresh", Switch, "Forget the stored results, and make every call again");
const RERUN: Parameter = optional("rerun", "rerun", Texts, "Redo these actions and those below");
const WHERE: Parameter =
    optional("where", "where", Text, "Rerun only the records for which this guard holds");
const RECORD_LIMIT: Parameter =
    optional("record_limit", "record-limit", Count(1), "Only the first records of each file");
const BUDGET: Parameter = optional("budget", "budget", Dollars, "Most dollars to spend");
const STATE: Parameter = optional("state", "set", State, "Keys to set in the workflow's state");

pub(super) const TOOLS: &[Tool] = &[
    tool(
        (MANUAL, ""),
        Reads,
        "Read a short guide to agac that lists the manual's pages, or one of those pages",
        &[optional("page", "", Text, "A page, such as `guards.md`")],
    ),
    tool(("list_workflows", "ls --json"), Reads, "List the workflows, broken ones too", &[]),
    tool(
        ("config_schema", "config-schema"),
        Reads,
        "Get the JSON Schema of a kind of settings file",
        &[positional(optional("kind", "", Choice(&["project", "workflow", "branch"]), "The file"))],
    ),
    tool(
        ("validate", "validate --format=json"),
        Reads,
        "Check workflows, and get each mistake with its place and a fix",
        &[ANY_WORKFLOW, optional("strict", "strict", Switch, "Fail on warnings too")],
    ),
    tool(("inspect", "inspect --json"), Reads, "Get a workflow's actions by level", &[WORKFLOW]),
    tool(
        ("inspect_action", "inspect action --json"),
        Reads,
        "Get one action, with its defaults applied and its prompt",
        &[WORKFLOW, positional(ACTION)],
    ),
    tool(
        ("inspect_context", "inspect context --json"),
        Reads,
        "Get the fields that one action can see",
        &[WORKFLOW, positional(ACTION)],
    ),
    tool(("schema", "schema --json"), Reads, "Get each action's input and output", &[WORKFLOW]),
    tool(
        ("plan", "plan --json"),
        Reads,
        "Find out what a real run would do and cost, and spend nothing",
        &[WORKFLOW, SELECT, FRESH, RERUN, WHERE, RECORD_LIMIT],
    ),
    tool(
        ("run", "run --park-reviews"),
        Runs,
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
        Runs,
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
        Rehearses,
        "Run workflows afresh on fake answers, and compare them with sandbox_expected.yml",
        &[ANY_WORKFLOW, SCENARIO],
    ),
    tool(
        ("status", "status --json"),
        Reads,
        "See how far each action is",
        &[RESULTS, FAKE_RESULTS],
    ),
    tool(
        ("preview", "preview --format=raw"),
        Reads,
        "Get a page of an action's records",
        &[
            RESULTS,
            required(ACTION),
            optional("limit", "limit", Count(1), "Most records; 10 by default"),
            optional("offset", "offset", Count(0), "Records to pass over first"),
            FAKE_RESULTS,
        ],
    ),
    tool(
        ("records", "records --format=jsonl"),
        Reads,
        "Get stored records, or one field of each, as JSON lines. `preview` pages through many",
        &[
            RESULTS,
            ACTION,
            Parameter { flag: "source-guid", ..RECORD },
            optional("field", "field", Text, "A path such as `content.classify.label`"),
            FAKE_RESULTS,
        ],
    ),
    tool(
        ("dispositions", "dispositions --json"),
        Reads,
        "Count what became of each action's records",
        &[
            RESULTS,
            ACTION,
            optional("quarantined", "quarantined", Switch, "List the failed ones, with reasons"),
            optional("filtered", "filtered", Switch, "List the filtered ones, with reasons"),
            FAKE_RESULTS,
        ],
    ),
    tool(
        ("lineage", "lineage --json"),
        Reads,
        "Get all that happened to one record, from its input row on",
        &[
            RESULTS,
            positional(RECORD),
            optional("brief", "brief", Switch, "Leave out prompts and replies"),
            FAKE_RESULTS,
        ],
    ),
    tool(
        ("traces", "traces --json"),
        Reads,
        "Get the prompts that an action sent and the replies that came back",
        &[RESULTS, required(ACTION), RECORD, FAKE_RESULTS],
    ),
    tool(("usage", "usage --json"), Reads, "Get the tokens and the cost", &[RESULTS, FAKE_RESULTS]),
    tool(
        ("diff", "diff --json"),
        Reads,
        "See which outputs the latest run changed, field by field",
        &[RESULTS, ACTION, FAKE_RESULTS],
    ),
    tool(
        ("expect_report", "expect report --json"),
        Reads,
        "Count how the outputs fared against their rules",
        &[RESULTS, ACTION, FAKE_RESULTS],
    ),
    tool(
        ("show", "show --json"),
        Reads,
        "Get the levels and edges of a workflow that may be stepped through",
        &[positional(WORKFLOW)],
    ),
    tool(
        ("ps", "ps --json"),
        Reads,
        "List the stepped runs that are not over",
        &[optional("all", "all", Switch, "Also the completed and cancelled ones")],
    ),
    tool(("state", "state --json"), Reads, "Get the state of a stepped run", &[RUN]),
    tool(
        ("start", "start --json"),
        Steps,
        "Start a real run to step through with `next`, and make it the active one",
        &[positional(WORKFLOW), STATE],
    ),
    tool(
        ("next", "next --json --park-reviews"),
        Steps,
        "Execute the next level of a stepped run, on real models",
        &[
            RUN,
            optional("step", "step", Switch, "Only report the current level"),
            optional("until_done", "until-done", Switch, "Go on until it ends, pauses or waits"),
            optional("retry", "retry", Switch, "Redo the failed tasks"),
            optional("skip", "skip", Texts, "Give up these tasks"),
            BUDGET,
        ],
    ),
    tool(
        ("set_state", "state --json"),
        Steps,
        "Edit a stepped run's state",
        &[RUN, required(STATE)],
    ),
    tool(("cancel", "cancel --json"), Steps, "End a stepped run for good", &[RUN]),
];
