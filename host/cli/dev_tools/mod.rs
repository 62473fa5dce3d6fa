//! `mcp:serve --dev-tools`: tools for an agent that writes plugins. None of them changes anything.

mod docs;
mod projects;
mod tools;

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use toolcell::{Call, Error, Outcome, Output, Tool, Toolbox, Toolcell};
use toolcell_project::{Options, Project};

use self::projects::Projects;
use self::tools::{text_argument, tool};

type ToolList = Arc<[Tool]>;

/// The tools that are served, and after them the development tools.
struct WithDevTools {
    served: Option<Toolcell>,
    dev: Toolcell,
    dev_tools: ToolList,
    /// The served list, and the whole one that was made from it.
    listed: Mutex<Option<(ToolList, ToolList)>>,
}

/// The served tools together with the development tools. `roots` are the projects that may be asked
/// about, of which the first is served. With none, only the manual is offered.
pub async fn with_dev_tools(mut roots: Vec<Options>) -> Result<Arc<dyn Toolbox>, Error> {
    // A plugin that is being written may not have been built yet.
    roots.iter_mut().for_each(|root| root.starts_broken = true);
    let served = match roots.first() {
        Some(first) => Some(Project::load(first.clone()).await?),
        None => None,
    };
    for problem in served
        .iter()
        .flat_map(|served| served.last_snapshot().problems())
    {
        tracing::warn!("{}", toolcell_core::text::one_line(&problem));
    }
    let mut builder = Toolcell::builder()
        .native(
            tool(
                "list_docs",
                "List the pages of toolcell's manual.",
                json!({}),
                &[],
            ),
            |_| async { Ok(Output::Json(docs::list())) },
        )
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
        // The development tools get the project's root, so that their calls go into its audit log.
        builder = builder.config(&served.host.location.root, "");
        builder = Arc::new(Projects::new(roots)?).add_tools(builder);
    }
    let served = served.map(|served| Toolcell::over(served, None));
    let dev = builder.load().await?;
    Ok(Arc::new(WithDevTools {
        served,
        dev_tools: dev.list().await?,
        dev,
        listed: Mutex::default(),
    }))
}

impl WithDevTools {
    fn is_dev_tool(&self, name: &str) -> bool {
        self.dev_tools.iter().any(|tool| tool.name == name)
    }
}

#[async_trait::async_trait]
impl Toolbox for WithDevTools {
    async fn list(&self) -> Result<ToolList, Error> {
        let dev = self.dev_tools.clone();
        let Some(served) = &self.served else {
            return Ok(dev);
        };
        // A project that does not load is when these tools are needed most.
        let Ok(served) = served.list().await else {
            return Ok(dev);
        };
        let mut listed = self.listed.lock();
        if let Some((_, whole)) = listed
            .as_ref()
            .filter(|(known, _)| Arc::ptr_eq(known, &served))
        {
            return Ok(whole.clone());
        }
        let (hidden, shown): (Vec<_>, Vec<_>) =
            served.iter().partition(|tool| self.is_dev_tool(&tool.name));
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
