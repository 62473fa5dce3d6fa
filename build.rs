//! Lists the files of the SDK, which `plugin:new` copies into a Rust project.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// This directory holds symbolic links to the parts of `sdk/` that a project needs.
///
/// `cargo package` leaves out every directory that has a `Cargo.toml`, so `sdk/` itself is not in this crate's
/// package. It does follow links, and the links to the manifests end in `.in` so that it takes them too.
const SDK: &str = "host/cli/authoring/templates/sdk";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_CLI").is_none() {
        return Ok(());
    }
    println!("cargo::rerun-if-changed={SDK}");
    // Where links are checked out as text files, the build would otherwise embed those in place of the SDK.
    if !Path::new(SDK).join("src").is_dir() {
        return Err(format!(
            "{SDK}/src is no directory: clone with `git clone -c core.symlinks=true`"
        )
        .into());
    }
    let mut files = Vec::new();
    collect(Path::new(SDK), &mut files)?;
    files.sort();

    let mut entries = String::new();
    for file in &files {
        let name = file.strip_prefix(SDK)?.to_string_lossy();
        let name = name.strip_suffix(".in").unwrap_or(&name);
        entries += &format!(
            "({name:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), '/', {file:?}))),"
        );
    }
    Ok(fs::write(
        Path::new(&env::var("OUT_DIR")?).join("vendored.rs"),
        format!("&[{entries}]"),
    )?)
}

fn collect(path: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    if path.is_dir() {
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            // Editors and file managers leave hidden files behind.
            if !entry.file_name().as_encoded_bytes().starts_with(b".") {
                collect(&entry.path(), files)?;
            }
        }
    } else {
        files.push(path.to_owned());
    }
    Ok(())
}
