//! Turns recorded denials into a proposed change of `toolcell.toml`, for `policy:suggest`.
//!
//! Applying a proposal makes exactly the change that its diff shows, or none.

mod judge;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::SystemTime;

use serde::Serialize;
use toolcell_config::FILE_NAME;
use toolcell_core::{AuditRecord, Capability, Cause, Error, text};
use toolcell_policy::{Access, PluginConfig, mask_credentials};
use toolcell_project::{Project, Settings, Snapshot};

use self::judge::{Candidate, Judge, Reason, Suggested};
use crate::edit::{self, Granting};
use crate::entries::project_path;
use crate::show::{AuditFilter, AuditReader, PluginTool};

/// The bounds are for each plugin, so that one cannot crowd out another, nor bury a grant in more
/// than a person reads.
const MAX_DENIALS: usize = 10_000;
const MAX_SUGGESTIONS: usize = 100;
const MAX_EXAMPLES: usize = 3;

pub struct SuggestOptions<'a> {
    pub plugin: Option<&'a str>,
    pub since: Option<SystemTime>,
    /// Whether the proposal is applied with nobody looking. What calls for caution is then left
    /// out.
    pub unattended: bool,
}

#[derive(Serialize)]
pub struct Suggestion {
    pub plugin: String,
    pub capability: Capability,
    /// The entry as the file will have it.
    pub entry: String,
    /// The tools that were denied it.
    pub tools: BTreeSet<String>,
    pub caution: Option<&'static str>,
    #[serde(skip)]
    wanted: Suggested,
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
        let left = self.0.entry(reason).or_insert(LeftOut {
            reason,
            count: 0,
            examples: Vec::new(),
        });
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
    /// The change as a unified diff. It is empty if there are no suggestions.
    pub fn diff(&self) -> String {
        let diff = similar::TextDiff::from_lines(&self.granting.before, &self.granting.after);
        mask_credentials(&diff.unified_diff().header(FILE_NAME, FILE_NAME).to_string())
    }

    /// Makes just the change of [`Self::diff`], or none.
    pub fn apply(self, project: &Project) -> Result<(), Error> {
        self.granting
            .save(&project.host, "policy:suggest", &edit::lock(&project.host)?)
    }
}

/// One plugin's different denials, each with its tool.
type Denials<'a> = BTreeMap<(Capability, String, &'a str), PluginTool<'a>>;

pub fn suggest(project: &Project, options: &SuggestOptions<'_>) -> Result<Proposal, Error> {
    let host = &project.host;
    let snapshot = project.last_snapshot();
    let settings = Settings::read(host)?;
    let config = settings.config()?;
    let mut granting = Granting::new(settings.text.clone());
    if !snapshot
        .plugins
        .iter()
        .all(|loaded| config.plugins.contains(&loaded.config))
    {
        return Err(edit::changed_meanwhile());
    }

    let mut denied = HashMap::<&str, Denials<'_>>::new();
    let mut omissions = Omissions::default();
    let filter = AuditFilter {
        since: options.since,
        ..AuditFilter::default()
    };
    let damaged_lines = AuditReader::of(host).read(&filter, |record| {
        if record.denials.is_empty()
            || options
                .plugin
                .is_some_and(|only| record.plugin.as_deref() != Some(only))
        {
            return;
        }
        let tool = same_tool(&snapshot, &record);
        for denial in record.denials {
            let kept = tool.and_then(|(name, tool)| {
                // A grant that was waiting then may not be now, so the judge decides that later.
                if denial.cause != Cause::Untrusted {
                    judge::mendable(denial.cause)?;
                }
                if denial.reason.is_some() {
                    return Err("refused for a reason that no grant removes");
                }
                let denials = denied.entry(&tool.plugin.config.name).or_default();
                if denials.len() >= MAX_DENIALS {
                    return Err("too many denials; look at fewer with --since");
                }
                denials.insert((denial.capability, denial.resource.clone(), name), tool);
                Ok(())
            });
            kept.unwrap_or_else(|reason| {
                omissions.note(reason, denial.capability, &denial.resource)
            });
        }
    })?;

    let variables = config
        .secrets()
        .filter_map(|secret| secret.source.variable());
    let judge = Judge {
        location: &host.location,
        secret_variables: variables.collect(),
    };
    let mut suggestions = Vec::new();
    for loaded in &snapshot.plugins {
        let denials = denied.remove(&*loaded.config.name).unwrap_or_default();
        let own = narrowest(
            &judge,
            &settings,
            denials,
            options.unattended,
            &mut omissions,
        );
        if !own.is_empty() {
            let off_limits = loaded.grant.files.off_limits.clone();
            granting.add(
                &host.location,
                off_limits,
                &loaded.config,
                loaded.subject.clone(),
                change(&own),
            )?;
        }
        suggestions.extend(own);
    }
    Ok(Proposal {
        suggestions,
        left_out: omissions.0.into_values().collect(),
        damaged_lines,
        granting,
    })
}

/// The tool of `record`, if the same code still serves it.
fn same_tool<'a>(
    snapshot: &'a Snapshot,
    record: &AuditRecord,
) -> Result<(&'a str, PluginTool<'a>), Reason> {
    const GONE: Reason = "its plugin or tool is gone";
    let loaded = snapshot
        .plugin_of(&record.tool)
        .filter(|loaded| record.plugin.as_ref() == Some(&loaded.config.name));
    if record.digest != Some(loaded.ok_or(GONE)?.plugin.digest.to_string()) {
        return Err("its plugin has changed since");
    }
    let (tool, entry) = snapshot.find(&record.tool).map_err(|_| GONE)?;
    Ok((&tool.name, PluginTool::of(entry).ok_or(GONE)?))
}

/// The grants that mend one plugin's denials, without any that another covers.
fn narrowest(
    judge: &Judge<'_>,
    settings: &Settings,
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
                    Suggested::Path(_, path) => project_path(&judge.location.root, path),
                    Suggested::Http(rule) => rule.to_string(),
                    Suggested::Env(name) => name.clone(),
                    Suggested::State => "true".into(),
                };
                let plugin = tool.plugin.config.name.clone();
                let tools = [name.to_owned()].into();
                let found = Suggestion { plugin, capability, entry, tools, caution, wanted };
                match settings.check_flags(&change(std::slice::from_ref(&found))) {
                    Ok(()) => candidates.push(found),
                    Err(_) => omissions.note("more than the ceiling allows", capability, &resource),
                }
            }
        }
    }
    // What covers an entry sorts before it: writing before reading, and a path before those below it.
    candidates.sort_by_cached_key(|found| {
        let order = if found.entry == "." {
            ""
        } else {
            found.entry.trim_start_matches("./")
        };
        (
            found.caution.is_some(),
            found.capability != Capability::Write,
            found.capability,
            order.to_owned(),
        )
    });
    let mut kept: Vec<Suggestion> = Vec::new();
    for candidate in candidates {
        match kept
            .iter()
            .position(|wider| wider.wanted.covers(&candidate.wanted))
        {
            Some(wider) => kept[wider].tools.extend(candidate.tools),
            None if kept.len() < MAX_SUGGESTIONS => kept.push(candidate),
            None => omissions.note(
                "too many grants for one run",
                candidate.capability,
                &candidate.entry,
            ),
        }
    }
    kept
}

fn change(suggestions: &[Suggestion]) -> PluginConfig {
    let mut change = PluginConfig::default();
    for Suggestion { wanted, entry, .. } in suggestions {
        match wanted {
            Suggested::Path(Access::Read, _) => change.read.push(entry.clone()),
            Suggested::Path(Access::Write, _) => change.write.push(entry.clone()),
            Suggested::Http(rule) => change.http.push(rule.clone()),
            Suggested::Env(name) => change.pass_env.push(name.clone()),
            Suggested::State => change.state = true,
        }
    }
    change
}
