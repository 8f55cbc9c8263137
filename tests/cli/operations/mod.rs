//! Signals, and files that change or vanish while a job runs.
