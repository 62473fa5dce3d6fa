//! The fastest safe way to read stdin and write stdout.
//!
//! Tokio's own stdio hands every operation to a blocking thread, which costs more than a call does.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{FileType, OFlags, fcntl_getfl, fcntl_setfl, fstat};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::unix::pipe;

pub(super) type Reader = Box<dyn AsyncRead + Send + Unpin>;
pub(super) type Writer = Box<dyn AsyncWrite + Send + Unpin>;

/// Makes the descriptors blocking again when it is dropped, since the parent process and its next
/// child share the flag.
#[derive(Default)]
pub(super) struct RestoreFlags(Vec<(OwnedFd, OFlags)>);

impl RestoreFlags {
    /// A non-blocking duplicate of `fd`, if it can have one.
    fn unblock(
        &mut self,
        fd: BorrowedFd<'_>,
        stderr: BorrowedFd<'_>,
    ) -> io::Result<Option<OwnedFd>> {
        let stat = fstat(fd)?;
        let pollable = matches!(
            FileType::from_raw_mode(stat.st_mode),
            FileType::Fifo | FileType::Socket
        );
        // After `2>&1` the flag would reach stderr too, whose writers expect to block.
        let is_stderr = fstat(stderr)
            .is_ok_and(|other| (other.st_dev, other.st_ino) == (stat.st_dev, stat.st_ino));
        if !pollable || is_stderr {
            return Ok(None);
        }
        let flags = fcntl_getfl(fd)?;
        if !flags.contains(OFlags::NONBLOCK) {
            self.0.push((fd.try_clone_to_owned()?, flags));
            fcntl_setfl(fd, flags | OFlags::NONBLOCK)?;
        }
        fd.try_clone_to_owned().map(Some)
    }
}

impl Drop for RestoreFlags {
    fn drop(&mut self) {
        for (fd, flags) in &self.0 {
            let _ = fcntl_setfl(fd, *flags);
        }
    }
}

pub(super) fn open() -> io::Result<(Reader, Writer, RestoreFlags)> {
    let mut restore = RestoreFlags::default();
    let stderr = io::stderr();
    // Tokio's pipe ends only poll, read and write, so they serve a socket as well.
    let reader: Reader = match restore.unblock(io::stdin().as_fd(), stderr.as_fd())? {
        Some(fd) => Box::new(pipe::Receiver::from_owned_fd_unchecked(fd)?),
        None => Box::new(relayed_stdin()?),
    };
    let writer: Writer = match restore.unblock(io::stdout().as_fd(), stderr.as_fd())? {
        Some(fd) => Box::new(pipe::Sender::from_owned_fd_unchecked(fd)?),
        None => Box::new(tokio::io::stdout()),
    };
    Ok((reader, writer, restore))
}

/// Reads stdin on a thread of its own, through a pipe. A read by Tokio's `stdin` cannot be
/// cancelled, so an exit would wait for the terminal's next line.
fn relayed_stdin() -> io::Result<pipe::Receiver> {
    let (reader, mut writer) = io::pipe()?;
    std::thread::Builder::new().spawn(move || {
        // The cast to `dyn` keeps `io::copy` from using `splice`, which holds the pipe's lock while
        // it waits.
        if let Err(error) = io::copy(&mut io::stdin() as &mut dyn io::Read, &mut writer)
            && error.kind() != io::ErrorKind::BrokenPipe
        {
            tracing::error!("cannot read stdin: {error}");
        }
    })?;
    pipe::Receiver::from_owned_fd(reader.into())
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use super::*;

    fn blocks(fd: impl AsFd) -> bool {
        !fcntl_getfl(fd).unwrap().contains(OFlags::NONBLOCK)
    }

    #[test]
    fn one_socket_as_both_streams_is_unblocked_then_restored() {
        let (socket, _peer) = UnixStream::pair().unwrap();
        let (_reader, stderr) = io::pipe().unwrap();
        let mut restore = RestoreFlags::default();
        for _ in 0..2 {
            assert!(
                restore
                    .unblock(socket.as_fd(), stderr.as_fd())
                    .unwrap()
                    .is_some()
            );
        }
        assert!(!blocks(&socket));
        drop(restore);
        assert!(blocks(&socket));
    }

    #[test]
    fn a_pipe_shared_with_stderr_and_a_file_stay_blocking() {
        let (_reader, stdout) = io::pipe().unwrap();
        let stderr = stdout.try_clone().unwrap();
        let file = std::fs::File::open(std::env::current_exe().unwrap()).unwrap();
        let mut restore = RestoreFlags::default();
        assert!(
            restore
                .unblock(stdout.as_fd(), stderr.as_fd())
                .unwrap()
                .is_none()
        );
        assert!(
            restore
                .unblock(file.as_fd(), stderr.as_fd())
                .unwrap()
                .is_none()
        );
        assert!(blocks(&stderr));
    }
}
