//! Finds and runs the program that turns a Rust project, or one with a world of its own, into a component.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::Value;
use toolcell::Error;
use toolcell_store::files::cannot;

use super::language::Language;
use super::program::{self, executable, on_path};
use super::{embedded, sections, unchanged};

const WASM_TARGET: &str = "wasm32-wasip2";
pub const WASM_TARGET_INSTALL: &str = "rustup target add wasm32-wasip2";

struct Program {
    name: &'static str,
    /// Where a project keeps its own copy, which comes before `PATH`.
    project_bin: Option<&'static str>,
    install: &'static str,
}

const CARGO: Program = Program {
    name: "cargo",
    project_bin: None,
    install: "curl -fsSL https://sh.rustup.rs | sh -s -- --target wasm32-wasip2",
};

const COMPONENTIZE_PY: Program = Program {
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
            Language::Js | Language::Ts => {
                program::find("node", "Node.js 20 or later, which runs jco")?;
                JCO.find(directory)?
            }
        };
        Ok(Self {
            language,
            program,
            directory,
        })
    }

    /// Builds the component that will go to `output`. What the toolchain prints goes to stderr.
    pub fn build(&self, output: &Path, is_dev: bool) -> Result<Vec<u8>, Error> {
        let mut command = Command::new(&self.program);
        command.current_dir(self.directory);
        if self.language == Language::Rust {
            command.args(["build", "--target", WASM_TARGET]);
            command.args(["--profile", if is_dev { "dev" } else { "release" }]);
            command.args(["--message-format", "json-render-diagnostics"]);
            let artifact = self.cargo_artifact(&program::output(&mut command)?)?;
            return fs::read(&artifact).map_err(cannot("read", &artifact));
        }
        let sections = sections::encode(self.directory)?;
        let component = match self.language {
            Language::Python => self.python(command, output)?,
            _ => self.javascript(command)?,
        };
        Ok([component, sections].concat())
    }

    fn python(&self, mut command: Command, output: &Path) -> Result<Vec<u8>, Error> {
        // componentize-py finds the packages to bundle through `VIRTUAL_ENV`.
        let own = Some(self.directory.join(".venv")).filter(|it| it.is_dir());
        let other = env::var_os("VIRTUAL_ENV").filter(|_| own.is_none());
        command.envs(own.map(|own| ("VIRTUAL_ENV", own)));
        let mut inputs = vec![self.directory, &self.program];
        inputs.extend(other.as_deref().map(Path::new));
        let mark = unchanged::mark(&inputs, output).unwrap_or_default();
        let earlier = (!mark.is_empty()).then(|| unchanged::earlier_build(output, &mark));
        let randomness = include_str!("sdks/python/toolchain/toolcell_guest/randomness.py");
        let entry = [
            ("toolcell_entry.py", include_str!("toolcell_entry.py")),
            ("toolcell_guest/__init__.py", ""),
            ("toolcell_guest/randomness.py", randomness),
        ];
        let component = match earlier.flatten() {
            Some(component) => component,
            None => run_beside(&entry, |entry, output| {
                command.args(["--quiet", "-d", "wit", "componentize", "toolcell_entry"]);
                program::run(
                    command
                        .args(["-p", ".", "-p"])
                        .arg(entry)
                        .arg("-o")
                        .arg(output),
                )
            })?,
        };
        Ok([component, mark].concat())
    }

    fn javascript(&self, mut command: Command) -> Result<Vec<u8>, Error> {
        let app = Value::from(self.directory.join("app.js").to_string_lossy());
        let main = format!("import './toolcell_entry.js';\nexport * from {app};\n");
        let entry = [
            ("toolcell_entry.js", include_str!("toolcell_entry.js")),
            ("main.js", &main),
        ];
        run_beside(&entry, |entry, output| {
            command.arg("componentize").arg(entry.join("main.js"));
            program::run(
                command
                    .args(["--bundle", "--wit", "wit", "--out"])
                    .arg(output),
            )
        })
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

/// Gives `build` a directory with these `files` and a path for its output, and reads that output.
fn run_beside(
    files: &[(&str, &str)],
    build: impl FnOnce(&Path, &Path) -> Result<(), Error>,
) -> Result<Vec<u8>, Error> {
    let unwritten = |error| Error::new(format!("cannot write a temporary file: {error}"));
    let directory = tempfile::tempdir().map_err(unwritten)?;
    embedded::write(directory.path(), files.iter().copied()).map_err(unwritten)?;
    let output = directory.path().join("plugin.wasm");
    build(directory.path(), &output)?;
    fs::read(&output).map_err(cannot("read", &output))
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
