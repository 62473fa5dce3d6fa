//! Bounds the calls that a project holds at once, in number and in the size of their arguments.
//!
//! A call takes a seat when it is admitted, before it can wait for a person, a key, state, a path or an
//! instance. So none of those waits needs a bound of its own, other than a deadline.

use parking_lot::Mutex;
use serde_json::Value;

use crate::{ToolError, json};

/// Enough for 1,024 calls to wait while 32 run.
const MAX_CALLS: usize = 1056;
const MAX_BYTES: usize = 128 << 20;
/// Arguments up to this weight are bounded only by the number of calls, so that large calls cannot
/// keep ordinary ones out.
const SMALL: usize = 32 << 10;

#[derive(Default)]
pub struct WaitingRoom(Mutex<Taken>);

#[derive(Default)]
struct Taken {
    calls: usize,
    bytes: usize,
}

/// One call's part of the room, which is free again when this is dropped.
pub struct Seat<'a> {
    room: &'a WaitingRoom,
    bytes: usize,
}

impl WaitingRoom {
    /// Takes a seat for a call, or refuses it at once. The depth of `arguments` must have been checked.
    pub fn enter(&self, arguments: &Value) -> Result<Seat<'_>, ToolError> {
        let weight = json::weight(arguments);
        // An embedder's call may outweigh the whole room, and is then let in when it is alone.
        let bytes = if weight > SMALL {
            weight.min(MAX_BYTES)
        } else {
            0
        };
        let mut taken = self.0.lock();
        if taken.calls == MAX_CALLS {
            return Err(ToolError::overloaded(format!(
                "the limit of {MAX_CALLS} calls are running or waiting"
            )));
        }
        if taken.bytes + bytes > MAX_BYTES {
            return Err(ToolError::overloaded(format!(
                "the arguments of the calls that are running or waiting would pass the limit of {} MiB",
                MAX_BYTES >> 20
            )));
        }
        taken.calls += 1;
        taken.bytes += bytes;
        Ok(Seat { room: self, bytes })
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        let mut taken = self.room.0.lock();
        taken.calls -= 1;
        taken.bytes -= self.bytes;
    }
}
