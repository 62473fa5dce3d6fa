use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{PATIENCE, wait_until};

/// JSON-RPC over a server's stdio, with no MCP library in between.
pub struct McpClient {
    child: Child,
    stdin: Option<ChildStdin>,
    lines: Receiver<String>,
    stderr: Option<JoinHandle<String>>,
    /// Messages that came while another was awaited.
    early: Vec<Value>,
    last_id: u64,
    /// The result of `initialize`.
    pub greeting: Value,
}

/// The text of a tool's result.
#[track_caller]
pub fn text_of(result: &Value) -> &str {
    assert!(
        result["content"][0]["text"].is_string(),
        "no text in {result:#}"
    );
    result["content"][0]["text"].as_str().unwrap()
}

impl McpClient {
    #[track_caller]
    pub fn start(command: Command) -> Self {
        Self::start_with(command, json!({}))
    }

    /// Sends no `initialize`, as a 2026 client does not.
    pub fn connect(mut command: Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (stdout, stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            BufReader::new(stdout)
                .lines()
                .try_for_each(|line| sender.send(line.unwrap()))
        });
        Self {
            stdin: child.stdin.take(),
            child,
            lines,
            stderr: Some(thread::spawn(move || {
                std::io::read_to_string(stderr).unwrap()
            })),
            early: Vec::new(),
            last_id: 0,
            greeting: Value::Null,
        }
    }

    #[track_caller]
    pub fn start_with(command: Command, capabilities: Value) -> Self {
        let mut client = Self::connect(command);
        let hello = json!({
            "protocolVersion": "2025-11-25",
            "capabilities": capabilities,
            "clientInfo": {"name": "tests", "version": "1"},
        });
        client.greeting = client.request("initialize", hello)["result"].take();
        client.notify("notifications/initialized", json!({}));
        client
    }

    pub fn send_line(&mut self, line: impl AsRef<[u8]>) {
        self.stdin
            .as_mut()
            .unwrap()
            .write_all(&[line.as_ref(), b"\n"].concat())
            .unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send_line(json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send_line(
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params})
                .to_string(),
        );
        self.last_id
    }

    /// The next message that is `wanted`. Every line of stdout has to be JSON-RPC, or a batch of it.
    #[track_caller]
    pub fn receive(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        if let Some(index) = self.early.iter().position(&wanted) {
            return self.early.remove(index);
        }
        loop {
            let Ok(line) = self.lines.recv_timeout(PATIENCE) else {
                self.child.kill().unwrap();
                panic!(
                    "the server did not answer: {:.2000}",
                    self.stderr.take().unwrap().join().unwrap()
                );
            };
            let message: Value = serde_json::from_str(&line).unwrap_or_default();
            let first = message.get(0).unwrap_or(&message);
            assert_eq!(first["jsonrpc"], "2.0", "not JSON-RPC: {line:.200}");
            if wanted(&message) {
                return message;
            }
            self.early.push(message);
        }
    }

    /// The whole response, result or error.
    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.receive(|message| message["id"] == id && message["method"].is_null())
    }

    #[track_caller]
    pub fn tools(&mut self) -> Vec<Value> {
        self.request("tools/list", json!({}))["result"]["tools"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub fn start_call(&mut self, tool: &str, arguments: Value) -> u64 {
        self.send("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    #[track_caller]
    pub fn result(&mut self, id: u64) -> Value {
        let mut response =
            self.receive(|message| message["id"] == id && message["method"].is_null());
        assert!(response["result"].is_object(), "{response:#}");
        response["result"].take()
    }

    pub fn cancel(&mut self, id: u64) {
        self.notify("notifications/cancelled", json!({"requestId": id}));
    }

    /// Expects success, and gives the result.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.start_call(tool, arguments);
        let result = self.result(id);
        assert_ne!(result["isError"], true, "{tool}: {result:#}");
        result
    }

    /// Expects a result with `isError`, and gives its text.
    #[track_caller]
    #[must_use = "check the kind and the cause"]
    pub fn call_error(&mut self, tool: &str, arguments: Value) -> String {
        let id = self.start_call(tool, arguments);
        let result = self.result(id);
        assert_eq!(
            result["isError"],
            true,
            "{tool}: {:.2000}",
            result.to_string()
        );
        text_of(&result).into()
    }

    /// Checks that the probe still answers.
    #[track_caller]
    pub fn assert_healthy(&mut self) {
        assert_eq!(text_of(&self.call("ping", json!({}))), "pong");
    }

    /// Closes stdin, expects a clean exit, and gives stderr.
    #[track_caller]
    pub fn close(mut self) -> String {
        self.stdin = None;
        self.exit()
    }

    /// Like [`Self::close`], by a signal and with stdin left open.
    #[track_caller]
    pub fn stop(self, signal: Signal) -> String {
        self.signal(signal);
        self.exit()
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    fn exit(mut self) -> String {
        wait_until("the server exits", || {
            self.child.try_wait().unwrap().is_some()
        });
        let stderr = self.stderr.take().unwrap().join().unwrap();
        assert_eq!(self.child.wait().unwrap().code(), Some(0), "{stderr:.2000}");
        stderr
    }
}

impl Drop for McpClient {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
