//! Checks one of the issuer's access tokens (RFC 9068). No error quotes any part of it.

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{
    AlgorithmFamily, Validation, dangerous, decode, decode_header, get_current_timestamp,
};
use serde_json::Value;
use toolcell_core::Subject;
use toolcell_policy::OauthConfig;

use super::issuer::{Issuer, Keys};

const MAX_TOKEN_BYTES: usize = 16 << 10;
/// OpenID Connect's own limit.
const MAX_SUBJECT_BYTES: usize = 255;
/// How far the issuer's clock may be ahead of this one. No token is taken after its end.
const CLOCK_SKEW_SECONDS: u64 = 60;

const MALFORMED: &str = "this token is not known, and is not a signed JWT";
const EXPIRED: &str = "this token has expired";
const OTHER_ISSUER: &str = "this token is from another issuer";
const WRONG_SIGNATURE: &str = "this token is not signed with a key of the issuer's";

/// A token that has passed every check.
pub struct Verified {
    pub subject: Subject,
    pub claims: Value,
    /// In seconds since 1970.
    pub expires: u64,
    /// The issuer's keys at the time, of which one has signed it.
    pub keys: Keys,
}

pub enum Rejection {
    Invalid(&'static str),
    /// The token may be good, but its key is not here and the issuer is down.
    CannotTell,
}

pub async fn verify(
    token: &str,
    config: &OauthConfig,
    issuer: &Issuer,
) -> Result<Verified, Rejection> {
    use Rejection::Invalid;
    if token.len() > MAX_TOKEN_BYTES {
        return Err(Invalid("this token is longer than the limit of 16 KiB"));
    }
    let header = decode_header(token).map_err(|_| Invalid(MALFORMED))?;
    if header.alg.family() == AlgorithmFamily::Hmac {
        return Err(Invalid(WRONG_SIGNATURE));
    }
    // Until the signature is checked, the claims serve only to refuse a token without waiting for its key.
    let claimed: Value =
        dangerous::insecure_decode_claims(token).map_err(|_| Invalid(MALFORMED))?;
    let expires = claimed["exp"]
        .as_f64()
        .ok_or(Invalid("this token has no `exp`"))? as u64;
    if expires <= get_current_timestamp() {
        return Err(Invalid(EXPIRED));
    } else if claimed["iss"] != config.issuer {
        return Err(Invalid(OTHER_ISSUER));
    }

    let mut validation = Validation::new(header.alg);
    validation.set_issuer(&[&config.issuer]);
    validation.set_audience(&[&config.audience]);
    validation.set_required_spec_claims(&["iss", "aud", "exp", "sub"]);
    validation.validate_nbf = true;
    validation.leeway = CLOCK_SKEW_SECONDS;
    let keys = issuer
        .keys_for(&header)
        .await
        .ok_or(Rejection::CannotTell)?;
    let candidates = keys.iter().filter(|key| key.may_have_signed(&header));
    let mut verdicts =
        candidates.map(|key| decode::<Value>(token, &key.decoding, &validation).map_err(reason));
    let verdict = verdicts.find(|verdict| !matches!(verdict, Err(WRONG_SIGNATURE)));
    let claims = verdict
        .unwrap_or(Err(WRONG_SIGNATURE))
        .map_err(Invalid)?
        .claims;

    let name = claims["sub"]
        .as_str()
        .filter(|it| (1..=MAX_SUBJECT_BYTES).contains(&it.len()));
    let name = name.ok_or(Invalid("this token's `sub` is not 1 to 255 bytes long"))?;
    Ok(Verified {
        subject: Subject {
            issuer: config.issuer.clone(),
            name: name.to_owned(),
        },
        claims,
        expires,
        keys,
    })
}

fn reason(error: jsonwebtoken::errors::Error) -> &'static str {
    match error.kind() {
        ErrorKind::ExpiredSignature => EXPIRED,
        ErrorKind::ImmatureSignature => "this token is not valid yet",
        ErrorKind::InvalidIssuer => OTHER_ISSUER,
        ErrorKind::InvalidAudience => {
            "this token's `aud` is not, to the last character, the `audience` under [server.oauth]"
        }
        ErrorKind::MissingRequiredClaim(_)
        | ErrorKind::InvalidClaimFormat(_)
        | ErrorKind::Json(_) => "this token lacks a well-formed `iss`, `aud`, `exp` or `sub`",
        _ => WRONG_SIGNATURE,
    }
}
