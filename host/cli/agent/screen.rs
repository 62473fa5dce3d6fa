//! Shows a run: the model's text on stdout, and what its tools do on stderr.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use toolcell::agent::{Event, Stop};
use toolcell::{Content, Outcome, Output};
use toolcell_core::text;

use crate::print;
use crate::tool::events;

/// What goes to stdout.
#[derive(Clone, Copy, PartialEq)]
pub enum Showing {
    /// The last reply's text, once it is whole.
    Answer,
    /// All of the model's text, as it comes.
    Stream,
    /// Every event, as JSON Lines.
    Json,
}

pub struct Screen {
    showing: Showing,
    stdout: Mutex<Stdout>,
}

impl Screen {
    pub fn new(showing: Showing) -> Self {
        Self {
            showing,
            stdout: Mutex::default(),
        }
    }

    pub fn show(&self, event: Event) {
        let mut stdout = self.stdout.lock();
        match event {
            event if self.showing == Showing::Json => stdout.attempt(|| print::json_line(&event)),
            Event::Text { text, .. } if self.showing == Showing::Stream => stdout.write(&text),
            Event::Text { .. } => {}
            event => {
                stdout.end_line();
                show_activity(event);
            }
        }
    }

    pub fn answer(&self, answer: &str) {
        if self.showing == Showing::Answer {
            self.stdout.lock().write(answer);
        }
    }

    /// Moves past the `^C` that a terminal echoes.
    pub fn interrupt(&self) {
        let mut stdout = self.stdout.lock();
        if stdout.is_mid_line && io::stdout().is_terminal() {
            stdout.end_line();
        } else if io::stderr().is_terminal() {
            print::stderr("\n");
        }
    }

    /// Prints the last event of a run that was dropped before it could send its own.
    pub fn abandon(&self) {
        if self.showing == Showing::Json {
            self.stdout
                .lock()
                .attempt(|| print::json_line(&json!({"event": "done", "stop": Stop::Cancelled})));
        }
    }

    /// Ends the line, and says whether all that was meant for stdout got there.
    pub fn finish(&self) -> bool {
        let mut stdout = self.stdout.lock();
        stdout.end_line();
        !std::mem::take(&mut stdout.has_failed)
    }
}

#[derive(Default)]
struct Stdout {
    is_mid_line: bool,
    /// Whether a carriage return is held back, since the next piece may make it an ordinary line
    /// break.
    holds_return: bool,
    has_failed: bool,
}

impl Stdout {
    fn attempt(&mut self, write: impl FnOnce() -> ExitCode) {
        self.has_failed = self.has_failed || write() != ExitCode::SUCCESS;
    }

    fn write(&mut self, piece: &str) {
        if piece.is_empty() {
            return;
        }
        self.is_mid_line = !piece.ends_with('\n');
        if !io::stdout().is_terminal() {
            return self.attempt(|| print::data(piece));
        }
        let mut piece = if self.holds_return {
            format!("\r{piece}")
        } else {
            piece.to_owned()
        };
        self.holds_return = piece.ends_with('\r');
        piece.truncate(piece.len() - usize::from(self.holds_return));
        self.attempt(|| print::data(&text::multi_line(&piece)));
    }

    fn end_line(&mut self) {
        if self.is_mid_line {
            self.write("\n");
        }
    }
}

fn show_activity(event: Event) {
    match event {
        Event::ToolStart {
            name, arguments, ..
        } => {
            print::message(
                "tool",
                format_args!(
                    "{} {}",
                    brief(&name, 80),
                    brief(&arguments.to_string(), 200)
                ),
            );
        }
        Event::ToolReport { name, report, .. } => {
            events::show(&name, report, events::Showing::Problems)
        }
        Event::ToolEnd {
            name,
            outcome,
            duration,
            ..
        } => show_end(&brief(&name, 80), &outcome, duration),
        Event::Notice { message, .. } => print::warning(message),
        _ => {}
    }
}

fn show_end(name: &str, outcome: &Outcome, duration: Duration) {
    if let Some(why) = &outcome.not_kept {
        print::warning(format_args!("{name} cannot be undone: {why}"));
    }
    let (label, summary) = match &outcome.result {
        Ok(output) => ("done", summary(output)),
        // The denials are printed below with their fixes, so the message is not repeated here.
        Err(error)
            if outcome
                .denials
                .iter()
                .any(|denial| outcome.error_names(denial)) =>
        {
            ("failed", error.kind.to_string())
        }
        Err(error) => ("failed", brief(&error.to_string(), 300)),
    };
    print::message(label, format_args!("{name} in {duration:.1?}: {summary}"));
    outcome.denials.iter().for_each(print::denial);
}

fn summary(output: &Output) -> String {
    let whole = match output {
        Output::Json(Value::String(plain)) => plain.clone(),
        Output::Json(Value::Null) => String::new(),
        Output::Json(value) => value.to_string(),
        Output::Content(parts) => parts
            .iter()
            .map(part_in_brief)
            .collect::<Vec<_>>()
            .join(" "),
        _ => "[a result that --json gives]".into(),
    };
    match whole.len() {
        0 => "[empty]".into(),
        1..=100 => brief(&whole, 100),
        bytes => format!("{} ({bytes} bytes)", brief(&whole, 100)),
    }
}

fn part_in_brief(part: &Content) -> String {
    match part {
        Content::Text { text } => text.clone(),
        Content::Image { mime_type, .. } => format!("[{mime_type}]"),
        _ => "[another part]".into(),
    }
}

fn brief(theirs: &str, max_bytes: usize) -> String {
    text::one_line(&text::shorten(theirs.trim(), max_bytes)).into_owned()
}
