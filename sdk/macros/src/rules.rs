//! Catches a mistake in a need's text while its author is looking. The host checks it again.

const METHODS: &str = "GET HEAD POST PUT PATCH DELETE OPTIONS QUERY TRACE COPY LOCK MKCOL MOVE PROPFIND PROPPATCH REPORT UNLOCK";

pub type Checked<T> = Result<T, String>;

fn ensure(holds: bool, problem: &str) -> Checked<()> {
    if holds { Ok(()) } else { Err(problem.into()) }
}

/// The name in `{name}`.
fn argument(text: &str) -> Option<String> {
    let name = text.strip_prefix('{')?.strip_suffix('}')?;
    (!name.contains(['{', '}'])).then(|| name.to_owned())
}

/// Checks a path, and gives the argument that it names, if any.
pub fn path(text: &str) -> Checked<Vec<String>> {
    let bound = text.split_once(" above ").map_or(text, |(_, bound)| bound);
    // A fixed ending may follow the argument, as in `{path}-wal`.
    let bound = bound.split_inclusive('}').next().unwrap_or(bound);
    let ending = text.split_once('}').map_or("", |(_, ending)| ending);
    if let Some(name) = argument(bound).filter(|_| !ending.contains(['{', '}', '/'])) {
        // What follows a dot is a field of the argument.
        return Ok(name.split('.').take(1).map(String::from).collect());
    }
    ensure(
        !text.trim().is_empty(),
        "a path cannot be empty: \".\" is the project",
    )?;
    ensure(
        !text.contains(['{', '}']),
        "`{argument}` has to be the whole path",
    )?;
    ensure(
        !text.contains('*'),
        "a path is not a pattern: a directory covers all below it",
    )?;
    Ok(Vec::new())
}

/// Checks an HTTP rule, and gives the arguments that it names.
pub fn http(rule: &str) -> Checked<Vec<String>> {
    if let Some(name) = argument(rule) {
        return Ok(vec![name]);
    }
    let (methods, url) = rule
        .trim()
        .rsplit_once(char::is_whitespace)
        .unwrap_or(("", rule.trim()));
    for method in methods
        .split([',', ' ', '\t'])
        .filter(|word| !word.is_empty())
    {
        let is_known = METHODS
            .split(' ')
            .any(|known| known.eq_ignore_ascii_case(method));
        ensure(
            is_known,
            &format!("`{method}` is not one of the methods {METHODS}"),
        )?;
    }
    let (_, _, path) = split_url(url)?;
    ensure(
        !path.contains('*'),
        "a rule's path takes no `*`, and already covers all below it",
    )?;
    // A final `{$}` allows nothing below the path, and a final `{name...}` is several segments.
    let path = path.strip_suffix("{$}").unwrap_or(path);
    let mut path = path.trim_end_matches('/').to_owned();
    if let Some(start) = path.strip_suffix("...}") {
        path = format!("{start}}}");
    }
    ensure(!path.contains("...}"), "`{argument...}` has to come last")?;
    let mut pieces = path.split('{');
    let is_paired = pieces.next().is_some_and(|start| !start.contains('}'))
        && pieces.clone().all(|piece| piece.matches('}').count() == 1);
    ensure(is_paired, "each `{` needs one `}`")?;
    // `{name/}` may hold a slash, and `{name,}` is a list.
    let names = pieces.filter_map(|piece| piece.split('}').next());
    Ok(Vec::from_iter(
        names.map(|name| name.trim_end_matches(['/', ',']).to_owned()),
    ))
}

/// Checks a URL, and splits it into its scheme, host and path.
fn split_url(url: &str) -> Checked<(&str, &str, &str)> {
    let (scheme, rest) = url.split_once("://").unwrap_or(("https", url));
    let is_http = ["http", "https"]
        .iter()
        .any(|known| known.eq_ignore_ascii_case(scheme));
    ensure(is_http, "the scheme must be http or https")?;
    ensure(
        !rest.contains(['?', '#']),
        "this URL cannot hold a query or a fragment",
    )?;
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    ensure(
        !authority.contains('@'),
        "this URL cannot hold a user: declare a `secret`",
    )?;
    ensure(
        !authority.contains(['{', '}']),
        "`{argument}` cannot stand for a host: take a `FetchUrl`",
    )?;
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => (host, Some(port)),
        _ => (authority, None),
    };
    ensure(
        port.is_none_or(|port| port.parse::<u16>().is_ok()),
        "the port must be a number up to 65535",
    )?;
    let name = host.strip_prefix("*.").unwrap_or(host);
    let is_name = !name.is_empty()
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || "-._".contains(c));
    let address = host
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'));
    let is_address = address.is_some_and(|address| address.parse::<std::net::Ipv6Addr>().is_ok());
    let problem = "expected one host, in which `*` can only be the whole first label";
    ensure(host == "*" || is_name || is_address, problem)?;
    Ok((scheme, host, path))
}

pub fn origin(text: &str) -> Checked<()> {
    let (scheme, host, path) = split_url(text)?;
    let is_exact = text.contains("://") && path.is_empty() && !host.contains('*');
    ensure(
        is_exact,
        "`send_to` is one origin, such as \"https://api.example.com\"",
    )?;
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    let is_loopback = host == "localhost" || address.is_ok_and(|address| address.is_loopback());
    ensure(
        scheme.eq_ignore_ascii_case("https") || is_loopback,
        "a secret is sent only over https, or to loopback",
    )
}

pub fn format(text: &str) -> Checked<()> {
    ensure(
        text.matches("{}").count() == 1,
        "`format` needs one `{}` for the value, as in \"Bearer {}\"",
    )
}

pub fn name(text: &str) -> Checked<()> {
    let is_name = !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    ensure(
        is_name,
        "expected a name of letters, digits, `-`, `_` and `.`",
    )
}

pub fn tools(text: &str) -> Checked<()> {
    let start = text.strip_suffix('*').unwrap_or(text);
    let is_legal = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    ensure(
        !start.is_empty() && start.chars().all(is_legal),
        "expected a tool's whole name, the start of one and then `*`, or \"*\"",
    )
}

pub fn variable(text: &str) -> Checked<()> {
    let is_name = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    ensure(is_name, "expected one variable's name, or \"*\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_give_their_arguments() {
        assert_eq!(
            http("get, POST https://a.example:8443/{owner}/x/{repo}/").unwrap(),
            ["owner", "repo"]
        );
        assert_eq!(http("{url}").unwrap(), ["url"]);
        assert_eq!(http("a/{id/}/x/{rest...}").unwrap(), ["id", "rest"]);
        assert_eq!(http("a/v{id}.{kinds,}/{$}").unwrap(), ["id", "kinds"]);
        assert_eq!(path("{file}-wal").unwrap(), ["file"]);
        assert!(path("{file}/x").is_err());
        for rule in [
            "GET *",
            "*.example.com",
            "http://[::1]",
            "http://[::1]:80/a",
            "bücher.example",
        ] {
            assert_eq!(http(rule), Ok(vec![]), "{rule}");
        }
    }

    #[test]
    fn malformed_rules_are_refused() {
        for (rule, cause) in [
            ("", "one host"),
            ("ftp://a", "scheme"),
            ("a/*", "takes no `*`"),
            ("a*.b", "one host"),
            ("u@a", "a user"),
            ("a?q", "a query"),
            ("a/#f", "a fragment"),
            ("CONNECT a", "methods"),
            ("a b", "methods"),
            ("a,b", "one host"),
            ("a:x", "port"),
            ("GET {url}", "stand for a host"),
            ("a/x{y", "needs one"),
            ("a/{x}}", "needs one"),
            ("a/{x...}/b", "come last"),
        ] {
            let problem = http(rule).unwrap_err();
            assert!(problem.contains(cause), "{rule}: {problem}");
        }
    }

    #[test]
    fn a_secret_goes_to_one_safe_origin() {
        for text in [
            "https://a.example",
            "https://a.example:8443/",
            "http://127.0.0.1:1",
            "http://[::1]",
        ] {
            assert_eq!(origin(text), Ok(()), "{text}");
        }
        for (text, cause) in [
            ("a.example", "one origin"),
            ("http://a.example", "only over https"),
            ("https://*.example", "one origin"),
            ("https://a.example/v1", "one origin"),
        ] {
            let problem = origin(text).unwrap_err();
            assert!(problem.contains(cause), "{text}: {problem}");
        }
    }
}
