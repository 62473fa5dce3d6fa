//! Time, memory and what outlasts a call.

use serde_json::json;

use super::guests::{ENDLESS, MEMORY, SHORT_TIMEOUT, component, holding, repeated, running, watch};
use super::watched::Watched;
use crate::support::assert_contains;

#[test]
fn a_loop_times_out_wherever_guest_code_runs() {
    let guest = |[start, realloc, after]: [&str; 3]| {
        let module = format!(
            r#"(memory (export "memory") 1)
            (func $start {start}) (start $start)
            (func (export "realloc") (param i32 i32 i32 i32) (result i32) {realloc} i32.const 8)
            (func (export "run") (param i32 i32) (result i32) local.get 1)
            (func (export "after") (param i32) {after})"#
        );
        let hooks =
            r#"(realloc (core func $guest "realloc")) (post-return (core func $guest "after"))"#;
        component(
            r#"(param "text" string) (result u32)"#,
            &format!("{MEMORY} {hooks}"),
            &module,
        )
    };
    let mut server = watch(&[
        ("start", guest([ENDLESS, "", ""]), SHORT_TIMEOUT),
        ("realloc", guest(["", ENDLESS, ""]), SHORT_TIMEOUT),
        ("after", guest(["", "", ENDLESS]), SHORT_TIMEOUT),
        ("none", guest(["", "", ""]), ""),
    ]);
    for tool in ["start_run", "realloc_run", "after_run"] {
        server.refuses(tool, json!({"text": "four"}), "timeout");
    }
    assert_eq!(server.allows("none_run", json!({"text": "four"})), 4);
}

#[test]
fn sleepers_that_time_out_give_their_places_back() {
    let mut server = Watched::probe(&format!(
        "tools.sleep_for.{SHORT_TIMEOUT}\n[plugins.patient]\nsource = 'probe.wasm'\nprefix = 'patient'"
    ));
    let forever = json!({"milliseconds": u64::MAX});
    // Each round takes every place, so a place that was kept would leave a call of the next one out.
    for _ in 0..3 {
        for _ in 0..32 {
            server.client.start_call("sleep_for", forever.clone());
        }
        server.assert_contained("sleep_for", "timeout", 32);
    }
    server.allows("patient_sleep_for", json!({"milliseconds": 1}));
}

#[test]
fn large_copies_do_not_outrun_the_timeout() {
    let marked =
        "(if (i32.load (i32.const 0)) (then unreachable)) (i32.store (i32.const 0) (i32.const 1))";
    let copy = repeated("(memory.copy (i32.const 4) (i32.const 8) (i32.const 0xfff0000))");
    let guest = running("(memory 4096)", &format!("{marked} {copy}"));
    let mut server = watch(&[
        ("hurried", guest.clone(), SHORT_TIMEOUT),
        ("patient", guest, ""),
    ]);
    server.refuses("hurried_run", json!({"n": u32::MAX}), "timeout");
    assert_eq!(server.allows("patient_run", json!({"n": 1})), 7);
}

#[test]
fn memories_and_tables_share_one_budget() {
    let grown = |grow: &str| {
        format!("(if (i32.eq ({grow} (local.get $n)) (i32.const -1)) (then unreachable))")
    };
    let memories = running(
        "(memory $a 0) (memory $b 0)",
        &(grown("memory.grow $a") + &grown("memory.grow $b")),
    );
    let table = running(
        "(memory 12) (table 0 funcref)",
        &grown("table.grow (ref.null func)"),
    );
    let limit = "limits.memory = '1MiB'";
    let mut server = watch(&[
        ("memories", memories, limit),
        ("table", table.clone(), limit),
        ("roomy", table, ""),
    ]);
    for (tool, within, beyond) in [
        ("memories_run", 8, 9),
        ("table_run", 30_000, 40_000),
        ("roomy_run", 100_000, u32::MAX - 1),
    ] {
        assert_contains(
            &server.refuses(tool, json!({"n": beyond}), "limit"),
            &["memory"],
        );
        assert_eq!(server.allows(tool, json!({"n": within})), 7);
    }
}

#[test]
fn a_huge_initial_memory_is_refused_and_the_pool_stays_whole() {
    let guest = |pages| holding(&format!("(table 1 funcref) (memory 1) (memory {pages})"));
    let mut server = watch(&[("huge", guest(65_536), ""), ("small", guest(1), "")]);
    // More than the pool has memories, each failing with one already taken.
    for _ in 0..300 {
        assert_contains(
            &server.client.call_error("huge_run", json!({})),
            &["limit: ", "memory"],
        );
    }
    server.assert_contained("huge_run", "limit", 300);
    assert_eq!(server.allows("small_run", json!({})), 7);
}

#[test]
fn a_guests_own_handles_are_limited() {
    let guest = wat::parse_str(format!(
        r#"(component
            (type $thing (resource (rep i32)))
            (core func $new (canon resource.new $thing))
            (core module $module
                (import "" "new" (func $new (param i32) (result i32)))
                (func (export "run") (param $n i32) {}))
            (core instance $guest (instantiate $module (with "" (instance (export "new" (func $new))))))
            (func (export "run") (param "n" u32) (canon lift (core func $guest "run"))))"#,
        repeated("(drop (call $new (i32.const 0)))")
    ));
    let mut server = watch(&[("hoard", guest.unwrap(), "")]);
    assert_contains(
        &server.refuses("hoard_run", json!({"n": u32::MAX}), "crashed"),
        &["handle limit"],
    );
    server.allows("hoard_run", json!({"n": 4000}));
}

#[test]
fn no_marker_in_memory_globals_or_tables_reaches_another_call() {
    // Counts the markers that it finds and then leaves them, `n` times over.
    let guest = |pages: u32| {
        let module = format!(
            r#"(memory {pages}) (data (i32.const 0) "image") (global $mark (mut i32) (i32.const 0))
            (table 1 funcref) (elem declare func $visit)
            (func $swap (param $at i32) (result i32)
                (i32.load (local.get $at)) (i32.store (local.get $at) (i32.const 1)))
            (func $visit (result i32)
                (i32.add (call $swap (i32.const 16)) (call $swap (i32.const 0x90000)))
                (i32.add (global.get $mark))
                (i32.add (i32.eqz (ref.is_null (table.get (i32.const 0)))))
                (global.set $mark (i32.const 1))
                (table.set (i32.const 0) (ref.func $visit)))
            (func (export "run") (param $n i32) (result i32) (local $found i32)
                (drop (memory.grow (i32.const 10)))
                {} local.get $found)"#,
            repeated("(local.set $found (call $visit))")
        );
        component(r#"(param "n" u32) (result u32)"#, "", &module)
    };
    let mut server = watch(&[("one", guest(1), ""), ("other", guest(2), "")]);
    assert_eq!(server.allows("one_run", json!({"n": 2})), 4);
    for tool in ["one_run", "one_run", "other_run"].repeat(40) {
        assert_eq!(server.allows(tool, json!({"n": 1})), 0);
    }
}
