//! The four model clients, against a server that streams what providers do and refuses what they refuse.

mod bounds;
mod complaints;
mod connections;
mod continuations;
mod fragments;
mod histories;
mod keys;
mod local_servers;
mod rejections;
mod reports;
mod retries;

use std::sync::Once;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::provider::{Provider, Reply, Wire};
use crate::support::{Project, Run};

const NOTE: &str = "the word is pélican 🦩";
const PNG_IN_BASE64: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";

/// A project with the file tools, `a.txt`, `b.txt` and `picture.png`.
fn project() -> Project {
    static COMPILED: Once = Once::new();
    COMPILED.call_once(|| {
        drop(
            Project::new()
                .run(&["tool:list", "--plugin", "builtin:files"])
                .success(),
        )
    });
    let project = Project::new();
    project.write(
        "toolcell.toml",
        "version = 1\n[plugins.files]\nsource = 'builtin:files'\nwrite = ['.']\n",
    );
    project.write("a.txt", NOTE);
    project.write("b.txt", "one\ntwo\nthree\n");
    project.write(
        "picture.png",
        BASE64_STANDARD.decode(PNG_IN_BASE64).unwrap(),
    );
    project
}

fn run_at(project: &Project, model: &str, url: &str, flags: &[&str]) -> Run {
    project.run(
        &[
            &[
                "agent:run",
                "Go on.",
                "--json",
                "--model",
                model,
                "--base-url",
                url,
            ],
            flags,
        ]
        .concat(),
    )
}

fn run_as(project: &Project, provider: &Provider, name: &str, flags: &[&str]) -> Run {
    run_at(
        project,
        &format!("{}/{name}", provider.wire.provider()),
        &provider.url(),
        flags,
    )
}

fn run(project: &Project, provider: &Provider, flags: &[&str]) -> Run {
    run_as(project, provider, "model", flags)
}

/// A server that gives `reply`, and then an answer.
fn then_answers(wire: Wire, reply: Reply) -> Provider {
    Provider::start(wire, [reply, Reply::text("Done.")])
}

fn read(path: &str) -> Reply {
    Reply::call("read_file", json!({"path": path}))
}

fn write() -> Reply {
    Reply::call("write_file", json!({"path": "new.txt", "content": "new"}))
}

/// A Chat Completions stream of these deltas.
fn chat(deltas: impl IntoIterator<Item = Value>, finish: &str) -> Reply {
    let chunks = deltas
        .into_iter()
        .map(|delta| json!({"choices": [{"delta": delta}]}));
    Reply::events(chunks.chain([json!({"choices": [{"delta": {}, "finish_reason": finish}]})]))
}

fn chat_call(index: Option<u8>, id: &str, name: &str, arguments: &str) -> Value {
    let mut call =
        json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
    if let Some(index) = index {
        call["index"] = index.into();
    }
    json!({"tool_calls": [call]})
}

/// A Messages stream of one call.
fn anthropic_call(mut start: Value, fragments: &[&str], stop: &str) -> Reply {
    start["type"] = "tool_use".into();
    start["id"] = "toolu_1".into();
    let mut events =
        vec![json!({"type": "content_block_start", "index": 0, "content_block": start})];
    events.extend(fragments.iter().map(|json| {
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "input_json_delta", "partial_json": json}})
    }));
    events.push(json!({"type": "content_block_stop", "index": 0}));
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": stop}}));
    events.push(json!({"type": "message_stop"}));
    Reply::events(events)
}

/// One member of each event of one kind.
fn each(run: &Run, kind: &str, member: &str) -> Vec<Value> {
    let events = run
        .stdout
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    events
        .filter(|event| event["event"] == kind)
        .map(|event| event[member].clone())
        .collect()
}

fn joined(run: &Run, kind: &str, member: &str) -> String {
    each(run, kind, member)
        .iter()
        .map(|text| text.as_str().unwrap())
        .collect()
}

/// Expects a run that failed, and gives its message.
#[track_caller]
fn error(run: Run) -> String {
    joined(&run.exits(1), "error", "message")
}

/// Expects an answer, and gives for each call `ok` or the kind of its error.
#[track_caller]
fn outcomes(run: Run) -> Vec<String> {
    let outcomes = each(&run.success(), "tool_end", "outcome");
    outcomes
        .iter()
        .map(|outcome| outcome["error"]["kind"].as_str().unwrap_or("ok").into())
        .collect()
}
