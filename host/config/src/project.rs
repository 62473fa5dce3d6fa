//! Parses `toolcell.toml`. An unknown key is an error, so a misspelt restriction never passes for none.

use std::collections::HashSet;

use toolcell_core::{Capability, Error, Limits, ProblemKind};
use toolcell_policy::{
    Ask, Bounds, Config, Credential, MovedOrigin, Origins, PluginConfig, Retentions, SecretSource,
    ToolTable,
};

use crate::common::{check_version, limits, needs};
use crate::reader::{Field, TomlFile};
use crate::{command, deny, flow, network, retention, secret, server, values};

pub const FILE_NAME: &str = "toolcell.toml";

/// Parses the text of a `toolcell.toml`. Errors begin with `label`.
pub fn parse(label: &str, text: &str) -> Result<Config, Error> {
    read(&TomlFile::parse(label, text)?)
}

/// As [`parse`], but it goes on after a key that is wrong, and gives every error that it finds.
pub fn all_problems(label: &str, text: &str) -> Vec<Error> {
    match TomlFile::parse(label, text) {
        Ok(source) => source.all_problems(|source| read(source).map(drop)),
        Err(error) => vec![error],
    }
}

fn read(source: &TomlFile) -> Result<Config, Error> {
    check_version(source)?;
    let root = source.root().table(&[
        "version", "id", "limits", "audit", "history", "server", "clients", "network", "flow",
        "plugins",
    ])?;
    let limits = Limits::default().with(&root.get("limits", limits)?.unwrap_or_default());
    let usual = Retentions::default();
    let audit = root.get("audit", |field| retention::audit(field, usual.audit))?;
    let (audit, audit_arguments) = audit.unwrap_or((usual.audit, false));
    let history = root.get("history", |field| retention::history(field, usual.history))?;
    let config = Config {
        server: server::read(&root)?.into(),
        audit_arguments,
        retentions: Retentions {
            audit,
            history: history.unwrap_or(usual.history),
        },
        network: root.get("network", network::read)?.unwrap_or_default(),
        flow: root.get("flow", flow::read)?.unwrap_or_default(),
        id: root.get("id", |field| field.parsed(values::id))?,
        limits,
        plugins: root.named("plugins", |name, field| plugin(name, field, limits))?,
    };
    check_secrets_stay_outside(&config)
        .map_err(|error| error.or_kind(ProblemKind::Configuration))?;
    Ok(config)
}

fn check_secrets_stay_outside(config: &Config) -> Result<(), Error> {
    let variables: HashSet<&String> = (config.secrets())
        .filter_map(|secret| {
            if let SecretSource::Env(name) = &secret.source {
                Some(name)
            } else {
                None
            }
        })
        .collect();
    for client in &config.server.clients {
        let (name, Credential::TokenEnv(token_env)) = (&client.name, &client.credential) else {
            continue;
        };
        if variables.contains(token_env)
            || config
                .plugins
                .iter()
                .any(|plugin| plugin.pass_env.contains(token_env))
        {
            return Err(Error::new(format!(
                "{token_env} holds the token of client `{name}`, so no `pass-env` or secret may name it"
            )));
        }
    }
    for plugin in &config.plugins {
        if let Some(name) = plugin.pass_env.iter().find(|name| variables.contains(name)) {
            return Err(Error::new(format!(
                "{}: `pass-env` names {name}, which holds a secret; for a guest that insists on a value, use `placeholder-env`",
                plugin.place
            )));
        }
    }
    Ok(())
}

fn plugin(name: &str, field: &Field<'_>, defaults: Limits) -> Result<PluginConfig, Error> {
    let table = field.table(&[
        "source",
        "pin",
        "verify-key",
        "prefix",
        "only",
        "listed",
        "ask",
        "read",
        "write",
        "writes",
        "deny",
        "http",
        "private-networks",
        "origins",
        "args",
        "mounts",
        "env",
        "pass-env",
        "state",
        "calls",
        "secrets",
        "limits",
        "tools",
    ])?;
    let limits = defaults.with(&table.get("limits", limits)?.unwrap_or_default());
    Ok(PluginConfig {
        name: values::plugin_name(name).map_err(|error| field.error(error))?,
        place: field.place(),
        unpinned: table.get("pin", Field::boolean)? == Some(false),
        verify_key: table.get("verify-key", |field| field.parsed(values::key_file))?,
        prefix: table.get("prefix", |field| field.parsed(values::prefix))?,
        only: table.get("only", |field| field.list(|name| Ok(name.to_owned())))?,
        unlisted: table.get("listed", Field::boolean)? == Some(false),
        ask: table.get("ask", ask)?.unwrap_or_default(),
        read: table.list("read", values::granted_path)?,
        write: table.list("write", values::granted_path)?,
        direct_writes: table.get("writes", |field| field.parsed(is_direct))? == Some(true),
        deny: table.get("deny", deny::patterns)?.unwrap_or_default(),
        http: table.list("http", str::parse)?,
        private_networks: table.list("private-networks", values::network)?,
        origins: table.get("origins", origins)?.unwrap_or_default(),
        args: table.list("args", command::word)?,
        mounts: table.named("mounts", command::mount)?,
        env: table.named("env", |name, field| {
            Ok((
                values::variable(name).map_err(|error| field.error(error))?,
                field.string()?,
            ))
        })?,
        pass_env: table.list("pass-env", values::passed_variable)?,
        state: table.get("state", Field::boolean)? == Some(true),
        calls: table.list("calls", str::parse)?,
        secrets: table.named("secrets", secret::read)?,
        limits,
        tools: table.named("tools", |name, field| tool(name, field, limits))?,
        // This comes last, so that a table with no source still has its other keys checked.
        source: table
            .get("source", |field| field.parsed(values::source))?
            .ok_or_else(|| field.error("needs a source, such as `source = \"tool.wasm\"`"))?,
    })
}

fn origins(field: &Field<'_>) -> Result<Origins, Error> {
    let entries = field.entries()?.into_iter();
    let entries =
        entries.map(|(written, real)| real.parsed(|real| MovedOrigin::new(written, real)));
    Origins::new(entries.collect::<Result<_, _>>()?).map_err(|error| field.error(error))
}

fn tool(name: &str, field: &Field<'_>, plugin_limits: Limits) -> Result<ToolTable, Error> {
    let table = field.table(&[
        "description",
        "ask",
        "limits",
        "read",
        "write",
        "http",
        "args",
        "stdin",
        "exit-codes",
        "effect",
        "sends-to",
        "returns",
    ])?;
    let limits = plugin_limits.with(&table.get("limits", limits)?.unwrap_or_default());
    if let Some(key) = limits.first_above(&plugin_limits) {
        return Err(field.error(format!("a tool's table can only narrow, and its `{key}` is above the plugin's; raise that in the plugin's `limits`")));
    }
    // The operator's entries only narrow, so a call runs even if nothing is left of one.
    let needs = |capability| needs(&table, capability, true);
    let files = [needs(Capability::Read)?, needs(Capability::Write)?]
        .into_iter()
        .flatten();
    let bounds = Bounds {
        files: files.reduce(|read, write| [read, write].concat()),
        http: needs(Capability::Http)?,
    };
    Ok(ToolTable {
        name: name.to_owned(),
        description: table.get("description", Field::string)?,
        bounds,
        ask: table.get("ask", ask)?,
        command_line: command::command_line(field, &table)?,
        exit_codes: table.get("exit-codes", command::exit_codes)?,
        label: flow::label(&table)?,
        limits,
    })
}

fn ask(field: &Field<'_>) -> Result<Ask, Error> {
    match (field.item().as_bool(), field.item().as_str()) {
        (Some(false), _) => Ok(Ask::Nothing),
        (Some(true), _) => Ok(Ask::Call),
        (_, Some("changes")) => Ok(Ask::Changes),
        _ => Err(field.error("expected true, false or \"changes\"")),
    }
}

fn is_direct(writes: &str) -> Result<bool, Error> {
    match writes {
        "direct" => Ok(true),
        "atomic" => Ok(false),
        _ => Err(Error::new(format!(
            "{writes:?} is neither \"atomic\" nor \"direct\""
        ))),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn error(text: &str) -> String {
        super::parse(FILE_NAME, text).unwrap_err().to_string()
    }

    #[test]
    fn limits_are_inherited_and_narrowed() {
        let text = "\u{feff}version = 1\r\n[limits]\r\nmemory = '1GiB'\r\n[plugins.a]\r\nsource = 'a.wasm'\r\nlimits = { timeout = '5s' }\r\ntools.t.limits.timeout = '1s'\r\n";
        let plugin = super::parse(FILE_NAME, text).unwrap().plugins.remove(0);
        assert_eq!(
            (plugin.limits.memory, plugin.limits.timeout),
            (1 << 30, Duration::from_secs(5))
        );
        assert_eq!(plugin.tools[0].limits.timeout, Duration::from_secs(1));
        assert!(error(&text.replace("'1s'", "'6s'")).contains("can only narrow"));
    }

    #[test]
    fn slips_that_would_change_a_rule_are_refused() {
        for (slip, meant) in [
            ("deny = ['docs/[a.txt']", "deny = ['docs/[ab].txt']"),
            ("http = ['GTE example.com']", "http = ['GET example.com']"),
            ("limits.memory = '256'", "limits.memory = '256MiB'"),
        ] {
            let parse =
                |line| super::parse(FILE_NAME, &format!("[plugins.a]\nsource = 'a'\n{line}"));
            assert!(
                parse(slip)
                    .unwrap_err()
                    .to_string()
                    .starts_with("toolcell.toml line 3"),
                "{slip}"
            );
            assert!(parse(meant).is_ok(), "{meant}");
        }
        assert!(error("[plugins.a]\nsource = ''").contains("name a component"));
    }

    #[test]
    fn errors_name_the_line_and_the_fix() {
        let unknown = error("[plugins.a]\nsource = 'a'\npass_env = []");
        assert!(unknown.starts_with(
            "toolcell.toml line 3: `plugins.a.pass_env`: unknown key; did you mean `pass-env`?"
        ));
        assert!(
            error("[plugins.a]\nsource = 'a'\nhttp = [\n'ftp://x']")
                .starts_with("toolcell.toml line 4")
        );
        assert!(error("version = 2\nnew = 1").contains("upgrade toolcell"));
        assert!(error("[limits]\ntimeout = 30").contains("such as \"30s\""));
        assert!(
            error("[plugins.a]\nsource = 'a'\npass-env = ['TOOLCELL_TOKEN']")
                .contains("toolcell's own")
        );
    }
}
