//! A call's arguments, from the forms that `tool:call` takes.

use std::fs::File;
use std::io::{self, Read};

use serde_json::{Map, Value};
use toolcell::Error;
use toolcell_core::json::{self, MAX_ARGUMENT_BYTES, MAX_DEPTH};
use toolcell_core::text;

const FORMS: &str = "give one JSON object, @FILE, - for stdin, or key=value pairs";

pub fn parse(words: &[String]) -> Result<Value, Error> {
    let arguments = match words {
        [word] if word == "-" => {
            from_reader(Ok(io::stdin())).map_err(|error| error.context("stdin"))?
        }
        [word] if word.starts_with('@') => {
            from_reader(File::open(&word[1..])).map_err(|error| error.context(&word[1..]))?
        }
        [word] if word.trim_start().starts_with(['{', '[']) => from_json(word.as_bytes())?,
        pairs => from_pairs(pairs)?,
    };
    json::check_argument_bounds(&arguments).map_err(|error| Error::new(error.message))?;
    Ok(arguments)
}

fn from_reader(reader: io::Result<impl Read>) -> Result<Value, Error> {
    let mut bytes = Vec::new();
    reader
        .and_then(|reader| {
            reader
                .take(MAX_ARGUMENT_BYTES as u64 + 1)
                .read_to_end(&mut bytes)
        })
        .map_err(|error| Error::new(format!("cannot read the arguments: {error}")))?;
    if bytes.len() > MAX_ARGUMENT_BYTES {
        let limit = MAX_ARGUMENT_BYTES >> 20;
        return Err(Error::new(format!(
            "the arguments are larger than the limit of {limit} MiB"
        )));
    }
    from_json(text::without_bom(&bytes))
}

fn from_json(bytes: &[u8]) -> Result<Value, Error> {
    json::check_values(bytes, json::MAX_VALUES).map_err(|error| {
        Error::new(format!(
            "the arguments hold {error}\ngive fewer, nested no deeper than {MAX_DEPTH} levels"
        ))
    })?;
    let (problem, advice) = match toolcell_schema::strict::parse(bytes) {
        Ok(object @ Value::Object(_)) => return Ok(object),
        Ok(_) => ("the arguments are not a JSON object".to_owned(), None),
        Err(error) if error.is_data() => (
            format!("in the arguments, {error}"),
            Some("give each key once; for several values, use a list"),
        ),
        Err(error) => {
            let line = bytes
                .split(|byte| *byte == b'\n')
                .nth(error.line().saturating_sub(1));
            let advice = line.and_then(|line| text::syntax_advice(&String::from_utf8_lossy(line)));
            (
                format!("the arguments are not usable JSON: {error}"),
                advice,
            )
        }
    };
    let usual =
        format!("give one JSON object in UTF-8 that nests no deeper than {MAX_DEPTH} levels");
    Err(Error::new(format!(
        "{problem}\n{}",
        advice.unwrap_or(&usual)
    )))
}

/// Reads `key=value` pairs. Values stay strings: validation converts them where the tool's schema
/// wants another type.
fn from_pairs(pairs: &[String]) -> Result<Value, Error> {
    let mut arguments = Map::new();
    for pair in pairs {
        let is_key = |key: &str| !key.is_empty() && !key.starts_with(['{', '[', '@']);
        let Some((key, value)) = pair.split_once('=').filter(|(key, _)| is_key(key)) else {
            return Err(Error::new(format!(
                "`{}` is not key=value: {FORMS}",
                text::shorten(pair, 80)
            )));
        };
        if arguments.insert(key.to_owned(), value.into()).is_some() {
            return Err(Error::new(format!(
                "`{key}` is given twice: for a list, write {key}='[\"a\", \"b\"]'"
            )));
        }
    }
    Ok(arguments.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parsed(words: &[&str]) -> Result<Value, Error> {
        parse(
            &words
                .iter()
                .map(|word| word.to_string())
                .collect::<Vec<_>>(),
        )
    }

    #[test]
    fn each_form_gives_an_object() {
        assert_eq!(parsed(&[]), Ok(json!({})));
        assert_eq!(
            parsed(&["a=1", "b=x=y", "c="]),
            Ok(json!({"a": "1", "b": "x=y", "c": ""}))
        );
        assert_eq!(parsed(&[r#" {"a": "x=y"}"#]), Ok(json!({"a": "x=y"})));
        assert_eq!(
            from_reader(Ok("\u{feff}{\r\n\"a\": 1}\r\n".as_bytes())),
            Ok(json!({"a": 1}))
        );
    }

    #[test]
    fn unusable_words_are_refused() {
        for (words, cause) in [
            (&["a"][..], "is not key=value"),
            (&["=1"], "is not key=value"),
            (&["a=1", "a=2"], "is given twice"),
            (&["[1]"], "not a JSON object"),
            (&["{"], "not usable JSON"),
            (&[r#"{"a":"="}"#, "b=1"], "is not key=value"),
        ] {
            let error = parsed(words).unwrap_err().to_string();
            assert!(error.contains(cause), "{words:?}: {error}");
        }
    }

    #[test]
    fn a_badly_saved_file_is_told_its_cause() {
        for (bytes, advice) in [
            (&b"\xff\xfe{\0}\0"[..], "again as UTF-8"),
            (b"{\0}\0", "again as UTF-8"),
            (b"{\n\"a\": \"caf\xe9\"}", "again as UTF-8"),
            ("{\u{201c}a\u{201d}: 1}".as_bytes(), "curly quote"),
            (br#"{"a": "docs\sub"}"#, "with `/`"),
            (b"```json\n{}\n```", "Markdown fence"),
        ] {
            assert!(
                from_json(bytes).unwrap_err().to_string().contains(advice),
                "{bytes:?}"
            );
        }
    }

    #[test]
    fn the_limits_are_exact() {
        let nested = |depth: usize| {
            format!(
                "{{\"a\":{}{}}}",
                "[".repeat(depth - 1),
                "]".repeat(depth - 1)
            )
        };
        assert!(parsed(&[&nested(MAX_DEPTH)]).is_ok());
        for depth in [MAX_DEPTH + 1, 100_000] {
            assert!(
                parsed(&[&nested(depth)])
                    .unwrap_err()
                    .to_string()
                    .contains("64 levels")
            );
        }
        let padded = |bytes: usize| Ok(b"{}".chain(io::repeat(b' ')).take(bytes as u64));
        assert!(from_reader(padded(MAX_ARGUMENT_BYTES)).is_ok());
        assert!(
            from_reader(padded(usize::MAX))
                .unwrap_err()
                .to_string()
                .contains("8 MiB")
        );
    }
}
