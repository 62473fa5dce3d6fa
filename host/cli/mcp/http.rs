//! `mcp:serve --http`. The first signal lets the running calls end, and a second one stops the
//! server at once.

use std::process::ExitCode;
use std::sync::Arc;

use clap::Args;
use toolcell::{CancellationToken, Error, Toolbox, Toolcell};
use toolcell_core::text;
use toolcell_manage::show;
use toolcell_mcp::http::{CheckReady, HttpServer, ReadSettings};
use toolcell_project::{Options, Project};

use super::audit_stdout::PrintingTools;
use crate::signals::StopSignals;

#[derive(Args)]
#[command(next_help_heading = "Serving a team")]
pub struct Http {
    /// Serve at http://ADDR/mcp, in place of stdio
    #[arg(
        long = "http",
        id = "http",
        value_name = "ADDR",
        conflicts_with = "dev_tools"
    )]
    pub address: Option<String>,
    /// Ask for no token, on a loopback address
    #[arg(long, requires = "http")]
    no_auth: bool,
    /// Print each audit record on stdout too
    #[arg(long, requires = "http")]
    audit_stdout: bool,
}

impl Http {
    pub async fn serve(&self, address: &str, options: Options) -> Result<ExitCode, Error> {
        let project = Project::load(options).await?;
        show::problems(&project)
            .iter()
            .for_each(|problem| tracing::warn!("{}", text::one_line(problem)));
        match show::serving(&project).await? {
            (_, Some(_)) => {
                tracing::info!("state, rates and open questions are shared through Redis")
            }
            (_, None) => tracing::info!("nothing is shared with other replicas"),
        }
        let printing = self
            .audit_stdout
            .then(|| PrintingTools::new(project.clone()));
        let printing = printing.transpose()?.map(Arc::new);
        let toolbox: Arc<dyn Toolbox> = match &printing {
            Some(printing) => printing.clone(),
            None => Arc::new(Toolcell::over(project.clone(), None)),
        };
        let checked = project.clone();
        let check_ready: CheckReady = Box::new(move || {
            let project = checked.clone();
            Box::pin(async move { project.check_ready().await })
        });
        let settings: ReadSettings = Box::new(move || {
            let project = project.clone();
            Box::pin(async move { show::serving(&project).await })
        });
        let mut signals = StopSignals::catch()?;
        let server =
            HttpServer::bind(address, toolbox, settings, check_ready, !self.no_auth).await?;
        tracing::info!("listening on http://{}/mcp", server.address());

        let stop = CancellationToken::new();
        let insisted = async {
            signals.next().await;
            stop.cancel();
            signals.next().await;
        };
        let served = tokio::select! {
            served = server.serve(stop.clone()) => served,
            () = insisted => Err(Error::new("stopped before the running calls had ended")),
        };
        if let Some(printing) = printing {
            printing.finish().await;
        }
        Ok(served
            .inspect_err(|error| tracing::error!("{error}"))
            .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
    }
}
