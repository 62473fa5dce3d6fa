//! Hashes, which would be a hundred times slower in JavaScript.

use hmac::digest::Digest;
use hmac::digest::block_api::BlockSizeUser;
use hmac::{KeyInit, Mac, SimpleHmac};
use rquickjs::{Ctx, Object, Result};

use crate::binding::{Bytes, Contents, provide, throw};

pub fn provide_to(host: &Object<'_>) -> Result<()> {
    provide!(host, { digest: digest });
    Ok(())
}

/// The hash of `data`, or its HMAC if there is a `key`.
fn digest(
    ctx: Ctx<'_>,
    algorithm: String,
    Contents(data): Contents,
    key: Option<Contents>,
) -> Result<Bytes<'_>> {
    let compute = match algorithm.as_str() {
        "md5" => compute::<md5::Md5>,
        "sha1" => compute::<sha1::Sha1>,
        "sha224" => compute::<sha2::Sha224>,
        "sha256" => compute::<sha2::Sha256>,
        "sha384" => compute::<sha2::Sha384>,
        "sha512" => compute::<sha2::Sha512>,
        _ => {
            return Err(throw(
                &ctx,
                format!("the hash {algorithm} is not available in a plugin"),
            ));
        }
    };
    Bytes::new(ctx, compute(&data, key.map(|key| key.0)))
}

fn compute<D: Digest + BlockSizeUser>(data: &[u8], key: Option<Vec<u8>>) -> Vec<u8> {
    let Some(key) = key else {
        return D::digest(data).to_vec();
    };
    let mac = SimpleHmac::<D>::new_from_slice(&key).expect("HMAC takes a key of any length");
    mac.chain_update(data).finalize().into_bytes().to_vec()
}
