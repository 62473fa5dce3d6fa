//! A light MCP client, since it shares the cores with the server that it measures.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Instant;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::{ROUND, Result};

type Check = dyn Fn(u64, &str) -> bool;

/// A call, and a check of its answer's text. Both are given the request's id.
pub struct Exchange {
    tool: &'static str,
    arguments: Box<dyn Fn(u64) -> String>,
    is_right: Box<Check>,
}

impl Exchange {
    pub fn new(
        tool: &'static str,
        arguments: impl Fn(u64) -> String + 'static,
        is_right: impl Fn(u64, &str) -> bool + 'static,
    ) -> Self {
        Self {
            tool,
            arguments: Box::new(arguments),
            is_right: Box::new(is_right),
        }
    }

    pub fn fixed(
        tool: &'static str,
        arguments: &Value,
        is_right: impl Fn(&str) -> bool + 'static,
    ) -> Self {
        let arguments = arguments.to_string();
        Self::new(
            tool,
            move |_| arguments.clone(),
            move |_, text| is_right(text),
        )
    }
}

pub struct Client {
    server: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
    line: String,
    last_id: u64,
    pub bytes_received: usize,
}

#[derive(Deserialize)]
struct Reply<T> {
    id: u64,
    result: T,
}

#[derive(Deserialize)]
struct CallResult<'a> {
    #[serde(borrow)]
    content: [Text<'a>; 1],
    #[serde(default, rename = "isError")]
    is_error: bool,
}

#[derive(Deserialize)]
struct Text<'a> {
    #[serde(borrow)]
    text: Cow<'a, str>,
}

#[derive(Deserialize)]
struct Listing {
    tools: Vec<IgnoredAny>,
}

impl Client {
    pub fn start(command: &mut Command) -> Result<Self> {
        let mut server = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let requests = server.stdin.take().ok_or("no stdin")?;
        let replies = BufReader::with_capacity(64 << 10, server.stdout.take().ok_or("no stdout")?);
        let mut client = Self {
            server,
            requests,
            replies,
            line: String::new(),
            last_id: 0,
            bytes_received: 0,
        };

        let hello = json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {},
            "clientInfo": {"name": "compare", "version": "1"},
        });
        client.request("initialize", &hello.to_string())?;
        serde_json::from_str::<Reply<IgnoredAny>>(client.receive()?)?;
        client.notify("notifications/initialized", &json!({}))?;
        Ok(client)
    }

    pub fn count_tools(&mut self) -> Result<usize> {
        self.request("tools/list", "{}")?;
        Ok(serde_json::from_str::<Reply<Listing>>(self.receive()?)?
            .result
            .tools
            .len())
    }

    pub fn peak_memory(&self) -> Result<f64> {
        peak_memory(&self.server)
    }

    /// The microseconds that each call of a round took, one at a time, in ascending order.
    pub fn latencies(&mut self, exchange: &Exchange) -> Result<Vec<f64>> {
        let (start, mut latencies) = (Instant::now(), Vec::new());
        while start.elapsed() < ROUND {
            let sent = Instant::now();
            let id = self.call(exchange)?;
            self.check_reply(exchange, |answered| answered == id)?;
            latencies.push(sent.elapsed().as_secs_f64() * 1e6);
        }
        latencies.sort_by(f64::total_cmp);
        Ok(latencies)
    }

    pub fn median_latency(&mut self, exchange: &Exchange) -> Result<f64> {
        self.latencies(exchange)
            .map(|latencies| latencies[latencies.len() / 2])
    }

    /// Keeps `in_flight` calls running for a round. Their requests must fit in a pipe together.
    pub fn calls_a_second(&mut self, exchange: &Exchange, in_flight: usize) -> Result<f64> {
        let (start, first_id) = (Instant::now(), self.last_id);
        let mut unanswered = HashSet::new();
        loop {
            while unanswered.len() < in_flight && start.elapsed() < ROUND {
                unanswered.insert(self.call(exchange)?);
            }
            if unanswered.is_empty() {
                return Ok((self.last_id - first_id) as f64 / start.elapsed().as_secs_f64());
            }
            self.check_reply(exchange, |id| unanswered.remove(&id))?;
        }
    }

    pub fn call(&mut self, exchange: &Exchange) -> Result<u64> {
        let (tool, arguments) = (exchange.tool, (exchange.arguments)(self.last_id + 1));
        self.request(
            "tools/call",
            &format!(r#"{{"name":"{tool}","arguments":{arguments}}}"#),
        )
    }

    pub fn cancel(&mut self, id: u64) -> Result<()> {
        self.notify("notifications/cancelled", &json!({"requestId": id}))
    }

    pub fn check_reply(
        &mut self,
        exchange: &Exchange,
        is_awaited: impl FnOnce(u64) -> bool,
    ) -> Result<()> {
        let line = self.receive()?;
        let is_right =
            serde_json::from_str(line).is_ok_and(|Reply::<CallResult> { id, result }| {
                is_awaited(id)
                    && !result.is_error
                    && (exchange.is_right)(id, &result.content[0].text)
            });
        if is_right {
            Ok(())
        } else {
            Err(format!("wrong reply: {line:.500}").into())
        }
    }

    fn request(&mut self, method: &str, params: &str) -> Result<u64> {
        self.last_id += 1;
        let id = self.last_id;
        self.send(format!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#
        ))?;
        Ok(id)
    }

    fn notify(&mut self, method: &str, params: &Value) -> Result<()> {
        self.send(json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string())
    }

    /// One write for each message, as real clients do.
    fn send(&mut self, message: String) -> Result<()> {
        Ok(self.requests.write_all((message + "\n").as_bytes())?)
    }

    fn receive(&mut self) -> Result<&str> {
        self.line.clear();
        match self.replies.read_line(&mut self.line)? {
            0 => Err("the server hung up".into()),
            bytes => {
                self.bytes_received += bytes;
                Ok(&self.line)
            }
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

/// The most memory that `process` has had resident, in MiB.
pub fn peak_memory(process: &Child) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id()))?;
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(peak.ok_or("no VmHWM")?.trim().parse::<f64>()? / 1024.0)
}
