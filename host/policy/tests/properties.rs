//! Seeded properties of the URL rules and of narrowing.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;
use toolcell_core::{Capability, Limits};
use toolcell_policy::{
    Access, Authority, Bounds, FileGrant, Grant, GrantedPath, HttpGrant, HttpRule, Located, Need,
    PathEntry, Redirects, ToolPolicy,
};
use url::Url;

fn joined(names: &'static [&'static str]) -> impl Strategy<Value = String> {
    vec(select(names), 0..3).prop_map(|names| names.iter().map(|name| format!("/{name}")).collect())
}

fn rule(segments: &'static [&'static str]) -> impl Strategy<Value = String> {
    let origins = &[
        "a.com",
        "http://a.com",
        "*.a.com",
        "x.a.com",
        "a.com:8443",
        "http://127.0.0.1",
        "*",
    ][..];
    (
        select(&["", "GET ", "GET,POST "][..]),
        select(origins),
        joined(segments),
    )
        .prop_map(|(methods, origin, path)| {
            format!(
                "{methods}{origin}{}",
                if origin == "*" { "" } else { &path }
            )
        })
}

fn url() -> impl Strategy<Value = Url> {
    let origins = &[
        "https://a.com",
        "http://a.com",
        "https://X.a.com.",
        "https://xa.com",
        "https://a.com:8443",
        "http://127.0.0.1",
    ][..];
    (
        select(origins),
        joined(&["v", "w", "%76", "vw", "..", "%2e%2e", "v%2fw"]),
    )
        .prop_map(|(origin, path)| format!("{origin}{path}").parse().unwrap())
}

fn request() -> impl Strategy<Value = (&'static str, Url)> {
    (select(&["GET", "POST", "TRACE"][..]), url())
}

fn path() -> impl Strategy<Value = String> {
    joined(&["a", "ab", ".env", ".git"]).prop_map(|path| format!("/p{path}"))
}

fn access() -> impl Strategy<Value = Access> {
    select(&[Access::Read, Access::Write][..])
}

fn needs() -> impl Strategy<Value = Vec<Need>> {
    let special = |argument: &'static str| select(vec!["*".to_owned(), argument.to_owned()]);
    let file = (access(), prop_oneof![path(), special("{path}")])
        .prop_map(|(access, path)| (access.into(), path));
    let http = prop_oneof![rule(&["v", "{part}"]), special("{url}")]
        .prop_map(|rule| (Capability::Http, rule));
    vec(
        prop_oneof![file, http]
            .prop_map(|(capability, target)| Need::new(capability, &target, true).unwrap()),
        0..5,
    )
}

fn grant() -> impl Strategy<Value = Arc<Grant>> {
    (vec((access(), path()), 0..4), vec(rule(&["v", "w"]), 0..4)).prop_map(|(paths, rules)| {
        let granted = |(access, path): (_, String)| GrantedPath {
            entry: PathEntry::new(access, (&path).into(), &[], Path::new("/p")),
            named: path.into(),
            links: vec![],
        };
        let files = FileGrant {
            root: "/p".into(),
            paths: paths.into_iter().map(granted).collect(),
            ..FileGrant::default()
        };
        let http = HttpGrant {
            rules: rules.iter().map(|rule| rule.parse().unwrap()).collect(),
            ..HttpGrant::default()
        };
        Arc::new(Grant {
            files: files.into(),
            http: http.into(),
            ..Grant::default()
        })
    })
}

fn locate(path: &str, _: Access) -> Located {
    Located {
        exists: true,
        real: PathBuf::from(path),
        is_dir: true,
        aliases: vec![],
        links: Vec::new(),
        link: None,
        grantable: None,
    }
}

#[test]
fn a_need_that_cannot_be_narrowed_gives_no_authority() {
    let widest = |target: &str| {
        let need = Need {
            capability: Capability::Http,
            target: target.into(),
            optional: false,
            each: false,
            delivery: Default::default(),
        };
        ToolPolicy::new(
            Arc::default(),
            Limits::default(),
            Some(vec![need]),
            Bounds::default(),
        )
        .widest(&locate)
    };
    assert!(
        widest("ftp://a.com")
            .unwrap_err()
            .message
            .contains("not an HTTP rule")
    );
    assert!(widest("a.com").is_ok());
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 512, ..Config::default() })]

    #[test]
    fn url_rules_intersect_cover_and_print_as_they_match(a in rule(&["v", "w"]), b in rule(&["v", "w"]), requests in vec(request(), 30)) {
        let (a, b): (HttpRule, HttpRule) = (a.parse().unwrap(), b.parse().unwrap());
        prop_assert_eq!(&a.to_string().parse::<HttpRule>().unwrap(), &a);
        let both = a.intersection(&b);
        for (method, url) in &requests {
            let matches = |rule: &HttpRule| rule.matches(method, url);
            prop_assert_eq!(both.as_ref().is_some_and(matches), matches(&a) && matches(&b));
            prop_assert!(!(a.covers(&b) && matches(&b)) || matches(&a));
            prop_assert!(*method != "TRACE" || !matches(&a));
        }
    }

    #[test]
    fn narrowing_is_never_wider_than_the_grant_or_than_the_hints_say(
        grant in grant(),
        declared in prop::option::of(needs()),
        table in prop::option::of(needs()),
        named in (path(), url(), select(&["v", "w", "*", "..", "v/w", ""][..])),
        paths in vec((access(), path()), 20),
        requests in vec(request(), 20),
    ) {
        let (http, files): (Vec<_>, _) = table.iter().flatten().cloned().partition(|need| need.capability == Capability::Http);
        let table = table.map(|_| Bounds { files: Some(files), http: Some(http) }).unwrap_or_default();
        let policy = ToolPolicy::new(grant.clone(), Limits::default(), declared, table);
        let granted = Authority::new(grant, Limits::default());
        let widest = policy.widest(&locate).unwrap().0;
        let Ok(call) = policy.bind(&mut json!({"path": named.0, "url": named.1, "part": named.2}), &locate) else { return Ok(()) };
        for (access, path) in paths.iter().chain([&(Access::Read, named.0)]) {
            let allows = |authority: &Authority| authority.files.check(Path::new(path), false, *access).is_ok();
            prop_assert!(!allows(&call) || (allows(&granted) && allows(&widest)));
            prop_assert!(!allows(&call) || *access == Access::Read || !widest.is_read_only());
        }
        for (method, url) in requests.iter().chain([&("GET", named.1)]) {
            let allows = |authority: &Authority| authority.http.check(method, url, &Redirects::default()).is_ok();
            prop_assert!(!allows(&call) || (allows(&granted) && allows(&widest) && widest.is_open_world()));
            prop_assert!(!allows(&call) || *method == "GET" || !widest.is_read_only());
        }
    }
}
