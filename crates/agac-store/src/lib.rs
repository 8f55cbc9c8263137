pub mod record;
pub mod sqlite;
pub mod watch;
