//! Files, by their absolute paths. A failure is thrown as WASI's name for it, such as `no-entry`.

use std::cell::RefCell;
use std::collections::BTreeMap;

use rquickjs::convert::List;
use rquickjs::{Ctx, IntoJs, Object, Result, Value};
use toolcell_sdk::glue::component::bindings::toolcell::plugin::files as beyond_wasi;
use wasip2::clocks::wall_clock::Datetime;
use wasip2::filesystem::preopens::get_directories;
use wasip2::filesystem::types::{
    Descriptor, DescriptorFlags, DescriptorStat, DescriptorType, ErrorCode, NewTimestamp,
    OpenFlags, PathFlags,
};

use crate::binding::{Bytes, Contents, provide};

/// The result of an operation, which JavaScript gets as a value or as an exception.
struct Attempt<T>(std::result::Result<T, ErrorCode>);

impl<'js, T: IntoJs<'js>> IntoJs<'js> for Attempt<T> {
    fn into_js(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        match self.0 {
            Ok(value) => value.into_js(ctx),
            Err(code) => Err(ctx.throw(code.name().into_js(ctx)?)),
        }
    }
}

struct Data(Vec<u8>);

impl<'js> IntoJs<'js> for Data {
    fn into_js(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        Bytes::new(ctx.clone(), self.0)?.into_js(ctx)
    }
}

thread_local! {
    /// The open files, by a number that the bundle gives to each.
    static OPEN: RefCell<BTreeMap<u32, Descriptor>> = RefCell::default();
}

pub fn provide_to(host: &Object<'_>) -> Result<()> {
    provide!(host, {
        open: open,
        close: |id: u32| _ = OPEN.with_borrow_mut(|open| open.remove(&id)),
        read: |id, length: u32, offset: u64| on(id, |file| Ok(Data(file.read(length.into(), offset)?.0))),
        write: |id, Contents(bytes): Contents, offset: u64| on(id, |file| file.write(&bytes, offset)),
        truncate: |id, size: u64| on(id, |file| file.set_size(size)),
        statOpen: |id| on(id, |file| file.stat().map(summary)),
        stat: |path, follows| at(path, |top, path| top.stat_at(following(follows), path).map(summary)),
        list: |path| at(path, list),
        readLink: |path| at(path, Descriptor::readlink_at),
        makeDirectory: |path| at(path, Descriptor::create_directory_at),
        removeDirectory: |path| at(path, Descriptor::remove_directory_at),
        removeFile: |path| at(path, Descriptor::unlink_file_at),
        rename: |from, to: String| at(from, |top, from| top.rename_at(from, top, relative(&to))),
        link: |target: String, path| at(path, |top, path| top.symlink_at(&target, path)),
        setTimes: |path, accessed, modified| at(path, |top, path| {
            top.set_times_at(following(true), path, timestamp(accessed), timestamp(modified))
        }),
        mode: |path: String| Attempt(beyond_wasi::permissions(&path).map_err(as_code)),
        setMode: |path: String, mode| Attempt(beyond_wasi::set_permissions(&path, mode).map_err(as_code)),
    });
    Ok(())
}

pub fn close_all() {
    OPEN.take();
}

fn relative(absolute: &str) -> &str {
    Some(absolute.trim_start_matches('/'))
        .filter(|rest| !rest.is_empty())
        .unwrap_or(".")
}

/// Runs an operation on a path, from the host's one open directory.
fn at<T>(
    path: String,
    operation: impl FnOnce(&Descriptor, &str) -> std::result::Result<T, ErrorCode>,
) -> Attempt<T> {
    let top = get_directories().pop().ok_or(ErrorCode::Access);
    Attempt(top.and_then(|(top, _)| operation(&top, relative(&path))))
}

/// Runs an operation on an open file.
fn on<T>(
    id: u32,
    operation: impl FnOnce(&Descriptor) -> std::result::Result<T, ErrorCode>,
) -> Attempt<T> {
    Attempt(OPEN.with_borrow(|open| operation(open.get(&id).ok_or(ErrorCode::BadDescriptor)?)))
}

/// `how` and `access` are the bits of WASI's `open-flags` and `descriptor-flags`.
fn open(id: u32, path: String, how: u8, access: u8) -> Attempt<()> {
    at(path, |top, path| {
        let how = OpenFlags::from_bits_truncate(how);
        let access = DescriptorFlags::from_bits_truncate(access);
        let file = top.open_at(following(true), path, how, access)?;
        OPEN.with_borrow_mut(|open| open.insert(id, file));
        Ok(())
    })
}

type Entry = List<(String, &'static str)>;

fn list(top: &Descriptor, path: &str) -> std::result::Result<Vec<Entry>, ErrorCode> {
    let directory = top.open_at(
        following(true),
        path,
        OpenFlags::DIRECTORY,
        DescriptorFlags::READ,
    )?;
    let (stream, mut entries) = (directory.read_directory()?, Vec::new());
    while let Some(entry) = stream.read_directory_entry()? {
        entries.push(List((entry.name, kind(entry.type_))));
    }
    Ok(entries)
}

fn following(follows: bool) -> PathFlags {
    match follows {
        true => PathFlags::SYMLINK_FOLLOW,
        false => PathFlags::empty(),
    }
}

fn kind(kind: DescriptorType) -> &'static str {
    match kind {
        DescriptorType::RegularFile => "file",
        DescriptorType::Directory => "directory",
        DescriptorType::SymbolicLink => "link",
        _ => "other",
    }
}

/// The kind, size and number of links, and then the times of access, modification and change in milliseconds.
fn summary(stat: DescriptorStat) -> List<(&'static str, u64, u64, f64, f64, f64)> {
    let milliseconds = |time: Option<Datetime>| {
        time.map_or(0.0, |time| {
            time.seconds as f64 * 1e3 + f64::from(time.nanoseconds) / 1e6
        })
    };
    List((
        kind(stat.type_),
        stat.size,
        stat.link_count,
        milliseconds(stat.data_access_timestamp),
        milliseconds(stat.data_modification_timestamp),
        milliseconds(stat.status_change_timestamp),
    ))
}

fn timestamp(milliseconds: f64) -> NewTimestamp {
    NewTimestamp::Timestamp(Datetime {
        seconds: (milliseconds / 1e3) as u64,
        nanoseconds: (milliseconds % 1e3 * 1e6) as u32,
    })
}

fn as_code(error: beyond_wasi::Error) -> ErrorCode {
    match error {
        beyond_wasi::Error::Denied => ErrorCode::Access,
        beyond_wasi::Error::Missing => ErrorCode::NoEntry,
        beyond_wasi::Error::Other(_) => ErrorCode::NotPermitted,
    }
}
