//! A plain component's functions as tools: values, schemas, names and descriptions.

use serde_json::{Value, json};

use crate::support::{Project, assert_contains};

fn tool(tools: &[Value], name: &str) -> Value {
    tools
        .iter()
        .find(|tool| tool["name"] == name)
        .unwrap_or_else(|| panic!("{name} is not listed"))
        .clone()
}

#[test]
fn every_type_round_trips_and_matches_its_schemas() {
    let project = Project::with("types", "");
    let tools = project.tools();
    let lowest = json!({"a_u8": 0, "a_s8": -128, "a_u16": 0, "a_s16": -32768, "a_u32": 0, "a_s32": i32::MIN});
    let highest = json!({"a_u8": 255, "a_s8": 127, "a_u16": 65535, "a_s16": 32767, "a_u32": u32::MAX, "a_s32": i32::MAX});
    for (name, value) in [
        ("echo_bool", json!(true)),
        ("echo_integers", lowest),
        ("echo_integers", highest),
        ("echo_u64", json!(u64::MAX)),
        ("echo_s64", json!(i64::MIN)),
        ("echo_f32", json!(1.5)),
        ("echo_f64", json!(0.1)),
        ("echo_char", json!("🦀")),
        ("echo_string", json!("é\n\"\u{0}")),
        ("echo_bytes", json!("AP/+")),
        ("echo_list", json!([1, 2, 3])),
        ("echo_tuple", json!(["a", 1, false])),
        (
            "echo_record",
            json!({"full_name": "n", "age": 3, "tags": ["t"]}),
        ),
        ("echo_enum", json!("dark-green")),
        ("echo_flags", json!(["can-read", "can-write"])),
        ("echo_flags", json!([])),
        ("echo_variant", json!("empty")),
        ("echo_variant", json!({"circle": 2.5})),
        ("echo_variant", json!({"at-point": {"x": 1, "y": -1}})),
        ("echo_option", json!(null)),
        ("echo_option", json!("there")),
        ("echo_nested_option", json!(null)),
        ("echo_nested_option", json!({"some": null})),
        ("echo_nested_option", json!({"some": 7})),
        ("echo_results", json!([{"ok": 1}, {"err": "no"}])),
    ] {
        let (arguments, tool) = (json!({"value": value}), tool(&tools, name));
        assert_eq!(project.call(name, arguments.clone()).ok(), value, "{name}");
        assert!(
            jsonschema::is_valid(&tool["input_schema"], &arguments),
            "{arguments}: {tool:#}"
        );
        assert!(
            jsonschema::is_valid(&tool["output_schema"], &value),
            "{value}: {tool:#}"
        );
    }
}

#[test]
fn bytes_arrive_decoded() {
    assert_eq!(
        Project::with("types", "")
            .call("byte_sum", json!({"bytes": "AP/+"}))
            .ok(),
        509
    );
}

#[test]
fn floats_that_are_not_finite_come_back_as_strings() {
    let project = Project::with("types", "");
    let schema = tool(&project.tools(), "divide")["output_schema"].take();
    for (dividend, quotient) in [(0, "NaN"), (1, "Infinity"), (-1, "-Infinity")] {
        let output = project
            .call("divide", json!({"dividend": dividend, "divisor": 0}))
            .ok();
        assert_eq!(output, quotient);
        assert!(jsonschema::is_valid(&schema, &output), "{schema}");
    }
}

#[test]
fn options_may_be_left_out() {
    let project = Project::with("types", "");
    assert_eq!(
        project.call("greet", json!({"first_name": "you"})).ok(),
        "Hello, you"
    );
    assert_eq!(
        project
            .call("greet", json!({"first_name": "you", "title": "dear"}))
            .ok(),
        "Hello, dear you"
    );
    let person = project
        .call(
            "echo_record",
            json!({"value": {"full_name": "n", "tags": []}}),
        )
        .ok();
    assert_eq!(
        (&person["full_name"], &person["age"]),
        (&json!("n"), &Value::Null)
    );
}

#[test]
fn a_result_is_its_value_or_a_failure() {
    let project = Project::with("types", "");
    assert_eq!(project.call("halve", json!({"whole_number": 8})).ok(), 4);
    assert_eq!(
        project
            .call("halve", json!({"whole_number": 7}))
            .error("failed"),
        "7 is odd"
    );
    assert_contains(
        &project.call("fail_with_record", json!({})).error("failed"),
        &["41", "42"],
    );
    assert_eq!(project.call("do_nothing", json!({})).ok(), Value::Null);
}

#[test]
fn schemas_carry_bounds_and_requirements() {
    let tools = Project::with("types", "").tools();
    let byte = tool(&tools, "echo_u8");
    for schema in [
        &byte["input_schema"]["properties"]["value"],
        &byte["output_schema"],
    ] {
        assert_eq!(
            json!([schema["type"], schema["minimum"], schema["maximum"]]),
            json!(["integer", 0, 255])
        );
    }
    assert_eq!(
        tool(&tools, "greet")["input_schema"]["required"],
        json!(["first_name"])
    );
}

#[test]
fn functions_of_one_name_get_their_interface_in_front() {
    let project = Project::with("types", "");
    assert_eq!(project.call("orders_describe", json!({})).ok(), "an order");
    assert_eq!(project.call("users_describe", json!({})).ok(), "a user");
    project.call("describe", json!({})).error("unknown-tool");
}

#[test]
fn long_names_are_cut_and_stay_distinct() {
    let project = Project::with("types", "");
    let names = project.run(&["tool:list", "--json"]).tool_names();
    for name in &names {
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        assert!(name.len() <= 64 && name.chars().all(allowed), "{name}");
    }
    let long: Vec<_> = names
        .iter()
        .filter(|name| name.starts_with("a_function_whose_name"))
        .collect();
    let results: Vec<_> = long
        .iter()
        .map(|name| format!("{name} = {}", project.call(name, json!({})).ok()))
        .collect();
    // Prompts and allow-lists hold these names, so the hash must never change.
    insta::assert_snapshot!(results.join("\n"), @"
    a_function_whose_name_goes_on_for_much_longer_than_any__259df906 = 1
    a_function_whose_name_goes_on_for_much_longer_than_any__bb0792b0 = 2
    ");
}

#[test]
fn a_function_with_a_resource_is_withheld_with_the_reason() {
    let project = Project::with("types", "");
    let listing = project.run(&["tool:list", "--json"]).success();
    assert!(
        !listing
            .tool_names()
            .iter()
            .any(|name| name.contains("counter") || name.contains("increment"))
    );
    assert_contains(&listing.stderr, &["new_counter", "resource"]);
    project.call("new_counter", json!({})).error("unknown-tool");
}

#[test]
fn descriptions_are_doc_comments_or_else_the_signature() {
    let tools = Project::with("types", "").tools();
    let description = |name| {
        tool(&tools, name)["description"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    assert_eq!(description("greet"), "Greets someone by name.");
    assert_eq!(
        description("halve"),
        "Halves an even number.\n\nAn odd number is an error."
    );
    assert_eq!(description("orders_describe"), "Describes an order.");
    assert_eq!(description("users_describe"), "Describes a user.");
    insta::assert_snapshot!(description("echo_tuple"), @"echo-tuple: func(value: tuple<string, u32, bool>) -> tuple<string, u32, bool>");
}

#[test]
fn the_operators_description_comes_first() {
    let tools = Project::with("types", "tools.greet.description = 'Says hello.'").tools();
    assert_eq!(tool(&tools, "greet")["description"], "Says hello.");
}
