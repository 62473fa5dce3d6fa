//! A project's configuration, ceilings, lock file and approvals, read together.
//!
//! This is the one place where the ceilings are applied to them. A snapshot is made from it, and
//! commands that load no plugin ask it directly.

use std::sync::Arc;

use toolcell_config::FILE_NAME;
use toolcell_config::ceiling::Written;
use toolcell_core::{Error, ProblemKind};
use toolcell_policy::{
    Ceilings, Config, Excess, OffLimits, OnDisk, PluginConfig, Retentions, Source, Terms,
};
use toolcell_store::{Approvals, LOCK_FILE, Lock};

use crate::clients::in_real_directory;
use crate::closed::{self, Closed};
use crate::host::Host;
use crate::location::{Location, Origin};
use crate::network::{self, Outbound};
use crate::state::URL_VARIABLE;
use crate::watch::Watched;
use crate::{ceiling, grant};

pub struct Settings {
    pub host: Arc<Host>,
    /// The text of the configuration. Flags have none.
    pub text: String,
    /// The configuration as it is written, which may ask for more than the ceilings allow. It is for commands that
    /// take grants away, and for the terms of an approval.
    pub written: Arc<Config>,
    pub ceilings: Ceilings,
    ceilings_files: Closed,
    // Each of these may be broken without stopping a command that does not need it.
    config: Result<Arc<Config>, Error>,
    lock: Result<Lock, Error>,
    approvals: Result<Approvals, Error>,
}

impl Settings {
    pub fn read(host: &Arc<Host>) -> Result<Self, Error> {
        Self::read_watching(host, &mut Watched::default())
    }

    /// Adds each file to `watched` before it is read, so that a change in between is noticed.
    pub(crate) fn read_watching(host: &Arc<Host>, watched: &mut Watched) -> Result<Self, Error> {
        let location = &host.location;
        let mut lock = Ok(Lock::default());
        let mut approvals = Ok(Approvals::default());
        if let Some(file) = location.file() {
            watched.add(None, file);
            watched.add_leniently(location.root.join(LOCK_FILE));
            watched.add(None, Approvals::path(&host.home, &location.root));
            lock = Lock::load(&location.root).map_err(|error| error.or_kind(ProblemKind::Pin));
            if let Ok(lock) = &lock {
                lock.make_known(&host.home, &location.root);
            }
            approvals = Approvals::load(&host.home, &location.root);
        }
        let (ceilings, ceilings_files) = ceiling::load(&host.options, watched)?;
        let (label, text) = match &location.origin {
            Origin::Search(_) | Origin::Root(_) => (Some(FILE_NAME), location.read_file()?),
            Origin::Text { toml, .. } => (Some("the configuration"), toml.clone()),
            Origin::None | Origin::Flags { .. } => (None, String::new()),
        };
        let written = Arc::new(label.map_or_else(
            || location.config(),
            |label| toolcell_config::parse(label, &text),
        )?);
        let other_projects = closed::enclosing_projects(location, &written)
            .into_iter()
            .map(|root| root.join(FILE_NAME));
        for file in other_projects.chain(network::ca_file(&written.network, &location.root)) {
            watched.add(None, file);
        }
        let config = Ok(written.clone());
        let mut settings = Self {
            host: host.clone(),
            text,
            written,
            ceilings,
            ceilings_files,
            config,
            lock,
            approvals,
        };
        settings.config = settings.under_ceilings(label);
        Ok(settings)
    }

    /// The configuration with its limits capped, unless it asks for more than a ceiling allows.
    pub fn config(&self) -> Result<&Config, Error> {
        self.config.as_deref().map_err(Clone::clone)
    }

    /// How much of the project's past to keep. A run from flags shares that past with any `toolcell.toml` in its
    /// directory, and so goes by that file. None if the file is broken.
    pub fn retentions(&self) -> Option<Retentions> {
        let location = &self.host.location;
        if location.file().is_some()
            || !location.root.join(FILE_NAME).exists()
            || matches!(location.origin, Origin::Text { .. })
        {
            return Some(self.written.retentions);
        }
        Some(
            Location::at(location.root.clone())
                .config()
                .ok()?
                .retentions,
        )
    }

    pub fn lock(&self) -> Result<&Lock, Error> {
        self.lock.as_ref().map_err(Clone::clone)
    }

    /// What is stored, whether or not this run needs any of it.
    pub fn approvals(&self) -> Result<&Approvals, Error> {
        self.approvals.as_ref().map_err(Clone::clone)
    }

    /// The approvals that this run is held to. It is held to none if it has no file, or is trusted.
    pub(crate) fn binding_approvals(&self) -> Result<Option<&Approvals>, Error> {
        let needs_approval = self.host.location.file().is_some() && !self.host.options.trust;
        needs_approval.then(|| self.approvals()).transpose()
    }

    fn under_ceilings(&self, label: Option<&str>) -> Result<Arc<Config>, Error> {
        if self.ceilings.0.is_empty() {
            return Ok(self.written.clone());
        }
        match label {
            Some(label) => self.check_text(label, &self.text, &self.written)?,
            None => self.written.plugins.iter().try_for_each(|plugin| {
                self.check_source(&plugin.source, plugin)
                    .map_err(|error| error.context("--plugin"))?;
                self.check_flags(plugin)
            })?,
        }
        let mut config = Config::clone(&self.written);
        self.ceilings
            .0
            .iter()
            .for_each(|ceiling| ceiling.cap_limits(&mut config));
        Ok(Arc::new(config))
    }

    /// Refuses `config`, which was parsed from `text`, if it asks for more than a ceiling allows. The error has a
    /// line for each table that does, which begins with `label` and the line. A command asks this before it writes a new text.
    pub fn check_text(&self, label: &str, text: &str, config: &Config) -> Result<(), Error> {
        let Some(first) = self.ceilings.0.first() else {
            return Ok(());
        };
        let written = Written::parse(label, text)?;
        let asked = network::as_asked(&config.network, &self.host.location.root);
        let mut errors = Vec::new();
        let token_file = |file: &str| in_real_directory(&self.host.location.absolute(file));
        let of_server =
            (self.ceilings.0.iter()).flat_map(|it| it.server_excess(&config.server, token_file));
        for excess in first.network_excess(&asked).into_iter().chain(of_server) {
            errors.push(written.error(&excess.keys, None, &excess));
        }
        if config.server.state_url.is_some() {
            let ceiling = first.file.display();
            let problem = format!(
                "under the ceiling {ceiling}, only {URL_VARIABLE} says where state is kept; remove this"
            );
            errors.push(written.error(&["server", "state-url"], None, problem));
        }
        for plugin in &config.plugins {
            let disk = self.on_disk(plugin);
            let excess = self.ceilings.source_excess(&plugin.source, &disk);
            if let Some(excess) = excess.or_else(|| self.ceilings.grant_excess(plugin, &disk)) {
                let keys = [&["plugins", plugin.name.as_str()][..], &excess.keys].concat();
                errors.push(written.error(&keys, excess.index, &excess));
            }
        }
        errors.extend(self.ceilings.0.iter().filter_map(|ceiling| {
            (written.check_limits(&ceiling.limits, &ceiling.file.display().to_string())).err()
        }));
        let lines = Vec::from_iter(errors.iter().map(Error::to_string));
        (errors.into_iter().next())
            .map_or(Ok(()), |first| Err(first.with_message(lines.join("\n"))))
    }

    /// Refuses grants that are given as flags, and names the flag. The source plays no part.
    pub fn check_flags(&self, flags: &PluginConfig) -> Result<(), Error> {
        match self.ceilings.grant_excess(flags, &self.on_disk(flags)) {
            Some(excess) => Err(Error::of_kind(
                ProblemKind::Ceiling,
                format!("{}: {excess}", flag_for(&excess)),
            )),
            None => Ok(()),
        }
    }

    /// Refuses to take the plugin of `table` from `source`, which is its own or a place that it redirects to.
    pub(crate) fn check_source(&self, source: &Source, table: &PluginConfig) -> Result<(), Error> {
        if self.ceilings.0.is_empty() {
            return Ok(());
        }
        self.ceilings
            .source_excess(source, &self.on_disk(table))
            .map_or(Ok(()), |excess| Err(excess.into()))
    }

    /// The restrictions in `table`, one of the plugins of `config`, as they are on disk now. No ceiling may have
    /// been applied to these, since lifting a ceiling is no edit of the project's.
    pub fn terms(&self, config: &Config, table: &PluginConfig) -> Terms {
        Terms::new(config, table, &self.on_disk(table))
    }

    /// The files that no grant of `config` opens.
    pub fn off_limits(&self, config: &Config) -> Result<Arc<OffLimits>, Error> {
        closed::off_limits(&self.host, config, &self.ceilings_files).map(Arc::new)
    }

    /// The first ceiling's `[network]`, or with no ceiling the project's.
    pub(crate) fn outbound(&self) -> Result<Outbound, Error> {
        match self.ceilings.0.first() {
            Some(first) => Ok(Outbound::imposed(first.network.clone())),
            None => Outbound::requested(&self.written.network, &self.host.location.root),
        }
    }

    fn on_disk(&self, table: &PluginConfig) -> OnDisk<'_> {
        let location = &self.host.location;
        OnDisk {
            root: &location.root,
            paths: grant::path_list(location, table),
            verify_key: table
                .verify_key
                .as_ref()
                .and_then(|file| ceiling::key_digest(&location.absolute(file)).ok()),
            real: Box::new(|path| location.resolve(path).real),
        }
    }
}

fn flag_for(excess: &Excess<'_>) -> &'static str {
    match excess.keys[..] {
        ["read"] => "--allow-read",
        ["write"] => "--allow-write",
        ["http"] => "--allow-http",
        ["state"] => "--allow-state",
        ["calls"] => "--allow-call",
        ["pass-env"] => "--pass-env",
        _ => "--plugin",
    }
}
