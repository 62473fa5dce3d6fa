//! Answers a registry's challenge with Docker's credentials.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use docker_credential::{CredentialRetrievalError as Lookup, DockerCredential};
use oci_client::Reference;
use reqwest::Client;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use serde_json::Value;
use toolcell_core::Error;
use url::Url;

use super::web;

pub struct Login {
    host: String,
    /// Or why there is none. A public repository works all the same.
    credential: Result<DockerCredential, &'static str>,
}

impl Login {
    pub async fn find(reference: &Reference) -> Self {
        let host = reference.registry().to_owned();
        // Docker files its default registry, the only one with an alias, under a URL.
        let key = match reference.resolve_registry() {
            real if real == host => host.clone(),
            real => format!("https://{real}/v1/"),
        };
        // What a helper printed is never passed on, since it may be the secret.
        let credential = match tokio::task::spawn_blocking(move || docker_credential::get_credential(&key))
            .await
        {
            Ok(Ok(credential)) => Ok(credential),
            Ok(Err(Lookup::NoCredentialConfigured | Lookup::ConfigNotFound)) => Err("Docker has none for it"),
            Ok(Err(Lookup::HelperFailure { .. } | Lookup::MalformedHelperResponse)) => {
                Err("Docker's credential helper gave none")
            }
            Ok(Err(Lookup::HelperCommunicationError)) => {
                Err("the credential helper that Docker's config.json names is not on PATH")
            }
            _ => Err("Docker's config.json is missing or malformed"),
        };
        Self { host, credential }
    }

    pub fn refusal(&self) -> Error {
        let cause = match self.credential {
            Ok(_) => "the registry refused Docker's credentials for this repository".to_owned(),
            Err(why) => format!("the registry wants credentials, and {why}"),
        };
        Error::new(format!("{cause}; check the name, or run: docker login {}", self.host))
    }

    /// The `Authorization` header that `challenge` asks for.
    pub async fn answer(
        &self,
        client: &Client,
        registry: &Url,
        challenge: &str,
        scope: &str,
    ) -> Result<HeaderValue, Error> {
        let (scheme, parameters) = challenge.split_once(' ').unwrap_or((challenge, ""));
        let header = match &self.credential {
            _ if scheme.eq_ignore_ascii_case("bearer") => {
                format!("Bearer {}", self.token(client, registry, parameters, scope).await?)
            }
            Ok(DockerCredential::UsernamePassword(user, password)) => {
                format!("Basic {}", STANDARD.encode(format!("{user}:{password}")))
            }
            _ => return Err(self.refusal()),
        };
        let mut header = HeaderValue::try_from(header).map_err(|_| no_token())?;
        header.set_sensitive(true);
        Ok(header)
    }

    async fn token(
        &self,
        client: &Client,
        registry: &Url,
        parameters: &str,
        scope: &str,
    ) -> Result<String, Error> {
        let mut realm = parameter(parameters, "realm")
            .and_then(|realm| Url::parse(realm).ok())
            .filter(|realm| web::may_lead(registry, realm))
            .ok_or_else(|| Error::new("the registry's login service is not at an https:// URL"))?;
        let mut fields = vec![("scope", scope)];
        fields.extend(parameter(parameters, "service").map(|service| ("service", service)));
        let request = if let Ok(DockerCredential::IdentityToken(token)) = &self.credential {
            fields.extend([
                ("grant_type", "refresh_token"),
                ("client_id", "toolcell"),
                ("refresh_token", token),
            ]);
            let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
            client.post(realm).header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form)
        } else {
            realm.query_pairs_mut().extend_pairs(fields);
            match &self.credential {
                Ok(DockerCredential::UsernamePassword(user, password)) => {
                    client.get(realm).basic_auth(user, Some(password))
                }
                _ => client.get(realm),
            }
        };
        let response = web::send(request, 0).await?;
        if response.status().is_client_error() {
            return Err(self.refusal());
        }
        let answer: Value = serde_json::from_slice(&web::read_document(response).await?).unwrap_or_default();
        answer["token"].as_str().or(answer["access_token"].as_str()).map(str::to_owned).ok_or_else(no_token)
    }
}

fn no_token() -> Error {
    Error::new("the registry's login service gave no usable token; try again later")
}

/// One of `name="value",name="value"`. A value may hold commas.
fn parameter<'a>(parameters: &'a str, name: &str) -> Option<&'a str> {
    let mut parts = parameters.split('"');
    std::iter::from_fn(|| parts.next().zip(parts.next()))
        .find(|(key, _)| key.trim_matches([',', ' ', '=']).eq_ignore_ascii_case(name))
        .map(|(_, value)| value)
}
