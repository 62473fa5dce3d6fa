//! All that the SDK asks of a host: the real one in a component, a stand-in elsewhere.

#[cfg(target_family = "wasm")]
pub mod component;
#[cfg(not(target_family = "wasm"))]
pub(crate) mod native;
#[cfg(target_family = "wasm")]
mod reactor;
#[cfg(target_family = "wasm")]
mod wasi_http;

#[cfg(not(target_family = "wasm"))]
pub(crate) use self::native::{Body, get_state, log, progress, reach, send, set_state, wake_next};
#[cfg(target_family = "wasm")]
pub(crate) use self::{
    component::{get_state, log, progress, reach, set_state},
    reactor::wake_next,
    wasi_http::{Body, send},
};

/// Lower-case names, and their values.
pub(crate) type Headers = Vec<(String, String)>;

/// One request, with no redirects.
pub(crate) struct Outgoing {
    pub method: String,
    pub url: url::Url,
    pub headers: Headers,
    pub body: Vec<u8>,
    pub deadline: Option<std::time::Instant>,
}

pub(crate) struct Incoming {
    pub status: u16,
    pub headers: Headers,
    pub body: Body,
}
