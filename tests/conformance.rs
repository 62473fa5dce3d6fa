//! The official MCP conformance suite, against `mcp:serve --http`, and the kinds of result that it asks for.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Command, Output};
use std::time::Duration;
use std::{fs, thread};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use crate::support::{HttpServer, Project, assert_contains, test_tool};

/// Approval is the one question that the server asks, so it stands in where any question will do.
const ASKING: &str = "tools.test_streaming_elicitation.ask = true
tools.test_input_required_result_elicitation.ask = true
tools.test_input_required_result_request_state.ask = true
tools.test_input_required_result_tampered_state.ask = true";

fn returning(part: &Value) -> Value {
    json!({"content": json!([part]).to_string()})
}

fn audio(data: &str, mime_type: &str) -> Value {
    json!({"type": "audio", "data": data, "mimeType": mime_type})
}

fn resource(resource: Value) -> Value {
    json!({"type": "resource", "resource": resource})
}

#[test]
fn audio_and_resources_are_checked_and_bounded() {
    let project = Project::with("contract", "limits.output = '8KiB'");
    let mut client = project.serve(&[]);
    for good in [
        audio("AAAA", "audio/wav"),
        resource(json!({"uri": "note:a", "text": "é"})),
        resource(json!({"uri": "file:///a%20b", "mimeType": "application/pdf", "blob": "AAAA"})),
    ] {
        assert_eq!(
            client.call("offline", returning(&good))["content"],
            json!([good])
        );
    }
    for (bad, cause) in [
        (audio("!", "audio/wav"), "base64"),
        (audio("AAAA", "image/png"), "audio/wav"),
        (audio(&"A".repeat(9000), "audio/wav"), "limit"),
        (resource(json!({"uri": "relative", "text": ""})), "URI"),
        (
            resource(json!({"uri": "note:\u{1b}[2J", "text": ""})),
            "URI",
        ),
        (
            resource(json!({"uri": format!("note:{}", "a".repeat(2048)), "text": ""})),
            "2048",
        ),
        (
            resource(json!({"uri": "note:a", "mimeType": "text\n", "text": ""})),
            "text/csv",
        ),
        (resource(json!({"uri": "note:a"})), "either"),
        (
            resource(json!({"uri": "note:a", "text": "", "blob": ""})),
            "either",
        ),
        (resource(json!({"uri": "note:a", "blob": "!"})), "base64"),
        (
            resource(json!({"uri": "note:a", "text": "a".repeat(9000)})),
            "limit",
        ),
    ] {
        assert_contains(&client.call_error("offline", returning(&bad)), &[cause]);
    }
}

#[test]
fn audio_and_resources_lose_their_secrets() {
    const SECRET: &str = "canary-7f3a-9c1e";
    let table = "http = ['https://a.example']
secrets.token = { from-env = 'TOKEN', send-to = 'https://a.example' }";
    let project = Project::with("contract", table)
        .trusted()
        .with_env("TOKEN", SECRET);
    let returned =
        |part: Value| project.call("signed", returning(&part)).json["content"][0].clone();
    let encoded = BASE64_STANDARD.encode(SECRET);
    for part in [
        audio(&encoded, "audio/wav"),
        audio("AAAA", &format!("audio/{SECRET}")),
        resource(json!({"uri": "note:a", "blob": encoded})),
        resource(json!({"uri": format!("note:{SECRET}"), "text": ""})),
    ] {
        assert_contains(
            &returned(part)["text"].to_string(),
            &["held a secret was removed"],
        );
    }
    let masked = returned(resource(
        json!({"uri": "note:a", "text": format!("key {SECRET}")}),
    ));
    let text = masked["resource"]["text"].as_str().unwrap();
    assert!(text.starts_with("key ") && !text.contains(SECRET), "{text}");
    assert_eq!(
        returned(audio("AAAA", "audio/wav")),
        audio("AAAA", "audio/wav")
    );
}

/// These need Node.js and the suite.
mod external {
    use super::*;

    /// Runs the suite. No tool can change the list of tools, so this plays the operator when the fixture asks for a change.
    fn run_as_operator(project: &Project, server: &HttpServer, suite: &mut Command) -> Output {
        let (config, mut edition) = (project.read("toolcell.toml"), 0);
        thread::scope(|scope| {
            let running = scope.spawn(|| suite.output().unwrap());
            while !running.is_finished() {
                if server
                    .printed("stderr")
                    .matches("please change the tools")
                    .count()
                    > edition
                {
                    project.write(
                        "../draft.toml",
                        format!("{config}tools.test_simple_text.description = 'Edition {edition}'"),
                    );
                    fs::rename(project.beside("draft.toml"), project.path("toolcell.toml"))
                        .unwrap();
                    edition += 1;
                }
                thread::sleep(Duration::from_millis(10));
            }
            running.join().unwrap()
        })
    }

    fn conforms_to(revision: &str) {
        let project = Project::with("conformance", ASKING);
        let server = HttpServer::serve_with(&project, &["--no-auth"]);
        let url = format!("http://{}/mcp", server.address);
        let baseline = format!(
            "{}/tests/conformance/{revision}.yml",
            env!("CARGO_MANIFEST_DIR")
        );
        let mut suite = project.program(&test_tool("conda/bin/node"));
        suite.arg(test_tool("conformance/node_modules/.bin/conformance"));
        suite.args([
            "server",
            "--url",
            &url,
            "--requirements",
            revision,
            "--expected-failures",
            &baseline,
        ]);
        let run = run_as_operator(&project, &server, suite.args(["-o", "../outside"]));

        // The exit status leaves out the scenarios that the revision does not score, so each check is read too.
        let baseline = fs::read_to_string(baseline).unwrap();
        let excused: BTreeSet<_> = baseline
            .lines()
            .filter_map(|line| line.strip_prefix("  - ")?.split(' ').next())
            .collect();
        let (mut used, mut failures) = (BTreeSet::new(), Vec::new());
        for path in project
            .files_under("../outside")
            .iter()
            .filter(|path| path.ends_with("/checks.json"))
        {
            let directory = Path::new(path)
                .parent()
                .unwrap()
                .file_name()
                .unwrap()
                .to_str()
                .unwrap();
            let scenario =
                &directory["server-".len()..directory.len() - "-2000-01-01T00-00-00-000Z".len()];
            let checks: Vec<Value> = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
            for check in checks
                .iter()
                .filter(|check| check["status"] == "FAILURE" || check["status"] == "WARNING")
            {
                let name = format!("{scenario}:{}", check["id"].as_str().unwrap());
                match excused.get(scenario).or(excused.get(&*name)) {
                    Some(entry) => _ = used.insert(*entry),
                    None => failures.push(format!("{name}: {}", check["errorMessage"])),
                }
            }
        }
        assert!(failures.is_empty(), "{failures:#?}");
        let printed = String::from_utf8_lossy(&[run.stdout, run.stderr].concat()).into_owned();
        assert!(run.status.success(), "{printed}");
        assert_eq!(used, excused, "the baseline is stale");

        // Some scenarios pass on any reply, even that there is no such tool.
        assert_contains(
            &project.audit_log(),
            &["test_simple_text", "test_error_handling"],
        );
    }

    #[test]
    fn the_suite_passes_for_2025_11_25() {
        conforms_to("2025-11-25");
    }

    #[test]
    fn the_suite_passes_for_2026_07_28() {
        conforms_to("2026-07-28");
    }
}
