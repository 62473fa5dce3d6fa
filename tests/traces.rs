//! `--traces`

use std::process::Command;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Attribute;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use rustix::process::Signal;
use serde_json::json;

use crate::agent::script::{Script, calls, says};
use crate::support::{HttpServer, Project, Server, assert_contains, body, call_of, wait_until};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const PARENT: &str = "00f067aa0ba902b7";
const TOKEN: &str = "the-token-of-the-tests";

fn traceparent() -> String {
    format!("00-{TRACE}-{PARENT}-01")
}

struct Collector(Server);

impl Collector {
    fn start() -> Self {
        Self(Server::answering(|_, stream| body(stream, "")))
    }

    fn project(&self, tables: &str) -> Project {
        let project = Project::with("probe", tables)
            .trusted()
            .with_env("TOOLCELL_TOKEN", TOKEN);
        (project.with_env("OTEL_EXPORTER_OTLP_ENDPOINT", &self.0.url("")))
            .with_env("OTEL_BSP_SCHEDULE_DELAY", "20")
    }

    fn spans(&self) -> Vec<Span> {
        let requests = self
            .0
            .requests()
            .into_iter()
            .inspect(|it| assert_eq!(it.line, "POST /v1/traces"));
        let exports = requests.map(|it| ExportTraceServiceRequest::decode(&*it.bytes).unwrap());
        let scopes = exports
            .flat_map(|it| it.resource_spans)
            .flat_map(|it| it.scope_spans);
        scopes.flat_map(|it| it.spans).collect()
    }

    #[track_caller]
    fn span(&self, name: &str) -> Span {
        let find = || self.spans().into_iter().find(|span| span.name == name);
        wait_until(name, || find().is_some());
        find().unwrap()
    }

    fn has_seen(&self, text: &str) -> bool {
        self.0
            .requests()
            .iter()
            .any(|request| request.contains(text))
    }
}

fn attribute(span: &Span, key: &str) -> String {
    let found = span.attributes.iter().find(|it| it.key == key);
    match found.and_then(|it| it.value.clone()?.value) {
        Some(Attribute::StringValue(text)) => text,
        Some(Attribute::IntValue(number)) => number.to_string(),
        other => format!("{other:?}"),
    }
}

#[track_caller]
fn assert_below(child: &Span, parent: &Span) {
    assert_eq!(
        (&child.trace_id, &child.parent_span_id),
        (&parent.trace_id, &parent.span_id),
        "{}",
        child.name
    );
}

#[test]
fn a_call_its_inner_calls_and_their_requests_join_the_callers_trace() {
    let (collector, site) = (Collector::start(), Server::start());
    let script = "[plugins.script]\nsource = 'builtin:script'\ncalls = ['fetch']";
    let project = collector.project(&format!("http = ['{}']\n{script}", site.url("")));
    let server = HttpServer::serve_with(&project, &["--traces"]);
    let code = format!(
        "return await tools.fetch({{url: '{}'}})",
        site.url("/page?private-query")
    );
    let mut call = call_of("run_script", json!({"code": code}), None);
    call["_meta"]["traceparent"] = json!(traceparent());
    server.client(TOKEN).send(&call);

    let [outer, inner, request] =
        ["tools/call run_script", "execute_tool fetch", "GET"].map(|it| collector.span(it));
    assert_eq!(
        [&outer.trace_id, &outer.parent_span_id].map(hex::encode),
        [TRACE, PARENT]
    );
    assert_below(&inner, &outer);
    assert_below(&request, &inner);
    let keys = [
        "mcp.method.name",
        "mcp.protocol.version",
        "network.transport",
        "gen_ai.tool.name",
        "toolcell.client",
    ];
    assert_eq!(
        keys.map(|it| attribute(&outer, it)),
        ["tools/call", "2026-07-28", "tcp", "run_script", "default"]
    );
    assert!(
        project
            .audit_log()
            .contains(&attribute(&inner, "toolcell.call.id"))
    );
    let keys = ["url.full", "http.response.status_code"];
    assert_eq!(
        keys.map(|it| attribute(&request, it)),
        [site.url("/page"), "200".into()]
    );
    assert!(!collector.has_seen("private-query") && !collector.has_seen(TOKEN));
    assert!(!site.requests()[0].contains(TRACE));
}

#[test]
fn a_header_is_the_parent_or_else_a_link_and_an_unknown_tool_names_no_span() {
    let collector = Collector::start();
    let project = collector.project("").with_env("TOOLCELL_TRACES", "1");
    let server = HttpServer::serve(&project);
    let headers = format!(
        "authorization: Bearer {TOKEN}\r\ntraceparent: {}\r\n",
        traceparent()
    );
    let own = format!("00-{}-{PARENT}-01", "1".repeat(32));
    server.post(
        &headers,
        "tools/call",
        json!({"name": "made_up", "_meta": {"traceparent": "nonsense"}}),
    );
    server.post(
        &headers,
        "tools/call",
        json!({"name": "ping", "_meta": {"traceparent": own}}),
    );
    server.post(&headers, "tools/list", json!({}));

    let [unknown, linked, listing] =
        ["tools/call", "tools/call ping", "tools/list"].map(|it| collector.span(it));
    assert_eq!(
        [
            &unknown.trace_id,
            &linked.links[0].trace_id,
            &listing.trace_id
        ]
        .map(hex::encode),
        [TRACE; 3]
    );
    assert_eq!(hex::encode(linked.trace_id), "1".repeat(32));
    assert_eq!(
        ["error.type", "toolcell.error"].map(|it| attribute(&unknown, it)),
        ["tool_error", "unknown-tool"]
    );
    assert_eq!(
        [unknown.status, linked.status].map(|it| it.unwrap_or_default().code),
        [2, 0]
    );
}

#[test]
fn an_agent_run_has_its_model_requests_and_calls_below_it() {
    let collector = Collector::start();
    let project = collector
        .project("read = ['.']")
        .with_env("TRACEPARENT", &traceparent());
    project.write("private-name", "private-text");
    let script = Script::start([
        calls([("read_file", json!({"path": "private-name"}))]),
        says("private-answer"),
    ]);
    script
        .run(&project, &["--traces", "private-prompt"])
        .success();

    let run = collector.span("invoke_agent");
    assert_eq!(
        [&run.trace_id, &run.parent_span_id].map(hex::encode),
        [TRACE, PARENT]
    );
    let below = Vec::from_iter(collector.spans().into_iter().filter(|it| *it != run));
    let names = Vec::from_iter(below.iter().map(|it| &*it.name));
    assert_eq!(
        names,
        ["chat scripted", "execute_tool read_file", "chat scripted"]
    );
    below.iter().for_each(|span| assert_below(span, &run));
    assert_eq!(
        ["gen_ai.provider.name", "server.address"].map(|it| attribute(&below[0], it)),
        ["openai", "127.0.0.1"]
    );
    assert!(
        attribute(&below[0], "gen_ai.usage.input_tokens")
            .parse::<u64>()
            .is_ok()
    );
    assert!(
        script.requests()[1]
            .to_string()
            .contains(&attribute(&below[1], "gen_ai.tool.call.id"))
    );
    assert!(!collector.has_seen("private-"));
}

#[test]
fn arguments_are_there_only_as_the_audit_log_keeps_them() {
    let collector = Collector::start();
    let secret =
        "secrets.KEY = { from-env = 'KEY', send-to = 'http://127.0.0.1:9', header = 'x-key' }";
    let project = collector.project(&format!(
        "read = ['.']\nhttp = ['http://127.0.0.1:9']\n{secret}\n[audit]\narguments = true"
    ));
    let project = project
        .with_env("KEY", "the-value-of-the-secret")
        .with_env("TOOLCELL_TRACES", "1");
    project.write("kept the-value-of-the-secret", "private-text");
    project
        .serve(&[])
        .call("read_file", json!({"path": "kept the-value-of-the-secret"}));
    project.guest_read("kept the-value-of-the-secret").ok();
    assert_contains(
        &attribute(
            &collector.span("execute_tool read_file"),
            "gen_ai.tool.call.arguments",
        ),
        &["{\"path\":\"kept "],
    );
    assert!(!collector.has_seen("the-value-of-the-secret") && !collector.has_seen("private-text"));
}

#[test]
fn the_standard_variables_start_nothing_and_can_stop_it() {
    for (variables, warning, is_sent) in [
        ("", "", false),
        ("TOOLCELL_TRACES=1 OTEL_SDK_DISABLED=true", "", false),
        ("TOOLCELL_TRACES=1 OTEL_TRACES_EXPORTER=none", "", false),
        (
            "TOOLCELL_TRACES=1 OTEL_EXPORTER_OTLP_ENDPOINT=",
            "set OTEL_EXPORTER_OTLP_ENDPOINT",
            false,
        ),
        (
            "TOOLCELL_TRACES=1 OTEL_EXPORTER_OTLP_PROTOCOL=grpc",
            "http/protobuf",
            false,
        ),
        ("TOOLCELL_TRACES=1", "", true),
    ] {
        let collector = Collector::start();
        let project = collector.project("");
        let mut command = project.command(&["tool:call", "ping"]);
        command.envs(variables.split(' ').filter_map(|it| it.split_once('=')));
        assert_contains(&project.finish(&mut command).success().stderr, &[warning]);
        assert_eq!(collector.spans().len(), usize::from(is_sent), "{variables}");
    }
}

#[test]
fn a_collector_that_never_answers_holds_up_no_call_and_no_exit() {
    let collector = Collector(Server::raw(|mut socket| {
        std::io::copy(&mut socket, &mut std::io::sink()).map(drop)
    }));
    // The exporter would wait for longer than any test does.
    let project = (collector
        .project("")
        .with_env("OTEL_EXPORTER_OTLP_TIMEOUT", "600000"))
    .with_env("OTEL_BSP_MAX_QUEUE_SIZE", "8");
    let mut server = HttpServer::serve_with(&project, &["--traces"]);
    let mut client = server.client(TOKEN);
    client.call("ping", json!({}));
    wait_until("the exporter is stuck", || collector.0.connections() == 1);
    for _ in 0..100 {
        assert_eq!(client.call("ping", json!({}))["isError"], false);
    }
    server.signal(Signal::TERM);
    assert_eq!(server.exit_status(), Some(0));
    assert_contains(
        &server.printed("stderr"),
        &["may not have reached the collector"],
    );
}

mod external {
    use super::*;
    use crate::support::{free_port, system_program, test_tool};

    /// otel-tui, which is the OpenTelemetry Collector with a screen, in a tmux of its own.
    struct Viewer(String);

    impl Viewer {
        fn tmux(&self, arguments: &[&str]) -> String {
            let output = Command::new(system_program("tmux"))
                .args(["-S", &self.0])
                .args(arguments)
                .output();
            String::from_utf8_lossy(&output.unwrap().stdout).into()
        }
    }

    impl Drop for Viewer {
        fn drop(&mut self) {
            // The collector can outlive the hangup that tmux sends, so it is killed by its own id.
            self.tmux(&["run-shell", "kill -KILL #{pane_pid}"]);
            self.tmux(&["kill-server"]);
        }
    }

    #[test]
    fn a_real_collector_shows_the_call_in_the_callers_trace() {
        let [http, grpc] = [free_port(), free_port()];
        let project = (Project::with("probe", ""))
            .with_env(
                "OTEL_EXPORTER_OTLP_ENDPOINT",
                &format!("http://127.0.0.1:{http}"),
            )
            .with_env("OTEL_BSP_SCHEDULE_DELAY", "20")
            .with_env("OTEL_SERVICE_NAME", "tools-of-the-test");
        let (viewer, program) = (
            Viewer(project.beside("tmux")),
            test_tool("conda/bin/otel-tui"),
        );
        let command = format!(
            "exec {} --host 127.0.0.1 --http {http} --grpc {grpc} --disable-internal-metrics",
            program
        );
        viewer.tmux(&["new-session", "-d", "-x", "250", "-y", "60", &command]);
        wait_until("the collector listens", || {
            std::net::TcpStream::connect(("127.0.0.1", http)).is_ok()
        });

        let mut client = project.serve(&["--traces"]);
        client.request(
            "tools/call",
            json!({"name": "ping", "_meta": {"traceparent": traceparent()}}),
        );
        let mut screen = String::new();
        wait_until("the call's details are on the screen", || {
            screen = viewer.tmux(&["capture-pane", "-p"]);
            viewer.tmux(&["send-keys", "Down"]);
            screen.contains(TRACE)
        });
        assert_contains(&screen, &["tools-of-the-test", "tools/call ping"]);
    }
}
