//! Passes over the lines that cannot match a search, without parsing them. Parsing is what makes a search slow.

use std::time::SystemTime;

use memchr::memmem::Finder;
use toolcell_core::text;

const TIME: &[u8] = br#"{"version":1,"time":""#;

/// Lets through every line that could match, and perhaps some others. The default lets all through.
#[derive(Default)]
pub struct Sieve {
    pub(super) since: Option<SystemTime>,
    /// The bounds, as a record would have them. Such times sort as text.
    times: [Option<String>; 2],
    /// A line has to hold one text out of each of these lists.
    needed: Vec<Vec<Finder<'static>>>,
}

impl Sieve {
    pub fn between(since: Option<SystemTime>, until: Option<SystemTime>) -> Self {
        let written = |time: SystemTime| {
            humantime::format_rfc3339_millis(time.max(SystemTime::UNIX_EPOCH)).to_string()
        };
        Self {
            since,
            times: [since.map(written), until.map(written)],
            needed: Vec::new(),
        }
    }

    /// Lets through only lines that hold one of these pieces of JSON.
    pub fn need_one_of(&mut self, pieces: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        let finders = pieces
            .into_iter()
            .map(|it| Finder::new(it.as_ref()).into_owned());
        self.needed.push(finders.collect());
    }

    /// `text` as a line has it inside a string.
    pub fn written(text: &str) -> String {
        let json = serde_json::Value::from(text).to_string();
        text::escape_in_json(&json[1..json.len() - 1]).into_owned()
    }

    pub(super) fn passes(&self, line: &[u8]) -> bool {
        if let Some(time) = line.strip_prefix(TIME) {
            let compared = |bound: &Option<String>| {
                let bound = bound.as_ref()?.as_bytes();
                Some(time.get(..bound.len())?.cmp(bound))
            };
            let [since, until] = self.times.each_ref().map(compared);
            if since.is_some_and(|it| it.is_lt()) || until.is_some_and(|it| it.is_gt()) {
                return false;
            }
        }
        (self.needed.iter()).all(|one_of| one_of.iter().any(|piece| piece.find(line).is_some()))
    }
}
