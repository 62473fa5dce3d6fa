//! A running `mcp:serve --http`, single requests to it, and a 2026 client that keeps its connection.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{PATIENCE, Project, wait_until};

pub struct HttpServer {
    child: Child,
    output: TempDir,
    pub address: String,
}

impl HttpServer {
    pub fn serve(project: &Project) -> Self {
        Self::serve_with(project, &[])
    }

    pub fn serve_with(project: &Project, flags: &[&str]) -> Self {
        Self::start(project.command(&[&["mcp:serve", "--http", "127.0.0.1:0"], flags].concat()))
    }

    pub fn start(mut command: Command) -> Self {
        let output = TempDir::new().unwrap();
        let file = |name| File::create(output.path().join(name)).unwrap();
        let child = command
            .stdout(file("stdout"))
            .stderr(file("stderr"))
            .spawn()
            .unwrap();
        let mut server = Self {
            child,
            output,
            address: String::new(),
        };
        wait_until("the server listens", || {
            let (ended, log) = (server.child.try_wait().unwrap(), server.printed("stderr"));
            assert!(ended.is_none(), "{log}");
            let address = log
                .split_once("listening on http://")
                .and_then(|(_, rest)| rest.split_once("/mcp"));
            address
                .map(|(address, _)| server.address = address.into())
                .is_some()
        });
        server
    }

    /// `stream` is `stdout` or `stderr`.
    pub fn printed(&self, stream: &str) -> String {
        fs::read_to_string(self.output.path().join(stream)).unwrap()
    }

    #[track_caller]
    pub fn await_logged(&self, text: &str) {
        wait_until(text, || self.printed("stderr").contains(text));
    }

    /// Sends any request on a connection of its own, and gives the status and the whole response.
    pub fn send(&self, line: &str, headers: &str, body: &str) -> (u16, String) {
        let reply = io::read_to_string(self.open(line, headers, body)).unwrap();
        (reply[9..12].parse().unwrap(), reply)
    }

    /// Sends any request, and gives the connection on which its response will come.
    pub fn open(&self, line: &str, headers: &str, body: &str) -> TcpStream {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let unless_given = |name: &str, value: String| {
            if headers.contains(name) {
                String::new()
            } else {
                format!("{name} {value}\r\n")
            }
        };
        let usual = unless_given("host:", self.address.clone())
            + &unless_given("content-length:", body.len().to_string())
            + &unless_given("accept:", "application/json, text/event-stream".into());
        let types = "content-type: application/json";
        socket
            .write_all(
                format!("{line} HTTP/1.0\r\n{usual}{headers}{types}\r\n\r\n{body}").as_bytes(),
            )
            .unwrap();
        socket
    }

    /// Sends a JSON-RPC request as a 2025 client does.
    pub fn post(&self, headers: &str, method: &str, params: Value) -> (u16, String) {
        let body =
            json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string();
        self.send(
            "POST /mcp",
            &format!("{headers}mcp-protocol-version: 2025-11-25\r\n"),
            &body,
        )
    }

    /// The result of such a request, from the client whose token is `token-of-client-CLIENT`.
    pub fn request(&self, client: &str, method: &str, params: Value) -> Value {
        let (status, reply) = self.post(
            &format!("authorization: Bearer token-of-client-{client}\r\n"),
            method,
            params,
        );
        assert_eq!(status, 200, "{reply}");
        let last = reply
            .trim_end()
            .lines()
            .last()
            .unwrap()
            .trim_start_matches("data: ");
        serde_json::from_str::<Value>(last).unwrap()["result"].take()
    }

    pub fn call(&self, client: &str, tool: &str, arguments: Value) -> Value {
        self.request(
            client,
            "tools/call",
            json!({"name": tool, "arguments": arguments}),
        )
    }

    pub fn client(&self, token: &str) -> Client {
        Client::new(&self.address, token)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> String {
        self.client("")
            .exchange(&format!("GET {path}"), "", "")
            .unwrap()
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn exit_status(&mut self) -> Option<i32> {
        wait_until("the server exits", || {
            self.child.try_wait().unwrap().is_some()
        });
        self.child.wait().unwrap().code()
    }
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The parameters of a `tools/call`.
pub fn call_of(tool: &str, arguments: Value, idempotency_key: Option<Value>) -> Value {
    let mut meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "tests", "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
    });
    if let Some(key) = idempotency_key {
        meta["toolcell/idempotency-key"] = key;
    }
    json!({"name": tool, "arguments": arguments, "_meta": meta})
}

/// The `total` in a result of the contract fixture.
#[track_caller]
pub fn total(result: &Value) -> u64 {
    assert!(result["structuredContent"]["total"].is_u64(), "{result:#}");
    result["structuredContent"]["total"].as_u64().unwrap()
}

pub struct Client {
    address: String,
    token: String,
    connection: Option<BufReader<TcpStream>>,
}

impl Client {
    pub fn new(address: &str, token: &str) -> Self {
        Self {
            address: address.into(),
            token: token.into(),
            connection: None,
        }
    }

    /// The body of a 200. Any other answer is an error, and closes the connection.
    fn exchange(&mut self, line: &str, headers: &str, body: &str) -> io::Result<String> {
        let mut connection = match self.connection.take() {
            Some(open) => open,
            None => BufReader::new(TcpStream::connect(&self.address)?),
        };
        connection.get_ref().set_read_timeout(Some(PATIENCE))?;
        let (host, length) = (&self.address, body.len());
        let request = format!(
            "{line} HTTP/1.1\r\nhost: {host}\r\ncontent-length: {length}\r\n{headers}\r\n{body}"
        );
        connection.get_mut().write_all(request.as_bytes())?;
        let head: Vec<_> = (connection.by_ref().lines())
            .take_while(|line| !line.as_ref().is_ok_and(String::is_empty))
            .collect::<io::Result<_>>()?;
        let length = head.iter().find_map(|line| {
            line.to_ascii_lowercase()
                .strip_prefix("content-length: ")?
                .parse()
                .ok()
        });
        let mut body =
            vec![0; length.ok_or_else(|| io::Error::other(format!("no length in {head:?}")))?];
        connection.read_exact(&mut body)?;
        let body = String::from_utf8(body).unwrap();
        if !head[0].starts_with("HTTP/1.1 200") {
            return Err(io::Error::other(format!("{}: {body}", head[0])));
        }
        self.connection = Some(connection);
        Ok(body)
    }

    pub fn try_send(&mut self, call: &Value) -> io::Result<Value> {
        let headers = format!(
            "authorization: Bearer {}\r\ncontent-type: application/json\r\n\
             accept: application/json, text/event-stream\r\nmcp-protocol-version: 2026-07-28\r\n\
             mcp-method: tools/call\r\nmcp-name: {}\r\n",
            self.token,
            call["name"].as_str().unwrap()
        );
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call});
        let mut response: Value =
            serde_json::from_str(&self.exchange("POST /mcp", &headers, &request.to_string())?)?;
        assert!(response["result"].is_object(), "{response:#}");
        Ok(response["result"].take())
    }

    #[track_caller]
    pub fn send(&mut self, call: &Value) -> Value {
        self.try_send(call).unwrap()
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.send(&call_of(tool, arguments, None))
    }
}
