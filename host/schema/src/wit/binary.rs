//! Reads the header and sections of a component's bytes, which is cheap, and explains a file that
//! is not a component.

use toolcell_core::Error;
use wasmparser::{BinaryReader, BinaryReaderError, CustomSectionReader, Parser, Payload};

const MAGIC: &[u8] = b"\0asm";
const HEADER_BYTES: usize = 8;
const CUSTOM_SECTION: u8 = 0;
const MAX_PARTS: usize = 1000;

/// Refuses what is plainly not a whole component, and says what it is instead.
pub fn check_header(bytes: &[u8]) -> Result<(), Error> {
    let problem = if Parser::is_component(bytes) {
        if has_too_many_parts(bytes) {
            return Err(Error::new(format!(
                "the component holds more than the limit of {MAX_PARTS} modules and components"
            )));
        } else if sections(bytes).all(|section| section.is_ok()) {
            return Ok(());
        }
        "the component is truncated or damaged: a section runs past the end of the file; download or build it again"
    } else if bytes.is_empty() {
        "the file is empty, not a WebAssembly component; download or build it again"
    } else if Parser::is_core_wasm(bytes) {
        "this is a core WebAssembly module, not a component; build it with `--target wasm32-wasip2` in place of \
         wasm32-wasip1 or wasm32-unknown-unknown, or wrap it with `wasm-tools component new`"
    } else if bytes.len() < HEADER_BYTES && (MAGIC.starts_with(bytes) || bytes.starts_with(MAGIC)) {
        "the component is truncated: the file ends inside its header; download or build it again"
    } else if bytes.starts_with(MAGIC) {
        "this is WebAssembly of an unknown version; build it again as a component for WASI 0.2"
    } else if bytes.starts_with(b"\x7fELF") {
        "this is native code (an ELF program or a precompiled .cwasm), not a WebAssembly component; \
         use the .wasm file built for wasm32-wasip2"
    } else if bytes.starts_with(b"version https://git-lfs") {
        "this is a Git LFS pointer, not the component itself; run `git lfs pull`"
    } else if [&b"(component"[..], b"(module", b"(;", b";;"]
        .iter()
        .any(|start| bytes.trim_ascii_start().starts_with(start))
    {
        "this is WebAssembly text, not a binary component; convert it with `wasm-tools parse`"
    } else {
        "this is not a WebAssembly component; give a .wasm file built for wasm32-wasip2, \
         or with componentize-py or jco"
    };
    Err(Error::new(problem))
}

/// Whether the component nests too many modules and components. Validation takes time in proportion
/// to the square of their number.
fn has_too_many_parts(bytes: &[u8]) -> bool {
    let payloads = Parser::new(0).parse_all(bytes).map_while(Result::ok);
    payloads
        .filter(|payload| matches!(payload, Payload::Version { .. }))
        .nth(MAX_PARTS)
        .is_some()
}

/// The contents of a component's last top-level custom section of that name.
pub fn custom_section<'a>(bytes: &'a [u8], name: &str) -> Option<&'a [u8]> {
    sections(bytes)
        .flatten()
        .filter(|(id, _)| *id == CUSTOM_SECTION)
        .filter_map(|(_, contents)| CustomSectionReader::new(contents).ok())
        .filter(|section| section.name() == name)
        .last()
        .map(|section| section.data())
}

/// Each top-level section's id and contents, up to the first error.
fn sections(
    bytes: &[u8],
) -> impl Iterator<Item = Result<(u8, BinaryReader<'_>), BinaryReaderError>> {
    let body = bytes
        .get(HEADER_BYTES..)
        .filter(|_| Parser::is_component(bytes));
    let mut rest = body.map(|body| BinaryReader::new(body, 0));
    std::iter::from_fn(move || {
        let mut reader = rest.take().filter(|reader| !reader.eof())?;
        let section = reader
            .read_u8()
            .and_then(|id| Ok((id, reader.read_reader()?)));
        rest = section.is_ok().then_some(reader);
        Some(section)
    })
}
