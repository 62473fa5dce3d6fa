//! How values and functions pass between Rust and JavaScript.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use rquickjs::function::This;
use rquickjs::{Ctx, Exception, FromJs, Function, Object, TypedArray, Value};

pub type Bytes<'js> = TypedArray<'js, u8>;

pub fn throw(ctx: &Ctx<'_>, message: impl ToString) -> rquickjs::Error {
    Exception::throw_message(ctx, &message.to_string())
}

/// The contents of a `Uint8Array` that is passed in.
pub struct Contents(pub Vec<u8>);

impl<'js> FromJs<'js> for Contents {
    /// This goes through Base64, since rquickjs lends an array's memory only to unsafe code.
    fn from_js(ctx: &Ctx<'js>, array: Value<'js>) -> rquickjs::Result<Self> {
        let encode: Function = Object::from_value(array.clone())?.get("toBase64")?;
        let decoded = BASE64_STANDARD.decode(encode.call::<_, String>((This(array),))?);
        decoded.map(Self).map_err(|error| throw(ctx, error))
    }
}

/// Makes each function a property of `host`, under the name before it.
macro_rules! provide {
    ($host:expr, { $($name:ident: $function:expr),* $(,)? }) => {
        $($host.set(stringify!($name), rquickjs::Function::new($host.ctx().clone(), $function)?)?;)*
    };
}
pub(crate) use provide;
