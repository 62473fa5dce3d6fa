//! Components that must not load, and cache entries that must not run.

use std::fs;

use serde_json::json;

use super::guests::{component, holding, watch};
use crate::support::{Project, Run, assert_contains};

fn list(bytes: &[u8]) -> Run {
    let project = Project::new();
    project.write("guest.wasm", bytes);
    project.run(&["tool:list", "--plugin", "guest.wasm"])
}

/// The cached machine code of the project's only plugin.
fn code_of(project: &Project) -> String {
    let mut entries = project.files_under("../toolcell-home/cache/v1/code");
    entries.retain(|path| !path.ends_with(".seal") && !path.ends_with(".lock"));
    assert_eq!(entries.len(), 1, "{entries:?}");
    entries.remove(0)
}

/// A project with a cache of its own, whose tool has returned `answer` once.
fn answering(answer: u32) -> Project {
    let project = Project::new().with_private_cache();
    let module = format!(r#"(func (export "run") (result i32) i32.const {answer})"#);
    project.write("guest.wasm", component("(result u32)", "", &module));
    project.write(
        "toolcell.toml",
        "version = 1\n[plugins.guest]\nsource = 'guest.wasm'",
    );
    assert_eq!(project.call("run", json!({})).ok(), answer);
    project
}

#[test]
fn too_many_memories_tables_or_instances_do_not_load() {
    let instances = |count: usize| {
        let text = format!(
            r#"(component
                (core module $module (func (export "run")))
                {} (func (export "run") (canon lift (core func 0 "run"))))"#,
            "(core instance (instantiate $module))".repeat(count)
        );
        wat::parse_str(text).unwrap()
    };
    for (within, beyond, cause) in [
        (
            holding(&"(memory 1)".repeat(8)),
            holding(&"(memory 1)".repeat(9)),
            "memories",
        ),
        (
            holding(&"(table 1 funcref)".repeat(32)),
            holding(&"(table 1 funcref)".repeat(33)),
            "tables",
        ),
        (
            holding("(table 100000 funcref)"),
            holding("(table 100001 funcref)"),
            "table",
        ),
        (instances(200), instances(201), "instances"),
    ] {
        assert_contains(&list(&beyond).refused(), &[cause]);
        watch(&[("within", within, "")]).allows("within_run", json!({}));
    }
}

#[test]
fn threads_gc_and_64_bit_memory_do_not_load() {
    for (items, cause) in [
        ("(memory 1 1 shared)", "threads"),
        (
            "(type $a (array i8)) (func (drop (array.new_default $a (i32.const -1))))",
            "gc",
        ),
        ("(memory i64 1)", "memory64"),
    ] {
        assert_contains(&list(&holding(items)).refused(), &["guest", cause]);
    }
    list(&holding("(memory 1 1)")).success();
}

#[test]
fn a_deeply_nested_component_is_refused_with_the_limit() {
    const HEADER: &[u8] = b"\0asm\x0d\0\x01\0";
    let nested = |depth: usize| {
        let mut bytes = holding("");
        for below in (0..depth).rev() {
            // A component section. Its size always takes five bytes, so each level adds the same.
            let size = HEADER.len() + below * (HEADER.len() + 6);
            bytes.push(4);
            bytes.extend(
                (0..5).map(|group| (size >> (7 * group)) as u8 & 0x7f | u8::from(group < 4) << 7),
            );
            bytes.extend(HEADER);
        }
        bytes
    };
    let project = Project::new();
    project.write("deep.wasm", nested(100_000));
    assert_contains(
        &project
            .run(&["tool:list", "--plugin", "deep.wasm"])
            .refused(),
        &["limit of 1000 modules and components"],
    );
    list(&nested(3)).success();
}

#[test]
fn compiled_code_is_not_taken_as_a_plugin() {
    let project = answering(1);
    fs::copy(code_of(&project), project.path("native.wasm")).unwrap();
    let refusal = project
        .run(&["tool:call", "run", "--plugin", "native.wasm"])
        .refused();
    assert_contains(&refusal, &["not a WebAssembly component"]);
    project
        .run(&["tool:call", "run", "--plugin", "guest.wasm"])
        .success();
}

#[test]
fn cached_code_that_was_altered_or_swapped_never_runs() {
    let (project, other) = (answering(1), answering(2));
    let (entry, foreign) = (code_of(&project), code_of(&other));
    let original = fs::read(&entry).unwrap();
    let mut altered = original.clone();
    altered[original.len() / 2] ^= 1;
    for bytes in [altered, fs::read(&foreign).unwrap()] {
        fs::remove_file(&entry).unwrap();
        fs::write(&entry, bytes).unwrap();
        assert_eq!(project.call("run", json!({})).ok(), 1);
        assert!(fs::read(&entry).unwrap() == original);
    }
}

#[test]
fn a_plugin_cannot_take_a_built_in_tools_name() {
    let project = Project::new();
    project.install("probe", "probe.wasm");
    let owner = |prefix: &str, tool: &str| {
        let plugins =
            "[plugins.files]\nsource = 'builtin:files'\n[plugins.probe]\nsource = 'probe.wasm'";
        project.write("toolcell.toml", format!("version = 1\n{plugins}\n{prefix}"));
        let owners = project
            .tools()
            .into_iter()
            .filter(|listed| listed["name"] == tool);
        owners
            .map(|listed| listed["plugin"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(owner("", "read_file"), ["files"]);
    assert_eq!(owner("prefix = 'probe'", "probe_read_file"), ["probe"]);
}
