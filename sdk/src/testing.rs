//! Runs tools natively, under plain `cargo test`.
//!
//! Nothing here is sandboxed: needs are not enforced, and files are the real ones. No request is
//! ever sent. Arguments and results are checked against their schemas, as the host checks them.

use std::rc::Rc;

use serde_json::Value;
use url::Url;

use crate::calls::Failure;
pub use crate::executor::block_on;
#[doc(inline)]
pub use crate::glue::Plugin;
use crate::glue::{self, Arguments, Output};
use crate::host::native::{HOST, StandIn};
pub use crate::host::records::{Log, Progress, Reply, SentRequest};
use crate::{Caller, Context, Error, Reach, Result};

/// Stands in for toolcell on this thread, for tools that are called by name or as methods.
#[derive(Debug)]
#[non_exhaustive]
pub struct TestHost;

impl TestHost {
    /// Starts afresh: no state, replies or records.
    pub fn start() -> Self {
        HOST.set(StandIn::default());
        Self
    }

    /// What the plugin's `describe` export says: its tools, schemas and needs.
    pub fn describe<P: Plugin>(&self) -> Value {
        glue::describe::<P>()
    }

    /// Calls a tool by its name, with a new value of `P` that has the stored state. Text comes
    /// back as a string, and [`Content`](crate::Content) as an array of parts.
    pub fn call<P: Plugin>(&self, tool: &str, arguments: Value) -> Result<Value> {
        let description = self.describe::<P>();
        let mut tools = description["tools"].as_array().into_iter().flatten();
        let listed = tools.find(|listed| listed["name"] == tool);
        let check = |schema: &str, value: &Value| match listed.and_then(|it| it.get(schema)) {
            Some(schema) => validate(schema, value),
            None => Ok(()),
        };
        let mut undecoded = Arguments::parse(&arguments.to_string())?;
        // A parameter's own refusal is in better words, so the schema has the second say.
        undecoded.refusal = (check("input_schema", &arguments).err()).map(Error::invalid_arguments);
        Ok(match P::call(tool, undecoded)? {
            Output::Text(text) => Value::String(text),
            Output::Content(parts) => serde_json::from_str(&parts)?,
            Output::Json(json) => {
                let result = serde_json::from_str(&json)?;
                let has_own = listed.is_some_and(|it| it.get("program_schema").is_some());
                let schema = if has_own {
                    "program_schema"
                } else {
                    "output_schema"
                };
                check(schema, &result).context("the result does not match its schema")?;
                result
            }
        })
    }

    /// Answers every request with this method and URL. Any other request fails.
    ///
    /// # Panics
    ///
    /// If `url` is not a URL.
    #[track_caller]
    pub fn respond(&self, method: &str, url: &str, reply: Reply) {
        let url = Url::parse(url).expect("`respond` takes a whole URL");
        HOST.with_borrow_mut(|host| host.replies.push((method.to_ascii_uppercase(), url, reply)));
    }

    /// Sets what [`reach`](crate::reach) returns.
    pub fn set_reach(&self, reach: Reach) {
        HOST.with_borrow_mut(|host| host.reach = reach);
    }

    /// Sets what [`caller`](crate::caller) returns.
    pub fn set_caller(&self, caller: Caller) {
        HOST.with_borrow_mut(|host| host.caller = caller);
    }

    /// Lets `tool` answer each [call](crate::calls) of this name. A call of any other fails.
    pub fn provide_tool(
        &self,
        name: &str,
        tool: impl Fn(Value) -> Result<Value, Failure> + 'static,
    ) {
        HOST.with_borrow_mut(|host| host.tools.insert(name.to_owned(), Rc::new(tool)));
    }

    /// The requests so far.
    pub fn requests(&self) -> Vec<SentRequest> {
        HOST.with_borrow(|host| host.requests.clone())
    }

    /// The progress reports so far.
    pub fn progress(&self) -> Vec<Progress> {
        HOST.with_borrow(|host| host.progress.clone())
    }

    /// The lines logged so far.
    pub fn logs(&self) -> Vec<Log> {
        HOST.with_borrow(|host| host.logs.clone())
    }

    /// The bytes of the stored state, whose format is the SDK's own.
    pub fn stored_state(&self) -> Option<Vec<u8>> {
        HOST.with_borrow(|host| host.state.clone())
    }
}

fn validate(schema: &Value, value: &Value) -> Result<()> {
    const NAME: &str = "urn:toolcell:schema";
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource(NAME, schema.clone())?;
    let index = compiler.compile(NAME, &mut schemas)?;
    let checked = schemas.validate(value, index);
    checked.map_err(|error| {
        let causes = error.causes.iter().map(ToString::to_string);
        Error::msg(Vec::from_iter(causes).join("; "))
    })
}
