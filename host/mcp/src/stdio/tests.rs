//! Drives the server over in-memory streams, with a toolbox that the tests control.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines, duplex};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use toolcell_core::{Call, Content, Error, ErrorKind, Outcome, Output, Tool, ToolError, Toolbox};

use super::inbox::MAX_LINE_BYTES;

#[derive(Default)]
struct Tools {
    list: Mutex<Arc<[Tool]>>,
    changed: Notify,
    release: Notify,
    cancelled: Notify,
    rested: Arc<Notify>,
}

impl Tools {
    fn offer(&self, name: &str, output_schema: Value) {
        let mut tool = Tool::new(name, "A tool.", json!({"type": "object"}));
        tool.output_schema = Some(output_schema);
        let mut list = self.list.lock().unwrap();
        *list = list.iter().cloned().chain([tool]).collect();
    }
}

#[async_trait::async_trait]
impl Toolbox for Tools {
    async fn list(&self) -> Result<Arc<[Tool]>, Error> {
        Ok(self.list.lock().unwrap().clone())
    }

    async fn call(&self, call: Call) -> Outcome {
        Outcome::new(match call.tool.as_str() {
            "text" | "numbers" => Ok(Output::Json(call.arguments["value"].clone())),
            "image" => Ok(Output::Content(vec![Content::Image {
                data: "AA==".into(),
                mime_type: "image/png".into(),
            }])),
            "pause" => {
                let (pause, rested) = (call.pause.unwrap(), self.rested.clone());
                pause.leave(move || rested.notify_one());
                Ok(Output::Json(pause.is_near().to_string().into()))
            }
            "panic" => panic!("on purpose"),
            "wait" => tokio::select! {
                () = self.release.notified() => Ok(Output::Json("released".into())),
                () = call.cancel.as_ref().unwrap().cancelled() => {
                    self.cancelled.notify_one();
                    Err(ToolError::new(ErrorKind::Cancelled, "cancelled"))
                }
            },
            _ => Err(ToolError::new(ErrorKind::UnknownTool, "no such tool").with_hint("try text")),
        })
    }

    async fn changed(&self) {
        self.changed.notified().await;
    }
}

struct Client {
    tools: Arc<Tools>,
    input: DuplexStream,
    output: Lines<BufReader<DuplexStream>>,
    server: JoinHandle<Result<(), Error>>,
}

async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future)
        .await
        .expect("the server is stuck")
}

fn request(id: u64, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params, "id": id})
}

fn call(id: u64, tool: &str, value: Value) -> Value {
    request(
        id,
        "tools/call",
        json!({"name": tool, "arguments": {"value": value}}),
    )
}

fn stateless(mut request: Value) -> Value {
    request["params"]["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    request
}

impl Client {
    fn connect() -> Self {
        let tools = Arc::new(Tools::default());
        tools.offer("text", json!({"type": "string"}));
        tools.offer(
            "numbers",
            json!({"type": "array", "items": {"type": "integer"}}),
        );
        let (input, reader) = duplex(1 << 16);
        let (writer, output) = duplex(1 << 16);
        let server = tokio::spawn(super::serve(
            tools.clone(),
            None,
            Box::new(reader),
            Box::new(writer),
        ));
        Self {
            tools,
            input,
            output: BufReader::new(output).lines(),
            server,
        }
    }

    async fn initialized() -> Self {
        let mut client = Self::connect();
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        let reply = client.ask(request(0, "initialize", hello)).await;
        assert_eq!(reply["result"]["protocolVersion"], "2025-11-25");
        client
    }

    async fn send(&mut self, line: impl ToString) {
        soon(self.input.write_all((line.to_string() + "\n").as_bytes()))
            .await
            .unwrap();
    }

    async fn receive(&mut self) -> Value {
        serde_json::from_str(&soon(self.output.next_line()).await.unwrap().unwrap()).unwrap()
    }

    async fn ask(&mut self, line: impl ToString) -> Value {
        self.send(line).await;
        self.receive().await
    }

    async fn expect_clean_exit(mut self) {
        self.input.shutdown().await.unwrap();
        assert_eq!(soon(self.output.next_line()).await.unwrap(), None);
        assert_eq!(soon(self.server).await.unwrap(), Ok(()));
    }
}

#[tokio::test]
async fn results_are_text_structured_content_or_images() {
    let mut client = Client::initialized().await;
    let text = client.ask(call(1, "text", json!("hi"))).await;
    assert_eq!(
        text["result"],
        json!({"content": [{"type": "text", "text": "hi"}], "isError": false})
    );
    let numbers = client.ask(call(2, "numbers", json!([u64::MAX]))).await;
    assert_eq!(
        numbers["result"]["structuredContent"],
        json!({"result": [u64::MAX.to_string()]})
    );
    assert_eq!(
        numbers["result"]["content"][0]["text"],
        numbers["result"]["structuredContent"].to_string()
    );
    let image = client.ask(call(3, "image", Value::Null)).await;
    assert_eq!(
        image["result"]["content"],
        json!([{"type": "image", "data": "AA==", "mimeType": "image/png"}])
    );
    client.expect_clean_exit().await;
}

#[tokio::test]
async fn failures_and_panics_are_results() {
    let mut client = Client::initialized().await;
    let unknown = client.ask(call(1, "txet", Value::Null)).await;
    assert_eq!(unknown["result"]["isError"], true);
    assert_eq!(
        unknown["result"]["content"][0]["text"],
        "unknown-tool: no such tool\nhint: try text"
    );
    assert_eq!(
        client.ask(call(2, "panic", Value::Null)).await["result"]["isError"],
        true
    );
    client.expect_clean_exit().await;
}

#[tokio::test]
async fn bad_lines_get_errors_and_the_server_lives_on() {
    let mut client = Client::initialized().await;
    let deep = call(3, "text", json!("X"))
        .to_string()
        .replace("\"X\"", &("[".repeat(9999) + &"]".repeat(9999)));
    let huge = call(4, "text", json!("x".repeat(MAX_LINE_BYTES))).to_string();
    for (line, code, id, cause) in [
        ("hello", -32700, None, "not valid JSON"),
        ("[]", -32600, None, "JSON-RPC"),
        (r#"{"id":1,"method":"ping"}"#, -32600, Some(1), "JSON-RPC"),
        (
            r#"{"jsonrpc":"2.0","id":2,"params":{"#,
            -32700,
            Some(2),
            "not valid JSON",
        ),
        (&deep, -32600, Some(3), "64 levels"),
        (&huge, -32600, Some(4), "16 MiB"),
    ] {
        let reply = client.ask(line).await;
        assert_eq!(
            (reply["error"]["code"].as_i64(), reply["id"].as_u64()),
            (Some(code), id),
            "{reply}"
        );
        assert!(
            reply["error"]["message"].as_str().unwrap().contains(cause),
            "{reply}"
        );
    }
    let mut longest = format!("\u{feff}{}", call(5, "text", json!("alive")));
    longest += &" ".repeat(MAX_LINE_BYTES - longest.len());
    client.send("\r").await;
    assert_eq!(
        client.ask(longest).await["result"]["content"][0]["text"],
        "alive"
    );
    client.expect_clean_exit().await;
}

#[tokio::test]
async fn a_stray_response_before_the_handshake_is_ignored() {
    let mut client = Client::connect();
    client
        .send(json!({"jsonrpc": "2.0", "id": 1, "result": {}}))
        .await;
    assert_eq!(
        client.ask(request(1, "ping", json!({}))).await["result"],
        json!({})
    );
    client.expect_clean_exit().await;
}

#[tokio::test]
async fn a_cancelled_call_stops_and_gets_no_reply() {
    let mut client = Client::initialized().await;
    client.send(call(1, "wait", Value::Null)).await;
    assert_eq!(
        client.ask(call(1, "text", json!("same id"))).await["error"]["code"],
        -32600
    );
    client
        .send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}))
        .await;
    soon(client.tools.cancelled.notified()).await;
    client.expect_clean_exit().await;
}

#[tokio::test]
async fn a_slow_call_is_answered_after_the_input_ends() {
    let mut client = Client::initialized().await;
    client
        .input
        .write_all(call(1, "wait", Value::Null).to_string().as_bytes())
        .await
        .unwrap();
    client.input.shutdown().await.unwrap();
    // Longer than rmcp would wait by itself.
    tokio::time::sleep(Duration::from_millis(5500)).await;
    client.tools.release.notify_one();
    assert_eq!(
        client.receive().await["result"]["content"][0]["text"],
        "released"
    );
    client.expect_clean_exit().await;
}

#[tokio::test]
async fn a_closed_output_ends_the_server_and_its_calls() {
    let mut client = Client::initialized().await;
    client.send(call(1, "wait", Value::Null)).await;
    let Client {
        tools,
        mut input,
        output,
        server,
    } = client;
    drop(output);
    input.write_all(b"bad\n").await.unwrap();
    assert_eq!(soon(server).await.unwrap(), Ok(()));
    soon(tools.cancelled.notified()).await;
}

#[tokio::test]
async fn an_initialized_client_hears_of_changes() {
    let mut client = Client::initialized().await;
    assert_eq!(
        client.ask(request(1, "tools/list", json!({}))).await["result"]["tools"][2],
        Value::Null
    );
    client.tools.offer("new", json!({"type": "string"}));
    client.tools.changed.notify_one();
    assert_eq!(
        client.receive().await["method"],
        "notifications/tools/list_changed"
    );
    assert_eq!(
        client.ask(request(2, "tools/list", json!({}))).await["result"]["tools"][2]["name"],
        "new"
    );
    client.expect_clean_exit().await;
}

#[tokio::test]
async fn a_stateless_client_calls_and_subscribes() {
    let mut client = Client::connect();
    let reply = client.ask(stateless(call(1, "text", json!("hi")))).await;
    assert_eq!(reply["result"]["resultType"], "complete");
    let listen = request(
        2,
        "subscriptions/listen",
        json!({"notifications": {"toolsListChanged": true}}),
    );
    assert_eq!(
        client.ask(stateless(listen)).await["method"],
        "notifications/subscriptions/acknowledged"
    );
    assert_eq!(
        client
            .ask(stateless(request(3, "tools/list", json!({}))))
            .await["result"]["ttlMs"],
        0
    );

    client.tools.changed.notify_one();
    let change = client.receive().await;
    assert_eq!(change["method"], "notifications/tools/list_changed");
    assert_eq!(
        change["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"],
        2
    );

    client.input.shutdown().await.unwrap();
    assert_eq!(client.receive().await["id"], 2);
    client.expect_clean_exit().await;
}

#[tokio::test]
async fn a_pause_comes_once_no_call_is_running_even_if_the_client_listens() {
    let mut client = Client::connect();
    let listening = json!({"notifications": {"toolsListChanged": true}});
    let listen = request(1, "subscriptions/listen", listening);
    client.ask(stateless(listen)).await;
    let is_near = |reply: Value| reply["result"]["content"][0]["text"] == "true";

    assert!(is_near(
        client.ask(stateless(call(2, "pause", json!(0)))).await
    ));
    soon(client.tools.rested.notified()).await;

    client.send(stateless(call(3, "wait", json!(0)))).await;
    assert!(!is_near(
        client.ask(stateless(call(4, "pause", json!(0)))).await
    ));
    assert!(client.tools.rested.notified().now_or_never().is_none());
    client.tools.release.notify_one();
    soon(client.tools.rested.notified()).await;
}
