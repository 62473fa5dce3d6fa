//! A loaded plugin, and one call of it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::OnceCell;
use toolcell_core::policy::Authority;
use toolcell_core::{Error, Output, ToolError};
use toolcell_schema::wit::{self, Function, Withheld};
use toolcell_store::Digest;
use wasmtime::component::{ComponentExportIndex, InstancePre, Val};

use crate::sandbox::{self, Sandbox};
use crate::{Progress, Record, Runtime, values};

/// All that listing a plugin needs. It is worked out once, and cached.
#[derive(Debug, Serialize, Deserialize)]
pub struct Description {
    pub imports: Vec<String>,
    pub tools: Vec<PluginTool>,
    pub withheld: Vec<Withheld>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PluginTool {
    /// Without the plugin's prefix.
    pub name: String,
    pub description: String,
    pub input_schema: Value,
    pub output_schema: Option<Value>,
    function: Function,
}

impl Description {
    pub(crate) fn of_plain(component: wit::Component) -> Self {
        let tool = |tool: wit::PlainTool| PluginTool {
            name: tool.name,
            description: tool.description,
            input_schema: tool.input_schema,
            output_schema: tool.output_schema,
            function: tool.function,
        };
        Self {
            imports: component.imports,
            tools: component.tools.into_iter().map(tool).collect(),
            withheld: component.withheld,
        }
    }
}

pub struct Plugin {
    pub digest: Digest,
    pub description: Description,
    runtime: Arc<Runtime>,
    progress: Progress,
    linked: OnceCell<Linked>,
}

struct Linked {
    pre: InstancePre<Sandbox>,
    /// One for each tool.
    exports: Vec<ComponentExportIndex>,
}

impl Plugin {
    pub(crate) fn new(
        runtime: Arc<Runtime>,
        digest: Digest,
        description: Description,
        progress: Progress,
    ) -> Self {
        Self { digest, description, runtime, progress, linked: OnceCell::new() }
    }

    async fn link(&self) -> Result<Linked, Error> {
        let pre = self.runtime.linked(self.digest, &self.progress).await?;
        let export = |tool: &PluginTool| {
            let Function { interface, export, .. } = &tool.function;
            let interface =
                interface.as_ref().and_then(|name| pre.component().get_export_index(None, name.as_str()));
            let index = pre.component().get_export_index(interface.as_ref(), export.as_str());
            index.ok_or_else(|| Error::new(format!("the plugin does not export `{export}`")))
        };
        Ok(Linked { exports: self.description.tools.iter().map(export).collect::<Result<_, _>>()?, pre })
    }

    /// Runs the tool at `index` in a new instance, with validated arguments. Dropping the future ends it.
    pub async fn call(
        &self,
        index: usize,
        arguments: Value,
        authority: Arc<Authority>,
        record: Arc<Record>,
    ) -> Result<Output, ToolError> {
        let function = &self.description.tools[index].function;
        let params: Vec<Val> = function.arguments(arguments)?.into_iter().map(values::lower).collect();
        let linked = match self.linked.get() {
            Some(linked) => linked,
            None => Box::pin(self.linked.get_or_try_init(|| self.link())).await?,
        };
        // wasmtime counts each element of a list at the size of a whole `Val`.
        let weight = if function.returns_list() { size_of::<Val>() } else { 1 };
        let result = sandbox::run(&self.runtime, authority, record, weight, async |store| {
            let instance = linked.pre.instantiate_async(&mut *store).await?;
            let func = instance
                .get_func(&mut *store, linked.exports[index])
                .ok_or_else(|| wasmtime::format_err!("not a function"))?;
            let mut results = vec![Val::Bool(false); usize::from(function.result.is_some())];
            func.call_async(store, &params, &mut results).await?;
            results.pop().map(values::lift).transpose()
        });
        function.output(result.await?).map(Output::Json)
    }
}
