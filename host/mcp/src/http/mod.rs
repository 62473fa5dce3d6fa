//! MCP over Streamable HTTP. No request depends on an earlier one, so any replica can take any.

mod access;
mod client;
mod metrics;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::serve::ListenerExt;
use futures_util::future::BoxFuture;
use serde_json::json;
use tokio::net::TcpListener;
use toolcell_core::config::server::{ClientConfig, ServerConfig};
use toolcell_core::{CancellationToken, Error, TicketStore, Toolbox};

use self::client::Client;
use self::metrics::Metrics;

/// How long running calls get once the server is told to stop.
const DRAIN_TIME: Duration = Duration::from_secs(60);

/// The settings as they are now, and where replicas keep their open questions.
pub type Settings = (Arc<ServerConfig>, Option<Arc<dyn TicketStore>>);
pub type ReadSettings = Box<dyn Fn() -> BoxFuture<'static, Result<Settings, Error>> + Send + Sync>;

pub struct HttpServer {
    listener: TcpListener,
    shared: Arc<Shared>,
}

struct Shared {
    toolbox: Arc<dyn Toolbox>,
    settings: ReadSettings,
    /// The settings whose tokens were last checked.
    checked: Mutex<Weak<ServerConfig>>,
    address: SocketAddr,
    needs_token: bool,
    clients: Mutex<HashMap<String, Arc<Client>>>,
    metrics: Arc<Metrics>,
    draining: CancellationToken,
}

/// A request that runs nothing.
struct Refusal(StatusCode, String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let body = json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32600, "message": self.1}});
        let mut response =
            (self.0, [(header::CONTENT_TYPE, "application/json")], body.to_string()).into_response();
        match self.0 {
            StatusCode::UNAUTHORIZED => {
                response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
            }
            StatusCode::TOO_MANY_REQUESTS => {
                response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from(1))
            }
            _ => None,
        };
        response
    }
}

impl HttpServer {
    /// Refuses an address that others could use without a token.
    pub async fn bind(
        address: &str,
        toolbox: Arc<dyn Toolbox>,
        settings: ReadSettings,
        needs_token: bool,
    ) -> Result<Self, Error> {
        let unusable = |error| {
            Error::new(format!("cannot listen on {address}: {error}; give an address such as 127.0.0.1:8080"))
        };
        let addresses: Vec<_> = tokio::net::lookup_host(address).await.map_err(unusable)?.collect();
        let (config, _) = settings().await?;
        if needs_token {
            access::check_tokens(&config)?;
        } else if !addresses.iter().all(|address| address.ip().is_loopback()) {
            return Err(Error::new(format!(
                "--no-auth is for loopback only, and {address} is not; set TOOLCELL_TOKEN in its place"
            )));
        } else if !config.clients.is_empty() {
            tracing::warn!("--no-auth sets [clients] aside: whoever reaches this port has every tool");
        }
        let listener = TcpListener::bind(&addresses[..]).await.map_err(unusable)?;
        let shared = Shared {
            toolbox,
            settings,
            checked: Mutex::new(Arc::downgrade(&config)),
            address: listener.local_addr().map_err(unusable)?,
            needs_token,
            clients: Mutex::default(),
            metrics: Arc::default(),
            draining: CancellationToken::new(),
        };
        Ok(Self { listener, shared: Arc::new(shared) })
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
        let listener = self.listener.tap_io(|socket| _ = socket.set_nodelay(true));
        let serving =
            axum::serve(listener, routes).with_graceful_shutdown(draining.clone().cancelled_owned());
        let patience = async {
            stop.cancelled().await;
            tracing::info!("draining");
            draining.cancel();
            tokio::time::sleep(DRAIN_TIME).await;
        };
        tokio::select! {
            served = serving => served.map_err(|error| Error::new(format!("the server failed: {error}"))),
            () = patience => Err(Error::new(format!("requests were still open after {DRAIN_TIME:?}, and were dropped"))),
        }
    }
}

async fn ready(State(shared): State<Arc<Shared>>) -> (StatusCode, &'static str) {
    match shared.settings().await {
        _ if shared.draining.is_cancelled() => (StatusCode::SERVICE_UNAVAILABLE, "draining\n"),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "the configuration does not load\n"),
        Ok(_) => (StatusCode::OK, "ok\n"),
    }
}

async fn metrics(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], shared.metrics.render())
}

async fn mcp(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let refuse = |refusal: Refusal| {
        shared.metrics.refused(refusal.0.as_u16());
        tracing::warn!("refused a request with {}: {}", refusal.0.as_u16(), refusal.1);
        refusal.into_response()
    };
    // The cause is in the log. It is not for someone whose token cannot be checked.
    let Ok((config, tickets)) = shared.settings().await else {
        return refuse(Refusal(
            StatusCode::SERVICE_UNAVAILABLE,
            "the server's configuration does not load; see its log".into(),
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
            Ok(client) => shared.client(client, tickets).handle(request).await.unwrap_or_else(refuse),
            Err(refusal) => refuse(refusal),
        }
    };
    response.headers_mut().extend(origin.map(|origin| (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin)));
    response
}

impl Shared {
    /// An edit that would stop the next start locks only its own clients out, and is logged once.
    async fn settings(&self) -> Result<Settings, Error> {
        let (config, tickets) = (self.settings)().await?;
        let now = Arc::downgrade(&config);
        let before =
            std::mem::replace(&mut *self.checked.lock().unwrap_or_else(PoisonError::into_inner), now.clone());
        if self.needs_token
            && !before.ptr_eq(&now)
            && let Err(error) = access::check_tokens(&config)
        {
            tracing::error!("{error}, and start the server again");
        }
        Ok((config, tickets))
    }

    /// A client's limits start afresh when its table changes.
    fn client(&self, config: ClientConfig, tickets: Option<Arc<dyn TicketStore>>) -> Arc<Client> {
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = clients.get(&config.name).filter(|client| client.is_made_of(&config, &tickets))
        {
            return client.clone();
        }
        let client = Arc::new(Client::new(self, config.clone(), tickets));
        clients.insert(config.name, client.clone());
        client
    }
}
