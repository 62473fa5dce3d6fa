//! Works out which tools a plugin has.
//!
//! An SDK plugin is asked, in a sandbox with no authority and with fixed clocks and random numbers.
//! A plain component's tools are read from its WIT types and its manifest, and none of its code
//! runs. A command has none until its table gives it some.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use toolcell_broker::{Broker, Services};
use toolcell_config::manifest;
use toolcell_core::{Error, Limits, text};
use toolcell_schema::contract::{self, Described, Listed};
use toolcell_schema::description::{Description, Kind};
use toolcell_schema::wit::{self, Function, MAX_DESCRIPTION_BYTES, Withheld};

use crate::code::export_index;
use crate::engine::Engine;
use crate::spare::Blueprint;

const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(10);

/// What is cached of a plugin, so that listing its tools starts no engine.
#[derive(Debug, Serialize, Deserialize)]
pub struct Known {
    pub description: Arc<Description>,
    pub entry: Entry,
}

/// How a plugin's tools are called.
#[derive(Debug, Serialize, Deserialize)]
pub enum Entry {
    /// All tools are called through `call`, in the exported interface of this name.
    Contract(String),
    /// Each tool is an exported function of its own.
    Plain(Vec<Function>),
    /// The plugin is a WASI command, which is started through `run` in the exported interface of this name.
    Command(String),
}

impl Known {
    fn new(
        bytes: &[u8],
        imports: Vec<String>,
        listed: Listed,
        entry: Entry,
    ) -> Result<Self, Error> {
        let schemas = (listed.tools.iter())
            .flat_map(|tool| tool.output_schema.iter().chain([&tool.input_schema]));
        let published = wit::published_types(schemas)?;
        let kind = match entry {
            Entry::Contract(_) if listed.server.is_some() => Kind::Server,
            Entry::Contract(_) => Kind::Sdk,
            Entry::Plain(_) => Kind::Plain,
            Entry::Command(_) => Kind::Command,
        };
        let mut description = Description {
            imports,
            published,
            ..Description::new(kind, listed)
        };
        description.has_scratch |= wit::custom_section(bytes, manifest::SCRATCH_SECTION).is_some();
        Ok(Self {
            description: Arc::new(description),
            entry,
        })
    }
}

pub async fn describe(
    engine: &Engine,
    services: &Arc<Services>,
    bytes: &[u8],
    component: wit::Component,
    code: &Arc<Blueprint>,
) -> Result<Known, Error> {
    let Some(interface) = contract::tools_export(&component).map(str::to_owned) else {
        let Some(run) = component.command_export().map(str::to_owned) else {
            return of_plain(bytes, component);
        };
        let no_tools = Listed::default();
        return Known::new(bytes, component.imports, no_tools, Entry::Command(run));
    };
    let export = export_index(code, Some(&interface), "describe")?;
    let limits = Limits {
        timeout: DESCRIBE_TIMEOUT,
        ..Limits::default()
    };
    let broker = Broker::with_no_authority(services.clone(), limits);
    let json = engine.run(code, &broker, 1, move |store, start| {
        Box::pin(async move {
            store.data_mut().is_frozen = true;
            let instance = start.instance(store).await?;
            Ok(instance
                .get_typed_func::<(), (String,)>(&mut *store, &export)?
                .call_async(store, ())
                .await?
                .0)
        })
    });
    let json = json
        .await
        .map_err(|error| Error::new(format!("it could not list its tools: {}", error.message)))?;
    if json.len() > wit::MAX_TOTAL_SCHEMA_BYTES {
        return Err(Error::new(
            "its list of tools is larger than the limit of 4 MiB",
        ));
    }
    let listed = contract::read_description(&json)?;
    Known::new(bytes, component.imports, listed, Entry::Contract(interface))
}

fn of_plain(bytes: &[u8], component: wit::Component) -> Result<Known, Error> {
    let split = |wit::PlainTool {
                     name,
                     description,
                     input_schema,
                     output_schema,
                     function,
                 }| {
        (
            Described {
                name,
                description,
                input_schema,
                output_schema,
                ..Described::default()
            },
            function,
        )
    };
    let (mut tools, functions): (Vec<_>, _) = component.tools.into_iter().map(split).unzip();
    if let Some(section) = wit::custom_section(bytes, manifest::SECTION) {
        let text = std::str::from_utf8(section).map_err(|_| {
            Error::new(format!(
                "{} is not UTF-8 text; save it again as UTF-8",
                manifest::FILE_NAME
            ))
        })?;
        declare(&mut tools, &component.withheld, manifest::parse(text)?)?;
    }
    let listed = Listed {
        tools,
        withheld: component.withheld,
        server: None,
    };
    Known::new(bytes, component.imports, listed, Entry::Plain(functions))
}

/// Applies the manifest's tables to a plain component's tools. A manifest counts as complete, so a
/// tool that it leaves out needs nothing.
fn declare(
    tools: &mut [Described],
    withheld: &[Withheld],
    tables: Vec<manifest::Declared>,
) -> Result<(), Error> {
    tools
        .iter_mut()
        .for_each(|tool| tool.needs = Some(Vec::new()));
    for table in tables
        .into_iter()
        .filter(|table| withheld.iter().all(|tool| tool.name != table.name))
    {
        let context = format!(
            "{}: `tools.{}`",
            manifest::FILE_NAME,
            text::shorten(&table.name, 128)
        );
        let Some(tool) = tools.iter_mut().find(|tool| tool.name == table.name) else {
            let advice = text::suggestion(&table.name, tools.iter().map(|tool| &*tool.name));
            return Err(Error::new(format!(
                "{context} is not one of its tools; {advice}"
            )));
        };
        for need in &table.needs {
            need.check_arguments(&tool.input_schema)
                .map_err(|error| error.context(&context))?;
        }
        if let Some(description) = table.description {
            tool.description = text::shorten(&description, MAX_DESCRIPTION_BYTES).into_owned();
        }
        tool.needs = Some(table.needs);
    }
    Ok(())
}
