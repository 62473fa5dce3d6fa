//! What an embedder gets from wasmtime alone.
//!
//! Like toolcell, both baselines compile and link once, and make a new store and instance for each
//! call. They have stock WASI, check no policy and set no limits.

use std::path::Path;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ServerCapabilities,
    ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use wasmtime::component::{
    Component, ComponentExportIndex, InstancePre, Linker, ResourceTable, Val,
};
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, Store};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{
    Error as HttpError, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks,
    WasiHttpView,
};

use crate::Result;

/// Makes the benchmark's own binary act as the stock server.
pub const STOCK_FLAG: &str = "--serve-stock";

/// The default `Config`, with rmcp on Tokio's stdio.
pub fn serve_stock(component: &Path) -> Result<()> {
    let server = Echo::new(&Config::new(), component)?;
    tokio::runtime::Runtime::new()?.block_on(async {
        server
            .serve(rmcp::transport::stdio())
            .await?
            .waiting()
            .await?;
        Ok(())
    })
}

/// Pooled instances, whose memory stays resident and is reset only where it was written.
pub fn bare() -> Config {
    let mut pool = PoolingAllocationConfig::new();
    pool.table_elements(50_000)
        .max_core_instance_size(2 << 20)
        .max_component_instance_size(8 << 20)
        .linear_memory_keep_resident(8 << 20)
        .table_keep_resident(1 << 20)
        .pagemap_scan(Enabled::Auto);
    let mut config = Config::new();
    config
        .allocation_strategy(pool)
        .memory_guaranteed_dense_image_size(64 << 20);
    config
}

pub struct Echo {
    linked: InstancePre<Guest>,
    export: ComponentExportIndex,
}

impl Echo {
    pub fn new(config: &Config, component: &Path) -> Result<Self> {
        let engine = Engine::new(config)?;
        let component = Component::from_file(&engine, component)?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
        let export = component
            .get_export_index(None, "echo")
            .ok_or("the component exports no `echo`")?;
        Ok(Self {
            linked: linker.instantiate_pre(&component)?,
            export,
        })
    }

    pub async fn echo(&self, text: &str) -> wasmtime::Result<String> {
        let mut store = self.store(Some(WasiCtx::builder().build()));
        let instance = self.linked.instantiate_async(&mut store).await?;
        let echo = instance.get_typed_func::<(&str,), (String,)>(&mut store, &self.export)?;
        Ok(echo.call_async(&mut store, (text,)).await?.0)
    }

    /// The same for a host that learns the function's type only when it runs, and sets up WASI only if the guest asks.
    pub async fn echo_untyped(&self, text: Val) -> wasmtime::Result<Val> {
        let mut store = self.store(None);
        let instance = self.linked.instantiate_async(&mut store).await?;
        let echo = instance.get_func(&mut store, self.export);
        let echo = echo.ok_or_else(|| wasmtime::format_err!("`echo` is no function"))?;
        let mut echoed = Val::Bool(false);
        (echo.call_async(&mut store, &[text], std::slice::from_mut(&mut echoed))).await?;
        Ok(echoed)
    }

    fn store(&self, wasi: Option<WasiCtx>) -> Store<Guest> {
        let guest = Guest {
            wasi,
            http: WasiHttpCtx::new(),
            network: Offline,
            table: ResourceTable::new(),
        };
        let mut store = Store::new(self.linked.engine(), guest);
        // It matters only to code that checks for interruption, which traps at once without it.
        store.set_epoch_deadline(1);
        store
    }
}

impl ServerHandler for Echo {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _context: RequestContext<RoleServer>,
    ) -> std::result::Result<CallToolResponse, ErrorData> {
        let text = request
            .arguments
            .as_ref()
            .and_then(|arguments| arguments.get("text")?.as_str());
        let text =
            text.ok_or_else(|| ErrorData::invalid_params("`text` must be a string", None))?;
        let result = match self.echo(text).await {
            Ok(echoed) => CallToolResult::success(vec![ContentBlock::text(echoed)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]),
        };
        Ok(result.into())
    }
}

struct Guest {
    wasi: Option<WasiCtx>,
    http: WasiHttpCtx,
    network: Offline,
    table: ResourceTable,
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView {
            ctx: self.wasi.get_or_insert_with(|| WasiCtx::builder().build()),
            table: &mut self.table,
        }
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView {
            ctx: &mut self.http,
            table: &mut self.table,
            hooks: &mut self.network,
        }
    }
}

/// The JavaScript guest imports HTTP, which its echo does not use.
struct Offline;

type Later<T> = Box<dyn Future<Output = std::result::Result<T, HttpError>> + Send>;

impl WasiHttpHooks for Offline {
    fn send_request(
        &mut self,
        _: http::Request<WasiBody>,
        _: Option<RequestOptions>,
        _: Later<()>,
    ) -> Later<(http::Response<WasiBody>, Later<()>)> {
        Box::new(async { Err(HttpError::HttpRequestDenied) })
    }
}
