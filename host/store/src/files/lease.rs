//! Finds the other programs that are writing a file. Their writes would be lost if it were replaced or deleted.
//!
//! Linux grants a read lease only on a file that nobody has open for writing, and makes whoever then opens it
//! for writing wait. Where there are no leases, no writer is ever found.

use std::fs::File;
use std::io;
use std::thread;
use std::time::Duration;

/// A writer gets this many pauses in which to close the file, since most have it open only for a moment.
const PAUSES: u32 = 50;
const PAUSE: Duration = Duration::from_millis(4);

/// While this lives, a program that opens the file for writing waits.
pub struct Lease {
    _file: File,
}

impl Lease {
    /// `file` must be open only for reading. The error has the kind [`io::ErrorKind::WouldBlock`].
    pub fn take(file: File) -> io::Result<Self> {
        for _ in 0..PAUSES {
            if !is_refused(&file) {
                return Ok(Self { _file: file });
            }
            thread::sleep(PAUSE);
        }
        Err(io::Error::new(
            io::ErrorKind::WouldBlock,
            "another program has it open for writing",
        ))
    }
}

/// Whether a program has `file` open for writing, or is waiting for a [`Lease`] to end so that it can.
pub fn has_writer(file: &File) -> bool {
    is_refused(file)
}

/// Asks for a lease that lasts until `file` is closed, and says whether a writer stood in its way.
#[cfg(target_os = "linux")]
fn is_refused(file: &File) -> bool {
    use std::os::fd::AsRawFd;

    /// The `libc` crate lacks this command for glibc.
    const F_SETSIG: libc::c_int = 10;

    // A waiting writer is announced with a signal. SIGIO would end the process, and SIGURG is ignored.
    // SAFETY: the descriptor is open, and both commands take an integer and touch no memory.
    #[expect(unsafe_code)]
    let is_granted = unsafe {
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG) == 0
            && libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) == 0
    };
    // A network file system also refuses a lease whenever its server has not delegated the file.
    !is_granted
        && io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock
        && !super::is_remote(file)
}

#[cfg(not(target_os = "linux"))]
fn is_refused(_: &File) -> bool {
    false
}
