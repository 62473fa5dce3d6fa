//! Ways to run toolcell's agent against the scripted model, which speaks Chat Completions here.

use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::provider::{Provider, Reply, Wire};
use crate::support::{Project, Run, wait_until};

pub fn says(text: &str) -> Reply {
    Reply::text(text)
}

pub fn calls(calls: impl IntoIterator<Item = (&'static str, Value)>) -> Reply {
    calls
        .into_iter()
        .fold(Reply::default(), |reply, (name, arguments)| {
            reply.and_call(name, arguments)
        })
}

pub fn refuses() -> Reply {
    Reply::status(400, json!({"error": {"message": "not today"}}))
}

pub struct Script {
    pub url: String,
    provider: Provider,
}

impl Script {
    pub fn start(replies: impl IntoIterator<Item = Reply>) -> Self {
        let provider = Provider::start(Wire::Chat, replies.into_iter().map(Reply::piecemeal));
        Self {
            url: provider.url(),
            provider,
        }
    }

    pub fn requests(&self) -> Vec<Value> {
        self.provider.requests()
    }

    fn history(&self) -> Vec<Value> {
        self.provider.history().as_array().unwrap().clone()
    }

    /// What `role` says in the last request's history.
    pub fn said(&self, role: &str) -> Vec<String> {
        let history = self
            .history()
            .into_iter()
            .filter(|message| message["role"] == role);
        let texts = history.filter_map(|message| message["content"].as_str().map(String::from));
        texts
            .flat_map(|text| text.split("\n\n").map(String::from).collect::<Vec<_>>())
            .collect()
    }

    /// The tools' results in that history, where each call must have exactly one.
    #[track_caller]
    pub fn results(&self) -> Vec<String> {
        let history = self.history();
        let calls = history
            .iter()
            .filter_map(|message| message["tool_calls"].as_array())
            .flatten();
        let results = history.iter().filter(|message| message["role"] == "tool");
        assert_eq!(
            calls.map(|call| &call["id"]).collect::<Vec<_>>(),
            results
                .clone()
                .map(|result| &result["tool_call_id"])
                .collect::<Vec<_>>()
        );
        results
            .map(|result| result["content"].as_str().unwrap().into())
            .collect()
    }

    pub fn arguments<'a>(&'a self, command: &'a str, rest: &[&'a str]) -> Vec<&'a str> {
        [
            &[
                command,
                "--model",
                "openai-chat/scripted",
                "--base-url",
                &self.url,
            ],
            rest,
        ]
        .concat()
    }

    pub fn run(&self, project: &Project, arguments: &[&str]) -> Run {
        project.run(&self.arguments("agent:run", arguments))
    }

    pub fn spawn(&self, project: &Project, arguments: &[&str]) -> Child {
        let mut command = project.command(&self.arguments("agent:run", arguments));
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    /// Each step is text to wait for, and the keys to press then. Stdout is all that was shown.
    pub fn on_terminal(
        &self,
        project: &Project,
        command: &str,
        rest: &[&str],
        steps: &[(&str, &str)],
    ) -> Run {
        project.run_dialogue(&self.arguments(command, rest), steps)
    }
}

/// Signals a run that prints little, and waits for its end.
pub fn signal(mut child: Child, signal: Signal) -> Run {
    kill_process(Pid::from_child(&child), signal).unwrap();
    wait_until("toolcell ends", || child.try_wait().unwrap().is_some());
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run {
        status: output.status.code(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

pub fn events(run: &Run) -> Vec<Value> {
    run.stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}
