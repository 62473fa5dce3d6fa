//! The crate's tests, in one executable.

mod binary;
mod bounds;
mod dialect;
mod dialect_round_trip;
mod inspect;
mod mcp;
mod round_trip;
mod validate;
mod values;

use toolcell_schema::wit::{Case, Field, Function, Label, WitType};

/// `echo: func(value: T) -> tuple<T>`. The tuple keeps a `result` from counting as the call's own.
fn echo(ty: &WitType) -> Function {
    let result = Some(WitType::Tuple(vec![ty.clone()]));
    Function {
        interface: None,
        export: "echo".into(),
        params: vec![("value".into(), ty.clone())],
        result,
    }
}

fn field(name: &str, ty: WitType) -> Field {
    Field {
        name: name.into(),
        docs: None,
        ty,
    }
}

fn case(name: &str, payload: Option<WitType>) -> Case {
    Case {
        name: name.into(),
        docs: None,
        payload,
    }
}

fn label(name: &str) -> Label {
    Label {
        name: name.into(),
        docs: None,
    }
}

fn option(ty: WitType) -> WitType {
    WitType::Option(Box::new(ty))
}

fn list(ty: WitType) -> WitType {
    WitType::List(Box::new(ty))
}

#[track_caller]
fn assert_contains(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{text:?} lacks {part:?}");
}
