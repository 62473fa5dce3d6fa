//! `mcp:serve`, which serves the tools over stdio or HTTP, and `mcp:config`, which tells a client
//! how to start it.

#[cfg(feature = "http")]
mod audit_stdout;
mod config;
#[cfg(feature = "http")]
mod http;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Args;
use toolcell::{Error, Toolbox, Toolcell};
use toolcell_manage::trust;
use toolcell_project::Options;

pub use self::config::Config;
use crate::flow::Exposed;
use crate::grant_flags::FlagPlugins;
use crate::project_flags::ProjectFlags;
use crate::signals::StopSignals;
use crate::{dev_tools, policy, print, prompt};

#[derive(Args)]
pub struct Serve {
    /// Add tools for an agent that writes plugins; --project-root can then be repeated
    #[arg(long)]
    dev_tools: bool,
    /// Write the log on stderr as JSON Lines
    #[arg(long)]
    pub log_json: bool,
    #[command(flatten)]
    exposed: Exposed,
    #[command(flatten)]
    plugins: FlagPlugins,
    #[cfg(feature = "http")]
    #[command(flatten)]
    http: http::Http,
}

impl Serve {
    pub async fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        #[cfg(feature = "http")]
        if let Some(address) = &self.http.address {
            return self
                .http
                .serve(
                    address,
                    self.exposed.added_to(flags.options_with(self.plugins)?),
                )
                .await;
        }
        let (toolbox, root) = self.toolbox(flags).await?;
        if prompt::is_possible() {
            print::notes([
                "Waiting for MCP messages on stdin. An MCP client usually starts this command.",
            ]);
        }
        // Signals are caught so that the server is dropped, which gives stdin and stdout their
        // flags back.
        let mut stop = StopSignals::catch()?;
        tokio::select! {
            served = toolcell_mcp::serve_stdio(toolbox, root.as_deref()) => {
                Ok(served.map_or_else(print::failure, |()| ExitCode::SUCCESS))
            }
            () = stop.next() => Ok(ExitCode::SUCCESS),
            // A call whose reply nobody can read should not go on to change things.
            () = print::stdout_closes() => Ok(ExitCode::SUCCESS),
        }
    }

    /// The tools, and the root of the project that they come from, if there is one.
    async fn toolbox(
        self,
        flags: &ProjectFlags,
    ) -> Result<(Arc<dyn Toolbox>, Option<PathBuf>), Error> {
        if !self.dev_tools {
            let options = Options {
                starts_in_haste: true,
                ..self.exposed.added_to(flags.options_with(self.plugins)?)
            };
            let project = flags.load(options).await?;
            trust::pending_trust(&project)
                .iter()
                .for_each(policy::warn_of);
            let root = project.host.location.root.clone();
            return Ok((Arc::new(Toolcell::over(project, None)), Some(root)));
        }
        if self.plugins.0.is_empty() && flags.is_absent() {
            return Ok((dev_tools::with_dev_tools(Vec::new()).await?, None));
        }
        let each_root = flags.each_root();
        let roots = [(each_root[0].options_with(self.plugins)).map(|it| self.exposed.added_to(it))]
            .into_iter()
            .chain(each_root[1..].iter().map(ProjectFlags::options))
            .collect::<Result<Vec<_>, _>>()?;
        let root = roots[0].find_location()?.root;
        Ok((dev_tools::with_dev_tools(roots).await?, Some(root)))
    }
}
