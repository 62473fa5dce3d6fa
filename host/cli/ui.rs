//! `ui:serve`, which serves the page until it is stopped.

use std::process::ExitCode;

use clap::Args;
use toolcell::Error;
use toolcell_project::Options;
use toolcell_ui::PageServer;

use crate::grant_flags::FlagPlugins;
use crate::project_flags::ProjectFlags;
use crate::signals::StopSignals;
use crate::{print, prompt};

#[derive(Args)]
pub struct Serve {
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Let the page approve and undo, though this was not started on a terminal
    #[arg(long)]
    allow_changes: bool,
    #[command(flatten)]
    plugins: FlagPlugins,
}

impl Serve {
    pub async fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        // What calls did is worth seeing even where no tool would load.
        let options = Options {
            may_be_new: true,
            starts_broken: true,
            ..flags.options_with(self.plugins)?
        };
        let may_change = self.allow_changes || prompt::is_possible();
        let server = PageServer::bind(
            flags.load(options).await?,
            self.port.unwrap_or_default(),
            may_change,
        )
        .await?;
        let mut stop = StopSignals::catch()?;
        print::notes(["Open this in a browser. It works once, and Ctrl-C stops the page."]);
        print::lines([server.link()]);
        tokio::select! {
            served = server.serve() => served.map(|()| ExitCode::SUCCESS),
            () = stop.next() => Ok(ExitCode::SUCCESS),
        }
    }
}
