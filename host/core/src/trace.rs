//! Spans for OpenTelemetry. Their names follow its conventions for generative AI and for MCP, which are still
//! changing, and so they are all in this file.
//!
//! Nothing is recorded until a program calls [`begin`]. Until then every [`Span`] is empty, and costs nothing.
//! A span holds only what the audit log would, and never a result, a message or an error's text.

use std::collections::HashMap;
use std::sync::OnceLock;

use opentelemetry::context::{FutureExt, WithContext};
use opentelemetry::global::BoxedTracer;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Link, SpanBuilder, SpanKind, Status, TraceContextExt, Tracer};
use opentelemetry::{Array, Context, KeyValue, Value};

use crate::{AuditRecord, text};

/// How much of a name that a client or a model has chosen is kept.
const MAX_NAME_BYTES: usize = 128;

pub struct Tracing {
    pub tracer: BoxedTracer,
    /// Reads a `traceparent` and its `tracestate`.
    pub propagator: Box<dyn TextMapPropagator + Send + Sync>,
    /// The trace that this process was started in.
    pub of_process: Remote,
}

static TRACING: OnceLock<Tracing> = OnceLock::new();

/// Turns traces on for the rest of the process.
pub fn begin(tracing: Tracing) {
    let _ = TRACING.set(tracing);
}

pub fn is_on() -> bool {
    TRACING.get().is_some()
}

/// Another program's span, as it has named it. One that is missing or malformed counts as none.
#[derive(Clone, Default)]
pub struct Remote(HashMap<String, String>);

impl Remote {
    /// `field` gives the value of `traceparent` or of `tracestate`.
    pub fn new(field: impl Fn(&str) -> Option<String>) -> Self {
        // W3C Trace Context lets a longer value be dropped.
        let fitting =
            |name: &str| Some((name.to_owned(), field(name).filter(|it| it.len() <= 512)?));
        Self(
            ["traceparent", "tracestate"]
                .into_iter()
                .filter_map(fitting)
                .collect(),
        )
    }

    fn context(&self, tracing: &Tracing) -> Option<Context> {
        let context = (tracing.propagator).extract_with_context(&Context::new(), &self.0);
        context.has_active_span().then_some(context)
    }
}

/// What a span says of an MCP request.
#[derive(Clone)]
pub struct McpRequest {
    pub id: String,
    pub protocol_version: Option<String>,
    /// The span that the request's `_meta` names.
    pub parent: Remote,
    /// The span that its HTTP headers name, or None on stdio.
    pub carrier: Option<Remote>,
}

/// A span, which ends when it and its clones have been dropped.
#[derive(Clone, Default)]
pub struct Span(Option<Context>);

impl Span {
    fn start(tracing: &Tracing, parent: Context, span: SpanBuilder) -> Self {
        let span = tracing.tracer.build_with_context(span, &parent);
        Self(Some(parent.with_span(span)))
    }

    /// Starts a span below `self`, or else below the one that is [`Self::around`] this task, or else below the process's.
    fn child(&self, describe: impl FnOnce() -> SpanBuilder) -> Self {
        let Some(tracing) = TRACING.get() else {
            return Self::default();
        };
        let parent = (self.0.clone())
            .or_else(|| Some(Context::current()).filter(Context::has_active_span))
            .or_else(|| tracing.of_process.context(tracing));
        Self::start(tracing, parent.unwrap_or_default(), describe())
    }

    fn set(&self, attributes: impl IntoIterator<Item = KeyValue>) {
        if let Some(context) = &self.0 {
            context.span().set_attributes(attributes);
        }
    }

    /// Makes this the parent of the spans that `work` starts.
    pub fn around<F: Future>(&self, work: F) -> WithContext<F> {
        work.with_context(self.0.clone().unwrap_or_else(Context::current))
    }

    /// `kind` is one of a few fixed words, or a status.
    pub fn fail(&self, kind: impl std::fmt::Display) {
        if let Some(context) = &self.0 {
            context.span().set_status(Status::error(""));
            self.set([KeyValue::new("error.type", kind.to_string())]);
        }
    }

    pub fn of_agent_run() -> Self {
        Self::default().child(|| operation("invoke_agent", None, SpanKind::Internal))
    }

    /// `api` is the first part of a model's name, such as `openai-chat`.
    pub fn of_model_request(api: &str, model: &str, server: Option<&str>) -> Self {
        let (name, provider) = match api {
            "gemini" => ("generate_content", "gcp.gemini"),
            "anthropic" => ("chat", "anthropic"),
            _ => ("chat", "openai"),
        };
        let span = Self::default().child(|| operation(name, Some(model), SpanKind::Client));
        span.set([
            KeyValue::new("gen_ai.provider.name", provider),
            named("gen_ai.request.model", model),
            KeyValue::new("gen_ai.request.stream", true),
        ]);
        span.set(server.map(|server| named("server.address", server)));
        span
    }

    pub fn note_tokens(&self, input: u64, output: u64) {
        let count = |key, tokens| KeyValue::new(key, i64::try_from(tokens).unwrap_or(i64::MAX));
        self.set([
            count("gen_ai.usage.input_tokens", input),
            count("gen_ai.usage.output_tokens", output),
        ]);
    }

    pub fn note_finish(&self, reason: &'static str) {
        let reasons = Value::Array(Array::String(vec![reason.into()]));
        self.set([KeyValue::new("gen_ai.response.finish_reasons", reasons)]);
    }

    /// `tool` is None for a request that is no call, and for an unknown tool, since spans should have few names.
    pub fn of_mcp_request(method: &'static str, tool: Option<&str>, request: &McpRequest) -> Self {
        let Some(tracing) = TRACING.get() else {
            return Self::default();
        };
        let transport = if request.carrier.is_some() {
            "tcp"
        } else {
            "pipe"
        };
        // There is room for what the call's record will add.
        let mut attributes = Vec::with_capacity(12);
        attributes.extend([
            KeyValue::new("mcp.method.name", method),
            KeyValue::new("network.transport", transport),
            named("jsonrpc.request.id", &request.id),
        ]);
        attributes
            .extend((request.protocol_version.iter()).map(|it| named("mcp.protocol.version", it)));
        attributes
            .extend((method == "tools/call").then(|| KeyValue::new(OPERATION, "execute_tool")));
        let mut span = SpanBuilder::from_name(span_name(method, tool)).with_kind(SpanKind::Server);
        span.attributes = Some(attributes);
        let carrier = request.carrier.as_ref().and_then(|it| it.context(tracing));
        let Some(parent) = request.parent.context(tracing) else {
            return Self::start(tracing, carrier.unwrap_or_default(), span);
        };
        span.links = carrier.map(|it| vec![Link::with_context(it.span().span_context().clone())]);
        Self::start(tracing, parent, span)
    }

    /// The span of a call that did not come over MCP. `self` is that of the tool which made it, if any did.
    pub fn of_call(&self, tool: Option<&str>, model_id: Option<&str>) -> Self {
        let span = self.child(|| operation("execute_tool", tool, SpanKind::Internal));
        span.set(model_id.map(|id| named("gen_ai.tool.call.id", id)));
        span
    }

    /// Ends a call's span with its line of the audit log, which has had its secrets masked.
    pub fn end_with(&self, line: &AuditRecord, is_mcp: bool) {
        let Some(context) = self.0.as_ref().filter(|it| it.span().is_recording()) else {
            return;
        };
        let attributes = [
            ("gen_ai.tool.name", Some(line.tool.clone())),
            (
                "gen_ai.tool.call.arguments",
                line.arguments.as_ref().map(ToString::to_string),
            ),
            ("enduser.id", line.subject.clone()),
            ("toolcell.call.id", Some(line.id.clone())),
            ("toolcell.client", line.client.clone()),
            ("toolcell.plugin", line.plugin.clone()),
            ("toolcell.error", line.error.map(|kind| kind.to_string())),
        ];
        self.set(
            (attributes.into_iter()).filter_map(|(key, value)| Some(KeyValue::new(key, value?))),
        );
        match line.error {
            Some(_) if is_mcp => self.fail("tool_error"),
            Some(kind) => self.fail(kind),
            None => {}
        }
        context.span().end();
    }

    /// The span of a request by the call of `self`. `shown_url` gives the URL as the audit log has it.
    pub fn of_http_request(&self, method: &str, shown_url: impl FnOnce() -> String) -> Self {
        if self.0.is_none() {
            return Self::default();
        }
        let is_usual = "GET HEAD POST PUT PATCH DELETE OPTIONS"
            .split(' ')
            .any(|it| it == method);
        let name = if is_usual { method } else { "HTTP" };
        self.child(|| {
            let attributes = [
                named("http.request.method", method),
                KeyValue::new("url.full", shown_url()),
            ];
            let span = SpanBuilder::from_name(name.to_owned()).with_kind(SpanKind::Client);
            span.with_attributes(attributes)
        })
    }

    pub fn note_status(&self, status: u16) {
        self.set([KeyValue::new(
            "http.response.status_code",
            i64::from(status),
        )]);
        if status >= 400 {
            self.fail(status);
        }
    }
}

const OPERATION: &str = "gen_ai.operation.name";

fn operation(name: &'static str, target: Option<&str>, kind: SpanKind) -> SpanBuilder {
    let span = SpanBuilder::from_name(span_name(name, target)).with_kind(kind);
    span.with_attributes([KeyValue::new(OPERATION, name)])
}

fn span_name(action: &str, target: Option<&str>) -> String {
    target.map_or_else(|| action.to_owned(), |target| [action, target].join(" "))
}

fn named(key: &'static str, name: &str) -> KeyValue {
    KeyValue::new(key, text::shorten(name, MAX_NAME_BYTES).into_owned())
}
