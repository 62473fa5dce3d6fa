//! The masker. The input chooses secrets, how a server echoes one, the bytes around that, and the body's chunks.
#![no_main]

use arbitrary::{Result, Unstructured};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine as _};
use serde_json::json;
use toolcell_core::Output;
use toolcell_core::scrub::Scrubber;

/// The documented bound on how many times longer than a secret its echo may be.
const MAX_GROWTH: usize = 20;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    _ = run(Unstructured::new(data));
});

fn run(mut input: Unstructured) -> Result<()> {
    let secret = format!("{}{}", input.arbitrary::<char>()?, text(&mut input)?);
    let other = text(&mut input)?;
    let scrubber = Scrubber::new([&*secret, &*other]).unwrap();
    let echo = echo(&mut input, &secret)?;
    let chunk_bytes = input.int_in_range(1..=64)?;
    let before: &[u8] = input.arbitrary()?;
    let body = [before, echo.as_bytes(), input.take_rest()].concat();

    let masked = scrubber.bytes(&body);
    assert_eq!(masked.len(), body.len());
    assert!(
        body.iter()
            .zip(&masked)
            .all(|(was, is)| was == is || *is == b'*')
    );
    assert!(masked == body || scrubber.finds(&body));
    if echo.len() <= MAX_GROWTH * secret.len() {
        let left = String::from_utf8_lossy(&masked[before.len()..][..echo.len()]);
        assert_eq!(left, "*".repeat(echo.len()), "{secret:?} as {echo:?}");
    }
    // A secret with a star in it can be spelled by masks.
    for value in [&secret, &other]
        .into_iter()
        .filter(|value| !value.is_empty() && !value.contains('*'))
    {
        assert!(
            !masked
                .windows(value.len())
                .any(|part| part == value.as_bytes())
        );
    }

    let mut stream = scrubber.stream();
    let passed: Vec<_> = body
        .chunks(chunk_bytes)
        .flat_map(|chunk| stream.push(chunk))
        .collect();
    assert_eq!([passed, stream.finish()].concat(), masked);

    let mut output = Output::Json(json!([{&secret: [&secret]}]));
    scrubber.output(&mut output);
    let stars = "*".repeat(secret.len());
    assert_eq!(output, Output::Json(json!([{&stars: [&stars]}])));
    Ok(())
}

fn text(input: &mut Unstructured) -> Result<String> {
    let length = input.int_in_range(0..=24)?;
    Ok(String::from_utf8_lossy(input.bytes(length)?).into_owned())
}

/// The secret as a server might send it back: in base64 or another case, and escaped up to twice.
fn echo(input: &mut Unstructured, secret: &str) -> Result<String> {
    let mut echo = match input.int_in_range(0..=3)? {
        0 => secret.to_ascii_uppercase(),
        1 if secret.len() >= 4 => in_base64(input, secret)?,
        _ => secret.to_owned(),
    };
    // The first escaper may escape any character. The second does what real ones do.
    for is_first in [true, false] {
        let Some(escaper) = input.arbitrary::<Option<u8>>()?.map(|which| which % 10) else {
            continue;
        };
        let is_thorough = input.arbitrary()?;
        let mut escaped = String::new();
        for character in echo.chars() {
            let is_wanted = if is_first {
                input.arbitrary()?
            } else {
                is_thorough && !character.is_ascii_alphanumeric()
            };
            escaped += &escape(escaper, character, is_wanted);
        }
        echo = escaped;
    }
    Ok(echo)
}

/// The letters that `secret` alone decides, in the base64 of a longer text.
fn in_base64(input: &mut Unstructured, secret: &str) -> Result<String> {
    let before = &b"me:u:"[..input.int_in_range(0..=5)?];
    let engine = input
        .choose(&[&BASE64_STANDARD, &BASE64_URL_SAFE])
        .copied()?;
    let whole = engine.encode([before, secret.as_bytes(), b"!"].concat());
    let (first_bit, end_bit) = (8 * before.len(), 8 * (before.len() + secret.len()));
    Ok(whole[first_bit.div_ceil(6)..end_bit / 6].to_owned())
}

/// How one of ten escapers writes `character`. Unless it `is_wanted`, only what the format demands is escaped.
fn escape(escaper: u8, character: char, is_wanted: bool) -> String {
    let text = character.to_string();
    let code = u32::from(character);
    let each_byte = |write: fn(u8) -> String| text.bytes().map(write).collect();
    match (escaper, character) {
        (1, ' ') => "+".into(),
        (0 | 1, _)
            if is_wanted || !(character.is_ascii_alphanumeric() || "-._~".contains(character)) =>
        {
            each_byte(|byte| format!("%{byte:02X}"))
        }
        (2 | 3, '&') => "&amp;".into(),
        (2 | 3, '<') => "&lt;".into(),
        (2 | 3, '"') => "&quot;".into(),
        (2, _) if is_wanted || character == '\'' => format!("&#{code};"),
        (3, _) if is_wanted || character == '\'' => format!("&#x{code:x};"),
        (4.., '"' | '\\') => format!("\\{character}"),
        (4.., '\n') => "\\n".into(),
        (4, '/') => "\\/".into(),
        (4 | 5, _) if is_wanted => text
            .encode_utf16()
            .map(|unit| format!("\\u{unit:04x}"))
            .collect(),
        (6, _) if is_wanted => each_byte(|byte| format!("\\x{byte:02x}")),
        (7, _) if is_wanted => each_byte(|byte| format!("\\{byte:03o}")),
        (8, _) if is_wanted => format!("\\u{{{code:x}}}"),
        (9, _) if is_wanted => format!("\\U{code:08X}"),
        _ => text,
    }
}
