//! A loaded plugin, and each of its tools as a runner. No instance serves two calls, except a built server's.

use std::convert::identity;
use std::sync::Arc;

use parking_lot::RwLock;
use serde_json::Value;
use toolcell_broker::{Broker, Guarantees, Runner};
use toolcell_core::{Error, Output, ProblemKind, ToolError};
use toolcell_schema::description::Description;
use toolcell_store::Digest;
use wasmtime::component::{ComponentExportIndex, Val};

use crate::code::{Code, LinkedCode, Progress, export_index};
use crate::command::Invocation;
use crate::contract::{self, GuestError, GuestOutput};
use crate::describe::{Entry, Known};
use crate::sandbox::Running;
use crate::spare::Blueprint;
use crate::stopgap::Haste;
use crate::values;

pub struct Plugin {
    pub digest: Digest,
    pub description: Arc<Description>,
    entry: Entry,
    code: Arc<Code>,
    progress: Progress,
    haste: Haste,
    linked: RwLock<Option<Arc<Linked>>>,
    /// Held while the code is found or compiled, so that calls which come together do that once.
    linking: tokio::sync::Mutex<()>,
}

struct Linked {
    code: LinkedCode,
    /// The function of each tool of a plain component, or else the one through which all are called.
    exports: Vec<ComponentExportIndex>,
}

struct ComponentTool {
    plugin: Arc<Plugin>,
    index: usize,
}

#[async_trait::async_trait]
impl Runner for ComponentTool {
    fn guarantees(&self) -> Guarantees {
        Guarantees::ALL
    }

    async fn run(&self, arguments: Value, broker: &Arc<Broker>) -> Result<Output, ToolError> {
        self.plugin.call(self.index, arguments, broker).await
    }
}

struct CommandTool {
    plugin: Arc<Plugin>,
    invocation: Invocation,
}

#[async_trait::async_trait]
impl Runner for CommandTool {
    fn guarantees(&self) -> Guarantees {
        Guarantees::ALL
    }

    async fn run(&self, arguments: Value, broker: &Arc<Broker>) -> Result<Output, ToolError> {
        let linked = self.plugin.linked().await?;
        let program = (&linked.code.blueprint, linked.exports[0]);
        let engine = self.plugin.code.engine()?;
        (self.invocation.run(engine, program, arguments, broker)).await
    }
}

impl Plugin {
    pub(crate) fn new(
        code: Arc<Code>,
        digest: Digest,
        Known { description, entry }: Known,
        progress: Progress,
        haste: Haste,
    ) -> Self {
        Self {
            digest,
            description,
            entry,
            code,
            progress,
            haste,
            linked: RwLock::default(),
            linking: Default::default(),
        }
    }

    /// The code as it was last linked, unless it has to be linked again.
    fn still_linked(&self) -> Option<Arc<Linked>> {
        let linked = self.linked.read().clone();
        linked.filter(|linked| linked.code.is_current())
    }

    async fn linked(&self) -> Result<Arc<Linked>, Error> {
        match self.still_linked() {
            Some(linked) => Ok(linked),
            None => Box::pin(self.link()).await,
        }
    }

    async fn link(&self) -> Result<Arc<Linked>, Error> {
        let _linking = self.linking.lock().await;
        if let Some(linked) = self.still_linked() {
            return Ok(linked);
        }
        let code = self.code.linked(self.digest, self.haste, &self.progress);
        let code = (code.await).map_err(|error| error.or_kind(ProblemKind::Plugin))?;
        let blueprint = &code.blueprint;
        let exports = match &self.entry {
            Entry::Contract(interface) => vec![export_index(blueprint, Some(interface), "call")?],
            Entry::Command(interface) => vec![export_index(blueprint, Some(interface), "run")?],
            Entry::Plain(functions) => (functions.iter())
                .map(|function| {
                    export_index(blueprint, function.interface.as_deref(), &function.export)
                })
                .collect::<Result<_, _>>()?,
        };
        let linked = Arc::new(Linked { code, exports });
        *self.linked.write() = Some(linked.clone());
        Ok(linked)
    }

    /// Links the plugin ahead of its first call, and compiles it if the cache lacks its code.
    pub async fn prepare(&self) -> Result<(), Error> {
        self.link().await.map(drop)
    }

    /// Compiles the plugin if the cache lacks its code. Unlike [`Self::prepare`], this keeps nothing in memory.
    pub async fn compile(&self) -> Result<(), Error> {
        if self.still_linked().is_none() {
            let _linking = self.linking.lock().await;
            let cached = self.code.cached(self.digest, &self.progress).await;
            cached.map_err(|error| error.or_kind(ProblemKind::Plugin))?;
        }
        Ok(())
    }

    /// The runner for the tool at `index` in the plugin's description.
    pub fn runner(self: &Arc<Self>, index: usize) -> Arc<dyn Runner> {
        Arc::new(ComponentTool {
            plugin: self.clone(),
            index,
        })
    }

    /// The runner for one tool of a WASI command.
    pub fn command_runner(self: &Arc<Self>, invocation: Invocation) -> Arc<dyn Runner> {
        Arc::new(CommandTool {
            plugin: self.clone(),
            invocation,
        })
    }

    /// Calls the instance that is kept for this caller, and leaves it with the broker until the call has ended.
    async fn call_server(
        &self,
        code: &Blueprint,
        export: ComponentExportIndex,
        params: (String, String),
        broker: &Arc<Broker>,
    ) -> Result<Result<GuestOutput, GuestError>, ToolError> {
        let engine = self.code.engine()?;
        let mut visit = engine.servers.visit(self.digest, broker).await?;
        let kept = visit.running.take();
        let made = || kept;
        let ran = engine.run_in(code, made, identity, broker, 1, move |store, start| {
            Box::pin(async move {
                let instance = start.instance(store).await?;
                Ok((
                    contract::call(store, instance, export, params).await?,
                    instance,
                ))
            })
        });
        let ((returned, instance), mut store) = ran.await?;
        // A server that has run out of memory would only fail again.
        if !store.data().memory.was_refused() {
            store.data_mut().hand_to_nobody();
            visit.running = Some(Running { store, instance });
            broker.hold_memory(Box::new(visit));
        }
        Ok(returned)
    }

    async fn call(
        &self,
        index: usize,
        arguments: Value,
        broker: &Arc<Broker>,
    ) -> Result<Output, ToolError> {
        let linked = self.linked().await?;
        let (code, exports) = (&linked.code.blueprint, &linked.exports);
        let Entry::Plain(functions) = &self.entry else {
            let params = (
                self.description.tools[index].name.clone(),
                arguments.to_string(),
            );
            drop(arguments);
            let limit = broker.authority().limits.output;
            let export = exports[0];
            if self.description.server.is_some() {
                let returned = Box::pin(self.call_server(code, export, params, broker));
                return contract::result(returned.await?, limit);
            }
            let returned = self
                .code
                .engine()?
                .run(code, broker, 1, move |store, start| {
                    Box::pin(async move {
                        let instance = start.instance(store).await?;
                        contract::call(store, instance, export, params).await
                    })
                });
            return contract::result(returned.await?, limit);
        };
        let function = &functions[index];
        let params = function.arguments(arguments)?;
        // wasmtime counts each element of a list at the size of a whole `Val`.
        let weight = if function.returns_list() {
            size_of::<Val>()
        } else {
            1
        };
        let export = exports[index];
        let has_result = function.result.is_some();
        let result = self
            .code
            .engine()?
            .run(code, broker, weight, move |store, start| {
                Box::pin(async move {
                    let instance = start.instance(store).await?;
                    let func = instance
                        .get_func(&mut *store, export)
                        .ok_or_else(|| wasmtime::format_err!("not a function"))?;
                    // Each byte of a list becomes a whole `Val`, so this is not done while the call waits.
                    let params = Vec::from_iter(params.into_iter().map(values::lower));
                    // wasmtime overwrites this placeholder with the result.
                    let mut result = has_result.then_some(Val::Bool(false));
                    func.call_async(store, &params, result.as_mut_slice())
                        .await?;
                    result.map(values::lift).transpose()
                })
            });
        function.output(result.await?).map(Output::Json)
    }
}
