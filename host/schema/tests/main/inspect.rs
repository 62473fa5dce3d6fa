//! Finding tools in components. These export what they import, and so need no code.

use serde_json::json;
use toolcell_schema::names;
use toolcell_schema::wit::{
    Component, MAX_DESCRIPTION_BYTES, MAX_FUNCTIONS, MAX_TOOLS, MAX_TYPE_DEPTH, WitType, inspect,
};

use crate::assert_contains;

const ORDERS: &str = r#"
    (type $status' (enum "open" "paid-up")) (export "status" (type $status (eq $status')))
    (type $order' (record (field "order-id" u8) (field "status" $status))) (export "order" (type $order (eq $order')))
    (export "find-order" (func (param "order-id" u8) (param "note" (option string)) (result (result $order (error string)))))"#;

fn interface(name: &str, members: &str) -> String {
    format!(
        r#"(import "{name}" (instance $"{name}" {members})) (export "{name}" (instance $"{name}"))"#
    )
}

fn function(name: &str, signature: &str) -> String {
    format!(r#"(import "{name}" (func ${name} {signature})) (export "{name}" (func ${name}))"#)
}

fn docs_section(contents: impl ToString) -> String {
    format!(
        r#"(@custom "package-docs" "\01" {:?})"#,
        contents.to_string()
    )
}

fn bytes(parts: &[String]) -> Vec<u8> {
    wat::parse_str(format!("(component {})", parts.concat())).unwrap()
}

fn component(parts: &[String]) -> Component {
    inspect(&bytes(parts)).unwrap()
}

fn tool_names(component: &Component) -> Vec<&str> {
    component
        .tools
        .iter()
        .map(|tool| tool.name.as_str())
        .collect()
}

#[test]
fn exported_functions_become_tools() {
    let found = component(&[
        interface("acme:shop/orders@1.0.0", ORDERS),
        function("ping", ""),
    ]);
    assert_eq!(found.imports, ["acme:shop/orders@1.0.0", "ping"]);
    assert_eq!(found.exports, found.imports);
    assert_eq!(tool_names(&found), ["find_order", "ping"]);

    let tool = &found.tools[0];
    assert_eq!(
        tool.function.interface.as_deref(),
        Some("acme:shop/orders@1.0.0")
    );
    assert_eq!(tool.function.export, "find-order");
    assert_eq!(
        tool.description,
        "find-order: func(order-id: u8, note: option<string>) -> result<order, string>"
    );
    let expected = json!({
        "type": "object",
        "properties": {
            "order_id": {"type": "integer", "minimum": 0, "maximum": 255},
            "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        },
        "required": ["order_id"],
        "additionalProperties": false,
    });
    assert_eq!(tool.input_schema, expected);
    let Some(WitType::Result { ok: Some(ok), .. }) = &tool.function.result else {
        panic!("{tool:?}")
    };
    let WitType::Named(order) = &**ok else {
        panic!("{ok:?}")
    };
    assert_eq!(
        order.qualified.as_deref(),
        Some("acme:shop/orders@1.0.0#order")
    );
    assert_eq!(
        (
            &found.tools[1].function.interface,
            &found.tools[1].output_schema
        ),
        (&None, &None)
    );
}

#[test]
fn doc_comments_become_descriptions() {
    let docs = json!({
        "worlds": {"shop": {"funcs": {"ping": format!("\u{1b}{}", "x".repeat(9000))}}},
        "interfaces": {"orders": {
            "funcs": {"find-order": {"docs": "Finds an order.", "stability": "unknown"}},
            "types": {
                "order": {"docs": "An order.", "items": {"status": "How far it is."}},
                "status": {"items": {"open": "Not paid."}},
            },
        }},
    });
    let found = component(&[
        interface("acme:shop/orders@1.0.0", ORDERS),
        function("ping", ""),
        docs_section(docs),
    ]);
    assert_eq!(found.tools[0].description, "Finds an order.");
    let order = found.tools[0].output_schema.as_ref().unwrap();
    assert_eq!(order["description"], "An order.");
    assert_eq!(
        order["properties"]["status"]["description"],
        "How far it is.\nopen: Not paid."
    );
    assert!(found.tools[1].description.starts_with("\\u{1b}x"));
    assert_eq!(
        found.tools[1].description.len(),
        MAX_DESCRIPTION_BYTES + '…'.len_utf8()
    );
}

#[test]
fn damaged_docs_leave_the_signature() {
    for docs in [
        "",
        "{",
        "[]",
        r#"{"worlds": {"w": {"funcs": {"ping": 7}}, "v": 1}}"#,
    ] {
        assert_eq!(
            component(&[function("ping", ""), docs_section(docs)]).tools[0].description,
            "ping: func()"
        );
    }
}

#[test]
fn shared_names_get_their_interface_in_front() {
    let describe = r#"(export "describe" (func))"#;
    let found = component(&[
        function("describe", ""),
        interface("a:b/orders", describe),
        interface("users", describe),
        interface("c:d/orders@2.0.0", describe),
        function(&"long".repeat(20), ""),
    ]);
    assert_eq!(
        tool_names(&found)[..3],
        ["describe", "orders_describe", "users_describe"]
    );
    assert!(names::is_valid(&found.tools[3].name));
    assert_contains(
        &found.withheld[0].reason,
        "`describe` of c:d/orders@2.0.0 would take the name",
    );
}

#[test]
fn what_has_no_json_form_is_withheld_and_the_rest_works() {
    let files = r#"
        (export "file" (type $file (sub resource)))
        (export "[method]file.size" (func (param "self" (borrow $file))))
        (export "open" (func (result (list (own $file)))))
        (export "follow" (func (result (stream u8))))
        (export "later" (func (result (future u8))))
        (export "wait" (func async))
        (export "run" (func))"#;
    let found = component(&[
        interface("a:b/files", files),
        interface(
            "wasi:cli/run@0.2.0",
            r#"(export "run" (func (result (result))))"#,
        ),
        interface("exports", r#"(export "init" (func))"#),
    ]);
    assert_eq!(tool_names(&found), ["run"]);
    let expected = [
        ("[method]file.size", "resource"),
        ("open", "resource"),
        ("follow", "stream"),
        ("later", "future"),
        ("wait", "async"),
        ("run_run", "entry point"),
    ];
    assert_eq!(found.withheld.len(), expected.len());
    for (withheld, (name, reason)) in found.withheld.iter().zip(expected) {
        assert_eq!(withheld.name, name);
        assert_contains(&withheld.reason, reason);
    }
}

#[test]
fn types_are_written_out_only_so_far() {
    let nested = |levels: usize, wrap: fn(usize) -> String| {
        let types: String = (1..=levels)
            .map(|level| format!("(type $t{level} {})", wrap(level - 1)))
            .collect();
        component(&[
            format!("(type $t0 bool) {types}"),
            function("f", &format!(r#"(param "p" $t{levels})"#)),
        ])
    };
    let doubling = |inner| format!("(tuple $t{inner} $t{inner})");
    assert_eq!(nested(10, doubling).tools.len(), 1);
    assert_contains(
        &nested(16, doubling).withheld[0].reason,
        "limit of 4096 parts",
    );

    let listing = |inner| format!("(list $t{inner})");
    assert_eq!(nested(MAX_TYPE_DEPTH - 1, listing).tools.len(), 1);
    assert_contains(
        &nested(MAX_TYPE_DEPTH, listing).withheld[0].reason,
        "limit of 20 levels",
    );
}

#[test]
fn the_deepest_type_can_be_stored() {
    let record = |level: usize| {
        format!(
            r#"(type $r{level} (record (field "a" $t{}))) (export "t{level}" (type $t{level} (eq $r{level})))"#,
            level - 1
        )
    };
    let records: String = (1..MAX_TYPE_DEPTH).map(record).collect();
    let members = format!(
        r#"(type $t0 bool) {records} (export "f" (func (param "p" $t{})))"#,
        MAX_TYPE_DEPTH - 1
    );
    let found = component(&[interface("a:b/c", &members)]);
    assert_eq!(found.tools.len(), 1);
    assert_eq!(
        serde_json::from_str::<Component>(&serde_json::to_string(&found).unwrap()).unwrap(),
        found
    );
}

#[test]
fn tools_are_counted_and_weighed() {
    let many = |count: usize, signature: &str| {
        let members: String = (0..count)
            .map(|index| format!(r#"(export "f{index}" (func (type $f)))"#))
            .collect();
        inspect(&bytes(&[interface(
            "a:b/c",
            &format!("(type $f (func {signature})) {members}"),
        )]))
    };
    let found = many(MAX_FUNCTIONS, "").unwrap();
    assert_eq!(
        (found.tools.len(), found.withheld.len()),
        (MAX_TOOLS, MAX_FUNCTIONS - MAX_TOOLS)
    );
    assert_contains(
        many(MAX_FUNCTIONS + 1, "").unwrap_err(),
        "limit of 2048 functions",
    );

    let param = |letter: &str| format!(r#"(param "{}" bool)"#, letter.repeat(90_000));
    let heavy = many(30, &param("a")).unwrap();
    assert_eq!(heavy.tools.len(), 23);
    assert_contains(&heavy.withheld[0].reason, "limit of 4 MiB");
    assert_contains(
        &many(1, &(param("a") + &param("b"))).unwrap().withheld[0].reason,
        "limit of 128 KiB",
    );
}
