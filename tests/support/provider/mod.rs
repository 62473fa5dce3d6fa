//! A model provider on loopback. It streams scripted replies, and refuses what the real one would.

mod history_rules;
mod render;
mod reply;
mod schema_rules;

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Mutex;

pub use render::signature;
pub use reply::Reply;
use serde_json::{Value, json};

use super::Server;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wire {
    Anthropic,
    Chat,
    Responses,
    Gemini,
}

impl Wire {
    pub const ALL: [Self; 4] = [Self::Anthropic, Self::Chat, Self::Responses, Self::Gemini];

    /// What comes before the slash in `--model`.
    pub fn provider(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::Chat => "openai-chat",
            Self::Responses => "openai",
            Self::Gemini => "gemini",
        }
    }

    /// The member of a request that holds its history.
    pub fn history(self) -> &'static str {
        match self {
            Self::Anthropic | Self::Chat => "messages",
            Self::Responses => "input",
            Self::Gemini => "contents",
        }
    }
}

pub struct Provider {
    pub wire: Wire,
    pub server: Server,
}

impl Provider {
    /// Each request that it accepts gets the next reply.
    pub fn start(wire: Wire, replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies = Mutex::new(VecDeque::from_iter(replies));
        let server = Server::answering(move |request, stream| {
            let body = serde_json::from_str(&request.body)?;
            let reply = schema_rules::check(wire, &body)
                .and_then(|()| history_rules::check(wire, &body))
                .and_then(|()| {
                    replies
                        .lock()
                        .unwrap()
                        .pop_front()
                        .ok_or("the script is over".into())
                })
                .unwrap_or_else(|reason| Reply::status(400, json!({"error": {"message": reason}})));
            reply.send(wire, &body, stream)
        });
        Self { wire, server }
    }

    pub fn url(&self) -> String {
        self.server.url("")
    }

    /// The body of each request so far.
    pub fn requests(&self) -> Vec<Value> {
        self.server
            .requests()
            .iter()
            .map(|request| serde_json::from_str(&request.body).unwrap())
            .collect()
    }

    /// The history in the latest request.
    pub fn history(&self) -> Value {
        self.requests().last().expect("a request")[self.wire.history()].clone()
    }

    /// Sends a request with no client in between, and gives the whole answer.
    pub fn post(&self, body: &Value) -> String {
        let (mut socket, body) = (
            TcpStream::connect(self.server.address()).unwrap(),
            body.to_string(),
        );
        write!(
            socket,
            "POST / HTTP/1.1\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        let mut answer = Vec::new();
        socket.read_to_end(&mut answer).unwrap();
        String::from_utf8_lossy(&answer).into_owned()
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

fn is_plain(word: &str, longest: usize) -> bool {
    (1..=longest).contains(&word.len())
        && word
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}
