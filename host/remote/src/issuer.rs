//! The HTTP under rmcp's OAuth client. A server's metadata chooses these URLs, so each is judged before it is used.

use std::sync::Arc;
use std::time::Duration;

use rmcp::transport::auth::{
    AuthError, AuthorizationManager, OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest,
};
use toolcell_broker::{Broker, Services};
use toolcell_core::{Error, Limits, text};
use toolcell_policy::{Authority, HttpGrant, RemoteServer};
use url::Url;

use crate::errand::Errand;

const PATIENCE: Duration = Duration::from_secs(20);

/// Sends the requests of a sign-in or a refresh. None carries one of the plugin's secrets.
pub struct Issuer {
    pub server: RemoteServer,
    /// The plugin's way out: its proxy, its certificate authorities and its private networks.
    pub http: Arc<HttpGrant>,
    pub services: Arc<Services>,
    /// Is told of each URL before anything is sent there.
    pub announce: Box<dyn Fn(&Url) + Send + Sync>,
}

impl Issuer {
    /// An OAuth client that asks for tokens for `resource`.
    pub async fn client(self, resource: &str) -> Result<AuthorizationManager, Error> {
        let client = AuthorizationManager::new_with_oauth_http_client(resource, Arc::new(self));
        client.await.map_err(explained)
    }
}

impl OAuthHttpClient for Issuer {
    fn execute(&self, asked: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        let exchange = async move {
            let url = Url::parse(&asked.request.uri().to_string())?;
            let grant = self.server.sign_in_grant(&self.http, &url)?;
            (self.announce)(&url);
            let authority = Arc::new(Authority::new(Arc::new(grant), Limits::default()));
            let errand = Errand::new(
                Broker::outside_calls(authority, self.services.clone()),
                None,
            );
            let (head, body) = errand.send(asked.request).await?.into_parts();
            Ok(http::Response::from_parts(head, errand.read(body).await?))
        };
        Box::pin(async { tokio::time::timeout(PATIENCE, exchange).await? })
    }
}

/// The error with its causes. It may quote the issuer.
pub fn explained(error: AuthError) -> Error {
    let first: &dyn std::error::Error = &error;
    let causes = std::iter::successors(Some(first), |cause| cause.source());
    let said = Vec::from_iter(causes.map(ToString::to_string)).join(": ");
    Error::new(text::shorten(&said, 1000))
}
