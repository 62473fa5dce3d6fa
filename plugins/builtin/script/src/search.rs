//! `search_tools`: ranks the tools that a script may call, and fits the best into a page.

use common::{PAGE_BYTES, ranking};
use toolcell_sdk::calls::{self, Summary};

use crate::declaration;

/// How many of the next best tools are named after those that are declared.
const RUNNERS_UP: usize = 15;
const RUNNERS_UP_BYTES: usize = RUNNERS_UP * 66 + 100;

pub fn search(query: &str, limit: usize) -> String {
    let tools = calls::list();
    if tools.is_empty() {
        return "// A script can call no tool. Only the user can grant some, with --allow-call or `calls`.".into();
    }
    if query.trim_matches([' ', '*']).is_empty() {
        return names(&tools);
    }
    let mut found = best_first(&tools, query).into_iter().peekable();
    if found.peek().is_none() {
        let count = tools.len();
        return format!(
            "// None of the {count} tools has those words. An empty query lists their names."
        );
    }
    let mut text = String::from("declare const tools: {\n");
    for _ in 0..limit {
        let Some(tool) = found.peek().and_then(|name| calls::describe(name)) else {
            break;
        };
        let declared = declaration::of_tool(&tool);
        if text.len() + declared.len() + RUNNERS_UP_BYTES > PAGE_BYTES {
            break;
        }
        text += &declared;
        found.next();
    }
    text += "};";
    let others = Vec::from_iter(found.take(RUNNERS_UP));
    if !others.is_empty() {
        text += &format!("\n// Next best: {}", others.join(", "));
    }
    text
}

/// The names of the tools that fit `query`. One that the query names comes before all others.
fn best_first<'a>(tools: &'a [Summary], query: &str) -> Vec<&'a str> {
    // A word in a name says more than one in a description, so the name counts twice.
    let text = |Summary {
                    name, description, ..
                }: &Summary| format!("{name} {name} {description}");
    // The ranking puts the later of two equals first, and here the earlier should be.
    let tools = Vec::from_iter(tools.iter().rev());
    let texts = Vec::from_iter(tools.iter().copied().map(text));
    let order = ranking::best_first(texts.iter().map(String::as_str), query);
    let mut names = Vec::from_iter(order.into_iter().map(|at| &*tools[at].name));
    let words = Vec::from_iter(query.split(|c: char| !c.is_alphanumeric() && c != '_'));
    names.sort_by_key(|name| !words.contains(name));
    names
}

fn names(tools: &[Summary]) -> String {
    let mut text = format!("// The {} tools:", tools.len());
    for (shown, tool) in tools.iter().enumerate() {
        if text.len() > PAGE_BYTES {
            return format!(
                "{text}\n// And {} more, which a query finds.",
                tools.len() - shown
            );
        }
        text.extend([" ", &tool.name]);
    }
    text
}
