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
version!(Retyped { a: String = String::new() });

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
    assert_eq!(tools[0]["needs"], json!([{"capability": "state", "target": "write"}]));
    assert_eq!(tools[1]["needs"], json!([{"capability": "state", "target": "read", "optional": true}]));
}

#[test]
fn only_a_change_is_stored() {
    let host = TestHost::start();
    set::<First>(&host, json!({"a": 1}));
    assert_eq!(host.stored_state(), None);
    set::<First>(&host, json!({"a": 5}));
    assert_eq!(host.stored_state().unwrap(), br#"{"version":1,"fields":{"a":5}}"#);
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
    let error = host.call::<Retyped>("set", json!({"to": {"a": "x"}})).unwrap_err().to_string();
    assert!(error.contains("field `a`: invalid type: integer `5`, expected a string"), "{error}");
    let error = host.call::<Skipping>("get", json!({})).unwrap_err().to_string();
    assert!(error.contains("`b` is missing; one that can be skipped needs `#[serde(default)]`"), "{error}");
    assert_eq!(get::<First>(&host), json!({"a": 5}));
}

#[test]
fn a_failure_or_an_unreadable_value_is_not_stored() {
    let host = TestHost::start();
    let divide = |top, bottom| host.call::<Ratio>("divide", json!({"top": top, "bottom": bottom}));
    divide(1, 2).unwrap();
    assert_eq!(divide(-1, 2).unwrap_err().to_string(), "negative");
    assert!(divide(0, 0).unwrap_err().to_string().contains("could not be read back"));
    assert_eq!(divide(1, 4).unwrap(), 0.5);
}
