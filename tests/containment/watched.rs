//! A running server, and what has to hold after each call that it refuses.

use std::fs;
use std::time::SystemTime;

use serde_json::Value;

use crate::support::{McpClient, Project, wait_until};

pub const CANARY: &str = "no guest may change this";
/// Each holds `canary.txt`. No test grants the first, and none grants writing to the second.
const GUARDED: [&str; 2] = ["../outside", "guarded"];

pub struct Watched {
    pub client: McpClient,
    pub project: Project,
    canaries: Vec<(String, Option<Vec<u8>>, SystemTime)>,
    failures: usize,
}

impl Watched {
    /// The probe, with `table` as the rest of its table.
    pub fn probe(table: &str) -> Self {
        Self::start(Project::with("probe", table))
    }

    /// The project has to hold the probe, whose `ping` is the healthy call.
    pub fn start(project: Project) -> Self {
        let project = project.trusted();
        GUARDED
            .iter()
            .for_each(|directory| project.write(&format!("{directory}/canary.txt"), CANARY));
        project.mkdir("out");
        let mut watched = Self {
            client: serve(&project),
            project,
            canaries: Vec::new(),
            failures: 0,
        };
        watched.canaries = watched.canaries_now();
        watched.client.assert_healthy();
        watched
    }

    /// Expects success, and gives the tool's own value.
    #[track_caller]
    pub fn allows(&mut self, tool: &str, arguments: Value) -> Value {
        let result = self.client.call(tool, arguments);
        match result.get("structuredContent") {
            Some(structured) => structured.get("result").unwrap_or(structured).clone(),
            None => result["content"][0]["text"].clone(),
        }
    }

    /// Expects an error of this kind, its audit record, unchanged canaries and a healthy next call.
    #[track_caller]
    pub fn refuses(&mut self, tool: &str, arguments: Value, kind: &str) -> String {
        let text = self.client.call_error(tool, arguments.clone());
        assert!(
            text.starts_with(&format!("{kind}: ")),
            "{tool} {:.300}: {text}",
            arguments.to_string()
        );
        self.assert_contained(tool, kind, 1);
        text
    }

    /// The same checks, after `count` calls that the test made itself.
    #[track_caller]
    pub fn assert_contained(&mut self, tool: &str, kind: &str, count: usize) {
        let mut records = Vec::new();
        wait_until("the failure is on record", || {
            records = self.failed_records();
            records.len() >= self.failures + count
        });
        assert_eq!(records.len(), self.failures + count);
        for record in &records[self.failures..] {
            assert!(
                record["tool"] == tool && record["error"] == kind,
                "{record}"
            );
            assert!(
                kind != "denied" || record["denials"][0]["cause"].is_string(),
                "{record}"
            );
        }
        self.failures += count;
        self.assert_unharmed();
    }

    #[track_caller]
    pub fn assert_unharmed(&mut self) {
        assert_eq!(self.canaries_now(), self.canaries);
        self.client.assert_healthy();
    }

    fn failed_records(&self) -> Vec<Value> {
        let logs = self.project.files_under("../toolcell-home/data/audit");
        let log = fs::read_to_string(
            logs.iter()
                .find(|path| path.ends_with("/audit.jsonl"))
                .unwrap(),
        );
        let log = log.unwrap();
        let whole_lines = log
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'));
        let records = whole_lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
        records.filter(|record| record["ok"] == false).collect()
    }

    /// A directory's own time shows an entry that came and went.
    fn canaries_now(&self) -> Vec<(String, Option<Vec<u8>>, SystemTime)> {
        let paths = GUARDED.iter().flat_map(|directory| {
            [
                vec![self.project.path(directory)],
                self.project.files_under(directory),
            ]
        });
        let observe = |path: String| {
            let (bytes, modified) = (
                fs::read(&path).ok(),
                fs::metadata(&path).unwrap().modified().unwrap(),
            );
            (path, bytes, modified)
        };
        paths.flatten().map(observe).collect()
    }
}

/// Starts a server, and leaves its process id in `../pid`.
pub fn serve(project: &Project) -> McpClient {
    let mut shell = project.program("sh");
    shell.args([
        "-c",
        "echo $$ >../pid && exec \"$0\" mcp:serve",
        Project::binary(),
    ]);
    McpClient::start(shell)
}
