//! A plugin that names every public item of toolcell-sdk 0.1. Never edit it to make it build.
#![cfg_attr(rustfmt, rustfmt::skip)]
#![allow(clippy::all, deprecated)]

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::time::Duration;

use toolcell_sdk::prelude::*;
use toolcell_sdk::{Level, Reach, log};

toolcell_sdk::published_types!("frozen:units@1.0.0", "../../../tests/compat/wit");
use frozen_units::types::{Distance, Unit};

/// What the prelude offers is also at the crate's root.
#[allow(unused_imports)]
mod by_full_path {
    use toolcell_sdk::http::{Error as HttpError, Request, Response, encode, get, post};
    use toolcell_sdk::{
        Content, Context, Error, FetchUrl, Image, ReadPath, Result, WritePath, agent_tools, bail, debug, error,
        info, join_all, progress, published_types, reach, requires, schemars, serde_json, warn,
    };
}

#[derive(Default, Serialize, Deserialize)]
struct Frozen {
    count: u64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Pair {
    /// The first of the two.
    left: u8,
    right: Option<String>,
}

fn is_value<T: Clone + Debug + Eq>() {}
fn is_key<T: Clone + Debug + Eq + Hash + Display>() {}
fn is_error<T: std::error::Error + 'static>() {}
fn prints<T: Debug + Display>() {}

#[agent_tools]
#[requires(optional(env = "TZ"))]
impl Frozen {
    /// Add to the count.
    fn add(
        &mut self,
        /// One, unless given.
        amount: Option<u64>,
    ) -> u64 {
        self.count += amount.unwrap_or(1);
        self.count
    }

    /// Give the count.
    fn count(&self) -> u64 {
        self.count
    }

    /// Give back a struct.
    fn same(pair: Pair) -> Pair {
        pair
    }

    /// Double a distance, and call it sea miles.
    fn double(distance: Distance) -> Distance {
        Distance { amount: distance.amount * 2, unit: Unit::SeaMiles }
    }

    /// Join files into another.
    fn join(from: Vec<ReadPath>, last: Option<ReadPath>, to: WritePath) -> Result<()> {
        let mut text = String::new();
        for path in from.iter().chain(&last) {
            text += &std::fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
        }
        Ok(std::fs::write(&to, text)?)
    }

    /// Say what the call may reach.
    #[requires(read = "docs", write = "{folder}", env = "LANG")]
    #[requires(optional(http = "GET https://api.example.com/repos/{repo}/", secret = "*"))]
    #[requires(optional(secret(name = "token", send_to = "https://api.example.com", header = "Authorization", format = "Bearer {}")))]
    #[requires(optional(secret(name = "key", send_to = "https://api.example.com", query = "key")))]
    fn reaches(folder: String, repo: String) -> Value {
        let Reach { root, read, write, http, env, .. } = reach();
        let _: (&PathBuf, &Vec<PathBuf>, &Vec<PathBuf>, &Vec<String>, &Vec<String>) = (&root, &read, &write, &http, &env);
        json!({"folder": folder, "repo": repo, "root": root, "read": read, "write": write, "http": http, "env": env})
    }

    /// Give a picture.
    fn picture() -> Image {
        Image::new(*b"dot", "image/png")
    }

    /// Give a picture with a caption.
    fn caption() -> Content {
        assert_eq!(Content::from(String::from("a")), Content::default().text("a"));
        assert_eq!(Content::from(Self::picture()), Content::new().image(Self::picture()));
        Content::new().text("a dot").image(Self::picture())
    }

    /// Report progress, and log at each level.
    fn report() -> &'static str {
        progress(1.0, Some(2.0), "halfway");
        debug!("line {}", 1);
        info!("line {}", 2);
        warn!("line {}", 3);
        error!("line {}", 4);
        for level in [Level::Debug, Level::Info, Level::Warn, Level::Error] {
            log(level, "again");
        }
        "reported"
    }

    /// Fail in one of several ways.
    fn fail(way: String) -> Result<u8> {
        match way.as_str() {
            "bail" => bail!("bailed {}", 1),
            "msg" => Err(Error::msg("inner").context("outer")),
            "none" => None.context("nothing there"),
            "parse" => way.parse().context("not a byte"),
            "string" => Err("a string")?,
            _ => {
                let error = Error::invalid_arguments("no such way");
                assert!(error.is_invalid_arguments());
                Err(error)
            }
        }
    }

    /// Use the types that stand for a grant, and the traits that the SDK's types have.
    fn values() -> std::borrow::Cow<'static, str> {
        is_value::<(Image, Content, Level, Reach)>();
        is_key::<ReadPath>();
        is_key::<WritePath>();
        is_key::<FetchUrl>();
        is_error::<http::Error>();
        prints::<Error>();
        let (read, write, url) = (ReadPath::new("a"), WritePath::new("b"), FetchUrl::new("c"));
        let _: [&Path; 4] = [&read, read.as_ref(), &write, write.as_ref()];
        assert_eq!(url.as_str(), AsRef::<str>::as_ref(&url));
        format!("{read} {write} {url} {}", http::encode("d/e f")).into()
    }

    /// Get each URL at once.
    async fn get_all(urls: Vec<FetchUrl>) -> Result<Vec<String>, http::Error> {
        let texts = join_all(urls.iter().map(|url| async move { http::get(url).await?.text().await }));
        texts.await.into_iter().collect()
    }

    /// Send requests to a URL that answers with JSON, and read the answers in each way.
    #[requires(http = "*")]
    async fn exchange(&self, url: String) -> Result<Value> {
        let request: http::Request = http::Request::new("PUT", &url).header("X-Key", "k").query("q", "1");
        let request = request.body("text").timeout(Duration::from_secs(60)).follow_redirects(1);
        let mut response: http::Response = request.send().await?.error_for_status()?;
        assert!(!format!("{response:?}").is_empty());
        assert_eq!(response.header("x-by"), response.headers().find(|(name, _)| *name == "x-by").map(|(_, value)| value));
        let mut seen = json!({"status": response.status(), "url": response.url(), "by": response.header("X-By")});
        let mut bytes: Vec<u8> = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            bytes.extend(chunk);
        }
        assert_eq!(http::get(&url).await?.bytes().await?, bytes);
        assert_eq!(http::get(&url).await?.bytes_up_to(100).await?, bytes);
        seen["json"] = http::post(&url).json(&json!([1])).await?.json::<Value>().await?;
        Ok(seen)
    }

    /// Say whether a request is denied, whether it runs out of time, and its bad status.
    #[requires(http = "*")]
    async fn why_not(url: String) -> Option<(bool, bool, Option<u16>)> {
        let error: http::Error = http::get(url).await.and_then(http::Response::error_for_status).err()?;
        Some((error.is_denied(), error.is_timeout(), error.status()))
    }
}

#[cfg(all(test, not(target_family = "wasm")))]
#[test]
fn the_stand_in_host_runs_it() {
    use toolcell_sdk::testing::{Log, Plugin, Progress, Reply, SentRequest, TestHost, block_on};

    fn first_tool<P: Plugin>(host: &TestHost) -> Value {
        host.describe::<P>()["tools"][0]["name"].clone()
    }

    let host = TestHost::start();
    assert_eq!(first_tool::<Frozen>(&host), "add");
    assert_eq!(host.stored_state(), None::<Vec<u8>>);
    assert_eq!(host.call::<Frozen>("add", json!({"amount": 2})).unwrap(), 2);
    assert_eq!(host.call::<Frozen>("count", json!({})).unwrap(), 2);

    let mut reach = Reach::default();
    reach.root = "/frozen".into();
    host.set_reach(reach);
    assert_eq!(host.call::<Frozen>("reaches", json!({"folder": "a", "repo": "b"})).unwrap()["root"], "/frozen");

    host.respond("GET", "https://example.com/a", Reply::new(200).header("x-by", "me").body("hello").clone());
    host.respond("GET", "https://example.com/b", Reply::new(200).json(json!([1])));
    let urls = vec![FetchUrl::new("https://example.com/a"), FetchUrl::new("https://example.com/b")];
    assert_eq!(block_on(Frozen::get_all(urls)).unwrap(), ["hello", "[1]"]);
    let SentRequest { method, url, headers, body, .. } = host.requests().remove(0);
    let _: Vec<(String, String)> = headers;
    assert_eq!((method.as_str(), url.as_str(), body), ("GET", "https://example.com/a", Vec::<u8>::new()));

    Frozen::report();
    let Progress { done, total, message, .. } = host.progress().remove(0);
    assert_eq!((done, total, message), (1.0, Some(2.0), Some("halfway".to_owned())));
    let Log { level, message, .. } = host.logs().remove(2);
    assert_eq!((level, message.as_str()), (Level::Warn, "line 3"));
    is_value::<(SentRequest, Log)>();
}
