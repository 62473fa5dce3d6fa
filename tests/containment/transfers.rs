//! Values that cross between a guest and the host.

use serde_json::json;

use super::guests::{MEMORY, component, repeated, watch};
use super::watched::{CANARY, Watched};
use crate::support::assert_contains;

const SMALL_OUTPUT: &str = "limits.output = '64KiB'";

#[test]
fn a_result_whose_items_overlap_is_counted_in_full() {
    // `n` strings, which are all the same 32 KiB.
    let item = "(i64.store (i32.shl (local.get $n) (i32.const 3)) (i64.const 0x8000_00100000))";
    let module = format!(
        r#"(memory (export "memory") 17)
        (func (export "run") (param $n i32) (result i32)
            (memory.fill (i32.const 0x100000) (i32.const 120) (i32.const 0x8000))
            (i32.store (i32.const 0) (i32.const 8)) (i32.store (i32.const 4) (local.get $n))
            {} i32.const 0)"#,
        repeated(item)
    );
    let guest = component(r#"(param "n" u32) (result (list string))"#, MEMORY, &module);
    let mut server = watch(&[("overlap", guest, SMALL_OUTPUT)]);
    assert_contains(
        &server.refuses("overlap_run", json!({"n": 100_000}), "limit"),
        &["handed over"],
    );
    assert_eq!(
        server.allows("overlap_run", json!({"n": 1})),
        json!(["x".repeat(0x8000)])
    );
}

#[test]
fn an_argument_whose_items_overlap_is_counted_in_full() {
    // `n` headers named `x`, whose values are all the same 16 KiB. It returns 0 if they were taken.
    let entry = "(i64.store (i32.shl (local.get $n) (i32.const 4)) (i64.const 0x1_00200000))
        (i64.store offset=8 (i32.shl (local.get $n) (i32.const 4)) (i64.const 0x4000_00200000))";
    let guest = wat::parse_str(format!(
        r#"(component
            (import "wasi:http/types@0.2.0" (instance $http
                (export "fields" (type $fields (sub resource)))
                (type $cases (variant (case "invalid-syntax") (case "forbidden") (case "immutable")))
                (export "header-error" (type $error (eq $cases)))
                (export "[static]fields.from-list" (func (param "entries" (list (tuple string (list u8))))
                    (result (result (own $fields) (error $error)))))))
            (core module $storage (memory (export "memory") 33))
            (core instance $storage (instantiate $storage))
            (core func $from-list
                (canon lower (func $http "[static]fields.from-list") (memory (core memory $storage "memory"))))
            (core module $module
                (import "storage" "memory" (memory 33))
                (import "" "from-list" (func $from-list (param i32 i32 i32)))
                (func (export "run") (param $n i32) (result i32) (local $count i32)
                    (local.set $count (local.get $n))
                    (memory.fill (i32.const 0x200000) (i32.const 120) (i32.const 0x4000))
                    {}
                    (call $from-list (i32.const 16) (local.get $count) (i32.const 0))
                    (i32.load8_u (i32.const 0))))
            (core instance $guest (instantiate $module
                (with "storage" (instance $storage)) (with "" (instance (export "from-list" (func $from-list))))))
            (func (export "run") (param "n" u32) (result u32) (canon lift (core func $guest "run"))))"#,
        repeated(entry)
    ));
    let mut server = watch(&[("overlap", guest.unwrap(), SMALL_OUTPUT)]);
    assert_contains(
        &server.refuses("overlap_run", json!({"n": 100_000}), "limit"),
        &["handed over"],
    );
    assert_eq!(server.allows("overlap_run", json!({"n": 1})), 0);
}

#[test]
fn a_huge_read_write_or_random_request_allocates_nothing_of_its_size() {
    let mut server = Watched::probe("read = ['guarded']\nwrite = ['out']");
    let open = json!({"open-at": ["guarded/canary.txt", ["read"]]});
    let steps =
        json!({"steps": [open, {"read": [0, u64::MAX]}, {"read-via-stream": [0, u64::MAX]}]});
    assert_eq!(
        server.allows("raw_fs", steps),
        json!(["ok", CANARY, CANARY])
    );
    for length in [1 << 30, u64::MAX] {
        server.refuses("random_bytes", json!({"count": length}), "crashed");
    }
    server.allows("random_bytes", json!({"count": 16}));
    for path in [json!("out/file"), json!(null)] {
        let write = |length: u64, zeroes| json!({"path": path, "length": length, "zeroes": zeroes});
        server.refuses("write_at_once", write(1 << 30, true), "crashed");
        server.refuses("write_at_once", write(u64::MAX, true), "crashed");
        assert_contains(
            &server.refuses("write_at_once", write(32 << 20, false), "limit"),
            &["handed over"],
        );
        server.allows("write_at_once", write(100, true));
        server.allows("write_at_once", write(100, false));
    }
    #[cfg(target_os = "linux")]
    assert!(super::process::Process::of(&server.project).status("VmHWM") < 512 << 10);
}

#[test]
fn a_malformed_value_is_an_error() {
    // Returns `n` as a value of this type, or as the address of one.
    let returning = |result: &str| {
        let text = format!(
            r#"(component
                (type $defined {result})
                (export $result "value" (type $defined))
                (core module $module
                    (memory (export "memory") 1)
                    (data (i32.const 0) "\40\00\00\00\02\00\00\00" "\42\00\00\00\02\00\00\00")
                    (data (i32.const 16) "\ff\ff\00\00\02\00\00\00" "\40\00\00\00\ff\ff\ff\7f")
                    (data (i32.const 64) "ok\ff\fe")
                    (func (export "run") (param i32) (result i32) local.get 0))
                (core instance $guest (instantiate $module))
                (func (export "run") (param "n" u32) (result $result)
                    (canon lift (core func $guest "run") {MEMORY})))"#
        );
        wat::parse_str(text).unwrap()
    };
    let mut server = watch(&[
        ("text", returning("string"), ""),
        ("letter", returning("char"), ""),
        ("case", returning(r#"(enum "a" "b")"#), ""),
        ("maybe", returning("(option u8)"), ""),
        ("bits", returning(r#"(flags "a" "b")"#), ""),
    ]);
    // Bad UTF-8, two strings that leave the memory, and a result that is misaligned or outside it.
    for n in [8, 16, 24, 1, 65_536, u32::MAX - 3] {
        server.refuses("text_run", json!({"n": n}), "crashed");
    }
    for (tool, n) in [("letter_run", 0xd800), ("case_run", 2), ("maybe_run", 64)] {
        server.refuses(tool, json!({"n": n}), "crashed");
    }
    for (tool, n, value) in [
        ("text_run", 0, json!("ok")),
        ("letter_run", 97, json!("a")),
        ("case_run", 1, json!("b")),
        ("maybe_run", 32, json!(null)),
        // The canonical ABI ignores bits that name no flag.
        ("bits_run", u32::MAX, json!(["a", "b"])),
    ] {
        assert_eq!(server.allows(tool, json!({"n": n})), value);
    }
}

#[test]
fn a_timestamp_out_of_range_is_an_error() {
    let mut server = Watched::probe("write = ['out']");
    server.project.write("out/file", "");
    let ways = |seconds: u64| {
        [
            json!({"set-times-at": ["out/file", seconds]}),
            json!({"set-times": seconds}),
        ]
        .map(|step| {
            let open = json!({"open-at": ["out/file", ["write"]]});
            let handle = u32::from(step.get("set-times").is_some());
            json!({"steps": [open, {"select": handle}, step]})
        })
    };
    for (bad, good) in ways(u64::MAX).into_iter().zip(ways(1000)) {
        assert_contains(&server.refuses("raw_fs", bad, "failed"), &["overflow"]);
        server.allows("raw_fs", good);
    }
}
