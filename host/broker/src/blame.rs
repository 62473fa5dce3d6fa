//! Decides whether a tool that was denied something failed because of it.
//!
//! Many tools try a file that they can do without, and only the tool knows why it gave up in the
//! end. So its message decides. Where that is unclear the failure stays the tool's own, and the
//! denial is listed beside it.

use toolcell_core::{Capability, Denial};

/// How libraries and language runtimes word a refusal.
const REFUSED: [&str; 6] = [
    "denied",
    "permission",
    "not permitted",
    "not allowed",
    "prohibited",
    "eacces",
];
/// A path outside the project can be refused by answering that it is not there.
const FILE_FAILED: [&str; 6] = [
    "access",
    "no such file",
    "no-entry",
    "not found",
    "notfound",
    "does not exist",
];
/// HTTP libraries and resolvers often pass on only that the request failed.
const NETWORK_FAILED: [&str; 7] = [
    "request", "fetch", "network", "connect", "socket", "lookup", "resolve",
];

/// Whether the tool's failure `message` is about a denial.
///
/// `stopped_at` is the last denial, if the tool was allowed nothing after it. Only then is a
/// message that names the same file, or that kind of operation, taken to be about it.
pub fn reports_denial(message: &str, stopped_at: Option<&Denial>) -> bool {
    let message = message.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    if says(&REFUSED) {
        return true;
    }
    let Some(denial) = stopped_at else {
        return false;
    };
    match denial.capability {
        Capability::Read | Capability::Write => {
            says(&FILE_FAILED) || names_file(&message, &denial.resource)
        }
        Capability::Http | Capability::Socket | Capability::Secret => says(&NETWORK_FAILED),
        Capability::State => says(&["state"]),
        _ => false,
    }
}

fn names_file(message: &str, path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
    let mut words = message.split(|c: char| c.is_whitespace() || "/:,;'\"`()".contains(c));
    !name.is_empty() && words.any(|word| word.trim_end_matches('.') == name)
}
