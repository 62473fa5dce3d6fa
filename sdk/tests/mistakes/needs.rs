use toolcell_sdk::prelude::*;

struct Tools;

#[agent_tools]
impl Tools {
    /// A misspelt method.
    #[requires(http = "GOT https://api.example.com/")]
    fn method() {}

    /// Another scheme.
    #[requires(http = "ftp://example.com/")]
    fn scheme() {}

    /// A query.
    #[requires(http = "https://example.com/?q=1")]
    fn query() {}

    /// A pattern.
    #[requires(http = "https://example.com/v1/*")]
    fn pattern() {}

    /// An argument that it does not have.
    #[requires(optional(read = "{file}"))]
    fn argument(_path: String) {}

    /// Part of a path.
    #[requires(write = "out/{name}")]
    fn partial() {}

    /// No such capability.
    #[requires(network = "*")]
    fn capability() {}

    /// A secret that goes nowhere.
    #[requires(secret(name = "token", header = "Authorization"))]
    fn secret() {}
}

#[requires(read = "docs")]
fn astray() {}

fn main() {}
