//! The host's side of the contract's `files` interface. It only translates, and the broker makes every decision.

use std::io::ErrorKind;

use toolcell_broker::files::FileError;
use toolcell_schema::contract::VERSION;
use wasmtime::component::{ComponentType, Linker, Lower};

use crate::sandbox::Sandbox;

#[derive(ComponentType, Lower)]
#[component(variant)]
enum Failure {
    #[component(name = "denied")]
    Denied,
    #[component(name = "missing")]
    Missing,
    #[component(name = "other")]
    Other(String),
}

#[derive(ComponentType, Lower)]
#[component(record)]
struct Removed {
    files: u64,
    bytes: u64,
}

/// Gives the guest the result or the error, or stops it at a limit.
fn answer<T>(result: Result<T, FileError>) -> wasmtime::Result<(Result<T, Failure>,)> {
    Ok((match result {
        Ok(value) => Ok(value),
        Err(FileError::Limit(limit)) => return Err(limit.into()),
        Err(FileError::Io(error)) => Err(match error.kind() {
            ErrorKind::PermissionDenied => Failure::Denied,
            ErrorKind::NotFound => Failure::Missing,
            kind => Failure::Other(kind.to_string()),
        }),
    },))
}

pub fn link(linker: &mut Linker<Sandbox>) -> wasmtime::Result<()> {
    let mut files = linker.instance(&format!("toolcell:plugin/files@{VERSION}"))?;
    files.func_wrap("permissions", |store, (path,): (String,)| {
        answer(store.data().broker.files().permissions(&path))
    })?;
    files.func_wrap("set-permissions", |store, (path, mode): (String, u32)| {
        answer(store.data().broker.files().set_permissions(&path, mode))
    })?;
    files.func_wrap("remove-tree", |store, (path,): (String,)| {
        let removed = store.data().broker.files().remove_tree(&path);
        answer(removed.map(|removed| Removed {
            files: removed.files,
            bytes: removed.bytes,
        }))
    })?;
    files.func_wrap("note-shown", |store, (path, is_whole): (String, bool)| {
        answer(store.data().broker.files().note_shown(&path, is_whole))
    })?;
    files.func_wrap("begin-replacing", |store, (path,): (String,)| {
        answer(store.data().broker.files().begin_replacing(&path))
    })
}
