//! An API key, and the server that it was given for. Displaying a key never shows its value.

use std::fmt;

use toolcell_core::text;
use url::{Origin, Url};

#[derive(Clone, Default)]
pub struct Key {
    /// The key itself, or the empty string if there is none.
    value: String,
    /// The environment variable that the key was read from, for messages.
    variable: Option<String>,
    /// The only origin that the key may be sent to, or None if the user named the key for whichever
    /// server this client talks to.
    owner: Option<Origin>,
}

impl Key {
    /// The key in a provider's usual variable, which was exported for `owner` and not for this client.
    pub fn usual(value: &str, variable: &str, owner: Origin) -> Self {
        Self {
            owner: Some(owner),
            ..Self::named(value, Some(variable))
        }
    }

    /// A key that the user named for this client's server.
    pub fn named(value: &str, variable: Option<&str>) -> Self {
        let value = text::without_bom(value).trim().to_owned();
        Self {
            value,
            variable: variable.map(str::to_owned),
            owner: None,
        }
    }

    /// The key, for masking it and for knowing that there is one. What is sent comes from [`Self::for_url`].
    pub fn value(&self) -> Option<&str> {
        Some(self.value.as_str()).filter(|value| !value.is_empty())
    }

    /// The key, if it was given for the server at `url`.
    pub fn for_url(&self, url: &Url) -> Option<&str> {
        self.value().filter(|_| self.other_owner(url).is_none())
    }

    /// The origin that the key belongs to, if that is not `url`'s.
    pub fn other_owner(&self, url: &Url) -> Option<&Origin> {
        self.owner.as_ref().filter(|owner| **owner != url.origin())
    }
}

/// Says where the key came from, and never shows it.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.variable {
            Some(variable) => write!(f, "the key in {variable}"),
            None => f.write_str("the key given to `api_key`"),
        }
    }
}
