//! Puts secrets into requests that the gate has admitted, and keeps them out of the responses.

use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, IF_RANGE, RANGE, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue};
use toolcell_core::scrub::Scrubber;
use toolcell_core::{Capability, Cause, Denial};
use toolcell_policy::Authority;
use toolcell_policy::secret::Place;
use url::{Url, form_urlencoded};

/// Whether `url`'s server gets one of the plugin's secrets, from this tool or another, and so might echo it.
pub fn may_echo(authority: &Authority, url: &Url) -> bool {
    authority
        .grant()
        .secrets
        .iter()
        .any(|secret| secret.goes_to(url))
}

/// Adds each secret that is meant for the request's origin, in place of whatever the tool put
/// there.
pub fn add(authority: &Authority, request: &mut reqwest::Request) -> Result<(), Denial> {
    let url = request.url().clone();
    if !may_echo(authority, &url) {
        return Ok(());
    }
    // A compressed echo, or one fetched in pieces, would get past the scrubber.
    let headers = request.headers_mut();
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    for name in [RANGE, IF_RANGE] {
        headers.remove(name);
    }
    for secret in authority
        .secrets
        .iter()
        .filter(|secret| secret.goes_to(&url))
    {
        if let Some(denial) = secret.denial(&authority.grant().remedy) {
            return Err(denial);
        }
        let value = secret
            .route
            .formatted(secret.value.as_deref().unwrap_or_default());
        match &secret.route.place {
            Place::Query(key) => set_query(request.url_mut(), key, &value),
            Place::Header(name) => {
                let (Ok(name), Ok(mut value)) =
                    (HeaderName::try_from(name), HeaderValue::try_from(value))
                else {
                    let resource = format!("{} (it does not fit in a header)", secret.name);
                    return Err(Denial::new(Capability::Secret, resource, Cause::NotGranted));
                };
                value.set_sensitive(true);
                request.headers_mut().insert(name, value);
            }
        }
    }
    Ok(())
}

/// Sets one query parameter. The tool's other parameters stay exactly as it wrote them.
fn set_query(url: &mut Url, key: &str, value: &str) {
    let is_other = |pair: &&str| {
        form_urlencoded::parse(pair.as_bytes())
            .next()
            .is_some_and(|(name, _)| name != key)
    };
    let others = url
        .query()
        .unwrap_or_default()
        .split('&')
        .filter(is_other)
        .collect::<Vec<_>>()
        .join("&");
    url.set_query(Some(&others));
    url.query_pairs_mut().append_pair(key, value);
}

/// Whether a body with these headers is compressed or otherwise encoded, which would hide a secret
/// in it.
pub fn is_encoded(headers: &HeaderMap) -> bool {
    let other_than = |name, plain: &str| {
        headers
            .get_all(name)
            .iter()
            .any(|value| !value.as_bytes().eq_ignore_ascii_case(plain.as_bytes()))
    };
    other_than(CONTENT_ENCODING, "identity") || other_than(TRANSFER_ENCODING, "chunked")
}

/// Masks secrets in the values of headers, and drops a header that has one in its name.
pub fn scrub_headers(scrubber: &Scrubber, headers: HeaderMap) -> HeaderMap {
    if scrubber.is_empty() {
        return headers;
    }
    let clean = headers
        .iter()
        .filter(|(name, _)| !scrubber.finds(name.as_ref()));
    clean
        .filter_map(|(name, value)| {
            Some((
                name.clone(),
                scrubber.bytes(value.as_bytes()).try_into().ok()?,
            ))
        })
        .collect()
}
