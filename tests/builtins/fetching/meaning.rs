//! What a browser shows of a page is in its Markdown.

use serde_json::json;

use super::{HTML, PLAIN, fetch_with, text};
use crate::support::{Server, assert_contains};

/// The result for the page at `/docs/page`, with the site's origin written as `SITE`.
#[track_caller]
fn converted(head: &str, html: &str) -> String {
    let site = Server::with_pages(&[("/docs/page", head, html.as_bytes())]);
    let origin = site.url("");
    text(fetch_with(
        &[&origin],
        json!({"url": site.url("/docs/page")}),
    ))
    .replace(&origin, "SITE")
}

#[track_caller]
fn assert_converts(cases: &[(&str, &str)]) {
    let wrong: Vec<_> = cases
        .iter()
        .map(|(html, expected)| (html, expected, converted(HTML, html)))
        .filter(|(_, expected, got)| got != *expected)
        .collect();
    assert!(wrong.is_empty(), "page, expected, got: {wrong:#?}");
}

#[test]
fn a_page_with_no_text_says_so() {
    for (html, start) in [
        (
            r#"<title>Portal</title><div id="app"></div><script src="main.js"></script>"#,
            "Title: Portal\n\n[",
        ),
        (
            "<body><noscript>Turn scripts on</noscript><script>go()</script>",
            "Turn scripts on\n\n[",
        ),
        ("<p> </p>", "["),
    ] {
        let result = converted(HTML, html);
        assert!(result.starts_with(start), "{result}");
        assert_contains(&result, &["has no text", "raw=true"]);
    }
    assert_converts(&[("<p>Hello<script>go()</script>", "Hello")]);
}

#[test]
fn content_that_is_elsewhere_is_named_by_its_url() {
    assert_converts(&[
        (
            r#"<meta http-equiv="refresh" content="0; url=new"><p>One moment"#,
            "[The page sends a browser on to SITE/docs/new]\nOne moment",
        ),
        (
            r#"<base href="/v2/"><meta http-equiv=Refresh content="2.5,URL = 'a?b=c'">Wait"#,
            "[The page sends a browser on to SITE/v2/a?b=c]\nWait",
        ),
        ("<meta http-equiv=refresh content=30>Scores", "Scores"),
        (
            "<meta http-equiv=refresh content='30; url=page'>Scores",
            "Scores",
        ),
        (
            "<iframe src=map title=Map><p>old</iframe>",
            "[iframe: Map](SITE/docs/map)",
        ),
        (
            "<frameset><frame src=menu><frame src=main></frameset>",
            "[frame](SITE/docs/menu) [frame](SITE/docs/main)",
        ),
        (
            "<video><source src=a.mp4></video>",
            "[video](SITE/docs/a.mp4)",
        ),
    ]);
    assert_eq!(
        converted(&format!("{PLAIN}\nrefresh: 0;url=/new"), "Wait"),
        "[The page sends a browser on to SITE/new]\nWait"
    );
}

#[test]
fn mathml_keeps_its_meaning() {
    assert_converts(&[
        (
            "<math><msup><mn>10</mn><mn>6</mn></msup></math>",
            "$10^{6}$",
        ),
        (
            "a<math display=block><mfrac> <mrow><mi>x</mi><mo>+</mo><mn>1</mn></mrow> <msqrt><mi>y</mi></msqrt> </mfrac></math>b",
            "a\n\n$$\\frac{x+1}{\\sqrt{y}}$$\n\nb",
        ),
        (
            "<math><munderover><mo>∑</mo><mi>i</mi><mi>n</mi></munderover><mi>sin</mi><mo>&af;</mo><mroot><mi>x</mi><mn>3</mn></mroot></math>",
            r"$∑_{i}^{n}\operatorname{sin}\sqrt[3]{x}$",
        ),
        (
            "<math><mfenced><mtable><mtr><mtd><mn>1</mn></mtd><mtd><mn>2</mn></mtd></mtr><mtr><mtd><mn>3</mn></mtd></mtr></mtable></mfenced></math>",
            r"$(\begin{matrix}1 & 2 \\ 3\end{matrix})$",
        ),
        (
            "<math><mmultiscripts><mi>C</mi><mprescripts/><mn>6</mn><mn>14</mn></mmultiscripts></math>",
            "${}_{6}^{14}C$",
        ),
        (
            "<math><msup><mn>1</mn></msup><mmultiscripts/><mfrac/></math>",
            "$1$",
        ),
    ]);
}

#[test]
fn a_rendered_formula_is_given_once() {
    assert_converts(&[
        (
            r#"Let <span class="katex"><span class="katex-mathml"><math><semantics><msqrt><mi>Q</mi></msqrt>
            <annotation encoding="application/x-tex">\sqrt{Q}</annotation></semantics></math></span>
            <span class="katex-html" aria-hidden="true">Q</span></span> be"#,
            r"Let $\sqrt{Q}$ be",
        ),
        (
            r#"<mjx-container class="MathJax"><mjx-math aria-hidden="true">x2</mjx-math><mjx-assistive-mml>
            <math><msub><mi>x</mi><mn>2</mn></msub></math></mjx-assistive-mml></mjx-container>"#,
            "$x_{2}$",
        ),
        (
            r#"<p>So <span class="MathJax_Preview">x2</span><span class="MathJax">x2<math><mi>x</mi></math></span><script type="math/tex">x^2</script> is"#,
            "So $x^2$ is",
        ),
        (
            r#"<p>So <script type="math/tex">a<b</script> is"#,
            "So $a<b$ is",
        ),
        (
            r#"<span class="mwe-math-element"><span style="display: none"><math><semantics><mi>π</mi>
            <annotation encoding="application/x-tex">\pi</annotation></semantics></math></span><img src=pi.svg alt="\pi"></span>"#,
            r"$\pi$",
        ),
        (
            r#"<span class="math notranslate">\(a_1 * b\)</span>"#,
            "$a_1 * b$",
        ),
        (
            r#"<span class="katex"><span>10</span><span>6</span></span>"#,
            "[formula, without its layout: 106]",
        ),
        (r#"<span class="math">Algebra</span>"#, "Algebra"),
    ]);
}

#[test]
fn code_keeps_its_lines() {
    let fenced = "```\nif a:\n    b_c()\n```";
    assert_converts(&[
        (
            "<p><code style='white-space:pre-wrap'>if a:\n    b_c()</code>",
            fenced,
        ),
        (
            "<p style='color: red; WHITE-SPACE: pre !important'><code>if a:\n    <b>b_c</b>()</code>",
            fenced,
        ),
        (
            "<div style='white-space: pre'><div>if a:</div><div>    b_c()</div></div>",
            fenced,
        ),
        ("<div><code>if a:\n    b_c()</code></div>", fenced),
        (
            "<pre><div><code>if a:\n    b_c()</code></div></pre>",
            fenced,
        ),
        (
            "<pre><span style=display:block>if a:</span><span style=display:block>    b_c()</span></pre>",
            fenced,
        ),
        ("<textarea>if a:\n    b_c()</textarea>", fenced),
        ("<p>Run:<code>a<br>b</code>", "Run:\n\n```\na\nb\n```"),
        ("<p>Run <code>git\nlog</code> now", "Run `git log` now"),
        (
            "<p>Run <code style='white-space:pre'>ls</code> now",
            "Run `ls` now",
        ),
        (
            "<p style='white-space:pre-wrap'>See\n<a href=a>this</a>",
            "See [this](SITE/docs/a)",
        ),
    ]);
}

#[test]
fn what_only_an_attribute_says_is_kept() {
    let map = "![Map](SITE/docs/map.png)";
    assert_converts(&[
        ("<img alt=Map data-src=map.png>", map),
        ("<img alt=Map src=blank.gif data-lazy-src=map.png>", map),
        (
            "<img alt=Map src='data:,' srcset='map.png 1x, big.png 2x'>",
            map,
        ),
        (
            "<picture><source srcset=map.png><img title=Map src=''></picture>",
            map,
        ),
        (
            "Size<select><option>S<option selected>M<optgroup label=Big><option disabled>L</select>",
            "Size [S | M (selected) | Big: L (disabled)]",
        ),
        (
            "<input type=checkbox checked>Tea<input type=radio>Milk",
            "[x] Tea [ ] Milk",
        ),
        (
            "<input value=Ann><input placeholder=City><input type=hidden value=a><input type=password value=b>",
            "[Ann] [empty: City] [password]",
        ),
        ("<progress value=7 max=10></progress>", "[7 of 10]"),
        (
            "<button aria-pressed=true disabled>Bold</button>",
            "Bold (pressed, disabled)",
        ),
        ("<a href=/ aria-label=Home><svg></svg></a>", "[Home](SITE/)"),
        (
            "<h2>Use<a href=#use aria-label=Permalink></a></h2>",
            "## Use",
        ),
        ("Wifi<i class=tick aria-label=Yes></i>", "Wifi Yes"),
        ("<abbr title='High water'>HW</abbr>", "HW (High water)"),
    ]);
}

#[test]
fn texts_stay_apart_or_together_as_a_browser_shows_them() {
    assert_converts(&[
        ("red<code> </code>fox", "red fox"),
        ("red<code> quick </code>fox", "red `quick` fox"),
        ("red<b> </b>fox", "red fox"),
        ("red<a href=a>&nbsp;fox</a>", "red [fox](SITE/docs/a)"),
        ("red <script>a</script><style>b</style>fox", "red fox"),
        ("red<svg></svg>fox", "red fox"),
        ("red<iframe></iframe>fox", "red fox"),
        ("red<ul></ul>fox", "red\n\nfox"),
        ("<button>red</button><button>fox</button>", "red fox"),
        (
            "<span><div>red</div></span><span><div>fox</div></span>",
            "red\n\nfox",
        ),
        (
            "<span style=display:block>red</span><span style=display:block>fox</span>",
            "red\n\nfox",
        ),
        (
            "<div style=display:flex><span>red</span><span>fox</span></div>",
            "red fox",
        ),
        ("<ruby>東<rp>(</rp><rt>tou</rt><rp>)</rp></ruby>", "東(tou)"),
        (
            "<span>fire</span><span>fox</span><script>a</script>es",
            "firefoxes",
        ),
        (
            "<textarea></span><span>\nb</textarea>",
            "```\n</span><span>\nb\n```",
        ),
    ]);
}

#[test]
fn a_cell_with_a_table_or_a_listing_comes_below_its_table() {
    assert_converts(&[
        (
            "<table><tr><th>Port<th>Tides<tr><td>Hull<td>Today<table><tr><th>High<th>Low<tr><td>6<td>12</table>\
             <tr><td>Leith<td><pre>a\n  b</pre></table>End",
            "| Port | Tides |\n| --- | --- |\n| Hull | [cell 1, below] |\n| Leith | [cell 2, below] |\n\n\
             [Cell 1:]\n\nToday\n\n| High | Low |\n| --- | --- |\n| 6 | 12 |\n\n[Cell 2:]\n\n```\na\n  b\n```\n\nEnd",
        ),
        (
            "<table><tr><td>a<td>1<tr><td>b<td><table><tr><td>2<td>3</table></table>",
            "|  |  |\n| --- | --- |\n| a | 1 |\n| b | [cell 1, below] |\n\n[Cell 1:]\n\n|  |  |\n| --- | --- |\n| 2 | 3 |",
        ),
    ]);
}

#[test]
fn the_deepest_formulas_and_tables_convert() {
    for html in [
        format!("<math>{}<mi>core", "<msqrt>".repeat(190)),
        format!("<pre>{}core", "<code>".repeat(190)),
        "<ol><li>".repeat(97) + "core",
        "<table><tr><th>a<tr><td>".repeat(47) + "core",
        "<span style=display:block aria-checked=true>".repeat(190) + "core",
    ] {
        assert_contains(&converted(HTML, &html), &["core"]);
    }
}
