//! Chooses the Python interpreter that runs a project's functions.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use agac_base::environment::Environment;

/// Where a virtual environment has its interpreter.
const VENV_PROGRAMS: &[&str] =
    if cfg!(windows) { &["Scripts/python.exe", "python.exe"] } else { &["bin/python"] };
const PROGRAM_ON_PATH: &str = if cfg!(windows) { "python" } else { "python3" };

/// Returns `AGAC_PYTHON`, else the interpreter of the active virtual environment, else that of the
/// project's `.venv` or `venv`, else the one on the path.
pub fn find_interpreter(root: &Path, environment: &Environment) -> OsString {
    if let Some(program) = environment.non_empty("AGAC_PYTHON") {
        return program;
    }
    let active_venv = environment.non_empty("VIRTUAL_ENV").map(PathBuf::from);
    for venv in active_venv.into_iter().chain([root.join(".venv"), root.join("venv")]) {
        for name in VENV_PROGRAMS {
            let program = venv.join(name);
            if program.is_file() {
                return program.into();
            }
        }
    }
    PROGRAM_ON_PATH.into()
}
