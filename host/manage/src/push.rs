//! Publishes a component or a WIT package.

use std::fs;
use std::path::Path;

use serde::Serialize;
use toolcell_core::Error;
use toolcell_policy::Source;
use toolcell_schema::wit::check_header;
use toolcell_store::files::{cannot, read_at_most};
use toolcell_store::sources::{self, Remote};
use toolcell_store::{Digest, MAX_PLUGIN_BYTES};
use wasmparser::{Parser, Payload};

#[derive(Debug, Serialize)]
pub struct Pushed {
    /// A source that names these bytes whatever becomes of the tag.
    pub source: String,
    pub manifest: Digest,
    /// The digest of the component.
    pub digest: Digest,
}

pub async fn push(file: &Path, destination: &str) -> Result<Pushed, Error> {
    let remote = Remote::parse(&Source::new(destination))?;
    let Some(remote @ Remote::Registry(reference)) = &remote else {
        return Err(Error::new(
            "the destination is not in a registry; write oci://HOST/NAME:TAG",
        ));
    };
    let bytes = read(file)?;
    let in_file = |error: Error| error.context(file.display());
    check_header(&bytes).map_err(in_file)?;
    let (imports, exports) = imports_and_exports(&bytes).map_err(|error| {
        in_file(Error::new(format!(
            "the component is damaged: {error}; build it again"
        )))
    })?;
    let manifest = sources::push(reference, &bytes, &imports, &exports)
        .await
        .map_err(|error| error.context(remote))?;
    Ok(Pushed {
        source: format!("{}@{manifest}", remote.identity()),
        manifest,
        digest: Digest::of(&bytes),
    })
}

fn read(file: &Path) -> Result<Vec<u8>, Error> {
    let found = fs::metadata(file).map_err(cannot("read", file))?;
    if !found.is_dir() && (!found.is_file() || found.len() > MAX_PLUGIN_BYTES) {
        let limit = MAX_PLUGIN_BYTES >> 20;
        return Err(Error::new(format!(
            "{} is not a regular file of at most {limit} MiB",
            file.display()
        )));
    }
    if !found.is_dir() && file.extension().is_none_or(|extension| extension != "wit") {
        return read_at_most(file, MAX_PLUGIN_BYTES).map_err(cannot("read", file));
    }
    let mut resolve = wit_parser::Resolve::new();
    let package = resolve.push_path(file).map(|(package, _)| package);
    let package = package
        .map_err(|error| Error::new(resolve.render_error(&error)).context(file.display()))?;
    wit_component::encode(&resolve, package)
        .map_err(|error| Error::new(format!("{}: {error:#}", file.display())))
}

/// The names of the outermost component's imports and exports.
fn imports_and_exports(bytes: &[u8]) -> wasmparser::Result<(Vec<String>, Vec<String>)> {
    let mut imports = Vec::new();
    let mut exports = Vec::new();
    let mut depth = 0;
    for payload in Parser::new(0).parse_all(bytes) {
        match payload? {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentImportSection(section) if depth == 1 => {
                for import in section {
                    imports.push(import?.name.name.to_owned());
                }
            }
            Payload::ComponentExportSection(section) if depth == 1 => {
                for export in section {
                    exports.push(export?.name.name.to_owned());
                }
            }
            _ => {}
        }
    }
    Ok((imports, exports))
}
