//! What a toolchain leaves out of a component: the scratch directory and, for a plain one, doc comments and needs.

use std::fs;
use std::path::Path;

use toolcell::Error;
use toolcell_config::manifest::{self, FILE_NAME, SCRATCH_SECTION, SECTION};
use wit_parser::{PackageMetadata, Resolve};

use super::language::read_manifest;

const CUSTOM_SECTION_ID: u8 = 0;

/// Whether the project has a file of needs. A broken link counts, since passing over it would build
/// a plugin that nothing narrows.
pub fn declares_needs(directory: &Path) -> bool {
    fs::symlink_metadata(directory.join(FILE_NAME)).is_ok()
}

/// The custom sections to append to the project's component.
pub fn encode(directory: &Path) -> Result<Vec<u8>, Error> {
    let mut sections = custom_section(PackageMetadata::SECTION_NAME, &doc_comments(directory)?);
    if declares_needs(directory) {
        let needs = read_manifest(&directory.join(FILE_NAME))
            .map_err(|error| Error::new(format!("cannot read {FILE_NAME}: {error}")))?;
        // A mistake is reported now, and not after the toolchain's long run.
        manifest::parse(&needs)?;
        sections.extend(custom_section(SECTION, needs.as_bytes()));
    }
    Ok(sections)
}

/// The section that gives each call a scratch directory.
pub fn scratch() -> Vec<u8> {
    custom_section(SCRATCH_SECTION, &[])
}

fn doc_comments(directory: &Path) -> Result<Vec<u8>, Error> {
    let mut resolve = Resolve::new();
    let package = resolve.push_dir(directory.join("wit"));
    package
        .and_then(|(package, _)| PackageMetadata::extract(&resolve, package).encode())
        .map_err(|error| Error::new(resolve.render_error(&error)))
}

pub fn custom_section(name: &str, data: &[u8]) -> Vec<u8> {
    let contents = [&with_length(name.as_bytes()), data].concat();
    [vec![CUSTOM_SECTION_ID], with_length(&contents)].concat()
}

/// The bytes, after their length in LEB128.
fn with_length(bytes: &[u8]) -> Vec<u8> {
    let mut encoded = Vec::new();
    let mut length = bytes.len();
    while length >= 0x80 {
        encoded.push(length as u8 | 0x80);
        length >>= 7;
    }
    encoded.push(length as u8);
    encoded.extend(bytes);
    encoded
}
