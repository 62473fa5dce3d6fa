//! The trait that `#[agent_tools]` implements, through which both the real host and the test host
//! describe and call tools.

use serde_json::{Value, json};

use super::arguments::Arguments;
use super::output::Output;
use super::tool::Tool;
use crate::{Error, Result};

/// A type with an `#[agent_tools]` block, which alone implements this.
#[diagnostic::on_unimplemented(message = "`{Self}` has no `#[agent_tools]` block")]
pub trait Plugin {
    #[doc(hidden)]
    fn tools() -> Vec<Tool>;
    #[doc(hidden)]
    fn call(name: &str, arguments: Arguments) -> Result<Output>;
}

pub(crate) fn describe<P: Plugin>() -> Value {
    let mut description = json!({});
    description["tools"] = P::tools().into_iter().map(Tool::into_json).collect();
    description
}

pub fn unknown_tool(name: &str) -> Error {
    Error::msg(format_args!("this plugin has no tool named {name:?}"))
}
