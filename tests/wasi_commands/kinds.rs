//! Modules and components that are written by hand: what runs, and what is refused by name.

use serde_json::json;

use crate::support::{Project, assert_contains, fixture};

const START: &str = r#"(memory (export "memory") 1) (func (export "_start"))"#;

fn project_with(text: &str, table: &str) -> Project {
    let project = Project::new();
    project.write("program.wasm", wat::parse_str(text).unwrap());
    super::configure(&project, table);
    project
}

#[test]
fn what_cannot_run_is_named_with_the_reason() {
    let importing =
        |from: &str, name: &str| format!(r#"(module (import "{from}" "{name}" (func)) {START})"#);
    let exporting =
        |name: &str| format!(r#"(component (instance $it) (export "{name}" (instance $it)))"#);
    for (text, cause) in [
        (importing("extism:host/env", "alloc"), "an Extism plugin"),
        (
            importing("env", "emscripten_resize_heap"),
            "an Emscripten build",
        ),
        (importing("wbg", "__wbindgen_throw"), "wasm-bindgen"),
        (importing("gojs", "runtime.wasmExit"), "GOOS=wasip1"),
        (importing("wasi", "thread-spawn"), "uses threads"),
        (
            importing("wasi_unstable", "sched_yield"),
            "before preview 1",
        ),
        (
            importing("host", "\\1b[2J"),
            "another host: it imports `host.\\u{1b}",
        ),
        (
            importing("wasi_snapshot_preview1", "fork"),
            "not a valid WASI command",
        ),
        (
            r#"(module (import "env" "memory" (memory 1 1 shared)))"#.into(),
            "uses threads",
        ),
        (format!("(module (tag) {START})"), "uses exceptions"),
        (
            r#"(module (func (export "_initialize")))"#.into(),
            "is a library",
        ),
        (
            r#"(module (func (export "_start")))"#.into(),
            "one 32-bit memory",
        ),
        (exporting("wasi:cli/run@0.3.0"), "a WASI 0.3 component"),
        (
            exporting("wasi:http/incoming-handler@0.2.0"),
            "an HTTP handler",
        ),
    ] {
        let refusal = project_with(&text, "")
            .run(&["plugin:inspect", "program.wasm"])
            .refused();
        assert_contains(&refusal, &[cause]);
    }
    let smallest = project_with(&format!("(module {START})"), "");
    assert_eq!(smallest.call("program", json!({})).ok()["exit_code"], 0);
}

#[test]
fn a_damaged_module_is_withheld_alone() {
    let whole = std::fs::read(fixture(super::PREVIEW_1)).unwrap();
    let invalid = r#"(module (memory (export "memory") 1) (func (export "_start") i32.add))"#;
    let project = Project::with("echo", "[plugins.bad]\nsource = 'bad.wasm'");
    for bytes in [
        &whole[..9],
        &whole[..200],
        &whole[..whole.len() / 2],
        &wat::parse_str(invalid).unwrap(),
    ] {
        project.write("bad.wasm", bytes);
        let echoed = project.call("echo", json!({"text": "hi"}));
        assert_eq!(echoed.ok(), "hi");
        assert_contains(&echoed.stderr, &["withheld plugin `bad`"]);
    }
}

/// As Go's heap does, this takes every byte below `memory.size` for its own, up to the limit.
#[test]
fn a_module_owns_all_the_memory_that_it_sees() {
    let program = r#"(module
        (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
        (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
        (memory (export "memory") 2 MOST)
        (global $started (mut i32) (i32.const 0))
        (func $start (global.set $started (memory.size))) (start $start)
        (func $print
            (i64.store (i32.const 0) (i64.const 0x100000010))
            (i32.store8 (i32.const 16) (i32.const 46))
            (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8))))
        (func (export "_start")
            (if (i32.ne (global.get $started) (i32.const 2)) (then unreachable))
            (call $print)
            (loop (br_if 0 (i32.ne (memory.grow (i32.const 1)) (i32.const -1))))
            (memory.fill (i32.const 0) (i32.const 255) (i32.shl (memory.size) (i32.const 16)))
            (call $print)
            (call $exit (memory.size))))"#;
    let table = "limits.memory = '8MiB'\ntools.program.exit-codes = [10, 124]";
    // Of the 128 pages, three are kept back, and the tables take part of another.
    for (most, pages) in [("", 124), ("10", 10)] {
        let output = project_with(&program.replace("MOST", most), table).call("program", json!({}));
        assert_eq!(
            output.ok(),
            json!({"exit_code": pages, "stdout": "..", "stderr": ""})
        );
    }
    let too_large = project_with(
        r#"(module (memory (export "memory") 200) (func (export "_start")))"#,
        table,
    );
    assert_contains(
        &too_large.call("program", json!({})).error("limit"),
        &["memory"],
    );
}

#[test]
fn a_0_2_command_gives_its_exact_status_and_its_log() {
    let program = r#"(component
        (import "wasi:cli/exit@0.2.12" (instance $exit (export "exit-with-code" (func (param "status-code" u8)))))
        (import "wasi:logging/logging@0.1.0-draft" (instance $logging
            (type $enum (enum "trace" "debug" "info" "warn" "error" "critical"))
            (export "level" (type $level (eq $enum)))
            (export "log" (func (param "level" $level) (param "context" string) (param "message" string)))))
        (core module $data (memory (export "memory") 1) (data (i32.const 0) "disknearly full"))
        (core instance $data (instantiate $data))
        (core func $exit (canon lower (func $exit "exit-with-code")))
        (core func $log (canon lower (func $logging "log") (memory (core memory $data "memory"))))
        (core module $main
            (import "host" "exit" (func $exit (param i32)))
            (import "host" "log" (func $log (param i32 i32 i32 i32 i32)))
            (func (export "run") (result i32)
                (call $log (i32.const 3) (i32.const 0) (i32.const 4) (i32.const 4) (i32.const 11))
                (call $exit (i32.const 42))
                unreachable))
        (core instance $main (instantiate $main
            (with "host" (instance (export "exit" (func $exit)) (export "log" (func $log))))))
        (func $run (result (result)) (canon lift (core func $main "run")))
        (instance $cli (export "run" (func $run)))
        (export "wasi:cli/run@0.2.0" (instance $cli)))"#;
    let ended = project_with(program, "").call("program", json!({}));
    assert_eq!(ended.error("failed"), "the command exited with status 42");
    assert_contains(&ended.stderr, &["warn", "disk: nearly full"]);
}
