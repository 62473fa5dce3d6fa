//! Answers a registry's challenge with Docker's credentials. They go only to the registry and to
//! the login service that it names, and appear in no message.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use oci_client::Reference;
use reqwest::Client;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use serde_json::Value;
use toolcell_core::Error;
use url::Url;

use super::challenge::{Challenge, LoginService};
use super::docker::{self, Credential};
use super::web;

const LOGIN_SERVICE: &str = "the registry's login service";

pub struct Login {
    host: String,
    /// Docker's credential for the host, or why there is none. A public repository works without
    /// one.
    credential: Result<Credential, &'static str>,
}

impl Login {
    pub async fn find(reference: &Reference) -> Self {
        let host = reference.registry().to_owned();
        // Docker files its default registry, the only one with an alias, under a URL.
        let key = match reference.resolve_registry() {
            real if real == host => host.clone(),
            real => format!("https://{real}/v1/"),
        };
        let credential = docker::credential(&key).await;
        Self { host, credential }
    }

    pub fn refusal(&self) -> Error {
        let cause = match self.credential {
            Ok(_) => "the registry refused Docker's credentials for this repository".to_owned(),
            Err(why) => format!("the registry wants credentials, and {why}"),
        };
        Error::new(format!(
            "{cause}; check the name, or run: docker login {}",
            self.host
        ))
    }

    /// The `Authorization` header that `challenge` asks for. `scope` serves if the challenge names none.
    pub async fn answer(
        &self,
        client: &Client,
        registry: &Url,
        challenge: &Challenge,
        scope: &str,
    ) -> Result<HeaderValue, Error> {
        let header = match (challenge, &self.credential) {
            (Challenge::Bearer(service), _) => {
                format!(
                    "Bearer {}",
                    self.token(client, registry, service, scope).await?
                )
            }
            (Challenge::Basic, Ok(Credential::Password { user, password })) => {
                format!("Basic {}", STANDARD.encode(format!("{user}:{password}")))
            }
            (Challenge::Basic, _) => return Err(self.refusal()),
        };
        let mut header = HeaderValue::try_from(header).map_err(|_| no_token())?;
        header.set_sensitive(true);
        Ok(header)
    }

    async fn token(
        &self,
        client: &Client,
        registry: &Url,
        login: &LoginService,
        scope: &str,
    ) -> Result<String, Error> {
        let mut realm = (login.realm.as_deref())
            .and_then(|realm| Url::parse(realm).ok())
            .filter(|realm| web::may_lead(registry, realm))
            .ok_or_else(|| Error::new("the registry's login service is not at an https:// URL"))?;
        let origin = realm.origin();
        let scope = login.scope.as_deref().unwrap_or(scope);
        let mut fields =
            Vec::from_iter(login.service.as_deref().map(|service| ("service", service)));
        let request = if let Ok(Credential::IdentityToken(token)) = &self.credential {
            fields.extend([
                ("scope", scope),
                ("grant_type", "refresh_token"),
                ("client_id", "toolcell"),
                ("refresh_token", token),
            ]);
            let form = url::form_urlencoded::Serializer::new(String::new())
                .extend_pairs(fields)
                .finish();
            client
                .post(realm)
                .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
                .body(form)
        } else {
            // A form lists its scopes in one field, and a query has a field for each.
            let scopes = scope.split_whitespace().map(|scope| ("scope", scope));
            realm
                .query_pairs_mut()
                .extend_pairs(scopes)
                .extend_pairs(fields);
            match &self.credential {
                Ok(Credential::Password { user, password }) => {
                    client.get(realm).basic_auth(user, Some(password))
                }
                _ => client.get(realm),
            }
        };
        let response = web::send(request, web::Redirects::default()).await;
        let response = response.map_err(|error| error.context(LOGIN_SERVICE))?;
        let status = response.status();
        if web::may_pass(status) {
            return Err(Error::new(format!(
                "{LOGIN_SERVICE} answered {status}; try again later"
            )));
        }
        if status.is_client_error() {
            if response.url().origin() != origin {
                return Err(web::withheld_from(response.url()).context(LOGIN_SERVICE));
            }
            return Err(self.refusal());
        }
        let answer: Value = web::parse(&web::read_document(response).await?).unwrap_or_default();
        answer["token"]
            .as_str()
            .or(answer["access_token"].as_str())
            .map(str::to_owned)
            .ok_or_else(no_token)
    }
}

fn no_token() -> Error {
    Error::new("the registry's login service gave no usable token; try again later")
}
