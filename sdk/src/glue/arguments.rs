//! Decodes a call's JSON arguments into a tool's parameters.
//!
//! A missing, unknown or ill-typed argument fails the call as `invalid-arguments`, before the tool
//! runs.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{DeserializeOwned, Deserializer, Error as _, Visitor};
use serde_json::{Map, Value};

use crate::{Error, FetchUrl, ReadPath, Result, WritePath};

/// A type that a tool's parameter can have. `Kind` is inferred as `Plain` or `Bound`, and only
/// keeps the two blanket implementations from overlapping.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a tool's parameter",
    label = "this type cannot be read from JSON",
    note = "use an owned type that derives `Deserialize` and `JsonSchema`, or `ReadPath`, `WritePath` or `FetchUrl`"
)]
pub trait Argument<Kind>: Sized {
    /// The capability that the argument's value is bound to, and whether that need is optional.
    const NEED: Option<(&'static str, bool)>;

    fn schema(generator: &mut SchemaGenerator) -> Schema;
    /// The value when the argument is left out, if it may be.
    fn absent() -> Option<Self>;
    fn decode(value: Value) -> serde_json::Result<Self>;
}

pub struct Plain;
pub struct Bound;

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema> Argument<Plain> for T {
    const NEED: Option<(&'static str, bool)> = None;

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }

    fn absent() -> Option<Self> {
        T::deserialize(Absent).ok()
    }

    fn decode(value: Value) -> serde_json::Result<Self> {
        serde_json::from_value(value)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Binds> Argument<Bound> for T {
    const NEED: Option<(&'static str, bool)> = Some((T::CAPABILITY, T::MAY_BE_EMPTY));

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T::Json>()
    }

    fn absent() -> Option<Self> {
        <T::Json as Argument<Plain>>::absent().map(T::wrap)
    }

    fn decode(value: Value) -> serde_json::Result<Self> {
        serde_json::from_value(value).map(T::wrap)
    }
}

/// A type whose value names what the call may reach.
pub trait Binds {
    const CAPABILITY: &'static str;
    const MAY_BE_EMPTY: bool;
    type Json: DeserializeOwned + JsonSchema;

    fn wrap(json: Self::Json) -> Self;
}

macro_rules! binds {
    ($($name:ident: $capability:literal),*) => {$(
        impl Binds for $name {
            const CAPABILITY: &'static str = $capability;
            const MAY_BE_EMPTY: bool = false;
            type Json = String;

            fn wrap(json: String) -> Self {
                Self::new(json)
            }
        }

        impl Binds for Vec<$name> {
            const CAPABILITY: &'static str = $capability;
            const MAY_BE_EMPTY: bool = true;
            type Json = Vec<String>;

            fn wrap(json: Vec<String>) -> Self {
                json.into_iter().map($name::new).collect()
            }
        }
    )*};
}

binds!(ReadPath: "read", WritePath: "write", FetchUrl: "http");

impl<T: Binds> Binds for Option<T> {
    const CAPABILITY: &'static str = T::CAPABILITY;
    const MAY_BE_EMPTY: bool = true;
    type Json = Option<T::Json>;

    fn wrap(json: Self::Json) -> Self {
        json.map(T::wrap)
    }
}

/// A deserializer for an argument that was left out. It gives `None` to an `Option`, even behind a
/// type alias, and fails for every other type.
struct Absent;

impl<'de> Deserializer<'de> for Absent {
    type Error = serde::de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(Self::Error::custom("absent"))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        visitor.visit_none()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

/// The arguments of one call that are still to be decoded.
pub struct Arguments {
    left: Map<String, Value>,
    /// Why the tool must not run even if every argument is decoded. The test host's check of the schema sets it.
    pub(crate) refusal: Option<Error>,
}

impl Arguments {
    pub(crate) fn parse(json: &str) -> Result<Self> {
        match serde_json::from_str(json) {
            Ok(Value::Object(left)) => Ok(Self {
                left,
                refusal: None,
            }),
            Ok(_) => Err(Error::invalid_arguments(
                "the arguments must be a JSON object",
            )),
            Err(error) => {
                Err(Error::invalid_arguments(error).context("the arguments are not JSON"))
            }
        }
    }

    /// Gives the argument `name` a value, if it was left out.
    pub fn default(&mut self, name: &str, value: impl Into<Value>) {
        self.left.entry(name).or_insert(value.into());
    }

    pub fn take<T: Argument<Kind>, Kind>(&mut self, name: &str) -> Result<T> {
        match self.left.remove(name) {
            Some(value) => {
                T::decode(value).map_err(|error| Error::invalid_arguments(error).context(name))
            }
            None => T::absent()
                .ok_or_else(|| Error::invalid_arguments(format_args!("{name} is required"))),
        }
    }

    pub fn finish(self) -> Result<()> {
        match self.left.keys().next() {
            Some(name) => Err(Error::invalid_arguments(format_args!(
                "there is no argument named {name:?}"
            ))),
            None => self.refusal.map_or(Ok(()), Err),
        }
    }
}
