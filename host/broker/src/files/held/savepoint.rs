//! A point in an overlay's life to which it can go back, when one call of a transaction fails.

use std::collections::HashSet;
use std::io;

use super::overlay::Overlay;

impl Overlay {
    pub fn begin_savepoint(&mut self) {
        self.outer_readers.push(std::mem::take(&mut self.readers));
        self.handled.push(HashSet::new());
        self.nodes.mark();
        self.times.mark();
        self.modes.mark();
        self.swept.mark();
        self.removed.mark();
        self.backups.mark();
    }

    /// Ends the latest savepoint. The changes since are kept, or else taken back. What was seen stays seen either way.
    pub fn end_savepoint(&mut self, keeps: bool) -> io::Result<()> {
        self.readers = self.outer_readers.pop().unwrap_or_default();
        self.handled.pop();
        self.nodes.end_mark(keeps);
        self.times.end_mark(keeps);
        self.modes.end_mark(keeps);
        self.swept.end_mark(keeps);
        self.removed.end_mark(keeps);
        self.backups.end_mark(keeps)
    }
}
