//! Lists the files of the SDK and the contract, which `plugin:new` copies into a Rust project.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// Directories are taken whole, so a new source file needs no entry here.
const VENDORED: [&str; 5] = ["sdk/Cargo.toml", "sdk/src", "sdk/macros/Cargo.toml", "sdk/macros/src", "wit"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_CLI").is_none() {
        return Ok(());
    }
    let mut files = Vec::new();
    for path in VENDORED {
        println!("cargo::rerun-if-changed={path}");
        collect(Path::new(path), &mut files)?;
    }
    files.sort();
    let entry =
        |path| format!("({path:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), '/', {path:?}))),");
    let entries: String = files.iter().map(entry).collect();
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("vendored.rs"), format!("&[{entries}]"))?)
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
