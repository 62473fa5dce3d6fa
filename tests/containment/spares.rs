//! An instance that was made between two calls is no different from one that its call makes.

use serde_json::{Value, json};

use super::guests::{ENDLESS, SHORT_TIMEOUT, running, watch};
use super::watched::Watched;

/// A component whose core module imports `$give_up`, which ends its call as `limit`. `one` and `other` return 7.
fn two_tools(items: &str) -> Vec<u8> {
    let text = format!(
        r#"(component
            (import "toolcell:plugin/context@1.1.0" (instance $context (export "result-too-large" (func))))
            (core func $give_up (canon lower (func $context "result-too-large")))
            (core module $module
                (import "host" "give-up" (func $give_up))
                {items}
                (func (export "run") (result i32) i32.const 7))
            (core instance $guest (instantiate $module (with "host" (instance (export "give-up" (func $give_up))))))
            (func (export "one") (result u32) (canon lift (core func $guest "run")))
            (func (export "other") (result u32) (canon lift (core func $guest "run"))))"#
    );
    wat::parse_str(text).unwrap()
}

/// The kind of each call's failure, or nothing for a success. No call comes between them, which would replace the spare.
fn failures_in_a_row(server: &mut Watched, calls: &[(&str, Value)]) -> Vec<String> {
    let failure = |(tool, arguments): &(&str, Value)| {
        let id = server.client.start_call(tool, arguments.clone());
        let result = server.client.result(id);
        let text = result["content"][0]["text"].as_str().unwrap();
        text.split_once(": ").unwrap_or_default().0.to_owned()
    };
    calls.iter().map(failure).collect()
}

#[test]
fn a_start_function_runs_in_the_call_that_it_serves() {
    let starting = |code| two_tools(&format!("(func $start {code}) (start $start)"));
    let mut server = watch(&[
        ("loud", starting("call $give_up"), ""),
        ("quiet", starting(""), ""),
    ]);
    for (tool, failure) in [("loud_one", "limit"), ("quiet_one", "")] {
        let calls = vec![(tool, json!({})); 3];
        assert_eq!(failures_in_a_row(&mut server, &calls), [failure; 3]);
    }
}

#[test]
fn a_call_gets_no_instance_that_its_own_memory_limit_would_refuse() {
    let table = "tools.other.limits.memory = '1MiB'";
    let mut server = watch(&[("big", two_tools("(memory 32)"), table)]);
    let calls = ["big_one", "big_other", "big_one"].map(|tool| (tool, json!({})));
    assert_eq!(failures_in_a_row(&mut server, &calls), ["", "limit", ""]);
}

#[test]
fn what_a_spare_has_allocated_counts_against_its_call() {
    let growing = "(if (i32.lt_s (memory.grow (local.get $n)) (i32.const 0)) (then unreachable))";
    let guest = running("(memory 24)", growing);
    let mut server = watch(&[("grow", guest, "limits.memory = '2MiB'")]);
    let calls = [8, 8, 9, 8].map(|pages| ("grow_run", json!({"n": pages})));
    assert_eq!(
        failures_in_a_row(&mut server, &calls),
        ["", "", "limit", ""]
    );
}

#[test]
fn a_loop_in_a_spare_times_out() {
    let guest = running("", &format!("(if (local.get $n) (then {ENDLESS}))"));
    let mut server = watch(&[("count", guest, SHORT_TIMEOUT)]);
    let calls = [0, 0, 1, 0].map(|n| ("count_run", json!({"n": n})));
    assert_eq!(
        failures_in_a_row(&mut server, &calls),
        ["", "", "timeout", ""]
    );
}

#[test]
fn a_spare_has_the_rights_of_its_own_call_and_nothing_of_the_last() {
    let mut server = Watched::probe("read = ['guarded']\ntools.open_many.read = []");
    let path = "guarded/canary.txt";
    let calls = [
        ("read_file", json!({"path": path})),
        ("read_file", json!({"path": path})),
        (
            "open_many",
            json!({"path": path, "count": 1, "keep": false}),
        ),
        ("read_file", json!({"path": path})),
    ];
    assert_eq!(
        failures_in_a_row(&mut server, &calls),
        ["", "", "denied", ""]
    );
}
