//! [`Form`], a schema with its references and combinators worked out. A form allows every value
//! that the original schema does, and may allow more.

use serde_json::{Map, Value};

#[derive(Clone, PartialEq)]
pub(super) struct Form {
    pub kind: Kind,
    pub nullable: bool,
    /// The lines of the description.
    pub notes: Vec<String>,
    /// Bounds and the like, which each dialect either keeps or puts into words.
    pub keywords: Map<String, Value>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Kind {
    Any,
    Null,
    /// A boolean, integer, number or string.
    Scalar(&'static str),
    List(Box<Form>),
    Tuple(Vec<Form>),
    Object(Object),
    /// Two or more forms, none of them null or a union.
    Union(Vec<Form>),
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Object {
    pub fields: Vec<Field>,
    /// The form of the values under keys that have no field, if the schema invites such keys.
    pub rest: Option<Box<Form>>,
    /// Whether all other keys are refused.
    pub closed: bool,
}

#[derive(Clone, PartialEq)]
pub(super) struct Field {
    pub key: String,
    pub required: bool,
    pub form: Form,
}

impl Form {
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            nullable: false,
            notes: Vec::new(),
            keywords: Map::new(),
        }
    }

    /// Whether `null` says something that leaving the value out does not.
    pub fn null_overrides_default(&self) -> bool {
        self.nullable
            && self
                .keywords
                .get("default")
                .is_some_and(|default| !default.is_null())
    }
}

/// JSON Schema's name for a value's type.
pub(super) fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}
