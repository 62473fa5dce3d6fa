//! Reads cosign's public keys, and verifies the forms that its signatures take. Anything that
//! cannot be read counts as not signed.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::signature::{ECDSA_P256_SHA256_ASN1, UnparsedPublicKey};
use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;
use toolcell_core::Error;
use toolcell_core::text::without_bom;

/// What comes before the point in the DER form of every P-256 public key.
const P256_HEADER: &[u8] =
    b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00";

pub struct Key {
    pub point: Vec<u8>,
}

impl Key {
    pub fn from_pem(pem: &[u8]) -> Result<Self, Error> {
        let keys: Result<Vec<_>, _> =
            SubjectPublicKeyInfoDer::pem_slice_iter(without_bom(pem)).collect();
        let Ok([der]) = keys.as_deref() else {
            return Err(Error::new(
                "it is not one public key in PEM form; name the cosign.pub that `cosign generate-key-pair` wrote",
            ));
        };
        let point = der.as_ref().strip_prefix(P256_HEADER).ok_or_else(|| {
            Error::new(
                "it is not an ECDSA P-256 key; use the kind that `cosign generate-key-pair` makes",
            )
        })?;
        Ok(Self {
            point: point.to_vec(),
        })
    }

    fn signed(&self, message: &[u8], signature: &str) -> bool {
        let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, &self.point);
        STANDARD
            .decode(signature.trim())
            .is_ok_and(|signature| key.verify(message, &signature).is_ok())
    }

    /// Whether this key signed `file`. `output` is what `cosign sign-blob` wrote: a bundle in
    /// either of its formats, or the bare signature.
    pub fn signed_file(&self, file: &[u8], output: &[u8]) -> bool {
        let bundle = json(without_bom(output));
        let output = String::from_utf8_lossy(without_bom(output));
        let bundled = bundle["messageSignature"]["signature"]
            .as_str()
            .or(bundle["base64Signature"].as_str());
        self.signed(file, bundled.unwrap_or(&output))
    }
}

#[cfg(feature = "oci")]
impl Key {
    /// Whether this key signed `manifest` in cosign 2's form: a payload that names the manifest,
    /// and a signature beside it.
    pub fn signed_payload(&self, payload: &[u8], signature: &str, manifest: crate::Digest) -> bool {
        self.signed(payload, signature) && {
            let critical = &json(payload)["critical"];
            critical["type"] == "cosign container image signature"
                && critical["image"]["docker-manifest-digest"] == manifest.to_string()
        }
    }

    /// Whether this key signed `manifest` in a Sigstore bundle, which is a DSSE envelope around an
    /// in-toto statement about the manifest.
    pub fn signed_bundle(&self, bundle: &[u8], manifest: crate::Digest) -> bool {
        const KIND: &str = "application/vnd.in-toto+json";
        let envelope = &json(bundle)["dsseEnvelope"];
        let Some(Ok(payload)) = envelope["payload"]
            .as_str()
            .map(|payload| STANDARD.decode(payload))
        else {
            return false;
        };
        let message = [
            format!("DSSEv1 {} {KIND} {} ", KIND.len(), payload.len()).as_bytes(),
            &payload,
        ]
        .concat();
        // A bundle's envelope has exactly one signature.
        envelope["signatures"][0]["sig"]
            .as_str()
            .is_some_and(|signature| self.signed(&message, signature))
            && {
                let statement = json(&payload);
                let mut subjects = statement["subject"].as_array().into_iter().flatten();
                // An attestation by the same key, such as a report of vulnerabilities, endorses nothing.
                statement["predicateType"] == "https://sigstore.dev/cosign/sign/v1"
                    && subjects.any(|subject| subject["digest"]["sha256"] == manifest.hex())
            }
    }
}

fn json(bytes: &[u8]) -> Value {
    super::web::parse(bytes).unwrap_or_default()
}
