//! Reads the two files of a sandbox run, which runs a workflow with made-up replies in place of a
//! model's: the scenario, which scripts replies and faults, and the expectations, which say what
//! must be true afterwards.

mod cases;
mod expected;
mod file;
mod scenario;

pub use self::cases::SandboxCase;
pub use self::expected::{
    ABSENT_DISPOSITION, ExpectedValue, RecordAssertionConfig, SandboxExpectationsConfig,
};
pub use self::file::find_file;
pub use self::scenario::{ActionMockConfig, Scenario, ScenarioInput};
