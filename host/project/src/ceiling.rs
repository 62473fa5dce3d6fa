//! Reads the ceilings' files into values, with their paths made real and their keys and certificates read.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolcell_broker::files::resolve_on_disk;
use toolcell_config::ceiling::CeilingConfig;
use toolcell_core::Error;
use toolcell_policy::{Access, Ceiling, Ceilings, PathEntry, SecretSource, SourcePrefix};
use toolcell_store::Digest;
use toolcell_store::files::cannot;

use crate::clients::in_real_directory;
use crate::closed::Closed;
use crate::location::absolute_from;
use crate::network;
use crate::options::Options;
use crate::text_file::read_text;
use crate::watch::Watched;

/// Every ceiling that holds, as its files are now, and those files, which no tool may change.
pub fn load(options: &Options, watched: &mut Watched) -> Result<(Ceilings, Closed), Error> {
    let mut closed = Closed::default();
    let all = options
        .ceilings
        .iter()
        .map(|file| load_one(file, watched, &mut closed));
    let all: Arc<[Ceiling]> = all
        .collect::<Result<_, _>>()
        .map_err(|error| error.context("the ceiling"))?;
    if let [first, others @ ..] = &all[..] {
        for other in others {
            if let Some(excess) = first.network_excess(&other.network) {
                return Err(Error::from(excess).context(other.file.display()));
            }
        }
    }
    Ok((Ceilings(all), closed))
}

/// Refuses a ceiling that cannot be read. That stops every command, also one that opens no project.
pub fn check_ceilings(options: &Options) -> Result<(), Error> {
    load(options, &mut Watched::default()).map(drop)
}

/// The digest of the public key in `file`, by which two keys are compared.
pub fn key_digest(file: &Path) -> Result<String, Error> {
    Ok(Digest::of(read_text(file)?.trim()).to_string())
}

fn load_one(file: &Path, watched: &mut Watched, closed: &mut Closed) -> Result<Ceiling, Error> {
    let file = std::path::absolute(file).map_err(cannot("read", file))?;
    watched.add(None, file.clone());
    let written = CeilingConfig::parse(&file.display().to_string(), &read_text(&file)?)?;
    let directory = resolve_on_disk(Path::new("/"), file.parent().unwrap_or(&file)).real;
    let absolute = |path: &str| absolute_from(&directory, path);
    let resolve = |path: &str| resolve_on_disk(&directory, &absolute(path));

    let key_files = Vec::from_iter(
        written
            .verify_keys
            .iter()
            .flatten()
            .map(|key| absolute(key)),
    );
    for path in key_files
        .iter()
        .cloned()
        .chain(network::ca_file(&written.network, &directory))
    {
        watched.add(None, path.clone());
        closed.frozen.push(path);
    }
    let secret_files = || written.secrets.iter().filter_map(SecretSource::file);
    closed.sealed.extend(secret_files().map(absolute));
    let token_files = Vec::from_iter(
        written
            .token_files
            .iter()
            .map(|file| in_real_directory(&absolute(file))),
    );
    closed.sealed.extend_from_slice(&token_files);
    closed.add_configuration(file.clone(), written.network.has_password());

    let entry = |access, path: &String| {
        let found = resolve(path);
        PathEntry::new(access, found.real, &found.aliases, Path::new("/"))
    };
    let reads = written.read.iter().map(|path| entry(Access::Read, path));
    let writes = written.write.iter().map(|path| entry(Access::Write, path));
    let with_real_path = |prefix: SourcePrefix| match prefix {
        SourcePrefix::Directory(path) => {
            SourcePrefix::Directory(resolve(&path.to_string_lossy()).real)
        }
        other => other,
    };
    let key_digests: Result<Vec<_>, _> = key_files
        .iter()
        .map(PathBuf::as_path)
        .map(key_digest)
        .collect();
    Ok(Ceiling {
        paths: reads.chain(writes).collect(),
        secret_variables: written
            .secrets
            .iter()
            .filter_map(SecretSource::variable)
            .map(str::to_owned)
            .collect(),
        secret_files: secret_files().map(|path| resolve(path).real).collect(),
        verify_keys: written.verify_keys.is_some().then_some(key_digests?),
        network: network::read(&written.network, &directory)?,
        sources: written
            .sources
            .map(|prefixes| prefixes.into_iter().map(with_real_path).collect()),
        token_files,
        issuers: written.issuers,
        http: written.http,
        private_networks: written.private_networks,
        pass_env: written.pass_env,
        state: written.state,
        calls: written.calls,
        limits: written.limits,
        file,
    })
}
