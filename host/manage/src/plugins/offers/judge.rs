//! Decides what to offer for one need.
//!
//! A need is written by the plugin's author, who is not trusted. One that is broad, protected, private
//! or secret gets a caution, so that `--yes` never grants it. One that a ceiling refuses cannot be accepted.

use std::sync::Arc;

use toolcell_config::edit::PluginEditor;
use toolcell_config::values;
use toolcell_core::{Capability, Cause, Error, text};
use toolcell_policy::secret::Route;
use toolcell_policy::{
    Access, Config, HISTORY_WARNING, HttpRule, Need, OffLimits, PluginConfig, SecretSource, Target,
    holds_history,
};
use toolcell_project::{Location, Settings, grant};

use super::entry::Entry;
use super::offer::Offer;
use crate::entries::portable;

pub(super) struct Judge<'a> {
    location: &'a Location,
    config: &'a Config,
    table: &'a PluginConfig,
    off_limits: Arc<OffLimits>,
    settings: &'a Settings,
}

fn offer(grant: String, entry: Option<Entry>, caution: Option<&str>, fix: Option<String>) -> Offer {
    Offer {
        grant,
        tools: Vec::new(),
        caution: caution.map(str::to_owned),
        fix,
        entry,
    }
}

fn impossible(need: &Need, reason: impl ToString, fix: Option<String>) -> Offer {
    offer(
        format!("{} {}", need.capability, need.target),
        None,
        Some(&reason.to_string()),
        fix,
    )
}

impl<'a> Judge<'a> {
    /// `table` is the plugin's own, and is one of those in `config`.
    pub fn new(
        settings: &'a Settings,
        config: &'a Config,
        table: &'a PluginConfig,
    ) -> Result<Self, Error> {
        let off_limits = settings.off_limits(config)?;
        Ok(Self {
            settings,
            location: &settings.host.location,
            config,
            table,
            off_limits,
        })
    }

    /// The offer for `need`, or None if the table already meets it. A need that names nothing
    /// specific is met by any grant of its kind.
    pub fn offer(&self, need: &Need) -> Option<Offer> {
        let table = self.table;
        let access = need.access();
        let unspecific = "the need names nothing specific";
        let found = match (need.capability, need.target()) {
            // Of the files above a path, the project's own is the one that every call may need.
            (Capability::Read, Target::Fixed(path) | Target::Above { file: path, .. })
                if need.optional && self.location.resolve(path).kind.is_none() =>
            {
                return None;
            }
            (
                Capability::Read | Capability::Write,
                Target::Fixed(path) | Target::Above { file: path, .. },
            ) => self.path(need, access, path),
            (Capability::Read | Capability::Write, _)
                if granted_paths(table, access).next().is_none() =>
            {
                let whole = self.path(need, access, ".");
                Offer {
                    caution: Some(format!("{unspecific}, and this is the whole project")),
                    ..whole
                }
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
            (Capability::Secret, Target::Fixed(name))
                if table.secrets.iter().all(|has| has.name != name) =>
            {
                self.secret(need, name)
            }
            (Capability::Secret, Target::Granted) if table.secrets.is_empty() => impossible(
                need,
                unspecific,
                self.secret_fix("NAME", "`from-env`, `send-to` and `header`"),
            ),
            (Capability::State, _) => offer(
                "state".into(),
                Some(Entry::State),
                None,
                self.fix("--allow-state", None),
            ),
            (Capability::Calls, _) => offer(
                format!("calls {}", need.target),
                Some(Entry::Calls(need.target.parse().ok()?)),
                Some("it can then do all that those tools can"),
                self.fix("--allow-call", Some(&need.target)),
            ),
            _ => return None,
        };
        let is_met = found
            .entry
            .as_ref()
            .is_some_and(|entry| entry.is_in(self.location, table));
        (!is_met).then(|| self.under_ceilings(found))
    }

    /// Makes `offer` impossible to accept if a ceiling rules it out, since it cannot be granted now
    /// or later.
    fn under_ceilings(&self, offer: Offer) -> Offer {
        let alone = |entry: &Entry| {
            let mut editor =
                PluginEditor::new("version = 1\n[plugins.p]\nsource = 'p.wasm'\n", "p").ok()?;
            entry.write(&mut editor).ok()?;
            toolcell_config::parse("", &editor.finish())
                .ok()?
                .plugins
                .pop()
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
        self.location
            .remedy(&self.table.name)
            .fix(Cause::NotGranted, flag, value)
    }

    fn path(&self, need: &Need, access: Access, path: &str) -> Offer {
        let root = &self.location.root;
        let capability = Capability::from(access);
        let real = self.location.resolve(path).real;
        let stored = portable(self.location, path);
        if self.off_limits.covers(&real, access) {
            return impossible(need, "no grant opens it", None);
        }
        let fix = self.fix(&format!("--allow-{capability}"), real.to_str());
        // The stored form is the one that has to load.
        let usable = values::granted_path(&stored)
            .and_then(|_| grant::granted_path(self.location, access, &stored));
        if let Err(error) = usable {
            return impossible(need, error, fix);
        }
        let is_inside = real.starts_with(root);
        let lifts = grant::path_entry(self.location, access, &stored).lifts;
        let caution = if lifts.as_deref().is_some_and(holds_history) {
            Some(HISTORY_WARNING)
        } else if lifts.is_some() {
            Some("it is a protected path, which holds credentials or what other programs run")
        } else if !is_inside {
            Some("it is outside the project")
        } else if stored.contains(text::is_hidden) {
            Some("its name has invisible characters")
        } else {
            None
        };
        let caution = caution.map(|caution| match self.location.absolute(&stored) == real {
            true => caution.to_owned(),
            false => format!("it leads to {}, and {caution}", real.display()),
        });
        offer(
            format!("{capability} {stored}"),
            Some(Entry::Path(access, stored)),
            caution.as_deref(),
            fix,
        )
    }

    fn http(&self, need: &Need, template: &str) -> Offer {
        let rule = match HttpRule::template(template) {
            Ok(rule) => rule.before_arguments(),
            Err(error) => return impossible(need, error, None),
        };
        let rule = self.table.origins.rules(rule).swap_remove(0);
        let text = rule.to_string();
        let caution = if rule.is_any_host() {
            Some("it covers every public host")
        } else if !rule.names_host() {
            Some("it covers a wildcard of hosts")
        } else if rule.looks_private() {
            Some("it is this machine or a private address")
        } else {
            None
        };
        offer(
            format!("http {text}"),
            Some(Entry::Http(rule)),
            caution,
            self.fix("--allow-http", Some(&text)),
        )
    }

    fn variable(&self, need: &Need, name: &str) -> Offer {
        if let Err(error) = values::passed_variable(name) {
            return impossible(need, error, None);
        }
        if self
            .config
            .secrets()
            .any(|secret| secret.source == SecretSource::Env(name.to_owned()))
        {
            return impossible(need, "that variable holds a secret", None);
        }
        let entry = Entry::PassEnv(name.to_owned());
        let fix = self.fix("--pass-env", Some(name));
        offer(
            format!("pass-env {name}"),
            Some(entry),
            Some("a variable may hold a credential"),
            fix,
        )
    }

    fn secret(&self, need: &Need, name: &str) -> Offer {
        // With the plugin's name in front, its author cannot pick just any variable of the user's.
        let variable = format!("{}_{name}", self.table.name)
            .to_ascii_uppercase()
            .replace(['-', '.'], "_");
        let delivery = self.table.origins.delivery(&need.delivery);
        let route = values::passed_variable(&variable).and_then(|_| Route::new(&delivery, None));
        match route {
            Err(error) => impossible(
                need,
                error,
                self.secret_fix(name, "`from-env`, `send-to` and `header`"),
            ),
            Ok(route) => offer(
                format!("secret {name}: the variable {variable}, sent {route}"),
                Some(Entry::Secret {
                    name: name.into(),
                    variable: variable.clone(),
                    delivery,
                }),
                Some("it is a secret"),
                self.fix("--secret", Some(&format!("{name}={variable}"))),
            ),
        }
    }

    fn secret_fix(&self, name: &str, keys: &str) -> Option<String> {
        let plugin = &self.table.name;
        let trust = self
            .location
            .remedy(plugin)
            .fix(Cause::Untrusted, "", None)?;
        let key = toml_edit::Key::new(name);
        Some(format!(
            "add [plugins.{plugin}.secrets.{key}] with {keys} to toolcell.toml, then run: {trust}"
        ))
    }
}

fn granted_paths(table: &PluginConfig, access: Access) -> impl Iterator<Item = &String> {
    table
        .write
        .iter()
        .chain(table.read.iter().filter(move |_| access == Access::Read))
}
