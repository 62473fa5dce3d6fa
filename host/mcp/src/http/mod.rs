//! MCP over Streamable HTTP. No session is stored, so any replica can take any request.
//!
//! A request to `/mcp` passes the checks in `access` before its body is read, and then goes to its
//! `client`. While the configuration does not load, every such request is refused.
//!
//! `exchange` answers the request, in the `form` that it accepts. An older client gets a `label`, with
//! which it can later send a `message` that cancels a call or answers a `question`. The `mailbox`
//! takes that message to the call, on whichever replica it runs.
//!
//! Three modules bound what a client can hold: `connections` its sockets, `intake` its requests and
//! `unread` its replies.

mod access;
mod client;
mod connections;
mod exchange;
mod form;
mod intake;
mod label;
mod mailbox;
mod message;
mod metrics;
mod question;
mod ready;
mod refusal;
mod unread;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use toolcell_core::{CancellationToken, Error, TicketStore, Toolbox};
use toolcell_policy::{ClientConfig, DEFAULT_CLIENT, ServerConfig};

use self::client::Client;
use self::connections::Bounds;
use self::metrics::Metrics;
pub use self::ready::CheckReady;
use self::ready::Readiness;
use self::refusal::Refusal;

/// How long running calls get once the server is told to stop.
const DRAIN_TIME: Duration = Duration::from_secs(60);

/// The server's current configuration, and the store in which replicas share their open questions.
pub type Settings = (Arc<ServerConfig>, Option<Arc<dyn TicketStore>>);
pub type ReadSettings = Box<dyn Fn() -> BoxFuture<'static, Result<Settings, Error>> + Send + Sync>;

pub struct HttpServer {
    listener: TcpListener,
    shared: Arc<Shared>,
}

struct Shared {
    toolbox: Arc<dyn Toolbox>,
    settings: ReadSettings,
    readiness: Readiness,
    /// The settings whose tokens were last checked.
    checked: Mutex<Weak<ServerConfig>>,
    address: SocketAddr,
    needs_token: bool,
    clients: Mutex<HashMap<String, Arc<Client>>>,
    metrics: Arc<Metrics>,
    draining: CancellationToken,
}

impl HttpServer {
    /// Listens on `address`. Without `needs_token`, any address but loopback is refused.
    pub async fn bind(
        address: &str,
        toolbox: Arc<dyn Toolbox>,
        settings: ReadSettings,
        check_ready: CheckReady,
        needs_token: bool,
    ) -> Result<Self, Error> {
        let unusable = |error| {
            Error::new(format!(
                "cannot listen on {address}: {error}; give an address such as 127.0.0.1:8080"
            ))
        };
        let addresses: Vec<_> = tokio::net::lookup_host(address)
            .await
            .map_err(unusable)?
            .collect();
        let (config, _) = settings().await?;
        if needs_token {
            access::check_tokens(&config)?;
        } else if !addresses.iter().all(|address| address.ip().is_loopback()) {
            return Err(Error::new(format!(
                "--no-auth is for loopback only, and {address} is not; set TOOLCELL_TOKEN in its place"
            )));
        } else if !config.clients.is_empty() {
            tracing::warn!(
                "--no-auth sets [clients] aside: whoever reaches this port has every tool"
            );
        }
        let listener = TcpListener::bind(&addresses[..]).await.map_err(unusable)?;
        let shared = Shared {
            toolbox,
            settings,
            readiness: Readiness::new(check_ready),
            checked: Mutex::new(Arc::downgrade(&config)),
            address: listener.local_addr().map_err(unusable)?,
            needs_token,
            clients: Mutex::default(),
            metrics: Arc::default(),
            draining: CancellationToken::new(),
        };
        Ok(Self {
            listener,
            shared: Arc::new(shared),
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.shared.address
    }

    /// Serves until `stop` is cancelled, and then until the running calls have their replies.
    pub async fn serve(self, stop: CancellationToken) -> Result<(), Error> {
        let draining = self.shared.draining.clone();
        let routes = Router::new()
            .route("/mcp", any(mcp))
            .route("/healthz", get(|| async { "ok\n" }))
            .route("/readyz", get(ready))
            .route("/metrics", get(metrics))
            .with_state(self.shared);
        let serving =
            connections::serve(self.listener, routes, Bounds::default(), draining.clone());
        let patience = async {
            stop.cancelled().await;
            tracing::info!("draining");
            draining.cancel();
            tokio::time::sleep(DRAIN_TIME).await;
        };
        tokio::select! {
            () = serving => Ok(()),
            () = patience => Err(Error::new(format!("requests were still open after {DRAIN_TIME:?}, and were dropped"))),
        }
    }
}

async fn ready(State(shared): State<Arc<Shared>>) -> (StatusCode, &'static str) {
    let checked = shared
        .draining
        .run_until_cancelled(shared.readiness.check());
    let cause = match checked.await {
        Some(Ok(())) => return (StatusCode::OK, "ok\n"),
        Some(Err(cause)) => ready::public_cause(&cause, shared.settings().await.is_ok()),
        None => "draining\n",
    };
    (StatusCode::SERVICE_UNAVAILABLE, cause)
}

async fn metrics(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    shared.metrics.response()
}

async fn mcp(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let refuse = |refusal: Refusal| {
        shared.metrics.refused(refusal.status.as_u16());
        tracing::warn!(
            "refused a request with {}: {}",
            refusal.status.as_u16(),
            refusal.message
        );
        refusal.into_response()
    };
    // The cause goes only to the log, because the sender's token cannot be checked without the
    // configuration.
    let Ok((config, tickets)) = shared.settings().await else {
        return refuse(Refusal::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the server's configuration does not load; see its log",
        ));
    };
    if let Err(refusal) = access::check_host_and_origin(&request, &config, shared.address) {
        return refuse(refusal);
    }
    let origin = request.headers().get(header::ORIGIN).cloned();
    let mut response = if request.method() == Method::OPTIONS {
        access::preflight(request.headers())
    } else {
        let client = if shared.needs_token {
            access::client_of(request.headers(), &config)
        } else {
            Ok(ClientConfig::default())
        };
        match client {
            Ok(client) => shared
                .client(client, tickets)
                .handle(request)
                .await
                .unwrap_or_else(refuse),
            Err(refusal) => refuse(refusal),
        }
    };
    if let Some(origin) = origin {
        let headers = response.headers_mut();
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, label::HEADER.into());
    }
    response
}

impl Shared {
    /// Reads the current settings. If an edit has left a client with a missing or shared token,
    /// that is logged once, and only the clients concerned are locked out.
    async fn settings(&self) -> Result<Settings, Error> {
        let (config, tickets) = (self.settings)().await?;
        let now = Arc::downgrade(&config);
        let before = std::mem::replace(&mut *self.checked.lock(), now.clone());
        if !self.needs_token || before.ptr_eq(&now) {
            return Ok((config, tickets));
        }
        // Forgetting a client that was removed ends its subscriptions.
        self.clients.lock().retain(|name, _| {
            name == DEFAULT_CLIENT || config.clients.iter().any(|client| client.name == *name)
        });
        if let Err(error) = access::check_tokens(&config) {
            tracing::error!("{error}, and start the server again");
        }
        Ok((config, tickets))
    }

    /// The client with this configuration. It is made anew, with fresh limits, when its table has
    /// changed.
    fn client(&self, config: ClientConfig, tickets: Option<Arc<dyn TicketStore>>) -> Arc<Client> {
        let mut clients = self.clients.lock();
        if let Some(client) = clients
            .get(&config.name)
            .filter(|client| client.is_made_of(&config, &tickets))
        {
            return client.clone();
        }
        let notices = clients.get(&config.name).map(|former| former.notices());
        let client = Arc::new(Client::new(
            config.clone(),
            tickets,
            notices.unwrap_or_default(),
            self.toolbox.clone(),
            self.metrics.clone(),
            &self.draining,
        ));
        clients.insert(config.name, client.clone());
        client
    }
}
