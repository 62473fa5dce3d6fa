//! `wasi:filesystem` over the broker's files. It only translates, and the broker makes every
//! decision.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use toolcell_broker::files::{
    Base, Descriptor, FileError, Files, Kind, Listing, OpenFile, OpenOptions, Stat, Times,
};
use wasmtime::component::{HasSelf, Linker, Resource};
use wasmtime_wasi::p2::bindings::clocks::wall_clock::Datetime;
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    self, DescriptorFlags, DescriptorStat, DescriptorType, ErrorCode, MetadataHashValue,
    NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, FsError, FsResult};

use super::file_streams::{Reader, Writer};
use crate::sandbox::Sandbox;

type Fd = Resource<types::Descriptor>;

pub fn link(linker: &mut Linker<Sandbox>) -> wasmtime::Result<()> {
    types::add_to_linker::<_, HasSelf<_>>(linker, |sandbox| sandbox)?;
    preopens::add_to_linker::<_, HasSelf<_>>(linker, |sandbox| sandbox)
}

/// Changes a handle's type. The bindings name wasmtime's resource types, but the table holds the
/// broker's values. The table checks the real type on each use.
fn cast<A: 'static, B: 'static>(handle: &Resource<A>) -> Resource<B> {
    Resource::new_own(handle.rep())
}

fn fs_error(error: FileError) -> FsError {
    match error {
        // wasmtime reports this one as a general failure, but a tool has to know when to copy instead.
        FileError::Io(error) if error.kind() == std::io::ErrorKind::CrossesDevices => {
            ErrorCode::CrossDevice.into()
        }
        FileError::Io(error) => error.into(),
        FileError::Limit(limit) => FsError::trap(limit),
    }
}

fn descriptor_type(kind: Kind) -> DescriptorType {
    match kind {
        Kind::File => DescriptorType::RegularFile,
        Kind::Directory => DescriptorType::Directory,
        Kind::Link => DescriptorType::SymbolicLink,
        Kind::Special => DescriptorType::Unknown,
    }
}

fn descriptor_stat(stat: Stat) -> DescriptorStat {
    let time = |(seconds, nanoseconds): (i64, i64)| {
        Some(Datetime {
            seconds: seconds.try_into().ok()?,
            nanoseconds: nanoseconds.try_into().ok()?,
        })
    };
    DescriptorStat {
        type_: descriptor_type(stat.kind),
        link_count: stat.link_count,
        size: stat.size,
        data_access_timestamp: time(stat.accessed),
        data_modification_timestamp: time(stat.modified),
        status_change_timestamp: time(stat.changed),
    }
}

fn identity_hash(stat: Stat) -> MetadataHashValue {
    let mut hasher = DefaultHasher::new();
    stat.identity.hash(&mut hasher);
    MetadataHashValue {
        lower: hasher.finish(),
        upper: !hasher.finish(),
    }
}

fn times(accessed: NewTimestamp, modified: NewTimestamp) -> FsResult<Times> {
    let time = |wanted| match wanted {
        NewTimestamp::NoChange => Ok(None),
        NewTimestamp::Now => Ok(Some(SystemTime::now())),
        NewTimestamp::Timestamp(Datetime {
            seconds,
            nanoseconds,
        }) if seconds < 1 << 40 && nanoseconds < 1_000_000_000 => Ok(Some(
            SystemTime::UNIX_EPOCH + Duration::new(seconds, nanoseconds),
        )),
        NewTimestamp::Timestamp(_) => Err(ErrorCode::Overflow),
    };
    Ok((time(accessed)?, time(modified)?))
}

fn follows(flags: PathFlags) -> bool {
    flags.contains(PathFlags::SYMLINK_FOLLOW)
}

impl Sandbox {
    fn descriptor(&self, fd: &Fd) -> FsResult<Descriptor> {
        Ok(self.table.get::<Descriptor>(&cast(fd))?.clone())
    }

    fn base(&self, fd: &Fd) -> FsResult<Base> {
        match self.descriptor(fd)? {
            Descriptor::Directory(base) => Ok(base),
            Descriptor::File(_) => Err(ErrorCode::NotDirectory.into()),
        }
    }

    fn file(&self, fd: &Fd) -> FsResult<Arc<OpenFile>> {
        match self.descriptor(fd)? {
            Descriptor::Directory(_) => Err(ErrorCode::BadDescriptor.into()),
            Descriptor::File(file) => Ok(file),
        }
    }

    fn stat_of(&self, fd: &Fd) -> FsResult<Stat> {
        Ok(match self.descriptor(fd)? {
            Descriptor::Directory(base) => self
                .broker
                .files()
                .stat(&base, ".", true)
                .map_err(fs_error)?,
            Descriptor::File(open) => open.stat().map_err(fs_error)?,
        })
    }

    fn writer(&mut self, fd: &Fd, offset: Option<u64>) -> FsResult<Resource<DynOutputStream>> {
        let file = self.file(fd)?;
        file.begin_writing().map_err(fs_error)?;
        Ok(self
            .table
            .push::<DynOutputStream>(Box::new(Writer { file, offset }))?)
    }
}

impl preopens::Host for Sandbox {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Fd, String)>> {
        Ok(vec![(
            cast(&self.table.push(Descriptor::Directory(Base::Preopen))?),
            "/".into(),
        )])
    }
}

impl types::Host for Sandbox {
    fn convert_error_code(&mut self, error: FsError) -> wasmtime::Result<types::ErrorCode> {
        error.downcast()
    }

    fn filesystem_error_code(
        &mut self,
        error: Resource<wasmtime::Error>,
    ) -> wasmtime::Result<Option<types::ErrorCode>> {
        Ok(self
            .table
            .get(&error)?
            .downcast_ref::<std::io::Error>()
            .map(ErrorCode::from))
    }
}

impl types::HostDescriptor for Sandbox {
    async fn open_at(
        &mut self,
        fd: Fd,
        path_flags: PathFlags,
        path: String,
        open: OpenFlags,
        flags: DescriptorFlags,
    ) -> FsResult<Fd> {
        let base = self.base(&fd)?;
        let synced = DescriptorFlags::FILE_INTEGRITY_SYNC
            | DescriptorFlags::DATA_INTEGRITY_SYNC
            | DescriptorFlags::REQUESTED_WRITE_SYNC;
        // wasmtime-wasi gives the same answer, so guests are prepared for it.
        if flags.intersects(synced) {
            return Err(ErrorCode::Unsupported.into());
        }
        if open.contains(OpenFlags::DIRECTORY) && open != OpenFlags::DIRECTORY {
            return Err(ErrorCode::Invalid.into());
        }
        let options = OpenOptions {
            write: flags.contains(DescriptorFlags::WRITE),
            create: open.contains(OpenFlags::CREATE),
            exclusive: open.contains(OpenFlags::EXCLUSIVE),
            truncate: open.contains(OpenFlags::TRUNCATE),
        };
        let (follow, only_directory) = (follows(path_flags), open.contains(OpenFlags::DIRECTORY));
        let open = |files: &mut Files| files.open(&base, &path, follow, only_directory, options);
        let opened = self.broker.change_files(open).await.map_err(fs_error)?;
        Ok(cast(&self.table.push(opened)?))
    }

    fn drop(&mut self, fd: Fd) -> wasmtime::Result<()> {
        self.table.delete::<Descriptor>(cast(&fd))?;
        Ok(())
    }

    async fn get_type(&mut self, fd: Fd) -> FsResult<DescriptorType> {
        Ok(match self.descriptor(&fd)? {
            Descriptor::Directory(_) => DescriptorType::Directory,
            Descriptor::File(_) => DescriptorType::RegularFile,
        })
    }

    async fn get_flags(&mut self, fd: Fd) -> FsResult<DescriptorFlags> {
        Ok(match self.descriptor(&fd)? {
            Descriptor::Directory(_) => DescriptorFlags::READ | DescriptorFlags::MUTATE_DIRECTORY,
            Descriptor::File(open) if open.is_writable() => {
                DescriptorFlags::READ | DescriptorFlags::WRITE
            }
            Descriptor::File(_) => DescriptorFlags::READ,
        })
    }

    async fn advise(&mut self, fd: Fd, _: u64, _: u64, _: types::Advice) -> FsResult<()> {
        self.file(&fd).map(drop)
    }

    async fn sync(&mut self, fd: Fd) -> FsResult<()> {
        match self.descriptor(&fd)? {
            Descriptor::File(open) => open.sync().map_err(fs_error),
            Descriptor::Directory(base) => self.broker.files().sync_dir(&base).map_err(fs_error),
        }
    }

    async fn sync_data(&mut self, fd: Fd) -> FsResult<()> {
        self.sync(fd).await
    }

    async fn read(&mut self, fd: Fd, length: u64, offset: u64) -> FsResult<(Vec<u8>, bool)> {
        let file = self.file(&fd)?;
        let bytes = file.read(length, offset).map_err(fs_error)?;
        let ended = file.has_ended(offset, length, bytes.len());
        Ok((bytes, ended))
    }

    async fn write(&mut self, fd: Fd, bytes: Vec<u8>, offset: u64) -> FsResult<u64> {
        self.file(&fd)?
            .write(&bytes, Some(offset))
            .map_err(fs_error)?;
        Ok(bytes.len() as u64)
    }

    async fn set_size(&mut self, fd: Fd, size: u64) -> FsResult<()> {
        self.file(&fd)?.set_size(size).map_err(fs_error)
    }

    fn read_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<DynInputStream>> {
        // A C library's `read` comes here, and POSIX gives it this error.
        let Descriptor::File(file) = self.descriptor(&fd)? else {
            return Err(ErrorCode::IsDirectory.into());
        };
        Ok(self
            .table
            .push::<DynInputStream>(Box::new(Reader { file, offset }))?)
    }

    fn write_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<DynOutputStream>> {
        self.writer(&fd, Some(offset))
    }

    fn append_via_stream(&mut self, fd: Fd) -> FsResult<Resource<DynOutputStream>> {
        self.writer(&fd, None)
    }

    async fn set_times(
        &mut self,
        fd: Fd,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        let times = times(accessed, modified)?;
        match self.descriptor(&fd)? {
            Descriptor::Directory(base) => self
                .broker
                .files()
                .set_times(&base, ".", true, times)
                .map_err(fs_error),
            Descriptor::File(open) => open.set_times(times).map_err(fs_error),
        }
    }

    async fn set_times_at(
        &mut self,
        fd: Fd,
        flags: PathFlags,
        path: String,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        self.broker
            .files()
            .set_times(
                &self.base(&fd)?,
                &path,
                follows(flags),
                times(accessed, modified)?,
            )
            .map_err(fs_error)
    }

    async fn stat(&mut self, fd: Fd) -> FsResult<DescriptorStat> {
        self.stat_of(&fd).map(descriptor_stat)
    }

    async fn stat_at(
        &mut self,
        fd: Fd,
        flags: PathFlags,
        path: String,
    ) -> FsResult<DescriptorStat> {
        self.broker
            .files()
            .stat(&self.base(&fd)?, &path, follows(flags))
            .map(descriptor_stat)
            .map_err(fs_error)
    }

    async fn metadata_hash(&mut self, fd: Fd) -> FsResult<MetadataHashValue> {
        self.stat_of(&fd).map(identity_hash)
    }

    async fn metadata_hash_at(
        &mut self,
        fd: Fd,
        flags: PathFlags,
        path: String,
    ) -> FsResult<MetadataHashValue> {
        self.broker
            .files()
            .stat(&self.base(&fd)?, &path, follows(flags))
            .map(identity_hash)
            .map_err(fs_error)
    }

    async fn is_same_object(&mut self, a: Fd, b: Fd) -> wasmtime::Result<bool> {
        Ok(
            matches!((self.stat_of(&a), self.stat_of(&b)), (Ok(a), Ok(b)) if a.identity == b.identity),
        )
    }

    async fn read_directory(&mut self, fd: Fd) -> FsResult<Resource<types::DirectoryEntryStream>> {
        let listing = self
            .broker
            .files()
            .list(&self.base(&fd)?)
            .map_err(fs_error)?;
        Ok(cast(&self.table.push(listing)?))
    }

    async fn readlink_at(&mut self, fd: Fd, path: String) -> FsResult<String> {
        let target = self
            .broker
            .files()
            .read_link(&self.base(&fd)?, &path)
            .map_err(fs_error)?;
        Ok(target
            .into_os_string()
            .into_string()
            .map_err(|_| ErrorCode::IllegalByteSequence)?)
    }

    async fn create_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        self.broker
            .files()
            .create_dir(&self.base(&fd)?, &path)
            .map_err(fs_error)
    }

    async fn remove_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        self.broker
            .files()
            .remove_dir(&self.base(&fd)?, &path)
            .map_err(fs_error)
    }

    async fn unlink_file_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        let base = self.base(&fd)?;
        let remove = |files: &mut Files| files.remove_file(&base, &path);
        self.broker.change_files(remove).await.map_err(fs_error)
    }

    async fn rename_at(
        &mut self,
        from_fd: Fd,
        from: String,
        to_fd: Fd,
        to: String,
    ) -> FsResult<()> {
        let bases = (self.base(&from_fd)?, self.base(&to_fd)?);
        let rename = |files: &mut Files| files.rename((&bases.0, &from), (&bases.1, &to));
        self.broker.change_files(rename).await.map_err(fs_error)
    }

    async fn link_at(
        &mut self,
        _: Fd,
        _: PathFlags,
        _: String,
        fd: Fd,
        path: String,
    ) -> FsResult<()> {
        self.broker
            .files()
            .refuse_link(&self.base(&fd)?, &path)
            .map_err(fs_error)
    }

    async fn symlink_at(&mut self, fd: Fd, _: String, path: String) -> FsResult<()> {
        self.broker
            .files()
            .refuse_link(&self.base(&fd)?, &path)
            .map_err(fs_error)
    }
}

impl types::HostDirectoryEntryStream for Sandbox {
    async fn read_directory_entry(
        &mut self,
        stream: Resource<types::DirectoryEntryStream>,
    ) -> FsResult<Option<types::DirectoryEntry>> {
        let listing = self.table.get_mut::<Listing>(&cast(&stream))?;
        let entry = listing.next().transpose().map_err(fs_error)?;
        Ok(entry.map(|(name, kind)| types::DirectoryEntry {
            type_: descriptor_type(kind),
            name,
        }))
    }

    fn drop(&mut self, stream: Resource<types::DirectoryEntryStream>) -> wasmtime::Result<()> {
        self.table.delete::<Listing>(cast(&stream))?;
        Ok(())
    }
}
