//! Requests to stop: Ctrl-C, SIGTERM, and a terminal that closes.

use std::fs;
use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use toolcell::Error;

use crate::print;

const STUCK_AFTER: Duration = Duration::from_secs(2);

pub struct StopSignals(Vec<Signal>);

impl StopSignals {
    /// Starts to catch the signals, which then no longer kill the process.
    pub fn catch() -> Result<Self, Error> {
        let hangup = hangup_is_wanted().then_some(SignalKind::hangup());
        let kinds = [SignalKind::interrupt(), SignalKind::terminate()]
            .into_iter()
            .chain(hangup);
        let caught = kinds.map(signal).collect::<Result<_, _>>();
        caught
            .map(Self)
            .map_err(|error| Error::new(format!("cannot catch signals: {error}")))
    }

    /// As [`Self::catch`], for a command that prints as it works. If a full pipe keeps it from
    /// seeing a signal, the process exits.
    pub fn catch_while_printing() -> Result<Self, Error> {
        static WATCHING: AtomicBool = AtomicBool::new(false);
        if !WATCHING.swap(true, Ordering::Relaxed) {
            tokio::spawn(Self::catch()?.exit_if_stuck());
        }
        Self::catch()
    }

    async fn exit_if_stuck(mut self) {
        loop {
            self.next().await;
            tokio::time::sleep(STUCK_AFTER).await;
            if print::would_block() {
                std::process::exit(1);
            }
        }
    }

    pub async fn next(&mut self) {
        poll_fn(|context| {
            let has_come = self
                .0
                .iter_mut()
                .any(|signal| signal.poll_recv(context).is_ready());
            if has_come {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    }
}

/// Whether to catch SIGHUP. That would undo `nohup`, so it is caught only if it is known not to be
/// ignored.
fn hangup_is_wanted() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status
        .lines()
        .find_map(|line| u128::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|signals| signals & 1 == 0)
}
