//! Pulls and pushes components in the Wasm OCI artifact layout: a manifest whose one layer is the
//! component, by itself or in an image index.
//!
//! With a verifier, the component is not downloaded until a signature of its manifest has passed.

use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciImageManifest};
use serde_json::{Value, json};
use toolcell_core::Error;

use super::fetch::{Fetch, Trail};
use super::registry::{DIGEST_ADVICE, Repository};
use super::verifier::Verifier;
use super::web;
use crate::{Digest, MAX_PLUGIN_BYTES};

const LAYER: &str = "application/wasm";
/// Other publishers' tools give a component's layer this type, and lock files pin such artifacts.
const OTHER_LAYER: &str = "application/vnd.wasm.content.layer.v1+wasm";
const CONFIG: &str = "application/vnd.wasm.config.v0+json";
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
/// How many referrers, and how many signatures, are looked at.
const MAX_SIGNATURES: usize = 100;
/// How many of an index's manifests are fetched in search of the component.
const MAX_INDEXED: usize = 16;

/// A component, and the manifest whose layer it is.
struct Artifact {
    manifest: Digest,
    component: Digest,
}

/// Downloads a component into the store. Returns its digest, and that of the manifest or index that
/// `reference` names.
pub async fn pull(
    reference: &str,
    fetch: &Fetch<'_>,
    trail: &Trail<'_>,
) -> Result<(Digest, Option<Digest>), Error> {
    (fetch.progress)(0, None);
    let mut repository = Repository::new(reference, "pull")?;
    let reference = repository.reference.clone();
    let pinned = fetch
        .pinned
        .and_then(|pin| pin.manifest)
        .filter(|_| reference.digest().is_none());
    let pinned = pinned.map(|digest| digest.to_string());
    let name = reference
        .digest()
        .or(pinned.as_deref())
        .or(reference.tag())
        .unwrap_or("latest");
    // All that follows is fixed by this document's digest, so only its own redirects go on the trail.
    let bytes = repository.manifest(name, Some(trail)).await?.ok_or_else(|| {
        Error::new(match &pinned {
            Some(pinned) => format!(
                "the registry no longer has the pinned manifest {pinned}; to pin what it has now, run: toolcell plugin:update"
            ),
            None if reference.digest().is_some() => format!("the registry has no {name} (404); {DIGEST_ADVICE}"),
            None => format!("the registry has no `{name}` of {} (404); check the name and the tag", reference.repository()),
        })
    })?;
    let named = Digest::of(&bytes);
    let Artifact {
        manifest,
        component: digest,
    } = find_artifact(&mut repository, bytes).await?;
    if let Some(verifier) = fetch
        .verifier
        .filter(|verifier| !verifier.remembers(digest))
    {
        let signable = if named == manifest {
            vec![named]
        } else {
            vec![named, manifest]
        };
        check_signatures(&mut repository, verifier, &signable).await?;
        verifier.remember(digest)?;
    }
    if !fetch.store.holds(digest) {
        fetch.store.add_bytes(
            &repository
                .blob(digest, MAX_PLUGIN_BYTES, fetch.progress)
                .await?,
            fetch.check,
        )?;
    }
    Ok((digest, Some(named)))
}

/// The one Wasm artifact that `named` is or, as an index, leads to.
async fn find_artifact(repository: &mut Repository, named: Vec<u8>) -> Result<Artifact, Error> {
    let mut unread = vec![named];
    let mut fetched = Vec::new();
    let mut found = Vec::new();
    while let Some(bytes) = unread.pop() {
        if let Some(component) = component_layer(&bytes)? {
            found.push(Artifact {
                manifest: Digest::of(&bytes),
                component,
            });
            continue;
        }
        for digest in candidates(&document(Some(bytes))) {
            if fetched.contains(&digest) {
                continue;
            }
            if fetched.len() == MAX_INDEXED {
                return Err(Error::new(format!(
                    "its index has more than the limit of {MAX_INDEXED} manifests that could be Wasm; name one by its digest"
                )));
            }
            fetched.push(digest);
            unread.extend(repository.manifest(&digest.to_string(), None).await?);
        }
    }
    let artifact = found.pop().ok_or_else(|| {
        Error::new(format!(
            "this is not a Wasm artifact, which has exactly one layer of type {LAYER}; publish it with `toolcell plugin:push`"
        ))
    })?;
    match found
        .iter()
        .find(|other| other.component != artifact.component)
    {
        None => Ok(artifact),
        Some(other) => Err(Error::new(format!(
            "its index holds several Wasm artifacts, such as {} and {}; name one by its digest",
            artifact.manifest, other.manifest
        ))),
    }
}

/// The entries of an index that are for WASI 0.2 or, if there are none, those that could be.
fn candidates(index: &Value) -> Vec<Digest> {
    let listed = |fits: fn(&Value) -> bool| -> Vec<_> {
        entries(&index["manifests"])
            .filter(|entry| fits(&entry["platform"]))
            .filter_map(digest_in)
            .collect()
    };
    let exact = listed(|platform| platform["os"] == "wasip2");
    if !exact.is_empty() {
        return exact;
    }
    listed(|platform| {
        platform["architecture"]
            .as_str()
            .is_none_or(|name| name.starts_with("wasm"))
    })
}

/// The digest of the manifest's Wasm layer, or None unless it has exactly one.
fn component_layer(manifest: &[u8]) -> Result<Option<Digest>, Error> {
    let layers = web::parse::<OciImageManifest>(manifest)
        .map(|found| found.layers)
        .unwrap_or_default();
    let wasm: Vec<_> = layers
        .iter()
        .filter(|layer| [LAYER, OTHER_LAYER].contains(&layer.media_type.as_str()))
        .collect();
    let [layer] = wasm[..] else { return Ok(None) };
    web::check_size(layer.size.unsigned_abs(), MAX_PLUGIN_BYTES)?;
    layer.digest.parse().map(Some)
}

/// Passes if the key has signed any of `manifests`, each of which fixes the component.
async fn check_signatures(
    repository: &mut Repository,
    verifier: &Verifier,
    manifests: &[Digest],
) -> Result<(), Error> {
    let mut seen = 0;
    let mut has_unread_referrers = false;
    let mut failure = None;
    for &manifest in manifests {
        // Referrers are not filtered by `artifactType`, because cosign files a bundle under the
        // type of its empty config.
        let referrers = repository.referrers(manifest, MAX_SIGNATURES).await;
        // The signature may still be found under its tag.
        let referrers = referrers.unwrap_or_else(|error| {
            failure = Some(error.context("cannot look for its signatures"));
            Vec::new()
        });
        has_unread_referrers |= referrers.len() > MAX_SIGNATURES;
        let mut names: Vec<_> = referrers
            .iter()
            .take(MAX_SIGNATURES)
            .map(Digest::to_string)
            .collect();
        names.push(format!("sha256-{}.sig", manifest.hex()));
        for name in names {
            let holder = document(repository.manifest(&name, None).await?);
            if holds_signature(repository, verifier, &holder, manifest, &mut seen).await? {
                return Ok(());
            }
        }
    }
    if let Some(failure) = failure {
        return Err(failure);
    }
    if has_unread_referrers {
        return Err(Error::new(format!(
            "it has more than the limit of {MAX_SIGNATURES} referrers, and the key's signature is not among the first; ask its publisher to remove some"
        )));
    }
    Err(verifier.refusal(seen > 0, "`cosign sign --key`"))
}

/// Whether a layer of `holder` is the key's signature of `manifest`. `seen` counts the signatures that were looked at.
async fn holds_signature(
    repository: &mut Repository,
    verifier: &Verifier,
    holder: &Value,
    manifest: Digest,
    seen: &mut usize,
) -> Result<bool, Error> {
    for layer in entries(&holder["layers"]) {
        let detached = layer["annotations"][SIGNATURE_ANNOTATION].as_str();
        let is_bundle = layer["mediaType"]
            .as_str()
            .is_some_and(|kind| kind.starts_with(BUNDLE));
        let Some(digest) = digest_in(layer).filter(|_| is_bundle || detached.is_some()) else {
            continue;
        };
        *seen += 1;
        if *seen > MAX_SIGNATURES {
            return Err(Error::new(format!(
                "it has more than the limit of {MAX_SIGNATURES} signatures"
            )));
        }
        let blob = repository
            .blob(digest, web::MAX_DOCUMENT_BYTES, &|_, _| ())
            .await?;
        let is_signed = match detached {
            Some(signature) => verifier.key.signed_payload(&blob, signature, manifest),
            None => verifier.key.signed_bundle(&blob, manifest),
        };
        if is_signed {
            return Ok(true);
        }
    }
    Ok(false)
}

fn document(bytes: Option<Vec<u8>>) -> Value {
    bytes
        .and_then(|bytes| web::parse(&bytes).ok())
        .unwrap_or_default()
}

fn entries(list: &Value) -> std::slice::Iter<'_, Value> {
    list.as_array().map_or(&[][..], Vec::as_slice).iter()
}

fn digest_in(descriptor: &Value) -> Option<Digest> {
    descriptor["digest"].as_str()?.parse().ok()
}

/// Publishes `component` under what follows `oci://`, and returns the manifest's digest.
pub async fn push(
    reference: &str,
    component: &[u8],
    imports: &[String],
    exports: &[String],
) -> Result<Digest, Error> {
    let mut repository = Repository::new(reference, "pull,push")?;
    let tag = repository
        .reference
        .tag()
        .filter(|_| repository.reference.digest().is_none());
    let tag = tag
        .ok_or_else(|| Error::new("a digest follows from the bytes; push to a tag, such as :1.0"))?
        .to_owned();
    let config = json!({
        // The date is fixed, so that pushing the same bytes again keeps the manifest's digest, and
        // with it its signatures.
        "created": "1970-01-01T00:00:00Z",
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [Digest::of(component)],
        "component": {"exports": exports, "imports": imports},
    })
    .to_string();
    let descriptor = |kind: &str, bytes: &[u8]| json!({"mediaType": kind, "digest": Digest::of(bytes), "size": bytes.len()});
    let mut layer = descriptor(LAYER, component);
    // oras saves only layers that have a title.
    let name = repository
        .reference
        .repository()
        .rsplit('/')
        .next()
        .unwrap_or_default();
    layer["annotations"] = json!({"org.opencontainers.image.title": format!("{name}.wasm")});
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": OCI_IMAGE_MEDIA_TYPE,
        "config": descriptor(CONFIG, config.as_bytes()),
        "layers": [layer],
    })
    .to_string();
    repository.put_blob(component).await?;
    repository.put_blob(config.as_bytes()).await?;
    repository.put_manifest(&tag, manifest.as_bytes()).await?;
    Ok(Digest::of(manifest))
}
