//! A server cannot keep a run waiting for ever, or fill its memory, and what is saved can be loaded.

use std::thread;
use std::time::Duration;

use futures_util::StreamExt;
use toolcell::Error;
use toolcell::agent::{
    Conversation, Finish, Message, Model, ModelClient, ModelEvent, Part, Reasoning, Role,
    ToolRequest,
};

use super::*;
use crate::support::{Server, assert_contains};

const IDLE: Duration = Duration::from_secs(1);

/// How a reply from an Anthropic server at `url` ends.
async fn ending(url: &str, idle_timeout: Duration) -> Result<ModelEvent, Error> {
    let client = ModelClient::new("anthropic/model")
        .unwrap()
        .base_url(url)
        .unwrap();
    let client = client.api_key("").idle_timeout(idle_timeout);
    let messages = [Message::new(Role::User, vec![Part::text("Go on.")])];
    let mut events: Vec<_> = client.stream(None, &messages, &[]).collect().await;
    events.pop().unwrap()
}

fn start_of(index: usize, block: &Value) -> Value {
    json!({"type": "content_block_start", "index": index, "content_block": block})
}

fn end() -> Value {
    json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}})
}

/// A server that sends `filler` for eight times `IDLE`, and then ends its reply.
fn dripping(status: u16, filler: String) -> Server {
    Server::answering(move |_, stream| {
        let start = start_of(0, &json!({"type": "text"}));
        write!(
            stream,
            "HTTP/1.1 {status} X\r\nconnection: close\r\n\r\ndata: {start}\n\n"
        )?;
        for _ in 0..400 {
            write!(stream, "{filler}\n\n")?;
            thread::sleep(IDLE / 50);
        }
        write!(stream, "data: {}\n\n", end())
    })
}

#[tokio::test]
async fn signs_of_life_are_not_progress() {
    let text = |text| {
        format!(
            "data: {}",
            json!({"type": "content_block_delta", "delta": {"text": text}})
        )
    };
    let servers = [
        dripping(200, r#"data: {"type": "ping"}"#.into()),
        dripping(200, ": still here".into()),
        dripping(200, text("")),
        dripping(500, "x".into()),
        dripping(200, text("x")),
    ];
    let urls = servers.each_ref().map(|server| server.url(""));
    let mut endings =
        futures_util::future::join_all(urls.iter().map(|url| ending(url, IDLE))).await;
    assert!(matches!(
        endings.pop(),
        Some(Ok(ModelEvent::Finish(Finish::Complete)))
    ));
    for (ending, server) in endings.into_iter().zip(&servers) {
        assert_contains(
            &ending.unwrap_err().to_string(),
            &["sent nothing from the model for 6s"],
        );
        assert_eq!(server.requests().len(), 1);
    }
}

async fn ending_of(blocks: usize, block: Value) -> String {
    let events = (0..blocks)
        .map(|index| start_of(index, &block))
        .chain([end()]);
    let provider = Provider::start(Wire::Anthropic, [Reply::events(events)]);
    format!("{:?}", ending(&provider.url(), 90 * IDLE).await)
}

#[tokio::test]
async fn a_reply_is_bounded_in_values_and_calls() {
    let dense = |lists: usize| json!({"type": "redacted_thinking", "data": vec![json!([]); lists]});
    let call = json!({"type": "tool_use", "id": "a", "name": "f", "input": {}});
    for (blocks, block, expected) in [
        (1, dense(60_000), "Complete"),
        (1, dense(63_000), "limit of 250000 JSON values"),
        (5, dense(60_000), "limit of 1000000 JSON values"),
        (1000, call.clone(), "Complete"),
        (1001, call, "more than 1000 calls"),
    ] {
        assert_contains(&ending_of(blocks, block).await, &[expected]);
    }
}

#[test]
fn a_models_arguments_are_bounded_in_values() {
    let request = |lists: usize| {
        let arguments = format!(r#"{{"a":[{}]}}"#, vec!["[]"; lists].join(","));
        ToolRequest::from_json("id", "f", &arguments)
    };
    assert_eq!(request(60_000).problem, None);
    assert_contains(
        &request(63_000).problem.unwrap(),
        &["limit of 250000 JSON values"],
    );
}

#[test]
fn a_conversation_that_could_not_be_loaded_is_not_saved() {
    let project = Project::new();
    let path = project.path("s.json");
    let mut saved = Conversation::new(None, &[]);
    saved.say("Hello.");
    saved.save(&path).unwrap();

    let deep = (0..125).fold(json!(0), |inner, _| json!([inner]));
    for (part, cause) in [
        (Part::text("x".repeat(256 << 20)), "limit of 256 MiB"),
        (
            Part::Reasoning(Reasoning::new("p", "", deep)),
            "recursion limit",
        ),
    ] {
        let mut grown = Conversation::load(&path).unwrap().unwrap();
        grown.push(Message::new(Role::Assistant, vec![part]));
        assert_contains(
            &grown.save(&path).unwrap_err().to_string(),
            &["stays as it was", cause],
        );
        assert_eq!(Conversation::load(&path).unwrap().as_ref(), Some(&saved));
    }
}

#[test]
fn a_saved_conversation_is_bounded_in_values() {
    let project = Project::new();
    let load = |lists: usize| {
        let tool = format!(
            r#"{{"name":"f","description":"","read_only":true,"open_world":false,"input_schema":[{}]}}"#,
            vec!["[]"; lists].join(",")
        );
        project.write(
            "s.json",
            format!(r#"{{"version":1,"messages":[],"tools":[{tool}]}}"#),
        );
        Conversation::load(project.path("s.json"))
    };
    assert_eq!(load(300_000).unwrap().unwrap().tools().len(), 1);
    assert_contains(
        &load(320_000).unwrap_err().to_string(),
        &["limit of 1250000 JSON values"],
    );
}
