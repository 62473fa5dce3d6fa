//! Finds addresses and links in text. Where it is in doubt, a word is a link and a URL is not plain, so a person is asked.

use toolcell_core::Fact;
use url::Url;

use crate::http_rule::url_or_host;

/// Browsers take each of these for the dot in a host's name.
const DOTS: [char; 4] = ['.', '。', '．', '｡'];

/// The words of `text`, without the punctuation around them. What can be the end of a URL or an address stays.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_punctuation = |c: char| !c.is_alphanumeric() && !"/_-=#&%+~@".contains(c);
    (text.split_whitespace()).map(move |word| link_target(word).trim_matches(is_punctuation))
}

/// Where `word` leads, if it ends a Markdown link whose text is no link itself. Otherwise all of it.
fn link_target(word: &str) -> &str {
    match word.split_once("](") {
        Some((text, target)) if !text.contains(':') && !looks_like_host(text) => target,
        _ => word,
    }
}

/// Whether a mail or chat program might make a link of `word`, though it has no scheme.
pub fn looks_like_host(word: &str) -> bool {
    let starts_with_two_letters =
        |part: &str| part.chars().take(2).filter(|c| c.is_alphabetic()).count() == 2;
    let has_four_numbers = |run: &str| run.split(DOTS).filter(|it| !it.is_empty()).count() >= 4;
    word.split(DOTS).skip(1).any(starts_with_two_letters)
        || (word.split(|c: char| !c.is_numeric() && !DOTS.contains(&c))).any(has_four_numbers)
}

/// The spelling in which values are compared: ASCII case counts only in a URL's path.
pub fn folded(value: &str) -> String {
    let (front, path) = value.split_at(value.find('/').unwrap_or(value.len()));
    front.to_ascii_lowercase() + path
}

/// The domain of `value`, if that is one mail address and nothing more.
pub fn mail_domain(value: &str) -> Option<&str> {
    let (name, domain) = value.split_once('@')?;
    (is_made_of(name, "._+-") && is_made_of(domain, ".-")).then_some(domain)
}

/// Whether `text` is not empty, and has only ASCII letters, digits and `others`.
pub fn is_made_of(text: &str, others: &str) -> bool {
    !text.is_empty() && (text.chars()).all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

/// `value` as a URL, if every program would read it as the same one.
pub fn plain_url(value: &str) -> Option<Url> {
    let lower = value.to_ascii_lowercase();
    let mut schemes = ["https://", "http://"].into_iter();
    let after_scheme = schemes.find_map(|scheme| lower.strip_prefix(scheme));
    let bare = after_scheme.unwrap_or(&lower);
    let (host, rest) = bare.split_at(bare.find(['/', '?', '#']).unwrap_or(bare.len()));
    let is_plain = is_made_of(host, ".-:[]")
        && (rest.is_empty() || is_made_of(rest, "_./~%+:=&?#-"))
        && !["..", "%2e", "%2f", "%5c"]
            .iter()
            .any(|it| bare.contains(it))
        && (after_scheme.is_some() || !bare.contains("://"));
    is_plain.then(|| url_or_host(value).ok()).flatten()
}

/// What the person vouches for by writing `prompt`.
pub fn vouched_by_prompt(prompt: &str) -> Vec<Fact> {
    let mut facts = Vec::new();
    for word in words(prompt) {
        let has_six_digits = || {
            word.split(|c: char| !c.is_ascii_digit())
                .any(|run| run.len() >= 6)
        };
        let is_number = is_made_of(word.strip_prefix('+').unwrap_or(word), "") && has_six_digits();
        if is_number || mail_domain(word).is_some() {
            facts.push(Fact::Named(folded(word)));
        } else if (word.contains("://") || looks_like_host(word))
            && let Ok(mut url) = url_or_host(word)
        {
            facts.push(Fact::Linked(url.to_string()));
            // A request has no fragment.
            url.set_fragment(None);
            facts.push(Fact::Linked(url.into()));
        }
    }
    facts
}
