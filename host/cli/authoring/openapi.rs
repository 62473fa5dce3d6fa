//! Builds an OpenAPI description, with the client that the binary holds and no toolchain.

use std::path::Path;

use toolcell::Error;
use toolcell_openapi::{Choices, Converted, Document, MAX_BYTES};
use toolcell_store::files::{cannot, read_at_most};

/// `plugins/openapi`, as `plugins/builtin/rebuild` has built it.
pub const CLIENT: &[u8] = include_bytes!("openapi.wasm");

pub fn convert(file: &Path, choices: &Choices<'_>) -> Result<Converted, Error> {
    let bytes = read_at_most(file, MAX_BYTES).map_err(cannot("read", file))?;
    let text = String::from_utf8(bytes)
        .map_err(|_| Error::new("it is not UTF-8 text; save it again as UTF-8"));
    let document = text.and_then(|text| {
        match file
            .extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("json"))
        {
            true => Document::from_json(&text),
            false => Document::from_yaml(&text),
        }
    });
    let converted = document.and_then(|document| toolcell_openapi::convert(&document, choices));
    converted.map_err(|error| error.context(file.display()))
}
