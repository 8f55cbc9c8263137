//! Writes the worker's own modules, and `agent_actions`, beside the store.

use std::path::Path;
use std::{fs, io};

pub(super) const MAIN_FILE: &str = WORKER_FILES[0].0;

macro_rules! files {
    ($($name:literal),* $(,)?) => { [$(($name, include_str!(concat!("../../../../../python/", $name)))),*] };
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

/// They are real files so that a tool's own subprocesses can import them too.
pub(super) fn install_modules(home: &Path) -> io::Result<()> {
    for (name, text) in WORKER_FILES {
        let file = home.join(name);
        if !fs::read(&file).is_ok_and(|old| old == text.as_bytes()) {
            fs::create_dir_all(file.parent().unwrap_or(home))?;
            // Workers that share a checkout must not import half a file.
            let part = file.with_extension(format!("{:x}", fastrand::u64(..)));
            fs::write(&part, text)?;
            fs::rename(part, file)?;
        }
    }
    Ok(())
}

/// Whether all the files are still there. A worker imports some of them only when it needs them.
pub(super) fn are_modules_installed(home: &Path) -> bool {
    WORKER_FILES.iter().all(|(name, _)| home.join(name).exists())
}
