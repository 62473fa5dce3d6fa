//! What bounds a script, and that many at once all end.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::{FILES, MEMORY, caller, configure, probe, project_with, result, script};
use crate::support::{McpClient, Project, Server, assert_contains, body, text_of, wait_until};

const WRITE: &str = "await tools.write_file({path: 't/a', content: 'x'});";

#[test]
fn a_script_that_passes_a_limit_ends_with_its_kind_and_writes_nothing() {
    let project = project_with("");
    let tables = [FILES, &probe("")].concat();
    let fill = "for (let n = 0; n < 5; n++) await tools.write_file({path: 't/' + n, content: 'x'.repeat(3e5)}).catch(() => {})";
    for (limits, code, kind, cause) in [
        ("timeout = '2s'", "for (;;) {}", "timeout", "2s"),
        ("timeout = '2s'", "for (;;) await null;", "timeout", "2s"),
        (
            "timeout = '2s'",
            "await tools.p_spin().catch(() => {})",
            "timeout",
            "2s",
        ),
        ("", "return 'x'.repeat(5e6)", "limit", "output"),
        ("", "return 'x'.repeat(3e7)", "limit", "output"),
        (
            "memory = '32MiB'",
            "const all = []; for (;;) all.push('x'.repeat(1e5) + all.length)",
            "limit",
            "memory",
        ),
        ("disk = '1MiB'", fill, "limit", "disk"),
        (
            "",
            "await tools.run_script({code: ''})",
            "denied",
            "recursion",
        ),
    ] {
        configure(
            &project,
            &format!("calls = ['*']\nlimits = {{ {limits} }}"),
            &tables,
        );
        assert_contains(
            &script(&project, &format!("{WRITE} {code}")).error(kind),
            &[cause],
        );
        assert_eq!(project.files_under("t"), [""; 0], "{code}");
    }
    result(&project, fill);
    assert_eq!(project.files_under("t").len(), 5);
}

#[test]
fn a_script_makes_ten_thousand_calls_and_cannot_catch_the_refusal_of_more() {
    let project = project_with("");
    configure(
        &project,
        "calls = ['*']\nlimits.timeout = '10m'",
        &[FILES, &probe("")].concat(),
    );
    let calls = |count| {
        format!(
            "{WRITE} await Promise.allSettled(Array.from({{length: {count}}}, () => tools.p_ping()))"
        )
    };
    assert_contains(
        &script(&project, &calls(10_000)).error("limit"),
        &["10000 calls"],
    );
    assert!(!project.exists("t/a"));
    result(&project, &calls(9_999));
    assert!(project.exists("t/a"));
}

/// The steps with which each of `names` calls the next, and the last writes a file.
fn chain(names: &[&str]) -> Value {
    let (tool, arguments) = match names {
        [] => (
            "write_file".to_owned(),
            json!({"path": "t/a", "content": ""}),
        ),
        [first, rest @ ..] => (format!("{first}_relay"), chain(rest)),
    };
    json!({"steps": [{"tool": tool, "arguments": arguments}]})
}

fn callers(table: &str) -> String {
    String::from_iter(
        ["a", "b", "c", "d"].map(|name| caller(name, &format!("calls = ['*']\n{table}"))),
    )
}

#[test]
fn a_chain_has_four_calls_at_most_and_no_cycle() {
    let project = project_with(&[FILES, &callers("")].concat());
    assert_contains(
        &project.call("a_relay", chain(&["b", "a"])).error("denied"),
        &["recursion"],
    );
    assert_contains(
        &project
            .call("a_relay", chain(&["b", "c", "d"]))
            .error("limit"),
        &["4 calls in a chain"],
    );
    assert!(!project.exists("t/a"));
    project.call("a_relay", chain(&["b", "c"])).ok();
    assert!(project.exists("t/a"));
}

/// Makes 40 scripts and 40 plain calls at once. Half of the scripts use two states in one order, and half in the other.
fn crowd(client: &mut McpClient) {
    let count = |name: &str| format!("await tools.{name}_count_and_relay({{steps: []}});");
    let remember = "await tools.p_sleep_for({milliseconds: 5}); await tools.remember({text: String(Math.random())});";
    let orders = [
        format!("{} {remember}", count("a")),
        format!("{remember} {}", count("a")),
    ];
    let mut ids = Vec::new();
    for number in 0..40 {
        ids.push(client.start_call("run_script", json!({"code": orders[number % 2]})));
        ids.push(client.start_call(
            "remember",
            json!({"text": format!("{number} of {:?}", client.pid())}),
        ));
    }
    for id in ids {
        let result = client.result(id);
        assert_ne!(result["isError"], true, "{}", text_of(&result));
    }
}

fn check_two_crowded_servers(project: &Project) {
    let tables = [
        MEMORY,
        &probe(""),
        &caller("a", "state = true"),
        "[limits]\ntimeout = '80s'",
    ]
    .concat();
    configure(project, "calls = ['*']", &tables);
    let totals =
        "return [await tools.a_count_and_relay({steps: []}), (await tools.recall()).length]";
    assert_eq!(result(project, totals), json!([1, 0]));
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| crowd(&mut project.serve(&[])));
        }
    });
    assert_eq!(result(project, totals), json!([82, 160]));
}

#[test]
fn many_scripts_at_once_all_end_and_lose_no_update() {
    check_two_crowded_servers(&project_with(""));
}

#[test]
fn the_longest_chains_can_all_run_at_once() {
    static ARRIVED: AtomicUsize = AtomicUsize::new(0);
    let site = Server::answering(|_, stream| {
        ARRIVED.fetch_add(1, Ordering::SeqCst);
        wait_until("all have arrived", || ARRIVED.load(Ordering::SeqCst) >= 32);
        body(stream, "")
    });
    let tables = [
        &probe(&format!("http = ['{}']", site.url(""))),
        &callers(""),
        "[limits]\ntimeout = '80s'",
    ]
    .concat();
    let mut arguments = chain(&["b", "c"]);
    arguments["steps"][0]["arguments"]["steps"][0]["arguments"]["steps"][0] =
        json!({"tool": "p_fetch", "arguments": {"url": site.url("/")}});
    let project = project_with(&tables);
    let mut client = project.serve(&[]);
    for id in [(); 32].map(|()| client.start_call("a_relay", arguments.clone())) {
        assert_ne!(client.result(id)["isError"], true);
    }
}

#[test]
fn calls_that_only_read_run_side_by_side_and_the_others_in_order() {
    static ARRIVED: AtomicUsize = AtomicUsize::new(0);
    let site = Server::answering(|request, stream| {
        ARRIVED.fetch_add(1, Ordering::SeqCst);
        wait_until("all have arrived", || ARRIVED.load(Ordering::SeqCst) >= 4);
        body(stream, request.path())
    });
    let project =
        project_with(&[FILES, &probe(&format!("http = ['GET {}']", site.url("")))].concat());
    let code = format!(
        "const pages = await Promise.all([1, 2, 3, 4].map((n) => tools.p_fetch({{url: '{}' + n}})));
        const [path, write] = ['t/a', (content) => tools.write_file({{path, content}})];
        const [, first, , second] = await Promise.all([write('1'), tools.read_file({{path}}), write('2'), tools.read_file({{path}})]);
        return [...pages.map((it) => it.body), first, second];",
        site.url("/")
    );
    assert_eq!(
        result(&project, &code),
        json!(["/1", "/2", "/3", "/4", "1", "2"])
    );
}

#[test]
fn a_cancelled_script_writes_nothing_and_frees_its_state() {
    let site = Server::start();
    let project = project_with(
        &[
            FILES,
            MEMORY,
            &probe(&format!("http = ['{}']", site.url(""))),
        ]
        .concat(),
    );
    let code = format!(
        "{WRITE} await tools.remember({{text: 'x'}}); await tools.p_fetch({{url: '{}'}}); await tools.p_spin()",
        site.url("/")
    );
    let mut client = project.serve(&[]);
    let id = client.start_call("run_script", json!({"code": code}));
    wait_until("the script runs", || !site.requests().is_empty());
    client.cancel(id);
    let next = client.call(
        "run_script",
        json!({"code": "return await tools.remember({text: 'y'})"}),
    );
    assert_eq!(next["structuredContent"]["result"], json!({"id": 1}));
    assert!(!project.exists("t/a"));
}

mod external {
    use super::*;
    use crate::support::Redis;

    #[test]
    fn replicas_store_the_states_of_one_script_together() {
        let redis = Redis::start();
        check_two_crowded_servers(&project_with("").with_env("TOOLCELL_STATE_URL", &redis.url()));
    }
}
