//! Holds a configuration against the ceilings, on real paths.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolcell_core::config::ceiling::{CeilingConfig, Written};
use toolcell_core::config::network::{NetworkConfig, mask_credentials};
use toolcell_core::config::{Config, FILE_NAME, PluginConfig, SecretSource};
use toolcell_core::policy::{Access, FileGrant, Grantable, PathEntry};
use toolcell_runtime::resolve_on_disk;
use toolcell_store::files::cannot;

use crate::closed::Closed;
use crate::network::{self, Outbound};
use crate::plugins::BUILTIN;
use crate::project::{Origin, Project, absolute_from};
use crate::state::URL_VARIABLE;
use crate::watch::Watched;
use crate::{Builder, Error, grant};

const MAX_FILE_BYTES: u64 = 4 << 20;

/// A small text file, the same however an editor saved it.
pub fn read_text(file: &Path) -> Result<String, Error> {
    let metadata = fs::metadata(file).map_err(cannot("read", file))?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        return Err(Error::new(format!("{} is not a regular file of at most 4 MiB", file.display())));
    }
    let text = String::from_utf8(fs::read(file).map_err(cannot("read", file))?)
        .map_err(|_| Error::new(format!("{} is not UTF-8 text; save it again as UTF-8", file.display())))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

fn real(path: &Path) -> PathBuf {
    resolve_on_disk(Path::new("/"), path).real
}

/// An entry of a plugin's table that a ceiling does not allow.
struct Excess<'a> {
    keys: Vec<&'a str>,
    index: Option<usize>,
    what: String,
}

impl Excess<'_> {
    fn flag(&self) -> &'static str {
        match self.keys[..] {
            ["read"] => "--allow-read",
            ["write"] => "--allow-write",
            ["http"] => "--allow-http",
            ["state"] => "--allow-state",
            ["pass-env"] => "--pass-env",
            _ => "--plugin",
        }
    }
}

fn first_excess<T: ToString>(
    key: &'static str,
    entries: &[T],
    is_allowed: impl Fn(&T) -> bool,
) -> Option<Excess<'static>> {
    let index = entries.iter().position(|entry| !is_allowed(entry))?;
    Some(Excess { keys: vec![key], index: Some(index), what: entries[index].to_string() })
}

struct Ceiling {
    file: PathBuf,
    directory: PathBuf,
    most: CeilingConfig,
    grantable: Arc<Grantable>,
    /// The contents of `verify-keys`.
    keys: Vec<String>,
    outbound: Outbound,
}

impl Ceiling {
    fn load(file: &Path, watched: &mut Watched) -> Result<Self, Error> {
        let file = std::path::absolute(file).map_err(cannot("read", file))?;
        watched.add(None, file.clone());
        let most = CeilingConfig::parse(&file.display().to_string(), &read_text(&file)?)?;
        let directory = real(file.parent().unwrap_or(&file));
        let mut ceiling = Self {
            file,
            directory,
            most,
            grantable: Arc::default(),
            keys: Vec::new(),
            outbound: Outbound::default(),
        };
        ceiling.key_files().chain(ceiling.ca_file()).for_each(|path| watched.add(None, path));
        ceiling.keys = ceiling.key_files().map(|key| read_text(&key)).collect::<Result<_, _>>()?;
        ceiling.outbound = Outbound::imposed(&ceiling.most.network, &ceiling.directory)?;
        let entry = |access, path: &String| {
            let found = resolve_on_disk(&ceiling.directory, &ceiling.absolute(path));
            PathEntry::new(access, found.real, &found.aliases, Path::new("/"))
        };
        let reads = ceiling.most.read.iter().map(|path| entry(Access::Read, path));
        let writes = ceiling.most.write.iter().map(|path| entry(Access::Write, path));
        ceiling.grantable = Arc::new(Grantable {
            paths: reads.chain(writes).collect(),
            http: ceiling.most.http.clone(),
            pass_env: ceiling.most.pass_env.clone(),
            state: ceiling.most.state,
        });
        Ok(ceiling)
    }

    fn absolute(&self, path: &str) -> PathBuf {
        absolute_from(&self.directory, path)
    }

    fn real(&self, path: &str) -> PathBuf {
        real(&self.absolute(path))
    }

    fn key_files(&self) -> impl Iterator<Item = PathBuf> {
        self.most.verify_keys.iter().flatten().map(|key| self.absolute(key))
    }

    fn ca_file(&self) -> Option<PathBuf> {
        network::ca_file(&self.most.network, &self.directory)
    }

    fn refusal(&self, what: &str) -> String {
        format!("the ceiling {} does not allow {what}; ask for less, or ask its owner", self.file.display())
    }

    fn source_excess(&self, project: &Project, plugin: &PluginConfig) -> Option<Excess<'static>> {
        let source = &plugin.source;
        let holds = |top: &str| project.resolve(source).real.starts_with(self.real(top));
        if self
            .most
            .sources
            .as_ref()
            .is_some_and(|all| !all.iter().any(|prefix| prefix.matches(source, holds)))
        {
            let shown = mask_credentials(source.split('?').next().unwrap_or_default());
            return Some(Excess { keys: vec!["source"], index: None, what: format!("the source {shown}") });
        }
        let is_listed = |file: &String| {
            read_text(&project.absolute(file))
                .is_ok_and(|key| self.keys.iter().any(|ours| ours.trim() == key.trim()))
        };
        let needs_key = self.most.verify_keys.is_some() && !source.starts_with(BUILTIN);
        (needs_key && !plugin.verify_key.as_ref().is_some_and(is_listed)).then(|| Excess {
            keys: vec!["verify-key"],
            index: None,
            what: "a plugin whose `verify-key` is not one of its `verify-keys`".into(),
        })
    }

    /// What `entry` would open beyond this ceiling, in a table whose `read` paths are `reads`.
    fn uncovered(&self, entry: &PathEntry, reads: &[PathBuf]) -> Option<String> {
        let path = self.grantable.paths.first_uncovered(entry, reads)?;
        if path == entry.real || Some(path) == entry.lifts.as_deref() {
            return Some(path.display().to_string());
        }
        Some(format!("writing {}, which a `read` entry of the plugin would keep read-only", path.display()))
    }

    fn grant_excess<'a>(&self, project: &Project, plugin: &'a PluginConfig) -> Option<Excess<'a>> {
        let most = &self.most;
        let asked = grant::path_list(project, plugin);
        let path = asked.entries.iter().enumerate().find_map(|(position, entry)| {
            let what = self.uncovered(entry, &asked.reads)?;
            let (key, index) = match position.checked_sub(plugin.read.len()) {
                None => ("read", position),
                Some(index) => ("write", index),
            };
            Some(Excess { keys: vec![key], index: Some(index), what })
        });
        let state = || Excess { keys: vec!["state"], index: None, what: "state".into() };
        let secret = |name: &'a str, source: &SecretSource| {
            let (key, what, is_listed) = match source {
                SecretSource::Env(variable) => ("from-env", variable.clone(), most.secrets.contains(source)),
                SecretSource::File(path) => {
                    let path = project.resolve(path).real;
                    let mut files = most.secrets.iter().filter_map(SecretSource::file);
                    ("from-file", path.display().to_string(), files.any(|file| self.real(file) == path))
                }
            };
            (!is_listed).then(|| Excess { keys: vec!["secrets", name, key], index: None, what })
        };
        path.or_else(|| first_excess("http", &plugin.http, |rule| self.grantable.covers(rule)))
            .or_else(|| {
                first_excess("private-networks", &plugin.private_networks, |range| {
                    most.private_networks.iter().any(|top| top.contains(range))
                })
            })
            .or_else(|| first_excess("pass-env", &plugin.pass_env, |name| most.pass_env.contains(name)))
            .or_else(|| (plugin.state && !most.state).then(state))
            .or_else(|| plugin.secrets.iter().find_map(|found| secret(&found.name, &found.source)))
    }

    /// The key of `asked` that says something other than this ceiling's `[network]`.
    fn network_excess(&self, asked: &NetworkConfig, base: &Path) -> Option<&'static str> {
        let ours = &self.outbound.network;
        if asked.proxy.is_some() && asked.proxy != ours.proxy {
            return Some("proxy");
        }
        let file = network::ca_file(asked, base)?;
        (ours.authorities.is_none() || read_text(&file).ok() != ours.authorities).then_some("ca-file")
    }
}

/// Every ceiling that holds, as its files are now. There may be none.
pub struct Ceilings(Vec<Ceiling>);

const OTHER_NETWORK: &str = "a `[network]` other than its own, which applies by itself";

impl Ceilings {
    pub fn load(builder: &Builder) -> Result<Self, Error> {
        Self::watch(builder, &mut Watched::default())
    }

    pub fn watch(builder: &Builder, watched: &mut Watched) -> Result<Self, Error> {
        let all = builder.ceilings.iter().map(|file| Ceiling::load(file, watched));
        let all: Vec<_> = all.collect::<Result<_, _>>().map_err(|error| error.context("the ceiling"))?;
        if let [first, others @ ..] = &all[..]
            && let Some(other) = others
                .iter()
                .find(|other| first.network_excess(&other.most.network, &other.directory).is_some())
        {
            return Err(Error::new(first.refusal(OTHER_NETWORK)).context(other.file.display()));
        }
        Ok(Self(all))
    }

    /// The project's configuration, unless it asks for too much, with its limits capped.
    pub fn config(&self, project: &Project) -> Result<Config, Error> {
        match &project.origin {
            Origin::Search(_) | Origin::Root(_) => self.parse(project, FILE_NAME, &project.read_file()?),
            Origin::Text { toml, .. } => self.parse(project, "the configuration", toml),
            Origin::None | Origin::Flags { .. } => {
                let mut config = project.config()?;
                for plugin in &config.plugins {
                    self.check_source(project, plugin).map_err(|error| error.context("--plugin"))?;
                    self.check_flags(project, plugin)?;
                }
                self.0.iter().for_each(|ceiling| ceiling.most.cap_limits(&mut config));
                Ok(config)
            }
        }
    }

    /// The same for `text`. Errors begin with `label` and the line.
    pub fn parse(&self, project: &Project, label: &str, text: &str) -> Result<Config, Error> {
        let mut config = Config::parse(label, text)?;
        let Some(first) = self.0.first() else { return Ok(config) };
        let written = Written::parse(label, text)?;
        if let Some(key) = first.network_excess(&config.network, &project.root) {
            return Err(written.error(&["network", key], None, &first.refusal(OTHER_NETWORK)));
        }
        if config.server.state_url.is_some() {
            let problem = format!(
                "under the ceiling {}, only {URL_VARIABLE} says where state is kept; remove this",
                first.file.display()
            );
            return Err(written.error(&["server", "state-url"], None, &problem));
        }
        for ceiling in &self.0 {
            for plugin in &config.plugins {
                let excess = ceiling.source_excess(project, plugin);
                if let Some(excess) = excess.or_else(|| ceiling.grant_excess(project, plugin)) {
                    let keys = [&["plugins", plugin.name.as_str()][..], &excess.keys].concat();
                    return Err(written.error(&keys, excess.index, &ceiling.refusal(&excess.what)));
                }
            }
            written.check_limits(&ceiling.most.limits, &ceiling.file.display().to_string())?;
            ceiling.most.cap_limits(&mut config);
        }
        Ok(config)
    }

    /// Refuses grants that are given as flags. The source plays no part.
    pub fn check_flags(&self, project: &Project, flags: &PluginConfig) -> Result<(), Error> {
        self.0.iter().try_for_each(|ceiling| match ceiling.grant_excess(project, flags) {
            Some(excess) => Err(Error::new(ceiling.refusal(&excess.what)).context(excess.flag())),
            None => Ok(()),
        })
    }

    pub fn check_source(&self, project: &Project, plugin: &PluginConfig) -> Result<(), Error> {
        self.0.iter().try_for_each(|ceiling| match ceiling.source_excess(project, plugin) {
            Some(excess) => Err(Error::new(ceiling.refusal(&excess.what))),
            None => Ok(()),
        })
    }

    pub fn grantable(&self) -> Vec<Arc<Grantable>> {
        self.0.iter().map(|ceiling| ceiling.grantable.clone()).collect()
    }

    /// A link can change between reading the configuration and resolving its grants.
    pub fn check_resolved(&self, files: &FileGrant) -> Result<(), Error> {
        let granted = || files.paths.iter().chain(&files.untrusted);
        let reads = granted().filter(|granted| granted.access == Access::Read);
        let reads = Vec::from_iter(reads.map(|granted| granted.real.clone()));
        for ceiling in &self.0 {
            if let Some(what) = granted().find_map(|granted| ceiling.uncovered(granted, &reads)) {
                return Err(Error::new(ceiling.refusal(&what)));
            }
        }
        Ok(())
    }

    /// The first ceiling's `[network]`, or with no ceiling the project's.
    pub fn outbound(&self, project: &Project, config: &Config) -> Result<Outbound, Error> {
        match self.0.first() {
            Some(first) => Ok(first.outbound.clone()),
            None => Outbound::requested(&config.network, &project.root),
        }
    }

    /// Adds the files that the ceilings rest on.
    pub fn add_files(&self, closed: &mut Closed) {
        for ceiling in &self.0 {
            closed.add_configuration(ceiling.file.clone(), ceiling.most.network.has_password());
            closed.frozen.extend(ceiling.key_files().chain(ceiling.ca_file()));
            let secrets = ceiling.most.secrets.iter().filter_map(SecretSource::file);
            closed.sealed.extend(secrets.map(|file| ceiling.absolute(file)));
        }
    }
}

/// Refuses a ceiling that cannot be read, for the commands that load no plugin.
pub fn check_ceilings(builder: &Builder) -> Result<(), Error> {
    Ceilings::load(builder).map(drop)
}
