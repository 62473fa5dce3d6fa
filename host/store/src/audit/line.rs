//! Writes an audit record as one line of JSON, with characters that could deceive a reader's
//! terminal escaped.

use std::borrow::Cow;

use toolcell_core::{AuditRecord, Error, text};

/// Room for most records, since every call would pay for a line that has to grow.
const USUAL_BYTES: usize = 512;

pub(super) fn encode(record: &AuditRecord) -> Result<String, Error> {
    let mut json = Vec::with_capacity(USUAL_BYTES);
    serde_json::to_writer(&mut json, record).map_err(|error| Error::new(error.to_string()))?;
    json.push(b'\n');
    let line = String::from_utf8(json).map_err(|error| Error::new(error.to_string()))?;
    Ok(match text::escape_in_json(&line) {
        Cow::Borrowed(_) => line,
        Cow::Owned(escaped) => escaped,
    })
}
