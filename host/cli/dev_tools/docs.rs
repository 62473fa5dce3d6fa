//! The manual, as the binary carries it.

use serde_json::{Value, json};
use toolcell_core::text;

use toolcell::{ErrorKind, ToolError};

macro_rules! pages {
    ($($name:literal)*) => {
        &[$(($name, include_str!(concat!("../../../docs/", $name, ".md"))),)* ("plugin.wit", include_str!("../../../wit/plugin.wit"))]
    };
}

const PAGES: &[(&str, &str)] = pages!["using-tools" "writing-plugins" "python" "javascript" "built-servers" "other-languages" "components" "wasi-commands" "remote-servers" "types" "clients" "adapters" "builtins" "fetch" "git" "openapi" "scripts" "flows" "agent" "providers" "installing" "sources" "lock" "deployment" "rollout" "sign-in" "monitoring" "ceiling" "replicas" "audit" "files" "writes" "history" "page" "performance" "configuration" "commands" "security" "architecture"];

pub fn list() -> Value {
    let entry = |(name, page): &(&str, &str)| {
        let title = page
            .lines()
            .next()
            .unwrap_or_default()
            .trim_start_matches(['#', '/', ' ']);
        let sections: Vec<_> = page
            .lines()
            .filter_map(|line| line.strip_prefix("## "))
            .collect();
        json!({"name": name, "title": title, "sections": sections})
    };
    json!({"pages": PAGES.iter().map(entry).collect::<Vec<_>>()})
}

pub fn read(name: &str) -> Result<Value, ToolError> {
    // Pages link to each other by file name.
    let wanted = name
        .split('#')
        .next()
        .unwrap_or(name)
        .rsplit('/')
        .next()
        .unwrap_or(name)
        .trim_end_matches(".md");
    let found = PAGES.iter().find(|(name, _)| *name == wanted);
    found.map(|(_, page)| Value::from(*page)).ok_or_else(|| {
        let advice = text::suggestion(wanted, PAGES.iter().map(|(name, _)| *name));
        ToolError::new(
            ErrorKind::InvalidArguments,
            format!("there is no such page; {advice}"),
        )
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_page_of_the_manual_is_carried() {
        for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs")).unwrap() {
            let name = entry.unwrap().file_name().into_string().unwrap();
            assert_eq!(super::read(&name).is_ok(), name.ends_with(".md"), "{name}");
        }
    }
}
