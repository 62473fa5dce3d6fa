//! `mcp:serve --dev-tools`: tools for an agent that writes plugins. None of them changes anything.

mod docs;
mod projects;

use std::sync::{Arc, Mutex, PoisonError};

use serde_json::{Value, json};

use self::projects::Projects;
use crate::project::Origin;
use crate::{Builder, Call, Error, Outcome, Output, Tool, Toolbox, Toolcell};

type ToolList = Arc<[Tool]>;

/// The tools that are served, and after them the development tools.
struct WithDevTools {
    served: Option<Toolcell>,
    dev: Toolcell,
    /// The served list, and the whole one that was made from it.
    listed: Mutex<Option<(ToolList, ToolList)>>,
}

/// `roots` are the projects that may be asked about, of which the first is served. With none, only the manual
/// is offered.
pub async fn with_dev_tools(mut roots: Vec<Builder>) -> Result<Arc<dyn Toolbox>, Error> {
    // A plugin that is being written may not have been built yet.
    roots.iter_mut().for_each(|root| root.starts_broken = true);
    let served = match roots.first() {
        Some(first) => Some(first.clone().load().await?),
        None => None,
    };
    for problem in served.iter().flat_map(|served| served.registry().problems()) {
        tracing::warn!("{}", toolcell_core::text::one_line(&problem));
    }
    let mut builder = Builder::default()
        .native(tool("list_docs", "List the pages of toolcell's manual.", json!({}), &[]), |_| async {
            Ok(Output::Json(docs::list()))
        })
        .native(
            tool(
                "read_docs",
                "Read one page of toolcell's manual.",
                text_argument("name", "As list_docs gives it."),
                &["name"],
            ),
            |arguments| async move {
                docs::read(arguments["name"].as_str().unwrap_or_default()).map(Output::Json)
            },
        );
    if let Some(served) = &served {
        // Their calls go into the project's audit log.
        builder.origin = Origin::Text { root: served.host().project.root.clone(), toml: String::new() };
        builder = Arc::new(Projects::new(roots)?).add_tools(builder);
    }
    Ok(Arc::new(WithDevTools { served, dev: builder.load().await?, listed: Mutex::default() }))
}

fn tool(name: &str, description: &str, properties: Value, required: &[&str]) -> Tool {
    let schema = json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
    let mut tool = Tool::new(name, description, schema);
    (tool.read_only, tool.open_world) = (true, false);
    tool
}

fn text_argument(name: &str, description: &str) -> Value {
    json!({name: {"type": "string", "description": description}})
}

impl WithDevTools {
    fn is_dev_tool(&self, name: &str) -> bool {
        self.dev.registry().tools.iter().any(|tool| tool.name == name)
    }
}

#[async_trait::async_trait]
impl Toolbox for WithDevTools {
    async fn list(&self) -> Result<ToolList, Error> {
        let dev = self.dev.list().await?;
        let Some(served) = &self.served else { return Ok(dev) };
        // A project that does not load is when these tools are needed most.
        let Ok(served) = served.list().await else { return Ok(dev) };
        let mut listed = self.listed.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, whole)) = listed.as_ref().filter(|(known, _)| Arc::ptr_eq(known, &served)) {
            return Ok(whole.clone());
        }
        let (hidden, shown): (Vec<_>, Vec<_>) = served.iter().partition(|tool| self.is_dev_tool(&tool.name));
        for tool in hidden {
            tracing::warn!(
                "withheld tool `{}`: --dev-tools has that name; give its plugin a `prefix`",
                tool.name
            );
        }
        let whole: ToolList = shown.into_iter().chain(dev.iter()).cloned().collect();
        *listed = Some((served, whole.clone()));
        Ok(whole)
    }

    async fn call(&self, call: Call) -> Outcome {
        match &self.served {
            Some(served) if !self.is_dev_tool(&call.tool) => served.call(call).await,
            _ => self.dev.call(call).await,
        }
    }

    async fn changed(&self) {
        self.served.as_ref().unwrap_or(&self.dev).changed().await;
    }
}
