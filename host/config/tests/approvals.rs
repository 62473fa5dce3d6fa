//! Seeded properties that hold each judgement of "is this within that?" against what calls are really allowed.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config as Cases, RngSeed};
use serde_json::json;
use toolcell_policy::{
    Access, Anchors, Approvable, Approved, Ask, Authority, Config, DenyRules, FileGrant, Grant,
    GrantedPath, HttpGrant, Located, OnDisk, PathEntry, PathList, PluginConfig, Redirects, Terms,
    ToolPolicy,
};

const ROOT: &str = "/p";
const PATHS: &[&str] = &[
    "/p",
    "/p/a",
    "/p/a/b",
    "/p/.env",
    "/out",
    "/out/a",
    "/out/a/b",
    "/out/.vscode",
    "/out/.ssh",
];
const RULES: &[&str] = &[
    "*",
    "a.com",
    "GET a.com",
    "a.com/v",
    "*.a.com",
    "http://127.0.0.1",
];
const URLS: &[&str] = &[
    "https://a.com/",
    "https://a.com/v/w",
    "https://x.a.com/",
    "http://127.0.0.1/",
];
const TOOLS: [&str; 2] = ["t", "u"];

/// Each line of a plugin's table that can be there or not, with its choices.
fn lines() -> Vec<BoxedStrategy<String>> {
    let list = |key: &'static str, values: &'static [&'static str]| {
        vec(select(values), 0..3)
            .prop_map(move |values| format!("{key} = {values:?}"))
            .boxed()
    };
    let maybe = |line: BoxedStrategy<String>| prop_oneof![Just(String::new()), line].boxed();
    let one_of =
        |lines: &'static [&'static str]| maybe(select(lines).prop_map(str::to_owned).boxed());
    vec![
        list("read", PATHS),
        list("write", PATHS),
        list("http", RULES),
        one_of(&[
            "deny = ['a']",
            "deny = ['b']",
            "deny = ['b', '/out/a']",
            "deny = ['b', '!b']",
            "deny = ['a', 'b', '!b']",
        ]),
        maybe(list("only", &TOOLS)),
        one_of(&["writes = 'direct'"]),
        one_of(&["state = true"]),
        one_of(&["limits.disk = '1MiB'", "limits.disk = '1GiB'"]),
        one_of(&[
            "tools.t.ask = true",
            "tools.t.ask = 'changes'",
            "ask = true",
            "ask = 'changes'",
            "ask = true\ntools.t.ask = false",
        ]),
        one_of(&["tools.t.limits.disk = '1KiB'"]),
        maybe(list(
            "tools.t.read",
            &["*", "{path}", "/out", "/out/a", "/p/a"],
        )),
        maybe(list("tools.t.write", &["*", "{path}", "/out/a", "/p"])),
        maybe(list(
            "tools.t.http",
            &[
                "*",
                "GET *",
                "{url}",
                "a.com",
                "a.com/{part}",
                "GET a.com/v",
            ],
        )),
    ]
}

fn parse(lines: &[String]) -> Config {
    toolcell_config::parse(
        "",
        &format!("[plugins.p]\nsource = 'p'\n{}", lines.join("\n")),
    )
    .unwrap()
}

fn paths(table: &PluginConfig) -> PathList {
    let entry = |access, path: &String| PathEntry::new(access, path.into(), &[], Path::new(ROOT));
    let reads = table.read.iter().map(|path| entry(Access::Read, path));
    reads
        .chain(table.write.iter().map(|path| entry(Access::Write, path)))
        .collect()
}

fn terms(config: &Config) -> Terms {
    let table = &config.plugins[0];
    let disk = OnDisk {
        root: Path::new(ROOT),
        paths: paths(table),
        verify_key: None,
        real: Box::new(|path| path.into()),
    };
    Terms::new(config, table, &disk)
}

fn asked(table: &PluginConfig) -> Vec<Approvable> {
    Approvable::listed_in(table, &paths(table), Path::new(ROOT))
}

fn grant(table: &PluginConfig) -> Arc<Grant> {
    let granted = |entry: PathEntry| GrantedPath {
        named: entry.real.clone(),
        entry,
        links: vec![],
    };
    let anchors = Anchors {
        root: Path::new(ROOT),
        home: None,
        real: &Path::to_owned,
    };
    let files = FileGrant {
        root: ROOT.into(),
        paths: paths(table).entries.into_iter().map(granted).collect(),
        deny: DenyRules::new(&table.deny, &anchors).unwrap(),
        ..FileGrant::default()
    };
    let http = HttpGrant {
        rules: table.http.clone(),
        ..HttpGrant::default()
    };
    let state = table.state;
    let direct_writes = table.direct_writes;
    Arc::new(Grant {
        files: files.into(),
        http: http.into(),
        state,
        direct_writes,
        ..Grant::default()
    })
}

/// Whether `authority` allows each of a fixed list of things.
fn verdicts(authority: &Authority) -> Vec<bool> {
    let mut verdicts = vec![authority.state.is_some(), authority.direct_writes];
    verdicts.extend([1 << 10, 1 << 20, 256 << 20].map(|bytes| authority.limits.disk > bytes));
    for path in PATHS
        .iter()
        .flat_map(|path| [PathBuf::from(path), Path::new(path).join("file")])
    {
        verdicts.extend(
            [Access::Read, Access::Write]
                .map(|access| authority.files.check(&path, false, access).is_ok()),
        );
    }
    for url in URLS.iter().map(|url| url.parse().unwrap()) {
        verdicts.extend(["GET", "POST"].map(|method| {
            authority
                .http
                .check(method, &url, &Redirects::default())
                .is_ok()
        }));
    }
    verdicts
}

/// How a call of `tool` with this path is asked about, and what it may then do. None if it does not run.
fn call(table: &PluginConfig, tool: &str, path: &str) -> Option<(Ask, Vec<bool>)> {
    if table
        .only
        .as_ref()
        .is_some_and(|only| !only.iter().any(|name| name == tool))
    {
        return None;
    }
    let own = table.tools.iter().find(|own| own.name == tool);
    let (limits, bounds) = own.map_or((table.limits, Default::default()), |own| {
        (own.limits, own.bounds.clone())
    });
    let locate = |path: &str, _| Located {
        exists: true,
        real: path.into(),
        is_dir: true,
        aliases: vec![],
        links: Vec::new(),
        link: None,
        grantable: None,
    };
    let mut arguments = json!({"path": path, "url": URLS[1], "part": "v"});
    let policy = ToolPolicy::new(grant(table), limits, None, bounds);
    let authority = policy.bind(&mut arguments, &locate).ok()?;
    Some((
        own.and_then(|own| own.ask).unwrap_or(table.ask),
        verdicts(&authority),
    ))
}

proptest! {
    #![proptest_config(Cases { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 1024, ..Cases::default() })]

    #[test]
    fn a_grant_is_judged_to_be_within_another_just_when_it_allows_no_more(outer in lines(), inner in lines()) {
        let [outer, inner] = [outer, inner].map(|lines| parse(&lines[..3]).plugins.remove(0));
        let outer_paths = paths(&outer);
        let inner_paths = paths(&inner);
        let paths_fit = inner_paths.entries.iter().all(|entry| outer_paths.covers(entry, &inner_paths.reads));
        let rules_fit = inner.http.iter().all(|rule| outer.http.iter().any(|wider| wider.covers(rule)));

        let [outer, inner] = [outer, inner].map(|table| verdicts(&Authority::new(grant(&table), table.limits)));
        let allows_more = Vec::from_iter(inner.iter().zip(outer).map(|(inner, outer)| *inner && !outer));
        let (of_paths, of_rules) = allows_more.split_at(allows_more.len() - 2 * URLS.len());
        prop_assert_eq!(paths_fit, !of_paths.contains(&true));
        prop_assert!(!(rules_fit && of_rules.contains(&true)));
    }

    #[test]
    fn an_edit_that_needs_no_approval_allows_nothing_new(
        before in lines(),
        others in lines(),
        edited in vec(0..lines().len(), 0..3),
        path in select(PATHS),
    ) {
        let mut after = before.clone();
        edited.iter().for_each(|line| after[*line].clone_from(&others[*line]));
        let before = parse(&before);
        let after = parse(&after);
        let then = &before.plugins[0];
        let now = &after.plugins[0];
        let approved = Approved::new("bytes".into(), asked(then), terms(&before));
        let approved: Approved = serde_json::from_value(json!(approved)).unwrap();
        let in_force = approved.in_force("bytes", &terms(&after));
        let nothing_waits = asked(now).iter().all(|approvable| in_force.covers(approvable));
        prop_assert!(nothing_waits || !edited.is_empty());

        // A table that keeps to the project's own files rests on no approval.
        if nothing_waits && !asked(now).is_empty() {
            for tool in TOOLS {
                let Some((asks_now, allowed_now)) = call(now, tool, path) else { continue };
                prop_assert!(then.only.as_ref().is_none_or(|only| only.iter().any(|name| name == tool)));
                // Naming a path outside the grant stops a call whose table binds it, and only such a call.
                let Some((asked_then, allowed_then)) = call(then, tool, path) else { continue };
                prop_assert!(asked_then == Ask::Nothing || asked_then == asks_now);
                prop_assert!(allowed_now.iter().zip(allowed_then).all(|(now, then)| then || !now));
            }
        }
    }
}
