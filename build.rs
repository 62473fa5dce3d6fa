//! Lists the files of the three SDKs, which the binary holds.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// This directory has one folder for each SDK, with symbolic links to the parts of `sdk/` that a user needs.
///
/// `cargo package` leaves out every directory that has a `Cargo.toml`, so `sdk/` itself is not in this crate's
/// package. It does follow links, and the links to the manifests end in `.in` so that it takes them too.
const SDKS: &str = "host/cli/authoring/sdks";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_CLI").is_none() {
        return Ok(());
    }
    println!("cargo::rerun-if-changed={SDKS}");
    // Where links are checked out as text files, the build would otherwise embed those in place of the SDKs.
    if !Path::new(SDKS).join("rust/src").is_dir() {
        return Err(format!(
            "{SDKS}/rust/src is no directory: clone with `git clone -c core.symlinks=true`"
        )
        .into());
    }
    for language in ["rust", "python", "js"] {
        let (sdk, mut files) = (Path::new(SDKS).join(language), Vec::new());
        collect(&sdk, &mut files)?;
        files.sort();
        let mut entries = String::new();
        for file in &files {
            let name = file.strip_prefix(&sdk)?.to_string_lossy();
            let name = name.strip_suffix(".in").unwrap_or(&name);
            entries += &format!(
                "({name:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), '/', {file:?}))),"
            );
        }
        let list = Path::new(&env::var("OUT_DIR")?).join(format!("{language}.rs"));
        fs::write(list, format!("&[{entries}]"))?;
    }
    Ok(())
}

fn collect(path: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    if path.is_dir() {
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            // Editors, file managers and a run of the SDK's code leave these behind.
            let name = entry.file_name();
            if !(name.as_encoded_bytes().starts_with(b".")
                || name == "__pycache__"
                || name == "node_modules")
            {
                collect(&entry.path(), files)?;
            }
        }
    } else {
        files.push(path.to_owned());
    }
    Ok(())
}
