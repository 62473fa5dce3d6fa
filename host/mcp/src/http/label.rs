//! The `Mcp-Session-Id` that an older client gets from `initialize`, and sends with each later request.
//!
//! It is a random name, which tells apart the people who share a token, and a note of whether the
//! client can put a question to its user. Nothing is stored for it, and it grants nothing: a client
//! that makes one up only changes how its own requests are served.

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use sha2::{Digest, Sha256};

pub const HEADER: HeaderName = HeaderName::from_static("mcp-session-id");
const TAKES_FORMS: &str = "-forms";

#[derive(Clone, Copy)]
pub struct Label {
    pub name: [u8; 16],
    pub takes_forms: bool,
}

impl Label {
    /// None if the system has no randomness to give.
    pub fn issue(takes_forms: bool) -> Option<HeaderValue> {
        let mut name = [0; 16];
        getrandom::fill(&mut name).ok()?;
        let note = if takes_forms { TAKES_FORMS } else { "" };
        HeaderValue::try_from(hex::encode(name) + note).ok()
    }

    /// The name of the connection's run. It is the same on every replica, and no other client can have it.
    pub fn run(&self, client: &str) -> String {
        hex::encode(&Sha256::digest([&self.name, client.as_bytes()].concat())[..8])
    }

    /// A header of any other form, such as a gateway's own, counts as none.
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let text = headers.get(HEADER)?.to_str().ok()?;
        let digits = text.strip_suffix(TAKES_FORMS);
        let mut name = [0; 16];
        hex::decode_to_slice(digits.unwrap_or(text), &mut name).ok()?;
        Some(Self {
            name,
            takes_forms: digits.is_some(),
        })
    }
}
