//! Asking the person at the terminal.

use std::io::{self, IsTerminal};

use toolcell_core::text;

use crate::print;

/// Whether there is a person who can both see a question and answer it.
pub fn is_possible() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Anything but a clear yes is a no.
pub fn confirm(question: &str) -> bool {
    // Keys that were typed before the question appeared are not an answer to it.
    let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
    print::stderr(&format!("{} [y/N] ", text::one_line(question)));
    let mut answer = String::new();
    let read = tokio::task::block_in_place(|| io::stdin().read_line(&mut answer));
    if !answer.ends_with('\n') {
        print::stderr("\n");
    }
    read.is_ok() && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}
