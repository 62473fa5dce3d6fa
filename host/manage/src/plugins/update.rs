//! Updates pins in two steps: [`Updates::prepare`] fetches and compares, and [`Updates::apply`]
//! pins the bytes that were shown.
//!
//! An update carries approved grants over to the new digest, and grants nothing new.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use similar::TextDiff;
use toolcell_config::FILE_NAME;
use toolcell_core::{Cause, Error, Sandbox};
use toolcell_policy::{Approvable, Approved, PluginConfig, Source};
use toolcell_project::{Host, Options, Plugin, Settings, check_fit, pins, state};
use toolcell_store::{Approvals, LOCK_FILE, Lock, Pin};

use super::offers::{self, Offer};
use super::{files, review};
use crate::{edit, on_record};

/// How long to search for the shortest diff. After that the diff is still right, but may be longer.
const DIFF_PATIENCE: Duration = Duration::from_secs(2);

/// How one plugin's source differs from its pin.
#[derive(Serialize)]
pub struct Update {
    pub plugin: String,
    pub source: String,
    pub digest: String,
    pub sandbox: Sandbox,
    /// The diff of the plugin's entry in the lock file.
    pub diff: String,
    pub warnings: Vec<String>,
    /// The approved grants that the new digest would have.
    pub carried: Vec<String>,
    /// The grants in its table that would not be approved.
    pub waiting: Vec<String>,
    /// The command that approves the waiting grants.
    #[serde(skip)]
    pub trust: Option<String>,
    /// New needs that its table does not meet.
    pub ungranted: Vec<Offer>,
    #[serde(skip)]
    old: Option<Pin>,
    #[serde(skip)]
    new: Pin,
    #[serde(skip)]
    approved: Option<Approved>,
    #[serde(skip)]
    loaded: Arc<Plugin>,
}

/// Updates that have been fetched and checked, and not yet pinned.
pub struct Updates {
    pub changed: Vec<Update>,
    pub unchanged: Vec<String>,
    seen: Settings,
}

impl Updates {
    /// Looks for an update of one plugin, or of all that belong in the lock file.
    pub async fn prepare(options: Options, plugin: Option<&str>) -> Result<Self, Error> {
        let host = Host::open(options)?;
        let seen = Settings::read(&host)?;
        // A project that asks for more than a ceiling allows is not updated.
        seen.config()?;
        if let Some(name) = plugin
            && !host.is_pinned(edit::find(&seen.written, name)?)
        {
            return Err(Error::new(format!(
                "`{name}` has no pin to update: a built-in follows toolcell, and one with `pin = false` its source"
            )));
        }
        let mut changed = Vec::new();
        let mut unchanged = Vec::new();
        let is_named = |table: &&PluginConfig| plugin.is_none_or(|name| name == table.name);
        for table in seen
            .written
            .plugins
            .iter()
            .filter(is_named)
            .filter(|table| host.is_pinned(table))
        {
            let found = compare(&seen, table).await;
            match found.map_err(|error| error.context(format!("cannot update `{}`", table.name)))? {
                Some(update) => changed.push(update),
                None => unchanged.push(table.name.clone()),
            }
        }
        let updates = Self {
            changed,
            unchanged,
            seen,
        };
        updates
            .check_others(updates.seen.lock()?)
            .await
            .map(|()| updates)
    }

    /// Refuses a tool's name or a published type that clashes with another plugin's.
    async fn check_others(&self, lock: &Lock) -> Result<(), Error> {
        let config = &*self.seen.written;
        let mut after = lock.clone();
        after.plugins.extend(
            self.changed
                .iter()
                .map(|update| (update.plugin.clone(), update.new.clone())),
        );
        for Update {
            plugin,
            old,
            new,
            loaded,
            ..
        } in &self.changed
        {
            let table = edit::find(config, plugin)?;
            review::check_types(&self.seen, config, &after, plugin, &loaded.description).await?;
            let had: HashSet<_> = old
                .iter()
                .flat_map(|old| pins::tool_names(table, old))
                .collect();
            let taken = review::taken_names(&self.seen, config, &after, plugin).await;
            let mut gained = pins::tool_names(table, new)
                .into_iter()
                .filter(|name| !had.contains(name));
            if let Some((tool, holder)) = gained.find_map(|name| taken.get_key_value(&name)) {
                return Err(Error::new(format!(
                    "cannot update `{plugin}`: the name of its new tool `{tool}` is taken by the plugin `{holder}`; give one of them a `prefix` or an `only` in {FILE_NAME}"
                )));
            }
        }
        Ok(())
    }

    pub fn check_not_locked(&self) -> Result<(), Error> {
        let refuse = |first: &Update| {
            files::check_not_locked(&self.seen.host, &format!("update `{}`", first.plugin))
        };
        self.changed.first().map_or(Ok(()), refuse)
    }

    /// Pins the bytes that were shown, whatever their sources have become since.
    pub async fn apply(&self) -> Result<(), Error> {
        self.check_not_locked()?;
        let host = &self.seen.host;
        let root = &self.seen.host.location.root;
        let _turn = edit::lock(host)?;
        let now = Settings::read(host)?;
        let lock = now.lock()?;
        let is_current = |update: &Update| lock.plugins.get(&update.plugin) == update.old.as_ref();
        if now.written != self.seen.written || !self.changed.iter().all(is_current) {
            return Err(Error::new(format!(
                "{FILE_NAME} or {LOCK_FILE} has changed meanwhile, so nothing was updated; run this again"
            )));
        }
        self.check_others(lock).await?;
        files::all_or_nothing(host, || {
            Lock::update(&host.home, root, |lock| {
                lock.plugins.extend(
                    self.changed
                        .iter()
                        .map(|update| (update.plugin.clone(), update.new.clone())),
                );
                Ok(())
            })?;
            Approvals::update(&host.home, root, |stored| {
                stored.plugins.extend(
                    self.changed.iter().filter_map(|update| {
                        Some((update.plugin.clone(), update.approved.clone()?))
                    }),
                );
            })
        })?;
        for update in &self.changed {
            let carried = update
                .carried
                .iter()
                .map(|grant| format!("approved {grant}"));
            let rights = [format!("pinned {}", update.digest)]
                .into_iter()
                .chain(carried);
            on_record::rights(host, "plugin:update", Some(&update.plugin), rights);
        }
        Ok(())
    }
}

async fn compare(seen: &Settings, table: &PluginConfig) -> Result<Option<Update>, Error> {
    let name = &table.name;
    let config = &*seen.written;
    let (plugin, new) = review::fetch(seen, table).await?;
    let old = seen.lock()?.plugins.get(name);
    if old == Some(&new) {
        return Ok(None);
    }
    let description = &plugin.description;
    check_fit(config, table, &plugin)
        .map_err(|error| error.context(format!("{FILE_NAME} does not fit the new version")))?;

    // An approval of some third digest does not carry over: the diff would not show what changed since then.
    let terms = seen.terms(config, table);
    let stored = seen.approvals()?;
    let subject = |pin: &Pin| seen.host.approval_subject(table, pin.digest);
    let in_force = |pin: &Pin| stored.in_force(name, &subject(pin), &terms);
    let in_force = Vec::from_iter(old.into_iter().chain([&new]).map(in_force));
    let is_approved =
        |approvable: &Approvable| in_force.iter().any(|in_force| in_force.covers(approvable));
    let grant = review::unapproved_grant(seen, config, table, description, config.id.as_deref())?;
    let (carried, mut waiting): (Vec<_>, Vec<_>) = grant.pending.into_iter().partition(is_approved);
    // Whether another project has the same `id` is settled when the plugin loads.
    waiting.retain(|approvable| !matches!(approvable, Approvable::SharedState(_)));

    let declared = |pin: &Pin, tool: &str| pin.tools.get(tool).and_then(|tool| tool.needs.clone());
    let offered = description
        .tools
        .iter()
        .filter(|tool| table.offers(&tool.name));
    let new_needs = offered.flat_map(|tool| {
        let had = old
            .and_then(|old| declared(old, &tool.name))
            .unwrap_or_default();
        // A pin lists a tool's needs in their own order.
        let needs = tool
            .needs
            .iter()
            .flatten()
            .zip(declared(&new, &tool.name).unwrap_or_default());
        needs
            .filter(move |(_, pinned)| !had.contains(pinned))
            .map(move |(need, _)| (tool, need))
    });
    let ungranted = offers::offers(seen, config, table, new_needs)?;

    let mut warnings = review::warnings(description);
    let withheld = description.withheld.iter();
    warnings
        .extend(withheld.map(|it| format!("the tool `{}` is withheld: {}", it.name, it.reason)));
    let key_at = |pin: &Pin| {
        state::key(
            &seen.host.location,
            config,
            &PluginConfig {
                source: Source::new(&pin.source),
                ..table.clone()
            },
        )
    };
    if table.state && old.is_some_and(|old| key_at(old) != key_at(&new)) {
        warnings.push(format!(
            "state belongs to a source, so `{name}` will not see what it has kept so far"
        ));
    }
    let before = old.map(Pin::to_toml).transpose()?.unwrap_or_default();
    let after = new.to_toml()?;
    let diff = TextDiff::configure()
        .timeout(DIFF_PATIENCE)
        .diff_lines(&before, &after)
        .unified_diff()
        .to_string();
    Ok(Some(Update {
        plugin: name.clone(),
        source: new.source.clone(),
        digest: new.digest.to_string(),
        sandbox: table.source.sandbox(),
        diff,
        warnings,
        carried: carried.iter().map(Approvable::to_string).collect(),
        waiting: waiting.iter().map(Approvable::to_string).collect(),
        trust: seen
            .host
            .location
            .remedy(name)
            .fix(Cause::Untrusted, "", None),
        ungranted,
        old: old.cloned(),
        approved: if table.source.is_server() {
            // The approval is of the server's address, and so stays as it is.
            stored.plugins.get(name).cloned()
        } else {
            Some(Approved::new(subject(&new), carried, terms))
        },
        new,
        loaded: plugin,
    }))
}
