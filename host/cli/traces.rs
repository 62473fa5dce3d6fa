//! `--traces`, which sends spans to where OpenTelemetry's variables say, by OTLP over HTTP.
//!
//! A thread of the exporter's sends them, from a bounded queue. So a collector that is slow or down costs spans, and
//! never holds up a call.

use std::env;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use opentelemetry::global::BoxedTracer;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use toolcell_core::text;
use toolcell_core::trace::{self, Remote, Tracing};

/// How long an exit waits for the last spans to be sent.
const LAST_PATIENCE: Duration = Duration::from_secs(1);

pub struct Traces(SdkTracerProvider);

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// The exporter's setting of this name: the one for traces, or else the general one.
fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

impl Traces {
    /// Turns traces on if `flag` or `TOOLCELL_TRACES` asks for them. Without them the tools still work, so a setting
    /// that cannot be used is only a warning.
    pub fn start(flag: bool) -> Option<Self> {
        let is = |name, value: &str| {
            variable(name).is_some_and(|it| it.trim().eq_ignore_ascii_case(value))
        };
        let is_disabled = is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none");
        if is_disabled || !(flag || is("TOOLCELL_TRACES", "1")) {
            return None;
        }
        let exporter = exporter()
            .inspect_err(|cause| tracing::warn!("no traces are sent: {cause}"))
            .ok()?;
        let mut resource = Resource::builder();
        let is_named = variable("OTEL_SERVICE_NAME").is_some()
            || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|it| it.contains("service.name"));
        if !is_named {
            resource = resource.with_service_name("toolcell");
        }
        let provider = SdkTracerProvider::builder().with_resource(resource.build());
        let provider = provider.with_batch_exporter(exporter).build();
        trace::begin(Tracing {
            tracer: BoxedTracer::new(Box::new(provider.tracer("toolcell"))),
            propagator: Box::new(TraceContextPropagator::new()),
            of_process: Remote::new(|name| variable(&name.to_ascii_uppercase())),
        });
        Some(Self(provider))
    }

    pub fn finish(self) {
        if self.0.shutdown_with_timeout(LAST_PATIENCE).is_err() {
            tracing::warn!("the last spans may not have reached the collector");
        }
    }
}

fn exporter() -> Result<Reporting, String> {
    // The library would send to a port on this machine in place of an endpoint that is missing or malformed.
    let endpoint = setting("ENDPOINT").and_then(|it| url::Url::parse(&it).ok());
    if !endpoint.is_some_and(|it| matches!(it.scheme(), "http" | "https")) {
        return Err(
            "set OTEL_EXPORTER_OTLP_ENDPOINT to the collector's URL, such as http://localhost:4318"
                .into(),
        );
    }
    if setting("PROTOCOL").is_some_and(|it| it != "http/protobuf") {
        return Err("set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf, and name the collector's port for that".into());
    }
    #[expect(deprecated, reason = "it is the one provider that toolcell builds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let exporter = opentelemetry_otlp::SpanExporter::builder()
        .with_http()
        .build();
    Ok(Reporting {
        exporter: exporter.map_err(|error| text::one_line(&error.to_string()).into_owned())?,
        is_failing: AtomicBool::new(false),
    })
}

/// Logs when the collector stops taking spans, which the library keeps to itself.
#[derive(Debug)]
struct Reporting {
    exporter: opentelemetry_otlp::SpanExporter,
    is_failing: AtomicBool,
}

impl SpanExporter for Reporting {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let sent = self.exporter.export(batch).await;
        // The cause is left out, since it may quote a URL that holds a key.
        match (
            self.is_failing.swap(sent.is_err(), Ordering::Relaxed),
            &sent,
        ) {
            (false, Err(_)) => {
                tracing::warn!("spans are being dropped, since the collector does not take them")
            }
            (true, Ok(())) => tracing::info!("the collector takes spans again"),
            _ => {}
        }
        sent
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
