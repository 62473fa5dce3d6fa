//! What a test gives the stand-in host, and what the stand-in records for the test to read back.

use serde_json::Value;

use super::values::Level;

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
        Self {
            status,
            headers: Vec::new(),
            body: Vec::new(),
        }
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_ascii_lowercase(), value.into()));
        self
    }

    /// Sets the body.
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self {
            body: body.into(),
            ..self
        }
    }

    /// Sets a JSON body and its `Content-Type`.
    pub fn json(self, value: Value) -> Self {
        self.header("content-type", "application/json")
            .body(value.to_string())
    }
}

/// A request that a tool made.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SentRequest {
    /// The method, in upper case.
    pub method: String,
    /// The URL, with its query.
    pub url: String,
    /// The headers, with their names in lower case.
    pub headers: Vec<(String, String)>,
    /// The body, which is empty if there was none.
    pub body: Vec<u8>,
}

/// One call of [`progress`](crate::progress).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// How much is done.
    pub done: f64,
    /// How much there is to do in all, if the tool said.
    pub total: Option<f64>,
    /// What is being done.
    pub message: Option<String>,
}

/// One line that a tool logged.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Log {
    /// How much the line matters.
    pub level: Level,
    /// The line.
    pub message: String,
}
