//! Checks what a plugin says through the `toolcell:plugin` contract: its version, its list of
//! tools, and the content that it returns.
//!
//! None of that is trusted. A tool with a bad description is withheld, and the plugin's other tools
//! stay.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolcell_core::{Content, Effect, EmbeddedResource, Error, text};
use toolcell_policy::{MAX_NEEDS, Need};

use crate::names;
use crate::validate::Validator;
use crate::wit::{Component, MAX_DESCRIPTION_BYTES, Withheld};

/// The newest version of the contract that this host provides.
pub const VERSION: &str = "1.1.0";
const PACKAGE: &str = "toolcell:plugin/";
/// How many tools `describe` may list. GitHub's API has over 1,200 operations.
pub const MAX_TOOLS: usize = 2048;
const MAX_URI_BYTES: usize = 2048;

/// A tool as `describe` lists it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Described<Schema = Value> {
    /// The tool's name, without the plugin's prefix.
    pub name: String,
    pub description: String,
    pub input_schema: Schema,
    pub output_schema: Option<Schema>,
    /// The schema of the result that a program gets, if that is another.
    pub program_schema: Option<Schema>,
    /// The tool's needs, or None if the plugin declares none, so that the grant alone decides.
    #[serde(default)]
    pub needs: Option<Vec<Need>>,
    #[serde(default)]
    pub largest_result: Option<u32>,
    /// What the plugin says that the tool does. Only `destroy` counts without a person's word.
    #[serde(default)]
    pub effect: Option<Effect>,
    /// What a remote server calls the tool, if not `name`.
    #[serde(skip)]
    pub server_name: Option<String>,
}

impl<Schema> Described<Schema> {
    /// The same tool, with its schemas in another form.
    pub fn map_schemas<Other>(self, convert: impl Fn(Schema) -> Other) -> Described<Other> {
        Described {
            name: self.name,
            description: self.description,
            input_schema: convert(self.input_schema),
            output_schema: self.output_schema.map(&convert),
            program_schema: self.program_schema.map(&convert),
            needs: self.needs,
            largest_result: self.largest_result,
            effect: self.effect,
            server_name: self.server_name,
        }
    }
}

/// The name under which a component exports `tools`, if it does.
pub fn tools_export(component: &Component) -> Option<&str> {
    component
        .exports
        .iter()
        .map(String::as_str)
        .find(|name| is_interface(name, "tools"))
}

pub fn is_interface(name: &str, interface: &str) -> bool {
    name.strip_prefix(PACKAGE)
        .is_some_and(|rest| rest.split('@').next() == Some(interface))
}

/// Refuses a component that was built against a contract which this host does not provide.
pub fn check_version(component: &Component) -> Result<(), Error> {
    let release = |version: &str| -> Option<(u64, u64)> {
        let mut numbers = version.split('.').map(|number| number.parse().ok());
        Some((numbers.next()??, numbers.next()??))
    };
    for name in component
        .imports
        .iter()
        .chain(&component.exports)
        .filter(|name| name.starts_with(PACKAGE))
    {
        let version = name
            .split_once('@')
            .map_or("(no version)", |(_, version)| version);
        let advice = match (release(version), release(VERSION)) {
            (Some(theirs), Some(ours)) if theirs > ours => "upgrade toolcell",
            (Some(theirs), Some(ours)) if theirs.0 == ours.0 => continue,
            _ => "build the plugin again with a released SDK",
        };
        return Err(Error::new(format!(
            "it was built for toolcell:plugin@{}, and this toolcell provides toolcell:plugin@{VERSION}; {advice}",
            text::shorten(version, 64)
        )));
    }
    Ok(())
}

/// What a built MCP server says of itself. It keeps its memory between calls, and its tools declare no needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BuiltServer {
    /// The resources and prompts that it has, and that toolcell does not offer.
    #[serde(default)]
    pub left_out: Vec<String>,
}

/// The tools that a plugin has listed.
#[derive(Default)]
pub struct Listed {
    pub tools: Vec<Described>,
    pub withheld: Vec<Withheld>,
    pub server: Option<BuiltServer>,
}

/// Reads the answer of `describe`. A tool that is not usable is withheld, and the others stay.
pub fn read_description(json: &str) -> Result<Listed, Error> {
    #[derive(Deserialize)]
    struct Listing {
        tools: Vec<Value>,
        server: Option<BuiltServer>,
    }
    let limit = toolcell_core::json::values_within(json.len());
    let Listing {
        tools: listed,
        server,
    } = toolcell_core::json::parse(json.as_bytes(), limit).map_err(|error| {
        Error::new(format!(
            "its `describe` gave no list of tools: {}",
            text::shorten(&error.to_string(), 300)
        ))
    })?;
    let read = listed.into_iter().map(|tool| {
        let name = tool["name"].as_str().unwrap_or_default().to_owned();
        let read = serde_json::from_value(tool).map(|mut tool: Described| {
            // Under the contract, a tool that lists no needs gets nothing. A built server's tools declare none.
            let needs = tool.needs.take().unwrap_or_default();
            tool.needs = (server.is_none() || !needs.is_empty()).then_some(needs);
            tool
        });
        (name, read.map_err(|error| Error::new(error.to_string())))
    });
    let listed = sort_out(read)?;
    Ok(Listed { server, ..listed })
}

/// Keeps the tools that are usable, and withholds the others. Each comes with its name, in case it could not be read.
pub fn sort_out(
    listed: impl ExactSizeIterator<Item = (String, Result<Described, Error>)>,
) -> Result<Listed, Error> {
    if listed.len() > MAX_TOOLS {
        return Err(Error::new(format!(
            "it lists more than the limit of {MAX_TOOLS} tools"
        )));
    }
    let mut sorted = Listed::default();
    let mut names = HashSet::new();
    for (name, tool) in listed {
        let reason = match tool.and_then(checked) {
            Ok(tool) if names.insert(tool.name.clone()) => {
                sorted.tools.push(tool);
                continue;
            }
            Ok(_) => "it is listed twice".to_owned(),
            Err(error) => text::shorten(&error.to_string(), 500).into_owned(),
        };
        let name = text::shorten(&name, 128).into_owned();
        sorted.withheld.push(Withheld { name, reason });
    }
    Ok(sorted)
}

fn checked(mut tool: Described) -> Result<Described, Error> {
    if !names::is_valid(&tool.name) {
        return Err(Error::new(
            "a name is up to 64 of a-z, 0-9 and `_`, with no digit first",
        ));
    }
    if tool.input_schema["type"] != "object" {
        return Err(Error::new("its input schema must have the type \"object\""));
    }
    let of_results = tool.output_schema.iter().chain(&tool.program_schema);
    for schema in of_results.chain([&tool.input_schema]) {
        Validator::new(schema)?;
    }
    let needs = tool.needs.as_deref().unwrap_or_default();
    if needs.len() > MAX_NEEDS {
        return Err(Error::new(format!(
            "it has more than the limit of {MAX_NEEDS} needs"
        )));
    }
    needs.iter().try_for_each(|need| {
        need.check()
            .and_then(|()| need.check_arguments(&tool.input_schema))
    })?;
    tool.description = text::shorten(&tool.description, MAX_DESCRIPTION_BYTES).into_owned();
    Ok(tool)
}

/// Refuses a part that would make a client or a provider reject the whole message.
pub fn check_content(part: &Content) -> Result<(), Error> {
    let is_media = |data: &str, mime_type: &str, kind: &str| {
        mime_type.strip_prefix(kind).is_some_and(is_token) && BASE64_STANDARD.decode(data).is_ok()
    };
    match part {
        Content::Image { data, mime_type } if !is_media(data, mime_type, "image/") => Err(
            Error::new("the tool's image needs base64 data, and a type such as image/png"),
        ),
        Content::Audio { data, mime_type } if !is_media(data, mime_type, "audio/") => Err(
            Error::new("the tool's audio needs base64 data, and a type such as audio/wav"),
        ),
        Content::Resource { resource } => check_resource(resource),
        _ => Ok(()),
    }
}

fn check_resource(resource: &EmbeddedResource) -> Result<(), Error> {
    let EmbeddedResource {
        uri,
        mime_type,
        text,
        blob,
        ..
    } = resource;
    if uri.len() > MAX_URI_BYTES
        || !uri.chars().all(|c| c.is_ascii_graphic())
        || url::Url::parse(uri).is_err()
    {
        return Err(Error::new(format!(
            "the tool's resource needs an absolute, percent-encoded URI of up to {MAX_URI_BYTES} bytes"
        )));
    }
    let is_type = |name: &str| {
        name.split_once('/')
            .is_some_and(|(kind, sub)| is_token(kind) && is_token(sub))
    };
    if !mime_type.as_deref().is_none_or(is_type) {
        return Err(Error::new(
            "the tool's resource needs a type such as text/csv, with no parameters",
        ));
    }
    match (text, blob) {
        (Some(_), None) => Ok(()),
        (None, Some(blob)) if BASE64_STANDARD.decode(blob).is_ok() => Ok(()),
        _ => Err(Error::new(
            "the tool's resource needs either `text` or a base64 `blob`",
        )),
    }
}

/// Whether `name` can be one half of a media type.
fn is_token(name: &str) -> bool {
    (1..=127).contains(&name.len())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "+-._".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(export: &str) -> Result<(), Error> {
        check_version(&Component {
            imports: vec![],
            exports: vec![export.into()],
            tools: vec![],
            withheld: vec![],
        })
    }

    #[test]
    fn only_a_contract_that_the_host_provides_passes() {
        for version in ["1.0.0", "1.0.7", "1.1.0"] {
            assert_eq!(check(&format!("toolcell:plugin/tools@{version}")), Ok(()));
        }
        for version in ["1.2.0", "2.0.0", "0.9.0"] {
            let error = check(&format!("toolcell:plugin/tools@{version}"))
                .unwrap_err()
                .to_string();
            assert!(
                error.contains(version) && error.contains(VERSION),
                "{error}"
            );
        }
    }
}
