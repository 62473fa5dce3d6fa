//! Reads the values of a plugin's secrets. One that is not approved is not even read.

use std::path::Path;
use std::sync::Arc;

use toolcell_core::scrub::Scrubber;
use toolcell_core::{Capability, Error, text};
use toolcell_policy::secret::{Missing, PLACEHOLDER, Place, Route, Secret};
use toolcell_policy::{
    Approvable, Grant, Need, PluginConfig, RemoteServer, SecretConfig, SecretSource,
};
use toolcell_schema::description::{Description, KnownTool};

use crate::location::Location;
use crate::plugin::LoadedPlugin;
use crate::text_file::{Unreadable, read_as_saved};

const MAX_SECRET_BYTES: u64 = 16 << 10;
/// Pairs of characters that enclose a value in some file format, document or shell.
const QUOTES: [(char, char); 6] = [
    ('"', '"'),
    ('\'', '\''),
    ('`', '`'),
    ('“', '”'),
    ('‘', '’'),
    ('<', '>'),
];

/// Adds the secrets to `grant`. One that is not approved is not even read.
pub fn add(
    grant: &mut Grant,
    location: &Location,
    config: &PluginConfig,
    description: &Description,
    is_approved: impl Fn(&Approvable) -> bool,
) -> Result<(), Error> {
    let server = RemoteServer::of(&config.source)?;
    for SecretConfig {
        name,
        source,
        delivery,
        placeholder_env,
    } in &config.secrets
    {
        let mut needs = description
            .tools
            .iter()
            .flat_map(|tool| tool.needs.iter().flatten());
        let declared =
            needs.find(|need| need.capability == Capability::Secret && need.target == *name);
        let sends_it = |tool: &KnownTool| {
            let covers = |need: &Need| {
                need.capability == Capability::Secret
                    && (need.target == *name || need.target == "*")
            };
            tool.needs
                .as_ref()
                .is_none_or(|needs| needs.iter().any(covers))
        };
        if server.is_none() && !description.tools.iter().any(sends_it) {
            return Err(Error::new(format!(
                "`secrets.{name}`: none of its tools declares that secret, so it would never be sent; `toolcell plugin:inspect` shows their needs"
            )));
        }
        let declared = declared.map(|need| config.origins.delivery(&need.delivery));
        let declared = declared.or(server.as_ref().map(RemoteServer::usual_delivery));
        let route = Route::new(delivery, declared.as_ref())
            .map_err(|error| error.context(format!("`secrets.{name}`")))?;
        if server
            .as_ref()
            .is_some_and(|it| it.url.origin() != route.origin)
        {
            return Err(Error::new(format!(
                "`secrets.{name}`: its `send-to` is not the server, so it would never be sent; remove that key"
            )));
        }
        let place = match source {
            SecretSource::Env(variable) => format!("the variable {variable}"),
            SecretSource::File(path) => {
                format!("the file {}", location.resolve(path).real.display())
            }
        };
        let approvable = Secret::approvable(name, place.clone(), &route);
        let value = if is_approved(&approvable) {
            value(location, source, &route)
                .map_err(|problem| Missing::Unset(format!("{place} {problem}")))
        } else {
            grant.pending.push(approvable);
            Err(Missing::Untrusted)
        };
        if let Some(variable) = placeholder_env {
            grant.env.retain(|(name, _)| name != variable);
            grant.env.push((variable.clone(), PLACEHOLDER.into()));
        }
        grant.secrets.push(Arc::new(Secret {
            name: name.clone(),
            route,
            placeholder_env: placeholder_env.clone(),
            value,
        }));
    }
    grant.scrubber = Scrubber::new(values(grant))?;
    Ok(())
}

pub fn values(grant: &Grant) -> impl Iterator<Item = &str> {
    grant
        .secrets
        .iter()
        .filter_map(|secret| secret.value.as_deref().ok())
}

/// Whether a secret has a file that gave no value. The cause may be one that passes, such as too many open files.
pub(crate) fn has_unusable_file(location: &Location, plugin: &LoadedPlugin) -> bool {
    let mut secrets = plugin.config.secrets.iter().zip(&plugin.grant.secrets);
    secrets.any(|(config, secret)| {
        matches!(secret.value, Err(Missing::Unset(_)))
            && (config.source.file()).is_some_and(|file| location.absolute(file).exists())
    })
}

fn value(location: &Location, source: &SecretSource, route: &Route) -> Result<String, String> {
    let text = match source {
        SecretSource::Env(variable) => std::env::var(variable).map_err(|_| "is not set")?,
        SecretSource::File(path) => read(&location.absolute(path))?,
    };
    match text::without_bom(&text).trim() {
        "" => Err("is empty".into()),
        value if value.contains(char::is_control) || value.len() as u64 > MAX_SECRET_BYTES => {
            Err("must hold one line of UTF-8, of at most 16 KiB".into())
        }
        value => match copied_along(value, route) {
            Some(extra) => Err(format!("holds {extra}; keep only the value itself there")),
            None => Ok(value.to_owned()),
        },
    }
}

/// What was most likely copied together with a token. It is refused and not cut off, since that would be a guess.
/// The words end up in a denial, so they quote nothing of the value.
fn copied_along(value: &str, route: &Route) -> Option<String> {
    let starts_with = |start: &str| {
        value
            .get(..start.len())
            .is_some_and(|own| own.eq_ignore_ascii_case(start))
    };
    let unpunctuated = value.trim_end_matches([',', ';']);
    if QUOTES
        .iter()
        .any(|(open, close)| value.starts_with(*open) && unpunctuated.ends_with(*close))
    {
        return Some("quotes or brackets around the value".into());
    }
    let format = route.formatted("{}");
    let (before, _) = format.split_once("{}")?;
    // A token could begin with a prefix of one or two characters by chance.
    if before.len() > 2 && starts_with(before) {
        return Some(format!(
            "`{}` before the value, which `format` adds",
            before.trim()
        ));
    }
    if let Place::Header(name) = &route.place
        && starts_with(&format!("{name}:"))
    {
        return Some(format!("the header's name, `{name}:`, before the value"));
    }
    // These schemes take one word, in which `=` can only pad the end.
    let takes_one_word = ["bearer ", "basic ", "token "]
        .iter()
        .any(|scheme| before.eq_ignore_ascii_case(scheme));
    if starts_with("export ") || (takes_one_word && is_assignment(value)) {
        return Some("a variable's name and `=` before the value".into());
    }
    if takes_one_word && value.contains(char::is_whitespace) {
        return Some(format!(
            "several words, although a token after `{}` is one",
            before.trim()
        ));
    }
    let is_invisible = |c| {
        matches!(
            c,
            '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}'
        )
    };
    value
        .contains(is_invisible)
        .then(|| "an invisible character".into())
}

/// Whether `text` is `NAME=value`, as in an `.env` file.
fn is_assignment(text: &str) -> bool {
    text.trim_end_matches('=')
        .split_once('=')
        .is_some_and(|(name, _)| {
            !name.is_empty()
                && name
                    .chars()
                    .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
        })
}

fn read(path: &Path) -> Result<String, String> {
    read_as_saved(path, MAX_SECRET_BYTES).map_err(|why| match why {
        Unreadable::Unfit => "is not a regular file of at most 16 KiB".into(),
        Unreadable::Io(error) => format!("cannot be read: {error}"),
    })
}
