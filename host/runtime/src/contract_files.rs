//! The host's side of the contract's `files` interface. It only translates, and the broker makes every decision.

use std::io::ErrorKind;

use toolcell_broker::files::FileError;
use toolcell_core::Cause;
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

#[derive(Clone, Copy, ComponentType, Lower)]
#[component(enum)]
#[repr(u8)]
enum Standing {
    #[component(name = "readable")]
    Readable,
    #[component(name = "not-granted")]
    NotGranted,
    #[component(name = "closed")]
    Closed,
}

#[derive(ComponentType, Lower)]
#[component(record)]
struct Entry {
    name: Vec<u8>,
    mode: u32,
    size: u64,
    modified: i64,
    changed: i64,
}

fn nanoseconds((seconds, fraction): (i64, i64)) -> i64 {
    (seconds.saturating_mul(1_000_000_000)).saturating_add(fraction)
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
    files.func_wrap("standing-of", |store, (path,): (String,)| {
        Ok((
            match store.data().broker.files().obstacle_to_reading(&path) {
                None => Standing::Readable,
                Some(Cause::Protected | Cause::DenyRule) => Standing::Closed,
                Some(_) => Standing::NotGranted,
            },
        ))
    })?;
    files.func_wrap("note-read", |store, (path,): (String,)| {
        store.data().broker.files().note_read_elsewhere(&path);
        Ok(())
    })?;
    files.func_wrap("list-directory", |store, (path,): (String,)| {
        let listed = store.data().broker.files().list_with_stats(&path);
        answer(listed.map(|entries| {
            Vec::from_iter(entries.into_iter().map(|(name, stat)| Entry {
                name: name.into_encoded_bytes(),
                mode: stat.mode,
                size: stat.size,
                modified: nanoseconds(stat.modified),
                changed: nanoseconds(stat.changed),
            }))
        }))
    })?;
    files.func_wrap("git-settings", |store, (path,): (String,)| {
        answer(store.data().broker.files().git_settings(&path))
    })?;
    files.func_wrap("permissions", |store, (path,): (String,)| {
        answer(store.data().broker.files().permissions(&path))
    })?;
    files.func_wrap("set-permissions", |store, (path, mode): (String, u32)| {
        answer(store.data().broker.files().set_permissions(&path, mode))
    })?;
    files.func_wrap_async("remove-tree", |store, (path,): (String,)| {
        let broker = store.data().broker.clone();
        Box::new(async move {
            let removed = broker.change_files(|files| files.remove_tree(&path)).await;
            answer(removed.map(|removed| Removed {
                files: removed.files,
                bytes: removed.bytes,
            }))
        })
    })?;
    files.func_wrap("note-shown", |store, (path, is_whole): (String, bool)| {
        answer(store.data().broker.files().note_shown(&path, is_whole))
    })?;
    files.func_wrap("begin-replacing", |store, (path,): (String,)| {
        answer(store.data().broker.files().begin_replacing(&path))
    })
}
