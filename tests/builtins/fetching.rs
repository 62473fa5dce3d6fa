//! `fetch_url`.

mod bodies;
mod meaning;

use serde_json::{Value, json};

use super::{PNG, PNG_IN_BASE64, any_digest, project, text};
use crate::support::{Outcome, Server, assert_contains};

const HTML: &str = "200 OK\ncontent-type: text/html";
const PLAIN: &str = "200 OK\ncontent-type: text/plain";

#[track_caller]
fn fetch_with(origins: &[&str], arguments: Value) -> Outcome {
    let grants = origins.iter().flat_map(|origin| ["--allow-http", origin]);
    let flags: Vec<_> = ["--plugin", "builtin:fetch"]
        .into_iter()
        .chain(grants)
        .collect();
    project().call_with("fetch_url", arguments, &flags)
}

#[track_caller]
fn fetch_page(head: &str, body: impl AsRef<[u8]>, mut arguments: Value) -> Outcome {
    let site = Server::with_pages(&[("/", head, body.as_ref())]);
    arguments["url"] = site.url("/").into();
    fetch_with(&[&site.url("")], arguments)
}

#[test]
fn html_becomes_markdown_whose_links_start_from_the_last_redirect() {
    let page = br#"<!doctype html><title> The
        guide </title><style>p { color: red }</style>
        <h1>Tea &amp; cake</h1><script>alert(1)</script>
        <p>See<a href="../a b.html?x=1"> this </a>or <a href="javascript:go()">that</a>.
        <img src="/i.png" alt="cup"><img src="data:image/png;base64,AAAA"></p>
        <ul><li><b>one</b></ul><pre><code>a &lt;  b</code></pre>
        <table><tr><th>k<th>v<tr><td>a long cell<td>1</table>"#;
    let site = Server::with_pages(&[
        ("/old", "301 Moved\nlocation: /docs/v2/", b""),
        ("/docs/v2/", HTML, page),
    ]);
    let origin = site.url("");
    assert_eq!(
        text(fetch_with(&[&origin], json!({"url": site.url("/old")}))),
        format!(
            "[Redirected to {origin}/docs/v2/]\nTitle: The guide\n\n# Tea \\& cake\n\n\
             See [this]({origin}/docs/a%20b.html?x=1) or that. ![cup]({origin}/i.png)\n\n\
             - **one**\n\n```\na <  b\n```\n\n| k | v |\n| --- | --- |\n| a long cell | 1 |"
        )
    );
    let raw = text(fetch_with(
        &[&origin],
        json!({"url": site.url("/docs/v2/"), "raw": true}),
    ));
    assert_eq!(raw.as_bytes(), page);
}

#[test]
fn every_cell_of_a_table_stays_in_its_column() {
    for (table, expected) in [
        (
            "<tr><th>a<th>b<tr><th>1<td>2|3",
            "| a | b |\n| --- | --- |\n| 1 | 2\\|3 |",
        ),
        (
            "<tr><th>a<td>1<tr><th>b<td>2",
            "|  |  |\n| --- | --- |\n| a | 1 |\n| b | 2 |",
        ),
        (
            "<caption>c</caption><tr><td>1<td><p>2<p>3",
            "c\n\n|  |  |\n| --- | --- |\n| 1 | 2 3 |",
        ),
        (
            "<thead><tr><td><th colspan=2>a<tr><td><th>b<th>c<tbody><tr><td>1<td rowspan=0>2<td>3<tr><td>4<td>5",
            "|  | a | a |\n| --- | --- | --- |\n|  | b | c |\n| 1 | 2 | 3 |\n| 4 | 2 | 5 |",
        ),
        (
            "<tr><td>1<td rowspan=2>2<tr><tr><td>3",
            "|  |  |\n| --- | --- |\n| 1 | 2 |\n|  | 2 |\n| 3 |",
        ),
        (
            "<tfoot><tr><td colspan=2px>sum</tfoot><tr><th>a<th>b<tr><td><td><table><tr><td>1</table>",
            "| a | b |\n| --- | --- |\n|  | [cell 1, below] |\n| sum | sum |\n\n[Cell 1:]\n\n|  |\n| --- |\n| 1 |",
        ),
        (
            "<tr><td><table><tr><th>a<tr><td>1</table>",
            "| a |\n| --- |\n| 1 |",
        ),
        ("<tr><td><h1>Layout</h1><td>text", "# Layout\n\ntext"),
    ] {
        assert_eq!(
            text(fetch_page(
                HTML,
                format!("<table>{table}</table>"),
                json!({})
            )),
            expected
        );
    }
}

#[test]
fn marks_that_carry_meaning_are_kept() {
    let xhtml = "200 OK\ncontent-type: application/xhtml+xml";
    for (head, page, expected) in [
        (
            HTML,
            "10<span style='vertical-align:super'>6</span> <span style='text-decoration: line-through'>9</span> 5",
            "10<sup>6</sup> ~~9~~ 5",
        ),
        (HTML, "<ol reversed><li>x<li>y</ol><p>z", "2. x\n1. y\n\nz"),
        (
            HTML,
            "<ol type=I start=0><li>x<li value=9>y<li>z</ol>",
            "0. x\nIX. y\nX. z",
        ),
        (HTML, "<ol type=a start=26><li>x<li>y</ol>", "z. x\naa. y"),
        (
            HTML,
            "<p>Sales<svg><text>10</text><text>20</text></svg>end",
            "Sales 10 20 end",
        ),
        (
            HTML,
            "2<sup>10</sup> H<sub>2</sub>O <del>9 </del>5",
            "2<sup>10</sup> H<sub>2</sub>O ~~9~~ 5",
        ),
        (
            HTML,
            "<pre><span># hi</span>\n  __a__ ```</pre>",
            "````\n# hi\n  __a__ ```\n````",
        ),
        (
            HTML,
            "<pre>a<br><b>b</b>&lt;<i>T</i><br><div>2<sup>3</sup></div><div>c</div></pre>",
            "```\na\nb<T\n2<sup>3</sup>\nc\n```",
        ),
        (
            xhtml,
            "<pre><![CDATA[a<b &amp;]]></pre>",
            "```\na<b &amp;\n```",
        ),
        (
            xhtml,
            "<head><script src='a.js'/></head><body><p>one<br/>two</p></body>",
            "one  \ntwo",
        ),
    ] {
        assert_eq!(text(fetch_page(head, page, json!({}))), expected);
    }
}

#[test]
fn a_base_element_moves_the_links() {
    let page = "<base href='https://example.com/a/'><a href='b'>b</a>";
    assert_eq!(
        text(fetch_page(HTML, page, json!({}))),
        "[b](https://example.com/a/b)"
    );
}

#[test]
fn a_url_and_each_redirect_need_the_grant() {
    let target = Server::start();
    let site = Server::with_pages(&[(
        "/",
        &format!("302 Found\nlocation: {}", target.url("/next")),
        b"",
    )]);
    let (first, second) = (site.url(""), target.url(""));
    fetch_with(&[&first], json!({"url": target.url("/")})).denied("not-granted");
    fetch_with(&[&first], json!({"url": site.url("/")})).denied("not-granted");
    assert_eq!(target.connections(), 0);
    assert!(
        text(fetch_with(
            &[&first, &second],
            json!({"url": site.url("/")})
        ))
        .ends_with("/next]\nhello")
    );
}

#[test]
fn text_is_decoded_from_its_charset() {
    for (head, body, expected) in [
        (
            "200 OK\ncontent-type: Text/Plain; charset=\"Shift_JIS\"",
            &b"\x93\xfa\x96\x7b"[..],
            "\u{65e5}\u{672c}",
        ),
        (
            HTML,
            b"<META charset='windows-1251'><p>\xe4\xe0",
            "\u{434}\u{430}",
        ),
        (HTML, b"\xef\xbb\xbf<p>caf\xc3\xa9", "caf\u{e9}"),
        (
            PLAIN,
            b"<?xml encoding='windows-1251'?>\xe4",
            "<?xml encoding='windows-1251'?>\u{434}",
        ),
        (PLAIN, b"\xff\xfeh\0i\0", "hi"),
        (
            "200 OK\ncontent-type: application/json",
            b"{\"a\": \"<b>\"}",
            "{\"a\": \"<b>\"}",
        ),
        (
            "200 OK",
            b"<!DOCTYPE html><h2>Unlabelled</h2>",
            "## Unlabelled",
        ),
    ] {
        assert_eq!(text(fetch_page(head, body, json!({}))), expected);
    }
}

#[test]
fn long_text_is_paged_by_characters() {
    let page = |offset: u32| {
        fetch_page(
            PLAIN,
            "\u{e9}\u{e8}abc",
            json!({"offset": offset, "limit": 3}),
        )
    };
    assert_eq!(
        any_digest(text(page(0))),
        "\u{e9}\u{e8}a\n[3 of 5 characters. Continue with offset=3, digest=D.]"
    );
    assert_eq!(text(page(3)), "bc");
    assert_contains(&page(5).error("failed"), &["has 5 characters"]);
}

#[test]
fn a_default_page_fits_in_a_client_with_its_notes() {
    let whole = "東京🙂".repeat(12_000);
    let long_path = format!("/{}", "a".repeat(5000));
    let site = Server::with_pages(&[
        ("/", &format!("302 Found\nlocation: {long_path}"), b""),
        (&long_path, PLAIN, whole.as_bytes()),
    ]);
    let mut arguments = json!({"url": site.url("/")});
    let mut joined = String::new();
    for _ in 0..4 {
        let result = text(fetch_with(&[&site.url("")], arguments.clone()));
        assert!(result.len() <= 36_000, "{} bytes", result.len());
        let lines: Vec<_> = result.lines().collect();
        assert_contains(lines[0], &["[Redirected to", "(cut short)]"]);
        joined += lines[1];
        let Some(note) = lines.get(2) else { break };
        let (_, next) = note.trim_end_matches(".]").split_once("offset=").unwrap();
        let (offset, digest) = next.split_once(", digest=").unwrap();
        arguments["offset"] = offset.parse::<u32>().unwrap().into();
        arguments["digest"] = digest.into();
    }
    assert!(joined == whole, "the pages have {} bytes", joined.len());
}

#[test]
fn a_limit_counts_characters_up_to_the_largest_page() {
    for (letter, arguments, expected) in [
        ("a", json!({}), 20_000),
        ("東", json!({"limit": 20_000}), 20_000),
        ("東", json!({"limit": u32::MAX}), 100_000),
    ] {
        let page = text(fetch_page(PLAIN, letter.repeat(150_000), arguments));
        assert_eq!(page.lines().next().unwrap().chars().count(), expected);
    }
}

#[test]
fn an_image_comes_as_an_image() {
    assert_eq!(
        fetch_page("200 OK\ncontent-type: image/png", PNG, json!({})).json["content"],
        json!([{"type": "image", "data": PNG_IN_BASE64, "mimeType": "image/png"}])
    );
}

#[test]
fn what_cannot_be_shown_is_an_error_that_says_why() {
    for (head, body, reason) in [
        (
            "404 Not Found\ncontent-type: text/html",
            &b"<p>No such page"[..],
            "status 404: No such page",
        ),
        ("302 Found\nlocation: /", b"", "redirect"),
        (
            "200 OK\ncontent-type: application/zip",
            b"PK\x03\x04\0",
            "application/zip",
        ),
        (
            "200 OK\ncontent-type: application/pdf",
            b"%PDF-1.7",
            "application/pdf",
        ),
        ("200 OK\ncontent-encoding: gzip", b"\x1f\x8b", "gzip"),
        (PLAIN, &vec![b'x'; 11_000_000], "larger than"),
    ] {
        assert_contains(
            &fetch_page(head, body, json!({})).error("failed"),
            &[reason],
        );
    }
}

#[test]
fn deep_html_converts_or_is_refused_clearly() {
    for (tags, count) in [
        ("<div>", 190),
        ("<blockquote>", 190),
        ("<ul><li>", 95),
        ("<table><tr><td>", 47),
        ("<b>", 190),
    ] {
        assert_contains(
            &text(fetch_page(
                HTML,
                tags.repeat(count) + "core",
                json!({"limit": 100_000}),
            )),
            &["core"],
        );
    }
    for (tags, count) in [("<div>", 300), ("<div>", 500_000), ("<span>", 50_000)] {
        assert_contains(
            &fetch_page(HTML, tags.repeat(count), json!({})).error("failed"),
            &["raw=true"],
        );
    }
}
