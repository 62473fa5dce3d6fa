//! The counts that `/metrics` shows. That path needs no token, so they name no client and no tool.

use std::time::Instant;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use toolcell_core::ErrorKind;

/// The upper bounds of the duration histogram's buckets, in seconds.
const BUCKETS: [f64; 8] = [0.0005, 0.002, 0.01, 0.05, 0.25, 1.0, 5.0, 30.0];

/// A counter for each value of one label.
type CountersBy<Value> = Family<[(&'static str, Value); 1], Counter>;

pub struct Metrics {
    registry: Registry,
    ended: CountersBy<String>,
    running: Gauge,
    refused: CountersBy<u16>,
    durations: Histogram,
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
        Self {
            registry,
            ended,
            running,
            refused,
            durations,
        }
    }
}

impl Metrics {
    pub fn begin_call(&self) -> Counted<'_> {
        self.running.inc();
        Counted {
            metrics: self,
            started: Instant::now(),
            error: Some(ErrorKind::Cancelled),
        }
    }

    pub fn refused(&self, status: u16) {
        self.refused.get_or_create(&[("status", status)]).inc();
    }

    /// The answer to `GET /metrics`, in Prometheus's text format.
    pub fn response(&self) -> Response {
        let mut text = String::new();
        match prometheus_text::encode(&mut text, &self.registry) {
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
    started: Instant,
    /// How the call failed. It starts as `Cancelled`, which is true of a call that is dropped midway.
    pub error: Option<ErrorKind>,
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        let outcome = self.error.map_or("ok".into(), |kind| kind.to_string());
        self.metrics
            .ended
            .get_or_create(&[("outcome", outcome)])
            .inc();
        self.metrics
            .durations
            .observe(self.started.elapsed().as_secs_f64());
        self.metrics.running.dec();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_names_labels_and_buckets_are_those_that_dashboards_use() {
        let metrics = Metrics::default();
        metrics.begin_call().error = None;
        drop(metrics.begin_call());
        let _running = metrics.begin_call();
        metrics.refused(401);

        let response = metrics.response();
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
}
