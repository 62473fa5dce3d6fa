//! The requests of the OCI distribution protocol, for one repository.
//!
//! oci-client's own transport reads manifests of any size and follows redirects out of TLS, so only its types are used.

use bytes::Bytes;
use oci_client::Reference;
use oci_client::manifest::{OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE};
use reqwest::header::{
    ACCEPT, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderValue, LINK, LOCATION,
};
use reqwest::{Client, Method, Response, StatusCode};
use serde_json::Value;
use toolcell_core::{Error, text};
use url::Url;

use super::fetch::Trail;
use super::login::Login;
use super::web::{OnRedirect, Progress, Redirects};
use super::{challenge, web};
use crate::Digest;

/// The manifest types to ask for. Docker's are among them so that a container image can be told
/// apart from a name that does not exist.
const MANIFEST_TYPES: [&str; 4] = [
    OCI_IMAGE_MEDIA_TYPE,
    OCI_IMAGE_INDEX_MEDIA_TYPE,
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
];

const MAX_REFERRER_PAGES: usize = 100;

pub const DIGEST_ADVICE: &str =
    "a source takes the manifest's digest, which is not the component's";

pub struct Repository {
    pub reference: Reference,
    client: Client,
    base: Url,
    scope: String,
    authorization: Option<HeaderValue>,
}

impl Repository {
    /// `actions` is `pull` or `pull,push`.
    pub fn new(reference: &str, actions: &str) -> Result<Self, Error> {
        let malformed = |error: &dyn std::fmt::Display| {
            Error::new(format!(
                "{error}; write oci://HOST/NAME:TAG, with the name in lower case"
            ))
        };
        let reference: Reference = reference.parse().map_err(|error| malformed(&error))?;
        let at = |scheme| {
            Url::parse(&format!(
                "{scheme}://{}/v2/{}/",
                reference.resolve_registry(),
                reference.repository()
            ))
            .map_err(|error| malformed(&error))
        };
        let base = at(if web::is_loopback(&at("https")?) {
            "http"
        } else {
            "https"
        })?;
        let scope = format!("repository:{}:{actions}", reference.repository());
        Ok(Self {
            client: web::client(&base)?,
            base,
            scope,
            authorization: None,
            reference,
        })
    }

    fn url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path()));
        url
    }

    /// Sends a request. It logs in when the registry challenges it, and again when a token has
    /// expired.
    async fn send(
        &mut self,
        method: Method,
        url: Url,
        body: Option<(&str, Bytes)>,
        check: Option<OnRedirect<'_>>,
    ) -> Result<Response, Error> {
        let client = &self.client;
        let origin = self.base.origin();
        let attempt = |authorization: Option<HeaderValue>| {
            let mut request = client
                .request(method.clone(), url.clone())
                .header(ACCEPT, MANIFEST_TYPES.join(", "));
            // The registry chooses the URL of an upload or a further page, and may name another server.
            if let Some(header) = authorization.filter(|_| url.origin() == origin) {
                request = request.header(AUTHORIZATION, header);
            }
            if let Some((kind, bytes)) = &body {
                request = request
                    .header(CONTENT_TYPE, *kind)
                    .header(CONTENT_LENGTH, bytes.len())
                    .body(bytes.clone());
            }
            web::send(
                request,
                Redirects {
                    has_public_body: true,
                    check,
                },
            )
        };
        // Another server's challenge is never answered: it could name any login service.
        let is_challenge = |response: &Response| {
            response.status() == StatusCode::UNAUTHORIZED && response.url().origin() == origin
        };
        let response = attempt(self.authorization.clone()).await?;
        if !is_challenge(&response) {
            return Ok(response);
        }
        let login = Login::find(&self.reference).await;
        let mut first_failure = None;
        for challenge in challenge::offered(response.headers())? {
            match login
                .answer(client, &self.base, &challenge, &self.scope)
                .await
            {
                Ok(answer) => {
                    let response = attempt(Some(answer.clone())).await?;
                    if !is_challenge(&response) {
                        self.authorization = Some(answer);
                        return Ok(response);
                    }
                }
                Err(error) => first_failure = first_failure.or(Some(error)),
            }
        }
        Err(first_failure.unwrap_or_else(|| login.refusal()))
    }

    async fn succeeded(&self, response: Response) -> Result<Response, Error> {
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        if status == StatusCode::UNAUTHORIZED {
            return Err(web::withheld_from(response.url()));
        }
        if status == StatusCode::FORBIDDEN {
            return Err(Login::find(&self.reference).await.refusal());
        }
        let body: Value = web::parse(&web::read_document(response).await?).unwrap_or_default();
        let said = body["errors"][0]["message"]
            .as_str()
            .map(|said| format!(": {}", text::shorten(said, 200)));
        let advice = if web::may_pass(status) {
            "; try again later"
        } else {
            ""
        };
        Err(Error::new(format!(
            "the registry answered {status}{}{advice}",
            said.unwrap_or_default()
        )))
    }

    /// Fetches a manifest by tag or by digest, or gives None if there is none. One fetched by
    /// digest is checked against it. Redirects out of this repository go on `trail`.
    pub async fn manifest(
        &mut self,
        name: &str,
        trail: Option<&Trail<'_>>,
    ) -> Result<Option<Vec<u8>>, Error> {
        let own = self.url("manifests/");
        let check = |hop: &Url| match trail {
            Some(trail) if !hop.as_str().starts_with(own.as_str()) => trail.add(as_source(hop)),
            _ => Ok(()),
        };
        let response = self
            .send(
                Method::GET,
                self.url(&format!("manifests/{name}")),
                None,
                Some(&check),
            )
            .await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        // Some registries answer 500 when the digest is that of a layer.
        let is_suspect =
            self.reference.digest() == Some(name) && response.status().is_server_error();
        let advise = |error| {
            if is_suspect {
                Error::new(format!("{error}; {DIGEST_ADVICE}"))
            } else {
                error
            }
        };
        let bytes = web::read_document(self.succeeded(response).await.map_err(advise)?).await?;
        if web::is_page(&bytes) {
            return Err(Error::new(
                "the server answered with an HTML page, so it is not a registry; check the host",
            ));
        }
        match name.parse() {
            Ok(digest) => matching(bytes, digest).map(Some),
            Err(_) => Ok(Some(bytes)),
        }
    }

    /// What refers to a manifest, from the registry itself or else from the tag that stands in for that.
    /// It stops at the first page that takes the list past `limit`.
    pub async fn referrers(
        &mut self,
        manifest: Digest,
        limit: usize,
    ) -> Result<Vec<Digest>, Error> {
        let mut page = self
            .send(
                Method::GET,
                self.url(&format!("referrers/{manifest}")),
                None,
                None,
            )
            .await?;
        if !page.status().is_success() {
            let index = self
                .manifest(&format!("sha256-{}", manifest.hex()), None)
                .await?;
            // An outage does not show that there are none.
            if index.is_none() && web::may_pass(page.status()) {
                self.succeeded(page).await?;
            }
            return Ok(listed_in(&index.unwrap_or_default()));
        }
        let mut referrers = Vec::new();
        for _ in 0..MAX_REFERRER_PAGES {
            let next = next_link(page.headers())
                .map(|link| self.linked_url(&page, link, "for its next page"));
            referrers.extend(listed_in(&web::read_document(page).await?));
            let Some(next) = next.filter(|_| referrers.len() <= limit) else {
                return Ok(referrers);
            };
            let answer = self.send(Method::GET, next?, None, None).await?;
            page = self.succeeded(answer).await?;
        }
        Err(Error::new(format!(
            "its referrers fill more than the limit of {MAX_REFERRER_PAGES} pages"
        )))
    }

    /// A URL that `response` names in a header.
    fn linked_url(&self, response: &Response, link: &str, purpose: &str) -> Result<Url, Error> {
        let url = response
            .url()
            .join(link)
            .ok()
            .filter(|url| !link.is_empty() && web::may_lead(&self.base, url));
        url.ok_or_else(|| {
            Error::new(format!(
                "the registry named no https:// URL {purpose}; check its proxy's settings"
            ))
        })
    }

    pub async fn blob(
        &mut self,
        digest: Digest,
        limit: u64,
        progress: Progress<'_>,
    ) -> Result<Vec<u8>, Error> {
        let response = self
            .send(
                Method::GET,
                self.url(&format!("blobs/{digest}")),
                None,
                None,
            )
            .await?;
        matching(
            web::read(self.succeeded(response).await?, limit, progress).await?,
            digest,
        )
    }

    pub async fn put_blob(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let kind = "application/octet-stream";
        let started = self
            .send(
                Method::POST,
                self.url("blobs/uploads/"),
                Some((kind, Bytes::new())),
                None,
            )
            .await?;
        let started = self.succeeded(started).await?;
        let location = started
            .headers()
            .get(LOCATION)
            .and_then(|location| location.to_str().ok());
        let mut url = self.linked_url(&started, location.unwrap_or_default(), "to upload to")?;
        url.query_pairs_mut()
            .append_pair("digest", &Digest::of(bytes).to_string());
        self.put(url, kind, bytes).await
    }

    pub async fn put_manifest(&mut self, tag: &str, bytes: &[u8]) -> Result<(), Error> {
        self.put(
            self.url(&format!("manifests/{tag}")),
            OCI_IMAGE_MEDIA_TYPE,
            bytes,
        )
        .await
    }

    async fn put(&mut self, url: Url, kind: &str, bytes: &[u8]) -> Result<(), Error> {
        let response = self
            .send(
                Method::PUT,
                url,
                Some((kind, Bytes::copy_from_slice(bytes))),
                None,
            )
            .await?;
        match self.succeeded(response).await?.status() {
            StatusCode::CREATED => Ok(()),
            other => Err(Error::new(format!(
                "the server answered an upload with {other}; check that it is a registry"
            ))),
        }
    }
}

/// A manifest's URL as the `oci://` source of its repository. Any other URL stays one.
fn as_source(url: &Url) -> String {
    let authority = &url[url::Position::BeforeHost..url::Position::AfterPort];
    match url
        .path()
        .strip_prefix("/v2/")
        .and_then(|path| path.rsplit_once("/manifests/"))
    {
        Some((repository, _)) => format!("oci://{authority}/{repository}"),
        None => web::without_secrets(url),
    }
}

/// The digests of the manifests that an image index lists.
fn listed_in(index: &[u8]) -> Vec<Digest> {
    let index: Value = web::parse(index).unwrap_or_default();
    let entries = index["manifests"].as_array().into_iter().flatten();
    entries
        .filter_map(|entry| entry["digest"].as_str()?.parse().ok())
        .collect()
}

/// The target of `Link: <TARGET>; rel="next"`, among any other links.
fn next_link(headers: &HeaderMap) -> Option<&str> {
    let is_next = |parameter: &str| {
        parameter.split_once('=').is_some_and(|(name, value)| {
            name.trim().eq_ignore_ascii_case("rel")
                && value
                    .split([' ', '"', ','])
                    .any(|relation| relation.eq_ignore_ascii_case("next"))
        })
    };
    let lines = headers
        .get_all(LINK)
        .into_iter()
        .filter_map(|line| line.to_str().ok());
    let mut links = lines
        .flat_map(|line| line.split('<'))
        .filter_map(|link| link.split_once('>'));
    links
        .find(|(_, parameters)| parameters.split(';').any(is_next))
        .map(|(target, _)| target)
}

fn matching(bytes: Vec<u8>, wanted: Digest) -> Result<Vec<u8>, Error> {
    match Digest::of(&bytes) {
        found if found == wanted => Ok(bytes),
        found => Err(Error::new(format!(
            "the registry sent {found} in place of {wanted}; its copy is damaged or altered, so tell its publisher"
        ))),
    }
}
