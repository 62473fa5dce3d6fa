//! Makes a plugin of a remote MCP server. Its tools come from the lock file, so only one with no pin is contacted.

use std::sync::Arc;

use serde_json::json;
use toolcell_broker::Broker;
use toolcell_core::{Cause, Error, ProblemKind};
use toolcell_policy::{Authority, Grant, PluginConfig, RemoteServer};
use toolcell_schema::contract::Listed;
use toolcell_schema::description::{Description, Kind};
use toolcell_store::{Digest, LoginFile, Pin};

use crate::client::{self, Server};
use crate::load::Loader;
use crate::pins;
use crate::plugin::{Backend, Plugin};
use crate::settings::Settings;

/// A table's remote server, which the ceilings allow.
pub struct Remote<'a> {
    settings: &'a Settings,
    table: &'a PluginConfig,
    pub server: RemoteServer,
}

impl<'a> Remote<'a> {
    /// None for a table of another kind.
    pub fn of(settings: &'a Settings, table: &'a PluginConfig) -> Result<Option<Self>, Error> {
        let Some(server) = RemoteServer::of(&table.source)? else {
            return Ok(None);
        };
        settings.check_source(&table.source, table)?;
        Ok(Some(Self {
            settings,
            table,
            server,
        }))
    }

    pub fn login_file(&self) -> LoginFile {
        self.settings.host.login_file(&self.server)
    }

    /// The command that signs in. A plugin that is in no file is named by its source.
    pub fn login_command(&self) -> String {
        let (location, table) = (&self.settings.host.location, self.table);
        let mut written = self.settings.written.plugins.iter();
        let named = match location.file().is_some() && written.any(|it| it.name == table.name) {
            true => table.name.clone(),
            false => table.source.to_string(),
        };
        location
            .remedy(&table.name)
            .login(&named)
            .unwrap_or_default()
    }

    /// The grant under which the server is contacted outside a call. It fails while any part waits for approval.
    pub fn grant(&self) -> Result<Arc<Grant>, Error> {
        let grant = Loader::new(self.settings)?.grant_to_contact(self.table, self.unlisted())?;
        let Some(waiting) = grant.pending.first() else {
            return Ok(grant);
        };
        let command = grant
            .remedy
            .fix(Cause::Untrusted, "", None)
            .unwrap_or_default();
        Err(Error::of_kind(
            ProblemKind::Unapproved,
            format!(
                "nobody has approved `{waiting}` yet; with the plugin in toolcell.toml, run: {command}"
            ),
        ))
    }

    /// The server with its sessions, which last for as long as a snapshot has the plugin.
    fn connection(&self) -> Result<Arc<Server>, Error> {
        let mut open = self.settings.host.servers.lock();
        open.retain(|_, server| server.strong_count() > 0);
        let key = (self.table.name.clone(), self.table.source.clone());
        if let Some(server) = open.get(&key).and_then(std::sync::Weak::upgrade) {
            return Ok(server);
        }
        let server = client::open(self.server.clone(), self.login_file(), self.login_command());
        let server = Arc::new(server?);
        open.insert(key, Arc::downgrade(&server));
        Ok(server)
    }

    fn plugin(&self, listed: Listed, backend: Backend) -> Arc<Plugin> {
        let tools = listed.tools.iter().map(|tool| {
            let mut tool = json!([
                tool.name,
                tool.server_name,
                tool.description,
                tool.input_schema,
                tool.output_schema
            ]);
            tool.sort_all_objects();
            tool
        });
        let pinned = json!([self.server.url, Vec::from_iter(tools)]);
        Arc::new(Plugin {
            digest: Digest::of(pinned.to_string()),
            description: Arc::new(Description::new(Kind::Remote, listed)),
            backend,
        })
    }

    pub(crate) fn unlisted(&self) -> Arc<Plugin> {
        self.plugin(Listed::default(), Backend::Unlisted)
    }

    pub(crate) fn as_pinned(&self, pin: &Pin) -> Result<Arc<Plugin>, Error> {
        pins::check_source(self.table, pin)?;
        Ok(self.plugin(pins::tools_in(pin)?, Backend::Remote(self.connection()?)))
    }

    /// Asks the server what tools it has now.
    pub async fn list(&self) -> Result<Arc<Plugin>, Error> {
        let (connection, grant) = (self.connection()?, self.grant()?);
        let authority = Arc::new(Authority::new(grant, self.table.limits));
        let broker = Broker::outside_calls(authority, self.settings.host.services.clone());
        let listed = broker.judge(connection.list(&broker).await);
        let mut listed = listed.map_err(|error| {
            let denials = broker.take_activity().unwrap_or_default().denials;
            let causes = denials.iter().map(ToString::to_string).chain(error.hint);
            let said = Vec::from_iter([error.message].into_iter().chain(causes)).join("; ");
            Error::of_kind(
                ProblemKind::Source,
                format!("its tools cannot be listed: {said}"),
            )
        })?;
        // A server may list its tools in any order, and that is no change.
        listed.tools.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(self.plugin(listed, Backend::Remote(connection)))
    }
}
