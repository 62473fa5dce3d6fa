//! `policy:suggest`: from recorded denials to a change of `toolcell.toml`.

mod judge;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::SystemTime;

use serde::Serialize;
use toolcell_core::config::network::mask_credentials;
use toolcell_core::config::{FILE_NAME, PluginConfig, SecretSource};
use toolcell_core::policy::Access;
use toolcell_core::text;

use self::judge::{Candidate, Judge, Reason, Wanted};
use super::edit::{self, Granting};
use super::{AuditReader, project_path};
use crate::ceiling::Ceilings;
use crate::registry::{Registry, Runner, Sandboxed};
use crate::{AuditRecord, Capability, Cause, Error, Toolcell};

/// For each plugin, so that one cannot crowd out another, nor bury a grant in more than a person reads.
const MAX_DENIALS: usize = 10_000;
const MAX_SUGGESTIONS: usize = 100;
const MAX_EXAMPLES: usize = 3;

pub struct SuggestOptions<'a> {
    pub plugin: Option<&'a str>,
    pub since: Option<SystemTime>,
    /// Nobody will look before it is applied, so what calls for caution is left out.
    pub unattended: bool,
}

#[derive(Serialize)]
pub struct Suggestion {
    pub plugin: String,
    pub capability: Capability,
    /// As the file will have it.
    pub entry: String,
    /// The tools that were denied it.
    pub tools: BTreeSet<String>,
    pub caution: Option<&'static str>,
    #[serde(skip)]
    wanted: Wanted,
}

#[derive(Serialize)]
pub struct LeftOut {
    pub reason: &'static str,
    pub count: usize,
    pub examples: Vec<String>,
}

#[derive(Default)]
struct Omissions(BTreeMap<Reason, LeftOut>);

impl Omissions {
    fn note(&mut self, reason: Reason, capability: Capability, resource: &str) {
        let left = self.0.entry(reason).or_insert(LeftOut { reason, count: 0, examples: Vec::new() });
        left.count += 1;
        let example = format!("{capability} {}", text::shorten(resource, 200));
        if left.examples.len() < MAX_EXAMPLES && !left.examples.contains(&example) {
            left.examples.push(example);
        }
    }
}

pub struct Proposal {
    pub suggestions: Vec<Suggestion>,
    pub left_out: Vec<LeftOut>,
    pub damaged_lines: usize,
    granting: Granting,
}

impl Proposal {
    /// In unified format. It is empty if there are no suggestions.
    pub fn diff(&self) -> String {
        let diff = similar::TextDiff::from_lines(&self.granting.before, &self.granting.after);
        mask_credentials(&diff.unified_diff().header(FILE_NAME, FILE_NAME).to_string())
    }

    /// Makes just the change of [`Self::diff`], or none.
    pub fn apply(self, toolcell: &Toolcell) -> Result<(), Error> {
        self.granting.save(toolcell.host(), &edit::lock(toolcell.host())?)
    }
}

/// One plugin's different denials, each with its tool.
type Denials<'a> = BTreeMap<(Capability, String, &'a str), &'a Sandboxed>;

pub fn suggest(toolcell: &Toolcell, options: &SuggestOptions<'_>) -> Result<Proposal, Error> {
    let (host, registry) = (toolcell.host(), toolcell.registry());
    let mut granting = Granting::new(host.project.read_file()?);
    let ceilings = Ceilings::load(&host.builder)?;
    let config = ceilings.parse(&host.project, FILE_NAME, &granting.before)?;
    if !registry.plugins.iter().all(|loaded| config.plugins.contains(&loaded.config)) {
        return Err(edit::changed_meanwhile());
    }

    let (mut denied, mut omissions) = (HashMap::<&str, Denials<'_>>::new(), Omissions::default());
    let damaged_lines = AuditReader::of(host).read(options.since, |record| {
        if record.denials.is_empty()
            || options.plugin.is_some_and(|only| record.plugin.as_deref() != Some(only))
        {
            return;
        }
        let tool = same_tool(&registry, &record);
        for denial in record.denials {
            let kept = tool.and_then(|(name, tool)| {
                // Whether it still waits is found out later.
                if denial.cause != Cause::Untrusted {
                    judge::mendable(denial.cause)?;
                }
                let denials = denied.entry(&tool.plugin.config.name).or_default();
                if denials.len() >= MAX_DENIALS {
                    return Err("too many denials; look at fewer with --since");
                }
                denials.insert((denial.capability, denial.resource.clone(), name), tool);
                Ok(())
            });
            kept.unwrap_or_else(|reason| omissions.note(reason, denial.capability, &denial.resource));
        }
    })?;

    let variables = config.secrets().filter_map(|secret| match &secret.source {
        SecretSource::Env(name) => Some(name.as_str()),
        SecretSource::File(_) => None,
    });
    let judge = Judge { project: &host.project, secret_variables: variables.collect() };
    let mut suggestions = Vec::new();
    for loaded in &registry.plugins {
        let denials = denied.remove(&*loaded.config.name).unwrap_or_default();
        let own = narrowest(&judge, &ceilings, denials, options.unattended, &mut omissions);
        if !own.is_empty() {
            let off_limits = loaded.grant.files.off_limits.clone();
            granting.add(
                &host.project,
                off_limits,
                &loaded.config,
                loaded.to_approve.subject().to_owned(),
                change(&own),
            )?;
        }
        suggestions.extend(own);
    }
    Ok(Proposal { suggestions, left_out: omissions.0.into_values().collect(), damaged_lines, granting })
}

/// The tool of `record`, if the same code still serves it.
fn same_tool<'a>(registry: &'a Registry, record: &AuditRecord) -> Result<(&'a str, &'a Sandboxed), Reason> {
    const GONE: Reason = "its plugin or tool is gone";
    let loaded =
        registry.plugin_of(&record.tool).filter(|loaded| record.plugin.as_ref() == Some(&loaded.config.name));
    if record.digest != Some(loaded.ok_or(GONE)?.plugin.digest.to_string()) {
        return Err("its plugin has changed since");
    }
    match registry.find(&record.tool).map(|(tool, entry)| (tool, &entry.runner)) {
        Ok((tool, Runner::Sandboxed(sandboxed))) => Ok((&tool.name, sandboxed)),
        _ => Err(GONE),
    }
}

/// The grants that mend one plugin's denials, without any that another covers.
fn narrowest(
    judge: &Judge<'_>,
    ceilings: &Ceilings,
    denials: Denials<'_>,
    unattended: bool,
    omissions: &mut Omissions,
) -> Vec<Suggestion> {
    let mut candidates = Vec::new();
    for ((capability, resource, name), tool) in denials {
        match judge.judge(tool, capability, &resource) {
            Err(reason) => omissions.note(reason, capability, &resource),
            Ok(Candidate { caution: Some(_), .. }) if unattended => omissions.note(
                "marked for caution; confirm on a terminal without --yes, or use `toolcell policy:grant`",
                capability,
                &resource,
            ),
            Ok(Candidate { wanted, caution }) => {
                let entry = match &wanted {
                    Wanted::Path(_, path) => project_path(&judge.project.root, path),
                    Wanted::Http(rule) => rule.to_string(),
                    Wanted::Env(name) => name.clone(),
                    Wanted::State => "true".into(),
                };
                let (plugin, tools) = (tool.plugin.config.name.clone(), [name.to_owned()].into());
                let found = Suggestion { plugin, capability, entry, tools, caution, wanted };
                match ceilings.check_flags(judge.project, &change(std::slice::from_ref(&found))) {
                    Ok(()) => candidates.push(found),
                    Err(_) => omissions.note("more than the ceiling allows", capability, &resource),
                }
            }
        }
    }
    // What covers an entry sorts before it: writing before reading, and a path before those below it.
    candidates.sort_by_cached_key(|found| {
        let order = if found.entry == "." { "" } else { found.entry.trim_start_matches("./") };
        (found.caution.is_some(), found.capability != Capability::Write, found.capability, order.to_owned())
    });
    let mut kept: Vec<Suggestion> = Vec::new();
    for candidate in candidates {
        match kept.iter().position(|wider| wider.wanted.covers(&candidate.wanted)) {
            Some(wider) => kept[wider].tools.extend(candidate.tools),
            None if kept.len() < MAX_SUGGESTIONS => kept.push(candidate),
            None => omissions.note("too many grants for one run", candidate.capability, &candidate.entry),
        }
    }
    kept
}

fn change(suggestions: &[Suggestion]) -> PluginConfig {
    let mut change = PluginConfig::default();
    for Suggestion { wanted, entry, .. } in suggestions {
        match wanted {
            Wanted::Path(Access::Read, _) => change.read.push(entry.clone()),
            Wanted::Path(Access::Write, _) => change.write.push(entry.clone()),
            Wanted::Http(rule) => change.http.push(rule.clone()),
            Wanted::Env(name) => change.pass_env.push(name.clone()),
            Wanted::State => change.state = true,
        }
    }
    change
}
