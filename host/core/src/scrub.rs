//! Takes secrets out of what leaves the host. It is a best effort: a server can always transform a value.

mod escapes;
mod finder;

use std::sync::Arc;

use serde_json::Value;

use self::finder::Finder;
use crate::{AuditRecord, CallEvent, Change, Content, Denial, Error, Outcome, Output};

/// Replaces each byte of a secret, so that a length such as `Content-Length` stays true.
const MASK: u8 = b'*';

/// Finds the configured values, in each form in which a server is likely to echo one.
#[derive(Clone, Debug, Default)]
pub struct Scrubber(Option<Arc<Finder>>);

impl Scrubber {
    pub fn new<'a>(values: impl IntoIterator<Item = &'a str>) -> Result<Self, Error> {
        let values: Vec<_> = values
            .into_iter()
            .filter(|value| !value.is_empty())
            .collect();
        if values.is_empty() {
            return Ok(Self(None));
        }
        let finder =
            Finder::new(&values).map_err(|error| Error::new(format!("the secrets: {error}")))?;
        Ok(Self(Some(Arc::new(finder))))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn finds(&self, bytes: &[u8]) -> bool {
        self.0
            .as_ref()
            .is_some_and(|finder| finder.matches(bytes, bytes.len()).next().is_some())
    }

    /// Masks in `masked` each secret that starts before `starts_before` in `raw`, which has the same length.
    fn mask(&self, raw: &[u8], starts_before: usize, masked: &mut [u8]) {
        for found in self
            .0
            .iter()
            .flat_map(|finder| finder.matches(raw, starts_before))
        {
            masked[found].fill(MASK);
        }
    }

    pub fn bytes(&self, raw: &[u8]) -> Vec<u8> {
        let mut masked = raw.to_vec();
        self.mask(raw, raw.len(), &mut masked);
        masked
    }

    fn text(&self, text: &mut String) {
        if self.finds(text.as_bytes()) {
            *text = String::from_utf8_lossy(&self.bytes(text.as_bytes())).into_owned();
        }
    }

    fn json(&self, value: &mut Value) {
        match value {
            _ if self.is_empty() => {}
            Value::String(text) => self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Value::Object(map) => {
                let members = std::mem::take(map).into_iter().map(|(mut key, mut value)| {
                    self.text(&mut key);
                    self.json(&mut value);
                    (key, value)
                });
                *map = members.collect();
            }
            _ => {}
        }
    }

    pub fn outcome(&self, outcome: &mut Outcome) {
        match &mut outcome.result {
            Ok(output) => self.output(output),
            Err(error) => error
                .hint
                .iter_mut()
                .chain([&mut error.message])
                .for_each(|text| self.text(text)),
        }
        self.changes(&mut outcome.changes);
        (outcome.irreversible.iter_mut()).for_each(|effect| self.text(effect));
        outcome
            .denials
            .iter_mut()
            .for_each(|denial| self.denial(denial));
    }

    pub fn changes(&self, changes: &mut [Change]) {
        for Change {
            path, from, diff, ..
        } in changes
        {
            from.iter_mut()
                .chain(diff)
                .chain([path])
                .for_each(|text| self.text(text));
        }
    }

    pub fn record(&self, record: &mut AuditRecord) {
        if self.is_empty() {
            return;
        }
        record.paths_mut().for_each(|path| self.text(path));
        (record
            .requests
            .iter_mut()
            .chain([&mut record.tool])
            .chain(&mut record.exposed))
        .for_each(|text| self.text(text));
        record
            .arguments
            .iter_mut()
            .for_each(|arguments| self.json(arguments));
        record
            .denials
            .iter_mut()
            .for_each(|denial| self.denial(denial));
    }

    pub fn output(&self, output: &mut Output) {
        match output {
            Output::Json(value) => self.json(value),
            Output::Content(parts) => parts.iter_mut().for_each(|part| self.part(part)),
        }
    }

    /// Only text is masked. Masks would corrupt anything else, so such a part is removed.
    fn part(&self, part: &mut Content) {
        let holds = |field: &String| self.finds(field.as_bytes());
        let removed = match part {
            Content::Text { text } => return self.text(text),
            Content::Image { data, mime_type } if holds(data) || holds(mime_type) => "an image",
            Content::Audio { data, mime_type } if holds(data) || holds(mime_type) => "audio",
            Content::Image { .. } | Content::Audio { .. } => return,
            Content::Resource { resource } => {
                if !resource
                    .blob
                    .iter()
                    .chain(&resource.mime_type)
                    .chain([&resource.uri])
                    .any(holds)
                {
                    return resource.text.iter_mut().for_each(|text| self.text(text));
                }
                "a resource"
            }
        };
        *part = Content::Text {
            text: format!("[{removed} that held a secret was removed]"),
        };
    }

    pub fn event(&self, event: &mut CallEvent) {
        match event {
            CallEvent::Printed(text) | CallEvent::Log { message: text, .. } => self.text(text),
            CallEvent::Progress { message, .. } => {
                message.iter_mut().for_each(|text| self.text(text))
            }
        }
    }

    fn denial(&self, denial: &mut Denial) {
        self.text(&mut denial.resource);
        denial.fix.take_if(|fix| self.finds(fix.as_bytes()));
    }

    pub fn stream(&self) -> ScrubbedStream {
        ScrubbedStream {
            scrubber: self.clone(),
            raw: Vec::new(),
            masked: Vec::new(),
        }
    }
}

/// Scrubs a body, however it is cut into chunks.
pub struct ScrubbedStream {
    scrubber: Scrubber,
    raw: Vec<u8>,
    masked: Vec<u8>,
}

impl ScrubbedStream {
    /// The bytes that are safe to pass on. How many are held back never depends on what they are: otherwise
    /// a guest and a server could learn a secret letter by letter from the delay.
    pub fn push(&mut self, chunk: &[u8]) -> Vec<u8> {
        self.raw.extend_from_slice(chunk);
        self.masked.extend_from_slice(chunk);
        let held = self
            .scrubber
            .0
            .as_ref()
            .map_or(0, |finder| finder.longest_match - 1);
        let ready = self.raw.len().saturating_sub(held);
        self.scrubber.mask(&self.raw, ready, &mut self.masked);
        self.raw.drain(..ready);
        self.masked.drain(..ready).collect()
    }

    /// As [`Self::push`], but nothing before the end of a line is held back. No secret holds a line break.
    pub fn push_lines(&mut self, chunk: &[u8]) -> Vec<u8> {
        let Some(last) = chunk.iter().rposition(|byte| *byte == b'\n') else {
            return self.push(chunk);
        };
        let (lines, rest) = chunk.split_at(last + 1);
        let mut ended = std::mem::replace(self, self.scrubber.stream());
        [ended.push(lines), ended.finish(), self.push(rest)].concat()
    }

    /// The bytes that were still held back when the body ended.
    pub fn finish(mut self) -> Vec<u8> {
        self.scrubber
            .mask(&self.raw, self.raw.len(), &mut self.masked);
        self.masked
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine as _};
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn a_value_in_an_html_page_is_found() {
        let scrubber = Scrubber::new(["a&b<'c"]).unwrap();
        assert!(scrubber.finds(b"a&amp;b&lt;&#x27;c") && scrubber.finds(b"a&amp;b&lt;'c"));
        assert!(!scrubber.finds(b"a&amp;b&lt;c"));
    }

    #[test]
    fn each_common_encoding_is_masked_and_nothing_else() {
        let value = "k/é \"+?>~s3cret";
        let scrubber = Scrubber::new([value, ""]).unwrap();
        let mut echoes = vec![
            value.to_owned(),
            r#"k\/é \"+?>~s3cret"#.to_owned(),
            r#"k/\u00E9 \"+?>~s3cret"#.to_owned(),
            "k%2f%c3%a9%20%22%2b%3f%3e~s3cret".to_owned(),
            "k%2F%C3%A9+%22%2B%3F%3E%7Es3cret".to_owned(),
        ];
        for before in ["", "u", "u:", "me:"] {
            echoes.extend(
                [BASE64_STANDARD, BASE64_URL_SAFE]
                    .map(|base64| base64.encode(format!("{before}{value}!"))),
            );
        }
        for echo in echoes {
            let masked = scrubber.bytes(echo.as_bytes());
            assert!(
                masked.iter().filter(|byte| **byte == MASK).count() >= value.len(),
                "{echo}"
            );
        }
        assert_eq!(
            scrubber.bytes(b"sk-live-0123456789 s3cret"),
            b"sk-live-0123456789 s3cret"
        );
    }

    #[test]
    fn a_text_with_very_many_readings_is_searched_to_its_end() {
        let scrubber = Scrubber::new([&*format!("{}!", "\\".repeat(40))]).unwrap();
        assert!(!scrubber.finds(&[b'\\'; 200]));
        assert!(scrubber.finds(format!("{}!", "\\".repeat(200)).as_bytes()));
    }

    /// One of the ways in which a character can be written.
    fn spelled(character: char, way: usize) -> String {
        let code = u32::from(character);
        let text = character.to_string();
        match way {
            0 => text
                .encode_utf16()
                .map(|unit| format!("\\u{unit:04x}"))
                .collect(),
            1 => text.bytes().map(|byte| format!("%{byte:02X}")).collect(),
            2 => text.bytes().map(|byte| format!("\\x{byte:02x}")).collect(),
            3 => text.bytes().map(|byte| format!("\\{byte:03o}")).collect(),
            4 => format!("&#{code:03};"),
            5 => format!("&#x{code:X};"),
            6 => format!("\\u{{{code:x}}}"),
            7 => format!("\\U{code:08x}"),
            8 => format!("\\u0026#{code};"),
            _ => text,
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..Config::default() })]

        #[test]
        fn any_mix_of_escapes_is_masked_whole_or_in_chunks(
            characters in prop::collection::vec((prop::sample::select(&['a', '4', '%', '&', '\\', '"', ';', ' ', 'é', '😀'][..]), 0..12_usize), 4..20),
            before in "[\\\\%&x]{0,3}",
            chunk_bytes in 1..50_usize,
        ) {
            let secret: String = characters.iter().map(|(character, _)| character).collect();
            let echo: String = characters.iter().map(|(character, way)| spelled(*character, *way)).collect();
            let scrubber = Scrubber::new([&*secret]).unwrap();
            let after = "-".repeat(2000);
            let body = format!("{before}{echo}{after}").into_bytes();
            let whole = scrubber.bytes(&body);
            prop_assert!(whole.ends_with(["*".repeat(echo.len()), after].concat().as_bytes()));
            let mut stream = scrubber.stream();
            let passed: Vec<_> = body.chunks(chunk_bytes).flat_map(|chunk| stream.push(chunk)).collect();
            prop_assert_eq!([passed, stream.finish()].concat(), whole);
        }

        #[test]
        fn every_chunk_split_gives_the_same_masked_body(secret in "[ab/]{3,8}", around in prop::collection::vec("[abc]{0,9}", 3)) {
            let scrubber = Scrubber::new([&*secret]).unwrap();
            let body = around.join(&secret).into_bytes();
            let whole = scrubber.bytes(&body);
            prop_assert!(!String::from_utf8_lossy(&whole).contains(&secret));
            for first in 0..=body.len() {
                for second in first..=body.len() {
                    let mut stream = scrubber.stream();
                    let chunks = [&body[..first], &body[first..second], &body[second..]].map(|chunk| stream.push(chunk));
                    prop_assert_eq!(&[chunks.concat(), stream.finish()].concat(), &whole);
                }
            }
        }
    }
}
