//! What a caller supplies for a download, and the record of where that download was redirected.
//!
//! No redirect is recorded before the caller's check has passed it.

use parking_lot::Mutex;
use toolcell_core::Error;

use super::verifier::Verifier;
use super::web::Progress;
use crate::{Home, Pin, PluginStore};

/// How a remote component is brought into the store.
pub struct Fetch<'a> {
    pub home: &'a Home,
    pub store: &'a PluginStore,
    pub pinned: Option<&'a Pin>,
    /// A check that must pass before the first request. A copy that is already stored is used
    /// without it.
    pub may_request: &'a (dyn Fn() -> Result<(), Error> + Sync),
    /// Whether a person approved the pinned bytes in a release that kept no record of where bytes came from.
    pub is_vouched_for: bool,
    pub verifier: Option<&'a Verifier>,
    /// A check that the bytes must pass before they are stored.
    pub check: fn(&[u8]) -> Result<(), Error>,
    pub check_redirect: CheckRedirect<'a>,
    pub progress: Progress<'a>,
}

impl Fetch<'_> {
    /// Fails unless requests may be sent.
    pub(super) async fn before_requests(&self) -> Result<(), Error> {
        (self.may_request)()?;
        // A caller that cannot wait learns here that it would have to, before the system's certificates are read.
        tokio::task::yield_now().await;
        Ok(())
    }
}

/// A check that each redirect of a download must pass. It gets the redirect's target, written as a
/// source.
pub type CheckRedirect<'a> = &'a (dyn Fn(&str) -> Result<(), Error> + Sync);

/// The redirects of one download, each of which has passed the caller's check.
pub(super) struct Trail<'a> {
    check: CheckRedirect<'a>,
    redirects: Mutex<Vec<String>>,
}

impl<'a> Trail<'a> {
    pub fn new(check: CheckRedirect<'a>) -> Self {
        Self {
            check,
            redirects: Mutex::default(),
        }
    }

    /// Records a redirect to `source`, or fails if the caller's check refuses it.
    pub fn add(&self, source: String) -> Result<(), Error> {
        (self.check)(&source)?;
        self.redirects.lock().push(source);
        Ok(())
    }

    pub fn into_redirects(self) -> Vec<String> {
        self.redirects.into_inner()
    }
}
