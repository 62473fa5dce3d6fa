//! The page of `ui:serve`: what calls did, the calls that wait for a person, and what each tool can reach.
//!
//! It is a view of the project's audit log, history and open questions, so it sees the calls of every toolcell process.
//! Each screen is HTML from a template, and a small script only fetches it again when something has changed.
//!
//! - `access` decides who may see it. Every request passes there first.
//! - `screen` has what all screens share, and keeps others' text text.
//! - `activity`, `call`, `approvals` and `tools` are the screens. `live` tells the browser of changes.
//!
//! Internal to toolcell: embedders use the `toolcell` crate.

mod access;
mod activity;
mod approvals;
mod call;
mod live;
mod screen;
mod tools;

use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::http::header::CONTENT_TYPE;
use axum::routing::{get, post};
use axum::{Router, middleware};
use tokio::net::TcpListener;
use toolcell_core::Error;
use toolcell_project::Project;

use crate::access::Access;
use crate::screen::Page;

pub struct PageServer {
    listener: TcpListener,
    access: Arc<Access>,
    page: Page,
}

impl PageServer {
    /// Listens on loopback, at any free port if `port` is 0. Without `may_change`, the page only shows.
    pub async fn bind(project: Arc<Project>, port: u16, may_change: bool) -> Result<Self, Error> {
        let cannot_listen = |error| {
            Error::new(format!(
                "cannot listen on port {port}: {error}; give another --port"
            ))
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .await
            .map_err(cannot_listen)?;
        let access = Access::new(listener.local_addr().map_err(cannot_listen)?, may_change)?;
        Ok(Self {
            listener,
            access: Arc::new(access),
            page: Page {
                project,
                may_change,
            },
        })
    }

    /// The address to open, with a token that works once.
    pub fn link(&self) -> String {
        self.access.link()
    }

    pub async fn serve(self) -> Result<(), Error> {
        let asset = |kind, text| get(move || async move { ([(CONTENT_TYPE, kind)], text) });
        let screens = Router::new()
            .route("/activity", get(activity::show))
            .route("/call", get(call::show))
            .route("/undo", post(call::undo))
            .route("/approvals", get(approvals::show).post(approvals::answer))
            .route("/tools", get(tools::show))
            .route("/events", get(live::events))
            .route(
                "/page.css",
                asset(
                    "text/css; charset=utf-8",
                    include_str!("../assets/page.css"),
                ),
            )
            .route(
                "/page.js",
                asset(
                    "text/javascript; charset=utf-8",
                    include_str!("../assets/page.js"),
                ),
            )
            .route(
                "/icon.svg",
                asset("image/svg+xml", include_str!("../assets/icon.svg")),
            )
            .with_state(self.page);
        let routes = Router::new().nest(self.access.folder(), screens).layer(
            middleware::from_fn_with_state(self.access.clone(), access::guard),
        );
        let served = axum::serve(self.listener, routes).await;
        served.map_err(|error| Error::io(format!("the page has stopped: {error}"), error))
    }
}
