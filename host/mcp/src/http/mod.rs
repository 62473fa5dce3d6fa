//! MCP over Streamable HTTP. No session is stored, so any replica can take any request.
//!
//! Before its body is read, a request to `/mcp` passes the checks in `access`, and `admission` says whose it is: by a
//! static token, or by a `jwt` that the `issuer` has signed. It then goes to its `client`, among the `clients`.
//! While the configuration does not load, every such request is refused.
//!
//! `exchange` answers the request, in the `form` that it accepts. An older client gets a `label`, with
//! which it can later send a `message` that cancels a call or answers a `question`. The `mailbox`
//! takes that message to the call, on whichever replica it runs.
//!
//! Three modules bound what a client can hold: `connections` its sockets, `intake` its requests and
//! `unread` its replies.

mod access;
mod admission;
mod client;
mod clients;
mod connections;
mod exchange;
mod form;
mod intake;
mod issuer;
mod jwt;
mod label;
mod mailbox;
mod message;
mod metrics;
mod question;
mod ready;
mod refusal;
mod unread;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use toolcell_core::{CancellationToken, Error, TicketStore, Toolbox, text};
use toolcell_policy::{Roster, token_digest};

use self::admission::{Admission, Identity, METADATA_PATH};
use self::client::Common;
use self::clients::Clients;
use self::connections::{Bounds, Peer};
pub use self::issuer::check_issuer;
pub use self::ready::CheckReady;
use self::ready::Readiness;
use self::refusal::Refusal;
use crate::server::pass_on_changes;

/// How long running calls get once the server is told to stop.
const DRAIN_TIME: Duration = Duration::from_secs(60);

/// The server's current configuration, and the store in which replicas share their open questions.
pub type Settings = (Arc<Roster>, Tickets);
type Tickets = Option<Arc<dyn TicketStore>>;
pub type ReadSettings = Box<dyn Fn() -> BoxFuture<'static, Result<Settings, Error>> + Send + Sync>;

pub struct HttpServer {
    listener: TcpListener,
    shared: Arc<Shared>,
}

struct Shared {
    common: Common,
    settings: ReadSettings,
    readiness: Readiness,
    /// Made from the settings that were read last.
    admission: Mutex<Arc<Admission>>,
    address: SocketAddr,
    needs_token: bool,
    clients: Mutex<Clients>,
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
        let (roster, _) = settings().await?;
        if needs_token {
            roster.check()?;
        } else if !addresses.iter().all(|address| address.ip().is_loopback()) {
            return Err(Error::new(format!(
                "--no-auth is for loopback only, and {address} is not; set TOOLCELL_TOKEN in its place"
            )));
        } else if !roster.config.clients.is_empty() {
            tracing::warn!(
                "--no-auth sets [clients] aside: whoever reaches this port has every tool"
            );
        }
        let listener = TcpListener::bind(&addresses[..]).await.map_err(unusable)?;
        let shared = Shared {
            common: Common {
                toolbox,
                changes: Default::default(),
                metrics: Arc::default(),
                draining: CancellationToken::new(),
            },
            settings,
            readiness: Readiness::new(check_ready),
            admission: Mutex::new(Arc::new(Admission::new(roster, None))),
            address: listener.local_addr().map_err(unusable)?,
            needs_token,
            clients: Mutex::default(),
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
        let Common {
            toolbox,
            changes,
            draining,
            ..
        } = &self.shared.common;
        let routes = Router::new()
            .route("/mcp", any(mcp))
            .route("/healthz", get(|| async { "ok\n" }))
            .route("/readyz", get(ready))
            .route("/metrics", get(metrics))
            .route(METADATA_PATH, any(metadata))
            .route(&format!("{METADATA_PATH}/{{*path}}"), any(metadata))
            .with_state(self.shared.clone());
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
            never = pass_on_changes(&**toolbox, changes) => match never {},
            () = patience => Err(Error::new(format!("requests were still open after {DRAIN_TIME:?}, and were dropped"))),
        }
    }
}

async fn ready(State(shared): State<Arc<Shared>>) -> (StatusCode, &'static str) {
    let checked = shared
        .common
        .draining
        .run_until_cancelled(shared.readiness.check());
    let cause = match checked.await {
        Some(Ok(())) => return (StatusCode::OK, "ok\n"),
        Some(Err(cause)) => ready::public_cause(&cause, shared.settings().await.is_ok()),
        None => "draining\n",
    };
    (StatusCode::SERVICE_UNAVAILABLE, cause)
}

async fn metrics(State(shared): State<Arc<Shared>>, headers: HeaderMap) -> Response {
    let mut with_names = false;
    if let Some(token) = access::bearer_token(&headers) {
        // A scraper goes on seeing what is wrong while the configuration does not load.
        let _ = shared.settings().await;
        with_names = (shared.admission.lock().roster).shows_metrics_to(&token_digest(token));
    }
    shared.common.metrics.response(with_names)
}

/// The server's description of itself is public, so any web page may read it.
async fn metadata(
    State(shared): State<Arc<Shared>>,
    method: Method,
    headers: HeaderMap,
) -> Response {
    let settings = shared.settings().await;
    let answer = match settings.map(|(admission, _)| admission.metadata()) {
        Err(_) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        Ok(Some(_)) if method == Method::OPTIONS => access::preflight(&headers),
        Ok(Some(metadata)) if shared.needs_token => {
            ([(header::CONTENT_TYPE, form::JSON)], metadata.to_string()).into_response()
        }
        Ok(_) => StatusCode::NOT_FOUND.into_response(),
    };
    ([(header::ACCESS_CONTROL_ALLOW_ORIGIN, "*")], answer).into_response()
}

async fn mcp(State(shared): State<Arc<Shared>>, mut request: Request) -> Response {
    let peer = request.extensions().get().and_then(|Peer(peer)| *peer);
    let forwarded_for = request.headers().get("x-forwarded-for").cloned();
    let refuse = |refusal: Refusal| {
        let (status, sender) = (
            refusal.status.as_u16(),
            sender(peer, forwarded_for.as_ref()),
        );
        shared.common.metrics.refused(status);
        tracing::warn!(
            "refused a request with {status}: {} (from {sender})",
            refusal.message
        );
        refusal.into_response()
    };
    // The cause goes only to the log, because the sender's token cannot be checked without the
    // configuration.
    let Ok((admission, tickets)) = shared.settings().await else {
        return refuse(Refusal::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the server's configuration does not load; see its log",
        ));
    };
    if let Err(refusal) =
        access::check_host_and_origin(&request, &admission.roster.config, shared.address)
    {
        return refuse(refusal);
    }
    let origin = request.headers().get(header::ORIGIN).cloned();
    let answering = async {
        if request.method() == Method::OPTIONS {
            return Ok(access::preflight(request.headers()));
        }
        let headers = request.headers_mut();
        let identity = match shared.needs_token {
            true => admission.identify(headers).await?,
            false => Identity::default(),
        };
        // Nothing past this point has the token, and so nothing can pass it on.
        headers.remove(header::AUTHORIZATION);
        let client = shared.clients.lock().of(identity, tickets, &shared.common);
        client.handle(request).await
    };
    let mut response = answering.await.unwrap_or_else(refuse);
    if let Some(origin) = origin {
        let exposed = HeaderValue::from_static("mcp-session-id, www-authenticate");
        let headers = response.headers_mut();
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, exposed);
    }
    response
}

/// Who sent a request, for the log. Anyone can write `X-Forwarded-For`, so that is only quoted.
fn sender(peer: Option<SocketAddr>, forwarded_for: Option<&HeaderValue>) -> String {
    let peer = peer.map_or("an unknown address".into(), |it| it.to_string());
    match forwarded_for.and_then(|it| it.to_str().ok()) {
        Some(claimed) => format!("{peer}, for {:?}", text::shorten(claimed, 128)),
        None => peer,
    }
}

impl Shared {
    /// Reads the current settings. If an edit has left a client with a missing or shared token,
    /// that is logged once, and only the clients concerned are locked out.
    async fn settings(&self) -> Result<(Arc<Admission>, Tickets), Error> {
        let (roster, tickets) = (self.settings)().await?;
        let mut latest = self.admission.lock();
        if !Arc::ptr_eq(&latest.roster, &roster) {
            self.clients.lock().keep_only(&roster.config);
            if let Err(error) = roster.check()
                && self.needs_token
                && Err(&error) != latest.roster.check().as_ref()
            {
                let problem = error.to_string();
                tracing::error!(
                    "{}; a token's file is read again when it changes, but a variable only at the start",
                    text::one_line(&problem)
                );
            }
            *latest = Arc::new(Admission::new(roster, Some(&latest)));
        }
        Ok((latest.clone(), tickets))
    }
}
