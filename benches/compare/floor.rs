//! Bare wasmtime behind toolcell's API, with the duties that no call may skip, each done in the most direct way.
//!
//! It has no policy, rule across calls, history, limit on memory or queue. So a host that keeps toolcell's promises cannot be faster.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use jsonschema::Validator;
use parking_lot::Mutex;
use serde_json::{Value, json};
use toolcell::{AuditRecord, Call, Error, Outcome, Output, Tool, ToolError, Toolbox};
use wasmtime::component::Val;

use crate::Result;
use crate::baselines::{Echo, bare};
use crate::project::{Project, fixture};

pub struct Floor {
    echo: Echo,
    configuration: PathBuf,
    input: Validator,
    output: Validator,
    /// The record of the latest call, and the log. The fields that never change are filled in only once.
    log: Mutex<(AuditRecord, BufWriter<File>)>,
    began: Instant,
}

impl Floor {
    pub fn new(project: &Project, plugin: &str) -> Result<Self> {
        let schema = json!({
            "type": "object",
            "properties": {"text": {"type": "string"}},
            "required": ["text"],
            "additionalProperties": false,
        });
        let mut record = AuditRecord::default();
        record.run = "0".repeat(16);
        record.plugin = Some(plugin.into());
        record.digest = Some(format!("sha256:{}", "0".repeat(64)));
        let log = File::create(project.root.join("audit.jsonl"))?;
        Ok(Self {
            // Without these checks in its code, a timeout could not stop a guest.
            echo: Echo::new(bare().epoch_interruption(true), &fixture(plugin)?)?,
            configuration: project.root.join("toolcell.toml"),
            input: jsonschema::validator_for(&schema)?,
            output: jsonschema::validator_for(&json!({"type": "string"}))?,
            log: Mutex::new((record, BufWriter::with_capacity(256 << 10, log))),
            began: Instant::now(),
        })
    }

    async fn run(&self, mut arguments: Value) -> wasmtime::Result<Value> {
        std::fs::metadata(&self.configuration)?;
        wasmtime::ensure!(self.input.is_valid(&arguments), "invalid arguments");
        let Value::String(text) = arguments["text"].take() else {
            wasmtime::bail!("the argument is no string");
        };
        let echoing = self.echo.echo_untyped(Val::String(text));
        let Val::String(echoed) = tokio::time::timeout(Duration::from_secs(30), echoing).await??
        else {
            wasmtime::bail!("the result is no string");
        };
        let echoed = Value::from(echoed);
        wasmtime::ensure!(self.output.is_valid(&echoed), "invalid result");
        Ok(echoed)
    }

    fn record(&self, tool: String, outcome: &mut Outcome) -> std::io::Result<()> {
        let (record, log) = &mut *self.log.lock();
        record.id.clone_from(&outcome.id);
        outcome.run.clone_from(&record.run);
        record.time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        record.tool = tool;
        record.ok = outcome.result.is_ok();
        record.duration_ms = outcome.duration.as_micros() as f64 / 1000.0;
        serde_json::to_writer(&mut *log, record)?;
        log.write_all(b"\n")
    }
}

#[async_trait::async_trait]
impl Toolbox for Floor {
    async fn list(&self) -> std::result::Result<Arc<[Tool]>, Error> {
        Ok(Arc::new([]))
    }

    async fn call(&self, call: Call) -> Outcome {
        let started = Instant::now();
        let result = self.run(call.arguments).await;
        let mut outcome = Outcome::new(result.map(Output::Json).map_err(ToolError::failed));
        outcome.id = format!("{:016x}", (started - self.began).as_nanos());
        outcome.duration = started.elapsed();
        if let Err(error) = self.record(call.tool, &mut outcome) {
            outcome.result = Err(ToolError::failed(error));
        }
        outcome
    }
}
