use std::collections::HashMap;

use toolcell_sdk::prelude::*;
use toolcell_sdk::testing::{Plugin, TestHost};

/// One version of a plugin, whose tools replace and show its fields.
macro_rules! version {
    ($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty = $default:expr),* }) => {
        #[derive(Serialize, Deserialize)]
        struct $name { $($(#[$attribute])* $field: $type),* }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default),* }
            }
        }

        #[agent_tools]
        impl $name {
            /// Replace the state.
            fn set(&mut self, to: Value) -> Result<()> {
                *self = toolcell_sdk::serde_json::from_value(to)?;
                Ok(())
            }

            /// Show the state.
            fn get(&self) -> Value {
                json!(self)
            }
        }
    };
}

version!(First { a: u8 = 1 });
version!(Added { a: u8 = 1, #[serde(skip_serializing_if = "Option::is_none")] b: Option<u8> = Some(2) });
version!(Skipping { a: u8 = 1, #[serde(skip_serializing_if = "Vec::is_empty")] b: Vec<u8> = vec![] });
version!(Renamed {
    #[serde(alias = "a")]
    c: u8 = 3
});
version!(Retyped {
    a: String = String::new()
});

#[derive(Default, Serialize, Deserialize)]
struct Ratio(f64);

#[agent_tools]
impl Ratio {
    /// Divide, and perhaps fail afterwards.
    fn divide(&mut self, top: f64, bottom: f64) -> Result<f64> {
        let before = std::mem::replace(&mut self.0, top / bottom);
        if top < 0.0 {
            bail!("negative");
        }
        Ok(before)
    }
}

fn set<P: Plugin>(host: &TestHost, to: Value) {
    host.call::<P>("set", json!({"to": to})).unwrap();
}

fn get<P: Plugin>(host: &TestHost) -> Value {
    host.call::<P>("get", json!({})).unwrap()
}

#[test]
fn the_receiver_declares_the_need() {
    let tools = &TestHost::start().describe::<First>()["tools"];
    assert_eq!(
        tools[0]["needs"],
        json!([{"capability": "state", "target": "write"}])
    );
    assert_eq!(
        tools[1]["needs"],
        json!([{"capability": "state", "target": "read", "optional": true}])
    );
}

#[test]
fn only_a_change_is_stored() {
    let host = TestHost::start();
    set::<First>(&host, json!({"a": 1}));
    assert_eq!(host.stored_state(), None);
    set::<First>(&host, json!({"a": 5}));
    assert_eq!(
        host.stored_state().unwrap(),
        br#"{"version":1,"fields":{"a":5}}"#
    );
}

#[test]
fn an_added_field_takes_its_default_and_a_skipped_one_does_not() {
    let host = TestHost::start();
    set::<First>(&host, json!({"a": 5}));
    assert_eq!(get::<Added>(&host), json!({"a": 5, "b": 2}));
    set::<Added>(&host, json!({"a": 5}));
    assert_eq!(get::<Added>(&host), json!({"a": 5}));
}

#[test]
fn a_removed_field_is_set_aside() {
    let host = TestHost::start();
    set::<Added>(&host, json!({"a": 5, "b": 9}));
    set::<First>(&host, json!({"a": 6}));
    set::<First>(&host, json!({"a": 7}));
    assert_eq!(get::<Added>(&host), json!({"a": 7, "b": 9}));
}

#[test]
fn an_alias_renames_a_field() {
    let host = TestHost::start();
    set::<First>(&host, json!({"a": 5}));
    assert_eq!(get::<Renamed>(&host), json!({"c": 5}));
    set::<Renamed>(&host, json!({"c": 6}));
    assert_eq!(get::<Renamed>(&host), json!({"c": 6}));
}

#[test]
fn state_that_does_not_decode_is_kept() {
    let host = TestHost::start();
    set::<First>(&host, json!({"a": 5}));
    let error = host
        .call::<Retyped>("set", json!({"to": {"a": "x"}}))
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("field `a`: invalid type: integer `5`, expected a string"),
        "{error}"
    );
    let error = host
        .call::<Skipping>("get", json!({}))
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("`b` is missing; one that can be skipped needs `#[serde(default)]`"),
        "{error}"
    );
    assert_eq!(get::<First>(&host), json!({"a": 5}));
}

#[test]
fn a_failure_or_an_unreadable_value_is_not_stored() {
    let host = TestHost::start();
    let divide = |top, bottom| host.call::<Ratio>("divide", json!({"top": top, "bottom": bottom}));
    divide(1, 2).unwrap();
    assert_eq!(divide(-1, 2).unwrap_err().to_string(), "negative");
    assert!(
        divide(0, 0)
            .unwrap_err()
            .to_string()
            .contains("could not be read back")
    );
    assert_eq!(divide(1, 4).unwrap(), 0.5);
}

#[derive(Default, Serialize, Deserialize)]
struct Task {
    id: u8,
    #[serde(default)]
    note: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Bare {
    id: u8,
}

#[derive(Default, Serialize, Deserialize)]
struct Aliased {
    id: u8,
    #[serde(alias = "note", default, skip_serializing_if = "String::is_empty")]
    text: String,
}

version!(Tasks { one: Task = Task::default(), list: Vec<Task> = vec![], map: HashMap<String, Task> = HashMap::new() });
version!(BareTasks { one: Bare = Bare::default(), list: Vec<Bare> = vec![], map: HashMap<String, Bare> = HashMap::new() });
version!(AliasedTasks { one: Aliased = Aliased::default(), list: Vec<Bare> = vec![] });

fn task(id: u8, note: &str) -> Value {
    json!({"id": id, "note": note})
}

#[test]
fn a_nested_structs_removed_field_stays_with_its_struct() {
    let host = TestHost::start();
    let list = [task(1, "b"), task(2, "c"), task(3, "d")];
    set::<Tasks>(
        &host,
        json!({"one": task(1, "a"), "list": list, "map": {"x/~": task(1, "e"), "y": task(2, "f")}}),
    );
    for ids in [[3, 4, 1].as_slice(), &[3, 4, 9], &[5, 3, 4, 9]] {
        let list: Vec<_> = ids.iter().map(|id| json!({"id": id})).collect();
        set::<BareTasks>(
            &host,
            json!({"one": {"id": 7}, "list": list, "map": {"x/~": {"id": 8}}}),
        );
    }
    let list = [task(5, ""), task(3, "d"), task(4, ""), task(9, "b")];
    assert_eq!(
        get::<Tasks>(&host),
        json!({"one": task(7, "a"), "list": list, "map": {"x/~": task(8, "e")}})
    );
}

#[test]
fn a_nested_field_that_was_renamed_is_not_kept_under_its_old_name() {
    for one in [json!({"id": 1, "text": "new"}), json!({"id": 1})] {
        let host = TestHost::start();
        set::<Tasks>(
            &host,
            json!({"one": task(1, "a"), "list": [task(2, "b")], "map": {}}),
        );
        let state = json!({"one": one, "list": [{"id": 2}]});
        set::<AliasedTasks>(&host, state.clone());
        assert_eq!(get::<AliasedTasks>(&host), state);
        assert_eq!(get::<Tasks>(&host)["list"], json!([task(2, "b")]));
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Best {
    score: Option<f64>,
}

#[agent_tools]
impl Best {
    /// Keep a quotient.
    fn keep(&mut self, top: f64, bottom: f64) {
        self.score = Some(top / bottom);
    }

    /// Give a quotient, and nothing.
    fn give(top: f64, bottom: f64) -> Vec<Option<f32>> {
        vec![Some((top / bottom) as f32), None]
    }
}

#[test]
fn a_number_that_json_cannot_hold_is_an_error_and_never_null() {
    let host = TestHost::start();
    let call = |tool, top, bottom| host.call::<Best>(tool, json!({"top": top, "bottom": bottom}));
    for top in [-1, 0, 1] {
        let error = call("keep", top, 0).unwrap_err().to_string();
        assert!(
            error.contains("not stored: a number in `score` is NaN or infinite"),
            "{error}"
        );
        let error = call("give", top, 0).unwrap_err().to_string();
        assert!(
            error.contains("the result cannot be written as JSON: a number is NaN"),
            "{error}"
        );
    }
    assert_eq!(host.stored_state(), None);
    assert_eq!(call("give", 1, 2).unwrap(), json!([0.5, null]));
    call("keep", 1, 2).unwrap();
    assert_eq!(
        host.stored_state().unwrap(),
        br#"{"version":1,"fields":{"score":0.5}}"#
    );
}

version!(InfiniteAdded { a: u8 = 1, b: Option<f64> = Some(f64::INFINITY) });
version!(InfiniteStored { a: f64 = f64::INFINITY, b: Option<f64> = None });

#[test]
fn a_new_field_never_gets_null_for_an_infinite_default() {
    let host = TestHost::start();
    set::<First>(&host, json!({"a": 5}));
    let error = host
        .call::<InfiniteAdded>("get", json!({}))
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("a new field's default cannot be used: a number in `b`"),
        "{error}"
    );
    assert_eq!(get::<InfiniteStored>(&host), json!({"a": 5.0, "b": null}));
}
