//! A loaded plugin, and one call of it.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::OnceCell;
use toolcell_core::policy::Authority;
use toolcell_core::{Error, Output, ToolError};
use toolcell_store::Digest;
use wasmtime::component::{ComponentExportIndex, InstancePre, Val};

use crate::contract::{self, GuestError, GuestOutput};
use crate::describe::Entry;
use crate::sandbox::{self, Sandbox};
use crate::{Description, Progress, Record, Runtime, values};

pub struct Plugin {
    pub digest: Digest,
    pub description: Description,
    runtime: Arc<Runtime>,
    progress: Progress,
    linked: OnceCell<Linked>,
}

struct Linked {
    pre: InstancePre<Sandbox>,
    /// One for each tool, or the contract's `call` alone.
    exports: Vec<ComponentExportIndex>,
}

pub(crate) fn export_index(
    pre: &InstancePre<Sandbox>,
    interface: Option<&str>,
    export: &str,
) -> Result<ComponentExportIndex, Error> {
    let interface = interface.and_then(|name| pre.component().get_export_index(None, name));
    let index = pre.component().get_export_index(interface.as_ref(), export);
    index.ok_or_else(|| Error::new(format!("the plugin does not export `{export}`")))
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
        let exports = match &self.description.entry {
            Entry::Contract(interface) => vec![export_index(&pre, Some(interface), "call")?],
            Entry::Plain(functions) => (functions.iter())
                .map(|function| export_index(&pre, function.interface.as_deref(), &function.export))
                .collect::<Result<_, _>>()?,
        };
        Ok(Linked { pre, exports })
    }

    /// Compiles it now, if the cache lacks its code.
    pub async fn prepare(&self) -> Result<(), Error> {
        self.linked.get_or_try_init(|| self.link()).await.map(drop)
    }

    /// Runs the tool at `index` in a new instance, with validated arguments. Dropping the future ends it.
    pub async fn call(
        &self,
        index: usize,
        arguments: Value,
        authority: Arc<Authority>,
        record: Arc<Record>,
    ) -> Result<Output, ToolError> {
        let Linked { pre, exports } = match self.linked.get() {
            Some(linked) => linked,
            None => Box::pin(self.linked.get_or_try_init(|| self.link())).await?,
        };
        let pre = pre.clone();
        let Entry::Plain(functions) = &self.description.entry else {
            let export = exports[0];
            let (params, limit) = (
                (self.description.tools[index].name.clone(), arguments.to_string()),
                authority.limits.output,
            );
            let returned = sandbox::run(&self.runtime, authority, record, 1, move |store| {
                Box::pin(async move {
                    let instance = pre.instantiate_async(&mut *store).await?;
                    let func = instance
                        .get_typed_func::<(String, String), (Result<GuestOutput, GuestError>,)>(
                            &mut *store,
                            &export,
                        )?;
                    Ok(func.call_async(store, params).await?.0)
                })
            });
            return contract::result(returned.await?, limit);
        };
        let function = &functions[index];
        let params: Vec<Val> = function.arguments(arguments)?.into_iter().map(values::lower).collect();
        // wasmtime counts each element of a list at the size of a whole `Val`.
        let weight = if function.returns_list() { size_of::<Val>() } else { 1 };
        let (export, mut results) =
            (exports[index], vec![Val::Bool(false); usize::from(function.result.is_some())]);
        let result = sandbox::run(&self.runtime, authority, record, weight, move |store| {
            Box::pin(async move {
                let instance = pre.instantiate_async(&mut *store).await?;
                let func = instance
                    .get_func(&mut *store, export)
                    .ok_or_else(|| wasmtime::format_err!("not a function"))?;
                func.call_async(store, &params, &mut results).await?;
                results.pop().map(values::lift).transpose()
            })
        });
        function.output(result.await?).map(Output::Json)
    }
}
