//! The kinds of confinement that a tool can have.

use serde::{Deserialize, Serialize};

/// What confines a tool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Sandbox {
    /// Nothing: it is an embedder's function, and runs in this process.
    #[default]
    None,
    /// It runs as WebAssembly, and the host checks its every effect.
    Wasm,
    /// It runs on a server. The host checks what is sent there, and sees nothing of what is done with it.
    Remote,
}

impl std::fmt::Display for Sandbox {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Sandbox {
    pub(crate) fn is_none(&self) -> bool {
        *self == Self::None
    }
}
