//! Writes the Python worker's own modules, and the `agent_actions` package that tools import, to a
//! folder beside the workflow's store. They are embedded in the program from `python/`.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use agac_base::scratch::AtomicFile;

/// The script that a worker is started with.
pub(super) const MAIN_FILE: &str = WORKER_FILES[0].0;

/// Pairs each path below `python/` with the text of that file.
macro_rules! files {
    ($($name:literal),* $(,)?) => {
        [$(($name, include_str!(concat!("../../../../../python/", $name)))),*]
    };
}

const WORKER_FILES: [(&str, &str); 21] = files![
    "agac_worker.py",
    "agac_async.py",
    "agac_calls.py",
    "agac_hooks.py",
    "agac_imports.py",
    "agac_json.py",
    "agac_modules.py",
    "agac_native.py",
    "agac_project.py",
    "agac_reads.py",
    "agac_signals.py",
    "agac_size.py",
    "agac_spawn.py",
    "agac_state.py",
    "agent_actions/__init__.py",
    "agent_actions/config/__init__.py",
    "agent_actions/config/schema.py",
    "agent_actions/config/types.py",
    "agent_actions/utils/__init__.py",
    "agent_actions/utils/udf_management/__init__.py",
    "agent_actions/utils/udf_management/registry.py",
];

/// Writes the modules that are missing or differ. They are real files so that a tool's own
/// subprocesses can import them too.
pub(super) fn install_modules(modules_dir: &Path) -> io::Result<()> {
    for (name, text) in WORKER_FILES {
        let path = modules_dir.join(name);
        if fs::read(&path).is_ok_and(|old| old == text.as_bytes()) {
            continue;
        }
        fs::create_dir_all(path.parent().unwrap_or(modules_dir))?;
        // Workers that share a checkout must not import half a file.
        let file = AtomicFile::create(&path)?;
        file.writer()?.write_all(text.as_bytes())?;
        file.finish()?;
    }
    Ok(())
}

/// Whether all the files are still there. A worker imports some of them only when it needs them.
pub(super) fn are_modules_installed(modules_dir: &Path) -> bool {
    WORKER_FILES.iter().all(|(name, _)| modules_dir.join(name).exists())
}
