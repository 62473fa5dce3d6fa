//! The files of a new project.

use toml_edit::DocumentMut;
use toolcell::Error;

use super::language::Language;

/// Each file's path in the project, and its text.
type Files = &'static [(&'static str, &'static str)];

// A template ends in `.in` where its real name would mean something to the tools that work on toolcell.
const RUST: Files = &[
    (".gitignore", include_str!("templates/rust/gitignore.in")),
    ("Cargo.toml", include_str!("templates/rust/Cargo.toml.in")),
    ("src/lib.rs", include_str!("templates/rust/lib.rs")),
    (
        "toolcell.toml",
        include_str!("templates/rust/toolcell.toml.in"),
    ),
];

const PYTHON: Files = &[
    (".gitignore", include_str!("templates/python/gitignore.in")),
    ("app.py", include_str!("templates/python/app.py")),
    (
        "pyproject.toml",
        include_str!("templates/python/pyproject.toml.in"),
    ),
    (
        "test_words.py",
        include_str!("templates/python/test_words.py"),
    ),
    (
        "toolcell-plugin.toml",
        include_str!("templates/python/toolcell-plugin.toml"),
    ),
    (
        "toolcell.toml",
        include_str!("templates/python/toolcell.toml.in"),
    ),
    (
        "wit/world.wit",
        include_str!("templates/python/wit/world.wit"),
    ),
    ("words.py", include_str!("templates/python/words.py")),
];

const JS: Files = &[
    (".gitignore", include_str!("templates/js/gitignore.in")),
    ("app.js", include_str!("templates/js/app.js")),
    ("app.test.js", include_str!("templates/js/app.test.js")),
    ("package.json", include_str!("templates/js/package.json.in")),
    (
        "toolcell-plugin.toml",
        include_str!("templates/js/toolcell-plugin.toml"),
    ),
    (
        "toolcell.toml",
        include_str!("templates/js/toolcell.toml.in"),
    ),
    ("wit/world.wit", include_str!("templates/js/wit/world.wit")),
];

/// The SDK with its contract and licences, as the build script found them in `templates/sdk`.
const VENDORED: Files = include!(concat!(env!("OUT_DIR"), "/vendored.rs"));

pub fn files(language: Language, name: &str) -> Result<Vec<(String, String)>, Error> {
    let (own, vendored): (Files, Files) = match language {
        Language::Rust => (RUST, VENDORED),
        Language::Python => (PYTHON, &[]),
        Language::Js => (JS, &[]),
    };
    let mut files: Vec<_> = own
        .iter()
        .map(|&(path, text)| (path.to_owned(), text.replace("{{name}}", name)))
        .collect();
    for &(path, text) in vendored {
        let text = if path.ends_with("Cargo.toml") {
            without_tests(text)?
        } else {
            text.to_owned()
        };
        files.push((format!("vendor/toolcell/sdk/{path}"), text));
    }
    Ok(files)
}

/// The SDK's tests are not copied, so its manifests must not refer to them.
fn without_tests(manifest: &str) -> Result<String, Error> {
    let mut manifest: DocumentMut = manifest
        .parse()
        .map_err(|error| Error::new(format!("the SDK's manifest is damaged: {error}")))?;
    manifest.retain(|key, _| !matches!(key, "dev-dependencies" | "test" | "example" | "bench"));
    Ok(manifest.to_string())
}
