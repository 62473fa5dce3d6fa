//! Things that are given as a plugin and cannot be one.

use std::fs;

use serde_json::json;

use crate::support::{Project, assert_contains, fixture};

const CORE_MODULE: &[u8] = b"\0asm\x01\0\0\0";

#[track_caller]
fn refusal(bytes: &[u8]) -> String {
    let project = Project::new();
    project.write("bad.wasm", bytes);
    project
        .run(&["tool:list", "--plugin", "bad.wasm"])
        .refused()
}

#[test]
fn a_core_module() {
    insta::assert_snapshot!(refusal(CORE_MODULE), @"error: plugin `bad` (--plugin): [TMP]/project/bad.wasm: this is a core WebAssembly module, not a component, and it has no `_start`, so it is a library and no command; build it with `--target wasm32-wasip2`, or wrap it with `wasm-tools component new`");
}

#[test]
fn some_other_file() {
    insta::assert_snapshot!(refusal(b"<!doctype html>"), @"error: plugin `bad` (--plugin): [TMP]/project/bad.wasm: this is not a WebAssembly component; give a .wasm file built for wasm32-wasip2, or with componentize-py or jco");
    for bytes in [&b""[..], b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0"] {
        assert_contains(&refusal(bytes), &["bad.wasm", "not a WebAssembly"]);
    }
    assert_contains(&refusal(b"(component)"), &["bad.wasm", "text"]);
}

#[test]
fn a_truncated_component() {
    let bytes = fs::read(fixture("echo")).unwrap();
    for length in [10, bytes.len() / 2, bytes.len() - 1] {
        assert_contains(&refusal(&bytes[..length]), &["bad.wasm", "truncated"]);
    }
}

#[test]
fn an_import_that_is_not_provided() {
    insta::assert_snapshot!(refusal(&fs::read(fixture("unknown-import")).unwrap()), @"error: plugin `bad` (--plugin): component imports instance `fixture:unknown-import/teleporter`, but a matching implementation was not found in the linker; toolcell provides WASI 0.2, wasi:config and wasi:logging, so compose any other import into the component first");
}

#[test]
fn a_source_that_is_missing_or_no_regular_file() {
    let project = Project::new();
    project.mkdir("folder.wasm");
    project
        .finish(project.program("mkfifo").arg("pipe.wasm"))
        .success();
    for source in ["absent.wasm", "folder.wasm", "pipe.wasm"] {
        assert_contains(
            &project.run(&["tool:list", "--plugin", source]).refused(),
            &[source],
        );
    }
}

#[test]
fn an_enormous_file_is_refused_with_the_limit() {
    let project = Project::new();
    project.install("echo", "huge.wasm");
    fs::File::options()
        .write(true)
        .open(project.path("huge.wasm"))
        .unwrap()
        .set_len(8 << 30)
        .unwrap();
    insta::assert_snapshot!(project.run(&["tool:list", "--plugin", "huge.wasm"]).refused(), @"error: plugin `huge` (--plugin): the plugin is larger than the limit of 256 MiB");
}

#[test]
fn bad_plugins_do_not_take_the_others_down() {
    let project = Project::with(
        "echo",
        "[plugins.core]\nsource = 'core.wasm'\n\
         [plugins.gone]\nsource = 'gone.wasm'\n\
         [plugins.needy]\nsource = 'needy.wasm'",
    );
    project.write("core.wasm", CORE_MODULE);
    project.install("unknown-import", "needy.wasm");
    let listing = project.run(&["tool:list", "--json"]).success();
    assert_eq!(listing.tool_names(), ["echo"]);
    assert_contains(
        &listing.stderr,
        &["not a component", "gone.wasm", "teleporter"],
    );
    assert_eq!(project.call("echo", json!({"text": "up"})).ok(), "up");

    let mut client = project.serve(&[]);
    assert_eq!(client.tools().len(), 1);
    client.call("echo", json!({"text": "up"}));
    assert_contains(&client.close(), &["not a component"]);
}

#[test]
fn it_is_an_error_when_no_plugin_loads() {
    let project = Project::with("echo", "");
    project.write("echo.wasm", CORE_MODULE);
    assert_contains(&project.run(&["tool:list"]).refused(), &["not a component"]);
}
