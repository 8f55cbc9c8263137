//! Starts a process for a sandbox run. On Linux, Landlock makes the kernel refuse its writes outside
//! one folder. Elsewhere the process starts without any restriction.

use std::io;
use std::path::Path;

#[cfg(target_os = "linux")]
use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    path_beneath_rules,
};
use tokio::process::{Child, Command};

/// The first version that covers truncating a file.
#[cfg(target_os = "linux")]
const LANDLOCK_ABI: ABI = ABI::V3;

/// Whether the kernel can refuse every change to files' names and contents. No version of Landlock
/// covers a file's permissions or times.
#[cfg(target_os = "linux")]
pub(super) fn is_available() -> bool {
    let required = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    required.handle_access(AccessFs::from_write(LANDLOCK_ABI)).and_then(Ruleset::create).is_ok()
}

/// Starts a process that can write only below `writable`, `/dev` and `/proc`, as can its children.
/// Unless [`is_available`] is true, the kernel applies the restriction in part or not at all.
#[cfg(target_os = "linux")]
pub(super) fn spawn(command: &mut Command, writable: &Path) -> io::Result<Child> {
    let runtime = tokio::runtime::Handle::current();
    // Landlock permanently restricts the calling thread and its children, so the process is spawned
    // from a thread that ends at once.
    let restricted = || {
        let _context = runtime.enter();
        restrict_this_thread(writable).map_err(io::Error::other)?;
        command.spawn()
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, restricted)?;
        thread.join().map_err(|_| io::Error::other("the thread that starts it has panicked"))?
    })
}

#[cfg(target_os = "linux")]
fn restrict_this_thread(writable: &Path) -> Result<(), RulesetError> {
    let writes = AccessFs::from_write(LANDLOCK_ABI);
    // /dev and /proc stay writable, for /dev/null, shared memory and /proc/self.
    let allowed = [writable, Path::new("/dev"), Path::new("/proc")];
    let ruleset = Ruleset::default().handle_access(writes)?.create()?;
    ruleset.add_rules(path_beneath_rules(allowed, writes))?.restrict_self()?;
    Ok(())
}

#[cfg(not(target_os = "linux"))]
pub(super) fn is_available() -> bool {
    false
}

#[cfg(not(target_os = "linux"))]
pub(super) fn spawn(command: &mut Command, _writable: &Path) -> io::Result<Child> {
    command.spawn()
}
