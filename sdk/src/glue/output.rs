//! Picks a result's encoding by its type.
//!
//! Rust prefers an inherent method to a trait's, so `Result` and the types with an encoding of their
//! own have inherent methods here, and all other types fall to the traits.

use std::borrow::Cow;
use std::io;
use std::marker::PhantomData;
use std::num::TryFromIntError;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde_json::Value;
use serde_json::ser::Formatter;

use crate::{ByCaller, Content, Context, Error, Image, Result, finite};

const UNWRITABLE: &str = "the result cannot be written as JSON";

pub enum Output {
    Text(String),
    Json(String),
    Content(String),
}

pub type MakeSchema = fn(&mut SchemaGenerator) -> Schema;

pub struct Encoding<T> {
    pub schema: Option<MakeSchema>,
    /// The schema of what a program is given, if that is another.
    pub program_schema: Option<MakeSchema>,
    pub encode: fn(T) -> Result<Output>,
}

pub struct Returns<T>(PhantomData<T>);

impl<T> Returns<T> {
    pub const TYPE: Self = Self(PhantomData);
}

impl<T, E> Returns<Result<T, E>> {
    pub fn success(self) -> Returns<T> {
        Returns::TYPE
    }

    pub fn into_result(self, returned: Result<T, E>) -> Result<T>
    where
        E: ToolError,
    {
        returned.map_err(E::into_error)
    }
}

pub trait NeverFails<T>: Sized {
    fn success(self) -> Self {
        self
    }

    fn into_result(self, returned: T) -> Result<T> {
        Ok(returned)
    }
}

impl<T> NeverFails<T> for Returns<T> {}

macro_rules! encodings {
    ($($type:ty => $encoding:ident),*) => {$(
        impl<'a> Returns<$type> {
            pub fn encoding(self) -> Encoding<$type> {
                $encoding()
            }
        }
    )*};
}

encodings!(String => text, &'a str => text, Cow<'a, str> => text, Image => content, Content => content);

impl<T: ToolResult> Returns<ByCaller<T>> {
    pub fn encoding(self) -> Encoding<ByCaller<T>> {
        Encoding {
            schema: Some(String::json_schema),
            program_schema: Some(T::schema),
            encode: |result| match result {
                ByCaller::Model(text) => Ok(Output::Text(text)),
                ByCaller::Program(data) => data.encode(),
            },
        }
    }
}

fn text<T: Into<String>>() -> Encoding<T> {
    Encoding {
        schema: Some(String::json_schema),
        program_schema: None,
        encode: |text| Ok(Output::Text(text.into())),
    }
}

fn content<T: Into<Content>>() -> Encoding<T> {
    Encoding {
        schema: None,
        program_schema: Some(
            |_| schemars::json_schema!({"type": ["string", "array"], "items": {"type": "object"}}),
        ),
        encode: |content| Ok(content_output(content.into())),
    }
}

/// A lone text part is sent as plain text, which spares escaping it here and parsing it in the host.
fn content_output(content: Content) -> Output {
    let mut parts = content.into_parts();
    if let [part] = &mut parts[..]
        && let Some(Value::String(text)) = part.get_mut("text")
    {
        return Output::Text(std::mem::take(text));
    }
    Output::Content(Value::Array(parts).to_string())
}

pub trait AnyValue<T>: Sized {
    fn encoding(self) -> Encoding<T>
    where
        T: ToolResult,
    {
        Encoding {
            schema: Some(T::schema),
            program_schema: None,
            encode: T::encode,
        }
    }
}

impl<T> AnyValue<T> for Returns<T> {}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a tool's result",
    label = "this type cannot be written as JSON",
    note = "return a `String`, an `Image`, `Content`, or a type that derives `Serialize` and `JsonSchema`"
)]
pub trait ToolResult {
    fn schema(generator: &mut SchemaGenerator) -> Schema;
    fn encode(self) -> Result<Output>;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + JsonSchema> ToolResult for T {
    fn schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }

    fn encode(self) -> Result<Output> {
        let mut json = Vec::new();
        self.serialize(&mut serde_json::Serializer::with_formatter(
            &mut json,
            ExactIntegers,
        ))
        .context(UNWRITABLE)?;
        let json = String::from_utf8(json)?;
        if json.contains("null") {
            finite::require(&self).context(UNWRITABLE)?;
        }
        Ok(Output::Json(json))
    }
}

/// Refuses an integer that whoever reads the JSON would round.
struct ExactIntegers;

impl Formatter for ExactIntegers {
    fn write_i128<W: io::Write + ?Sized>(&mut self, writer: &mut W, value: i128) -> io::Result<()> {
        match u128::try_from(value) {
            Ok(unsigned) => self.write_u128(writer, unsigned),
            Err(_) => self.write_i64(writer, value.try_into().map_err(too_wide)?),
        }
    }

    fn write_u128<W: io::Write + ?Sized>(&mut self, writer: &mut W, value: u128) -> io::Result<()> {
        self.write_u64(writer, value.try_into().map_err(too_wide)?)
    }
}

fn too_wide(_: TryFromIntError) -> io::Error {
    io::Error::other("an integer does not fit 64 bits; return it as a string")
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a tool's error",
    label = "this error has no message",
    note = "use the SDK's `Result<T>`, a `String`, or a type that implements `std::error::Error`"
)]
pub trait ToolError {
    fn into_error(self) -> Error;
}

#[diagnostic::do_not_recommend]
impl<E: Into<Error>> ToolError for E {
    fn into_error(self) -> Error {
        self.into()
    }
}
