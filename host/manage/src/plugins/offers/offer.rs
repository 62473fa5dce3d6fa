//! One grant that a person is offered, and how much care it calls for.

use serde::Serialize;

use super::entry::Entry;

/// A need that the plugin's table does not meet.
#[derive(Clone, Debug, Serialize)]
pub struct Offer {
    /// What would be granted or, if nothing can be, the need itself.
    pub grant: String,
    pub tools: Vec<String>,
    /// Why the offer calls for care, or None for an ordinary one, which can be approved along with
    /// others.
    pub caution: Option<String>,
    /// How to grant the need later.
    pub fix: Option<String>,
    #[serde(skip)]
    pub(crate) entry: Option<Entry>,
}

impl Offer {
    /// Whether the offer is specific and harmless enough for `--yes`.
    pub fn is_ordinary(&self) -> bool {
        self.entry.is_some() && self.caution.is_none()
    }

    /// Whether the offer takes a question of its own.
    pub fn is_risky(&self) -> bool {
        self.entry.is_some() && self.caution.is_some()
    }
}
