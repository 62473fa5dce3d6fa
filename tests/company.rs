//! A server with sign-in, and a grant for each person.

use serde_json::{Value, json};

use crate::support::{HttpServer, Issuer, Project};

mod approval;
mod external;
mod metrics;
mod people;
mod sign_in;
mod static_tokens;

const FILES: &str = "[plugins.files]\nsource = 'builtin:files'\nwrite = ['.']\n";
const STAFF: &str = "[clients.staff]\nclaims = { groups = 'staff' }\nread = ['shared']\nwrite = ['home/{subject}']\n";

struct Company {
    issuer: Issuer,
    project: Project,
    server: HttpServer,
}

impl Company {
    /// `tables` follow the issuer's and the built-in file tools'.
    fn start(tables: &str) -> Self {
        Self::start_with(Issuer::start(), Project::new().trusted(), tables)
    }

    fn start_with(issuer: Issuer, project: Project, tables: &str) -> Self {
        project.write("shared/plan.txt", "the plan");
        project.write("toolcell.toml", [&issuer.table(), FILES, tables].concat());
        Self {
            server: HttpServer::serve(&project),
            issuer,
            project,
        }
    }

    fn edit(&self, tables: &str) {
        self.project.write(
            "toolcell.toml",
            [&self.issuer.table(), FILES, tables].concat(),
        );
    }

    #[track_caller]
    fn call(&self, subject: &str, tool: &str, arguments: Value) -> Value {
        self.server
            .client(&self.issuer.token(subject))
            .call(tool, arguments)
    }
}

/// The status and the whole response to a request for the tools.
fn list_with(server: &HttpServer, token: &str) -> (u16, String) {
    server.post(
        &format!("authorization: Bearer {token}\r\n"),
        "tools/list",
        json!({}),
    )
}
