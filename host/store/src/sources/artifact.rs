//! The Wasm OCI artifact layout: a manifest whose one layer is the component.

use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciImageManifest};
use serde_json::{Value, json};
use toolcell_core::Error;

use super::registry::{DIGEST_ADVICE, Repository};
use super::{Fetch, Verifier, web};
use crate::{Digest, MAX_PLUGIN_BYTES};

const LAYER: &str = "application/wasm";
const OLDER_LAYER: &str = "application/vnd.wasm.content.layer.v1+wasm";
const CONFIG: &str = "application/vnd.wasm.config.v0+json";
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
/// How many referrers, and how many signatures, are looked at.
const MAX_SIGNATURES: usize = 100;

pub async fn pull(reference: &str, fetch: &Fetch<'_>) -> Result<(Digest, Option<Digest>), Error> {
    (fetch.progress)(0, None);
    let mut repository = Repository::new(reference, "pull")?;
    let reference = repository.reference.clone();
    let pinned = fetch.pinned.and_then(|pin| pin.manifest).filter(|_| reference.digest().is_none());
    let pinned = pinned.map(|digest| digest.to_string());
    let name = reference.digest().or(pinned.as_deref()).or(reference.tag()).unwrap_or("latest");
    let bytes = repository.manifest(name).await?.ok_or_else(|| {
        Error::new(match &pinned {
            Some(pinned) => format!(
                "the registry no longer has the pinned manifest {pinned}; to pin what it has now, run: toolcell plugin:update"
            ),
            None if reference.digest().is_some() => format!("the registry has no {name} (404); {DIGEST_ADVICE}"),
            None => format!("the registry has no `{name}` of {} (404); check the name and the tag", reference.repository()),
        })
    })?;
    let (manifest, digest) = (Digest::of(&bytes), component_layer(&bytes)?);
    if let Some(verifier) = fetch.verifier.filter(|verifier| !verifier.remembers(digest)) {
        check_signatures(&mut repository, verifier, manifest).await?;
        verifier.remember(digest)?;
    }
    if !fetch.store.holds(digest) {
        fetch
            .store
            .add_bytes(&repository.blob(digest, MAX_PLUGIN_BYTES, fetch.progress).await?, fetch.check)?;
    }
    Ok((digest, Some(manifest)))
}

fn component_layer(manifest: &[u8]) -> Result<Digest, Error> {
    let layers =
        serde_json::from_slice::<OciImageManifest>(manifest).map(|found| found.layers).unwrap_or_default();
    let wasm: Vec<_> =
        layers.iter().filter(|layer| [LAYER, OLDER_LAYER].contains(&&*layer.media_type)).collect();
    let [layer] = wasm[..] else {
        return Err(Error::new(format!(
            "this is not a Wasm artifact, which has exactly one layer of type {LAYER}; publish it with `toolcell plugin:push`"
        )));
    };
    web::check_size(layer.size.unsigned_abs(), MAX_PLUGIN_BYTES)?;
    layer.digest.parse()
}

async fn check_signatures(
    repository: &mut Repository,
    verifier: &Verifier,
    manifest: Digest,
) -> Result<(), Error> {
    let index = document(repository.referrers(manifest).await?);
    // An index's `artifactType` is no guide: cosign files a bundle under the type of its empty config.
    let referrers = entries(&index["manifests"]).filter_map(digest_in).map(|digest| digest.to_string());
    let names: Vec<_> =
        referrers.take(MAX_SIGNATURES).chain([format!("sha256-{}.sig", manifest.hex())]).collect();
    let mut seen = 0;
    for name in names {
        let holder = document(repository.manifest(&name).await?);
        for layer in entries(&holder["layers"]) {
            let detached = layer["annotations"][SIGNATURE_ANNOTATION].as_str();
            let is_bundle = layer["mediaType"].as_str().is_some_and(|kind| kind.starts_with(BUNDLE));
            let Some(digest) = digest_in(layer).filter(|_| is_bundle || detached.is_some()) else { continue };
            seen += 1;
            if seen > MAX_SIGNATURES {
                return Err(Error::new(format!("it has more than the limit of {MAX_SIGNATURES} signatures")));
            }
            let blob = repository.blob(digest, web::MAX_DOCUMENT_BYTES, &|_, _| ()).await?;
            let is_signed = match detached {
                Some(signature) => verifier.key.signed_payload(&blob, signature, manifest),
                None => verifier.key.signed_bundle(&blob, manifest),
            };
            if is_signed {
                return Ok(());
            }
        }
    }
    Err(verifier.refusal(seen > 0, "`cosign sign --key`"))
}

fn document(bytes: Option<Vec<u8>>) -> Value {
    bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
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
    let tag = repository.reference.tag().filter(|_| repository.reference.digest().is_none());
    let tag = tag
        .ok_or_else(|| Error::new("a digest follows from the bytes; push to a tag, such as :1.0"))?
        .to_owned();
    let config = json!({
        // Fixed, so that pushing the same bytes again keeps the manifest's digest, and with it its signatures.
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
    let name = repository.reference.repository().rsplit('/').next().unwrap_or_default();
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
