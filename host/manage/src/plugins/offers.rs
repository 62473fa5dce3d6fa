//! From what a plugin's tools need to the grants that a person is offered.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Serialize;
use toolcell_config::edit::PluginEditor;
use toolcell_config::values;
use toolcell_core::{Capability, Cause, Error, text};
use toolcell_policy::secret::Route;
use toolcell_policy::{
    Access, Config, Delivery, HISTORY_WARNING, HttpRule, Need, OffLimits, PluginConfig, SecretSource, Target,
    holds_history, is_reachable,
};
use toolcell_project::{Location, Settings, grant};
use toolcell_schema::contract::Described;
use url::{Host as UrlHost, Url};

use crate::entries::portable;

/// A need that the plugin's table does not meet.
#[derive(Clone, Debug, Serialize)]
pub struct Offer {
    /// What would be granted or, if nothing can be, the need itself.
    pub grant: String,
    pub tools: Vec<String>,
    /// Why it is not an ordinary one, which can be approved along with others.
    pub caution: Option<String>,
    /// How to grant it later.
    pub fix: Option<String>,
    #[serde(skip)]
    pub(super) entry: Option<Entry>,
}

impl Offer {
    /// Whether it is specific and harmless enough for `--yes`.
    pub fn is_ordinary(&self) -> bool {
        self.entry.is_some() && self.caution.is_none()
    }

    /// Whether it takes a question of its own.
    pub fn is_risky(&self) -> bool {
        self.entry.is_some() && self.caution.is_some()
    }
}

/// Something to write in a plugin's table.
#[derive(Clone, Debug)]
pub(super) enum Entry {
    Path(Access, String),
    Http(HttpRule),
    PassEnv(String),
    State,
    Secret { name: String, variable: String, delivery: Delivery },
}

impl Entry {
    pub fn write(&self, editor: &mut PluginEditor) -> Result<(), Error> {
        match self {
            Self::Path(access, path) => editor.add(&Capability::from(*access).to_string(), path),
            Self::Http(rule) => editor.add("http", &rule.to_string()),
            Self::PassEnv(name) => editor.add("pass-env", name),
            Self::State => editor.switch("state", true),
            Self::Secret { name, variable, delivery: Delivery { send_to, header, query, format } } => {
                editor.set(&["secrets", name], "from-env", variable)?;
                let keys = [("send-to", send_to), ("header", header), ("query", query), ("format", format)];
                let mut given = keys.into_iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
                given.try_for_each(|(key, value)| editor.set(&["secrets", name], key, value))
            }
        }
    }

    pub fn is_in(&self, location: &Location, table: &PluginConfig) -> bool {
        match self {
            Self::Path(access, path) => {
                let granted = grant::path_list(location, table);
                granted.covers(&grant::path_entry(location, *access, path), &granted.reads)
            }
            Self::Http(rule) => rule.is_covered_by(&table.http),
            Self::PassEnv(name) => {
                table.pass_env.contains(name) || table.env.iter().any(|(set, _)| set == name)
            }
            Self::State => table.state,
            Self::Secret { name, .. } => table.secrets.iter().any(|secret| secret.name == *name),
        }
    }
}

fn granted_paths(table: &PluginConfig, access: Access) -> impl Iterator<Item = &String> {
    table.write.iter().chain(table.read.iter().filter(move |_| access == Access::Read))
}

/// One offer for each thing that `needs` ask for and `table` lacks. `config` includes `table`.
pub(super) fn offers<'a>(
    settings: &Settings,
    config: &Config,
    table: &PluginConfig,
    needs: impl IntoIterator<Item = (&'a Described, &'a Need)>,
) -> Result<Vec<Offer>, Error> {
    let off_limits = settings.off_limits(config)?;
    let judge = Judge { settings, location: &settings.host.location, config, table, off_limits };
    let (mut offers, mut positions) = (Vec::<Offer>::new(), HashMap::new());
    for (tool, need) in needs {
        let Some(offer) = judge.offer(need).map(|offer| judge.under_ceilings(offer)) else { continue };
        // A secret has one table, however many ways it is declared.
        let key =
            if need.capability == Capability::Secret { need.target.clone() } else { offer.grant.clone() };
        let key = (need.capability == Capability::Secret, key, offer.is_ordinary());
        let position = *positions.entry(key).or_insert_with(|| {
            offers.push(offer);
            offers.len() - 1
        });
        if offers[position].tools.last() != Some(&tool.name) {
            offers[position].tools.push(tool.name.clone());
        }
    }
    Ok(offers)
}

pub(super) fn needs_of(tools: &[Described]) -> impl Iterator<Item = (&Described, &Need)> {
    tools.iter().flat_map(|tool| tool.needs.iter().flatten().map(move |need| (tool, need)))
}

struct Judge<'a> {
    location: &'a Location,
    config: &'a Config,
    table: &'a PluginConfig,
    off_limits: Arc<OffLimits>,
    settings: &'a Settings,
}

fn offer(grant: String, entry: Option<Entry>, caution: Option<&str>, fix: Option<String>) -> Offer {
    Offer { grant, tools: Vec::new(), caution: caution.map(str::to_owned), fix, entry }
}

fn impossible(need: &Need, reason: impl ToString, fix: Option<String>) -> Offer {
    offer(format!("{} {}", need.capability, need.target), None, Some(&reason.to_string()), fix)
}

impl Judge<'_> {
    /// None if the table meets the need. One that names nothing specific is met by any grant of its kind.
    fn offer(&self, need: &Need) -> Option<Offer> {
        let table = self.table;
        let access = if need.capability == Capability::Write { Access::Write } else { Access::Read };
        let unspecific = "the need names nothing specific";
        let found = match (need.capability, need.target()) {
            (Capability::Read, Target::Fixed(path))
                if need.optional && self.location.resolve(path).kind.is_none() =>
            {
                return None;
            }
            (Capability::Read | Capability::Write, Target::Fixed(path)) => self.path(need, access, path),
            (Capability::Read | Capability::Write, _) if granted_paths(table, access).next().is_none() => {
                let whole = self.path(need, access, ".");
                Offer { caution: Some(format!("{unspecific}, and this is the whole project")), ..whole }
            }
            (Capability::Http, Target::Fixed(rule)) => self.http(need, rule),
            (Capability::Http, Target::Granted) if table.http.is_empty() => self.http(need, "*"),
            (Capability::Http, _) if table.http.is_empty() => {
                impossible(need, unspecific, self.fix("--allow-http", Some("<host>")))
            }
            (Capability::Env, Target::Fixed(name)) => self.variable(need, name),
            (Capability::Env, _) if table.env.is_empty() && table.pass_env.is_empty() => {
                impossible(need, unspecific, self.fix("--pass-env", Some("<name>")))
            }
            (Capability::Secret, Target::Fixed(name)) if table.secrets.iter().all(|has| has.name != name) => {
                self.secret(need, name)
            }
            (Capability::Secret, Target::Granted) if table.secrets.is_empty() => {
                impossible(need, unspecific, self.secret_fix("NAME", "`from-env`, `send-to` and `header`"))
            }
            (Capability::State, _) => {
                offer("state".into(), Some(Entry::State), None, self.fix("--allow-state", None))
            }
            _ => return None,
        };
        Some(found)
            .filter(|found| !found.entry.as_ref().is_some_and(|entry| entry.is_in(self.location, table)))
    }

    /// What a ceiling rules out cannot be granted, now or later.
    fn under_ceilings(&self, offer: Offer) -> Offer {
        let alone = |entry: &Entry| {
            let mut editor = PluginEditor::new("version = 1\n[plugins.p]\nsource = 'p.wasm'\n", "p").ok()?;
            entry.write(&mut editor).ok()?;
            toolcell_config::parse("", &editor.finish()).ok()?.plugins.pop()
        };
        match offer.entry.as_ref().and_then(alone) {
            Some(table) if self.settings.check_flags(&table).is_err() => Offer {
                entry: None,
                caution: Some("the ceiling does not allow it".into()),
                fix: None,
                ..offer
            },
            _ => offer,
        }
    }

    fn fix(&self, flag: &str, value: Option<&str>) -> Option<String> {
        self.location.remedy(&self.table.name).fix(Cause::NotGranted, flag, value)
    }

    fn path(&self, need: &Need, access: Access, path: &str) -> Offer {
        let (root, capability) = (&self.location.root, Capability::from(access));
        let (real, stored) = (self.location.resolve(path).real, portable(self.location, path));
        if self.off_limits.covers(&real, access) {
            return impossible(need, "no grant opens it", None);
        }
        let fix = self.fix(&format!("--allow-{capability}"), real.to_str());
        // The stored form is the one that has to load.
        let usable =
            values::granted_path(&stored).and_then(|_| grant::granted_path(self.location, access, &stored));
        if let Err(error) = usable {
            return impossible(need, error, fix);
        }
        let (is_inside, lifts) =
            (real.starts_with(root), grant::path_entry(self.location, access, &stored).lifts);
        let caution = match () {
            () if lifts.as_deref().is_some_and(holds_history) => Some(HISTORY_WARNING),
            () if lifts.is_some() => {
                Some("it is a protected path, which holds credentials or what other programs run")
            }
            () if !is_inside => Some("it is outside the project"),
            () if stored.contains(text::is_hidden) => Some("its name has invisible characters"),
            () => None,
        };
        let caution = caution.map(|caution| match self.location.absolute(&stored) == real {
            true => caution.to_owned(),
            false => format!("it leads to {}, and {caution}", real.display()),
        });
        offer(format!("{capability} {stored}"), Some(Entry::Path(access, stored)), caution.as_deref(), fix)
    }

    fn http(&self, need: &Need, template: &str) -> Offer {
        // An argument is a whole segment of the path, so what comes before the first one is a rule.
        let rule: HttpRule = match template.split('{').next().unwrap_or(template).parse() {
            Ok(rule) => rule,
            Err(error) => return impossible(need, error, None),
        };
        let text = rule.to_string();
        let caution = match () {
            () if rule.is_any_host() => Some("it covers every public host"),
            () if !rule.names_host() => Some("it covers a wildcard of hosts"),
            () if !names_public_host(&text) => Some("it is this machine or a private address"),
            () => None,
        };
        offer(format!("http {text}"), Some(Entry::Http(rule)), caution, self.fix("--allow-http", Some(&text)))
    }

    fn variable(&self, need: &Need, name: &str) -> Offer {
        if let Err(error) = values::passed_variable(name) {
            return impossible(need, error, None);
        }
        if self.config.secrets().any(|secret| secret.source == SecretSource::Env(name.to_owned())) {
            return impossible(need, "that variable holds a secret", None);
        }
        let (entry, fix) = (Entry::PassEnv(name.to_owned()), self.fix("--pass-env", Some(name)));
        offer(format!("pass-env {name}"), Some(entry), Some("a variable may hold a credential"), fix)
    }

    fn secret(&self, need: &Need, name: &str) -> Offer {
        // With the plugin's name in front, its author cannot pick just any variable of the user's.
        let variable = format!("{}_{name}", self.table.name).to_ascii_uppercase().replace(['-', '.'], "_");
        let route = values::passed_variable(&variable).and_then(|_| Route::new(&need.delivery, None));
        match route {
            Err(error) => {
                impossible(need, error, self.secret_fix(name, "`from-env`, `send-to` and `header`"))
            }
            Ok(route) => offer(
                format!("secret {name}: the variable {variable}, sent {route}"),
                Some(Entry::Secret {
                    name: name.into(),
                    variable: variable.clone(),
                    delivery: need.delivery.clone(),
                }),
                Some("it is a secret"),
                self.secret_fix(name, &format!("`from-env = \"{variable}\"`")),
            ),
        }
    }

    fn secret_fix(&self, name: &str, keys: &str) -> Option<String> {
        let plugin = &self.table.name;
        let trust = self.location.remedy(plugin).fix(Cause::Untrusted, "", None)?;
        let key = toml_edit::Key::new(name);
        Some(format!("add [plugins.{plugin}.secrets.{key}] with {keys} to toolcell.toml, then run: {trust}"))
    }
}

fn names_public_host(rule: &str) -> bool {
    let url = rule.rsplit(' ').next().and_then(|target| Url::parse(target).ok());
    match url.as_ref().and_then(Url::host) {
        Some(UrlHost::Domain(name)) => name.trim_end_matches('.').rsplit('.').next() != Some("localhost"),
        Some(UrlHost::Ipv4(address)) => is_reachable(address.into(), &[]),
        Some(UrlHost::Ipv6(address)) => is_reachable(address.into(), &[]),
        None => false,
    }
}
