//! Adds a plugin in two steps: [`Addition::prepare`] fetches and checks it, and [`Addition::apply`]
//! writes it into the project.
//!
//! The bytes that are pinned and approved are those that the person was shown.

use std::sync::Arc;

use serde::Serialize;
use toolcell_config::edit::PluginEditor;
use toolcell_config::{FILE_NAME, values};
use toolcell_core::{Error, Label, Sandbox, text};
use toolcell_policy::flow::FlowApprovals;
use toolcell_policy::{Approvable, Approved, Config, PluginConfig, Source};
use toolcell_project::{Host, Location, Options, Plugin, Settings, approvals, flow, pins};
use toolcell_schema::names;
use toolcell_schema::wit::Withheld;
use toolcell_store::{Approvals, Lock, Pin, project_id};

use super::offers::{self, Offer};
use super::{files, labels, review, source};
use crate::flags::GrantFlags;
use crate::show::InspectedTool;
use crate::{edit, entries, on_record};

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
    pub sandbox: Sandbox,
    /// The plugin's tools, named with the prefix.
    pub tools: Vec<InspectedTool>,
    pub withheld: Vec<Withheld>,
    pub warnings: Vec<String>,
    /// What the flags grant.
    pub given: Vec<String>,
    pub offers: Vec<Offer>,
    /// What a remote server's hints say of its tools.
    pub labels: Vec<(String, Label)>,
    host: Arc<Host>,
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
    fn new(location: &Location, request: AddRequest) -> Result<Self, Error> {
        let typed = values::source(&request.source)?;
        let name = request.name.unwrap_or_else(|| source::default_name(&typed));
        let name = values::plugin_name(&name).map_err(|error| error.context("--name"))?;
        let source = match typed {
            Source::File(path) => source::stored_path(location, &path)?,
            other => other.to_string(),
        };
        let mut keys = vec![("source", source)];
        if let Some(key) = request.verify_key {
            keys.push(("verify-key", source::stored_path(location, &key)?));
        }
        if let Some(prefix) = request.prefix {
            keys.push((
                "prefix",
                values::prefix(&prefix).map_err(|error| error.context("--prefix"))?,
            ));
        }
        let project_id = if location.is_new {
            project_id::for_new_project()
        } else {
            project_id::for_existing_project()
        }?;
        Ok(Self {
            name,
            keys,
            flags: request.grants.parse()?,
            project_id,
        })
    }

    fn draft(
        &self,
        location: &Location,
        now: &Settings,
        accepted: &[&Offer],
        labels: &[(String, Label)],
    ) -> Result<Draft, Error> {
        let name = &self.name;
        if now
            .written
            .plugins
            .iter()
            .any(|plugin| plugin.name == *name)
        {
            return Err(Error::new(format!(
                "{FILE_NAME} already has a plugin `{name}`; give this one another --name, or run: toolcell plugin:update {name}"
            )));
        }
        let text = if now.written.id.is_some() {
            now.text.clone()
        } else {
            with_id(&now.text, &self.project_id)?
        };
        let mut editor = PluginEditor::new(&text, name)?;
        editor.create()?;
        self.keys
            .iter()
            .try_for_each(|(key, value)| editor.set(&[], key, value))?;
        let mut granted =
            entries::add(location, &mut editor, &PluginConfig::default(), &self.flags)?;
        for (offer, entry) in accepted
            .iter()
            .filter_map(|offer| Some((offer, offer.entry.as_ref()?)))
        {
            if !granted.contains(&offer.grant) {
                entry.write(&mut editor)?;
                granted.push(offer.grant.clone());
            }
        }
        (labels.iter()).try_for_each(|(tool, label)| editor.set_label(tool, label))?;
        let text = editor.finish();
        let config = toolcell_config::parse(&format!("with `{name}` added, {FILE_NAME}"), &text)?;
        let table = edit::find(&config, name)?.clone();
        Ok(Draft {
            text,
            config,
            table,
            granted,
        })
    }
}

/// `text` with a line for `id` below the one for `version`, or else at the top. All else stays as it is.
fn with_id(text: &str, id: &str) -> Result<String, Error> {
    let body = text::without_bom(text);
    let document =
        toml_edit::Document::parse(body).map_err(|error| Error::new(error.to_string()))?;
    let line_end = |end: usize| {
        body[end..]
            .find('\n')
            .map_or(body.len(), |length| end + length + 1)
    };
    let at = document
        .get("version")
        .and_then(toml_edit::Item::span)
        .map_or(0, |span| line_end(span.end));
    let (above, below) = text.split_at(text.len() - body.len() + at);
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let gap = if at == 0 || above.ends_with('\n') {
        ""
    } else {
        newline
    };
    Ok(format!("{above}{gap}id = \"{id}\"{newline}{below}"))
}

impl Draft {
    /// Refuses a table that would not load or whose tool names are taken, and gives what in it needs approval.
    async fn check(
        &self,
        now: &Settings,
        plugin: &Plugin,
        pin: &Pin,
    ) -> Result<Vec<Approvable>, Error> {
        let label = format!("with `{}` added, {FILE_NAME}", self.table.name);
        now.check_text(&label, &self.text, &self.config)?;
        review::check_types(
            now,
            &self.config,
            now.lock()?,
            &self.table.name,
            &plugin.description,
        )
        .await?;
        let grant =
            review::unapproved_grant(now, &self.config, &self.table, &plugin.description, None)?;
        edit::refuse_futile(&grant.files)?;
        let taken = review::taken_names(now, &self.config, now.lock()?, &self.table.name).await;
        let wanted = pins::tool_names(&self.table, pin);
        let Some((tool, holder)) = wanted.iter().find_map(|name| taken.get_key_value(name)) else {
            return Ok([grant.pending, review::approvable_calls(&self.table, &taken)].concat());
        };
        let stem: String = self
            .table
            .name
            .to_ascii_lowercase()
            .replace('-', "_")
            .chars()
            .take(24)
            .collect();
        let stem = values::prefix(&stem).unwrap_or_else(|_| format!("_{stem}"));
        let is_free = |prefix: &String| {
            (plugin.description.tools.iter())
                .all(|tool| !taken.contains_key(&names::tool_name(Some(prefix), &tool.name)))
        };
        let numbered = (2_u32..).map(|number| format!("{stem}{number}"));
        let prefix = [stem.clone()]
            .into_iter()
            .chain(numbered)
            .find(is_free)
            .unwrap_or_default();
        Err(Error::new(format!(
            "the tool name `{tool}` is taken by the plugin `{holder}`; add this one with --prefix {prefix}"
        )))
    }
}

impl Addition {
    pub async fn prepare(options: Options, request: AddRequest) -> Result<Self, Error> {
        let typed_source = Some(Source::new(&request.source));
        let host = Host::open(Options {
            typed_source,
            may_be_new: true,
            ..options
        })?;
        let table = NewTable::new(&host.location, request)?;
        let now = Settings::read(&host)?;
        now.check_flags(&table.flags)?;
        let draft = table.draft(&host.location, &now, &[], &[])?;
        if host.is_pinned(&draft.table) || now.lock()?.plugins.contains_key(&table.name) {
            files::check_not_locked(&host, &format!("add `{}`", table.name))?;
        }
        let (plugin, pin) = review::fetch(&now, &draft.table).await?;
        let description = &plugin.description;
        if description.tools.is_empty() && description.withheld.is_empty() {
            return Err(Error::new(format!(
                "{} has no tools; if it is a package of types, add it to a plugin with: toolcell schema:add",
                pin.source
            )));
        }
        draft.check(&now, &plugin, &pin).await?;
        let tools = description.tools.iter().map(|tool| InspectedTool {
            name: names::tool_name(draft.table.prefix.as_deref(), &tool.name),
            ..tool.into()
        });
        Ok(Self {
            name: table.name.clone(),
            source: pin.source.clone(),
            digest: pin.digest.to_string(),
            sandbox: draft.table.source.sandbox(),
            tools: tools.collect(),
            withheld: description.withheld.clone(),
            warnings: review::warnings(description),
            offers: offers::offers(
                &now,
                &draft.config,
                &draft.table,
                offers::needs_of(&description.tools),
            )?,
            given: draft.granted,
            labels: labels::proposed(description),
            host,
            table,
            plugin,
            pin,
        })
    }

    /// Adds the bytes that were shown, with the flags' grants, the `accepted` offers and perhaps the labels, to the project as it is now.
    pub async fn apply(&self, accepted: &[&Offer], with_labels: bool) -> Result<Added, Error> {
        let host = &self.host;
        let location = &self.host.location;
        let name = &self.name;
        let _turn = edit::lock(host)?;
        let now = Settings::read(host)?;
        let labels = if with_labels { &self.labels[..] } else { &[] };
        let draft = self.table.draft(location, &now, accepted, labels)?;
        let to_approve = draft.check(&now, &self.plugin, &self.pin).await?;
        let subject = host.approval_subject(&draft.table, self.pin.digest);
        // The pin comes first, so that a running server never sees the table without it.
        files::all_or_nothing(host, || {
            Lock::update(&host.home, &location.root, |lock| {
                lock.plugins.shift_remove(name);
                lock.plugins.extend(
                    host.is_pinned(&draft.table)
                        .then(|| (name.clone(), self.pin.clone())),
                );
                Ok(())
            })?;
            Approvals::update(&host.home, &location.root, |stored| {
                stored.forget(name);
                flow::keep_restrictions(stored, &draft.config);
                (stored.flow).approve(&FlowApprovals::asked_by(&draft.config), Some(name));
                let terms = now.terms(&draft.config, &draft.table);
                stored
                    .plugins
                    .insert(name.clone(), Approved::new(subject, to_approve, terms));
                stored
                    .project_grants
                    .extend(approvals::of_source(&draft.table));
            })?;
            location.write_file(&draft.text)
        })?;
        let added = format!("added {} from {}", self.digest, self.source);
        let granted = draft.granted.iter().map(|entry| format!("granted {entry}"));
        let labelled = labels
            .iter()
            .map(|(tool, label)| format!("labelled {tool}: {label}"));
        on_record::rights(
            host,
            "plugin:add",
            Some(name),
            [added].into_iter().chain(granted).chain(labelled),
        );
        // The state moves now, since the project's directory may be renamed before a plugin next loads.
        if now.written.id.is_none() {
            for plugin in &draft.config.plugins {
                let moved =
                    host.state_homes
                        .inherit(location, &self.table.project_id, &plugin.name);
                moved.map_err(|error| {
                    error.context(format!(
                        "`{name}` was added, but state has yet to move to the new `id`"
                    ))
                })?;
            }
        }
        let is_granted = |offer: &Offer| {
            offer
                .entry
                .as_ref()
                .is_some_and(|entry| entry.is_in(location, &draft.table))
        };
        let ungranted = self
            .offers
            .iter()
            .filter(|offer| !is_granted(offer))
            .cloned()
            .collect();
        Ok(Added {
            granted: draft.granted,
            ungranted,
        })
    }
}
