//! Loading while things are slow, fail for a while, or are damaged.

mod bounds;
mod code;
mod readiness;
mod tidying;

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::json;

use crate::support::{
    HttpServer, McpClient, Project, Server, assert_contains, body, fixture, head, text_of,
    wait_until,
};

/// A component whose tool `run` returns `answer`, from the end of at least `data_bytes` of data.
fn answering(answer: u8, data_bytes: usize) -> Vec<u8> {
    let (pages, filling) = (data_bytes / 65536 + 1, "x".repeat(data_bytes));
    let guest = format!(
        r#"(component
            (core module $module
                (memory {pages})
                (data (i32.const 0) "{filling}\{answer:02x}")
                (func (export "run") (result i32) (i32.load8_u (i32.const {data_bytes}))))
            (core instance $guest (instantiate $module))
            (func (export "run") (result u32) (canon lift (core func $guest "run"))))"#
    );
    wat::parse_str(guest).unwrap()
}

/// A project with an empty cache of its own, whose one plugin is `component`.
fn with_guest(component: &[u8], table: &str) -> Project {
    let project = Project::new().with_private_cache().trusted();
    project.write("guest.wasm", component);
    project.write(
        "toolcell.toml",
        format!("version = 1\n[plugins.guest]\nsource = 'guest.wasm'\n{table}\n"),
    );
    project
}

/// Replaces a file in one step, so that a server never sees half of it.
fn replace(project: &Project, path: &str, contents: impl AsRef<[u8]>) {
    project.write("new", contents);
    fs::rename(project.path("new"), project.path(path)).unwrap();
}

fn remote_table(site: &Server) -> String {
    format!(
        "\n[plugins.remote]\nsource = '{}'\n",
        site.url("/tool.wasm")
    )
}

/// A site that has the `echo` fixture once the flag is set. Until then it is silent, or else answers 404.
fn site_that_opens(is_silent: bool) -> (Server, Arc<AtomicBool>) {
    let (bytes, is_open) = (
        fs::read(fixture("echo")).unwrap(),
        Arc::<AtomicBool>::default(),
    );
    let flag = is_open.clone();
    let site = Server::answering(move |_, stream| {
        if is_silent {
            wait_until("the site opens", || flag.load(SeqCst));
        }
        if flag.load(SeqCst) {
            body(stream, &bytes)
        } else {
            head(stream, "404 Not Found", 0)
        }
    });
    (site, is_open)
}

fn echoes(client: &mut McpClient) -> bool {
    let call = json!({"name": "echo", "arguments": {"text": "hi"}});
    client.request("tools/call", call)["result"]["content"][0]["text"] == "hi"
}

#[test]
fn while_one_plugin_downloads_the_others_answer_under_the_new_grants() {
    let (site, is_open) = site_that_opens(true);
    let project = Project::with("probe", "read = ['a']").trusted();
    project.write("a/f", "first");
    project.write("b/f", "second");
    let mut client = project.serve(&[]);
    let file = project.read("toolcell.toml") + &remote_table(&site);
    replace(&project, "toolcell.toml", &file);
    let waiting = client.start_call("echo", json!({"text": "hi"}));
    wait_until("the download has begun", || site.connections() == 1);
    assert_eq!(
        text_of(&client.call("read_file", json!({"path": "a/f"}))),
        "first"
    );

    replace(&project, "toolcell.toml", file.replace("['a']", "['b']"));
    assert_contains(
        &client.call_error("read_file", json!({"path": "a/f"})),
        &["not granted"],
    );
    assert_eq!(
        text_of(&client.call("read_file", json!({"path": "b/f"}))),
        "second"
    );
    assert!(client.tools().iter().all(|tool| tool["name"] != "echo"));

    // The call that waited is answered by the one download, which the edit did not disturb.
    is_open.store(true, SeqCst);
    assert_eq!(text_of(&client.result(waiting)), "hi");
    assert_eq!(site.connections(), 1);
    assert_contains(&project.read("toolcell.lock"), &["[plugins.remote]"]);
}

#[test]
fn a_plugin_that_arrives_is_held_to_the_file_as_it_is_by_then() {
    let (site, is_open) = site_that_opens(true);
    let project = Project::with("probe", "").trusted();
    let (mut client, before) = (project.serve(&[]), project.read("toolcell.toml"));
    replace(
        &project,
        "toolcell.toml",
        before.clone() + &remote_table(&site),
    );
    let waiting = client.start_call("echo", json!({"text": "hi"}));
    wait_until("the download has begun", || site.connections() == 1);
    replace(&project, "toolcell.toml", before);
    is_open.store(true, SeqCst);
    assert_contains(
        &client.result(waiting).to_string(),
        &["no tool named `echo`"],
    );
    let lock = project.read("toolcell.lock");
    assert!(!lock.contains("remote"), "{lock}");
}

#[test]
fn a_plugin_that_is_being_replaced_stays_listed_and_masked_and_only_the_new_one_runs() {
    const SECRET: &str = "a-secret-of-more-than-16-characters";
    let (site, is_open) = site_that_opens(true);
    let secret = "secrets.a = { from-env = 'A', send-to = 'http://127.0.0.1:1', header = 'a' }";
    // With no pin, one edit of one file replaces the plugin, and the server cannot see half of the change.
    const LOCAL: &str = "source = 'other.wasm'\npin = false";
    let table = format!("read = ['.']\n[plugins.other]\n{LOCAL}\n{secret}");
    let project = Project::with("probe", &table)
        .trusted()
        .with_env("A", SECRET);
    project.write("other.wasm", answering(1, 0));
    project.write("f", SECRET);
    let mut client = project.serve(&[]);
    let listed = client.tools();
    let file = project.read("toolcell.toml");
    replace(
        &project,
        "toolcell.toml",
        file.replace(LOCAL, &format!("source = '{}'", site.url("/tool.wasm"))),
    );

    let waiting = client.start_call("run", json!({}));
    wait_until("the download has begun", || site.connections() > 0);
    assert_eq!(client.tools().len(), listed.len());
    let read = client.call("read_file", json!({"path": "f"}));
    assert!(!read.to_string().contains(SECRET), "{read}");
    is_open.store(true, SeqCst);
    assert_contains(
        &client.result(waiting).to_string(),
        &["no tool named `run`"],
    );
    assert!(echoes(&mut client));
}

#[test]
fn a_download_that_failed_is_tried_again_and_not_for_each_call() {
    let (site, is_open) = site_that_opens(false);
    let project = Project::with("probe", &remote_table(&site)).trusted();
    let mut client = project.serve(&[]);
    const CALLS: usize = 100;
    assert!((0..CALLS).all(|_| !echoes(&mut client)));
    assert!(site.connections() < CALLS / 4, "{}", site.connections());
    is_open.store(true, SeqCst);
    wait_until("the plugin has loaded", || echoes(&mut client));
}

#[test]
fn a_plugin_that_lacked_a_directory_loads_once_that_is_there() {
    let project = Project::with(
        "probe",
        "[plugins.echo]\nsource = 'echo.wasm'\nread = ['later']",
    );
    project.install("echo", "echo.wasm");
    let mut client = project.serve(&[]);
    assert!(!echoes(&mut client));
    project.mkdir("later");
    wait_until("the plugin has loaded", || echoes(&mut client));
}

#[cfg(target_os = "linux")]
#[test]
fn a_server_that_ran_out_of_files_while_reloading_serves_again() {
    use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

    let project = Project::with("echo", "").with_env("TOOLCELL_TOKEN", "token-of-the-tests");
    let server = HttpServer::serve(&project);
    let mut client = server.client("token-of-the-tests");
    let call = crate::support::call_of("echo", json!({"text": "hi"}), None);
    client.send(&call);
    let limit_files = |current| {
        let maximum = getrlimit(Resource::Nofile).maximum;
        prlimit(
            Some(server.pid()),
            Resource::Nofile,
            Rlimit { current, maximum },
        )
        .unwrap()
        .current
    };
    let usual = limit_files(Some(3));
    replace(
        &project,
        "toolcell.toml",
        project.read("toolcell.toml") + "# edited",
    );
    // Long enough for the server to read the file only once.
    std::thread::sleep(std::time::Duration::from_millis(100));
    assert_contains(&client.try_send(&call).unwrap_err().to_string(), &["503"]);
    limit_files(usual);
    wait_until("it serves again", || {
        client
            .try_send(&call)
            .is_ok_and(|result| text_of(&result) == "hi")
    });
}

#[test]
fn a_slow_sync_does_not_keep_a_grant_from_being_revoked() {
    let (site, is_open) = site_that_opens(true);
    let table = format!("read = ['.']{}", remote_table(&site));
    let project = Project::with("probe", &table).trusted();
    std::thread::scope(|scope| {
        let sync = scope.spawn(|| project.run(&["plugin:sync"]));
        wait_until("the download has begun", || site.connections() == 1);
        let revoked = project.run(&["policy:revoke", "probe", "--allow-read", "."]);
        is_open.store(true, SeqCst);
        revoked.success();
        sync.join().unwrap().success();
    });
    assert!(!project.read("toolcell.toml").contains("'.'"));
}
