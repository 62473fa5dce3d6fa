//! Giving arguments to `tool:call`, and what happens to bad ones.

use serde_json::json;

use crate::support::{Project, assert_contains};

#[test]
fn arguments_come_as_json_a_file_stdin_or_pairs() {
    let project = Project::with("echo", "");
    let arguments = r#"{"text": "a=é b"}"#;
    project.write("my arguments.json", arguments);
    for form in [arguments, "@my arguments.json", "-", "text=a=é b"] {
        assert_eq!(
            project
                .run_with_stdin(&["tool:call", "echo", form], arguments)
                .success()
                .stdout,
            "a=é b"
        );
    }
    assert_contains(
        &project
            .run(&["tool:call", "echo", "@absent.json"])
            .refused(),
        &["absent.json"],
    );
}

#[test]
fn a_key_that_is_given_twice_is_refused() {
    let project = Project::with("types", "");
    for (arguments, key) in [
        (r#"{"value": 1, "value": 2}"#, "`value`"),
        (r#"{"value": 1, "\u0076alue": 1}"#, "`value`"),
        (r#"{"value": [{"x": 1, "x": 2}]}"#, "`x`"),
    ] {
        project.write("arguments.json", arguments);
        for form in [arguments, "@arguments.json", "-"] {
            let refusal = project
                .run_with_stdin(&["tool:call", "echo_u8", form], arguments)
                .refused();
            assert_contains(&refusal, &[key, "is given twice", "give each key once"]);
        }
    }
    let quoted = |point: &str| project.call("echo_variant", json!({"value": {"at-point": point}}));
    assert_contains(
        &quoted(r#"{"x": 1, "x": 2, "y": 3}"#).error("invalid-arguments"),
        &["at-point"],
    );
    assert_eq!(
        quoted(r#"{"x": 1, "y": 3}"#).ok(),
        json!({"at-point": {"x": 1, "y": 3}})
    );
    let alike = json!([{"ok": 1}, {"ok": 2}]);
    assert_eq!(
        project.call("echo_results", json!({"value": alike})).ok(),
        alike
    );
}

#[test]
fn pairs_take_the_type_that_the_schema_wants() {
    let project = Project::with("types", "");
    let call = |words: &[&str]| {
        project
            .run(&[&["tool:call", "--json"], words].concat())
            .outcome()
            .ok()
    };
    assert_eq!(call(&["divide", "dividend=1", "divisor=4"]), 0.25);
    assert_eq!(call(&["echo_string", "value=10"]), "10");
    assert_eq!(call(&["orders_describe"]), "an order");
}

#[test]
fn strings_are_converted_only_where_no_string_is_allowed() {
    let project = Project::with("types", "");
    for (tool, sent, wanted) in [
        ("echo_u8", json!("10"), json!(10)),
        ("echo_u64", json!("18446744073709551615"), json!(u64::MAX)),
        (
            "echo_s64",
            json!("-9007199254740993"),
            json!(-9007199254740993_i64),
        ),
        ("echo_bool", json!("true"), json!(true)),
        ("echo_bool", json!("True"), json!(true)),
        ("echo_bool", json!("False"), json!(false)),
        ("echo_nested_option", json!("None"), json!(null)),
        ("echo_string", json!("True"), json!("True")),
        ("echo_option", json!("None"), json!("None")),
        ("echo_list", json!("[1]"), json!([1])),
        ("echo_list", json!(["1", 2]), json!([1, 2])),
        (
            "echo_record",
            json!(r#"{"full_name": "1", "age": 2, "tags": []}"#),
            json!({"full_name": "1", "age": 2, "tags": []}),
        ),
        ("echo_string", json!("[1]"), json!("[1]")),
        ("echo_option", json!("null"), json!("null")),
    ] {
        assert_eq!(
            project.call(tool, json!({"value": sent})).ok(),
            wanted,
            "{tool} {sent}"
        );
    }
}

#[test]
fn an_error_names_the_field_what_was_expected_and_what_came() {
    let project = Project::with("types", "");
    let errors = [
        ("echo_u8", json!({"value": 256})),
        ("echo_u8", json!({"value": "ten"})),
        ("echo_u8", json!({"value": 1.5})),
        ("echo_u64", json!({"value": "18446744073709551616"})),
        ("echo_string", json!({"value": 10})),
        ("echo_char", json!({"value": "ab"})),
        ("echo_bytes", json!({"value": "not base64!"})),
        ("echo_enum", json!({"value": "blue"})),
        ("echo_flags", json!({"value": ["can-fly"]})),
        ("echo_tuple", json!({"value": ["a", 1]})),
        (
            "echo_variant",
            json!({"value": {"at-point": {"x": 1, "y": false}}}),
        ),
        (
            "echo_record",
            json!({"value": {"full_name": "n", "tags": ["a", {}]}}),
        ),
        ("greet", json!({})),
        ("greet", json!({"first_name": "you", "titel": "dear"})),
    ]
    .map(|(tool, arguments)| {
        format!(
            "> {tool} {arguments}\n{}",
            project
                .call(tool, arguments.clone())
                .error("invalid-arguments")
        )
    });
    insta::assert_snapshot!(errors.join("\n"), @r#"
    > echo_u8 {"value":256}
    `value`: expected an integer from 0 to 255, got 256
    > echo_u8 {"value":"ten"}
    `value`: expected an integer from 0 to 255, got "ten"
    > echo_u8 {"value":1.5}
    `value`: expected an integer from 0 to 255, got 1.5
    > echo_u64 {"value":"18446744073709551616"}
    `value`: expected an integer from 0 to 18446744073709551615, got "18446744073709551616"
    > echo_string {"value":10}
    `value`: expected a string, got 10
    > echo_char {"value":"ab"}
    `value`: expected a string of length 1, got "ab"
    > echo_bytes {"value":"not base64!"}
    `value`: expected bytes as a padded base64 string, got "not base64!"
    > echo_enum {"value":"blue"}
    `value`: expected "red" or "dark-green", got "blue"
    > echo_flags {"value":["can-fly"]}
    `value[0]`: expected "can-read" or "can-write", got "can-fly"
    > echo_tuple {"value":["a",1]}
    `value`: expected an array of length 3, got ["a",1]
    > echo_variant {"value":{"at-point":{"x":1,"y":false}}}
    `value.at-point.y`: expected an integer from -2147483648 to 2147483647, got false
    > echo_record {"value":{"full_name":"n","tags":["a",{}]}}
    `value.tags[1]`: expected a string, got {}
    > greet {}
    `first_name`: expected a string, but it is missing
    > greet {"first_name":"you","titel":"dear"}
    `titel`: unknown key; the nearest known key is `title` (known: first_name, title)
    "#);
}

#[test]
fn no_guest_code_runs_on_invalid_arguments() {
    let project = Project::with("types", "");
    assert_contains(
        &project.call("halve", json!({"whole_number": 2})).stderr,
        &["halve is running"],
    );
    let refused = project.call("halve", json!({"whole_number": -2}));
    refused.error("invalid-arguments");
    assert!(!refused.stderr.contains("halve is running"));
}

#[test]
fn an_unknown_tool_names_the_nearest() {
    insta::assert_snapshot!(Project::with("probe", "").call("raed_file", json!({})).error("unknown-tool"), @"there is no tool named `raed_file`; the nearest is `read_file`");
}

#[test]
fn malformed_json_is_bad_usage() {
    let project = Project::with("echo", "");
    insta::assert_snapshot!(project.run(&["tool:call", "echo", r#"{"text": "#]).refused(), @"
    error: the arguments are not usable JSON: EOF while parsing a value at line 1 column 9
      give one JSON object in UTF-8 that nests no deeper than 64 levels
    ");
    insta::assert_snapshot!(project.run(&["tool:call", "echo", "hello"]).refused(), @"error: `hello` is not key=value: give one JSON object, @FILE, - for stdin, or key=value pairs");
    assert_contains(
        &project
            .run_with_stdin(&["tool:call", "echo", "-"], b"{\"text\": \"\xff\"}")
            .refused(),
        &["JSON"],
    );
}

#[test]
fn deep_json_is_refused_with_the_limit() {
    let project = Project::with("echo", "");
    let call = |levels: usize| {
        let arguments = format!(
            r#"{{"text": {}{}}}"#,
            "[".repeat(levels - 1),
            "]".repeat(levels - 1)
        );
        project.run_with_stdin(&["tool:call", "echo", "-"], arguments)
    };
    let deepest = call(64).exits(1).stderr;
    assert_contains(&deepest, &["invalid-arguments", "expected a string"]);
    assert!(!deepest.contains("64 levels"));
    for levels in [65, 200_000] {
        assert_contains(&call(levels).refused(), &["64 levels"]);
    }
}

#[test]
fn large_arguments_are_refused_with_the_limit() {
    let project = Project::with("echo", "limits.output = '16MiB'");
    let call = |bytes: usize| {
        project.run_with_stdin(
            &["tool:call", "echo", "-"],
            format!(r#"{{"text":"{}"}}"#, "x".repeat(bytes)),
        )
    };
    assert_eq!(call(7 << 20).success().stdout.len(), 7 << 20);
    assert_contains(
        &call(8 << 20).refused(),
        &["larger than the limit of 8 MiB"],
    );
}

#[test]
fn a_whole_number_may_be_written_with_a_point() {
    let project = Project::new();
    project.write("a.txt", "one\ntwo\n");
    let flags = ["--plugin", "builtin:files", "--allow-read", "."];
    let from = |line| {
        project.call_with(
            "read_file",
            json!({"path": "a.txt", "start_line": line}),
            &flags,
        )
    };
    assert_eq!(from(json!(2.0)).ok(), "two\n");
    assert_eq!(from(json!("-1.0")).ok(), "two\n");
    from(json!(2.5)).error("invalid-arguments");
}
