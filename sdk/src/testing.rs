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
pub use crate::host::records::{Log, Progress, Reply, SentRequest};
use crate::{Reach, Result};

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
