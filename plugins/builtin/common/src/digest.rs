//! Ties a page to the ones before it. Each page reads everything anew, so a change in between would lose or
//! repeat something with no sign of it.

use std::hash::Hasher;
use std::io;

use siphasher::sip::SipHasher13;

/// Sums up all that comes before a place in a file or a list.
#[derive(Default)]
pub struct Digest(SipHasher13);

impl Digest {
    pub fn add(&mut self, bytes: &[u8]) {
        self.0.write(bytes);
    }

    /// The letter in front keeps a model from sending it back as a number.
    pub fn text(&self) -> String {
        format!("d{:08x}", self.0.finish() as u32)
    }

    /// Fails if the caller has a digest, and it is not this one.
    pub fn require(&self, expected: Option<&str>) -> io::Result<()> {
        if expected.is_none_or(|expected| expected.is_empty() || expected == self.text()) {
            return Ok(());
        }
        Err(io::Error::other(
            "what comes before this page has changed since that digest was given, so the pages would not fit \
             together; start again from the first page",
        ))
    }
}
