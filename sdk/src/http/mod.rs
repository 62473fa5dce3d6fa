//! An HTTP client. Requests that are awaited together, as by [`join_all`](crate::join_all), overlap.

mod error;
mod redirect;
mod request;
mod response;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub use self::error::Error;
pub use self::request::Request;
pub use self::response::Response;

/// A GET request.
pub fn get(url: impl AsRef<str>) -> Request {
    Request::new("GET", url)
}

/// A POST request.
pub fn post(url: impl AsRef<str>) -> Request {
    Request::new("POST", url)
}

/// Percent-encodes text for one segment of a URL's path.
///
/// No encoding hides `.` or `..` from a URL parser. A need with `{argument}` for that segment keeps
/// such a request from leaving its path.
pub fn encode(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'.')
        .remove(b'_')
        .remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}
