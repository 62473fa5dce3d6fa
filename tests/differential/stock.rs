//! The probe guest on wasmtime-wasi's own file system, with one directory preopened.

use serde_json::Value;
use wasmtime::component::{
    Component, ComponentExportIndex, InstancePre, Linker, ResourceTable, Type, Val,
};
use wasmtime::{Engine, Store};
use wasmtime_wasi::{FsPerms, WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{
    Error as HttpError, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks,
    WasiHttpView,
};

use crate::support::fixture;

pub struct Stock {
    linked: InstancePre<Guest>,
    export: ComponentExportIndex,
}

impl Stock {
    pub fn new() -> Self {
        let engine = Engine::default();
        let component = Component::from_file(&engine, fixture("probe")).unwrap();
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_sync(&mut linker).unwrap();
        wasmtime_wasi_http::p2::add_only_http_to_linker_sync(&mut linker).unwrap();
        let mut config = linker.instance("wasi:config/store@0.2.0-draft").unwrap();
        for name in ["get", "get-all"] {
            config
                .func_new(name, |_, _, _, _| wasmtime::bail!("no step asks for this"))
                .unwrap();
        }
        let interface = component.get_export_index(None, "fixture:probe/raw-files");
        Self {
            export: component
                .get_export_index(interface.as_ref(), "try-fs")
                .unwrap(),
            linked: linker.instantiate_pre(&component).unwrap(),
        }
    }

    /// What each step gives, in `directory`.
    pub fn run(&self, directory: &str, steps: &[Value]) -> Vec<String> {
        let mut wasi = WasiCtx::builder();
        wasi.allow_blocking_current_thread(true);
        wasi.preopened_dir(directory, "/", FsPerms::ReadWrite)
            .unwrap();
        let guest = Guest {
            wasi: wasi.build(),
            http: WasiHttpCtx::new(),
            network: Offline,
            table: ResourceTable::new(),
        };
        let mut store = Store::new(self.linked.engine(), guest);
        let instance = self.linked.instantiate(&mut store).unwrap();
        let function = instance.get_func(&mut store, self.export).unwrap();
        let list = function.ty(&store).params().next().unwrap().1;
        let arguments = [lower(&list, &steps.into()), Val::Option(None)];
        let mut results = [Val::Bool(false)];
        function.call(&mut store, &arguments, &mut results).unwrap();
        let [Val::List(answers)] = results else {
            panic!("{results:?}")
        };
        let text = |answer| match answer {
            Val::String(text) => text,
            other => panic!("{other:?}"),
        };
        answers.into_iter().map(text).collect()
    }
}

/// The value that toolcell would make of `json`, for the types that steps have.
fn lower(ty: &Type, json: &Value) -> Val {
    let items = || json.as_array().unwrap().iter();
    let text = |json: &Value| json.as_str().unwrap().to_owned();
    match ty {
        Type::String => Val::String(text(json)),
        Type::U32 => Val::U32(json.as_u64().unwrap() as u32),
        Type::U64 => Val::U64(json.as_u64().unwrap()),
        Type::Flags(_) => Val::Flags(items().map(text).collect()),
        Type::List(list) => Val::List(items().map(|item| lower(&list.ty(), item)).collect()),
        Type::Tuple(tuple) => Val::Tuple(
            tuple
                .types()
                .zip(items())
                .map(|(ty, item)| lower(&ty, item))
                .collect(),
        ),
        Type::Variant(variant) => {
            let (name, payload) = super::parts(json);
            let case = variant.cases().find(|case| case.name == name).unwrap();
            Val::Variant(name.into(), case.ty.map(|ty| lower(&ty, payload).into()))
        }
        other => panic!("{other:?}"),
    }
}

struct Guest {
    wasi: WasiCtx,
    http: WasiHttpCtx,
    network: Offline,
    table: ResourceTable,
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView {
            ctx: &mut self.wasi,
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

/// The probe imports HTTP, which no step uses.
struct Offline;

type Later<T> = Box<dyn Future<Output = Result<T, HttpError>> + Send>;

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
