//! The error of an HTTP request, which says by its methods whether it was a timeout, a denial or a
//! bad status.

use std::fmt;

use crate::failure::Kind;

/// Why a request failed. It is a [`std::error::Error`], so `?` puts it into any error type.
pub struct Error(pub(super) crate::Error);

impl Error {
    /// Whether the request ran out of time.
    pub fn is_timeout(&self) -> bool {
        self.0.kind == Kind::Timeout
    }

    /// Whether the host refused to send it.
    pub fn is_denied(&self) -> bool {
        self.0.kind == Kind::Denied
    }

    /// The status, if this came from [`error_for_status`](super::Response::error_for_status).
    pub fn status(&self) -> Option<u16> {
        if let Kind::Status(status) = self.0.kind {
            Some(status)
        } else {
            None
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

impl std::error::Error for Error {}
