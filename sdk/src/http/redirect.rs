//! Turns a request into the one that follows a redirect. No header that could be a credential goes
//! to another origin.

use super::Response;
use crate::host::Outgoing;
use crate::{Context, Result};

/// The headers that go on to another origin. Any other might be a credential.
const SAFE_ACROSS_ORIGINS: [&str; 6] = [
    "accept",
    "accept-encoding",
    "accept-language",
    "content-type",
    "range",
    "user-agent",
];

pub(super) fn location(response: &Response) -> Option<&str> {
    response
        .header("location")
        .filter(|_| matches!(response.status(), 301..=303 | 307 | 308))
}

/// Turns a request into the next hop's.
pub(super) fn follow(request: &mut Outgoing, status: u16, location: &str) -> Result<()> {
    let target = request
        .url
        .join(location)
        .with_context(|| format!("it redirects to {location:?}, not a URL"))?;
    if target.origin() != request.url.origin() {
        request
            .headers
            .retain(|(name, _)| SAFE_ACROSS_ORIGINS.contains(&name.as_str()));
    }
    if (status == 303 && request.method != "HEAD") || (status < 303 && request.method == "POST") {
        request.method = "GET".into();
        request.body.clear();
        request
            .headers
            .retain(|(name, _)| !name.starts_with("content-"));
    }
    request.url = target;
    Ok(())
}
