//! Finds and runs the program that turns a project into a component.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use rustix::fs::{Access, access};
use serde_json::Value;
use toolcell::Error;

use super::language::Language;

const WASM_TARGET: &str = "wasm32-wasip2";
pub const WASM_TARGET_INSTALL: &str = "rustup target add wasm32-wasip2";

pub struct Program {
    name: &'static str,
    /// Where a project keeps its own copy, which comes before `PATH`.
    project_bin: Option<&'static str>,
    pub install: &'static str,
}

const CARGO: Program = Program {
    name: "cargo",
    project_bin: None,
    install: "curl -fsSL https://sh.rustup.rs | sh -s -- --target wasm32-wasip2",
};

pub const COMPONENTIZE_PY: Program = Program {
    name: "componentize-py",
    project_bin: Some(".venv/bin"),
    install: "python3 -m venv .venv && .venv/bin/pip install componentize-py==0.25.1",
};

const JCO: Program = Program {
    name: "jco",
    project_bin: Some("node_modules/.bin"),
    install: "npm install --save-dev --save-exact @bytecodealliance/jco@1.42.0 \
              @bytecodealliance/componentize-js@0.23.0",
};

impl Program {
    fn find(&self, directory: &Path) -> Result<PathBuf, Error> {
        let Self {
            name,
            project_bin,
            install,
        } = self;
        let own = project_bin.and_then(|bin| executable(&directory.join(bin), name));
        own.or_else(|| on_path(name)).ok_or_else(|| {
            Error::new(match project_bin {
                Some(bin) => format!(
                    "{name} is not in {bin} or on PATH. To install it, run this in {}:\n{install}",
                    directory.display()
                ),
                None => format!("{name} is not on PATH. To install it, run:\n{install}"),
            })
        })
    }
}

fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).find_map(|bin| executable(&bin, name))
}

/// The program `name` in `bin`, if it can be run. The path is absolute, because the program will
/// start in the project's directory.
fn executable(bin: &Path, name: &str) -> Option<PathBuf> {
    let path = std::path::absolute(bin.join(name)).ok()?;
    (path.is_file() && access(&path, Access::EXEC_OK).is_ok()).then_some(path)
}

/// A toolchain that is installed, for one project.
pub struct Toolchain<'a> {
    language: Language,
    program: PathBuf,
    directory: &'a Path,
}

impl<'a> Toolchain<'a> {
    /// Finds the toolchain for the project at the real path `directory`. An error names what is
    /// missing, and how to install it.
    pub fn find(language: Language, directory: &'a Path) -> Result<Self, Error> {
        let program = match language {
            Language::Rust => {
                let cargo = CARGO.find(directory)?;
                require_wasm_target(directory)?;
                cargo
            }
            Language::Python => COMPONENTIZE_PY.find(directory)?,
            Language::Js if on_path("node").is_none() => {
                return Err(Error::new(
                    "node is not on PATH: install Node.js 20 or later, which runs jco",
                ));
            }
            Language::Js => JCO.find(directory)?,
        };
        Ok(Self {
            language,
            program,
            directory,
        })
    }

    /// Builds the component at `output`. What the toolchain prints goes to stderr.
    pub fn build(&self, output: &Path) -> Result<(), Error> {
        let mut command = Command::new(&self.program);
        command
            .current_dir(self.directory)
            .stdin(Stdio::null())
            .stdout(io::stderr())
            .stderr(io::stderr());
        match self.language {
            Language::Rust => {
                command.args(["build", "--release", "--target", WASM_TARGET]);
                command
                    .args(["--message-format", "json-render-diagnostics"])
                    .stdout(Stdio::piped());
                let artifact = self.cargo_artifact(&self.run(&mut command)?)?;
                fs::copy(&artifact, output).map_err(|error| {
                    Error::new(format!("cannot copy {}: {error}", artifact.display()))
                })?;
            }
            Language::Python => {
                // componentize-py finds the packages to bundle through `VIRTUAL_ENV`.
                let environment = self.directory.join(".venv");
                if environment.is_dir() {
                    command.env("VIRTUAL_ENV", environment);
                }
                let unwritten =
                    |error| Error::new(format!("cannot write a temporary file: {error}"));
                let entry = tempfile::tempdir().map_err(unwritten)?;
                fs::write(
                    entry.path().join("toolcell_entry.py"),
                    include_str!("toolcell_entry.py"),
                )
                .map_err(unwritten)?;
                command.args([
                    "--quiet",
                    "-d",
                    "wit",
                    "componentize",
                    "toolcell_entry",
                    "-p",
                    ".",
                    "-p",
                ]);
                self.run(command.arg(entry.path()).arg("-o").arg(output))?;
            }
            Language::Js => {
                self.run(
                    command
                        .args([
                            "componentize",
                            "app.js",
                            "--bundle",
                            "--wit",
                            "wit",
                            "--out",
                        ])
                        .arg(output),
                )?;
            }
        }
        Ok(())
    }

    /// Runs `command`, and returns what it wrote to stdout if that is piped.
    fn run(&self, command: &mut Command) -> Result<Vec<u8>, Error> {
        let program = self.program.display();
        let output = command.output().map_err(|error| {
            Error::new(format!(
                "cannot run {program}: {error}; if it was moved, install it again"
            ))
        })?;
        if !output.status.success() {
            return Err(Error::new(format!("{program} failed ({})", output.status)));
        }
        Ok(output.stdout)
    }

    /// The project's own library, among all that Cargo says it built.
    fn cargo_artifact(&self, messages: &[u8]) -> Result<PathBuf, Error> {
        let manifest = self.directory.join("Cargo.toml");
        String::from_utf8_lossy(messages)
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .filter(|message| message["manifest_path"].as_str().map(Path::new) == Some(&manifest))
            .filter(|message| message["executable"].is_null())
            .find_map(|message| {
                let mut files = message["filenames"].as_array()?.iter().filter_map(Value::as_str);
                files.find(|file| file.ends_with(".wasm")).map(PathBuf::from)
            })
            .ok_or_else(|| {
                Error::new(
                    "cargo built no component: put crate-type = [\"cdylib\"] under [lib] in Cargo.toml",
                )
            })
    }
}

/// Refuses a Rust that lacks the WebAssembly target. If rustc cannot say where the target would be,
/// Cargo is left to explain why.
fn require_wasm_target(directory: &Path) -> Result<(), Error> {
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
    let answer = rustc
        .args(["--print", "target-libdir", "--target", WASM_TARGET])
        .current_dir(directory)
        .output();
    let libraries = answer
        .ok()
        .filter(|answer| answer.status.success())
        .map(|answer| answer.stdout);
    match libraries.and_then(|path| String::from_utf8(path).ok()) {
        Some(path) if !Path::new(path.trim_end()).is_dir() => Err(Error::new(format!(
            "Rust's {WASM_TARGET} target is missing. To install it, run:\n{WASM_TARGET_INSTALL}"
        ))),
        _ => Ok(()),
    }
}
