//! Answers `/readyz`. That route needs no token, so its answer names only the kind of a cause, and the
//! cause itself goes to the log.

use futures_util::future::BoxFuture;
use tokio::sync::Mutex;
use toolcell_core::{Error, ProblemKind, text};

/// Fails with the cause while the server should be sent no calls.
pub type CheckReady = Box<dyn Fn() -> BoxFuture<'static, Result<(), Error>> + Send + Sync>;

pub struct Readiness {
    check: CheckReady,
    /// What the last check found. It is locked for the whole of a check, so that a flood of probes
    /// makes one at a time.
    last: Mutex<Result<(), Error>>,
}

impl Readiness {
    pub fn new(check: CheckReady) -> Self {
        Self {
            check,
            last: Mutex::new(Ok(())),
        }
    }

    /// Checks now, and logs the result if it differs from the last.
    pub async fn check(&self) -> Result<(), Error> {
        let mut last = self.last.lock().await;
        let now = (self.check)().await;
        match &now {
            _ if now == *last => {}
            Ok(()) => tracing::info!("ready"),
            Err(cause) => tracing::warn!("not ready: {}", text::one_line(&cause.to_string())),
        }
        last.clone_from(&now);
        now
    }
}

/// What anyone may be told of `cause`. An unreadable file may be the configuration or toolcell's own
/// data, and `has_settings` tells which.
pub fn public_cause(cause: &Error, has_settings: bool) -> &'static str {
    match cause.kind() {
        ProblemKind::Plugin | ProblemKind::Source | ProblemKind::Pin => "a plugin has not loaded\n",
        ProblemKind::Io | ProblemKind::Other if has_settings => {
            "the audit log or the data directory cannot be written\n"
        }
        _ => "the configuration does not load\n",
    }
}
