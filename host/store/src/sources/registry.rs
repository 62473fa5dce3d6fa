//! The requests of the OCI distribution protocol, for one repository.
//!
//! oci-client's own transport reads manifests of any size and follows redirects out of TLS, so only its types are used.

use bytes::Bytes;
use oci_client::Reference;
use oci_client::manifest::{OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE};
use reqwest::header::{
    ACCEPT, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HeaderValue, LOCATION, WWW_AUTHENTICATE,
};
use reqwest::{Client, Method, Response, StatusCode};
use serde_json::Value;
use toolcell_core::{Error, text};
use url::Url;

use super::login::Login;
use super::{Progress, web};
use crate::Digest;

/// Docker's are accepted so that an image is told apart from a name that does not exist.
const MANIFEST_TYPES: [&str; 4] = [
    OCI_IMAGE_MEDIA_TYPE,
    OCI_IMAGE_INDEX_MEDIA_TYPE,
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
];

pub const DIGEST_ADVICE: &str = "a source takes the manifest's digest, which is not the component's";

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
            Error::new(format!("{error}; write oci://HOST/NAME:TAG, with the name in lower case"))
        };
        let reference: Reference = reference.parse().map_err(|error| malformed(&error))?;
        let at = |scheme| {
            Url::parse(&format!("{scheme}://{}/v2/{}/", reference.resolve_registry(), reference.repository()))
                .map_err(|error| malformed(&error))
        };
        let base = at(if web::is_loopback(&at("https")?) { "http" } else { "https" })?;
        let scope = format!("repository:{}:{actions}", reference.repository());
        Ok(Self { client: web::client(&base)?, base, scope, authorization: None, reference })
    }

    fn url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path()));
        url
    }

    /// Logs in when challenged, and again when a token has expired. Credentials go to no other origin.
    async fn send(
        &mut self,
        method: Method,
        url: Url,
        body: Option<(&str, Bytes)>,
    ) -> Result<Response, Error> {
        let mut login: Option<Login> = None;
        loop {
            let mut request =
                self.client.request(method.clone(), url.clone()).header(ACCEPT, MANIFEST_TYPES.join(", "));
            if let Some(header) = self.authorization.as_ref().filter(|_| url.origin() == self.base.origin()) {
                request = request.header(AUTHORIZATION, header.clone());
            }
            if let Some((kind, bytes)) = &body {
                request = request
                    .header(CONTENT_TYPE, *kind)
                    .header(CONTENT_LENGTH, bytes.len())
                    .body(bytes.clone());
            }
            let response = web::send(request, body.as_ref().map_or(0, |(_, bytes)| bytes.len())).await?;
            if response.status() != StatusCode::UNAUTHORIZED || response.url().origin() != self.base.origin()
            {
                return Ok(response);
            }
            if let Some(login) = &login {
                return Err(login.refusal());
            }
            let challenge = response.headers().get(WWW_AUTHENTICATE).and_then(|header| header.to_str().ok());
            let login = login.insert(Login::find(&self.reference).await);
            let answer =
                login.answer(&self.client, &self.base, challenge.unwrap_or_default(), &self.scope).await?;
            self.authorization = Some(answer);
        }
    }

    async fn succeeded(&self, response: Response) -> Result<Response, Error> {
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        if status == StatusCode::FORBIDDEN {
            return Err(Login::find(&self.reference).await.refusal());
        }
        let body: Value = serde_json::from_slice(&web::read_document(response).await?).unwrap_or_default();
        let said =
            body["errors"][0]["message"].as_str().map(|said| format!(": {}", text::shorten(said, 200)));
        Err(Error::new(format!("the registry answered {status}{}", said.unwrap_or_default())))
    }

    /// By tag, or by digest and then checked against it.
    pub async fn manifest(&mut self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        let response = self.send(Method::GET, self.url(&format!("manifests/{name}")), None).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        // Some registries answer 500 when the digest is that of a layer.
        let is_suspect = self.reference.digest() == Some(name) && response.status().is_server_error();
        let advise = |error| if is_suspect { Error::new(format!("{error}; {DIGEST_ADVICE}")) } else { error };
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

    /// The index of what refers to a manifest, from the registry itself or else from the tag that stands in for that.
    pub async fn referrers(&mut self, manifest: Digest) -> Result<Option<Vec<u8>>, Error> {
        let response = self.send(Method::GET, self.url(&format!("referrers/{manifest}")), None).await?;
        if response.status().is_success() {
            return web::read_document(response).await.map(Some);
        }
        self.manifest(&format!("sha256-{}", manifest.hex())).await
    }

    pub async fn blob(
        &mut self,
        digest: Digest,
        limit: u64,
        progress: Progress<'_>,
    ) -> Result<Vec<u8>, Error> {
        let response = self.send(Method::GET, self.url(&format!("blobs/{digest}")), None).await?;
        matching(web::read(self.succeeded(response).await?, limit, progress).await?, digest)
    }

    pub async fn put_blob(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let kind = "application/octet-stream";
        let started = self.send(Method::POST, self.url("blobs/uploads/"), Some((kind, Bytes::new()))).await?;
        let started = self.succeeded(started).await?;
        let mut url = (started.headers().get(LOCATION))
            .and_then(|location| started.url().join(location.to_str().ok()?).ok())
            .filter(|url| web::may_lead(&self.base, url))
            .ok_or_else(|| {
                Error::new("the registry named no https:// URL to upload to; check its proxy's settings")
            })?;
        url.query_pairs_mut().append_pair("digest", &Digest::of(bytes).to_string());
        self.put(url, kind, bytes).await
    }

    pub async fn put_manifest(&mut self, tag: &str, bytes: &[u8]) -> Result<(), Error> {
        self.put(self.url(&format!("manifests/{tag}")), OCI_IMAGE_MEDIA_TYPE, bytes).await
    }

    async fn put(&mut self, url: Url, kind: &str, bytes: &[u8]) -> Result<(), Error> {
        let response = self.send(Method::PUT, url, Some((kind, Bytes::copy_from_slice(bytes)))).await?;
        match self.succeeded(response).await?.status() {
            StatusCode::CREATED => Ok(()),
            other => Err(Error::new(format!(
                "the server answered an upload with {other}; check that it is a registry"
            ))),
        }
    }
}

fn matching(bytes: Vec<u8>, wanted: Digest) -> Result<Vec<u8>, Error> {
    match Digest::of(&bytes) {
        found if found == wanted => Ok(bytes),
        found => Err(Error::new(format!(
            "the registry sent {found} in place of {wanted}; its copy is damaged or altered, so tell its publisher"
        ))),
    }
}
