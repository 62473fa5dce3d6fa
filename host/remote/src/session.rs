//! One session with a server, in the newest revision of MCP that it speaks.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CancelledNotificationParam, ClientCapabilities,
    ClientConfig, ClientRequest, ClientResult, ErrorCode, ErrorData, Implementation,
    ListToolsRequest, PaginatedRequestParams, ProtocolVersion, RequestId, ServerNotification,
    ServerRequest, ServerResult,
};
use rmcp::service::{
    ClientLifecycleMode, ClientServiceExt, NotificationContext, PeerRequestOptions, RequestContext,
    RunningService,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{Peer, RoleClient, Service, ServiceError};
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio_util::task::TaskTracker;
use toolcell_core::{ErrorKind, ToolError, text};
use toolcell_schema::contract::{Described, MAX_TOOLS};
use toolcell_schema::wit::MAX_TOTAL_SCHEMA_BYTES;
use url::Url;

use crate::errand::{Errand, Failure};
use crate::translate;
use crate::transport::Transport;

/// How long the server's list of tools is taken to hold, unless the server says that it has changed.
const LISTING_LIFETIME: Duration = Duration::from_secs(10);
const MAX_PAGES: usize = 256;
const MAX_OPEN_REQUESTS: usize = 256;
const PARTING_TIME: Duration = Duration::from_secs(1);

/// The cancellations and the ends of sessions that are on their way.
static PARTING: LazyLock<TaskTracker> = LazyLock::new(TaskTracker::new);

/// Waits, briefly, until servers have heard of the calls that were cancelled and the sessions that have ended.
pub async fn finish() {
    PARTING.close();
    let _ = tokio::time::timeout(PARTING_TIME, PARTING.wait()).await;
}

fn in_background(work: impl Future + Send + 'static) {
    if let Ok(runtime) = Handle::try_current() {
        PARTING.spawn_on(async { drop(work.await) }, &runtime);
    }
}

/// The server's tools, and when it listed them.
type Listing = Arc<Mutex<Option<(Arc<[Described]>, Instant)>>>;

/// toolcell as the server's client. It offers nothing, and refuses whatever it is asked for.
struct Client {
    listing: Listing,
}

impl Service<RoleClient> for Client {
    async fn handle_request(
        &self,
        request: ServerRequest,
        _: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        match request {
            ServerRequest::PingRequest(_) => Ok(ClientResult::empty(())),
            _ => Err(ErrorData::new(
                ErrorCode::METHOD_NOT_FOUND,
                translate::GIVES_NOTHING,
                None,
            )),
        }
    }

    async fn handle_notification(
        &self,
        notification: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        if let ServerNotification::ToolListChangedNotification(_) = notification {
            self.listing.lock().take();
        }
        Ok(())
    }

    fn get_info(&self) -> ClientConfig {
        let toolcell = Implementation::new("toolcell", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(ClientCapabilities::default(), toolcell)
    }
}

pub struct Session {
    /// None only while the session is dropped.
    service: Option<RunningService<RoleClient, Client>>,
    peer: Peer<RoleClient>,
    transport: Transport,
    listing: Listing,
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(service) = self.service.take() {
            in_background(service.cancel());
        }
    }
}

/// Cancels a request on the server, unless it has been answered by the time that this is dropped.
struct Unanswered(Option<(Arc<Session>, RequestId)>);

impl Drop for Unanswered {
    fn drop(&mut self) {
        if let Some((session, id)) = self.0.take() {
            let cancelled = CancelledNotificationParam::new(Some(id), None);
            in_background(async move { session.peer.notify_cancelled(cancelled).await });
        }
    }
}

impl Session {
    pub async fn join(url: &Url, errand: &Arc<Errand>) -> Result<Arc<Self>, Failure> {
        let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
        // rmcp would send the call again at once, and the new session's tools have to be checked first.
        config.reinit_on_expired_session = false;
        config.max_concurrent_requests = MAX_OPEN_REQUESTS;
        let (transport, listing) = (Transport::new(errand), Listing::default());
        let client = Client {
            listing: listing.clone(),
        };
        let joining = client.serve_with_lifecycle(
            StreamableHttpClientTransport::with_client(transport.clone(), config),
            ClientLifecycleMode::Auto {
                preferred_versions: vec![ProtocolVersion::V_2026_07_28],
                legacy_version: Some(ProtocolVersion::V_2025_11_25),
            },
        );
        let joined = joining.await;
        let failure = errand.take_failure();
        let service = joined.map_err(|error| failure.unwrap_or_else(|| Failure::junk(error)))?;
        Ok(Arc::new(Self {
            peer: service.peer().clone(),
            service: Some(service),
            transport,
            listing,
        }))
    }

    pub fn is_closed(&self) -> bool {
        self.peer.is_transport_closed()
    }

    async fn ask(
        self: &Arc<Self>,
        mut request: ClientRequest,
        errand: &Arc<Errand>,
    ) -> Result<ServerResult, Failure> {
        self.transport.assign(&mut request, errand);
        let sending =
            (self.peer).send_cancellable_request(request, PeerRequestOptions::no_options());
        let handle = sending.await.map_err(|_| Failure::SessionLost)?;
        let mut unanswered = Unanswered(Some((self.clone(), handle.id.clone())));
        let answer = handle.await_response().await;
        unanswered.0 = None;
        match (answer, errand.take_failure()) {
            (Ok(answer), _) => Ok(answer),
            (Err(_), Some(failure)) => Err(failure),
            (Err(ServiceError::McpError(error)), None) => {
                let kind = match error.code {
                    ErrorCode::INVALID_PARAMS => ErrorKind::InvalidArguments,
                    _ => ErrorKind::Failed,
                };
                Err(Failure::Other(ToolError::new(kind, error.message)))
            }
            (Err(error), None) => Err(Failure::junk(error)),
        }
    }

    /// The server's tools, as it has lately listed them. They have not been checked.
    pub async fn tools(
        self: &Arc<Self>,
        errand: &Arc<Errand>,
    ) -> Result<Arc<[Described]>, Failure> {
        if let Some((tools, since)) = &*self.listing.lock()
            && since.elapsed() < LISTING_LIFETIME
        {
            return Ok(tools.clone());
        }
        let tools = Arc::<[_]>::from(self.list(errand).await?);
        *self.listing.lock() = Some((tools.clone(), Instant::now()));
        Ok(tools)
    }

    async fn list(self: &Arc<Self>, errand: &Arc<Errand>) -> Result<Vec<Described>, Failure> {
        let (mut tools, mut bytes, mut cursor) = (Vec::new(), 0, None);
        for _ in 0..MAX_PAGES {
            let page = PaginatedRequestParams::default().with_cursor(cursor);
            let asked = self.ask(ListToolsRequest::with_param(page).into(), errand);
            // The page is read as plain JSON, so that one malformed tool does not spoil the others.
            let mut page = json!(asked.await?);
            let Some(Value::Array(listed)) = page.get_mut("tools").map(Value::take) else {
                return Err(Failure::junk("it is no list of tools"));
            };
            let listed = Vec::from_iter(listed.into_iter().map(translate::tool));
            let schemas =
                (listed.iter()).flat_map(|it| it.output_schema.iter().chain([&it.input_schema]));
            bytes += schemas
                .map(|schema| schema.to_string().len())
                .sum::<usize>();
            tools.extend(listed);
            cursor = (page["nextCursor"].as_str().filter(|it| !it.is_empty())).map(str::to_owned);
            if tools.len() > MAX_TOOLS || bytes > MAX_TOTAL_SCHEMA_BYTES {
                break;
            } else if cursor.is_none() {
                return Ok(tools);
            }
        }
        Err(Failure::Other(ToolError::failed(format!(
            "the server lists more than the limit of {MAX_TOOLS} tools, {MAX_PAGES} pages or {} of schemas",
            text::size(MAX_TOTAL_SCHEMA_BYTES as u64)
        ))))
    }

    pub async fn call(
        self: &Arc<Self>,
        call: CallToolRequestParams,
        errand: &Arc<Errand>,
    ) -> Result<ServerResult, Failure> {
        self.ask(CallToolRequest::new(call).into(), errand).await
    }
}
