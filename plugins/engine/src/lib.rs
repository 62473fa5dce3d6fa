//! The JavaScript engine: QuickJS, with the few operations that JavaScript cannot do for itself.
//!
//! `plugin:build` calls `load` with a bundle, and saves the memory that this leaves as the plugin. The bundle holds the
//! event loop and all that looks like Node.js; it is in `sdk/js/toolchain`, where `runtime/host.ts` lists what it finds here.
//!
//! No handle of the host is kept past the end of a call, so this code does not use `std::fs` or `std::io`, which keep some.

mod binding;
mod context;
mod digests;
mod files;
mod requests;
mod text;

use std::cell::OnceCell;

use rquickjs::context::EvalOptions;
use rquickjs::convert::List;
use rquickjs::function::IntoArgs;
use rquickjs::{CatchResultExt, Context, Ctx, FromJs, Function, Object, Runtime, Value};
use toolcell_sdk::glue::component::bindings::export_component;
use toolcell_sdk::glue::component::bindings::exports::toolcell::plugin::tools;

use self::binding::provide;

wit_bindgen::generate!({
    inline: "package toolcell:engine; world engine { export load: func(bundle: string) -> result<_, string>; }",
});

/// The global object through which the engine and the bundle reach each other.
const HOST: &str = "toolcellHost";
/// QuickJS throws a `RangeError` at this depth, before either of WebAssembly's stacks would overflow.
const STACK_BYTES: usize = 256 << 10;
/// How much a call may allocate before its first collection of cycles.
const GARBAGE_BYTES: usize = 8 << 20;

thread_local! {
    static CONTEXT: OnceCell<Context> = const { OnceCell::new() };
}

fn new_context() -> rquickjs::Result<Context> {
    let runtime = Runtime::new()?;
    runtime.set_max_stack_size(STACK_BYTES);
    runtime.set_host_promise_rejection_tracker(Some(Box::new(note_rejection)));
    let context = Context::full(&runtime)?;
    context.with(|ctx| {
        let host = Object::new(ctx.clone())?;
        context::provide_to(&host)?;
        digests::provide_to(&host)?;
        files::provide_to(&host)?;
        requests::provide_to(&host)?;
        text::provide_to(&host)?;
        provide!(host, {
            runJobs: run_jobs,
            closeAll: || {
                files::close_all();
                requests::close_all();
            },
        });
        ctx.globals().set(HOST, host)
    })?;
    Ok(context)
}

/// Runs all that waits on settled promises.
fn run_jobs(ctx: Ctx<'_>) -> rquickjs::Result<()> {
    // Waiting for a promise that nothing settles is how rquickjs lets one do that.
    match ctx.promise()?.0.finish::<()>() {
        Err(rquickjs::Error::WouldBlock) => Ok(()),
        failed => failed,
    }
}

fn note_rejection<'js>(ctx: Ctx<'js>, promise: Value<'js>, reason: Value<'js>, is_handled: bool) {
    let _: Result<(), _> = call_bundle(&ctx, "onRejection", (promise, reason, is_handled));
}

/// Calls one of the functions that the bundle has added to the host's object.
fn call_bundle<'js, T: FromJs<'js>>(
    ctx: &Ctx<'js>,
    name: &str,
    arguments: impl IntoArgs<'js>,
) -> Result<T, String> {
    let host = ctx.globals().get::<_, Object>(HOST);
    let function = host.and_then(|host| host.get::<_, Function>(name));
    let returned = function.and_then(|function| function.call(arguments));
    returned.catch(ctx).map_err(|error| error.to_string())
}

fn with_context<T>(work: impl FnOnce(Ctx<'_>) -> Result<T, String>) -> Result<T, String> {
    CONTEXT.with(|context| context.get().ok_or("no bundle is loaded")?.with(work))
}

struct Engine;

impl Guest for Engine {
    fn load(bundle: String) -> Result<(), String> {
        let context = new_context().map_err(|error| error.to_string())?;
        let runtime = context.runtime().clone();
        CONTEXT.with(|cell| _ = cell.set(context));
        with_context(|ctx| {
            let mut options = EvalOptions::default();
            options.filename = Some("bundle.js".into());
            // A CommonJS module may rely on sloppy mode.
            options.strict = false;
            let evaluated = ctx.eval_with_options::<(), _>(bundle, options);
            evaluated.catch(&ctx).map_err(|error| error.to_string())?;
            let failure: Option<String> = call_bundle(&ctx, "load", ())?;
            failure.map_or(Ok(()), Err)
        })?;
        // A collection writes to every page of the saved memory, so a short call must not need one.
        runtime.run_gc();
        runtime.set_gc_threshold(runtime.memory_usage().malloc_size as usize + GARBAGE_BYTES);
        Ok(())
    }
}

impl tools::Guest for Engine {
    fn describe() -> String {
        with_context(|ctx| call_bundle(&ctx, "describe", ())).unwrap_or_else(|failure| {
            context::print(true, failure);
            std::process::abort()
        })
    }

    fn call(name: String, arguments: String) -> Result<tools::Output, tools::Error> {
        let ended = with_context(|ctx| call_bundle(&ctx, "call", (name, arguments)));
        let List((kind, text)): List<(String, String)> = ended.map_err(tools::Error::Failed)?;
        match kind.as_str() {
            "text" => Ok(tools::Output::Text(text)),
            "json" => Ok(tools::Output::Json(text)),
            "content" => Ok(tools::Output::Content(text)),
            "invalid-arguments" => Err(tools::Error::InvalidArguments(text)),
            _ => Err(tools::Error::Failed(text)),
        }
    }
}

export!(Engine);
export_component!(Engine);
