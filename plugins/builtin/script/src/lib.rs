//! `builtin:script`. It runs a model's JavaScript, which has nothing but the tools in the plugin's `calls`.
//!
//! The host makes those calls one transaction. This plugin holds no authority over files or hosts.

mod declaration;
mod engine;
mod search;

use toolcell_sdk::prelude::*;

struct Script;

#[derive(Serialize, JsonSchema)]
struct Ran {
    result: Value,
    logs: Vec<String>,
}

#[agent_tools]
impl Script {
    /// Run the body of an async JavaScript function, to do a job of many calls at once. Use
    /// `await tools.NAME({...})`; search_tools gives the names and types. Results are whole, and lists are arrays. A
    /// failed call throws an Error with `kind`. Files and state change only if the script succeeds. Gives what you
    /// `return` and `console.log`, so keep that short. No TypeScript, imports, fetch or fs.
    #[requires(optional(calls = "*"))]
    fn run_script(code: String) -> Result<Ran> {
        let (result, logs) = engine::run(&code)?;
        Ok(Ran { result, logs })
    }

    /// Find tools for run_script by what they do or by name, as TypeScript declarations. An empty query lists the names.
    fn search_tools(
        query: String,
        /// How many to declare
        #[default(5)]
        limit: u32,
    ) -> String {
        search::search(&query, limit as usize)
    }
}
