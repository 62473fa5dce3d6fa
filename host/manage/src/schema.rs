//! Fetches WIT packages into a plugin's project, and holds the copies to their pins.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use serde::Serialize;
use toolcell_core::{Error, text};
use toolcell_policy::{PluginConfig, Source};
use toolcell_project::{Host, Options, Origin, Settings};
use toolcell_store::files::{self, cannot};
use toolcell_store::{Digest, LOCK_FILE, Lock, MAX_PLUGIN_BYTES, PinnedTypes};
use wit_component::{DecodedWasm, WitPrinter};
use wit_parser::{PackageId, Resolve};

const MAX_PACKAGE_BYTES: usize = 4 << 20;
const MAX_NAME_BYTES: usize = 128;

/// A package that is in a project, and pinned.
#[derive(Debug, Serialize)]
pub struct AddedTypes {
    /// The package's name, such as `acme:geo@1.0.0`.
    pub package: String,
    /// The digest of the package's text.
    pub digest: Digest,
    /// The path of the copy, relative to the project.
    pub path: String,
    /// For each interface that has types, the WIT statement that uses them.
    #[serde(skip)]
    pub wit_uses: Vec<String>,
}

/// Copies the package at `source` into the project in `directory`. One that is pinned already is restored.
pub async fn add_types(
    options: Options,
    directory: &Path,
    source: &str,
) -> Result<AddedTypes, Error> {
    let host = Host::open(Options {
        origin: Origin::None,
        ..options
    })?;
    let local = host.location.absolute(source);
    let is_text = local.is_dir()
        || local
            .extension()
            .is_some_and(|extension| extension == "wit");
    let bytes = if is_text && !Source::new(source).is_downloaded() {
        // WIT text goes through the binary form, so that a package gives the same text wherever it
        // comes from.
        encode(&local)?
    } else {
        let config = PluginConfig {
            source: Source::new(source),
            ..PluginConfig::default()
        };
        host.store
            .read(Settings::read(&host)?.obtain(&config, None).await?.digest)?
    };
    // The decoder panics on some components that no tool would write.
    let read = tokio::task::spawn_blocking(move || read_package(&bytes)).await;
    let (added, wit) = read
        .unwrap_or_else(|_| Err(not_a_package("it is damaged")))
        .map_err(|error| error.context(source))?;

    Lock::update(&host.home, directory, |lock| {
        let path = directory.join(&added.path);
        match lock.types.get(&added.package) {
            Some(pinned) if pinned.digest == added.digest => {}
            Some(pinned) => {
                return Err(Error::new(format!(
                    "{source} has other contents than the {} that {LOCK_FILE} pins from {}; \
                     a changed package needs a new version",
                    added.package, pinned.source
                )));
            }
            None if host.options.locked => {
                return Err(Error::new(format!(
                    "--locked refuses to pin {}; leave it out",
                    added.package
                )));
            }
            None => {
                check_fits(lock, directory, &added, &wit)?;
                let pin = PinnedTypes {
                    source: source.to_owned(),
                    digest: added.digest,
                };
                lock.types.insert(added.package.clone(), pin);
            }
        }
        fs::create_dir_all(directory.join("wit/deps")).map_err(cannot("write", &path))?;
        files::write_shared(&path, wit.as_bytes())
    })?;
    Ok(added)
}

/// Refuses a project in which a fetched package is not as it was pinned.
pub fn check_types(directory: &Path) -> Result<(), Error> {
    Lock::load(directory)?
        .types
        .iter()
        .try_for_each(|(name, pin)| pinned_copy(directory, name, pin).map(drop))
}

fn encode(path: &Path) -> Result<Vec<u8>, Error> {
    let mut resolve = Resolve::new();
    let encoded = resolve
        .push_path(path)
        .and_then(|(package, _)| wit_component::encode(&resolve, package));
    encoded.map_err(|error| Error::new(resolve.render_error(&error)))
}

fn not_a_package(cause: &str) -> Error {
    let cause = text::shorten(cause, 300);
    Error::new(format!(
        "it is not a WIT package ({cause}); publish one with: toolcell plugin:push FILE.wit oci://…"
    ))
}

fn read_package(bytes: &[u8]) -> Result<(AddedTypes, String), Error> {
    if bytes.len() > MAX_PACKAGE_BYTES {
        return Err(not_a_package("it is larger than the limit of 4 MiB"));
    }
    let decoded =
        wit_component::decode(bytes).map_err(|error| not_a_package(&error.to_string()))?;
    let DecodedWasm::WitPackage(resolve, id) = decoded else {
        return Err(not_a_package("it is a component with code, for plugin:add"));
    };
    let package = resolve.packages[id].name.to_string();
    let path = copy_path(&package)?;
    let mut printer = WitPrinter::default();
    printer
        .emit_docs(true)
        .print(&resolve, id, &[])
        .map_err(|error| not_a_package(&error.to_string()))?;
    let wit = printer.output.to_string().replace("\r\n", "\n");
    let wit_uses = wit_uses(&resolve, id, &wit);
    Ok((
        AddedTypes {
            package,
            digest: Digest::of(wit.as_bytes()),
            path,
            wit_uses,
        },
        wit,
    ))
}

/// Where the copy of `package` is kept. No two packages share a path, since no name has a `_`.
fn copy_path(package: &str) -> Result<String, Error> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || ":@.+-".contains(c);
    if package.len() > MAX_NAME_BYTES || !package.chars().all(is_plain) {
        return Err(Error::new(format!(
            "`{}` cannot name a package: write it as acme:geo@1.0.0, in at most {MAX_NAME_BYTES} characters",
            text::shorten(package, MAX_NAME_BYTES)
        )));
    }
    if !package.contains('@') {
        return Err(Error::new(format!(
            "the package {package} has no version; declare one, as in `package {package}@1.0.0;`"
        )));
    }
    Ok(format!("wit/deps/{}.wit", package.replace(':', "_")))
}

fn wit_uses(resolve: &Resolve, id: PackageId, wit: &str) -> Vec<String> {
    // The printer has put `%` before each name that is a keyword, so its text tells which those
    // are.
    let words = wit.split(|c: char| !c.is_ascii_alphanumeric() && !"%-".contains(c));
    let keywords: std::collections::HashSet<_> =
        words.filter_map(|word| word.strip_prefix('%')).collect();
    let spelled = |name: &String| {
        if keywords.contains(name.as_str()) {
            format!("%{name}")
        } else {
            name.clone()
        }
    };
    let package = &resolve.packages[id];
    let prefix = format!(
        "{}:{}",
        spelled(&package.name.namespace),
        spelled(&package.name.name)
    );
    let statements = package.interfaces.iter().filter_map(|(name, interface)| {
        let types: Vec<_> = resolve.interfaces[*interface]
            .types
            .keys()
            .map(spelled)
            .collect();
        let version = package
            .name
            .version
            .as_ref()
            .filter(|_| !types.is_empty())?;
        Some(format!(
            "use {prefix}/{}@{version}.{{{}}};",
            spelled(name),
            types.join(", ")
        ))
    });
    statements.collect()
}

/// Refuses a new package that would replace the author's own file, or that no toolchain could read.
fn check_fits(lock: &Lock, directory: &Path, added: &AddedTypes, wit: &str) -> Result<(), Error> {
    if read_copy(&directory.join(&added.path))?.is_some_and(|existing| existing != wit) {
        return Err(Error::new(format!(
            "{} exists, with other contents; move it away first",
            added.path
        )));
    }
    let mut resolve = Resolve::new();
    let mut push = |path: &str, wit: &str| {
        resolve.push_str(path, wit).map(drop).map_err(|error| {
            let cause = resolve.render_error(&error);
            Error::new(format!(
                "{}\nIf {} uses another package, schema:add that one first",
                text::shorten(&cause, 1000),
                added.package
            ))
        })
    };
    // In the order in which they were added, each comes after those that it uses.
    for (name, pin) in &lock.types {
        push(&copy_path(name)?, &pinned_copy(directory, name, pin)?)?;
    }
    push(&added.path, wit)
}

fn pinned_copy(directory: &Path, package: &str, pin: &PinnedTypes) -> Result<String, Error> {
    let path = copy_path(package).map_err(|error| error.context(LOCK_FILE))?;
    let copy = read_copy(&directory.join(&path))?;
    copy.filter(|wit| Digest::of(wit.as_bytes()) == pin.digest).ok_or_else(|| {
        Error::new(format!(
            "{path} is missing, or is not the {package} that {LOCK_FILE} pins; to restore it, run: \
             toolcell schema:add {}",
            shlex::try_quote(&pin.source).unwrap_or_default()
        ))
    })
}

/// The text of a package's copy, or None if it is missing. Line endings are made Unix ones, since
/// git may have changed them.
fn read_copy(path: &Path) -> Result<Option<String>, Error> {
    match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Ok(found) if !found.is_file() => Err(Error::new(format!(
            "{} is not a file; remove it",
            path.display()
        ))),
        _ => Ok(Some(
            String::from_utf8_lossy(
                &files::read_at_most(path, MAX_PLUGIN_BYTES).map_err(cannot("read", path))?,
            )
            .replace("\r\n", "\n"),
        )),
    }
}
