//! The files of a new project.

use toml_edit::DocumentMut;
use toolcell::Error;

use super::embedded::Files;
use super::kit;
use super::language::Language;

// A template ends in `.in` where its real name would mean something to the tools that work on toolcell.
const RUST: Files = &[
    (".gitignore", include_str!("templates/rust/gitignore.in")),
    ("Cargo.toml", include_str!("templates/rust/Cargo.toml.in")),
    ("src/lib.rs", include_str!("templates/rust/lib.rs")),
    ("toolcell.toml", include_str!("templates/toolcell.toml.in")),
];

const PYTHON: Files = &[
    (".gitignore", include_str!("templates/python/gitignore.in")),
    ("app.py", include_str!("templates/python/app.py")),
    (
        "pyproject.toml",
        include_str!("templates/python/pyproject.toml.in"),
    ),
    ("test_app.py", include_str!("templates/python/test_app.py")),
    ("toolcell.toml", include_str!("templates/toolcell.toml.in")),
];

const JS: Files = &[
    (".gitignore", include_str!("templates/js/gitignore.in")),
    ("app.js", include_str!("templates/js/app.js")),
    ("app.test.js", include_str!("templates/js/app.test.js")),
    ("package.json", include_str!("templates/js/package.json.in")),
    ("toolcell.toml", include_str!("templates/toolcell.toml.in")),
];

/// The SDK with its contract and licences, as the build script found them in `sdks/rust`.
const VENDORED: Files = include!(concat!(env!("OUT_DIR"), "/rust.rs"));

pub fn files(language: Language, name: &str) -> Result<Vec<(String, String)>, Error> {
    let (own, sdk, place) = match language {
        Language::Rust => (RUST, VENDORED, "vendor/toolcell/sdk"),
        Language::Python => (PYTHON, kit::PYTHON.sdk, "vendor"),
        Language::Js | Language::Ts => (JS, kit::JS.sdk, "vendor/toolcell"),
    };
    // The JavaScript of the template is TypeScript too, since its types are inferred.
    let in_language = |text: &str| match language {
        Language::Ts => text
            .replace("app.js", "app.ts")
            .replace("app.test.js", "app.test.ts"),
        _ => text.to_owned(),
    };
    let fill = |&(path, text): &(&str, &str)| {
        (
            in_language(path),
            in_language(text).replace("{{name}}", name),
        )
    };
    let mut files = Vec::from_iter(own.iter().map(fill));
    for &(path, text) in sdk
        .iter()
        .filter(|(path, _)| !path.starts_with("toolchain/"))
    {
        let text = if path.ends_with("Cargo.toml") {
            without_tests(text)?
        } else {
            text.to_owned()
        };
        files.push((format!("{place}/{path}"), text));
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
