//! The development tools that look at a project. Each call reads the project as it is then.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};
use toolcell::{Builder, Error, ErrorKind, Output, ToolError};
use toolcell_manage::show;
use toolcell_project::{Host, Options, Project};
use toolcell_store::{Cursor, Sieve};

use super::tools::{text_argument, tool};

const DEFAULT_DENIALS: u64 = 20;
const ROOT: &str = "project_root";

pub struct Projects(Vec<(PathBuf, Options)>);

impl Projects {
    pub fn new(projects: Vec<Options>) -> Result<Self, Error> {
        let rooted = |options: Options| Ok((options.find_location()?.root, options));
        projects
            .into_iter()
            .map(rooted)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub fn add_tools(self: Arc<Self>, mut builder: Builder) -> Builder {
        let limit = json!({"limit": {"type": "integer", "minimum": 1, "maximum": 200, "description": "20 by default."}});
        let tools: [(_, _, _, &[&str]); 3] = [
            (
                "list_plugins",
                "List the project's plugins and their tools, and say why any was left out.",
                json!({}),
                &[],
            ),
            (
                "explain_tool",
                "Show a tool's schemas, its declared needs, what it can really reach, and what it lacks.",
                text_argument("name", "The tool's name."),
                &["name"],
            ),
            (
                "list_denials",
                "List what was last refused to the project's tools, newest first.",
                limit,
                &[],
            ),
        ];
        for (name, description, mut properties, required) in tools {
            if self.0.len() > 1 {
                let roots: Vec<_> = self
                    .0
                    .iter()
                    .map(|(root, _)| root.display().to_string())
                    .collect();
                let description = format!("One of: {}. The first by default.", roots.join(", "));
                properties[ROOT] = json!({"type": "string", "description": description});
            }
            let projects = self.clone();
            builder = builder.native(
                tool(name, description, properties, required),
                move |arguments| {
                    let options = projects.chosen(&arguments);
                    async move { answer(name, options?, &arguments).await.map(Output::Json) }
                },
            );
        }
        builder
    }

    /// The project that a call's arguments name. Roots are compared as text, so that an argument
    /// never leads to the disk.
    fn chosen(&self, arguments: &Value) -> Result<Options, ToolError> {
        let wanted = arguments[ROOT].as_str().map(Path::new);
        let found = self
            .0
            .iter()
            .find(|(root, _)| wanted.is_none_or(|wanted| wanted == root));
        found.map(|(_, options)| options.clone()).ok_or_else(|| {
            let roots: Vec<_> = self
                .0
                .iter()
                .map(|(root, _)| root.display().to_string())
                .collect();
            ToolError::new(
                ErrorKind::InvalidArguments,
                format!("`{ROOT}` must be one of: {}", roots.join(", ")),
            )
        })
    }
}

async fn answer(tool: &str, options: Options, arguments: &Value) -> Result<Value, ToolError> {
    match tool {
        "list_plugins" => {
            let project = Project::load(options).await?;
            Ok(json!({"plugins": show::plugins(&project), "warnings": project.warnings()}))
        }
        "explain_tool" => {
            let name = arguments["name"].as_str().unwrap_or_default();
            let (tool, authority) = show::explain(&*Project::load(options).await?, name)?;
            Ok(json!({"tool": tool, "authority": authority}))
        }
        _ => {
            let limit = arguments["limit"].as_u64().unwrap_or(DEFAULT_DENIALS) as usize;
            tokio::task::spawn_blocking(move || denials(options, limit))
                .await
                .map_err(ToolError::failed)?
        }
    }
}

fn denials(options: Options, limit: usize) -> Result<Value, ToolError> {
    let mut newest = VecDeque::new();
    Host::open(options)?
        .audit
        .read(&mut Cursor::default(), &Sieve::default(), |record| {
            for denial in &record.denials {
                let mut entry = json!(denial);
                entry["tool"] = json!(record.tool);
                entry["time"] = json!(record.time);
                newest.push_front(entry);
                newest.truncate(limit);
            }
        })?;
    Ok(json!({"denials": newest}))
}
