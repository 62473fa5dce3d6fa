//! Asking the person at the terminal.

use std::io::{self, IsTerminal};
use std::time::Duration;

use toolcell::{Approval, ApprovalRequest};
use toolcell_core::text;

use crate::print;

const INPUT_POLL: Duration = Duration::from_millis(20);

/// Whether there is a person who can both see a question and answer it.
pub fn is_possible() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Asks `question` on the terminal. Anything but a clear yes is a no.
pub fn confirm(question: &str) -> bool {
    // Keys that were typed before the question appeared are not an answer to it.
    let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
    print::stderr(&format!("{} [y/N] ", text::one_line(question)));
    let mut answer = String::new();
    let read = tokio::task::block_in_place(|| io::stdin().read_line(&mut answer));
    read.is_ok() && is_yes(&answer)
}

fn is_yes(answer: &str) -> bool {
    if !answer.ends_with('\n') {
        print::stderr("\n");
    }
    matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}

/// Asks about one call. Unlike [`confirm`], it leaves no read of stdin behind if the call is cancelled.
pub async fn approve(request: ApprovalRequest) -> Approval {
    static ONE_AT_A_TIME: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _turn = ONE_AT_A_TIME.lock().await;
    let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
    let (mut question, subject) = (request.text(), request.lasting_subject());
    if request.has_conversation {
        question += &format!("To allow {subject} for the rest of this conversation, type a.\n");
    }
    if request.can_be_known {
        let subject = request.known_subject();
        question += &format!("To always allow {subject}, as `known` in toolcell.toml, type k.\n");
    }
    print::stderr(&format!("{question}Allow this call? [y/N] "));
    while !has_input() {
        tokio::time::sleep(INPUT_POLL).await;
    }
    let mut line = [0; 256];
    let length = rustix::io::read(io::stdin(), &mut line).unwrap_or(0);
    let answer = String::from_utf8_lossy(&line[..length]);
    match &*answer.trim().to_lowercase() {
        _ if is_yes(&answer) => Approval::Granted,
        "a" | "always" if request.has_conversation => Approval::GrantedForConversation,
        "k" | "known" if request.can_be_known => Approval::GrantedAlways,
        _ => Approval::Refused,
    }
}

fn has_input() -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    poll(
        &mut [PollFd::new(&io::stdin(), PollFlags::IN)],
        Some(&Timespec::default()),
    )
    .is_ok_and(|ready| ready > 0)
}
