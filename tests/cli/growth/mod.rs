//! Limits, and work that must not grow faster than the job.
