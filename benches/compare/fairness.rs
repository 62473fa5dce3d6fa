//! One client of the HTTP server, while another keeps it busy.

use std::io::read_to_string;
use std::net::TcpStream;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::Target::AtMost;
use crate::http::Server;
use crate::project::{Project, fixture};
use crate::summary::Summary;
use crate::{ROUND, Result, Round, Workload};

const SPINNERS: usize = 8;
const BUSY: &str = "the-token-of-the-busy-client";
const CALM: &str = "the-token-of-the-calm-client";
const NEEDLE: &str = "the needle 4711";

pub const WORKLOADS: &[Workload] = &[Workload {
    name: "search_files in 6 MB over HTTP while another client spins in 8 calls",
    contenders: ["beside them", "alone"],
    figures: &[("ms", AtMost(3.0))],
    start,
}];

impl Server {
    /// Starts a call, which is cancelled if its socket is dropped.
    fn call(&self, token: &str, tool: &str, arguments: &Value) -> Result<TcpStream> {
        let params = json!({"name": tool, "arguments": arguments});
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
            .to_string();
        self.send(&format!(
            "POST /mcp HTTP/1.0\r\nhost: localhost\r\nauthorization: Bearer {token}\r\n\
             content-type: application/json\r\naccept: application/json, text/event-stream\r\n\
             content-length: {}\r\n\r\n{body}",
            body.len()
        ))
    }

    fn await_running(&self, count: usize) -> Result<()> {
        let wanted = format!("toolcell_calls_running {count}\n");
        for _ in 0..1000 {
            if read_to_string(self.send("GET /metrics HTTP/1.0\r\n\r\n")?)?.contains(&wanted) {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Err(format!("the server does not have {count} calls running").into())
    }

    /// The median milliseconds of a round of searches, beside so many of another client's calls.
    fn searches(&self, spinners: usize) -> Result<Vec<f64>> {
        let spin = |_| self.call(BUSY, "spin", &json!({}));
        let _spinning = (0..spinners).map(spin).collect::<Result<Vec<_>>>()?;
        self.await_running(spinners)?;
        let arguments = json!({"path": "large.txt", "pattern": "needle [0-9]+"});
        let (start, mut times) = (Instant::now(), Vec::new());
        while start.elapsed() < ROUND {
            let sent = Instant::now();
            let reply = read_to_string(self.call(CALM, "search_files", &arguments)?)?;
            times.push(sent.elapsed().as_secs_f64() * 1e3);
            if !reply.contains(NEEDLE) {
                return Err(format!("wrong reply: {reply:.500}").into());
            }
        }
        self.await_running(spinners)?;
        Ok(vec![Summary::of(times).median])
    }
}

fn start(scratch: &Path) -> Result<[Round; 2]> {
    let project = Project::new(scratch, "team")?;
    let text = "one of many lines that do not match it\n".repeat(154_000) + NEEDLE;
    project.write("large.txt", text.as_bytes())?;
    let tables = format!(
        "read = ['large.txt']\n[plugins.probe]\nsource = {:?}\nonly = ['spin']\n\
         [clients.busy]\ntoken-env = 'BUSY'\n[clients.calm]\ntoken-env = 'CALM'",
        fixture("probe")?
    );
    project.configure_one("builtin:files", &tables)?;
    let server = Rc::new(Server::start(
        project.server().envs([("BUSY", BUSY), ("CALM", CALM)]),
    )?);
    Ok([SPINNERS, 0].map(|spinners| {
        let server = server.clone();
        Box::new(move || server.searches(spinners)) as Round
    }))
}
