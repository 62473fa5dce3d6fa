//! The languages that a plugin's project can be in, and how to recognise one.

use std::io;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use serde::Serialize;
use serde_json::Value;
use toolcell::Error;
use toolcell_core::text;
use toolcell_store::files::read_at_most;

const MAX_MANIFEST_BYTES: u64 = 4 << 20;

/// The text of one of a project's manifests.
pub fn read_manifest(path: &Path) -> io::Result<String> {
    String::from_utf8(read_at_most(path, MAX_MANIFEST_BYTES)?).map_err(|_| {
        io::Error::new(
            io::ErrorKind::InvalidData,
            "it is not UTF-8 text; save it again as UTF-8",
        )
    })
}

#[derive(Clone, Copy, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    Rust,
    Python,
    Js,
    Ts,
}

/// One language for each kind of manifest.
const BY_MANIFEST: [Language; 3] = [Language::Rust, Language::Python, Language::Js];

impl Language {
    pub fn of_file(file: &Path) -> Result<Self, Error> {
        let problem = match file.extension().and_then(|it| it.to_str()) {
            Some("py") => return Ok(Self::Python),
            Some("js" | "mjs" | "cjs") => return Ok(Self::Js),
            Some("ts" | "mts" | "cts") => return Ok(Self::Ts),
            Some("rs") => "Rust is built as a project: name the directory with its Cargo.toml",
            _ => {
                "a plugin's file ends in .py, .js or .ts, and an OpenAPI description in .json or .yaml"
            }
        };
        Err(Error::new(problem).context(file.display()))
    }

    pub fn of_project(directory: &Path) -> Result<Self, Error> {
        let present = |language: &Self| directory.join(language.manifest()).is_file();
        let found: Vec<_> = BY_MANIFEST.iter().copied().filter(present).collect();
        let directory = directory.display();
        match found[..] {
            [language] => Ok(language),
            [] => Err(Error::new(format!(
                "{directory} has no Cargo.toml, pyproject.toml or package.json: \
                 name a plugin's directory, or start one with: toolcell plugin:new NAME"
            ))),
            _ => {
                let manifests: Vec<_> = found.into_iter().map(Self::manifest).collect();
                Err(Error::new(format!(
                    "{directory} has {}: choose with --lang",
                    manifests.join(" and ")
                )))
            }
        }
    }

    /// `start`, or else the nearest directory above it that has a manifest and a `toolcell.toml`.
    pub fn nearest_project(start: PathBuf) -> PathBuf {
        let has_manifest = |directory: &&Path| {
            BY_MANIFEST
                .iter()
                .any(|language| directory.join(language.manifest()).is_file())
        };
        let nearest = start
            .ancestors()
            .find(has_manifest)
            .filter(|found| found.join("toolcell.toml").exists());
        nearest.map(Path::to_owned).unwrap_or(start)
    }

    fn manifest(self) -> &'static str {
        match self {
            Self::Rust => "Cargo.toml",
            Self::Python => "pyproject.toml",
            Self::Js | Self::Ts => "package.json",
        }
    }

    /// The built component's file, `NAME.wasm`. The name is the manifest's, so that it outlasts a
    /// renamed directory.
    pub fn component_file(self, directory: &Path) -> Result<String, Error> {
        let path = directory.join(self.manifest());
        let problem = |problem: String| Error::new(problem).context(path.display());
        let text = read_manifest(&path).map_err(|error| problem(error.to_string()))?;
        let text = text::without_bom(&text);
        let from_toml =
            || toml_edit::de::from_str::<Value>(text).map_err(|error| error.to_string());
        let (manifest, key) = match self {
            Self::Rust => (from_toml(), "package.name"),
            Self::Python => (from_toml(), "project.name"),
            Self::Js | Self::Ts => (
                serde_json::from_str(text).map_err(|error| error.to_string()),
                "name",
            ),
        };
        let manifest = manifest.map_err(problem)?;
        let name = key
            .split('.')
            .fold(&manifest, |table, key| &table[key])
            .as_str();
        // An npm name may start with `@scope/`.
        match name
            .and_then(|name| name.rsplit('/').next())
            .filter(|name| !name.is_empty())
        {
            Some(name) => Ok(format!("{name}.wasm")),
            None => Err(problem(format!(
                "set `{key}`, which names the built plugin"
            ))),
        }
    }
}
