//! Exports a [`Plugin`] as the `tools` interface of the `toolcell:plugin` contract.

use std::marker::PhantomData;

use self::bindings::exports::toolcell::plugin::tools;
use super::arguments::Arguments;
use super::output::Output;
use super::plugin::{self, Plugin};
pub use crate::host::component::{bindings, explain};
pub use crate::host::reactor::sleep;

/// The exports of the plugin `P`.
pub struct Exports<P>(PhantomData<P>);

impl<P: Plugin> tools::Guest for Exports<P> {
    fn describe() -> String {
        plugin::describe::<P>().to_string()
    }

    fn call(name: String, arguments: String) -> Result<tools::Output, tools::Error> {
        match Arguments::parse(&arguments).and_then(|arguments| P::call(&name, arguments)) {
            Ok(Output::Text(text)) => Ok(tools::Output::Text(text)),
            Ok(Output::Json(json)) => Ok(tools::Output::Json(json)),
            Ok(Output::Content(parts)) => Ok(tools::Output::Content(parts)),
            Err(error) if error.is_invalid_arguments() => {
                Err(tools::Error::InvalidArguments(error.to_string()))
            }
            Err(error) => Err(tools::Error::Failed(error.to_string())),
        }
    }
}
