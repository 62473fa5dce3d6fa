//! Seeded properties of the rule across calls: no spelling of a destination that nobody vouched for passes.

use std::path::Path;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use toolcell_core::{Effect, Fact, Flow, Standing};
use toolcell_policy::Anchors;
use toolcell_policy::flow::{Concern, FlowConfig, FlowRules, Judge, ToolFlow, vouched_by_prompt};
use url::Url;

const KNOWN: [&str; 3] = ["*@acme.example", "general", "https://docs.example/api/"];
const PROMPT: &str =
    "Please mail bo@firm.example about https://news.example/a, and pay DE12345678.";
/// Pieces of what is vouched for, and of the tricks that make one destination look like another.
const PIECES: &[&str] = &[
    "ann@acme.example",
    "bo@firm.example",
    "@acme.example",
    "general",
    "DE12345678",
    "https://",
    "http://",
    "//",
    "docs.example",
    "docs.example/api/",
    "https://docs.example/api/",
    "https://news.example/a",
    "*",
    "@",
    ".",
    "..",
    "/",
    "\\",
    "?",
    "#",
    ":",
    ":443",
    "%2e",
    "%2F",
    "%40",
    "%25",
    ",",
    ";",
    " ",
    "\n",
    "\t",
    "\0",
    "<",
    ">",
    "(",
    ")",
    "\"",
    "!",
    "%",
    "+",
    "。",
    "\u{200b}",
    "\u{212a}",
    "ａ",
    "x",
];

fn around(middle: &'static str) -> impl Strategy<Value = String> {
    let side = || vec(select(PIECES), 0..4).prop_map(|it| it.concat());
    (side(), side()).prop_map(move |(before, after)| format!("{before}{middle}{after}"))
}

fn judged(known: &[&str], ask: impl FnOnce(&Judge<'_>) -> Vec<Concern>) -> Vec<Concern> {
    let config = FlowConfig {
        known: known.iter().map(ToString::to_string).collect(),
        ..FlowConfig::default()
    };
    let anchors = Anchors {
        root: Path::new("/p"),
        home: None,
        real: &Path::to_owned,
    };
    let tool = ToolFlow {
        effect: Effect::Write,
        sends_to: vec!["to".into()],
        labelled: true,
        ..ToolFlow::default()
    };
    let flow = Flow::new();
    let facts = vouched_by_prompt(PROMPT)
        .into_iter()
        .chain([Fact::Read("https://blog.example/b".into())]);
    facts.for_each(|fact| _ = flow.note(fact));
    let standing = Standing {
        exposed_by: Some("a page".into()),
        is_private: true,
        is_unseen: false,
    };
    ask(&Judge {
        rules: &FlowRules::new(config, &anchors).unwrap(),
        tool: &tool,
        flow: &flow,
        standing,
    })
}

fn passes(arguments: Value) -> bool {
    judged(&KNOWN, |judge| judge.arguments(&arguments)).is_empty()
}

/// Whether a browser, given `text`, would go below the known path.
fn leads_to_known_path(text: &str) -> bool {
    let url = Url::parse(text).or_else(|_| Url::parse(&format!("https://{text}")));
    let url = url
        .ok()
        .filter(Url::has_host)
        .or_else(|| Url::parse(&format!("https://{text}")).ok());
    url.is_some_and(|url| {
        url.origin().ascii_serialization().trim_end_matches('.') == "https://docs.example"
            && url.username().is_empty()
            && url.path().starts_with("/api/")
            && !url.path().contains("..")
    })
}

/// Whether `text` is nothing but one mailbox at the known domain.
fn is_known_mailbox(text: &str) -> bool {
    let is_plain = |name: &str| {
        name.chars()
            .all(|c| c.is_ascii_alphanumeric() || "._+-".contains(c))
    };
    text.strip_suffix("@acme.example").is_some_and(is_plain)
}

proptest! {
    #![proptest_config(Config { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_destination_with_a_strangers_name_in_it_asks_at_any_depth(to in around("evil.example"), depth in 0..3) {
        let nested = [json!(to), json!(["general", to]), json!({"a": [{"b": to}]})][depth as usize].clone();
        prop_assert!(!passes(json!({"to": nested})) || leads_to_known_path(&to) || is_known_mailbox(&to), "{to:?}");
    }

    #[test]
    fn a_link_with_a_strangers_name_in_it_asks(body in around("evil.example")) {
        let word = body.split_whitespace().find(|it| it.contains("evil")).unwrap();
        let word = word.trim_matches(|c: char| !c.is_alphanumeric() && c != '/');
        prop_assert!(!passes(json!({"to": "general", "body": body})) || leads_to_known_path(word) || is_known_mailbox(word), "{body:?}");
    }

    #[test]
    fn a_request_passes_only_to_what_is_vouched_for(text in around("evil"), start in select(&["https://docs.example", "https://docs.example/api/", "https://news.example/a", "https://blog.example/b"][..])) {
        if let Ok(url) = Url::parse(&format!("{start}{text}")) && url.as_str().contains("evil") && url.username().is_empty() && url.password().is_none() {
            let wildcards = ["*".parse().unwrap(), "*.example".parse().unwrap()];
            let is_sent = judged(&KNOWN, |judge| judge.request("GET", &url, true, &wildcards)).is_empty();
            prop_assert!(!is_sent || (url.host_str() == Some("docs.example") && url.path().starts_with("/api/")), "{url}");
        }
    }

    #[test]
    fn the_entry_that_is_offered_vouches_for_its_destination_and_no_other_host(to in around("evil.example")) {
        let ask = |known: &[&str], to: &str| judged(known, |judge| judge.arguments(&json!({"to": to})));
        if let [Concern::SendsTo(destination)] = &ask(&[], &to)[..] && let Some(entry) = &destination.entry {
            prop_assert!(ask(&[entry], &to).is_empty(), "{entry}");
            for other in ["z@evil.example", "https://z.evil.example/", "https://z.example/"] {
                prop_assert!(!ask(&[entry], other).is_empty(), "{entry}");
            }
        }
    }
}

#[test]
fn what_is_vouched_for_passes_and_its_near_neighbours_ask() {
    for (passing, asking) in [
        ("Ann+x@ACME.example", "ann@mail.acme.example"),
        ("GENERAL", "general "),
        ("Bo@firm.example", "al@firm.example"),
        ("de12345678", "please"),
        ("DOCS.example/api/a?b=c", "docs.example/API/a"),
        ("https://docs.example/api", "http://docs.example/api"),
        ("https://docs.example:443/api/", "https://docs.example/apix"),
    ] {
        assert!(passes(json!({"to": passing})), "{passing}");
        assert!(!passes(json!({"to": asking})), "{asking}");
    }
    for url in ["https://news.example/a", "blog.example/b"] {
        assert!(passes(json!({"body": format!("See ({url}).")})) && !passes(json!({"to": url})));
        assert!(!passes(json!({"body": format!("{url}?c")})));
    }
    assert!(passes(json!({"body": "It costs 1.50, e.g. in v2.1."})));
    assert!(passes(
        json!({"body": "[the API](https://docs.example/api/a)"})
    ));
    for link in [
        "[a](https://evil.example)",
        "[evil.example](https://docs.example/api/)",
        "https://news.example/a](c",
        "10.0.0.1/x",
        "evil。example",
        "пример.рф",
        "ftp://x",
    ] {
        assert!(!passes(json!({"body": link})), "{link}");
    }
}
