//! `wasi:filesystem` over [`super::Files`]. Our own handles sit behind wasmtime's resource types.

use std::fs::FileTimes;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use wasmtime::component::{HasSelf, Linker, Resource};
use wasmtime_wasi::p2::bindings::clocks::wall_clock::Datetime;
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;
use wasmtime_wasi::p2::bindings::sync::filesystem::types::{
    self, DescriptorFlags, DescriptorStat, DescriptorType, MetadataHashValue, NewTimestamp, OpenFlags,
    PathFlags,
};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, FsError, FsResult};

use super::file::{OpenFile, Reader, Writer};
use super::{Base, Descriptor, FileError, Kind, Listing, OpenOptions, Stat, Times, disk};
use crate::sandbox::Sandbox;

type Fd = Resource<types::Descriptor>;

pub fn link(linker: &mut Linker<Sandbox>) -> wasmtime::Result<()> {
    types::add_to_linker::<_, HasSelf<_>>(linker, |sandbox| sandbox)?;
    preopens::add_to_linker::<_, HasSelf<_>>(linker, |sandbox| sandbox)
}

fn cast<A: 'static, B: 'static>(handle: &Resource<A>) -> Resource<B> {
    Resource::new_own(handle.rep())
}

impl From<FileError> for FsError {
    fn from(error: FileError) -> Self {
        match error {
            FileError::Io(error) => error.into(),
            FileError::Limit(limit) => Self::trap(limit),
        }
    }
}

impl From<Kind> for DescriptorType {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::File => Self::RegularFile,
            Kind::Directory => Self::Directory,
            Kind::Link => Self::SymbolicLink,
            Kind::Special => Self::Unknown,
        }
    }
}

impl From<Stat> for DescriptorStat {
    fn from(stat: Stat) -> Self {
        let time = |(seconds, nanoseconds): (i64, i64)| {
            Some(Datetime { seconds: seconds.try_into().ok()?, nanoseconds: nanoseconds.try_into().ok()? })
        };
        Self {
            type_: stat.kind.into(),
            link_count: stat.link_count,
            size: stat.size,
            data_access_timestamp: time(stat.accessed),
            data_modification_timestamp: time(stat.modified),
            status_change_timestamp: time(stat.changed),
        }
    }
}

impl From<Stat> for MetadataHashValue {
    fn from(stat: Stat) -> Self {
        let mut hasher = DefaultHasher::new();
        stat.identity.hash(&mut hasher);
        Self { lower: hasher.finish(), upper: !hasher.finish() }
    }
}

fn times(accessed: NewTimestamp, modified: NewTimestamp) -> FsResult<Times> {
    let time = |wanted| match wanted {
        NewTimestamp::NoChange => Ok(None),
        NewTimestamp::Now => Ok(Some(SystemTime::now())),
        NewTimestamp::Timestamp(Datetime { seconds, nanoseconds })
            if seconds < 1 << 40 && nanoseconds < 1_000_000_000 =>
        {
            Ok(Some(SystemTime::UNIX_EPOCH + Duration::new(seconds, nanoseconds)))
        }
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
            Descriptor::Directory(_) => Err(ErrorCode::IsDirectory.into()),
            Descriptor::File(file) => Ok(file),
        }
    }

    fn stat_of(&self, fd: &Fd) -> FsResult<Stat> {
        Ok(match self.descriptor(fd)? {
            Descriptor::Directory(base) => self.files.stat(&base, ".", true)?,
            Descriptor::File(open) => disk::stat_of(open.contents.file())?,
        })
    }

    fn writer(&mut self, fd: &Fd, offset: Option<u64>) -> FsResult<Resource<DynOutputStream>> {
        let file = self.file(fd)?;
        file.for_writing()?;
        Ok(self.table.push::<DynOutputStream>(Box::new(Writer { file, offset }))?)
    }
}

impl preopens::Host for Sandbox {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Fd, String)>> {
        Ok(vec![(cast(&self.table.push(Descriptor::Directory(Base::Preopen))?), "/".into())])
    }
}

impl types::Host for Sandbox {
    fn convert_error_code(&mut self, error: FsError) -> wasmtime::Result<types::ErrorCode> {
        Ok(error.downcast()?.into())
    }

    fn filesystem_error_code(
        &mut self,
        error: Resource<wasmtime::Error>,
    ) -> wasmtime::Result<Option<types::ErrorCode>> {
        Ok(self
            .table
            .get(&error)?
            .downcast_ref::<std::io::Error>()
            .map(|error| ErrorCode::from(error).into()))
    }
}

impl types::HostDescriptor for Sandbox {
    fn open_at(
        &mut self,
        fd: Fd,
        path_flags: PathFlags,
        path: String,
        open: OpenFlags,
        flags: DescriptorFlags,
    ) -> FsResult<Fd> {
        let synced = DescriptorFlags::FILE_INTEGRITY_SYNC
            | DescriptorFlags::DATA_INTEGRITY_SYNC
            | DescriptorFlags::REQUESTED_WRITE_SYNC;
        // wasmtime-wasi gives the same answer, so guests are prepared for it.
        if flags.intersects(synced) {
            return Err(ErrorCode::Unsupported.into());
        }
        let options = OpenOptions {
            write: flags.contains(DescriptorFlags::WRITE),
            create: open.contains(OpenFlags::CREATE),
            exclusive: open.contains(OpenFlags::EXCLUSIVE),
            truncate: open.contains(OpenFlags::TRUNCATE),
        };
        let opened = self.files.open(
            &self.base(&fd)?,
            &path,
            follows(path_flags),
            open.contains(OpenFlags::DIRECTORY),
            options,
        )?;
        Ok(cast(&self.table.push(opened)?))
    }

    fn drop(&mut self, fd: Fd) -> wasmtime::Result<()> {
        self.table.delete::<Descriptor>(cast(&fd))?;
        Ok(())
    }

    fn get_type(&mut self, fd: Fd) -> FsResult<DescriptorType> {
        Ok(match self.descriptor(&fd)? {
            Descriptor::Directory(_) => DescriptorType::Directory,
            Descriptor::File(_) => DescriptorType::RegularFile,
        })
    }

    fn get_flags(&mut self, fd: Fd) -> FsResult<DescriptorFlags> {
        Ok(match self.descriptor(&fd)? {
            Descriptor::Directory(_) => DescriptorFlags::READ | DescriptorFlags::MUTATE_DIRECTORY,
            Descriptor::File(open) if open.writable => DescriptorFlags::READ | DescriptorFlags::WRITE,
            Descriptor::File(_) => DescriptorFlags::READ,
        })
    }

    fn advise(&mut self, fd: Fd, _: u64, _: u64, _: types::Advice) -> FsResult<()> {
        self.file(&fd).map(drop)
    }

    fn sync(&mut self, fd: Fd) -> FsResult<()> {
        match self.descriptor(&fd)? {
            Descriptor::File(open) => Ok(open.contents.file().sync_all()?),
            Descriptor::Directory(base) => Ok(self.files.sync_dir(&base)?),
        }
    }

    fn sync_data(&mut self, fd: Fd) -> FsResult<()> {
        self.sync(fd)
    }

    fn read(&mut self, fd: Fd, length: u64, offset: u64) -> FsResult<(Vec<u8>, bool)> {
        let bytes = self.file(&fd)?.read(length, offset)?;
        let ended = bytes.is_empty() && length > 0;
        Ok((bytes, ended))
    }

    fn write(&mut self, fd: Fd, bytes: Vec<u8>, offset: u64) -> FsResult<u64> {
        self.file(&fd)?.write(&bytes, Some(offset))?;
        Ok(bytes.len() as u64)
    }

    fn set_size(&mut self, fd: Fd, size: u64) -> FsResult<()> {
        Ok(self.file(&fd)?.set_size(size)?)
    }

    fn read_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<DynInputStream>> {
        let file = self.file(&fd)?;
        Ok(self.table.push::<DynInputStream>(Box::new(Reader { file, offset }))?)
    }

    fn write_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<DynOutputStream>> {
        self.writer(&fd, Some(offset))
    }

    fn append_via_stream(&mut self, fd: Fd) -> FsResult<Resource<DynOutputStream>> {
        self.writer(&fd, None)
    }

    fn set_times(&mut self, fd: Fd, accessed: NewTimestamp, modified: NewTimestamp) -> FsResult<()> {
        let (accessed, modified) = times(accessed, modified)?;
        match self.descriptor(&fd)? {
            Descriptor::Directory(base) => {
                Ok(self.files.set_times(&base, ".", true, (accessed, modified))?)
            }
            Descriptor::File(open) => {
                let times = accessed.into_iter().fold(FileTimes::new(), FileTimes::set_accessed);
                Ok(open
                    .for_writing()?
                    .set_times(modified.into_iter().fold(times, FileTimes::set_modified))?)
            }
        }
    }

    fn set_times_at(
        &mut self,
        fd: Fd,
        flags: PathFlags,
        path: String,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        Ok(self.files.set_times(&self.base(&fd)?, &path, follows(flags), times(accessed, modified)?)?)
    }

    fn stat(&mut self, fd: Fd) -> FsResult<DescriptorStat> {
        Ok(self.stat_of(&fd)?.into())
    }

    fn stat_at(&mut self, fd: Fd, flags: PathFlags, path: String) -> FsResult<DescriptorStat> {
        Ok(self.files.stat(&self.base(&fd)?, &path, follows(flags))?.into())
    }

    fn metadata_hash(&mut self, fd: Fd) -> FsResult<MetadataHashValue> {
        Ok(self.stat_of(&fd)?.into())
    }

    fn metadata_hash_at(&mut self, fd: Fd, flags: PathFlags, path: String) -> FsResult<MetadataHashValue> {
        Ok(self.files.stat(&self.base(&fd)?, &path, follows(flags))?.into())
    }

    fn is_same_object(&mut self, a: Fd, b: Fd) -> wasmtime::Result<bool> {
        Ok(matches!((self.stat_of(&a), self.stat_of(&b)), (Ok(a), Ok(b)) if a.identity == b.identity))
    }

    fn read_directory(&mut self, fd: Fd) -> FsResult<Resource<types::DirectoryEntryStream>> {
        let listing = self.files.list(&self.base(&fd)?)?;
        Ok(cast(&self.table.push(listing)?))
    }

    fn readlink_at(&mut self, fd: Fd, path: String) -> FsResult<String> {
        let target = self.files.read_link(&self.base(&fd)?, &path)?;
        Ok(target.into_os_string().into_string().map_err(|_| ErrorCode::IllegalByteSequence)?)
    }

    fn create_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        Ok(self.files.create_dir(&self.base(&fd)?, &path)?)
    }

    fn remove_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        Ok(self.files.remove_dir(&self.base(&fd)?, &path)?)
    }

    fn unlink_file_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        Ok(self.files.remove_file(&self.base(&fd)?, &path)?)
    }

    fn rename_at(&mut self, from_fd: Fd, from: String, to_fd: Fd, to: String) -> FsResult<()> {
        Ok(self.files.rename((&self.base(&from_fd)?, &from), (&self.base(&to_fd)?, &to))?)
    }

    fn link_at(&mut self, _: Fd, _: PathFlags, _: String, fd: Fd, path: String) -> FsResult<()> {
        Ok(self.files.refuse_link(&self.base(&fd)?, &path)?)
    }

    fn symlink_at(&mut self, fd: Fd, _: String, path: String) -> FsResult<()> {
        Ok(self.files.refuse_link(&self.base(&fd)?, &path)?)
    }
}

impl types::HostDirectoryEntryStream for Sandbox {
    fn read_directory_entry(
        &mut self,
        stream: Resource<types::DirectoryEntryStream>,
    ) -> FsResult<Option<types::DirectoryEntry>> {
        let listing = self.table.get_mut::<Listing>(&cast(&stream))?;
        let entry = listing.entries.next();
        // These come last, so that a guest that stops at an error has had every other name.
        if entry.is_none() && listing.unnamed > 0 {
            listing.unnamed -= 1;
            return Err(ErrorCode::IllegalByteSequence.into());
        }
        Ok(entry.map(|(name, kind)| types::DirectoryEntry { type_: kind.into(), name }))
    }

    fn drop(&mut self, stream: Resource<types::DirectoryEntryStream>) -> wasmtime::Result<()> {
        self.table.delete::<Listing>(cast(&stream))?;
        Ok(())
    }
}
