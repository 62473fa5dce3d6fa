//! The file system that SQLite sees. It cannot write, lock or delete, and so never touches a database.
//!
//! SQLite's own would make a lock file even to read, and would delete a live `-wal` file when it closes.

use std::path::Path;
use std::time::{Duration, SystemTime};

use common::disk::OpenFile;
use rsqlite_vfs::{
    AccessMode, FileKind, LockLevel, OpenAccess, OpenOptions, OpenRequest, OpenedFile, OsCallback,
    SQLiteIoMethods, SQLiteVfs, SyncOptions, VfsError, VfsErrorCode, VfsFile, VfsResult, VfsStore,
};
use toolcell_sdk::prelude::*;

pub const NAME: &str = "read-only";

pub fn register() -> Result<()> {
    // SAFETY: SQLite takes a file system only as a table of C functions. All of that table is the library's own default for
    // `ReadOnly`, so its parts agree, and an instance has one thread.
    #[expect(unsafe_code)]
    let registered = unsafe { rsqlite_vfs::register_vfs::<ReadOnly, ReadOnly>(NAME, (), true) };
    Ok(registered.map(drop)?)
}

struct ReadOnly;

/// None is a `-wal` file that does not exist, which SQLite would otherwise create. It reads as empty.
struct File(Option<OpenFile>);

fn failure(code: VfsErrorCode) -> VfsError {
    VfsError::new(code, "".into())
}

impl VfsFile for File {
    fn read(&mut self, buffer: &mut [u8], offset: u64) -> VfsResult<usize> {
        let Some(file) = &self.0 else { return Ok(0) };
        let bytes = file.read_at(offset, buffer.len());
        let bytes = bytes.map_err(|_| failure(VfsErrorCode::Io))?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        Ok(bytes.len())
    }

    fn size(&self) -> VfsResult<u64> {
        let Some(file) = &self.0 else { return Ok(0) };
        Ok(file.stat().map_err(|_| failure(VfsErrorCode::Io))?.size)
    }

    fn write(&mut self, _: &[u8], _: u64) -> VfsResult<()> {
        Err(failure(VfsErrorCode::ReadOnly))
    }

    fn truncate(&mut self, _: u64) -> VfsResult<()> {
        Err(failure(VfsErrorCode::ReadOnly))
    }

    fn sync(&mut self, _: SyncOptions) -> VfsResult<()> {
        Ok(())
    }

    fn lock(&mut self, _: LockLevel) -> VfsResult<()> {
        Ok(())
    }

    fn unlock(&mut self, _: LockLevel) -> VfsResult<()> {
        Ok(())
    }

    fn check_reserved_lock(&self) -> VfsResult<bool> {
        Ok(false)
    }
}

impl VfsStore for ReadOnly {
    type File = File;
    type AppData = ();

    fn open_file((): &(), request: OpenRequest<'_>) -> VfsResult<OpenedFile<File>> {
        let unopened = || failure(VfsErrorCode::CantOpen);
        let path = Path::new(request.filename.ok_or_else(unopened)?.path());
        let file = match request.options.kind() {
            Some(FileKind::MainDb) => OpenFile::open(path).map(Some),
            Some(FileKind::Wal) => OpenFile::open_if_there(path),
            _ => return Err(unopened()),
        };
        Ok(OpenedFile {
            file: File(file.map_err(|_| unopened())?),
            access: OpenAccess::ReadOnly,
        })
    }

    fn close_file((): &(), _: Option<&str>, _: File, _: OpenOptions) -> VfsResult<()> {
        Ok(())
    }

    /// A journal is hidden, since SQLite would try to roll it back. `quiet` has seen that it holds nothing that counts.
    fn access((): &(), name: &str, _: AccessMode) -> VfsResult<bool> {
        Ok(name.ends_with("-wal") && Path::new(name).exists())
    }

    fn full_pathname((): &(), name: &str) -> VfsResult<String> {
        Ok(name.into())
    }

    fn delete_file((): &(), _: &str, _: bool) -> VfsResult<()> {
        Ok(())
    }
}

impl OsCallback for ReadOnly {
    fn sleep(&self, duration: Duration) {
        std::thread::sleep(duration);
    }

    fn random(&self, buffer: &mut [u8]) -> usize {
        buffer.copy_from_slice(&wasip2::random::random::get_random_bytes(
            buffer.len() as u64
        ));
        buffer.len()
    }

    fn epoch_timestamp_in_ms(&self) -> VfsResult<i64> {
        let elapsed = SystemTime::UNIX_EPOCH.elapsed();
        Ok(elapsed
            .map_err(|_| failure(VfsErrorCode::Error))?
            .as_millis() as i64)
    }
}

impl SQLiteIoMethods for ReadOnly {
    type Store = Self;
}

impl SQLiteVfs<Self> for ReadOnly {
    type Os = Self;

    const MAX_PATH_SIZE: std::ffi::c_int = 4096;

    fn os((): &()) -> &Self {
        &Self
    }
}
