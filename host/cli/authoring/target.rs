//! Works out what `plugin:build` has been given, and so how it is built and what the result is called.

use std::fs;
use std::path::{Path, PathBuf};

use toolcell::Error;

use super::language::Language;

pub struct Target {
    /// None for an OpenAPI description.
    pub language: Option<Language>,
    pub source: Source,
    /// Where the plugin goes, unless `--out` says otherwise.
    pub default_output: PathBuf,
}

pub enum Source {
    /// A Rust crate, or a project with a world of its own in `wit/`. Either has its own toolchain.
    Project(PathBuf, Language),
    /// An OpenAPI description, in JSON or YAML.
    Description(PathBuf),
    /// A Python or JavaScript file, and what it imports.
    File(PathBuf),
    /// An MCP server on npm. Its `version` may be a range or a tag.
    Package { name: String, version: String },
}

impl Target {
    pub fn new(
        given: Option<PathBuf>,
        language: Option<Language>,
        here: PathBuf,
    ) -> Result<Self, Error> {
        let given = given.unwrap_or_else(|| Language::nearest_project(here.clone()));
        if let Some(package) = given.to_str().and_then(|given| given.strip_prefix("npm:")) {
            return Self::package(package, &here);
        }
        let missing = |_| Error::new("there is no such directory or file").context(given.display());
        let path = fs::canonicalize(&given).map_err(missing)?;
        if path.is_dir() {
            return Self::project(path, language);
        }
        let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
        if matches!(ending.to_str(), Some("json" | "yaml" | "yml")) {
            return Ok(Self {
                language: None,
                default_output: path.with_extension("wasm"),
                source: Source::Description(path),
            });
        }
        Ok(Self {
            language: Some(Language::of_file(&path)?),
            default_output: path.with_extension("wasm"),
            source: Source::File(path),
        })
    }

    fn project(directory: PathBuf, language: Option<Language>) -> Result<Self, Error> {
        let language = language.map_or_else(|| Language::of_project(&directory), Ok)?;
        let default_output = directory.join(language.component_file(&directory)?);
        let mut wit = directory
            .join("wit")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten();
        let is_plain = wit.any(|entry| entry.path().extension().is_some_and(|it| it == "wit"));
        if language == Language::Rust || is_plain {
            let source = Source::Project(directory, language);
            return Ok(Self {
                language: Some(language),
                source,
                default_output,
            });
        }
        let names: &[&str] = match language {
            Language::Python => &["app.py"],
            _ => &["app.ts", "app.js"],
        };
        let file = (names.iter().map(|name| directory.join(name))).find(|file| file.is_file());
        let file = file.ok_or_else(|| {
            let names = names.join(" or ");
            Error::new(format!(
                "it has no {names}; name the file with its tools: toolcell plugin:build FILE"
            ))
            .context(directory.display())
        })?;
        Ok(Self {
            language: Some(Language::of_file(&file)?),
            source: Source::File(file),
            default_output,
        })
    }

    /// Only a package of the registry is taken, since npm runs the scripts of a repository or a folder.
    fn package(package: &str, here: &Path) -> Result<Self, Error> {
        let (name, version) = match package.rsplit_once('@') {
            Some((name, version)) if !name.is_empty() => (name, version),
            _ => (package, "latest"),
        };
        let is_word = |word: &str, marks: &str| {
            word.starts_with(|c: char| c != '.' && c != '-')
                && (word.chars()).all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        };
        let scoped = name.strip_prefix('@').and_then(|it| it.split_once('/'));
        let (scope, short) = scoped.unwrap_or((name, name));
        if !(is_word(scope, "-._") && is_word(short, "-._") && is_word(version, "-.+^~")) {
            return Err(Error::new(format!(
                "{package:?} is not a package; write npm:NAME, npm:@SCOPE/NAME or npm:NAME@VERSION"
            )));
        }
        Ok(Self {
            language: Some(Language::Js),
            default_output: here.join(format!("{short}.wasm")),
            source: Source::Package {
                name: name.to_owned(),
                version: version.to_owned(),
            },
        })
    }
}
