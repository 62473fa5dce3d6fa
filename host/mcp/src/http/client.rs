//! One client's share of the server: its tools, its limits and its open questions.

use std::sync::Arc;

use axum::extract::Request;
use axum::http::{Method, StatusCode};
use axum::response::Response;
use parking_lot::Mutex;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use toolcell_core::{
    Backlog, Call, CancellationToken, Error, Outcome, Share, TicketStore, Tool, Toolbox,
};
use toolcell_policy::ClientConfig;

use super::exchange::Exchange;
use super::intake::{Intake, MAX_BODY_BYTES};
use super::mailbox::{Mailbox, Notices};
use super::metrics::Metrics;
use super::refusal::Refusal;
use super::unread;
use crate::approval::Tickets;
use crate::events::LogThreshold;
use crate::server::Server;

pub struct Client {
    config: ClientConfig,
    exchange: Exchange,
    intake: Intake,
    backlog: Arc<Backlog>,
    /// Ends the client's subscriptions, which must not outlast a change to its configuration.
    closing: CancellationToken,
}

impl Client {
    pub fn new(
        config: ClientConfig,
        tickets: Option<Arc<dyn TicketStore>>,
        notices: Arc<Mutex<Notices>>,
        toolbox: Arc<dyn Toolbox>,
        metrics: Arc<Metrics>,
        draining: &CancellationToken,
    ) -> Self {
        let share = Arc::new(Share::new(
            config.name.clone(),
            config.only.clone(),
            config.rate,
            config.concurrency,
        ));
        let toolbox = ClientToolbox {
            toolbox,
            share,
            visible: Mutex::default(),
            metrics,
        };
        let closing = draining.child_token();
        let mut server = Server::new(Arc::new(toolbox), closing.clone());
        server.tickets = Arc::new(Tickets::new(&config.name, tickets.clone()));
        server.log_threshold = LogThreshold::info();
        // That would take a stream that stays open, and GET is not served.
        server.tells_older_clients_of_changes = false;
        let backlog = server.backlog.clone();
        let server = Arc::new(server);
        let watching = server.clone();
        tokio::spawn(
            closing
                .clone()
                .run_until_cancelled_owned(async move { watching.watch_toolbox().await }),
        );

        let mut transport = StreamableHttpServerConfig::default();
        // Host and Origin have been checked by now, against settings that can change.
        transport.allowed_hosts = Vec::new();
        transport.legacy_session_mode = false;
        transport.json_response = true;
        transport.max_request_body_bytes = MAX_BODY_BYTES;
        let service =
            StreamableHttpService::new(move || Ok(server.clone()), Arc::default(), transport);
        let mailbox = Mailbox {
            client: config.name.as_str().into(),
            notices,
            shared: tickets,
        };
        Self {
            config,
            exchange: Exchange {
                service,
                mailbox,
                closing: closing.clone(),
            },
            intake: Intake::new(backlog.clone()),
            backlog,
            closing,
        }
    }

    pub fn is_made_of(
        &self,
        config: &ClientConfig,
        tickets: &Option<Arc<dyn TicketStore>>,
    ) -> bool {
        let address = |tickets: &Option<Arc<dyn TicketStore>>| {
            tickets.as_ref().map(|store| Arc::as_ptr(store).addr())
        };
        self.config == *config && address(&self.exchange.mailbox.shared) == address(tickets)
    }

    pub fn notices(&self) -> Arc<Mutex<Notices>> {
        self.exchange.mailbox.notices.clone()
    }

    pub async fn handle(&self, request: Request) -> Result<Response, Refusal> {
        // Nothing runs yet for a request that is still coming, so it does not hold up a stop.
        let (request, open) = tokio::select! {
            biased;
            taken = self.intake.take(request) => taken?,
            () = self.closing.cancelled() => {
                return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the server is stopping"));
            }
        };
        let (head, body) = request.into_parts();
        let response = if head.method == Method::POST {
            self.exchange.answer(head, body).await?
        } else {
            self.exchange.serve(head, body).await
        };
        let (head, body) = response.into_parts();
        let body = unread::count(body, &self.backlog, open).await;
        Ok(Response::from_parts(head, body))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.closing.cancel();
    }
}

type ToolList = Arc<[Tool]>;

/// The toolbox as one client has it. Its calls carry the client's share, which the path of a call enforces.
struct ClientToolbox {
    toolbox: Arc<dyn Toolbox>,
    share: Arc<Share>,
    /// The whole list, and the part of it that the client sees.
    visible: Mutex<Option<(ToolList, ToolList)>>,
    metrics: Arc<Metrics>,
}

#[async_trait::async_trait]
impl Toolbox for ClientToolbox {
    async fn list(&self) -> Result<ToolList, Error> {
        let whole = self.toolbox.list().await?;
        if self.share.sees_every_tool() {
            return Ok(whole);
        }
        let mut visible = self.visible.lock();
        if let Some((_, part)) = visible
            .as_ref()
            .filter(|(known, _)| Arc::ptr_eq(known, &whole))
        {
            return Ok(part.clone());
        }
        let part: ToolList = whole
            .iter()
            .filter(|tool| self.share.sees(&tool.name))
            .cloned()
            .collect();
        *visible = Some((whole, part.clone()));
        Ok(part)
    }

    async fn call(&self, mut call: Call) -> Outcome {
        let mut counted = self.metrics.begin_call();
        call.client = Some(self.share.client().to_owned());
        call.share = Some(self.share.clone());
        let outcome = self.toolbox.call(call).await;
        counted.error = outcome.result.as_ref().err().map(|error| error.kind);
        outcome
    }

    async fn changed(&self) {
        self.toolbox.changed().await;
    }
}
