//! `mcp:serve`

use std::process::ExitCode;
use std::sync::Arc;

use clap::Args;
use toolcell::{Error, internal};

use crate::grant_flags::FlagPlugins;
use crate::project::Project;
use crate::signals::StopSignals;
use crate::{policy, print, prompt};

#[derive(Args)]
pub struct Serve {
    #[command(flatten)]
    plugins: FlagPlugins,
}

impl Serve {
    pub async fn run(self, project: &Project) -> Result<ExitCode, Error> {
        let toolcell = project.load(self.plugins).await?;
        internal::pending_trust(&toolcell).iter().for_each(policy::warn_of);
        if prompt::is_possible() {
            print::notes(["Waiting for MCP messages on stdin. An MCP client usually starts this command."]);
        }
        // Caught so that the server is dropped, which gives stdin and stdout their flags back.
        let mut stop = StopSignals::catch()?;
        tokio::select! {
            served = toolcell_mcp::serve_stdio(Arc::new(toolcell)) => {
                Ok(served.map_or_else(print::failure, |()| ExitCode::SUCCESS))
            }
            () = stop.next() => Ok(ExitCode::SUCCESS),
        }
    }
}
