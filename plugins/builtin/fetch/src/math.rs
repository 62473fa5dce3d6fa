//! Formulas, as TeX between dollar signs. A renderer writes each formula several times over, for the eye, for screen
//! readers and as its source, and only one of those is kept.

use std::iter::successors;

use htmd::node::Node;

use crate::dom;
use crate::text::{block, one_line};

/// The classes of the elements in which KaTeX, MathJax 2 and MediaWiki put all the copies of one formula.
const RENDERED: [&str; 8] = [
    "katex",
    "MathJax",
    "MathJax_CHTML",
    "MathJax_Display",
    "MathJax_MathML",
    "MathJax_SVG",
    "MathJax_SVG_Display",
    "mwe-math-element",
];
/// The classes of the elements that hold TeX for a script to render.
const UNRENDERED: [&str; 4] = ["math", "math-container", "arithmatex", "js-inline-math"];

/// The Markdown for `node`, if it is a formula. It is empty for a copy of a formula that is given elsewhere.
pub fn formula(node: &Node) -> Option<String> {
    if name(node) == "math" {
        return Some(of_math_element(node));
    }
    if let Some(is_display) = tex_script(node) {
        return Some(delimited(&dom::text(node), is_display));
    }
    if is_copy(node) {
        return Some(String::new());
    }
    if name(node) == "mjx-container" || dom::has_class(node, |class| RENDERED.contains(&class)) {
        return Some(of_rendering(node));
    }
    if name(node) == "math-renderer" || dom::has_class(node, |class| UNRENDERED.contains(&class)) {
        return of_source(node);
    }
    None
}

/// An element's name, without the prefix that XHTML may give it.
fn name<'a>(node: &'a Node) -> &'a str {
    let tag = node.tag_name().unwrap_or_default();
    tag.split_once(':').map_or(tag, |(_, name)| name)
}

fn delimited(tex: &str, is_display: bool) -> String {
    // A comment in TeX ends with its line, so such lines cannot be joined.
    let tex = if tex.contains('%') {
        tex.trim().into()
    } else {
        one_line(tex)
    };
    match is_display {
        _ if tex.is_empty() => tex,
        true => block(&format!("$${tex}$$")),
        false => format!("${tex}$"),
    }
}

/// For the script in which MathJax 2 keeps a formula's source, whether the formula is a block.
fn tex_script(node: &Node) -> Option<bool> {
    let kind = node.attr("type").filter(|_| name(node) == "script")?;
    kind.starts_with("math/tex")
        .then(|| kind.contains("display"))
}

/// Whether `node` is the preview or the rendering that MathJax 2 writes before the script with a formula's source.
pub fn is_copy(node: &Node) -> bool {
    let is_drawn = |node: &Node| {
        dom::has_class(node, |class| {
            class.starts_with("MathJax") || class == "MJXc-display"
        })
    };
    let is_blank = |node: &Node| {
        node.comment().is_some() || node.text().is_some_and(|text| text.trim().is_empty())
    };
    is_drawn(node)
        && successors(node.next_sibling(), Node::next_sibling)
            .take(6)
            .find(|next| !is_blank(next) && !is_drawn(next))
            .is_some_and(|next| tex_script(&next).is_some())
}

fn of_rendering(node: &Node) -> String {
    if let Some(math) = node.find(|node| name(node) == "math") {
        return of_math_element(&math);
    }
    let is_display = matches!(node.attr("display").as_deref(), Some("true" | "block"));
    if let Some(tex) = dom::find_map(node, |node| dom::attribute(node, &["data-latex", "alt"])) {
        return delimited(&tex, is_display);
    }
    // Only the positions of the symbols say what is a power or a fraction, so the reader has to be warned.
    match dom::attribute(node, &["aria-label"]) {
        Some(spoken) => format!("[formula: {}]", one_line(&spoken)),
        None => match one_line(&dom::text(node).replace('\u{200b}', "")).as_str() {
            "" => "[formula, only drawn]".into(),
            symbols => format!("[formula, without its layout: {symbols}]"),
        },
    }
}

/// TeX that a script would render is kept as it is, since Markdown's escapes would change it.
fn of_source(node: &Node) -> Option<String> {
    let text = node
        .first_child()
        .filter(|only| only.next_sibling().is_none())?;
    let text = text.text()?;
    let tex = text.trim();
    let delimiters = [
        ("$$", "$$", true),
        ("\\[", "\\]", true),
        ("$", "$", false),
        ("\\(", "\\)", false),
    ];
    for (open, close, is_display) in delimiters {
        if let Some(inner) = tex
            .strip_prefix(open)
            .and_then(|rest| rest.strip_suffix(close))
        {
            return Some(delimited(inner, is_display));
        }
    }
    let has = |wanted: [&str; 2]| dom::has_class(node, |class| wanted.contains(&class));
    let is_display = tex.starts_with("\\begin{") || has(["math-display", "display"]);
    (is_display || has(["math-inline", "inline"])).then(|| delimited(tex, is_display))
}

fn of_math_element(math: &Node) -> String {
    let tex = annotation(math)
        .or_else(|| dom::attribute(math, &["data-latex"]))
        .unwrap_or_else(|| to_tex(math));
    delimited(&tex, math.attr("display").as_deref() == Some("block"))
}

/// The TeX source of the whole of `node`, if it is given.
fn annotation(node: &Node) -> Option<String> {
    let children = node.children();
    let mut elements = children.iter().filter(|child| child.tag_name().is_some());
    if name(node) != "semantics" {
        let only = elements
            .next()
            .filter(|_| name(node) == "math" && elements.next().is_none())?;
        return annotation(&only);
    }
    let is_tex = |child: &Node| {
        let encoding = dom::attribute(child, &["encoding"])
            .unwrap_or_default()
            .to_ascii_lowercase();
        name(child) == "annotation"
            && (encoding.ends_with("x-tex") || encoding.ends_with("latex") || encoding == "tex")
    };
    elements.find(is_tex).map(|source| dom::text(&source))
}

/// Presentation MathML as TeX. Symbols stay the characters that they are.
fn to_tex(node: &Node) -> String {
    let token = || escaped(&one_line(&dom::text(node)));
    match name(node) {
        "" | "mn" | "mo" => return token(),
        "mi" if token().chars().count() > 1 => return format!("\\operatorname{{{}}}", token()),
        "mi" => return styled(node, token()),
        "mtext" | "ms" => return format!("\\text{{{}}}", escaped(&dom::text(node))),
        "mspace" => return "\\ ".into(),
        "annotation" | "annotation-xml" | "mphantom" => return String::new(),
        _ => {}
    }
    let children = node.children();
    let is_part = |child: &Node| child.tag_name().is_some() || !dom::text(child).trim().is_empty();
    let parts: Vec<_> = children
        .iter()
        .filter(is_part)
        .map(|child| to_tex(&child))
        .collect();
    let attribute = |name, default: &str| {
        node.attr(name)
            .map_or(default.into(), |value| escaped(&value))
    };
    match (name(node), parts.as_slice()) {
        ("msup", [base, over]) => format!("{}^{{{over}}}", grouped(base)),
        ("msub", [base, under]) => format!("{}_{{{under}}}", grouped(base)),
        ("msubsup" | "munderover", [base, under, over]) => {
            format!("{}_{{{under}}}^{{{over}}}", grouped(base))
        }
        ("mover", [base, over]) => format!("\\overset{{{over}}}{{{base}}}"),
        ("munder", [base, under]) => format!("\\underset{{{under}}}{{{base}}}"),
        ("mfrac", [over, under]) if has_no_bar(node) => format!("{{{over} \\atop {under}}}"),
        ("mfrac", [over, under]) => format!("\\frac{{{over}}}{{{under}}}"),
        ("mroot", [base, index]) => format!("\\sqrt[{index}]{{{base}}}"),
        ("msqrt", _) => format!("\\sqrt{{{}}}", row(&parts)),
        ("menclose", _) => format!(
            "\\enclose{{{}}}{{{}}}",
            attribute("notation", "longdiv"),
            row(&parts)
        ),
        ("mtable", _) => format!("\\begin{{matrix}}{}\\end{{matrix}}", parts.join(" \\\\ ")),
        ("mtr" | "mlabeledtr", _) => parts.join(" & "),
        ("mfenced", _) => {
            let separator: String = attribute("separators", ",")
                .trim()
                .chars()
                .take(1)
                .collect();
            attribute("open", "(") + &parts.join(&separator) + &attribute("close", ")")
        }
        ("mmultiscripts", [base, scripts @ ..]) => {
            let elements = children.iter().filter(is_part).skip(1);
            let before = elements
                .take_while(|child| name(child) != "mprescripts")
                .count();
            let (after, before) = scripts.split_at(before);
            let before = pairs(before.get(1..).unwrap_or_default());
            format!("{before}{}{}", grouped(base), pairs(after))
        }
        ("semantics" | "maction", [shown, ..]) => shown.clone(),
        _ => row(&parts),
    }
}

/// Joins the parts of a row. Two numbers in a row must not read as one.
fn row(parts: &[String]) -> String {
    let mut tex = String::new();
    for part in parts {
        let is_digit = |c: char| c.is_ascii_digit();
        if tex.ends_with(is_digit) && part.starts_with(is_digit) {
            tex += "\\,";
        }
        tex += part;
    }
    tex
}

/// Subscripts and superscripts, which come in turns.
fn pairs(scripts: &[String]) -> String {
    let mut tex = String::new();
    for pair in scripts.chunks(2) {
        tex += "{}";
        for (mark, script) in ["_", "^"]
            .into_iter()
            .zip(pair)
            .filter(|(_, script)| !script.is_empty())
        {
            tex.extend([mark, "{", script, "}"]);
        }
    }
    tex
}

/// A script belongs to the whole of its base.
fn grouped(base: &str) -> String {
    let is_number = !base.is_empty() && base.bytes().all(|byte| byte.is_ascii_digit());
    if is_number || base.chars().count() == 1 {
        return base.into();
    }
    format!("{{{base}}}")
}

/// A letter's typeface is part of its meaning, as with the set of real numbers.
fn styled(node: &Node, letter: String) -> String {
    let command = match node.attr("mathvariant").as_deref() {
        Some("bold" | "bold-italic") => "mathbf",
        Some("double-struck") => "mathbb",
        Some("script") => "mathcal",
        Some("fraktur") => "mathfrak",
        _ => return letter,
    };
    format!("\\{command}{{{letter}}}")
}

fn has_no_bar(fraction: &Node) -> bool {
    let thickness = fraction.attr("linethickness");
    thickness.is_some_and(|thickness| {
        thickness.trim_end_matches(char::is_alphabetic).parse() == Ok(0_u8)
    })
}

fn escaped(text: &str) -> String {
    let mut tex = String::new();
    for character in text.chars() {
        match character {
            // Invisible operators, such as the one between a function and its argument.
            '\u{2061}'..='\u{2064}' => {}
            '\\' => tex += "\\backslash ",
            '{' | '}' | '$' | '%' | '&' | '#' | '_' => tex.extend(['\\', character]),
            _ => tex.push(character),
        }
    }
    tex
}
