//! Writes an audit record as one line of JSON, with characters that could deceive a reader's
//! terminal escaped.

use toolcell_core::{AuditRecord, Error, text};

pub(super) fn encode(record: &AuditRecord) -> Result<String, Error> {
    let json = serde_json::to_string(record).map_err(|error| Error::new(error.to_string()))?;
    Ok([&text::escape_in_json(&json), "\n"].concat())
}
