//! A built server's variables, which outlast a call only if its work stands.

use std::any::Any;

/// What a tool remembers of a run, if it keeps its memory between calls. Dropping this makes the tool forget everything.
pub trait Memory: Any + Send {
    /// Lets the tool go on from here, since the run's work stands.
    fn keep(self: Box<Self>);
}
