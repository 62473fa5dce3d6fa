//! A point in an overlay's life to which it can go back, when one call of a transaction fails.

use std::io;
use std::mem::take;

use super::overlay::{OuterCall, Overlay};

impl Overlay {
    pub fn begin_savepoint(&mut self) {
        self.outer_calls.push(OuterCall {
            readers: take(&mut self.readers),
            save_steps: take(&mut self.save_steps),
        });
        self.nodes.mark();
        self.times.mark();
        self.modes.mark();
        self.swept.mark();
        self.removed.mark();
        self.backups.mark();
    }

    /// Ends the latest savepoint. The changes since are kept, or else taken back. What was seen stays seen either way.
    pub fn end_savepoint(&mut self, keeps: bool) -> io::Result<()> {
        if let Some(outer) = self.outer_calls.pop() {
            self.readers = outer.readers;
            self.save_steps = outer.save_steps;
        }
        self.nodes.end_mark(keeps);
        self.times.end_mark(keeps);
        self.modes.end_mark(keeps);
        self.swept.end_mark(keeps);
        self.removed.end_mark(keeps);
        self.backups.end_mark(keeps)
    }
}
