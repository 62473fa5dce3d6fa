//! Encodings, URLs and the order of words.

use std::cell::RefCell;

use encoding_rs::{DecoderResult, Encoding};
use icu_collator::Collator;
use icu_collator::options::{CaseLevel, CollatorOptions, Strength};
use icu_locale_core::Locale;
use rquickjs::{Ctx, Exception, Function, Object, Result};
use url::{Url, quirks};

use crate::binding::{Bytes, Contents, provide, throw};

pub fn provide_to<'js>(host: &Object<'js>) -> Result<()> {
    provide!(host, {
        encode: |ctx: Ctx<'js>, text: String| Bytes::new(ctx, text.into_bytes()),
        decode: |Contents(bytes): Contents| String::from_utf8_lossy(&bytes).into_owned(),
        encodingName: |label: String| Encoding::for_label_no_replacement(label.as_bytes()).map(Encoding::name),
        decoder: decoder,
        parseUrl: parse_url,
        editUrl: edit_url,
        collator: collator,
    });
    Ok(())
}

/// Gives a function that decodes one text, a piece at a time.
fn decoder<'js>(
    ctx: Ctx<'js>,
    name: String,
    is_fatal: bool,
    keeps_mark: bool,
) -> Result<Function<'js>> {
    let encoding = Encoding::for_label(name.as_bytes()).ok_or_else(|| throw(&ctx, &name))?;
    let decoder = RefCell::new(match keeps_mark {
        true => encoding.new_decoder_without_bom_handling(),
        false => encoding.new_decoder_with_bom_removal(),
    });
    Function::new(
        ctx,
        move |ctx: Ctx<'js>, Contents(bytes): Contents, is_last| {
            let mut decoder = decoder.borrow_mut();
            let mut text =
                String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or(0));
            if !is_fatal {
                let _ = decoder.decode_to_string(&bytes, &mut text, is_last);
                return Ok(text);
            }
            match decoder.decode_to_string_without_replacement(&bytes, &mut text, is_last) {
                (DecoderResult::InputEmpty, _) => Ok(text),
                _ => Err(Exception::throw_type(
                    &ctx,
                    &format!("The encoded data was not valid for encoding {name}"),
                )),
            }
        },
    )
}

/// The URL's parts under the names that the `URL` class gives them, or nothing if it is invalid.
fn parse_url(ctx: Ctx<'_>, input: String, base: Option<String>) -> Result<Option<Object<'_>>> {
    let parsed = match base {
        Some(base) => Url::parse(&base).and_then(|base| base.join(&input)),
        None => Url::parse(&input),
    };
    let Ok(url) = parsed else { return Ok(None) };
    let parts = Object::new(ctx)?;
    for (name, part) in [
        ("href", quirks::href(&url)),
        ("origin", &quirks::origin(&url)),
        ("protocol", quirks::protocol(&url)),
        ("username", quirks::username(&url)),
        ("password", quirks::password(&url)),
        ("host", quirks::host(&url)),
        ("hostname", quirks::hostname(&url)),
        ("port", quirks::port(&url)),
        ("pathname", quirks::pathname(&url)),
        ("search", quirks::search(&url)),
        ("hash", quirks::hash(&url)),
    ] {
        parts.set(name, part)?;
    }
    Ok(Some(parts))
}

/// Sets one part of a URL. As the standard says, a value that does not fit changes nothing.
fn edit_url(href: String, part: String, value: String) -> Option<String> {
    let mut url = Url::parse(&href).ok()?;
    match part.as_str() {
        "protocol" => _ = quirks::set_protocol(&mut url, &value),
        "username" => _ = quirks::set_username(&mut url, &value),
        "password" => _ = quirks::set_password(&mut url, &value),
        "host" => _ = quirks::set_host(&mut url, &value),
        "hostname" => _ = quirks::set_hostname(&mut url, &value),
        "port" => _ = quirks::set_port(&mut url, &value),
        "pathname" => quirks::set_pathname(&mut url, &value),
        "search" => quirks::set_search(&mut url, &value),
        "hash" => quirks::set_hash(&mut url, &value),
        _ => return Some(value),
    }
    Some(url.into())
}

/// Gives a function that compares two texts as `Intl.Collator` does.
fn collator(ctx: Ctx<'_>, locale: String, sensitivity: String) -> Result<Function<'_>> {
    let locale: Locale = locale.parse().map_err(|error| throw(&ctx, error))?;
    let mut options = CollatorOptions::default();
    options.strength = Some(match sensitivity.as_str() {
        "base" | "case" => Strength::Primary,
        "accent" => Strength::Secondary,
        _ => Strength::Tertiary,
    });
    options.case_level = (sensitivity == "case").then_some(CaseLevel::On);
    let collator = Collator::try_new(locale.into(), options).map_err(|error| throw(&ctx, error))?;
    Function::new(ctx, move |one: String, other: String| {
        collator.compare(&one, &other) as i32
    })
}
