//! Runs tools natively, under plain `cargo test`.
//!
//! Nothing here is sandboxed: needs are not enforced, and files are the real ones. Arguments and
//! results are not checked against their schemas. No request is ever sent.

use serde_json::Value;
use url::Url;

pub use crate::executor::block_on;
#[doc(inline)]
pub use crate::glue::Plugin;
use crate::glue::{self, Output};
use crate::host::native::{HOST, StandIn};
use crate::{Level, Reach, Result};

/// Stands in for toolcell on this thread, for tools that are called by name or as methods.
#[derive(Debug)]
#[non_exhaustive]
pub struct TestHost;

impl TestHost {
    /// Starts afresh: no state, replies or records.
    pub fn start() -> Self {
        HOST.set(StandIn::default());
        Self
    }

    /// What the plugin's `describe` export says: its tools, schemas and needs.
    pub fn describe<P: Plugin>(&self) -> Value {
        glue::describe::<P>()
    }

    /// Calls a tool by its name, with a new value of `P` that has the stored state. Text comes
    /// back as a string, and [`Content`](crate::Content) as an array of parts.
    pub fn call<P: Plugin>(&self, tool: &str, arguments: Value) -> Result<Value> {
        Ok(match glue::call::<P>(tool, &arguments.to_string())? {
            Output::Text(text) => Value::String(text),
            Output::Json(json) | Output::Content(json) => serde_json::from_str(&json)?,
        })
    }

    /// Answers every request with this method and URL. Any other request fails.
    ///
    /// # Panics
    ///
    /// If `url` is not a URL.
    #[track_caller]
    pub fn respond(&self, method: &str, url: &str, reply: Reply) {
        let url = Url::parse(url).expect("`respond` takes a whole URL");
        HOST.with_borrow_mut(|host| host.replies.push((method.to_ascii_uppercase(), url, reply)));
    }

    /// Sets what [`reach`](crate::reach) returns.
    pub fn set_reach(&self, reach: Reach) {
        HOST.with_borrow_mut(|host| host.reach = reach);
    }

    /// The requests so far.
    pub fn requests(&self) -> Vec<SentRequest> {
        HOST.with_borrow(|host| host.requests.clone())
    }

    /// The progress reports so far.
    pub fn progress(&self) -> Vec<Progress> {
        HOST.with_borrow(|host| host.progress.clone())
    }

    /// The lines logged so far.
    pub fn logs(&self) -> Vec<Log> {
        HOST.with_borrow(|host| host.logs.clone())
    }

    /// The bytes of the stored state, whose format is the SDK's own.
    pub fn stored_state(&self) -> Option<Vec<u8>> {
        HOST.with_borrow(|host| host.state.clone())
    }
}

/// A canned HTTP response.
#[derive(Clone, Debug)]
#[must_use]
pub struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) body: Vec<u8>,
}

impl Reply {
    /// A response with no headers and no body.
    pub fn new(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Vec::new() }
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_ascii_lowercase(), value.into()));
        self
    }

    /// Sets the body.
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Sets a JSON body and its `Content-Type`.
    pub fn json(self, value: Value) -> Self {
        self.header("content-type", "application/json").body(value.to_string())
    }
}

/// A request that a tool made.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SentRequest {
    /// In upper case.
    pub method: String,
    /// With its query.
    pub url: String,
    /// Names in lower case, and values.
    pub headers: Vec<(String, String)>,
    /// Empty if there was none.
    pub body: Vec<u8>,
}

/// One call of [`progress`](crate::progress).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// How much is done.
    pub done: f64,
    /// Out of how much.
    pub total: Option<f64>,
    /// What is being done.
    pub message: Option<String>,
}

/// One line that a tool logged.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Log {
    /// How much it matters.
    pub level: Level,
    /// The line.
    pub message: String,
}
