//! A plugin's state, and the results that are kept under idempotency keys.
//!
//! A call reads its state before it runs and changes only its own copy, which is stored when it commits. No update
//! is lost: on one machine writers take turns, and on a state server a write succeeds only if the state is still
//! what the call read.

mod changes;
mod open;
mod place;
mod replay;
mod results;
mod turns;

pub(crate) use changes::{STATE_DROPPED, StateChanges};
pub(crate) use open::StateWriter;
pub use open::{OpenState, StateRefusal};
pub use place::StatePlace;
pub use replay::{IdempotencyKey, Replay};
pub use turns::States;
