//! Runs a program on a pseudo-terminal, and types at it.

#![expect(
    unsafe_code,
    reason = "the standard library cannot make a terminal or start a session"
)]

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use super::{PATIENCE, Run};

/// Runs `command` to its end. Whenever more is shown, `keys` gets the whole screen and says what to type.
/// The stdout of the result is all that was shown.
#[track_caller]
pub fn run(command: Command, mut keys: impl FnMut(&[u8]) -> String) -> Run {
    let (mut keyboard, device) = open_pair();
    let mut child = attached(command, device).spawn().unwrap();
    let (mut display, (sender, shown)) = (keyboard.try_clone().unwrap(), mpsc::channel());
    thread::spawn(move || {
        let mut chunk = [0; 4096];
        // Linux reports the end of a terminal's output as an error.
        while let Ok(length @ 1..) = display.read(&mut chunk) {
            if sender.send(chunk[..length].to_vec()).is_err() {
                break;
            }
        }
    });
    let mut screen = Vec::new();
    loop {
        match shown.recv_timeout(PATIENCE) {
            Ok(chunk) => screen.extend(chunk),
            Err(RecvTimeoutError::Disconnected) => break,
            Err(RecvTimeoutError::Timeout) => {
                child.kill().and_then(|()| child.wait()).unwrap();
                panic!(
                    "the program hangs after showing:\n{}",
                    String::from_utf8_lossy(&screen)
                );
            }
        }
        keyboard.write_all(keys(&screen).as_bytes()).unwrap();
    }
    let status = child.wait().unwrap().code();
    Run {
        status,
        stdout: String::from_utf8(screen).unwrap(),
        stderr: String::new(),
    }
}

/// Makes `device` the program's controlling terminal, so that Ctrl-C sends it a signal.
fn attached(mut command: Command, device: File) -> Command {
    command.env("TERM", "xterm");
    command
        .stdin(device.try_clone().unwrap())
        .stdout(device.try_clone().unwrap())
        .stderr(device);
    let take_control = || {
        rustix::process::setsid()?;
        Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
    };
    // SAFETY: between fork and exec the closure makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(take_control) };
    command
}

/// The test's end of a new terminal, and the program's.
fn open_pair() -> (File, File) {
    static NAMING: Mutex<()> = Mutex::new(());
    // `openpty` would leak both ends into the programs that other tests start meanwhile.
    let open = |path: &str| {
        File::options()
            .read(true)
            .write(true)
            .custom_flags(libc::O_NOCTTY)
            .open(path)
            .unwrap()
    };
    let ours = open("/dev/ptmx");
    let (descriptor, _naming) = (ours.as_raw_fd(), NAMING.lock().unwrap());
    // SAFETY: the descriptor is open, and the lock keeps other threads from overwriting `ptsname`'s buffer.
    let name = unsafe {
        let is_unlocked = libc::grantpt(descriptor) == 0 && libc::unlockpt(descriptor) == 0;
        let name = libc::ptsname(descriptor);
        assert!(
            is_unlocked && !name.is_null(),
            "{}",
            io::Error::last_os_error()
        );
        CStr::from_ptr(name)
    };
    (ours, open(name.to_str().unwrap()))
}
