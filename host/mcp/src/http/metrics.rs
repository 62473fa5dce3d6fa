//! The counts that `/metrics` shows. Anyone is shown the totals, and only a scraper with a token those that name a
//! client and a tool. None names a subject.

use std::collections::HashSet;
use std::fmt::Write;
use std::time::Instant;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use toolcell_core::ErrorKind;
use toolcell_policy::METRICS_TOKEN_VARIABLE;

/// The upper bounds of the duration histogram's buckets, in seconds.
const BUCKETS: [f64; 8] = [0.0005, 0.002, 0.01, 0.05, 0.25, 1.0, 5.0, 30.0];

/// How many pairs of a client and a tool are counted apart. Later ones are counted together.
const MAX_PAIRS: usize = 1000;
/// The label of those, and of a name that is no tool's. No client and no tool can have it.
const OTHER: &str = "(other)";

type Label = (&'static str, String);
type Pair = [Label; 2];

/// A counter for each value of one label.
type CountersBy<Value> = Family<[(&'static str, Value); 1], Counter>;

pub struct Metrics {
    registry: Registry,
    ended: CountersBy<String>,
    running: Gauge,
    refused: CountersBy<u16>,
    durations: Histogram,
    named: Registry,
    pairs: Mutex<HashSet<Pair>>,
    ended_by_pair: Family<[Label; 3], Counter>,
    durations_by_pair: Family<Pair, Histogram, fn() -> Histogram>,
}

impl Default for Metrics {
    fn default() -> Self {
        let ended = CountersBy::<String>::default();
        let running = Gauge::default();
        let refused = CountersBy::<u16>::default();
        let durations = Histogram::new(BUCKETS);
        let mut registry = Registry::with_prefix("toolcell");
        registry.register("calls", "Calls that have ended", ended.clone());
        registry.register(
            "calls_running",
            "Calls that are running or waiting",
            Gauge::clone(&running),
        );
        registry.register(
            "requests_refused",
            "Requests refused before MCP saw them",
            refused.clone(),
        );
        registry.register(
            "call_duration_seconds",
            "How long calls took",
            durations.clone(),
        );
        let ended_by_pair = Family::default();
        let durations_by_pair =
            Family::new_with_constructor((|| Histogram::new(BUCKETS)) as fn() -> _);
        let mut named = Registry::with_prefix("toolcell");
        named.register(
            "tool_calls",
            "Calls that have ended, by client and tool",
            ended_by_pair.clone(),
        );
        named.register(
            "tool_call_duration_seconds",
            "How long calls took, by client and tool",
            durations_by_pair.clone(),
        );
        Self {
            named,
            pairs: Mutex::default(),
            ended_by_pair,
            durations_by_pair,
            registry,
            ended,
            running,
            refused,
            durations,
        }
    }
}

impl Metrics {
    pub fn begin_call(&self, client: &str, tool: Option<&str>) -> Counted<'_> {
        let labels = |client: &str, tool: &str| [("client", client.into()), ("tool", tool.into())];
        let (mut pair, mut pairs) = (labels(client, tool.unwrap_or(OTHER)), self.pairs.lock());
        match pairs.contains(&pair) {
            true => {}
            false if pairs.len() < MAX_PAIRS => _ = pairs.insert(pair.clone()),
            false => pair = labels(OTHER, OTHER),
        }
        self.running.inc();
        Counted {
            metrics: self,
            pair,
            started: Instant::now(),
            error: Some(ErrorKind::Cancelled),
        }
    }

    pub fn refused(&self, status: u16) {
        self.refused.get_or_create(&[("status", status)]).inc();
    }

    /// The answer to `GET /metrics`, in Prometheus's text format.
    pub fn response(&self, with_names: bool) -> Response {
        let mut text = String::new();
        let encoded =
            prometheus_text::encode(&mut text, &self.registry).and_then(|()| match with_names {
                true => prometheus_text::encode(&mut text, &self.named),
                false => writeln!(
                    text,
                    "# The counts by client and tool need the token in {METRICS_TOKEN_VARIABLE}."
                ),
            });
        match encoded {
            Ok(()) => (
                [(header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)],
                text,
            )
                .into_response(),
            Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    }
}

/// A running call, which is counted as ended when this is dropped.
pub struct Counted<'a> {
    metrics: &'a Metrics,
    pair: Pair,
    started: Instant,
    /// How the call failed. It starts as `Cancelled`, which is true of a call that is dropped midway.
    pub error: Option<ErrorKind>,
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        let (metrics, seconds) = (self.metrics, self.started.elapsed().as_secs_f64());
        let outcome = (
            "outcome",
            self.error.map_or("ok".into(), |kind| kind.to_string()),
        );
        metrics
            .ended
            .get_or_create(std::array::from_ref(&outcome))
            .inc();
        metrics.durations.observe(seconds);
        metrics
            .durations_by_pair
            .get_or_create(&self.pair)
            .observe(seconds);
        let [client, tool] = std::mem::take(&mut self.pair);
        metrics
            .ended_by_pair
            .get_or_create(&[client, tool, outcome])
            .inc();
        metrics.running.dec();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_names_labels_and_buckets_are_those_that_dashboards_use() {
        let metrics = Metrics::default();
        metrics.begin_call("ci", Some("echo")).error = None;
        drop(metrics.begin_call("ci", Some("echo")));
        let _running = metrics.begin_call("ci", Some("echo"));
        metrics.refused(401);

        let response = metrics.response(false);
        assert_eq!(
            response.headers()[header::CONTENT_TYPE],
            "text/plain; version=0.0.4; charset=utf-8"
        );
        let body = axum::body::to_bytes(response.into_body(), usize::MAX)
            .await
            .unwrap();
        let text = str::from_utf8(&body).unwrap();
        for line in [
            "# TYPE toolcell_calls_total counter",
            "toolcell_calls_total{outcome=\"ok\"} 1",
            "toolcell_calls_total{outcome=\"cancelled\"} 1",
            "toolcell_calls_running 1",
            "toolcell_requests_refused_total{status=\"401\"} 1",
            "toolcell_call_duration_seconds_count 2",
        ] {
            assert!(
                text.lines().any(|found| found == line),
                "{line} is not in {text}"
            );
        }
        let buckets = text
            .lines()
            .filter(|line| line.starts_with("toolcell_call_duration_seconds_bucket{le="));
        let bounds: Vec<_> = buckets.filter_map(|line| line.split('"').nth(1)).collect();
        assert_eq!(
            bounds,
            [
                "0.0005", "0.002", "0.01", "0.05", "0.25", "1", "5", "30", "+Inf"
            ]
        );
    }

    #[test]
    fn pairs_past_the_limit_are_counted_together() {
        let metrics = Metrics::default();
        for client in 0..MAX_PAIRS + 5 {
            metrics.begin_call(&client.to_string(), None).error = None;
        }
        metrics.begin_call("0", None).error = None;
        let count = |client: &str| {
            let labels = [("client", client), ("tool", OTHER), ("outcome", "ok")];
            metrics
                .ended_by_pair
                .get_or_create(&labels.map(|(name, it)| (name, it.into())))
                .get()
        };
        assert_eq!(
            [count("0"), count("999"), count("1000"), count(OTHER)],
            [2, 1, 0, 5]
        );
    }
}
