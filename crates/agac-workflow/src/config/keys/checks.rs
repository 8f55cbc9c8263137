//! The keys that say how a reply is checked, and when the model is asked again.

use super::spec::ValueShape::{
    Any, False, Flag, Integer, LenientMap, List, Map, OneOf, Text, Word,
};
use super::spec::{KeySpec, ValueShape, key};

const ATTEMPT_COUNT: ValueShape = Integer(1, 10);
const ON_EXHAUSTED: KeySpec = key(
    "on_exhausted",
    Word(&["return_last", "fail", "raise"]),
    "what becomes of a record whose last reply still fails",
);
const ON_MISMATCH: KeySpec = key(
    "on_schema_mismatch",
    Word(&["reprompt", "reject", "warn"]),
    "what becomes of a reply that breaks the schema",
);

pub(super) const KEYS: &[KeySpec] = &[
    key(
        "reprompt",
        OneOf(&[False, LenientMap(&[REPROMPT_KEYS])]),
        "a map such as `{max_attempts: 3}`, or false to fail a bad reply at once",
    ),
    ON_MISMATCH,
    key("strict_schema", Flag, "whether undeclared fields break the schema"),
    key("expect", OneOf(&[False, Map(&[EXPECT_KEYS])]), "a map such as `{expectations: [...]}`"),
];

const REPROMPT_KEYS: &[KeySpec] = &[
    key("validation", Text, "the name of a function with `@reprompt_validation`"),
    key("max_attempts", ATTEMPT_COUNT, "the most replies asked for, counting the first"),
    ON_EXHAUSTED,
    ON_MISMATCH,
    key("use_self_reflection", Flag, "whether the model is told to work out its mistake"),
    key("use_llm_critique", Flag, "whether a further call writes a critique"),
    key("critique_after_attempt", Integer(0, 10), "the first failed attempt that gets a critique"),
];

const CUSTOM_PROMPT_SHAPE: ValueShape =
    Map(&[&[key("prompt", Text, "a template, or `$file.Name`")]]);

const EXPECT_KEYS: &[KeySpec] = &[
    // Each item is checked later as a rule, like the rules in schema files.
    key("expectations", List(&Any), "a list of rules"),
    key("suite", Text, "the name of a schema file that holds rules"),
    key(
        "repair",
        OneOf(&[Word(&["auto", "retry", "none"]), CUSTOM_PROMPT_SHAPE]),
        "`auto` to ask again with feedback, `retry` without, or `none` to only record the verdict",
    ),
    key(
        "structural",
        OneOf(&[Word(&["auto", "retry"]), CUSTOM_PROMPT_SHAPE]),
        "how a reply that breaks the schema is asked for again",
    ),
    key("max_iterations", ATTEMPT_COUNT, "the most replies asked for, counting the first"),
    ON_EXHAUSTED,
    key(
        "judge_budget",
        Integer(0, u32::MAX),
        "the most values that this action's judges are asked about",
    ),
    key("judge_mode", Word(&["online", "batch"]), "how judges' calls are delivered"),
];
