//! `policy:show`, which prints a table of what each tool can really do, and flags the tools that
//! could send files out.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::process::ExitCode;

use clap::Args;
use toolcell::Error;
use toolcell_core::text;
use toolcell_manage::show::{
    self, ClientSummary, Exposure, FlowOverview, Overview, PluginSummary, ToolAuthority,
};
use toolcell_manage::{project_path, trust};

use crate::print;
use crate::project_flags::ProjectFlags;

const WIDTH: usize = 100;
const TOOLS_WIDTH: usize = 34;
const LABEL_WIDTH: usize = 8;

#[derive(Args)]
pub struct Show {
    /// Only this plugin [default: all]
    plugin: Option<String>,
    /// What this client of `mcp:serve --http` can do
    #[arg(long, value_name = "NAME")]
    client: Option<String>,
    /// Print it as JSON
    #[arg(long)]
    json: bool,
}

impl Show {
    pub async fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        let project = flags.load(flags.options()?).await?;
        let plugin = self.plugin.as_deref();
        plugin.map_or(Ok(()), |plugin| {
            trust::check_plugin_is_loaded(&project, plugin)
        })?;
        let client = (self.client.as_ref())
            .map(|name| show::find_client(&project, name))
            .transpose()?;
        let overview = show::overview(&project, plugin, client.as_ref());
        if overview.plugins.is_empty() && client.is_none() {
            print::notes(["toolcell.toml names no plugin."]);
        }
        Ok(if self.json {
            print::json(&overview)
        } else {
            print::lines(render(&overview))
        })
    }
}

fn render(
    Overview {
        root,
        plugins,
        tools,
        flags,
        flow,
        clients,
    }: &Overview,
) -> Vec<String> {
    let flag_of: HashMap<&String, &Exposure> = flags
        .iter()
        .flat_map(|flag| flag.tools.iter().map(move |tool| (tool, flag)))
        .collect();
    let mut entries: HashMap<&String, Vec<String>> = tools
        .iter()
        .map(|tool| {
            (
                &tool.tool,
                entries(root, tool, flag_of.get(&tool.tool).copied()),
            )
        })
        .collect();
    let mut blocks: Vec<_> = plugins
        .iter()
        .map(|plugin| table(root, plugin, &mut entries))
        .collect();

    // A plain component's many tools are often flagged for one reason, which is said once.
    for wildcard in [true, false] {
        let (alone, linked): (Vec<_>, Vec<_>) = flags
            .iter()
            .filter(|flag| flag.wildcard == wildcard)
            .partition(|flag| flag.links.is_empty());
        let (mark, hosts) = mark(wildcard);
        if !alone.is_empty() {
            let mut block = vec![format!(
                "{mark} Each of these can read files, and send them to {hosts}:"
            )];
            block.extend(hanging("   ", alone.iter().flat_map(|flag| &flag.tools)));
            blocks.push(block);
        }
        blocks.extend(linked.into_iter().map(|flag| linked_flag(root, flag)));
    }
    blocks.extend((!tools.is_empty()).then(|| rule_across_calls(flow, tools)));
    blocks.extend((!clients.is_empty()).then(|| clients.iter().flat_map(client_lines).collect()));
    blocks.join(&String::new())
}

fn client_lines(client: &ClientSummary) -> [String; 2] {
    let rate = client.rate.as_ref().map(|rate| format!(", and {rate}"));
    let limits = format!(
        "   {} at once{}",
        text::counted(client.concurrency, "call"),
        rate.unwrap_or_default()
    );
    [client.summary.clone(), limits]
}

fn rule_across_calls(flow: &FlowOverview, tools: &[ToolAuthority]) -> Vec<String> {
    if flow.mode == "off" {
        return vec!["The rule across calls is off.".into()];
    }
    let mut lines = vec![format!("The rule across calls is in mode {}.", flow.mode)];
    lines.extend(hanging("   known:   ", &flow.known));
    lines.extend(hanging("   outside: ", &flow.outside));
    lines.extend((!flow.grants_vouch).then(|| "   No grant vouches for a host.".into()));
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for tool in tools {
        alike
            .entry(&tool.flow.summary)
            .or_default()
            .push(&tool.tool);
    }
    for (summary, tools) in alike {
        lines.push(format!("   {summary}:"));
        lines.extend(hanging("      ", tools));
    }
    if !flow.unlabelled.is_empty() {
        lines.push(
            "   These remote tools have no label, so after strangers' text each call of them asks:"
                .into(),
        );
        lines.extend(hanging("      ", &flow.unlabelled));
    }
    lines
}

fn mark(wildcard: bool) -> (&'static str, &'static str) {
    if wildcard {
        ("!!", "any host that a wildcard allows")
    } else {
        ("! ", "a named host")
    }
}

fn linked_flag(root: &Path, flag: &Exposure) -> Vec<String> {
    let (mark, hosts) = mark(flag.wildcard);
    let mut lines = vec![format!(
        "{mark} Together these can read files, and send them to {hosts}:"
    )];
    lines.extend(hanging("   read files:  ", &flag.readers));
    lines.extend(hanging("   reach hosts: ", &flag.senders));
    for link in &flag.links {
        lines.push(match link.through {
            "state" => format!("   linked by the state of {}:", link.name),
            _ => format!(
                "   linked by writing and reading {}:",
                project_path(root, Path::new(&link.name))
            ),
        });
        lines.extend(hanging("                ", &link.tools));
    }
    lines
}

/// One plugin's table, in which tools with the same entries share a row.
fn table(
    root: &Path,
    plugin: &PluginSummary,
    entries: &mut HashMap<&String, Vec<String>>,
) -> Vec<String> {
    let mut rows = HashMap::<Vec<String>, (usize, Vec<&String>)>::new();
    for (position, tool) in plugin.tools.iter().enumerate() {
        rows.entry(entries.remove(tool).unwrap_or_default())
            .or_insert((position, Vec::new()))
            .1
            .push(tool);
    }
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|(_, (position, _))| *position);

    let mut lines = vec![format!(
        "{} ({}), sandbox: {}",
        plugin.name, plugin.source, plugin.sandbox
    )];
    for (entries, (_, tools)) in rows {
        lines.push(format!("  {}", "-".repeat(WIDTH - 2)));
        let mut names = wrap(tools, TOOLS_WIDTH);
        // Names that are too long for their column go above it.
        if names.iter().any(|line| line.len() > TOOLS_WIDTH) {
            lines.extend(names.drain(..).map(|line| format!("  {line}")));
        }
        for index in 0..names.len().max(entries.len()) {
            let [left, right] =
                [&names, &entries].map(|cell| cell.get(index).map_or("", String::as_str));
            lines.push(
                format!("  {left:TOOLS_WIDTH$}  {right}")
                    .trim_end()
                    .to_owned(),
            );
        }
    }
    if !plugin.waiting.is_empty() {
        lines.push(format!("  {}", "-".repeat(WIDTH - 2)));
        lines.push(format!(
            "  waiting for `toolcell policy:trust {}`, and not counted above:",
            plugin.name
        ));
        lines.extend(
            plugin
                .waiting
                .iter()
                .map(|grant| match grant.split_once(' ') {
                    Some((access @ ("read" | "write"), path)) => {
                        format!("    {access} {}", project_path(root, Path::new(path)))
                    }
                    _ => format!("    {grant}"),
                }),
        );
    }
    lines
}

/// The right-hand cell of a tool's row.
fn entries(root: &Path, tool: &ToolAuthority, flag: Option<&Exposure>) -> Vec<String> {
    let mut lines = Vec::new();
    let mut add = |label: &str, values: Vec<String>| {
        for (index, value) in values.iter().enumerate() {
            lines.push(format!(
                "{:LABEL_WIDTH$}{value}",
                if index == 0 { label } else { "" }
            ));
        }
    };
    let room = WIDTH - TOOLS_WIDTH - LABEL_WIDTH - 4;
    let in_two_lines = |secret: &String| match secret.split_once(" in ") {
        Some((destination, place)) => vec![destination.to_owned(), format!("  in {place}")],
        None => vec![secret.clone()],
    };
    for alike in tool.reach(root).chunk_by(|a, b| a.0 == b.0) {
        let (label, entries) = (alike[0].0, alike.iter().map(|(_, entry)| entry));
        match label {
            "deny" | "env" => add(label, wrap(entries, room)),
            "secret" => add(label, entries.flat_map(in_two_lines).collect()),
            _ => add(label, entries.cloned().collect()),
        }
    }
    if let Some(flag) = flag {
        let how = if flag.links.is_empty() {
            "can send files out"
        } else {
            "can send files out, with other tools"
        };
        add(mark(flag.wildcard).0, vec![format!("{how}: see below")]);
    }
    if lines.is_empty() {
        vec!["nothing".into()]
    } else {
        lines
    }
}

/// A list with commas, in lines of at most `width` where its items allow.
fn wrap<'a>(items: impl IntoIterator<Item = &'a String>, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for item in items.into_iter().map(|item| text::one_line(item)) {
        match lines.last_mut() {
            Some(line) if line.len() + item.len() + 3 <= width => line.extend([", ", &item]),
            last => {
                last.into_iter().for_each(|line| line.push(','));
                lines.push(item.into_owned());
            }
        }
    }
    lines
}

fn hanging<'a>(label: &str, items: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let indent = label.len();
    let lines = wrap(items, WIDTH - indent).into_iter().enumerate();
    lines
        .map(|(index, line)| format!("{:indent$}{line}", if index == 0 { label } else { "" }))
        .collect()
}
