//! The `agac` program: the commands, terminal output and the MCP server.
//!
//! It may import every crate under `crates/`. A command parses its arguments, calls the engine's
//! API and prints the result.

mod bundle;
mod cli;
mod terminal;

use std::process::ExitCode;

/// Records are built on one thread and freed on another, which the system's allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    cli::main()
}
