use std::process::Output;

use serde_json::Value;

#[track_caller]
pub fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// A finished process.
#[derive(Debug)]
pub struct Run {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub(super) fn new(output: Output, temporary: &str) -> Self {
        Self {
            status: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr)
                .unwrap()
                .replace(temporary, "[TMP]"),
        }
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(
            self.status,
            Some(status),
            "\nstdout: {:.2000}\nstderr: {:.2000}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    /// Expects bad usage or configuration, and gives the message.
    #[track_caller]
    #[must_use = "check the cause"]
    pub fn refused(self) -> String {
        let run = self.exits(2);
        assert_eq!(run.stdout, "");
        run.stderr
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("stdout is not JSON ({error}): {self:#?}"),
        }
    }

    /// What `tool:list --json` printed.
    #[track_caller]
    pub fn tools(&self) -> Vec<Value> {
        self.json().as_array().expect("an array of tools").clone()
    }

    #[track_caller]
    pub fn tool_names(&self) -> Vec<String> {
        let mut names: Vec<_> = self
            .tools()
            .iter()
            .map(|tool| tool["name"].as_str().unwrap().into())
            .collect();
        names.sort();
        names
    }

    /// What `tool:call --json` printed, which has to agree with the exit status.
    #[track_caller]
    pub fn outcome(self) -> Outcome {
        let json = self.json();
        let run = self.exits(if json["ok"] == true { 0 } else { 1 });
        Outcome {
            json,
            stderr: run.stderr,
        }
    }
}

/// How a call ended.
pub struct Outcome {
    pub json: Value,
    pub stderr: String,
}

impl Outcome {
    /// Expects success, and gives the result.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert_eq!(
            self.json["ok"], true,
            "{:#}\n{:.2000}",
            self.json, self.stderr
        );
        self.json["output"].clone()
    }

    /// Expects a failure of this kind, and gives its message and hint.
    #[track_caller]
    pub fn error(&self, kind: &str) -> String {
        assert_eq!(self.json["ok"], false, "{:.2000}", self.json.to_string());
        assert_eq!(self.json["error"]["kind"], kind, "{:#}", self.json);
        let message = self.json["error"]["message"].as_str().unwrap();
        match self.json["error"]["hint"].as_str() {
            Some(hint) => format!("{message}\nhint: {hint}"),
            None => message.into(),
        }
    }

    /// Expects kind `denied`, and gives the first denial with this cause.
    #[track_caller]
    pub fn denied(&self, cause: &str) -> Value {
        self.error("denied");
        let denial = self.json["denials"]
            .as_array()
            .unwrap()
            .iter()
            .find(|denial| denial["cause"] == cause);
        assert!(
            denial.is_some(),
            "no denial has cause {cause}: {:#}",
            self.json
        );
        denial.unwrap().clone()
    }
}
