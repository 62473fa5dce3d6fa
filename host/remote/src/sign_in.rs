//! Signs in to a server with OAuth: discovery, registration, and a code with PKCE that comes back to loopback.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use http::{StatusCode, Uri};
use rmcp::transport::auth::OAuthClientConfig;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use toolcell_broker::Services;
use toolcell_core::{Error, text};
use toolcell_policy::HttpGrant;
use url::Url;

use crate::issuer::{Issuer, explained};
use crate::login::{self, Login, Saved};

const PATIENCE: Duration = Duration::from_secs(600);
const CALLBACK: &str = "/callback";

/// What a person is told on the way.
pub enum Step<'a> {
    /// A request to this URL comes next.
    Contacting(&'a Url),
    /// The person is to open this in a browser. toolcell opens nothing itself.
    Open(&'a Url),
}

pub struct SignIn {
    /// A client that is registered with the issuer already. With None, toolcell registers itself.
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// Where on loopback the browser comes back. With 0, any free port.
    pub port: u16,
    /// Whether a server's clients may use the sign-in.
    pub shared: bool,
    pub tell: fn(Step<'_>),
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    let mut pairs = url.query_pairs();
    pairs.find_map(|(key, value)| (key == name).then(|| value.into_owned()))
}

impl SignIn {
    pub async fn run(
        self,
        login: &Login,
        http: &Arc<HttpGrant>,
        services: &Arc<Services>,
    ) -> Result<(), Error> {
        let (server, tell) = (&login.server, self.tell);
        if !server.is_confidential() {
            return Err(Error::new(
                "its tokens would be sent in the clear; use https, or a loopback address",
            ));
        }
        let issuer = Issuer {
            server: server.clone(),
            http: http.clone(),
            services: services.clone(),
            announce: Box::new(move |url| tell(Step::Contacting(url))),
        };
        let mut client = issuer.client(server.url.as_str()).await?;
        let found = client.resolve_metadata().await.map_err(explained)?;
        if !found.source.is_discovered() {
            return Err(Error::new(
                "the server names no issuer, so it has no sign-in; if it wants a token, give that as a secret",
            ));
        }
        let metadata = found.metadata;
        // The browser goes to the first of these, and no gate stands in its way.
        for endpoint in [&metadata.authorization_endpoint, &metadata.token_endpoint] {
            server.sign_in_grant(http, &parsed(endpoint)?)?;
        }
        client.set_metadata(metadata.clone());

        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port)).await;
        let cannot_listen = |error| {
            Error::new(format!(
                "cannot listen for the browser on port {}: {error}; free it, or give another --port",
                self.port
            ))
        };
        let listener = listener.map_err(cannot_listen)?;
        let redirect = format!(
            "http://{}{CALLBACK}",
            listener.local_addr().map_err(cannot_listen)?
        );
        let scopes = client.select_scopes(None, &[]);
        let scopes = Vec::from_iter(scopes.iter().map(String::as_str));
        let mut config = match self.client_id {
            Some(id) => OAuthClientConfig::new(id, &redirect),
            None => {
                (client.register_client("toolcell", &redirect, &scopes).await).map_err(|error| {
                    Error::new(format!(
                        "{}; register a client with the issuer, and give its --client-id",
                        explained(error)
                    ))
                })?
            }
        };
        config.client_secret = config.client_secret.or(self.client_secret);
        client.configure_client(config.clone()).map_err(explained)?;

        let mut page = parsed(
            &client
                .get_authorization_url(&scopes)
                .await
                .map_err(explained)?,
        )?;
        // An OpenID issuer gives a refresh token only if it is told to ask the person.
        if scopes.contains(&"offline_access") && parameter(&page, "prompt").is_none() {
            page.query_pairs_mut().append_pair("prompt", "consent");
        }
        let state = parameter(&page, "state").unwrap_or_default();
        tell(Step::Open(&page));
        let answer = wait_for_browser(listener, state.clone()).await?;
        let code = parameter(&answer, "code").ok_or_else(|| {
            let said = ["error", "error_description"].map(|name| parameter(&answer, name));
            let said = Vec::from_iter(said.into_iter().flatten()).join(": ");
            Error::new(format!("the issuer refused: {}", text::shorten(&said, 500)))
        })?;
        let issued_by = parameter(&answer, "iss");
        let tokens =
            client.exchange_code_for_token_with_issuer(&code, &state, issued_by.as_deref());
        let tokens = tokens.await.map_err(explained).map_err(|error| {
            if config.client_secret.is_some() || !error.to_string().contains("invalid_client") {
                return error;
            }
            Error::new(format!(
                "{error}; if the client has a secret, put it in TOOLCELL_CLIENT_SECRET"
            ))
        })?;
        login.replace(&Saved {
            version: login::VERSION,
            shared: self.shared,
            resource: parameter(&page, "resource").unwrap_or_else(|| server.url.to_string()),
            issuer: metadata,
            client_id: config.client_id,
            client_secret: config.client_secret,
            tokens: json!(tokens),
            received: login::now(),
        })
    }
}

fn parsed(url: &str) -> Result<Url, Error> {
    let shown = text::shorten(url, 300);
    Url::parse(url).map_err(|_| Error::new(format!("the issuer names {shown:?}, which is no URL")))
}

/// The URL with which the browser comes back. Any page can send a request here, so one without `state` is ignored.
async fn wait_for_browser(listener: TcpListener, state: String) -> Result<Url, Error> {
    let (sender, mut answers) = mpsc::channel(1);
    let callback = move |uri: Uri| async move {
        let url = Url::parse(&format!("http://127.0.0.1{uri}")).ok();
        let Some(url) = url.filter(|url| parameter(url, "state") == Some(state)) else {
            return (
                StatusCode::BAD_REQUEST,
                "This is not the sign-in that toolcell is waiting for.",
            );
        };
        let _ = sender.try_send(url);
        (
            StatusCode::OK,
            "You can close this page, and go back to the terminal.",
        )
    };
    let serving = axum::serve(listener, Router::new().route(CALLBACK, get(callback)));
    // Each connection has a task of its own, so the browser still gets its page once this returns.
    tokio::select! {
        Some(answer) = answers.recv() => Ok(answer),
        _ = tokio::time::timeout(PATIENCE, serving.into_future()) => {
            Err(Error::new("no browser came back within ten minutes; run the command again"))
        }
    }
}
