//! One tool of a snapshot: what runs it, and what a call of it may do.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use serde_json::Value;
use toolcell_broker::Runner;
use toolcell_core::{Denial, Error, Limits, ToolError};
use toolcell_policy::flow::ToolFlow;
use toolcell_policy::{Ask, Authority, Bounds, HttpRule, Need, ToolPolicy, ToolTable};
use toolcell_schema::validate::Validator;

use crate::location::Location;
use crate::plugin::LoadedPlugin;

/// By each tool's name: its place in the list of tools, and its entry.
pub(crate) type Entries = HashMap<String, (usize, Box<Entry>)>;

pub struct Entry {
    pub runner: Arc<dyn Runner>,
    /// The tool's plugin, or None for an embedder's own tool, which has no table and no grant.
    pub plugin: Option<Arc<LoadedPlugin>>,
    pub policy: ToolPolicy,
    /// The most that any call could do.
    pub widest: Arc<Authority>,
    /// What keeps every call from starting.
    pub lacking: Vec<Denial>,
    /// Whether `widest` is every call's authority, whatever its arguments.
    pub is_fixed: bool,
    pub ask: Ask,
    /// How the rule across calls judges it.
    pub flow: Arc<ToolFlow>,
    /// Whether no call can read, change or send anything, or call a tool that could.
    pub reaches_nothing: bool,
    /// The schema of the result that another tool gets, if that is not the usual one.
    pub program_schema: Option<Value>,
    // These are built on the first call, so that listing stays cheap.
    input: OnceLock<Result<Validator, Error>>,
    output: OnceLock<Result<Validator, Error>>,
    program_output: OnceLock<Result<Validator, Error>>,
}

impl Entry {
    /// Makes a tool's entry. `needs` are what the tool declares, and `limits` hold unless its
    /// `table` lowers them.
    pub(crate) fn new(
        location: &Location,
        runner: Arc<dyn Runner>,
        plugin: Option<Arc<LoadedPlugin>>,
        needs: Option<Vec<Need>>,
        table: Option<&ToolTable>,
        limits: Limits,
    ) -> Result<Self, ToolError> {
        let grant = plugin
            .as_ref()
            .map(|plugin| plugin.grant.clone())
            .unwrap_or_default();
        let bounds: Bounds = table.map(|table| table.bounds.clone()).unwrap_or_default();
        let policy = ToolPolicy::new(
            grant,
            table.map_or(limits, |table| table.limits),
            needs,
            bounds,
        );
        let (mut widest, lacking) = policy.widest(&|path, access| location.locate(path, access))?;
        let plugins_ask = plugin.as_ref().map(|it| it.config.ask).unwrap_or_default();
        let may_send_changes = !widest.http.reach().iter().all(HttpRule::is_read_only);
        let changes_nothing = widest.is_read_only() && widest.callable().is_empty();
        let ask = (table.and_then(|table| table.ask))
            .unwrap_or(plugins_ask.for_tool(changes_nothing, may_send_changes));
        if ask == Ask::Changes {
            widest.preview();
        }
        let is_fixed = lacking.is_empty() && policy.bound().next().is_none();
        let reaches_nothing = is_fixed
            && runner.guarantees().narrows
            && !(widest.reaches_private_data()
                || widest.is_open_world()
                || widest.grant().calls.is_caller);
        let input = OnceLock::new();
        let output = OnceLock::new();
        Ok(Self {
            runner,
            plugin,
            policy,
            widest: Arc::new(widest),
            lacking,
            is_fixed,
            reaches_nothing,
            ask,
            flow: Arc::default(),
            program_schema: None,
            input,
            output,
            program_output: OnceLock::new(),
        })
    }

    pub fn input_validator(&self, schema: &Value) -> Result<&Validator, Error> {
        validator(&self.input, schema)
    }

    /// Whether a model is offered the tool.
    pub fn is_listed(&self) -> bool {
        self.plugin.as_ref().is_none_or(|it| !it.config.unlisted)
    }

    pub fn program_output_validator(&self, schema: &Value) -> Result<&Validator, Error> {
        validator(&self.program_output, schema)
    }

    pub fn output_validator(&self, schema: &Value) -> Result<&Validator, Error> {
        validator(&self.output, schema)
    }
}

fn validator<'a>(
    cell: &'a OnceLock<Result<Validator, Error>>,
    schema: &Value,
) -> Result<&'a Validator, Error> {
    let built = cell.get_or_init(|| Validator::new(schema));
    built
        .as_ref()
        .map_err(|error| error.clone().context("the tool's schema is unusable"))
}
