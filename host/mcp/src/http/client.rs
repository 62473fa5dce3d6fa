//! One client's share of the server: its tools, its limits and its open questions.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::response::Response;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::sync::Semaphore;
use toolcell_core::config::server::ClientConfig;
use toolcell_core::{
    Call, CancellationToken, Error, ErrorKind, Outcome, TicketStore, Tool, ToolError, Toolbox, text,
};

use super::metrics::Metrics;
use super::refusal::Refusal;
use crate::approval::Tickets;
use crate::events::LogThreshold;
use crate::server::Server;

/// The largest request body, which leaves room for the largest arguments that a call may have.
const MAX_BODY_BYTES: usize = 9 << 20;
const MAX_OPEN_REQUESTS: usize = 128;
/// How long a call waits for one of its client's places, which smooths a burst.
const MAX_WAIT: Duration = Duration::from_secs(1);

pub struct Client {
    config: ClientConfig,
    tickets: Option<Arc<dyn TicketStore>>,
    service: StreamableHttpService<Arc<Server>, NeverSessionManager>,
    open_requests: Semaphore,
    /// Ends the client's subscriptions, which must not outlast a change to its configuration.
    closing: CancellationToken,
}

impl Client {
    pub fn new(
        config: ClientConfig,
        tickets: Option<Arc<dyn TicketStore>>,
        toolbox: Arc<dyn Toolbox>,
        metrics: Arc<Metrics>,
        draining: &CancellationToken,
    ) -> Self {
        let share = Share {
            toolbox,
            places: Semaphore::new(config.concurrency),
            allowance: Mutex::new((f64::INFINITY, Instant::now())),
            visible: Mutex::default(),
            metrics,
            config: config.clone(),
        };
        let closing = draining.child_token();
        let mut server = Server::new(Arc::new(share), closing.clone());
        server.tickets = Arc::new(Tickets::new(&config.name, tickets.clone()));
        server.log_threshold = LogThreshold::info();
        let server = Arc::new(server);
        let watching = server.clone();
        tokio::spawn(
            closing.clone().run_until_cancelled_owned(async move { watching.watch_toolbox().await }),
        );

        let mut transport = StreamableHttpServerConfig::default();
        // Host and Origin have been checked by now, against settings that can change.
        transport.allowed_hosts = Vec::new();
        transport.legacy_session_mode = false;
        transport.json_response = true;
        transport.max_request_body_bytes = MAX_BODY_BYTES;
        let service = StreamableHttpService::new(move || Ok(server.clone()), Arc::default(), transport);
        Self { config, tickets, service, open_requests: Semaphore::new(MAX_OPEN_REQUESTS), closing }
    }

    pub fn is_made_of(&self, config: &ClientConfig, tickets: &Option<Arc<dyn TicketStore>>) -> bool {
        let address =
            |tickets: &Option<Arc<dyn TicketStore>>| tickets.as_ref().map(|store| Arc::as_ptr(store).addr());
        self.config == *config && address(&self.tickets) == address(tickets)
    }

    pub async fn handle(&self, request: Request) -> Result<Response, Refusal> {
        let length = request
            .headers()
            .get(header::CONTENT_LENGTH)
            .and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
        if length.is_some_and(|length| length > MAX_BODY_BYTES as u64) {
            return Err(Refusal(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the request is larger than the limit of {} MiB", MAX_BODY_BYTES >> 20),
            ));
        }
        let _open = self.open_requests.try_acquire().map_err(|_| {
            Refusal(
                StatusCode::TOO_MANY_REQUESTS,
                format!("this client already has {MAX_OPEN_REQUESTS} requests open"),
            )
        })?;
        Ok(self.service.handle(request).await.map(Body::new))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.closing.cancel();
    }
}

type ToolList = Arc<[Tool]>;

/// The toolbox as one client has it.
struct Share {
    toolbox: Arc<dyn Toolbox>,
    config: ClientConfig,
    places: Semaphore,
    /// The calls that its rate still allows, and when that was worked out.
    allowance: Mutex<(f64, Instant)>,
    /// The whole list, and its part of that.
    visible: Mutex<Option<(ToolList, ToolList)>>,
    metrics: Arc<Metrics>,
}

impl Share {
    fn overloaded(&self, limit: String) -> ToolError {
        tracing::warn!("client {} is at its limit of {limit}", self.config.name);
        ToolError::new(ErrorKind::Overloaded, format!("this client is at its limit of {limit}"))
            .with_hint("nothing was run; try again shortly")
    }

    fn spend_allowance(&self) -> Result<(), ToolError> {
        let Some((count, period)) = self.config.rate else { return Ok(()) };
        let mut allowance = self.allowance.lock().unwrap_or_else(PoisonError::into_inner);
        let (left, since) = *allowance;
        let left = (left + f64::from(count) * since.elapsed().div_duration_f64(period)).min(count.into());
        *allowance = (if left >= 1.0 { left - 1.0 } else { left }, Instant::now());
        if left >= 1.0 { Ok(()) } else { Err(self.overloaded(format!("{count} calls in {period:?}"))) }
    }

    async fn run(&self, mut call: Call) -> Result<Outcome, ToolError> {
        self.spend_allowance()?;
        // Answered here, so that no message names a tool that this client cannot see.
        if self.config.only.is_some() {
            let visible = self.list().await?;
            if !visible.iter().any(|tool| tool.name == call.tool) {
                let name = text::one_line(&text::shorten(&call.tool, 128)).into_owned();
                tracing::warn!(
                    "client {} asked for `{name}`, which is not among its tools",
                    self.config.name
                );
                let mut error =
                    ToolError::new(ErrorKind::UnknownTool, format!("there is no tool named `{name}`"));
                error.hint = text::misspelt(&call.tool, visible.iter().map(|tool| &*tool.name))
                    .map(|name| format!("the nearest is `{name}`"));
                return Err(error);
            }
        }
        let place = tokio::time::timeout(MAX_WAIT, self.places.acquire()).await;
        let _place =
            place.map_err(|_| self.overloaded(format!("{} calls at once", self.config.concurrency)))?;
        call.client = Some(self.config.name.clone());
        Ok(self.toolbox.call(call).await)
    }
}

#[async_trait::async_trait]
impl Toolbox for Share {
    async fn list(&self) -> Result<ToolList, Error> {
        let whole = self.toolbox.list().await?;
        let Some(only) = &self.config.only else { return Ok(whole) };
        let mut visible = self.visible.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, part)) = visible.as_ref().filter(|(known, _)| Arc::ptr_eq(known, &whole)) {
            return Ok(part.clone());
        }
        let part: ToolList = whole.iter().filter(|tool| only.contains(&tool.name)).cloned().collect();
        *visible = Some((whole, part.clone()));
        Ok(part)
    }

    async fn call(&self, call: Call) -> Outcome {
        let mut counted = self.metrics.begin_call();
        let outcome = self.run(call).await.unwrap_or_else(|error| Outcome::new(Err(error)));
        counted.error = outcome.result.as_ref().err().map(|error| error.kind);
        outcome
    }

    async fn changed(&self) {
        self.toolbox.changed().await;
    }
}
