//! Reads the ways of logging in that a registry offers in `WWW-Authenticate`.

use http_auth::{ChallengeParser, ChallengeRef};
use reqwest::header::{HeaderMap, WWW_AUTHENTICATE};
use toolcell_core::Error;

/// How many of a registry's login services are tried. Each can cost a request.
const MAX_LOGIN_SERVICES: usize = 3;

pub enum Challenge {
    /// The registry takes a token from a login service.
    Bearer(LoginService),
    /// The registry takes the password itself.
    Basic,
}

pub struct LoginService {
    pub realm: Option<String>,
    pub service: Option<String>,
    /// What the token has to allow, separated by spaces.
    pub scope: Option<String>,
}

/// The challenges to answer, in order. Tokens come first, since a public repository gives one with no password.
pub fn offered(headers: &HeaderMap) -> Result<Vec<Challenge>, Error> {
    let lines: Vec<_> = headers
        .get_all(WWW_AUTHENTICATE)
        .iter()
        .map(|line| String::from_utf8_lossy(line.as_bytes()))
        .collect();
    let parsed: Vec<_> = lines
        .iter()
        .flat_map(|line| ChallengeParser::new(line).flatten())
        .collect();
    let services = parsed
        .iter()
        .filter(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"));
    let mut offered: Vec<_> = services.take(MAX_LOGIN_SERVICES).map(bearer).collect();
    if parsed.is_empty()
        && lines
            .iter()
            .any(|line| line.to_ascii_lowercase().starts_with("bearer"))
    {
        return Err(Error::new(
            "the registry's WWW-Authenticate header is malformed; tell its operator",
        ));
    }
    // Some registries that take a password send no challenge, or a malformed one.
    if offered.is_empty()
        || parsed
            .iter()
            .any(|challenge| challenge.scheme.eq_ignore_ascii_case("basic"))
    {
        offered.push(Challenge::Basic);
    }
    Ok(offered)
}

fn bearer(challenge: &ChallengeRef) -> Challenge {
    let parameter = |wanted: &str| {
        let found = challenge
            .params
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(wanted));
        found
            .map(|(_, value)| value.to_unescaped())
            .filter(|value| !value.trim().is_empty())
    };
    Challenge::Bearer(LoginService {
        realm: parameter("realm"),
        service: parameter("service"),
        scope: parameter("scope"),
    })
}
