//! The cache of compiled code and descriptions.

use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread;

use serde_json::json;
use toolcell_store::{Cache, Home};

use crate::support::{McpClient, Project, assert_contains, text_of, wait_until};

const CACHE: &str = "../toolcell-home/cache";

#[track_caller]
fn assert_echoes(project: &Project) {
    assert_eq!(project.call("echo", json!({"text": "hi"})).ok(), "hi");
}

/// Each entry, with what changes when it is written again.
fn entries(project: &Project) -> Vec<(String, u64, i64, i64)> {
    let identify = |path: String| {
        let metadata = fs::metadata(&path).unwrap();
        (
            path,
            metadata.ino(),
            metadata.mtime(),
            metadata.mtime_nsec(),
        )
    };
    // Notes of a file's digest come and go with the clock.
    project
        .files_under(CACHE)
        .into_iter()
        .filter(|path| !path.contains("/digests/"))
        .map(identify)
        .collect()
}

#[test]
fn the_same_bytes_are_compiled_once_whatever_their_name() {
    let project = Project::with("echo", "").with_private_cache();
    assert_echoes(&project);
    let first = entries(&project);
    assert!(!first.is_empty());

    assert_echoes(&project);
    project.tools();
    project.install("echo", "copy.wasm");
    project
        .call_with("echo", json!({"text": ""}), &["--plugin", "copy.wasm"])
        .ok();
    assert_eq!(entries(&project), first);
}

#[test]
fn a_changed_file_is_not_served_from_the_cache() {
    let project = Project::with("echo", "pin = false");
    assert_echoes(&project);
    project.install("probe", "echo.wasm");
    assert_eq!(project.call("ping", json!({})).ok(), "pong");
    project
        .call("echo", json!({"text": "hi"}))
        .error("unknown-tool");
}

#[test]
fn damaged_entries_are_rebuilt() {
    let project = Project::with("echo", "").with_private_cache();
    assert_echoes(&project);
    for path in project.files_under(CACHE) {
        let bytes = fs::read(&path).unwrap();
        fs::remove_file(&path).unwrap();
        fs::write(&path, &bytes[..bytes.len() / 2]).unwrap();
        assert_echoes(&project);
    }
    fs::remove_dir_all(project.path(CACHE)).unwrap();
    assert_echoes(&project);
}

#[test]
fn an_altered_description_is_not_believed() {
    let project = Project::with("echo", "").with_private_cache();
    let tools = project.tools();
    let mut altered = 0;
    for path in project.files_under(CACHE) {
        let mut bytes = fs::read(&path).unwrap();
        if let Some(start) = bytes.windows(6).position(|window| window == br#""text""#) {
            bytes[start + 1] = b'n';
            fs::remove_file(&path).unwrap();
            fs::write(&path, bytes).unwrap();
            altered += 1;
        }
    }
    assert!(altered > 0);
    assert_eq!(project.tools(), tools);
}

/// A project with a cache of its own whose tool has returned `answer` once, and the name of that code in the cache.
fn answering(answer: u32) -> (Project, String) {
    let project = Project::new().with_private_cache();
    let guest = format!(
        r#"(component
            (core module $module (func (export "run") (result i32) i32.const {answer}))
            (core instance $guest (instantiate $module))
            (func (export "run") (result u32) (canon lift (core func $guest "run"))))"#
    );
    project.write("guest.wasm", wat::parse_str(guest).unwrap());
    project.write(
        "toolcell.toml",
        "version = 1\n[plugins.guest]\nsource = 'guest.wasm'",
    );
    assert_eq!(project.call("run", json!({})).ok(), answer);
    let files = project.files_under(CACHE);
    let name = files
        .iter()
        .find_map(|path| path.strip_suffix(".seal")?.split_once("/cache/v1/"));
    let name = name.unwrap().1.to_owned();
    (project, name)
}

#[test]
fn whoever_can_write_only_the_cache_cannot_seal_code() {
    let ((project, name), (stranger, other_name)) = (answering(1), answering(2));
    let home_of =
        |project: &Project| Home::under(Path::new(&project.beside("toolcell-home"))).unwrap();
    let (ours, theirs) = (home_of(&project), home_of(&stranger));
    let key = fs::read(ours.data.join("cache.key")).unwrap();
    assert_eq!(
        fs::metadata(ours.data.join("cache.key")).unwrap().mode() & 0o077,
        0
    );
    assert!(
        project
            .files_under(CACHE)
            .iter()
            .all(|path| fs::read(path).unwrap() != key)
    );

    let answer_after_sealing_with = |data: &Path| {
        let cache = Cache::new(&Home {
            data: data.to_owned(),
            cache: ours.cache.clone(),
        });
        let mut draft = cache.draft(&name).unwrap();
        draft
            .write_all(&fs::read(theirs.cache.join("v1").join(&other_name)).unwrap())
            .unwrap();
        cache.insert(&name, draft).unwrap();
        project.call("run", json!({})).ok()
    };
    assert_eq!(answer_after_sealing_with(&ours.data), 2);
    // Release 0.1 kept its key here. It is not used, even by a data directory that has none yet.
    fs::copy(theirs.data.join("cache.key"), ours.cache.join("v1/key")).unwrap();
    assert_eq!(answer_after_sealing_with(&theirs.data), 1);
    fs::remove_file(ours.data.join("cache.key")).unwrap();
    assert_eq!(answer_after_sealing_with(&theirs.data), 1);
}

#[test]
fn processes_can_fill_one_cache_at_once() {
    let project = Project::with("echo", "").with_private_cache();
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert_echoes(&project));
        }
    });
    assert_echoes(&project);
}

#[test]
fn compiling_is_silent_without_a_terminal_and_stays_out_of_the_project() {
    let project = Project::new().with_private_cache();
    project.install("echo", "echo.wasm");
    let run = project
        .run(&["tool:call", "echo", "text=hi", "--plugin", "echo.wasm"])
        .success();
    assert_eq!((run.stdout.as_str(), run.stderr.as_str()), ("hi", ""));
    assert_eq!(project.files_under("."), [project.path("echo.wasm")]);
    assert_eq!(project.files_under("../home"), [""; 0]);
}

#[test]
fn a_terminal_shows_what_is_being_compiled() {
    let project = Project::with("echo", "").with_private_cache();
    let screen = || {
        project
            .run_on_terminal(&["tool:call", "echo", "text=hi"], "")
            .success()
            .stdout
    };
    assert_contains(&screen(), &["Compiling echo", "hi"]);
    assert_eq!(screen(), "hi\r\n");
}

#[test]
fn compiling_has_a_deadline() {
    let project = Project::with("echo", "").with_private_cache();
    let hurried = project.finish(
        project
            .command(&["tool:list"])
            .env("TOOLCELL_COMPILE_TIMEOUT", "1ms"),
    );
    assert_contains(
        &hurried.refused(),
        &["longer than 1ms", "TOOLCELL_COMPILE_TIMEOUT"],
    );
    assert_echoes(&project);
}

/// A server whose usual compiler can finish nothing.
fn serve_without_compiler(project: &Project, flags: &[&str]) -> McpClient {
    let mut command = project.command(&[&["mcp:serve"], flags].concat());
    command.env("TOOLCELL_COMPILE_TIMEOUT", "1ms");
    McpClient::start(command)
}

fn has_code(project: &Project) -> bool {
    let is_sealed_code = |path: &String| path.contains("/code/") && path.ends_with(".seal");
    project.files_under(CACHE).iter().any(is_sealed_code)
}

#[test]
fn a_server_answers_for_a_builtin_before_its_code_is_cached_and_then_caches_it() {
    let project = Project::new().with_private_cache();
    let ask = |client: &mut McpClient| client.call("current_time", json!({"zone": "UTC"}));
    // The second start finds the description, but still no code.
    for _ in 0..2 {
        let mut client = serve_without_compiler(&project, &["--plugin", "builtin:time"]);
        assert_contains(&ask(&mut client).to_string(), &["UTC"]);
        assert!(!has_code(&project));
    }
    let mut client = project.serve(&["--plugin", "builtin:time"]);
    wait_until("the code is cached", || {
        ask(&mut client);
        has_code(&project)
    });
    assert_contains(&ask(&mut client).to_string(), &["UTC"]);
}

#[test]
fn a_builtin_is_stopped_in_time_before_its_code_is_cached() {
    let project = Project::new().with_private_cache();
    let table =
        "[plugins.script]\nsource = 'builtin:script'\ncalls = ['*']\nlimits.timeout = '300ms'";
    project.write("toolcell.toml", table);
    let mut client = serve_without_compiler(&project, &["--trust"]);
    let error = client.call_error("run_script", json!({"code": "for (;;);"}));
    assert!(error.starts_with("timeout: "), "{error}");
}

#[test]
fn no_other_plugin_is_compiled_in_the_servers_process() {
    let project = Project::new().with_private_cache();
    project.install("echo", "echo.wasm");
    let mut command = project.command(&["mcp:serve", "--plugin", "echo.wasm"]);
    let hurried = project.finish(command.env("TOOLCELL_COMPILE_TIMEOUT", "1ms"));
    assert_contains(&hurried.stderr, &["longer than 1ms"]);
    let mut client = project.serve(&["--plugin", "echo.wasm"]);
    assert_eq!(text_of(&client.call("echo", json!({"text": "hi"}))), "hi");
}
