//! Counts the failed sign-ins of the last minute, to limit both the guessing of passwords and how
//! much an unauthenticated client can write to the audit log.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use agac_base::digest::Digest;

use crate::login_sessions::hash;

const WINDOW: Duration = Duration::from_secs(60);
const MAX_WRONG_PASSWORDS_PER_NAME: usize = 5;
const MAX_WRONG_PASSWORDS_IN_ALL: usize = 60;
const MAX_AUDITED_FAILURES_PER_METHOD: usize = 60;

#[derive(Default)]
pub(crate) struct SignInLimits {
    pub(crate) wrong_passwords: Mutex<WrongPasswords>,
    pub(crate) audited_failures: Mutex<AuditedFailures>,
}

/// The time of each recent wrong password, with the hash of the name that it was tried for.
#[derive(Default)]
pub(crate) struct WrongPasswords(Vec<(Instant, Digest)>);

impl WrongPasswords {
    /// Checks whether a password may be tried for `name` now.
    pub(crate) fn allows_attempt(&mut self, name: &str) -> bool {
        self.0.retain(|(time, _)| time.elapsed() < WINDOW);
        let name_hash = hash(name);
        let for_name = self.0.iter().filter(|(_, tried)| *tried == name_hash).count();
        for_name < MAX_WRONG_PASSWORDS_PER_NAME && self.0.len() < MAX_WRONG_PASSWORDS_IN_ALL
    }

    pub(crate) fn record(&mut self, name: &str) {
        self.0.push((Instant::now(), hash(name)));
    }
}

/// The time of each recent failure in the audit log, with its method of signing in.
#[derive(Default)]
pub(crate) struct AuditedFailures(Vec<(Instant, &'static str)>);

impl AuditedFailures {
    /// Counts a failure and returns true, unless `method` has reached its limit. Without a limit,
    /// an unauthenticated client could push all other events out of the log.
    pub(crate) fn try_record(&mut self, method: &'static str) -> bool {
        self.0.retain(|(time, _)| time.elapsed() < WINDOW);
        let for_method = self.0.iter().filter(|(_, used)| *used == method).count();
        if for_method >= MAX_AUDITED_FAILURES_PER_METHOD {
            return false;
        }
        self.0.push((Instant::now(), method));
        true
    }
}
