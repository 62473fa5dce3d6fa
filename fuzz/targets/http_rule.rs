//! HTTP rules. The input's first three lines are rules, and each further line is `METHOD URL`.
#![no_main]

use toolcell_policy::HttpRule;
use url::Url;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.split('\n');
    let rules = lines.by_ref().take(3).filter_map(|line| line.parse().ok());
    let rules: Vec<HttpRule> = rules.collect();
    let requests = requests(&rules, lines);
    for a in &rules {
        // Approvals and the lock keep a rule as its text.
        assert_eq!(a.to_string().parse().ok().as_ref(), Some(a), "{a}");
        assert!(a.covers(a), "{a} does not cover itself");
        for (method, url) in &requests {
            if a.matches(method, url) {
                check_match(a, method, url);
            }
        }
        for b in &rules {
            check_pair(a, b, &requests);
            for c in &rules {
                let is_chain = a.covers(b) && b.covers(c);
                assert!(!is_chain || a.covers(c), "{a} > {b} > {c}");
            }
        }
    }
});

/// The input's requests. One that is only a path is tried below each rule, since few whole URLs would match any.
fn requests<'a>(rules: &[HttpRule], lines: impl Iterator<Item = &'a str>) -> Vec<(&'a str, Url)> {
    let mut requests = Vec::new();
    for (method, target) in lines.take(4).filter_map(|line| line.split_once(' ')) {
        let below = rules.iter().filter(|_| target.starts_with('/'));
        let below = below.map(|rule| format!("{}{target}", location(rule).replace('*', "x")));
        let urls = below.chain([target.to_owned()]);
        requests.extend(urls.filter_map(|url| Some((method, url.parse().ok()?))));
    }
    requests
}

/// The rule's text, without its methods.
fn location(rule: &HttpRule) -> String {
    rule.to_string().rsplit(' ').next().unwrap().to_owned()
}

fn check_pair(a: &HttpRule, b: &HttpRule, requests: &[(&str, Url)]) {
    let both = a.intersection(b);
    let covers = a.covers(b);
    for (method, url) in requests {
        let (in_a, in_b) = (a.matches(method, url), b.matches(method, url));
        let in_both = both.as_ref().is_some_and(|both| both.matches(method, url));
        assert_eq!(in_both, in_a && in_b, "{a} and {b}, for {method} {url}");
        assert!(!(covers && in_b) || in_a, "{a} > {b}, for {method} {url}");
    }
}

/// A request that matches goes to the rule's host, and stays below its path however a server reads it.
fn check_match(rule: &HttpRule, method: &str, url: &Url) {
    assert!(!method.eq_ignore_ascii_case("CONNECT"));
    assert!(matches!(url.scheme(), "http" | "https"));
    let Ok(top) = location(rule).parse::<Url>() else {
        return assert!(rule.is_any_host(), "{rule}");
    };
    assert_eq!((url.scheme(), url.port()), (top.scheme(), top.port()));
    let [host, named] = [url, &top].map(|url| url.host_str().unwrap().trim_end_matches('.'));
    match named.strip_prefix('*') {
        Some(parent) => assert!(host.ends_with(parent), "{rule} matches {url}"),
        None => assert_eq!(host, named),
    }
    if top.path() != "/" {
        let [asked, allowed] = [url, &top].map(|url| as_a_lax_server_reads(url.path()));
        assert!(asked.starts_with(&allowed), "{rule} matches {url}");
    }
}

/// The names in `path` for a server that decodes twice, takes `\` for `/`, and drops `;parameters`.
fn as_a_lax_server_reads(path: &str) -> Vec<Vec<u8>> {
    let decode = |bytes: &[u8]| percent_encoding::percent_decode(bytes).collect::<Vec<_>>();
    let mut names = Vec::new();
    for segment in decode(&decode(path.as_bytes())).split(|byte| b"/\\".contains(byte)) {
        match segment.split(|byte| *byte == b';').next().unwrap() {
            b"" | b"." => {}
            b".." => _ = names.pop(),
            name => names.push(name.to_vec()),
        }
    }
    names
}
