//! `mcp:config`, which prints the snippet that makes an MCP client start this project's server. It
//! holds no secret's value.

use std::env;
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use serde_json::{Map, Value, json};
use toolcell::Error;
use toolcell_manage::show::{self, Launch};
use url::Url;

use crate::flow::Exposed;
use crate::grant_flags::FlagPlugins;
use crate::print;
use crate::project_flags::ProjectFlags;

const SERVER: &str = "toolcell";
/// The variables that name toolcell's files and directories. Without the same ones, the server would not find
/// this shell's approvals and credentials.
const PLACES: [&str; 8] = [
    "TOOLCELL_HOME",
    "XDG_DATA_HOME",
    "XDG_CACHE_HOME",
    "DOCKER_CONFIG",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "TOOLCELL_STATE_CERT_FILE",
    "TOOLCELL_STATE_KEY_FILE",
];
/// The variables that say where state is kept and how downloads get out. A URL may hold a password,
/// so they are passed on by name, as a secret's variable is.
const ADDRESSES: [&str; 9] = [
    "TOOLCELL_STATE_URL",
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "ALL_PROXY",
    "all_proxy",
    "NO_PROXY",
    "no_proxy",
];
/// How long Codex is to wait for the server, which may first have to compile its plugins.
const STARTUP_SECONDS: u32 = 300;

#[derive(Args)]
pub struct Config {
    client: Client,
    /// Print JSON, also for a client whose file is TOML
    #[arg(long)]
    json: bool,
    /// Connect to the `mcp:serve --http` at this URL, in place of starting a server
    #[arg(long, value_name = "URL")]
    url: Option<Url>,
    /// With --url: send the token in this variable, in place of signing in
    #[arg(long, value_name = "NAME", requires = "url", value_parser = toolcell_config::values::variable)]
    token_env: Option<String>,
    #[command(flatten)]
    exposed: Exposed,
    #[command(flatten)]
    plugins: FlagPlugins,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Client {
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    Vscode,
    Codex,
    Gemini,
}

impl Config {
    pub fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        if let Some(url) = &self.url {
            if !self.plugins.0.is_empty() || !matches!(url.scheme(), "http" | "https") {
                return Err(Error::new(
                    "--url takes a running server's URL, such as https://tools.example.com/mcp, and no --plugin",
                ));
            }
            let snippet = self.client.remote_snippet(url, self.token_env.as_deref())?;
            print::notes([format!("Merge this into {}.", self.client.file())]);
            return Ok(print::data(&self.client.text(&snippet, self.json)?));
        }
        let warm_up = if self.plugins.0.is_empty() {
            "`toolcell plugin:sync`"
        } else {
            "`toolcell tool:list` with the same flags"
        };
        let mut launch = show::launch(self.exposed.added_to(flags.options_with(self.plugins)?))?;
        let is_set = |name: &&str| env::var_os(name).is_some_and(|value| !value.is_empty());
        let addresses = ADDRESSES.into_iter().filter(is_set);
        launch.variables.extend(addresses.map(str::to_owned));
        let snippet = self.client.snippet(&launch)?;
        let text = self.client.text(&snippet, self.json)?;
        print::notes([
            format!("Merge this into {}.", self.client.file()),
            format!("Run {warm_up} first, so that the client need not wait while plugins compile."),
        ]);
        // The snippet cannot hold this key: below another table, it would become that table's.
        if self.client == Client::Codex {
            print::notes([
                "Codex cuts long results for a model that it does not know. For one, put `tool_output_token_limit = 10000` at the top of that file.",
            ]);
        }
        if !launch.variables.is_empty() {
            let names = Vec::from_iter(launch.variables).join(", ");
            print::notes([match self.client {
                Client::ClaudeCode | Client::Codex | Client::Cursor | Client::Gemini => {
                    format!("Start the client from a shell that has {names}.")
                }
                Client::Vscode => format!("VS Code will ask for {names}."),
                Client::ClaudeDesktop => {
                    format!("Fill in {names}: this client does not see your shell's variables.")
                }
            }]);
        }
        Ok(print::data(&text))
    }
}

impl Client {
    fn file(self) -> &'static str {
        match self {
            Self::ClaudeCode => ".mcp.json in the project",
            Self::ClaudeDesktop => "claude_desktop_config.json (Settings, Developer, Edit Config)",
            Self::Cursor => "~/.cursor/mcp.json",
            Self::Vscode => ".vscode/mcp.json in the project",
            Self::Codex => "~/.codex/config.toml",
            Self::Gemini => ".gemini/settings.json in the project",
        }
    }

    fn text(self, snippet: &Value, as_json: bool) -> Result<String, Error> {
        if self == Self::Codex && !as_json {
            return toml_edit::ser::to_string_pretty(snippet)
                .map_err(|error| Error::new(error.to_string()));
        }
        Ok(format!(
            "{}\n",
            toolcell_core::text::escape_in_json(&format!("{snippet:#}"))
        ))
    }

    /// What the client replaces with the value of the variable `name`. It is empty for one that has no such form.
    fn reference_to(self, name: &str) -> String {
        match self {
            Self::ClaudeCode => format!("${{{name}:-}}"),
            Self::Vscode => format!("${{input:{name}}}"),
            Self::Cursor => format!("${{env:{name}}}"),
            Self::Gemini => format!("${name}"),
            Self::ClaudeDesktop | Self::Codex => String::new(),
        }
    }

    /// The snippet for a server that is running. With no `token_env`, the client signs in when it is refused.
    fn remote_snippet(self, url: &Url, token_env: Option<&str>) -> Result<Value, Error> {
        let mut server = match self {
            Self::ClaudeCode | Self::Vscode => json!({"type": "http", "url": url}),
            Self::Cursor | Self::Codex => json!({"url": url}),
            Self::Gemini => json!({"httpUrl": url}),
            Self::ClaudeDesktop => {
                return Err(Error::new(
                    "Claude Desktop has no file for that; add the URL under Settings, Connectors",
                ));
            }
        };
        match token_env {
            Some(name) if self == Self::Codex => server["bearer_token_env_var"] = json!(name),
            Some(name) => {
                server["headers"] =
                    json!({"Authorization": format!("Bearer {}", self.reference_to(name))})
            }
            None => {}
        }
        Ok(match self {
            Self::Vscode => {
                json!({"servers": {SERVER: server}, "inputs": Vec::from_iter(token_env.map(vscode_input))})
            }
            Self::Codex => json!({"mcp_servers": {SERVER: server}}),
            _ => json!({"mcpServers": {SERVER: server}}),
        })
    }

    /// The snippet for this client. Each of `variables` is only named in it, since the value may be
    /// a secret.
    fn snippet(
        self,
        Launch {
            arguments,
            variables,
        }: &Launch,
    ) -> Result<Value, Error> {
        let binary = env::current_exe()
            .map_err(|error| Error::new(format!("cannot find toolcell's own binary: {error}")))?;
        let place = |name: &str| {
            Some((
                name.to_owned(),
                json!(std::path::absolute(env::var_os(name)?).ok()?.to_str()?),
            ))
        };
        let mut env: Map<_, _> = PLACES.into_iter().filter_map(place).collect();
        for name in variables.iter().filter(|_| self != Self::Codex) {
            env.entry(name).or_insert(json!(self.reference_to(name)));
        }
        let arguments = [&["mcp:serve".to_owned()], &arguments[..]].concat();
        let mut server =
            json!({"command": binary.to_string_lossy(), "args": arguments, "env": env});
        Ok(match self {
            Self::ClaudeCode | Self::ClaudeDesktop | Self::Cursor | Self::Gemini => {
                json!({"mcpServers": {SERVER: server}})
            }
            Self::Vscode => {
                server["type"] = json!("stdio");
                json!({"servers": {SERVER: server}, "inputs": variables.iter().map(|name| vscode_input(name)).collect::<Vec<_>>()})
            }
            Self::Codex => {
                server["env_vars"] = json!(variables);
                // Codex waits only a second for a server that is not required.
                server["required"] = json!(true);
                server["startup_timeout_sec"] = json!(STARTUP_SECONDS);
                json!({"mcp_servers": {SERVER: server}})
            }
        })
    }
}

/// Makes VS Code ask for the value of the variable `name`.
fn vscode_input(name: &str) -> Value {
    json!({"type": "promptString", "id": name, "description": name, "password": true})
}
