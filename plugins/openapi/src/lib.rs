//! What a plugin that is built from an OpenAPI description runs.
//!
//! `plugin:build` calls `load` with each operation's tool and plan, as `host/openapi` writes them, and saves the memory that
//! this leaves as the plugin. A tool's declared need holds it to its own method and path, whatever this code does.

mod plan;
mod request;
mod response;
mod styles;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use serde::Deserialize;
use serde_json::value::RawValue;
use toolcell_sdk::glue::block_on;
use toolcell_sdk::glue::component::bindings::export_component;
use toolcell_sdk::glue::component::bindings::exports::toolcell::plugin::tools;
use toolcell_sdk::{Context, Result};

use crate::plan::Plan;

wit_bindgen::generate!({
    inline: "package toolcell:engine; world engine { export load: func(bundle: string) -> result<_, string>; }",
});

/// A call parses only its own plan, so a thousand operations cost it no more than one.
#[derive(Deserialize)]
struct Bundle {
    description: Box<RawValue>,
    plans: BTreeMap<String, Box<RawValue>>,
}

static BUNDLE: OnceLock<Bundle> = OnceLock::new();

struct Client;

impl Guest for Client {
    fn load(bundle: String) -> std::result::Result<(), String> {
        let bundle = serde_json::from_str(&bundle).map_err(|error| error.to_string())?;
        BUNDLE
            .set(bundle)
            .map_err(|_| "a bundle is loaded already".into())
    }
}

impl tools::Guest for Client {
    fn describe() -> String {
        BUNDLE
            .get()
            .map_or("", |bundle| bundle.description.get())
            .into()
    }

    fn call(name: String, arguments: String) -> std::result::Result<tools::Output, tools::Error> {
        block_on(call(&name, &arguments)).map_err(|error| match error.is_invalid_arguments() {
            true => tools::Error::InvalidArguments(error.to_string()),
            false => tools::Error::Failed(error.to_string()),
        })
    }
}

async fn call(name: &str, arguments: &str) -> Result<tools::Output> {
    let plan = BUNDLE.get().and_then(|bundle| bundle.plans.get(name));
    let plan: Plan = serde_json::from_str(plan.context("this plugin has no such tool")?.get())?;
    let arguments = serde_json::from_str(arguments)?;
    let page = response::page(&plan, &arguments)?;
    let answer = request::build(&plan, &arguments)?.send().await?;
    response::read(answer, page).await.map(tools::Output::Json)
}

export!(Client);
export_component!(Client);
