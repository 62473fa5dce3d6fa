//! Lets in only the browser that the person gave the printed address to, and only for requests from the page itself.
//!
//! The address has a token that is exchanged, once, for a cookie. A browser sends a cookie to every port of a host, so
//! all screens lie in a folder with a random name, and the cookie is for that folder alone.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use toolcell_broker::http::SANDBOX_HEADER;
use toolcell_core::Error;
use toolcell_store::Digest;

const COOKIE: &str = "toolcell=";
const ON_EVERY_RESPONSE: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    // With `no-referrer`, a browser would not name the origin of a form either.
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub struct Access {
    address: SocketAddr,
    folder: String,
    token: String,
    is_token_used: AtomicBool,
    cookie: String,
    may_change: bool,
}

fn random_name(bytes: usize) -> Result<String, Error> {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random)
        .map_err(|error| Error::new(format!("cannot make a token: {error}")))?;
    Ok(hex::encode(random))
}

/// Digests are compared, so that the time which that takes says nothing of the secret.
fn is_same(given: &str, secret: &str) -> bool {
    Digest::of(given) == Digest::of(secret)
}

impl Access {
    pub fn new(address: SocketAddr, may_change: bool) -> Result<Self, Error> {
        Ok(Self {
            address,
            folder: format!("/{}", random_name(8)?),
            token: random_name(16)?,
            is_token_used: AtomicBool::default(),
            cookie: random_name(32)?,
            may_change,
        })
    }

    pub fn folder(&self) -> &str {
        &self.folder
    }

    pub fn link(&self) -> String {
        format!(
            "http://{}{}/?token={}",
            self.address, self.folder, self.token
        )
    }

    /// The response to a request that does not get to a screen.
    fn intercept(&self, request: &Request) -> Option<Response> {
        let headers = request.headers();
        let text = |name| {
            headers
                .get(name)
                .map(|value| value.to_str().unwrap_or_default())
        };
        let refuse = |why: &'static str| Some((StatusCode::FORBIDDEN, why).into_response());
        if headers.contains_key(SANDBOX_HEADER) {
            return Some((StatusCode::FORBIDDEN, [(SANDBOX_HEADER, "1")]).into_response());
        }
        // Another site's name can be made to lead to this address.
        let own_names = [
            self.address.to_string(),
            format!("localhost:{}", self.address.port()),
        ];
        let Some(host) = text(header::HOST).filter(|host| own_names.iter().any(|own| own == host))
        else {
            return refuse("This page answers only at the address that toolcell printed.\n");
        };
        let only_looks = matches!(*request.method(), Method::GET | Method::HEAD);
        if !text(header::ORIGIN).map_or(only_looks, |origin| origin == format!("http://{host}")) {
            return refuse("This request did not come from the page itself.\n");
        }

        let cookies = text(header::COOKIE).unwrap_or_default().split(';');
        let has_cookie = (cookies.filter_map(|it| it.trim().strip_prefix(COOKIE)))
            .any(|it| is_same(it, &self.cookie));
        let is_entrance = request.uri().path().strip_prefix(&self.folder) == Some("/");
        let token = request
            .uri()
            .query()
            .and_then(|query| query.strip_prefix("token="));
        let has_token = || {
            token.is_some_and(|it| is_same(it, &self.token))
                && !self.is_token_used.swap(true, Ordering::SeqCst)
        };
        if is_entrance && (has_cookie || has_token()) {
            let cookie = format!(
                "{COOKIE}{}; Path={}/; HttpOnly; SameSite=Strict",
                self.cookie, self.folder
            );
            return Some(
                ([(header::SET_COOKIE, cookie)], Redirect::to("activity")).into_response(),
            );
        }
        if !has_cookie {
            let advice = "Open the address that `toolcell ui:serve` printed. It works in one browser; for another, start the command again.\n";
            return Some((StatusCode::UNAUTHORIZED, advice).into_response());
        }
        if !only_looks && !self.may_change {
            return refuse(
                "This page only shows. To approve and undo, start it on a terminal or with --allow-changes.\n",
            );
        }
        None
    }
}

pub async fn guard(State(access): State<Arc<Access>>, request: Request, next: Next) -> Response {
    let mut response = match access.intercept(&request) {
        Some(response) => response,
        None => next.run(request).await,
    };
    let headers = ON_EVERY_RESPONSE.map(|(name, value)| (name, HeaderValue::from_static(value)));
    response.headers_mut().extend(headers);
    response
}
