//! A model that gives set replies, as Chat Completions on loopback, and ways to run toolcell against it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{PATIENCE, Project, Run, test_tool, wait_until};

pub struct Reply {
    text: String,
    calls: Vec<(&'static str, Value)>,
    end: End,
}

enum End {
    Finish(&'static str),
    Stall,
    Refuse,
}

pub fn says(text: &str) -> Reply {
    Reply { text: text.into(), calls: Vec::new(), end: End::Finish("stop") }
}

pub fn calls(calls: impl Into<Vec<(&'static str, Value)>>) -> Reply {
    Reply { calls: calls.into(), end: End::Finish("tool_calls"), ..says("") }
}

pub fn cut_off(text: &str) -> Reply {
    Reply { end: End::Finish("length"), ..says(text) }
}

/// Sends the text, and then nothing until the client hangs up.
pub fn stalls(text: &str) -> Reply {
    Reply { end: End::Stall, ..says(text) }
}

pub fn refuses() -> Reply {
    Reply { end: End::Refuse, ..says("") }
}

impl Reply {
    pub fn after(self, text: &str) -> Self {
        Self { text: text.into(), ..self }
    }

    /// Text comes one character at a time. Ids repeat from reply to reply, as they do on some servers.
    fn send(self, mut socket: TcpStream) -> io::Result<()> {
        if let End::Refuse = self.end {
            let body = json!({"error": {"message": "not today"}});
            return write!(socket, "HTTP/1.1 400 Bad Request\r\nconnection: close\r\n\r\n{body}");
        }
        write!(socket, "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: text/event-stream\r\n\r\n")?;
        let chunk = |delta: Value, finish: Option<&str>| {
            format!(
                "data: {}\n\n",
                json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})
            )
        };
        let mut body: String = self.text.chars().map(|c| chunk(json!({"content": c}), None)).collect();
        for (index, (name, arguments)) in self.calls.iter().enumerate() {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            let call = json!({"index": index, "id": format!("c{index}"), "function": function});
            body += &chunk(json!({"tool_calls": [call]}), None);
        }
        socket.write_all(body.as_bytes())?;
        match self.end {
            End::Finish(why) => write!(socket, "{}data: [DONE]\n\n", chunk(json!({}), Some(why))),
            _ => io::copy(&mut socket, &mut io::sink()).map(drop),
        }
    }
}

pub struct Script {
    pub url: String,
    requests: Arc<Mutex<Vec<Value>>>,
}

impl Script {
    pub fn start(replies: impl IntoIterator<Item = Reply>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let script =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let (replies, requests) = (Vec::from_iter(replies), script.requests.clone());
        thread::spawn(move || {
            for (reply, socket) in replies.into_iter().zip(listener.incoming().flatten()) {
                socket.set_read_timeout(Some(2 * PATIENCE)).unwrap();
                let body = read_body(&socket);
                requests.lock().unwrap().push(body);
                thread::spawn(move || reply.send(socket));
            }
        });
        script
    }

    pub fn requests(&self) -> Vec<Value> {
        self.requests.lock().unwrap().clone()
    }

    fn history(&self) -> Vec<Value> {
        self.requests().last().expect("a request")["messages"].as_array().unwrap().clone()
    }

    /// What `role` says in the last request's history.
    pub fn said(&self, role: &str) -> Vec<String> {
        let history = self.history().into_iter().filter(|message| message["role"] == role);
        let texts = history.filter_map(|message| message["content"].as_str().map(String::from));
        texts.flat_map(|text| text.split("\n\n").map(String::from).collect::<Vec<_>>()).collect()
    }

    /// The tools' results in that history, where each call must have exactly one.
    #[track_caller]
    pub fn results(&self) -> Vec<String> {
        let history = self.history();
        let calls = history.iter().filter_map(|message| message["tool_calls"].as_array()).flatten();
        let results = history.iter().filter(|message| message["role"] == "tool");
        assert_eq!(
            calls.map(|call| &call["id"]).collect::<Vec<_>>(),
            results.clone().map(|result| &result["tool_call_id"]).collect::<Vec<_>>()
        );
        results.map(|result| result["content"].as_str().unwrap().into()).collect()
    }

    pub fn arguments<'a>(&'a self, command: &'a str, rest: &[&'a str]) -> Vec<&'a str> {
        [&[command, "--model", "openai-chat/scripted", "--base-url", &self.url], rest].concat()
    }

    pub fn run(&self, project: &Project, arguments: &[&str]) -> Run {
        project.run(&self.arguments("agent:run", arguments))
    }

    pub fn spawn(&self, project: &Project, arguments: &[&str]) -> Child {
        let mut command = project.command(&self.arguments("agent:run", arguments));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// Each step is text to wait for, and the keys to press then. Stdout is all that was shown.
    pub fn on_terminal(
        &self,
        project: &Project,
        command: &str,
        rest: &[&str],
        steps: &[(&str, &str)],
    ) -> Run {
        let dialogue = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/agent/dialogue.py");
        let mut python = project.program(&test_tool("venv/bin/python"));
        python.env("TERM", "xterm").args([dialogue, &json!(steps).to_string(), Project::BINARY]);
        project.finish(python.args(self.arguments(command, rest)))
    }
}

fn read_body(socket: &TcpStream) -> Value {
    let mut reader = BufReader::new(socket);
    let head: Vec<_> =
        (&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    serde_json::from_reader(reader.take(length.parse().unwrap())).unwrap()
}

/// Signals a run that prints little, and waits for its end.
pub fn signal(mut child: Child, signal: Signal) -> Run {
    kill_process(Pid::from_child(&child), signal).unwrap();
    wait_until("toolcell ends", || child.try_wait().unwrap().is_some());
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

pub fn events(run: &Run) -> Vec<Value> {
    run.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
