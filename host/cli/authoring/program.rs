//! Finds and runs the programs of a toolchain.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

use rustix::fs::{Access, access};
use toolcell::Error;

/// The program `name` on `PATH`. An error says to install `package`.
pub fn find(name: &str, package: &str) -> Result<PathBuf, Error> {
    on_path(name).ok_or_else(|| Error::new(format!("{name} is not on PATH: install {package}")))
}

pub fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).find_map(|bin| executable(&bin, name))
}

/// The program `name` in `bin`, if it can be run. The path is absolute, because the program will
/// start in another directory.
pub fn executable(bin: &Path, name: &str) -> Option<PathBuf> {
    let path = std::path::absolute(bin.join(name)).ok()?;
    (path.is_file() && access(&path, Access::EXEC_OK).is_ok()).then_some(path)
}

/// Runs `command`, with all that it prints on stderr.
pub fn run(command: &mut Command) -> Result<(), Error> {
    output(command.stdout(io::stderr())).map(drop)
}

/// Runs `command`, and gives what it wrote to stdout, unless that has been sent elsewhere.
pub fn output(command: &mut Command) -> Result<Vec<u8>, Error> {
    let output = command.stdin(Stdio::null()).stderr(io::stderr()).output();
    let program = command.get_program().display();
    let output = output.map_err(|error| {
        Error::new(format!(
            "cannot run {program}: {error}; if it was moved, install it again"
        ))
    })?;
    if !output.status.success() {
        return Err(Error::new(format!("{program} failed ({})", output.status)));
    }
    Ok(output.stdout)
}
