//! `wasi:config`, which serves the same values as the environment.

use wasmtime::component::{ComponentType, Lift, Linker, Lower};

use crate::sandbox::Sandbox;

#[derive(ComponentType, Lift, Lower)]
#[component(variant)]
enum ConfigError {
    #[component(name = "upstream")]
    Upstream(String),
    #[component(name = "io")]
    Io(String),
}

pub fn link(linker: &mut Linker<Sandbox>) -> wasmtime::Result<()> {
    for version in ["0.2.0-draft", "0.2.0-rc.1"] {
        let mut config = linker.instance(&format!("wasi:config/store@{version}"))?;
        config.func_wrap("get", |store, (key,): (String,)| {
            let value = store
                .data()
                .broker
                .authority()
                .env
                .iter()
                .find(|(name, _)| *name == key);
            Ok((Ok::<_, ConfigError>(value.map(|(_, value)| value.clone())),))
        })?;
        config.func_wrap("get-all", |store, (): ()| {
            Ok((Ok::<_, ConfigError>(
                store.data().broker.authority().env.clone(),
            ),))
        })?;
    }
    Ok(())
}
