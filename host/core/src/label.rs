//! What a person or an embedder says that a tool does, for the rule across calls.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Says what a tool does where the host cannot see it. What is left out has its default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Label {
    /// What a call does. For a sandboxed tool, what its requests other than GET and HEAD do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<Effect>,
    /// The arguments that name destinations. They imply [`Effect::Write`] unless `effect` is set.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sends_to: Vec<String>,
    /// Whose text its results can hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub returns: Option<Returns>,
}

/// What a call does, the least harmful first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Effect {
    /// It changes nothing.
    Read,
    /// It adds, changes or sends something.
    Write,
    /// It removes or replaces something for good, or publishes it.
    Destroy,
}

/// Whose text a tool's results can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Returns {
    /// Only the user's: no stranger, and no call that nobody was asked about, can put text there.
    Own,
    /// Strangers' too.
    Outside,
}

impl Label {
    /// Says what a call does.
    #[must_use]
    pub fn effect(self, effect: Effect) -> Self {
        let effect = Some(effect);
        Self { effect, ..self }
    }

    /// Names the arguments that hold destinations.
    #[must_use]
    pub fn sends_to(self, arguments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let sends_to = arguments.into_iter().map(Into::into).collect();
        Self { sends_to, ..self }
    }

    /// Says whose text the results can hold.
    #[must_use]
    pub fn returns(self, returns: Returns) -> Self {
        let returns = Some(returns);
        Self { returns, ..self }
    }

    /// Whether it says nothing.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// The keys as `toolcell.toml` has them, on one line.
impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys = [
            self.effect.map(|it| format!("effect = \"{it}\"")),
            (!self.sends_to.is_empty()).then(|| format!("sends-to = {:?}", self.sends_to)),
            self.returns.map(|it| format!("returns = \"{it}\"")),
        ];
        f.write_str(&Vec::from_iter(keys.into_iter().flatten()).join(", "))
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Returns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
