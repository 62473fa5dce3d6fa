//! One caller's share of the server: their tools, their limits and their open questions. A caller is a client with a
//! static token, or one subject of a client with claims.

use std::sync::Arc;

use axum::extract::Request;
use axum::http::{Method, StatusCode};
use axum::response::Response;
use parking_lot::Mutex;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::sync::watch;
use toolcell_core::{
    Backlog, Call, CancellationToken, Error, Outcome, Share, TicketStore, Tool, Toolbox,
};
use toolcell_policy::{Access, ClientConfig, SUBJECT, subject_segment};

use super::admission::Identity;
use super::exchange::Exchange;
use super::intake::{Intake, MAX_BODY_BYTES};
use super::mailbox::{Mailbox, Notices};
use super::metrics::Metrics;
use super::refusal::Refusal;
use super::unread;
use crate::approval::Tickets;
use crate::catalog::CatalogCache;
use crate::events::LogThreshold;
use crate::server::Server;

/// What all callers share.
pub struct Common {
    pub toolbox: Arc<dyn Toolbox>,
    /// Says that the toolbox's list has changed. One task watches that, for all callers.
    pub changes: watch::Sender<()>,
    pub metrics: Arc<Metrics>,
    pub draining: CancellationToken,
}

pub struct Client {
    config: Arc<ClientConfig>,
    exchange: Exchange,
    intake: Intake,
    backlog: Arc<Backlog>,
    /// Ends the client's subscriptions, which must not outlast a change to its configuration.
    closing: CancellationToken,
}

impl Client {
    pub fn new(
        Identity {
            client: config,
            subject,
        }: Identity,
        tickets: Option<Arc<dyn TicketStore>>,
        notices: Arc<Mutex<Notices>>,
        view: Arc<ToolView>,
        common: &Common,
    ) -> Self {
        let (name, only) = (config.name.clone(), config.tool_filter());
        let share = Arc::new(Share::new(
            name,
            subject,
            only,
            config.rate,
            config.concurrency,
        ));
        let toolbox = ClientToolbox {
            toolbox: common.toolbox.clone(),
            share: share.clone(),
            view: view.clone(),
            metrics: common.metrics.clone(),
        };
        let closing = common.draining.child_token();
        let mut server = Server::new(Arc::new(toolbox), closing.clone());
        server.catalogs = view.catalogs.clone();
        server.changes = common.changes.clone();
        server.own_files = own_files(&config, &share);
        server.tickets = Arc::new(Tickets::new(share.id(), tickets.clone()));
        server.log_threshold = LogThreshold::info();
        // That would take a stream that stays open, and GET is not served.
        server.tells_older_clients_of_changes = false;
        let backlog = server.backlog.clone();
        let server = Arc::new(server);

        let mut transport = StreamableHttpServerConfig::default();
        // Host and Origin have been checked by now, against settings that can change.
        transport.allowed_hosts = Vec::new();
        transport.legacy_session_mode = false;
        transport.json_response = true;
        transport.max_request_body_bytes = MAX_BODY_BYTES;
        let service =
            StreamableHttpService::new(move || Ok(server.clone()), Arc::default(), transport);
        let mailbox = Mailbox {
            client: share.id().into(),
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
        config: &Arc<ClientConfig>,
        tickets: &Option<Arc<dyn TicketStore>>,
    ) -> bool {
        let address = |tickets: &Option<Arc<dyn TicketStore>>| {
            tickets.as_ref().map(|store| Arc::as_ptr(store).addr())
        };
        (Arc::ptr_eq(&self.config, config) || self.config == *config)
            && address(&self.exchange.mailbox.shared) == address(tickets)
    }

    pub fn name(&self) -> &str {
        &self.config.name
    }

    /// Whether the caller has no request or subscription open.
    pub fn is_idle(&self) -> bool {
        self.intake.is_empty()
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

/// Tells a model which files it has, since it could not guess the name of its user's folder.
fn own_files(config: &ClientConfig, share: &Share) -> String {
    let entries = config
        .paths()
        .unwrap_or_default()
        .into_iter()
        .map(|(access, path)| {
            let verb = if access == Access::Write {
                "write"
            } else {
                "read"
            };
            format!(
                "{verb} `{}`",
                path.replace(SUBJECT, &subject_segment(share))
            )
        });
    match Vec::from_iter(entries).join(", ").as_str() {
        "" => String::new(),
        entries => format!(" Of the project's files, this user may at most {entries}."),
    }
}

type ToolList = Arc<[Tool]>;

/// The tools that some callers see.
#[derive(Default)]
pub struct ToolView {
    /// The whole list, and the part of it that they see.
    visible: Mutex<Option<(ToolList, ToolList)>>,
    catalogs: Arc<CatalogCache>,
}

/// The toolbox as one client has it. Its calls carry the client's share, which the path of a call enforces.
struct ClientToolbox {
    toolbox: Arc<dyn Toolbox>,
    share: Arc<Share>,
    view: Arc<ToolView>,
    metrics: Arc<Metrics>,
}

#[async_trait::async_trait]
impl Toolbox for ClientToolbox {
    async fn list(&self) -> Result<ToolList, Error> {
        let whole = self.toolbox.list().await?;
        if self.share.sees_every_tool() {
            return Ok(whole);
        }
        let mut visible = self.view.visible.lock();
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
        // A name that is no tool's stays out of the labels, or a client could make any number of them.
        let tool = Some(&*call.tool).filter(|tool| self.view.catalogs.has(tool));
        let mut counted = self.metrics.begin_call(self.share.client(), tool);
        call.client = Some(self.share.client().to_owned());
        call.share = Some(self.share.clone());
        let outcome = self.toolbox.call(call).await;
        counted.error = outcome.result.as_ref().err().map(|error| error.kind);
        outcome
    }
}
