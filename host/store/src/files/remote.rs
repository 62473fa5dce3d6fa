//! Tells whether a file is on a network file system, which other machines may be using too.

use std::fs::File;

#[cfg(target_os = "linux")]
pub fn is_remote(file: &File) -> bool {
    /// NFS, SMB, CIFS and SMB2.
    const REMOTE: [u32; 4] = [0x6969, 0x517b, 0xff53_4d42, 0xfe53_4d42];
    rustix::fs::fstatfs(file).is_ok_and(|system| REMOTE.contains(&(system.f_type as u32)))
}

#[cfg(not(target_os = "linux"))]
pub fn is_remote(file: &File) -> bool {
    rustix::fs::fstatfs(file)
        .is_ok_and(|system| system.f_flags as u64 & libc::MNT_LOCAL as u64 == 0)
}
