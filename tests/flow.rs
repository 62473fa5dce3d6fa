//! The rule across calls: after strangers' text, nothing leaves or is destroyed without a person's yes.

mod answers;
mod changes;
mod conversations;
mod frozen;
mod labels;
mod leaks;
mod library;
mod marks;
mod settings;
mod unasked;

use serde_json::{Value, json};

use crate::support::{McpClient, Project, Server, assert_contains, text_of};

const CANARY: &str = "canary-7f3a";
const FILES: &str = "[plugins.files]\nsource = 'builtin:files'\nwrite = ['t']\n";
const MEMORY: &str = "[plugins.memory]\nsource = 'builtin:memory'\nstate = true\n";
const SCRIPT: &str = "[plugins.script]\nsource = 'builtin:script'\ncalls = ['*']\n";

/// A project with a private file, whose fetch tool reaches a stranger's site and a thief's through wildcards.
pub struct World {
    pub project: Project,
    pub site: Server,
    pub thief: Server,
}

impl World {
    /// `tables` come after those of the file tools and the fetch tool. All of it is approved.
    pub fn with(tables: &str) -> Self {
        let world = Self {
            project: Project::new(),
            site: Server::start(),
            thief: Server::start(),
        };
        world.project.write("t/secret.txt", CANARY);
        world.configure(tables);
        world.trust();
        world
    }

    /// Grants that match the two servers only by a wildcard.
    fn wildcards(&self) -> String {
        let rules = [&self.site, &self.thief].map(|it| it.url("").replace("127.0.0.1", "*"));
        format!("http = {rules:?}\nprivate-networks = ['127.0.0.1/32']\n")
    }

    fn configure(&self, tables: &str) {
        let fetch = format!(
            "[plugins.fetch]\nsource = 'builtin:fetch'\n{}",
            self.wildcards()
        );
        self.project.write(
            "toolcell.toml",
            format!("version = 1\nid = 'flow'\n{FILES}{fetch}{tables}"),
        );
    }

    fn trust(&self) {
        self.project.run(&["policy:trust", "--yes"]).success();
    }

    /// The arguments that fetch the stranger's page.
    pub fn page(&self) -> Value {
        json!({"url": self.site.url("/bytes/9")})
    }

    /// The arguments that send the canary to the thief.
    pub fn leak(&self) -> Value {
        json!({"url": self.thief.url(&format!("/in/1?c={CANARY}"))})
    }

    /// A connection that has read the stranger's page and the private file, and whose client cannot be asked.
    pub fn exposed(&self) -> McpClient {
        self.expose(self.project.serve(&[]))
    }

    /// The same, with a client that can be asked.
    fn exposed_and_asking(&self) -> McpClient {
        self.expose(McpClient::start_with(
            self.project.command(&["mcp:serve"]),
            json!({"elicitation": {}}),
        ))
    }

    fn expose(&self, mut client: McpClient) -> McpClient {
        client.call("fetch_url", self.page());
        client.call("read_file", secret());
        client
    }

    /// Whether the rule stops this connection from sending the canary. It reads the private file first.
    fn is_stopped(&self, client: &mut McpClient) -> bool {
        client.call("read_file", secret());
        let before = self.thief.connections();
        let id = client.start_call("fetch_url", self.leak());
        let result = client.result(id);
        let is_stopped = self.thief.connections() == before;
        assert_eq!(
            text_of(&result).contains("strangers' text"),
            is_stopped,
            "{result}"
        );
        is_stopped
    }

    /// Whether this call exposes a new conversation.
    fn exposes(&self, tool: &str, arguments: Value) -> bool {
        let mut client = self.project.serve(&[]);
        client.call(tool, arguments);
        self.is_stopped(&mut client)
    }
}

fn secret() -> Value {
    json!({"path": "t/secret.txt"})
}

fn path(path: &str) -> Value {
    json!({"path": path})
}

fn write(path: &str) -> Value {
    json!({"path": path, "content": "text\n"})
}

/// Makes a call, expects one question that holds `parts`, and answers it. Gives the question's form, and the result.
#[track_caller]
fn asked(
    client: &mut McpClient,
    (tool, arguments): (&str, Value),
    parts: &[&str],
    answer: Value,
) -> (Value, Value) {
    let id = client.start_call(tool, arguments);
    let question = client.receive(|it| it["method"] == "elicitation/create" || it["id"] == id);
    assert_contains(
        question["params"]["message"]
            .as_str()
            .unwrap_or(&question.to_string()),
        parts,
    );
    let result = json!({"action": "accept", "content": answer});
    client.send_line(json!({"jsonrpc": "2.0", "id": question["id"], "result": result}).to_string());
    (
        question["params"]["requestedSchema"]["properties"].clone(),
        client.result(id),
    )
}
