//! `plugin:add`

use std::sync::Arc;

use serde::Serialize;
use toolcell_core::config::edit::PluginEditor;
use toolcell_core::config::{Config, FILE_NAME, PluginConfig, values};
use toolcell_core::policy::{Approved, Reach};
use toolcell_runtime::Plugin;
use toolcell_schema::names;
use toolcell_store::{Approvals, Lock, Pin, project_id};

use super::files::{self, Snapshot};
use super::offers::{self, Offer};
use super::{review, source};
use crate::ceiling::Ceilings;
use crate::host::Host;
use crate::internal::{GrantFlags, InspectedTool, Withheld, edit};
use crate::project::{Origin, Project};
use crate::{Builder, Error, approvals, pins};

/// The command line, as it was typed.
pub struct AddRequest {
    pub source: String,
    pub name: Option<String>,
    pub prefix: Option<String>,
    pub verify_key: Option<String>,
    pub grants: GrantFlags,
}

/// A plugin that has been fetched and checked, and of which the project knows nothing yet.
pub struct Addition {
    pub name: String,
    pub source: String,
    pub digest: String,
    /// Named with the prefix.
    pub tools: Vec<InspectedTool>,
    pub withheld: Vec<Withheld>,
    pub warnings: Vec<String>,
    /// What the flags grant.
    pub given: Vec<String>,
    pub offers: Vec<Offer>,
    host: Host,
    table: NewTable,
    plugin: Arc<Plugin>,
    pin: Pin,
}

#[derive(Debug, Serialize)]
pub struct Added {
    pub granted: Vec<String>,
    pub ungranted: Vec<Offer>,
}

struct NewTable {
    name: String,
    keys: Vec<(&'static str, String)>,
    flags: PluginConfig,
    /// The id that the project gets, unless it has one.
    project_id: String,
}

/// `toolcell.toml` with the new table in it.
struct Draft {
    text: String,
    config: Config,
    table: PluginConfig,
    granted: Vec<String>,
}

impl NewTable {
    fn new(project: &Project, request: AddRequest) -> Result<Self, Error> {
        let typed = values::source(&request.source)?;
        let name = request.name.unwrap_or_else(|| source::default_name(&typed));
        let name = values::plugin_name(&name).map_err(|error| error.context("--name"))?;
        let source = if source::is_path(&typed) { source::stored_path(project, &typed)? } else { typed };
        let mut keys = vec![("source", source)];
        if let Some(key) = request.verify_key {
            keys.push(("verify-key", source::stored_path(project, &key)?));
        }
        if let Some(prefix) = request.prefix {
            keys.push(("prefix", values::prefix(&prefix).map_err(|error| error.context("--prefix"))?));
        }
        let is_new = project.root.join(FILE_NAME).symlink_metadata().is_err();
        let project_id =
            if is_new { project_id::for_new_project() } else { project_id::for_existing_project() }?;
        Ok(Self { name, keys, flags: request.grants.parse()?, project_id })
    }

    fn draft(&self, project: &Project, now: &Snapshot, accepted: &[&Offer]) -> Result<Draft, Error> {
        let name = &self.name;
        if now.config.plugins.iter().any(|plugin| plugin.name == *name) {
            return Err(Error::new(format!(
                "{FILE_NAME} already has a plugin `{name}`; give this one another --name, or run: toolcell plugin:update {name}"
            )));
        }
        let text =
            if now.config.id.is_some() { now.text.clone() } else { with_id(&now.text, &self.project_id)? };
        let mut editor = PluginEditor::new(&text, name)?;
        editor.create()?;
        self.keys.iter().try_for_each(|(key, value)| editor.set(&[], key, value))?;
        let mut granted = edit::add(project, &mut editor, &PluginConfig::default(), &self.flags)?;
        for (offer, entry) in accepted.iter().filter_map(|offer| Some((offer, offer.entry.as_ref()?))) {
            if !granted.contains(&offer.grant) {
                entry.write(&mut editor)?;
                granted.push(offer.grant.clone());
            }
        }
        let text = editor.finish();
        let config = Config::parse(&format!("with `{name}` added, {FILE_NAME}"), &text)?;
        let table = edit::find(&config, name)?.clone();
        Ok(Draft { text, config, table, granted })
    }
}

/// `text` with a line for `id` below the one for `version`, or else at the top. All else stays as it is.
fn with_id(text: &str, id: &str) -> Result<String, Error> {
    let body = text.trim_start_matches('\u{feff}');
    let document = toml_edit::Document::parse(body).map_err(|error| Error::new(error.to_string()))?;
    let line_end = |end: usize| body[end..].find('\n').map_or(body.len(), |length| end + length + 1);
    let at = document.get("version").and_then(toml_edit::Item::span).map_or(0, |span| line_end(span.end));
    let (above, below) = text.split_at(text.len() - body.len() + at);
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let gap = if at == 0 || above.ends_with('\n') { "" } else { newline };
    Ok(format!("{above}{gap}id = \"{id}\"{newline}{below}"))
}

impl Draft {
    /// Refuses a table that would not load or whose tool names are taken, and gives what in it needs approval.
    async fn check(&self, host: &Host, lock: &Lock, plugin: &Plugin, pin: &Pin) -> Result<Vec<Reach>, Error> {
        let label = format!("with `{}` added, {FILE_NAME}", self.table.name);
        Ceilings::load(&host.builder)?.parse(&host.project, &label, &self.text)?;
        review::check_types(host, &self.config, lock, &self.table.name, &plugin.description).await?;
        let grant = review::unapproved_grant(host, &self.config, &self.table, &plugin.description, None)?;
        edit::refuse_futile(&grant.files)?;
        let taken = review::taken_names(host, &self.config, lock, &self.table.name).await;
        let wanted = pins::tool_names(&self.table, pin);
        let Some((tool, holder)) = wanted.iter().find_map(|name| taken.get_key_value(name)) else {
            return Ok(grant.pending);
        };
        let stem: String = self.table.name.to_ascii_lowercase().replace('-', "_").chars().take(24).collect();
        let stem = values::prefix(&stem).unwrap_or_else(|_| format!("_{stem}"));
        let is_free = |prefix: &String| {
            pin.tools.keys().all(|name| !taken.contains_key(&names::tool_name(Some(prefix), name)))
        };
        let numbered = (2_u32..).map(|number| format!("{stem}{number}"));
        let prefix = [stem.clone()].into_iter().chain(numbered).find(is_free).unwrap_or_default();
        Err(Error::new(format!(
            "the tool name `{tool}` is taken by the plugin `{holder}`; add this one with --prefix {prefix}"
        )))
    }
}

/// Opens the project or, where there is none, the directory that is to become one.
fn open(builder: Builder) -> Result<Host, Error> {
    let origin = builder.origin.clone();
    match &origin {
        Origin::Search(root) | Origin::Root(root) if Project::open(origin.clone()).is_err() => {
            let empty = Origin::Text { root: root.clone(), toml: String::new() };
            let mut host = Host::new(Builder { origin: empty, ..builder })?;
            host.project.origin = origin.clone();
            Ok(host)
        }
        _ => Host::new(builder),
    }
}

impl Addition {
    pub async fn prepare(builder: Builder, request: AddRequest) -> Result<Self, Error> {
        let host = open(Builder { typed_source: Some(request.source.clone()), ..builder })?;
        let (table, now) = (NewTable::new(&host.project, request)?, Snapshot::read(&host)?);
        Ceilings::load(&host.builder)?.check_flags(&host.project, &table.flags)?;
        let draft = table.draft(&host.project, &now, &[])?;
        if host.is_pinned(&draft.table) || now.lock.plugins.contains_key(&table.name) {
            files::check_not_locked(&host, &format!("add `{}`", table.name))?;
        }
        let (plugin, pin) = review::fetch(&host, &draft.table).await?;
        let description = &plugin.description;
        if description.tools.is_empty() && description.withheld.is_empty() {
            return Err(Error::new(format!(
                "{} has no tools; if it is a package of types, add it to a plugin with: toolcell schema:add",
                pin.source
            )));
        }
        draft.check(&host, &now.lock, &plugin, &pin).await?;
        let tools = description.tools.iter().map(|tool| InspectedTool {
            name: names::tool_name(draft.table.prefix.as_deref(), &tool.name),
            description: tool.description.clone(),
            input_schema: tool.input_schema.clone(),
            output_schema: tool.output_schema.clone(),
            needs: tool.needs.clone(),
        });
        Ok(Self {
            name: table.name.clone(),
            source: pin.source.clone(),
            digest: pin.digest.to_string(),
            tools: tools.collect(),
            withheld: description.withheld.clone(),
            warnings: review::invisible_text(description),
            offers: offers::offers(&host, &draft.config, &draft.table, offers::needs_of(&description.tools))?,
            given: draft.granted,
            host,
            table,
            plugin,
            pin,
        })
    }

    /// Adds the bytes that were shown, with the flags' grants and the `accepted` offers, to the project as it is now.
    pub async fn apply(&self, accepted: &[&Offer]) -> Result<Added, Error> {
        let (host, project, name) = (&self.host, &self.host.project, &self.name);
        let _turn = edit::lock(host)?;
        let now = Snapshot::read(host)?;
        let draft = self.table.draft(project, &now, accepted)?;
        let reach = draft.check(host, &now.lock, &self.plugin, &self.pin).await?;
        let subject = host.approval_subject(&draft.table, self.pin.digest);
        // The pin comes first, so that a running server never sees the table without it.
        files::all_or_nothing(host, || {
            Lock::update(&host.home, &project.root, |lock| {
                lock.plugins.shift_remove(name);
                lock.plugins.extend(host.is_pinned(&draft.table).then(|| (name.clone(), self.pin.clone())));
                Ok(())
            })?;
            Approvals::update(&host.home, &project.root, |stored| {
                stored.forget(name);
                let terms = approvals::terms(project, &draft.config, &draft.table);
                stored.plugins.insert(name.clone(), Approved::new(subject, reach, terms));
                stored.project_grants.extend(approvals::source_reach(&draft.table));
            })?;
            files::save_config(host, &draft.text)
        })?;
        // The state moves now, since the project's directory may be renamed before a plugin next loads.
        if now.config.id.is_none() {
            for plugin in &draft.config.plugins {
                let moved = host.states.inherit(project, &self.table.project_id, &plugin.name);
                moved.map_err(|error| {
                    error.context(format!("`{name}` was added, but state has yet to move to the new `id`"))
                })?;
            }
        }
        let is_granted =
            |offer: &Offer| offer.entry.as_ref().is_some_and(|entry| entry.is_in(project, &draft.table));
        let ungranted = self.offers.iter().filter(|offer| !is_granted(offer)).cloned().collect();
        Ok(Added { granted: draft.granted, ungranted })
    }
}
