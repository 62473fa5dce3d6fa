//! Names that a model gives by mistake: those that nobody means as a local path, and those that only look like a file's.

use std::path::Path;

use url::Url;

use crate::protected::fold;

/// Says what `typed` is, if it is not a local path. A leading `./` makes any name a local one.
pub(crate) fn foreign_kind(typed: &str) -> Option<&'static str> {
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|first: char| first.is_ascii_alphabetic())
            && (scheme.chars()).all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    match typed.split_once(':') {
        _ if typed.starts_with("./") => None,
        Some((drive, rest))
            if drive.len() == 1 && is_scheme(drive) && rest.starts_with(['/', '\\']) =>
        {
            Some("a Windows path")
        }
        Some(("file", rest)) if rest.starts_with('/') => Some("a URL"),
        Some((scheme, rest)) if is_scheme(scheme) && rest.starts_with("//") => Some("a URL"),
        _ if typed.contains('\\') => Some("written with a backslash, where folders need `/`"),
        _ if ["$HOME/", "$PWD/", "${"]
            .iter()
            .any(|it| typed.starts_with(it)) =>
        {
            Some("written with a variable, which no shell expands here")
        }
        _ => None,
    }
}

/// The path that a `file:` URL of this machine stands for.
pub(crate) fn of_file_url(typed: &str) -> Option<String> {
    let url = Url::parse(typed).ok()?;
    let is_plain = url.scheme() == "file" && url.query().is_none() && url.fragment().is_none();
    let path = url.to_file_path().ok().filter(|_| is_plain)?;
    path.into_os_string().into_string().ok()
}

/// A name as the eye takes it in, without regard to case or to the kinds of space, accent, quote and dash.
pub fn appearance(name: &Path) -> String {
    let plain = |character| match character {
        '\u{2018}' | '\u{2019}' => '\'',
        '\u{201c}' | '\u{201d}' => '"',
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        other => other,
    };
    fold(name).trim().chars().map(plain).collect()
}
