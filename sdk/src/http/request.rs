//! Builds and sends a request, and follows its redirects only if it is asked to.

use std::pin::Pin;
use std::time::{Duration, Instant};

use serde::Serialize;
use url::{Position, Url};

use super::{Error, Response, redirect};
use crate::host::{self, Outgoing};
use crate::{Context, Result, bail, finite};

/// A request that has not been sent. A mistake in building it is reported by [`send`](Self::send).
#[must_use = "a request does nothing until it is sent"]
pub struct Request {
    outgoing: Result<Outgoing>,
    timeout: Option<Duration>,
    redirects: usize,
}

impl Request {
    /// A request to an `http` or `https` URL.
    pub fn new(method: impl AsRef<str>, url: impl AsRef<str>) -> Self {
        let method = method.as_ref().to_ascii_uppercase();
        let url = url.as_ref();
        let outgoing = Url::parse(url)
            .with_context(|| format!("{url:?} is not a URL"))
            .map(|url| Outgoing {
                method,
                url,
                headers: Vec::new(),
                body: Vec::new(),
                deadline: None,
            });
        Self {
            outgoing,
            timeout: None,
            redirects: 0,
        }
    }

    fn edit(mut self, edit: impl FnOnce(&mut Outgoing)) -> Self {
        if let Ok(outgoing) = &mut self.outgoing {
            edit(outgoing);
        }
        self
    }

    /// Sets a header, in place of any of that name.
    pub fn header(self, name: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        let name = name.as_ref().to_ascii_lowercase();
        self.edit(|outgoing| {
            outgoing.headers.retain(|(other, _)| *other != name);
            outgoing.headers.push((name, value.as_ref().into()));
        })
    }

    /// Adds a pair to the URL's query, and encodes it.
    pub fn query(self, name: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        self.edit(|outgoing| {
            outgoing
                .url
                .query_pairs_mut()
                .append_pair(name.as_ref(), value.as_ref());
        })
    }

    /// Sets the body.
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        self.edit(|outgoing| outgoing.body = body.into())
    }

    /// Sets a JSON body, and `Content-Type` unless it is set.
    pub fn json(self, value: &(impl Serialize + ?Sized)) -> Self {
        match finite::require(value)
            .and_then(|()| Ok(serde_json::to_vec(value)?))
            .context("the request's body cannot be written as JSON")
        {
            Ok(body) => self.body(body).edit(|Outgoing { headers, .. }| {
                if headers.iter().all(|(name, _)| name != "content-type") {
                    headers.push(("content-type".into(), "application/json".into()));
                }
            }),
            Err(error) => Self {
                outgoing: Err(error),
                ..self
            },
        }
    }

    /// Bounds the time from sending to the end of the response's body, with any redirects.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self {
            timeout: Some(timeout),
            ..self
        }
    }

    /// Follows up to `limit` redirects, and fails at one more. With 0, the default, a redirect is
    /// the response.
    ///
    /// The host checks each hop. A hop to another origin carries only `Accept`, `Accept-Encoding`,
    /// `Accept-Language`, `Content-Type`, `Range` and `User-Agent`.
    pub fn follow_redirects(self, limit: usize) -> Self {
        Self {
            redirects: limit,
            ..self
        }
    }

    /// Sends the request, and waits for the response's headers. A status such as 404 is not an
    /// error here: see [`Response::error_for_status`].
    pub async fn send(self) -> Result<Response, Error> {
        self.last_hop().await.map_err(Error)
    }

    async fn last_hop(self) -> Result<Response> {
        let mut outgoing = self.outgoing?;
        outgoing.deadline = self
            .timeout
            .and_then(|timeout| Instant::now().checked_add(timeout));
        let mut followed = 0;
        loop {
            let response = exchange(&outgoing).await?;
            let Some(location) = redirect::location(&response).filter(|_| self.redirects > 0)
            else {
                return Ok(response);
            };
            if followed == self.redirects {
                bail!("{}: more than {followed} redirects", label(&outgoing));
            }
            redirect::follow(&mut outgoing, response.status(), location)
                .with_context(|| label(&outgoing))?;
            followed += 1;
        }
    }
}

impl IntoFuture for Request {
    type Output = Result<Response, Error>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output>>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.send())
    }
}

async fn exchange(outgoing: &Outgoing) -> Result<Response> {
    let url = &outgoing.url;
    let label = label(outgoing);
    if !matches!(url.scheme(), "http" | "https") {
        bail!("{label}: the scheme must be http or https");
    }
    if !url.username().is_empty() || url.password().is_some() {
        bail!("{label}: a URL cannot hold a user or a password; send an Authorization header");
    }
    let incoming = host::send(outgoing).await.context(&label)?;
    Ok(Response {
        incoming,
        url: url.to_string(),
        label,
    })
}

/// Names a request in errors, without the parts that may hold a credential.
fn label(Outgoing { method, url, .. }: &Outgoing) -> String {
    format!(
        "{method} {}{}",
        &url[..Position::BeforeUsername],
        &url[Position::BeforeHost..Position::AfterPath]
    )
}
