//! Limits on time, memory, results, disk, downloads, handles and printing; crashes.

use std::fs;

use serde_json::json;

use crate::support::{Project, Server, assert_contains};

#[test]
fn spinning_and_sleeping_time_out() {
    let project = Project::with("probe", "limits.timeout = '200ms'");
    insta::assert_snapshot!(project.call("spin", json!({})).error("timeout"), @"
    the call ran longer than its limit of 200ms
    hint: ask for less, or the user can raise `timeout` in a toolcell.toml: in the tool's or the plugin's `limits` if they set it, otherwise under [limits]
    ");
    project
        .call("sleep_for", json!({"milliseconds": u64::MAX}))
        .error("timeout");
}

#[test]
fn waiting_for_a_silent_server_times_out() {
    let server = Server::start();
    let project = Project::with(
        "probe",
        &format!("http = ['{}']\nlimits.timeout = '300ms'", server.url("")),
    )
    .trusted();
    for path in ["/silent", "/stall"] {
        project.guest_fetch(&server.url(path)).error("timeout");
    }
}

#[test]
fn a_plugins_limits_override_the_projects() {
    let sleep =
        |table| Project::with("probe", table).call("sleep_for", json!({"milliseconds": 300}));
    sleep("[limits]\ntimeout = '50ms'").error("timeout");
    sleep("limits.timeout = '60s'\n[limits]\ntimeout = '50ms'").ok();
}

#[test]
fn memory_is_limited_by_default() {
    let project = Project::with("probe", "");
    assert_eq!(
        project.call("allocate", json!({"mebibytes": 200})).ok(),
        200
    );
    insta::assert_snapshot!(project.call("allocate", json!({"mebibytes": 300})).error("limit"), @"
    the call needed more memory than the memory limit of 256.0 MiB
    hint: ask for less, or the user can raise `memory` in a toolcell.toml: in the tool's or the plugin's `limits` if they set it, otherwise under [limits]
    ");
}

#[test]
fn the_memory_limit_can_be_set_and_a_guest_can_survive_it() {
    let project = Project::with("probe", "limits.memory = '16MiB'");
    assert_eq!(
        project.call("try_allocate", json!({"mebibytes": 8})).ok(),
        true
    );
    assert_eq!(
        project.call("try_allocate", json!({"mebibytes": 32})).ok(),
        false
    );
    Project::with("probe", "limits.memory = '512MiB'")
        .call("allocate", json!({"mebibytes": 300}))
        .ok();
    Project::with("probe", "limits.memory = '64KiB'")
        .call("ping", json!({}))
        .error("limit");
}

#[test]
fn results_are_limited() {
    let result =
        |project: &Project, bytes: u32| project.call("big_result", json!({"bytes": bytes}));
    let project = Project::with("probe", "");
    assert_eq!(
        result(&project, 4_000_000).ok().as_str().unwrap().len(),
        4_000_000
    );
    insta::assert_snapshot!(result(&project, 5 << 20).error("limit"), @"
    the result is larger than the output limit of 4.0 MiB
    hint: ask for less, or the user can raise `output` in a toolcell.toml: in the tool's or the plugin's `limits` if they set it, otherwise under [limits]
    ");
    result(&project, 200 << 20).error("limit");

    let project = Project::with("probe", "limits.output = '1KiB'");
    result(&project, 1000).ok();
    result(&project, 1100).error("limit");
}

#[test]
fn every_way_of_writing_counts_against_the_disk_limit() {
    let project = Project::with(
        "probe",
        "read = ['big.bin']\nwrite = ['out']\nlimits.disk = '64KiB'",
    );
    project.write("big.bin", vec![b'x'; 1 << 20]);
    project.mkdir("out");
    let write = |step| {
        let create = json!({"open-at": ["out/file", ["write", "create", "truncate"]]});
        project
            .guest_steps(json!([{"open-at": ["big.bin", ["read"]]}, {"select": 0}, create, step]))
    };
    let ways = |bytes: u32| {
        [
            json!({"write": [0, bytes]}),
            json!({"write": [bytes, 1]}),
            json!({"write-via-stream": [0, bytes]}),
            json!({"write-via-stream": [bytes, 1]}),
            json!({"append-via-stream": bytes}),
            json!({"write-zeroes": [0, bytes]}),
            json!({"splice-from": [1, bytes]}),
            json!({"set-size": bytes}),
        ]
    };
    for (within, beyond) in ways(32 << 10).into_iter().zip(ways(128 << 10)) {
        write(within).ok();
        assert_contains(&write(beyond.clone()).error("limit"), &["disk"]);
        assert!(
            fs::metadata(project.path("out/file")).unwrap().len() <= 64 << 10,
            "{beyond}"
        );
    }
}

#[test]
fn the_disk_is_limited_by_default() {
    let project = Project::with("probe", "write = ['file']");
    let outcome = project
        .guest_steps(json!([{"open-at": ["file", ["write", "create"]]}, {"set-size": 300 << 20}]));
    insta::assert_snapshot!(outcome.error("limit"), @"
    the call wrote more than the disk limit of 256.0 MiB
    hint: ask for less, or the user can raise `disk` in a toolcell.toml: in the tool's or the plugin's `limits` if they set it, otherwise under [limits]
    ");
}

#[test]
fn downloads_are_limited_across_a_calls_requests() {
    let server = Server::start();
    let project = Project::with(
        "probe",
        &format!("http = ['{}']\nlimits.download = '100KiB'", server.url("")),
    )
    .trusted();
    let download =
        |path, times| project.call("download", json!({"url": server.url(path), "times": times}));
    assert_eq!(download("/bytes/40000", 2).ok(), 80_000);
    insta::assert_snapshot!(download("/bytes/40000", 3).error("limit"), @"
    the call received more than the download limit of 100.0 KiB
    hint: ask for less, or the user can raise `download` in a toolcell.toml: in the tool's or the plugin's `limits` if they set it, otherwise under [limits]
    ");
    download("/bytes/50000000", 1).error("limit");
}

#[test]
fn open_files_are_limited() {
    let project = Project::with("probe", "read = ['a.txt']");
    project.write("a.txt", "text");
    let open = |count, keep| {
        project.call(
            "open_many",
            json!({"path": "a.txt", "count": count, "keep": keep}),
        )
    };
    open(200, true).ok();
    open(1500, false).ok();
    insta::assert_snapshot!(open(300, true).error("limit"), @"the call passed the limit of 256 open files");
    project
        .guest_steps(json!([{"hoard-streams": ["a.txt", 200]}]))
        .ok();
    project
        .guest_steps(json!([{"hoard-streams": ["a.txt", 300]}]))
        .error("limit");
}

#[test]
fn other_handles_are_limited() {
    let project = Project::with("probe", "");
    project.call("hold_handles", json!({"count": 400})).ok();
    insta::assert_snapshot!(project.call("hold_handles", json!({"count": 2000})).error("limit"), @"the call passed the limit of 1024 open handles");
}

#[test]
fn what_a_guest_prints_goes_to_stderr_as_text() {
    let outcome = Project::with("probe", "")
        .call("print_lines", json!({"line": "noise\u{1b}[2J", "times": 1}));
    assert_eq!(outcome.ok(), "printed");
    assert_eq!(
        outcome.stderr.matches("noise").count(),
        2,
        "{}",
        outcome.stderr
    );
    assert!(!outcome.stderr.contains('\u{1b}'));
}

#[test]
fn a_flood_of_printing_is_cut_and_the_call_goes_on() {
    let outcome = Project::with("probe", "").call(
        "print_lines",
        json!({"line": "@".repeat(1000), "times": 1000}),
    );
    assert_eq!(outcome.ok(), "printed");
    let kept = outcome.stderr.matches('@').count();
    assert!(
        (30_000..=64 << 10).contains(&kept),
        "{kept} bytes were kept"
    );
}

#[test]
fn a_crash_reports_the_panic_message() {
    let project = Project::with("probe", "");
    assert_contains(
        &project
            .call("panic_with", json!({"message": "out of cheese"}))
            .error("crashed"),
        &["out of cheese"],
    );
    let flood = project
        .call("panic_with", json!({"message": "x".repeat(100_000)}))
        .error("crashed");
    assert!(flood.len() < 70_000, "{} bytes", flood.len());
}

#[test]
fn trapping_exiting_and_endless_recursion_are_tool_errors() {
    let project = Project::with("probe", "");
    project.call("trap", json!({})).error("crashed");
    for status in [0, 3] {
        assert_contains(
            &project
                .call("exit_with", json!({"status": status}))
                .error("crashed"),
            &["exit"],
        );
    }
    assert_eq!(project.call("recurse", json!({"depth": 100})).ok(), 100);
    assert_contains(
        &project
            .call("recurse", json!({"depth": u64::MAX}))
            .error("crashed"),
        &["call stack exhausted"],
    );
}

#[cfg(target_os = "linux")]
#[test]
fn it_runs_where_address_space_is_scarce() {
    let project = Project::with("echo", "");
    for gibibytes in [16, 3] {
        let script = format!(
            "ulimit -v {} && exec \"$0\" tool:call echo text=hi",
            gibibytes << 20
        );
        assert_eq!(
            project
                .finish(
                    project
                        .program("sh")
                        .args(["-c", &script, Project::binary()])
                )
                .success()
                .stdout,
            "hi"
        );
    }
}
