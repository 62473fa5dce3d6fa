//! `plugin:login` and `plugin:logout`, for a remote server that signs people in with OAuth.

use std::process::ExitCode;

use clap::Args;
use serde_json::json;
use toolcell::Error;
use toolcell_manage::plugins::NamedServer;
use toolcell_remote::{SignIn, Step};

use crate::print;
use crate::project_flags::ProjectFlags;

/// A secret is not taken as a flag, which other users of the machine could read.
const SECRET_VARIABLE: &str = "TOOLCELL_CLIENT_SECRET";

#[derive(Args)]
pub struct Login {
    /// The plugin, or an mcp: source that is yet to be added
    plugin: String,
    /// Let the clients of `mcp:serve --http` use the sign-in. One that exists is kept
    #[arg(long)]
    share: bool,
    /// A client that is registered with the issuer. Its secret, if any, goes in TOOLCELL_CLIENT_SECRET
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// The port of http://127.0.0.1:PORT/callback, where the browser comes back [default: any]
    #[arg(long)]
    port: Option<u16>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

fn tell(step: Step<'_>) {
    match step {
        Step::Contacting(url) => print::notes([format!("Contacting {url}")]),
        Step::Open(url) => print::notes([
            format!(
                "To sign in at {}, open this in a browser:",
                url.origin().ascii_serialization()
            ),
            format!("  {url}"),
        ]),
    }
}

fn report(as_json: bool, note: String, value: serde_json::Value) -> ExitCode {
    print::notes([note]);
    if as_json {
        print::json(&value)
    } else {
        ExitCode::SUCCESS
    }
}

impl Login {
    pub async fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        let named = NamedServer::find(flags.options()?, &self.plugin)?;
        let remote = named.remote()?;
        let (grant, url) = (remote.grant()?, &remote.server.url);
        let login = toolcell_remote::Login::new(
            remote.server.clone(),
            remote.login_file(),
            remote.login_command(),
        );
        if !(self.share && login.share()?) {
            let secret = std::env::var(SECRET_VARIABLE).ok();
            let sign_in = SignIn {
                client_secret: secret.filter(|it| self.client_id.is_some() && !it.is_empty()),
                client_id: self.client_id,
                port: self.port.unwrap_or_default(),
                shared: self.share,
                tell,
            };
            let signed_in = sign_in.run(&login, &grant.http, &named.settings.host.services);
            (signed_in.await).map_err(|error| error.context(format!("cannot sign in to {url}")))?;
        }
        let whom = if self.share {
            ", for this project's clients too"
        } else {
            ""
        };
        let value = json!({"url": url, "signed_in": true, "shared": self.share});
        Ok(report(
            self.json,
            format!("Signed in to {url}{whom}."),
            value,
        ))
    }
}

#[derive(Args)]
pub struct Logout {
    /// The plugin, or an mcp: source
    plugin: String,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Logout {
    pub fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        let named = NamedServer::find(flags.options()?, &self.plugin)?;
        let remote = named.remote()?;
        let (was_signed_in, url) = (remote.login_file().forget()?, &remote.server.url);
        let note = match was_signed_in {
            true => format!("Deleted this project's tokens for {url}."),
            false => format!("This project has no tokens for {url}."),
        };
        let value = json!({"url": url, "was_signed_in": was_signed_in});
        Ok(report(self.json, note, value))
    }
}
