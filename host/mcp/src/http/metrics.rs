//! `/metrics`. It needs no token, so it names no client and no tool.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use toolcell_core::ErrorKind;

/// In seconds.
const BUCKETS: [f64; 8] = [0.0005, 0.002, 0.01, 0.05, 0.25, 1.0, 5.0, 30.0];

#[derive(Default)]
pub struct Metrics(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    running: u64,
    outcomes: BTreeMap<String, u64>,
    refusals: BTreeMap<u16, u64>,
    within: [u64; BUCKETS.len()],
    seconds: f64,
}

/// Counts a call when it is dropped.
pub struct Counted<'a> {
    metrics: &'a Metrics,
    started: Instant,
    pub error: Option<ErrorKind>,
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        let (mut counts, seconds) = (self.metrics.counts(), self.started.elapsed().as_secs_f64());
        counts.running -= 1;
        counts.seconds += seconds;
        *counts.outcomes.entry(self.error.map_or("ok".into(), |kind| kind.to_string())).or_default() += 1;
        counts
            .within
            .iter_mut()
            .zip(BUCKETS)
            .for_each(|(count, bound)| *count += u64::from(seconds <= bound));
    }
}

impl Metrics {
    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn begin_call(&self) -> Counted<'_> {
        self.counts().running += 1;
        Counted { metrics: self, started: Instant::now(), error: Some(ErrorKind::Cancelled) }
    }

    pub fn refused(&self, status: u16) {
        *self.counts().refusals.entry(status).or_default() += 1;
    }

    pub fn render(&self) -> String {
        let (counts, mut text) = (self.counts(), String::new());
        let mut family = |name: &str, kind: &str, help: &str, samples: Vec<String>| {
            let _ = writeln!(text, "# HELP toolcell_{name} {help}\n# TYPE toolcell_{name} {kind}");
            samples.iter().for_each(|sample| _ = writeln!(text, "toolcell_{name}{sample}"));
        };
        let outcomes =
            counts.outcomes.iter().map(|(outcome, count)| format!("{{outcome=\"{outcome}\"}} {count}"));
        family("calls_total", "counter", "Calls that have ended.", outcomes.collect());
        family(
            "calls_running",
            "gauge",
            "Calls that are running or waiting.",
            vec![format!(" {}", counts.running)],
        );
        let refusals =
            counts.refusals.iter().map(|(status, count)| format!("{{status=\"{status}\"}} {count}"));
        family(
            "requests_refused_total",
            "counter",
            "Requests refused before MCP saw them.",
            refusals.collect(),
        );
        let total: u64 = counts.outcomes.values().sum();
        let buckets = BUCKETS
            .iter()
            .zip(counts.within)
            .map(|(bound, count)| format!("_bucket{{le=\"{bound}\"}} {count}"));
        let totals = [
            format!("_bucket{{le=\"+Inf\"}} {total}"),
            format!("_sum {}", counts.seconds),
            format!("_count {total}"),
        ];
        family("call_duration_seconds", "histogram", "How long calls took.", buckets.chain(totals).collect());
        text
    }
}
