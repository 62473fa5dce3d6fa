//! Data on stdout, everything else on stderr. A plugin's text is escaped wherever a person reads it.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::Serialize;
use toolcell_core::text;

/// Writes to stdout as it is. A reader that has seen enough, such as `head`, is no failure.
pub fn data(data: &str) -> ExitCode {
    let mut stdout = io::stdout().lock();
    match stdout
        .write_all(data.as_bytes())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            failure(format_args!("cannot write to stdout: {error}"))
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Writes lines for a person to read, escaping each.
pub fn lines(lines: impl IntoIterator<Item = impl AsRef<str>>) -> ExitCode {
    data(&escaped_lines(lines))
}

/// Writes a tool's text: escaped on a terminal, and byte for byte anywhere else.
pub fn result_text(result: &str) -> ExitCode {
    if !io::stdout().is_terminal() {
        return data(result);
    }
    let shown = text::multi_line(result);
    data(&format!("{}\n", shown.strip_suffix('\n').unwrap_or(&shown)))
}

/// Writes JSON: indented on a terminal, and as one line anywhere else.
pub fn json(value: &impl Serialize) -> ExitCode {
    if io::stdout().is_terminal() {
        serialized(serde_json::to_string_pretty(value))
    } else {
        json_line(value)
    }
}

pub fn json_line(value: &impl Serialize) -> ExitCode {
    serialized(serde_json::to_string(value))
}

fn serialized(json: serde_json::Result<String>) -> ExitCode {
    match json {
        Ok(json) => data(&format!("{}\n", text::escape_in_json(&json))),
        Err(error) => failure(format_args!("cannot write JSON: {error}")),
    }
}

/// Writes `label: message` to stderr. Further lines are indented, so none can pass for a new message.
pub fn message(label: &str, message: impl Display) {
    let message = message.to_string();
    stderr(&format!(
        "{label}: {}\n",
        text::multi_line(message.trim_end()).replace('\n', "\n  ")
    ));
}

pub fn denial(denial: &toolcell::Denial) {
    match &denial.fix {
        Some(fix) => message("denied", format_args!("{denial}\nto allow it: {fix}")),
        None => message("denied", denial),
    }
}

pub fn warning(warning: impl Display) {
    message("warning", warning);
}

/// Reports that a call or a run failed, and gives the exit status for that.
pub fn failure(error: impl Display) -> ExitCode {
    message("error", error);
    ExitCode::FAILURE
}

/// The same, with the error's hint.
pub fn tool_failure(error: &toolcell::ToolError) -> ExitCode {
    let status = failure(error);
    error.hint.iter().for_each(|hint| message("hint", hint));
    status
}

/// As [`lines`], to stderr.
pub fn notes(lines: impl IntoIterator<Item = impl AsRef<str>>) {
    stderr(&escaped_lines(lines));
}

/// Writes what a guest printed to stderr, each line marked with its tool.
pub fn guest_output(tool: &str, printed: &str) {
    let tool = text::one_line(tool);
    let marked: String = text::multi_line(printed)
        .lines()
        .map(|line| format!("[{tool}] {line}\n"))
        .collect();
    stderr(&marked);
}

/// Writes text that is already safe to show. If stderr is gone, there is nowhere left to say so.
pub fn stderr(safe_text: &str) {
    let _ = io::stderr().write_all(safe_text.as_bytes());
}

fn escaped_lines(lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    lines
        .into_iter()
        .map(|line| text::one_line(line.as_ref()).into_owned() + "\n")
        .collect()
}

/// What `poll` says now of a write to `stream`.
fn readiness(stream: impl AsFd) -> PollFlags {
    let mut watched = [PollFd::new(&stream, PollFlags::OUT)];
    poll(&mut watched, Some(&Timespec::default())).map_or(PollFlags::OUT, |_| watched[0].revents())
}

/// Whether stdout's reader has gone. It is noticed without a write, so that a command with nothing
/// to say yet can end.
pub fn stdout_is_closed() -> bool {
    readiness(io::stdout()).intersects(PollFlags::ERR | PollFlags::HUP)
}

pub async fn stdout_closes() {
    while !stdout_is_closed() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

pub fn would_block() -> bool {
    readiness(io::stdout()).is_empty() || readiness(io::stderr()).is_empty()
}
