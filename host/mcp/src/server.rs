//! Answers MCP requests, whatever the transport. Every call gets a reply, even if its tool panics.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, InitializeRequestParams,
    InitializeResult, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    SubscriptionFilter,
};
use rmcp::service::{RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;
use tokio::sync::{Semaphore, watch};
use toolcell_core::{
    AllowedTools, Backlog, Call, CancellationToken, Denial, Error, ErrorKind, Flow, Output, Pause,
    ShownFiles, Toolbox, text,
};

use crate::approval::{self, Tickets};
use crate::catalog::{Catalog, CatalogCache};
use crate::events::{self, LogThreshold};
use crate::{reply, traced};

/// What a client puts before its model, often in place of the tools' descriptions. It holds no
/// plugin's text, since a model trusts it more than a description.
const INSTRUCTIONS: &str = "These are the tools that the user chose for this project, such as tools \
    to read, search and edit its files or to fetch web pages. Each has only the access that the user \
    granted. Relative paths start at the project's root. A call that fails changes no file, unless the \
    user has turned on direct writes or the tool runs on another server. Only the user can lift a denial: \
    tell them what was denied, and do not look for a way around it.";

const IDEMPOTENCY_KEY: &str = "toolcell/idempotency-key";
/// The most subscriptions that one client may have open.
pub(crate) const MAX_SUBSCRIPTIONS: usize = 256;

/// A result of fewer bytes is not worth counting in the moment before the transport has it.
const SMALL_RESULT: usize = 16 << 10;

/// A call's arguments that were taken out of its HTTP request's body, and travel in its extensions.
#[cfg(feature = "http")]
#[derive(Clone)]
pub(crate) struct ParsedArguments(pub(crate) Arc<parking_lot::Mutex<rmcp::model::JsonObject>>);

/// The run that an HTTP request's calls are part of.
#[cfg(feature = "http")]
#[derive(Clone)]
pub(crate) struct Run(pub(crate) String);

pub(crate) struct Server {
    toolbox: Arc<dyn Toolbox>,
    pub(crate) catalogs: Arc<CatalogCache>,
    pub(crate) changes: watch::Sender<()>,
    /// Is added to the instructions, for a client whose files are narrowed.
    pub(crate) own_files: String,
    /// Whether the transport can tell an older client that the tools have changed.
    pub(crate) tells_older_clients_of_changes: bool,
    pub(crate) log_threshold: LogThreshold,
    pub(crate) tickets: Arc<Tickets>,
    /// What the client has yet to read. The transport counts each message until it is written.
    pub(crate) backlog: Arc<Backlog>,
    /// When the client next waits for nothing. None over HTTP, where another client may be waiting then.
    pub(crate) pause: Option<Arc<Pause>>,
    /// The files that the client has been shown. None over HTTP, where many conversations share one client.
    pub(crate) shown: Option<Arc<ShownFiles>>,
    /// The tools that the user has allowed for this connection. None over HTTP, for the same reason.
    pub(crate) allowed: Option<Arc<AllowedTools>>,
    /// What the connection has read. None over HTTP, for the same reason.
    pub(crate) flow: Option<Arc<Flow>>,
    subscriptions: Semaphore,
    /// Ends subscriptions and open questions, which would otherwise keep a finished connection open.
    closing: CancellationToken,
}

impl Server {
    pub(crate) fn new(toolbox: Arc<dyn Toolbox>, closing: CancellationToken) -> Self {
        Self {
            toolbox,
            catalogs: Arc::default(),
            own_files: String::new(),
            changes: watch::Sender::new(()),
            tells_older_clients_of_changes: true,
            log_threshold: LogThreshold::default(),
            tickets: Arc::default(),
            backlog: Arc::default(),
            pause: None,
            shown: None,
            allowed: None,
            flow: None,
            subscriptions: Semaphore::new(MAX_SUBSCRIPTIONS),
            closing,
        }
    }

    /// Passes the toolbox's changes on to everyone who holds [`Self::changes`].
    pub(crate) async fn watch_toolbox(&self) -> Infallible {
        pass_on_changes(&*self.toolbox, &self.changes).await
    }

    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Waits for a change that the client has room to hear of, and says whether one came. Changes that
    /// come while it is not reading are told as one.
    pub(crate) async fn next_change(&self, changes: &mut watch::Receiver<()>) -> bool {
        let has_changed = changes.changed().await.is_ok();
        self.backlog.wait_for_room().await;
        has_changed
    }

    /// Keeps a result in the backlog while it waits inside rmcp, which cancels the request's token as it
    /// hands the reply to the transport.
    fn count_until_sent(&self, output: &Output, request: &CancellationToken) {
        let bytes = output.weight();
        if bytes > SMALL_RESULT {
            let (unread, request) = (self.backlog.hold(bytes), request.clone());
            tokio::spawn(async move {
                request.cancelled().await;
                drop(unread);
            });
        }
    }

    pub(crate) async fn catalog(&self) -> Result<Arc<Catalog>, Error> {
        Ok(self.catalogs.of(self.toolbox.list().await?))
    }
}

impl ServerHandler for Server {
    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<InitializeResult, ErrorData> {
        let _span = traced::span("initialize", &context);
        context.peer.set_peer_info(request.clone());
        let mut result = self.negotiate_initialize(&request)?;
        if let Some(tools) = &mut result.capabilities.tools {
            tools.list_changed = Some(self.tells_older_clients_of_changes);
        }
        Ok(result)
    }

    #[expect(deprecated, reason = "older clients still use logging")]
    async fn set_level(
        &self,
        request: rmcp::model::SetLevelRequestParams,
        _context: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        self.log_threshold.set(request.level);
        Ok(())
    }

    #[expect(deprecated, reason = "older clients still use logging")]
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(
            ServerCapabilities::builder()
                .enable_logging()
                .enable_tools()
                .enable_tool_list_changed()
                .build(),
        )
        .with_server_info(Implementation::new("toolcell", env!("CARGO_PKG_VERSION")))
        .with_instructions([INSTRUCTIONS, &self.own_files].concat())
    }

    async fn list_tools(
        &self,
        _page: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let span = traced::span("tools/list", &context);
        let catalog = (self.catalog().await)
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))
            .inspect_err(|error| span.fail(error.code.0))?;
        Ok(ListToolsResult::with_all_items(
            catalog.listing(approval::is_older(&context)).to_vec(),
        ))
    }

    async fn call_tool(
        &self,
        mut request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        // Only a malformed ticket is refused. A well-formed one that is unknown may have expired,
        // so its question is asked again.
        if request
            .request_state
            .as_deref()
            .is_some_and(|state| !looks_like_ticket(state))
        {
            let problem = "this server did not issue that requestState; repeat the call without it";
            return Err(ErrorData::invalid_params(problem, None));
        }
        // A toolbox that cannot list still gets the call, and says what is wrong in its outcome.
        let catalog = self.catalog().await.ok();
        let name = request.name.clone();
        let output_schema = catalog
            .as_ref()
            .and_then(|catalog| catalog.output_schema(&name));
        #[cfg(feature = "http")]
        if let Some(head) = context.extensions.get::<axum::http::request::Parts>()
            && let Some(ParsedArguments(parsed)) = head.extensions.get()
        {
            request.arguments = Some(std::mem::take(&mut *parsed.lock()));
        }
        let arguments = Value::Object(request.arguments.take().unwrap_or_default());
        let mut call = Call::new(&*name, arguments).cancel_on(context.ct.clone());
        // A key that is not a string becomes the empty key, which the toolbox refuses.
        call.idempotency_key = context
            .meta
            .get(IDEMPOTENCY_KEY)
            .map(|key| key.as_str().unwrap_or_default().to_owned());
        call.request = traced::request(&context).map(Box::new);
        call.backlog = Some(self.backlog.clone());
        call.pause.clone_from(&self.pause);
        call.shown.clone_from(&self.shown);
        call.allowed.clone_from(&self.allowed);
        call.flow.clone_from(&self.flow);
        #[cfg(feature = "http")]
        if let Some(head) = context.extensions.get::<axum::http::request::Parts>() {
            call.run = head.extensions.get().map(|Run(run)| run.clone());
        }
        let (call, mut question) =
            approval::attach(call, &mut request, &context, &self.tickets, &self.closing);
        let running = events::relayed(&*self.toolbox, call, &context, &self.log_threshold);

        // A panic in a native tool must not leave the client waiting for its reply.
        let result = match AssertUnwindSafe(running).catch_unwind().await {
            Ok(outcome) => {
                outcome
                    .denials
                    .iter()
                    .for_each(|denial| log_denial(&name, denial));
                if let Ok(output) = &outcome.result {
                    self.count_until_sent(output, &context.ct);
                }
                // A call that has ended in any other way must not be repeated.
                question.take_if(
                    |_| !matches!(&outcome.result, Err(it) if it.kind == ErrorKind::Cancelled),
                );
                reply::call_result(outcome, output_schema)
            }
            Err(_) => reply::failure("crashed: the host panicked during this call"),
        };
        let question = question.and_then(|question| question.lock().take());
        Ok(question.map_or(result.into(), CallToolResponse::InputRequired))
    }

    fn accepted_subscription_filter(
        &self,
        _requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        let _open = self.subscriptions.try_acquire().map_err(|_| {
            let problem = format!("this client already has {MAX_SUBSCRIPTIONS} subscriptions");
            ErrorData::invalid_request(problem, None)
        })?;
        let wants_tools = subscription.accepted().tools_list_changed == Some(true);
        let mut changes = self.changes();
        loop {
            tokio::select! {
                true = self.next_change(&mut changes), if wants_tools => {
                    if subscription.sink().notify_tool_list_changed().await.is_err() {
                        return Ok(());
                    }
                }
                () = subscription.cancelled() => return Ok(()),
                () = self.closing.cancelled() => return Ok(()),
            }
        }
    }
}

pub(crate) async fn pass_on_changes(
    toolbox: &dyn Toolbox,
    changes: &watch::Sender<()>,
) -> Infallible {
    loop {
        toolbox.changed().await;
        changes.send_replace(());
    }
}

fn looks_like_ticket(state: &str) -> bool {
    hex::decode_to_slice(state, &mut [0; 32]).is_ok()
}

/// Logs a denial with its fix. The model is told only what was denied, since the fix is for a
/// person.
fn log_denial(tool: &str, denial: &Denial) {
    let tool = text::one_line(tool);
    match &denial.fix {
        Some(fix) => tracing::warn!("[{tool}] {denial}; to allow it: {}", text::one_line(fix)),
        None => tracing::warn!("[{tool}] {denial}"),
    }
}
