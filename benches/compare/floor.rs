//! Bare wasmtime with the duties that no call may skip, each done in the most direct way.
//!
//! It has no policy, limit on memory, queue or receipt, and it knows the tool's types in advance. So a real host cannot be faster.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use jsonschema::Validator;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::Result;
use crate::baselines::{Echo, bare};
use crate::project::{Project, fixture};

pub struct Floor {
    echo: Echo,
    configuration: PathBuf,
    schema: Validator,
    log: Mutex<BufWriter<File>>,
}

impl Floor {
    pub fn new(project: &Project, plugin: &str) -> Result<Self> {
        let schema = json!({
            "type": "object",
            "properties": {"text": {"type": "string"}},
            "required": ["text"],
            "additionalProperties": false,
        });
        let log = File::create(project.root.join("audit.jsonl"))?;
        Ok(Self {
            // Without these checks in its code, a timeout could not stop a guest.
            echo: Echo::new(bare().epoch_interruption(true), &fixture(plugin)?)?,
            configuration: project.root.join("toolcell.toml"),
            schema: jsonschema::validator_for(&schema)?,
            log: Mutex::new(BufWriter::with_capacity(64 << 10, log)),
        })
    }

    pub async fn call(&self, arguments: Value) -> Result<String> {
        let started = Instant::now();
        std::fs::metadata(&self.configuration)?;
        let text = arguments["text"].as_str();
        let text = text.filter(|_| self.schema.is_valid(&arguments));
        let echoing = self.echo.echo(text.ok_or("invalid arguments")?);
        let echoed = tokio::time::timeout(Duration::from_secs(30), echoing).await??;
        writeln!(
            self.log.lock(),
            r#"{{"time":"{}","tool":"echo","ok":true,"duration_us":{}}}"#,
            humantime::format_rfc3339_millis(SystemTime::now()),
            started.elapsed().as_micros(),
        )?;
        Ok(echoed)
    }
}
