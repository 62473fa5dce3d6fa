//! Works out where an operation's requests go.

use serde_json::Value;
use toolcell_core::Error;
use url::Url;

use crate::document::{Document, Operation, items, members, string};

pub struct Servers {
    /// The URL that paths are appended to.
    main: Url,
    /// The same as the description has it, which may be only a path.
    described: String,
    is_replaced: bool,
}

/// The first of an object's `servers`, with each of its variables at its default.
fn first(holder: &Value) -> Option<String> {
    let server = items(&holder["servers"]).next()?;
    Some(members(&server["variables"]).fold(
        string(&server["url"]).to_owned(),
        |url, (name, variable)| {
            let filled = url.replace(
                &format!("{{{name}}}"),
                variable["default"].to_string().trim_matches('"'),
            );
            // One variable's value may name the next, and so double the URL each time.
            if filled.len() > MAX_URL_BYTES {
                url
            } else {
                filled
            }
        },
    ))
}

const MAX_URL_BYTES: usize = 2048;

fn of_swagger(root: &Value) -> String {
    let (host, path) = (string(&root["host"]), string(&root["basePath"]));
    let is_only_http = items(&root["schemes"]).map(string).eq(["http"]);
    match host {
        "" => path.to_owned(),
        host => format!(
            "{}://{host}{path}",
            if is_only_http { "http" } else { "https" }
        ),
    }
}

fn base_url(text: &str) -> Option<Url> {
    let is_base = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.as_str() == url.origin().ascii_serialization() + url.path()
            && !text.contains(['*', '{', '}'])
    };
    Url::parse(text).ok().filter(is_base)
}

impl Servers {
    pub fn new(document: &Document, given: Option<&str>) -> Result<Self, Error> {
        let described = match document.is_swagger {
            true => of_swagger(&document.root),
            false => first(&document.root).unwrap_or_default(),
        };
        let main = match given {
            Some(given) => {
                let unfit = || Error::new("--server takes a URL such as https://api.example.com/v1, with no user or query");
                let mut url = base_url(given).ok_or_else(unfit)?;
                // A description that gives only a path leaves just the host to be named.
                if url.path() == "/" && described.starts_with('/') && !described.starts_with("//") {
                    url.set_path(&described);
                }
                url
            }
            None => base_url(&described).ok_or_else(|| {
                Error::new(format!("it names no server, only {described:.200?}; give the service's address with --server URL"))
            })?,
        };
        Ok(Self {
            main,
            described,
            is_replaced: given.is_some(),
        })
    }

    pub fn of(&self, operation: &Operation<'_>) -> Result<Url, Error> {
        let own = first(operation.own).or_else(|| first(operation.shared));
        let Some(own) = own.filter(|own| *own != self.described) else {
            return Ok(self.main.clone());
        };
        let url = self
            .main
            .join(&own)
            .ok()
            .and_then(|url| base_url(url.as_str()));
        let url = url.ok_or_else(|| Error::new(format!("its server {own:?} is not a URL")))?;
        // What is meant for the user's own server must not go to the vendor's.
        if self.is_replaced && url.origin() != self.main.origin() {
            return Err(Error::new(format!(
                "it has a server of its own, {own}, which --server does not replace"
            )));
        }
        Ok(url)
    }
}
