//! How long, and how much, of a project's past is kept.

use std::time::Duration;

const DAY_SECONDS: u64 = 24 * 3600;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retention {
    pub keep: Duration,
    pub size: u64,
}

/// The `keep` and `size` of `[history]` and of `[audit]`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retentions {
    pub history: Retention,
    pub audit: Retention,
}

impl Default for Retentions {
    fn default() -> Self {
        let for_days = |days: u64| Retention {
            keep: Duration::from_secs(days * DAY_SECONDS),
            size: 1 << 30,
        };
        Self {
            history: for_days(7),
            audit: for_days(90),
        }
    }
}
