//! The Python and JavaScript SDKs that the binary holds, and the pinned toolchains that it installs for them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use tempfile::TempDir;
use toolcell::Error;
use toolcell_store::files::{self, cannot};
use toolcell_store::{Digest, Home};

use super::embedded::{Files, write};
use super::program::{self, run};
use crate::{print, prompt};

const INSTALLED: &str = "installed";

/// What one language needs in order to build a file.
pub struct Recipe {
    language: &'static str,
    pub sdk: Files,
    /// The file of the SDK that pins the toolchain.
    pins: &'static str,
    /// What the person is asked to let toolcell install.
    contents: &'static str,
    install: fn(&Kit) -> Result<(), Error>,
}

pub const PYTHON: Recipe = Recipe {
    language: "python",
    sdk: include!(concat!(env!("OUT_DIR"), "/python.rs")),
    pins: "toolchain/requirements.txt",
    contents: "componentize-py, requests, httpx and tzdata, with pip",
    install: |kit| {
        let python = program::find("python3", "Python 3.10 or later")?;
        run(Command::new(python)
            .args(["-m", "venv", "--clear"])
            .arg(kit.toolchain.join("venv")))?;
        let mut pip = Command::new(kit.toolchain.join("venv/bin/pip"));
        pip.args([
            "install",
            "--quiet",
            "--disable-pip-version-check",
            "--no-deps",
            "--only-binary",
            ":all:",
        ]);
        run(pip.arg("-r").arg(kit.sdk().join(PYTHON.pins)))
    },
};

pub const JS: Recipe = Recipe {
    language: "js",
    sdk: include!(concat!(env!("OUT_DIR"), "/js.rs")),
    pins: "toolchain/package-lock.json",
    contents: "esbuild, zod and stand-ins for Node.js's modules, with npm",
    install: |kit| {
        for name in ["package.json", "package-lock.json"] {
            let to = kit.toolchain.join(name);
            fs::copy(kit.sdk().join("toolchain").join(name), &to).map_err(cannot("write", &to))?;
        }
        run(npm("ci", &kit.toolchain)?.arg("--omit=dev"))
    },
};

/// An npm command for `directory` that runs no package's code.
pub fn npm(command: &str, directory: &Path) -> Result<Command, Error> {
    let mut npm = Command::new(program::find("npm", "Node.js 20 or later")?);
    npm.args([
        command,
        "--ignore-scripts",
        "--no-audit",
        "--no-fund",
        "--loglevel=error",
    ]);
    // npm builds a dependency that comes from a repository, whatever it has been told about scripts.
    npm.arg("--git=false");
    npm.arg("--prefix").arg(directory).current_dir(directory);
    Ok(npm)
}

/// An installed toolchain, and a copy of the SDK for one build.
pub struct Kit {
    pub toolchain: PathBuf,
    /// It lies in the toolchain's directory, so that its imports find the packages there.
    sdk: TempDir,
}

impl Kit {
    /// Installs the toolchain first if it is missing, once the person has said `yes`.
    pub fn open(recipe: &Recipe, yes: bool) -> Result<Self, Error> {
        let pins = recipe.sdk.iter().find(|(path, _)| *path == recipe.pins);
        let pins = Digest::of(pins.map_or("", |(_, text)| text)).hex();
        let toolchains = Home::from_env()?.data.join("toolchains");
        let toolchain = toolchains.join(format!("{}-{}", recipe.language, &pins[..12]));
        let installed = toolchain.join(INSTALLED);
        if !installed.exists() && !yes {
            let (contents, place) = (recipe.contents, toolchain.display());
            print::notes([format!(
                "This build needs a toolchain: {contents}, in {place}"
            )]);
            if !(prompt::is_possible() && prompt::confirm("Install it?")) {
                return Err(Error::new(
                    "the toolchain is not installed; to install it, add --yes",
                ));
            }
        }
        files::create_private_dir(&toolchain)?;
        let sdk = unpack(recipe.sdk, &toolchain).map_err(cannot("write", &toolchain))?;
        let kit = Self { toolchain, sdk };
        if !installed.exists() {
            let _turn = files::lock(&kit.toolchain.join("lock"))?;
            // Another build may have installed it meanwhile.
            if !installed.exists() {
                print::notes(["Installing the toolchain."]);
                (recipe.install)(&kit)?;
                files::write_atomically(&installed, b"")?;
            }
        }
        Ok(kit)
    }

    pub fn sdk(&self) -> &Path {
        self.sdk.path()
    }
}

fn unpack(sdk: Files, parent: &Path) -> io::Result<TempDir> {
    let directory = tempfile::Builder::new()
        .prefix("build-")
        .tempdir_in(parent)?;
    write(directory.path(), sdk.iter().copied())?;
    Ok(directory)
}
