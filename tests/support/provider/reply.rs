use std::io::{self, Write};

use serde_json::Value;

use super::{Wire, render};
use crate::support::Stream;

/// One scripted answer.
#[derive(Clone, Default)]
pub struct Reply {
    pub(super) reasoning: Option<String>,
    pub(super) text: String,
    pub(super) calls: Vec<(String, Value)>,
    pub(super) is_truncated: bool,
    pub(super) is_piecemeal: bool,
    events: Option<Vec<Value>>,
    whole: Option<(u16, String)>,
    headers: Vec<(&'static str, String)>,
    ending: Ending,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Ending {
    #[default]
    Proper,
    /// HTTP ends as it should, but the events that end the reply never come.
    Early,
    HungUp,
    Stalled,
}

impl Reply {
    /// An answer, in whichever format the server speaks.
    pub fn text(text: &str) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    /// A native call, in whichever format the server speaks.
    pub fn call(name: &str, arguments: Value) -> Self {
        Self::default().and_call(name, arguments)
    }

    /// Exactly these events.
    pub fn events(events: impl IntoIterator<Item = Value>) -> Self {
        Self {
            events: Some(events.into_iter().collect()),
            ..Self::default()
        }
    }

    /// An answer in one piece, which is JSON unless a header says otherwise.
    pub fn status(status: u16, body: impl ToString) -> Self {
        Self {
            whole: Some((status, body.to_string())),
            ..Self::default()
        }
    }

    pub fn and_call(mut self, name: &str, arguments: Value) -> Self {
        self.calls.push((name.into(), arguments));
        self
    }

    /// The text that comes before its calls.
    pub fn after(self, text: &str) -> Self {
        Self {
            text: text.into(),
            ..self
        }
    }

    /// On Chat Completions, text comes one character at a time and the ids of calls repeat from reply to
    /// reply, as they do on some local servers.
    pub fn piecemeal(self) -> Self {
        Self {
            is_piecemeal: true,
            ..self
        }
    }

    pub fn reasoning(self, reasoning: &str) -> Self {
        Self {
            reasoning: Some(reasoning.into()),
            ..self
        }
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// It says that it ran out of tokens.
    pub fn truncated(self) -> Self {
        Self {
            is_truncated: true,
            ..self
        }
    }

    pub fn ended_early(self) -> Self {
        Self {
            ending: Ending::Early,
            ..self
        }
    }

    pub fn hung_up(self) -> Self {
        Self {
            ending: Ending::HungUp,
            ..self
        }
    }

    pub fn stalled(self) -> Self {
        Self {
            ending: Ending::Stalled,
            ..self
        }
    }

    pub(super) fn send(
        self,
        wire: Wire,
        request: &Value,
        socket: &mut dyn Stream,
    ) -> io::Result<()> {
        let (status, kind, body) = match &self.whole {
            Some((status, body)) => (*status, "application/json", body.clone()),
            None => (
                200,
                "text/event-stream; charset=utf-8",
                self.stream(wire, request),
            ),
        };
        let mut answer = Vec::new();
        write!(
            answer,
            "HTTP/1.1 {status} \r\nconnection: close\r\ntransfer-encoding: chunked\r\n"
        )?;
        if self.headers.iter().all(|(name, _)| *name != "content-type") {
            write!(answer, "content-type: {kind}\r\n")?;
        }
        self.headers
            .iter()
            .try_for_each(|(name, value)| write!(answer, "{name}: {value}\r\n"))?;
        write!(answer, "\r\n")?;
        // A client reads each chunk apart, so these split every character, line end and field name.
        let size = if self.whole.is_some() || body.len() > 1 << 16 {
            1 << 16
        } else {
            1
        };
        for chunk in body.as_bytes().chunks(size) {
            answer.extend([format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
        }
        socket.write_all(&answer)?;
        match self.ending {
            Ending::Proper | Ending::Early => socket.write_all(b"0\r\n\r\n"),
            Ending::HungUp => Ok(()),
            Ending::Stalled => io::copy(socket, &mut io::sink()).map(drop),
        }
    }

    fn stream(&self, wire: Wire, request: &Value) -> String {
        let is_proper = self.ending == Ending::Proper;
        let events = self.events.clone().unwrap_or_else(|| {
            let (content, end) = render::events(self, wire, request);
            content
                .into_iter()
                .chain(end.into_iter().filter(|_| is_proper))
                .collect()
        });
        let mut stream = String::from("\u{feff}: a comment\r\n\r\n");
        for (number, event) in events.iter().enumerate() {
            let (space, end) = if number % 2 == 0 {
                (" ", "\r\n")
            } else {
                ("", "\n")
            };
            stream.extend(
                event["type"]
                    .as_str()
                    .map(|kind| format!("event:{space}{kind}{end}")),
            );
            stream += &format!("data:{space}{event}{end}{end}");
        }
        stream
            + if wire == Wire::Chat && is_proper {
                "data: [DONE]\n\n"
            } else {
                ""
            }
    }
}
