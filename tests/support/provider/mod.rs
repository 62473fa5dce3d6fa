//! A model provider on loopback. It streams scripted replies, and refuses what the real one would.

mod history_rules;
mod render;
mod reply;
mod schema_rules;

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::thread;

pub use render::signature;
pub use reply::Reply;
use serde_json::{Value, json};

use super::PATIENCE;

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
    address: SocketAddr,
    script: Arc<Script>,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub target: String,
    pub headers: HashMap<String, String>,
    pub body: Value,
}

struct Script {
    wire: Wire,
    replies: Mutex<VecDeque<Reply>>,
    requests: Mutex<Vec<Request>>,
    stopping: AtomicBool,
}

impl Provider {
    /// Each request that it accepts gets the next reply.
    pub fn start(wire: Wire, replies: impl IntoIterator<Item = Reply>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let replies = Mutex::new(replies.into_iter().collect());
        let script = Arc::new(Script { wire, replies, requests: Mutex::default(), stopping: false.into() });
        let provider = Self { wire, address: listener.local_addr().unwrap(), script: script.clone() };
        thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| !script.stopping.load(SeqCst)) {
                let script = script.clone();
                // A client may hang up early.
                thread::spawn(move || script.serve(&socket).ok());
            }
        });
        provider
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.script.requests.lock().unwrap().clone()
    }

    /// The history in the latest request.
    pub fn history(&self) -> Value {
        self.requests().last().expect("a request").body[self.wire.history()].clone()
    }

    /// Sends a request with no client in between, and gives the whole answer.
    pub fn post(&self, body: &Value) -> String {
        let (mut socket, body) = (TcpStream::connect(self.address).unwrap(), body.to_string());
        write!(socket, "POST / HTTP/1.1\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
        let mut answer = Vec::new();
        socket.read_to_end(&mut answer).unwrap();
        String::from_utf8_lossy(&answer).into_owned()
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        self.script.stopping.store(true, SeqCst);
        // Wakes the thread that waits in `accept`.
        let _ = TcpStream::connect(self.address);
    }
}

impl Script {
    fn serve(&self, socket: &TcpStream) -> io::Result<()> {
        socket.set_read_timeout(Some(PATIENCE))?;
        let request = Request::read(&mut BufReader::new(socket))?;
        let body = request.body.clone();
        self.requests.lock().unwrap().push(request);
        let reply = schema_rules::check(self.wire, &body)
            .and_then(|()| history_rules::check(self.wire, &body))
            .and_then(|()| self.replies.lock().unwrap().pop_front().ok_or("the script is over".into()))
            .unwrap_or_else(|reason| Reply::status(400, json!({"error": {"message": reason}})));
        reply.send(self.wire, &body, socket)
    }
}

impl Request {
    fn read(stream: &mut impl BufRead) -> io::Result<Self> {
        let head: Vec<_> = stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let target =
            head.first().and_then(|line| line.split(' ').nth(1)).ok_or(io::ErrorKind::InvalidData)?;
        let headers: HashMap<_, _> = (head.iter().filter_map(|line| line.split_once(": ")))
            .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
            .collect();
        let body = serde_json::from_reader(stream.take(headers["content-length"].parse().unwrap()))?;
        Ok(Self { target: target.into(), headers, body })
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
    (1..=longest).contains(&word.len()) && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}
