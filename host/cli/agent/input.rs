//! Prompts, from the command line and from stdin.

use std::io::{self, BufRead, Read};

use toolcell::Error;
use toolcell_core::text;

const MAX_PROMPT_BYTES: u64 = 8 << 20;

/// The word itself or, for `-`, all of stdin.
pub fn prompt(word: String) -> Result<String, Error> {
    let prompt = if word == "-" {
        read(Read::read_to_end)?.unwrap_or_default()
    } else {
        word
    };
    if prompt.trim().is_empty() {
        return Err(Error::new("the prompt is blank: say what you want done"));
    }
    Ok(prompt)
}

/// The next line of stdin, or none at its end.
pub fn line() -> Result<Option<String>, Error> {
    read(|stdin, bytes| stdin.read_until(b'\n', bytes))
}

type Bounded = io::Take<io::StdinLock<'static>>;

fn read(
    fill: impl FnOnce(&mut Bounded, &mut Vec<u8>) -> io::Result<usize>,
) -> Result<Option<String>, Error> {
    let mut bytes = Vec::new();
    let length = fill(
        &mut io::stdin().lock().take(MAX_PROMPT_BYTES + 1),
        &mut bytes,
    )
    .map_err(|error| Error::new(format!("cannot read the prompt from stdin: {error}")))?;
    if length as u64 > MAX_PROMPT_BYTES {
        return Err(Error::new(format!(
            "the prompt is larger than the limit of {} MiB: let a tool read the file instead",
            MAX_PROMPT_BYTES >> 20
        )));
    }
    let text = String::from_utf8(bytes)
        .map_err(|_| Error::new("the prompt on stdin is not UTF-8: save it in that encoding"))?;
    Ok((length > 0).then(|| text::without_bom(&text).trim_end().replace("\r\n", "\n")))
}
