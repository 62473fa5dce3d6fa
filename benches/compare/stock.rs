//! The baseline: what a careful embedder gets from wasmtime and rmcp as they come.
//!
//! It has the default `Config`, stock WASI and Tokio's stdio. Like toolcell, it compiles and links
//! once and makes a new store and instance for each call. It checks no policy and sets no limits.

use std::path::Path;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use wasmtime::component::{Component, ComponentExportIndex, InstancePre, Linker, ResourceTable};
use wasmtime::{Engine, Store};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::Result;

/// Makes the benchmark's own binary act as this server.
pub const FLAG: &str = "--serve-stock";

pub fn serve(component: &Path) -> Result<()> {
    let engine = Engine::default();
    let component = Component::from_file(&engine, component)?;
    let mut linker = Linker::new(&engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    let echo = find_export(&component, "echo").ok_or("the component exports no `echo`")?;
    let server = Server { linked: linker.instantiate_pre(&component)?, echo };

    tokio::runtime::Runtime::new()?.block_on(async {
        server.serve(rmcp::transport::stdio()).await?.waiting().await?;
        Ok(())
    })
}

/// Looks in each exported interface, then at the top level.
fn find_export(component: &Component, function: &str) -> Option<ComponentExportIndex> {
    let in_interface =
        |name| component.get_export_index(Some(&component.get_export_index(None, name)?), function);
    let component_type = component.component_type();
    let found = component_type.exports(component.engine()).find_map(|(name, _)| in_interface(name));
    found.or_else(|| component.get_export_index(None, function))
}

struct Guest {
    wasi: WasiCtx,
    table: ResourceTable,
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

struct Server {
    linked: InstancePre<Guest>,
    echo: ComponentExportIndex,
}

impl Server {
    async fn echo(&self, text: &str) -> wasmtime::Result<String> {
        let guest = Guest { wasi: WasiCtx::builder().build(), table: ResourceTable::new() };
        let mut store = Store::new(self.linked.engine(), guest);
        let instance = self.linked.instantiate_async(&mut store).await?;
        let echo = instance.get_typed_func::<(&str,), (String,)>(&mut store, &self.echo)?;
        Ok(echo.call_async(&mut store, (text,)).await?.0)
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _context: RequestContext<RoleServer>,
    ) -> std::result::Result<CallToolResponse, ErrorData> {
        let text = request.arguments.as_ref().and_then(|arguments| arguments.get("text")?.as_str());
        let text = text.ok_or_else(|| ErrorData::invalid_params("`text` must be a string", None))?;
        let result = match self.echo(text).await {
            Ok(echoed) => CallToolResult::success(vec![ContentBlock::text(echoed)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]),
        };
        Ok(result.into())
    }
}
