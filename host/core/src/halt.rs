//! How a stage of a call says that the call ends there.

use crate::{Denial, Error, ToolError};

/// A call's failure, with what the rest of the path needs to know about it.
#[derive(Debug)]
pub struct Halt {
    pub error: ToolError,
    /// What the stage itself refused. What was refused to a running tool is among the broker's effects.
    pub denials: Vec<Denial>,
    pub reason: HaltReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HaltReason {
    /// The call has failed.
    Failed,
    /// The call ended only to put a question, and its caller will repeat it with the answer.
    AwaitsAnswer,
    /// Another replica changed the state first, so nothing was committed.
    LostRace,
    /// One of a flood of refusals, which gets no audit record of its own.
    InFlood,
    /// A refusal whose audit record also counts so many before it that got none.
    SumsUpFlood(u64),
}

impl Halt {
    pub fn new(error: ToolError, reason: HaltReason) -> Self {
        Self {
            error,
            denials: Vec::new(),
            reason,
        }
    }

    pub fn denied(error: ToolError, denials: impl Into<Vec<Denial>>) -> Self {
        Self {
            error,
            denials: denials.into(),
            reason: HaltReason::Failed,
        }
    }
}

impl From<ToolError> for Halt {
    fn from(error: ToolError) -> Self {
        Self::new(error, HaltReason::Failed)
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        ToolError::from(error).into()
    }
}
