//! Removes the request headers with which a guest could make a server act on something that was not checked.

use http::{HeaderMap, HeaderName};

/// A name that is made only of these words, with at least one of [`SUBJECTS`], restates the request line or host.
const QUALIFIERS: &str =
    "x http https envoy ms original orig real rewrite rewritten override proxy request info";
const SUBJECTS: &str =
    "method verb host server authority port url uri destinationurl path prefix script scheme proto";
/// Names that fit no pattern. CGI takes `Proxy` for its `HTTP_PROXY` variable.
const OTHERS: [&str; 5] = [
    "proxy",
    "script-name",
    "x-script-name",
    "content-length",
    "transfer-encoding",
];

/// A header's name as the most lenient server reads it. CGI and PHP take any punctuation for a
/// hyphen.
fn plain(name: &HeaderName) -> String {
    name.as_str()
        .replace(|letter: char| !letter.is_ascii_alphanumeric(), "-")
}

fn overrides(name: &HeaderName) -> bool {
    let name = plain(name);
    let words = || name.split('-').filter(|word| !word.is_empty());
    let is_in = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
    let restates = words().all(|word| is_in(QUALIFIERS, word) || is_in(SUBJECTS, word))
        && words().any(|word| is_in(SUBJECTS, word));
    restates || words().any(|word| word == "forwarded") || OTHERS.contains(&&*name)
}

fn remove_if(headers: &mut HeaderMap, is_unwanted: impl Fn(&HeaderName) -> bool) {
    let unwanted: Vec<_> = headers
        .keys()
        .filter(|name| is_unwanted(name))
        .cloned()
        .collect();
    for name in unwanted {
        headers.remove(name);
    }
}

/// Removes what some servers take in place of the request's method, path, host or length.
pub fn remove_overrides(headers: &mut HeaderMap) {
    remove_if(headers, overrides);
}

/// Removes other spellings of a secret's header, which a server might take in place of the secret.
pub fn remove_rivals_of_secrets(headers: &mut HeaderMap) {
    let secrets: Vec<_> = headers
        .iter()
        .filter(|(_, value)| value.is_sensitive())
        .map(|(name, _)| name.clone())
        .collect();
    remove_if(headers, |name| {
        !secrets.contains(name) && secrets.iter().any(|secret| plain(secret) == plain(name))
    });
}
