//! Sends requests through one broker's gate, reads bounded answers, and says how that failed.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use http::HeaderValue;
use http::header::{AUTHORIZATION, USER_AGENT};
use parking_lot::Mutex;
use toolcell_broker::Broker;
use toolcell_broker::http::{Body, RequestError, Timeouts};
use toolcell_core::scrub::Scrubber;
use toolcell_core::{ErrorKind, ToolError, json, text};

/// Room for a list of tools, whatever the `output` limit is.
const MIN_MESSAGE_BYTES: usize = 4 << 20;

pub const MAY_HAVE_RUN: &str =
    "the server may have carried the call out, so look before calling it again";

/// An OAuth access token.
pub struct Token {
    pub value: String,
    pub scrubber: Scrubber,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// The server turned the request away, since it does not know the session.
    #[error("the server has forgotten its session")]
    SessionLost,
    /// The server turned the request away, since it wants another token.
    #[error("the server refused the credentials, or wants some")]
    Unauthorized,
    /// The request never left.
    #[error("the server cannot be reached: {0}")]
    Unreachable(String),
    /// The request may have been acted on, and no usable answer came.
    #[error("{0}")]
    Broken(String),
    #[error("{}", .0.message)]
    Other(ToolError),
}

impl From<RequestError> for Failure {
    fn from(error: RequestError) -> Self {
        use RequestError::*;
        match error {
            ConnectionCut | TimedOut | ResponseIncomplete | DownloadTooLarge { .. } => {
                Self::Broken(error.to_string())
            }
            _ => Self::Unreachable(error.to_string()),
        }
    }
}

impl Failure {
    pub fn junk(what: impl std::fmt::Display) -> Self {
        let what = what.to_string();
        let what = text::shorten(&what, 500);
        Self::Broken(format!("the server's answer is not MCP: {what}"))
    }
}

/// The requests that are made for one call, or for one thing that the host does on its own account.
pub struct Errand {
    pub broker: Arc<Broker>,
    token: Option<Arc<Token>>,
    /// Why the latest request failed. rmcp passes on too little to tell whether it may have arrived.
    failure: Mutex<Option<Failure>>,
}

impl Errand {
    pub fn new(broker: Arc<Broker>, token: Option<Arc<Token>>) -> Arc<Self> {
        Arc::new(Self {
            broker,
            token,
            failure: Mutex::default(),
        })
    }

    /// An errand with the same authority and limits, which belongs to no call.
    pub fn aside(&self) -> Arc<Self> {
        let (authority, services) = (self.broker.authority(), self.broker.services());
        let broker = Broker::outside_calls(authority.clone(), services.clone());
        Self::new(broker, self.token.clone())
    }

    pub fn note(&self, failure: Failure) {
        self.failure.lock().get_or_insert(failure);
    }

    pub fn take_failure(&self) -> Option<Failure> {
        self.failure.lock().take()
    }

    pub async fn send(
        &self,
        request: http::Request<Vec<u8>>,
    ) -> Result<http::Response<Body>, Failure> {
        let mut request = request.map(|body| stream::iter([Ok(body.into())]).boxed());
        let agent = HeaderValue::from_static(concat!("toolcell/", env!("CARGO_PKG_VERSION")));
        request.headers_mut().insert(USER_AGENT, agent);
        if let Some(token) = &self.token {
            let bearer = HeaderValue::try_from(format!("Bearer {}", token.value));
            let mut bearer = bearer.map_err(|_| Failure::Unauthorized)?;
            bearer.set_sensitive(true);
            request.headers_mut().insert(AUTHORIZATION, bearer);
        }
        let gate = self.broker.http();
        let admitted = gate.admit(request)?;
        Ok(gate.clone().send(admitted, Timeouts::default()).await?)
    }

    /// A result often comes twice in one message: as text, and as JSON.
    fn max_message_bytes(&self) -> usize {
        let output = self.broker.authority().limits.output as usize;
        output.saturating_mul(2).saturating_add(MIN_MESSAGE_BYTES)
    }

    fn too_large(&self) -> Failure {
        let limit = self.broker.authority().limits.output;
        Failure::Other(ToolError::past_limit(
            "the server sent more",
            "output",
            limit,
        ))
    }

    pub fn check_size(&self, bytes: usize) -> Result<(), Failure> {
        if bytes > self.max_message_bytes() {
            return Err(self.too_large());
        }
        Ok(())
    }

    /// One whole message, with the token masked, unless parsing it would take too much memory.
    pub fn accept(&self, message: Vec<u8>) -> Result<Vec<u8>, Failure> {
        let most = json::values_within(self.max_message_bytes());
        json::check_values(&message, most).map_err(|_| self.too_large())?;
        Ok(self.masked(message))
    }

    pub fn masked(&self, said: Vec<u8>) -> Vec<u8> {
        match &self.token {
            Some(token) => token.scrubber.bytes(&said),
            None => said,
        }
    }

    pub async fn read(&self, mut body: Body) -> Result<Vec<u8>, Failure> {
        let mut whole = Vec::new();
        while let Some(chunk) = body.try_next().await? {
            self.check_size(whole.len() + chunk.len())?;
            whole.extend_from_slice(&chunk);
        }
        self.accept(whole)
    }
}

impl Failure {
    /// The error for a call that was not sent, since something before it failed so.
    pub fn before_call(self) -> ToolError {
        match self {
            Self::Other(error) => error,
            other => ToolError::failed(other),
        }
    }

    /// The error for a call whose own request failed so.
    pub fn of_call(self) -> ToolError {
        match self {
            Self::Broken(cause) => {
                ToolError::new(ErrorKind::Uncertain, cause).with_hint(MAY_HAVE_RUN)
            }
            other => other.before_call(),
        }
    }
}
