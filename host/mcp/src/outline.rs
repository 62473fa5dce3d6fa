//! Finding the id of a request that is too large, too deep or too broken to parse.
//!
//! Without its id in the error, a client waits for the reply until it times out. Some clients
//! write the id last, so the whole line has to be scanned.

use std::fmt;

use rmcp::model::RequestId;
use serde::Deserializer as _;
use serde::de::{IgnoredAny, MapAccess, Visitor};

const MAX_KEPT_BYTES: usize = 4 << 10;

/// The top level of a JSON text, with the arrays and objects in it emptied.
#[derive(Default)]
pub(crate) struct Outline {
    kept: Vec<u8>,
    depth: usize,
    deepest: usize,
    in_string: bool,
    escaped: bool,
}

impl Outline {
    pub(crate) fn of(text: &[u8]) -> Self {
        let mut outline = Self::default();
        outline.feed(text);
        outline
    }

    pub(crate) fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            let depth_before = self.depth;
            match byte {
                _ if self.escaped => self.escaped = false,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => self.escaped = byte == b'\\',
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            self.deepest = self.deepest.max(self.depth);
            if depth_before.min(self.depth) <= 1 && self.kept.len() < MAX_KEPT_BYTES {
                self.kept.push(byte);
            }
        }
    }

    pub(crate) fn deepest(&self) -> usize {
        self.deepest
    }

    pub(crate) fn request_id(&self) -> Option<RequestId> {
        let mut id = None;
        // An id that comes before the damage still counts.
        let _ = serde_json::Deserializer::from_slice(&self.kept).deserialize_map(FindId(&mut id));
        id
    }
}

struct FindId<'a>(&'a mut Option<RequestId>);

impl<'de> Visitor<'de> for FindId<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut id = None;
        loop {
            let key = map.next_key::<String>()?;
            // The id counts only once the next key or the closing brace is read, since until then a
            // number may have been cut short.
            self.0.clone_from(&id);
            match key.as_deref() {
                Some("id") => id = Some(map.next_value()?),
                // This line is a response, so its id is that of one of our requests. In an error,
                // the client would take it for one of its own.
                Some("result" | "error") => {
                    *self.0 = None;
                    return Ok(());
                }
                Some(_) => _ = map.next_value::<IgnoredAny>()?,
                None => return Ok(()),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_top_level_request_id_is_found() {
        for (line, expected) in [
            (r#"{"params":{"id":1,"text":"}\"]\\"},"id":7}"#, Some(7)),
            (r#"{"id":7,"params":{"a":"#, Some(7)),
            (r#"{"params":{"id":1}}"#, None),
            (r#"{"method":"ping","id":7"#, None),
            (r#"{"id":7,"result":{"#, None),
            (r#"[{"id":7}]"#, None),
        ] {
            let mut outline = Outline::default();
            line.as_bytes()
                .chunks(1)
                .for_each(|byte| outline.feed(byte));
            assert_eq!(
                outline.request_id(),
                expected.map(RequestId::Number),
                "{line}"
            );
        }
    }
}
