//! Checking the ID token of a sign-in, as section 3.1.3.7 of OpenID Connect Core asks.
//!
//! `jsonwebtoken` checks only the signature. Its rules for claims let in further audiences, and refuse the RFC 3339
//! times that some providers send.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::jwk::{AlgorithmParameters, Jwk, KeyAlgorithm, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, Header};
use serde_json::Value;
use subtle::ConstantTimeEq;

use model::time::Moment;

use super::oidc::{Claims, unverified_claims};

/// What a provider may sign with.
pub struct Signers {
    /// The names of the algorithms that its configuration lists.
    pub algorithms: Vec<String>,
    pub keys: Vec<Jwk>,
}

/// What the claims of a token must say.
pub struct Expected<'a> {
    pub issuer: &'a str,
    pub client_id: &'a str,
    pub nonce: &'a str,
    pub now: Moment,
}

/// Gives the claims of a token that the provider has signed. They have yet to pass `check_claims`.
pub fn signed_claims(
    token: &str,
    signers: &Signers,
    client_secret: Option<&str>,
) -> Result<Claims, &'static str> {
    let parts: Vec<&str> = token.split('.').collect();
    let [encoded_header, payload, signature] = parts[..] else {
        return Err("it is not a signed JWT");
    };
    // `Algorithm` has no `none`, so an unsigned token ends here.
    let header = jsonwebtoken::decode_header(token)
        .map_err(|_| "its header cannot be read, or names no known algorithm")?;
    check_header(&header)?;
    let is_its_algorithm = |name: &String| name.parse::<Algorithm>().ok() == Some(header.alg);
    if !signers.algorithms.iter().any(is_its_algorithm) {
        return Err("its algorithm is not one that the provider lists");
    }
    let key = if header.alg.family() == AlgorithmFamily::Hmac {
        // The shared secret is never a key of the provider's set, since those are public.
        let secret = client_secret.ok_or("its algorithm needs a client secret")?;
        DecodingKey::from_secret(secret.as_bytes()).map_err(|_| "the client secret is empty")?
    } else {
        decoding_key(find_key(&signers.keys, &header)?).ok_or("its key cannot be read")?
    };
    let message = format!("{encoded_header}.{payload}");
    let verified = jsonwebtoken::crypto::verify(signature, message.as_bytes(), &key, header.alg);
    if !matches!(verified, Ok(true)) {
        return Err("its signature is wrong");
    }
    unverified_claims(token).ok_or("its claims cannot be read")
}

/// Refuses other kinds of token that the same keys sign, such as access tokens, and extensions that we do not know.
fn check_header(header: &Header) -> Result<(), &'static str> {
    if let Some(kind) = &header.typ {
        let kind = kind.to_ascii_lowercase();
        let kind = kind.strip_prefix("application/").unwrap_or(&kind);
        if !matches!(kind, "jwt" | "jose") {
            return Err("its type is not JWT");
        }
    }
    if header.cty.is_some() || header.crit.is_some() {
        return Err("its header has 'cty' or 'crit', which are not supported");
    }
    Ok(())
}

/// The one key that can have signed a token with this header.
fn find_key<'a>(keys: &'a [Jwk], header: &Header) -> Result<&'a Jwk, &'static str> {
    let fitting: Vec<&Jwk> = keys.iter().filter(|key| fits(key, header)).collect();
    match fitting[..] {
        [key] => Ok(key),
        [] => Err("none of the provider's keys fits it"),
        _ => Err("several of the provider's keys fit it"),
    }
}

fn fits(key: &Jwk, header: &Header) -> bool {
    let common = &key.common;
    let has_id = header.kid.is_none() || header.kid == common.key_id;
    let is_for_signing = matches!(common.public_key_use, None | Some(PublicKeyUse::Signature));
    let allows_algorithm = common
        .key_algorithm
        .is_none_or(|only| only == KeyAlgorithm::from(header.alg));
    let is_of_family = matches!(
        (&key.algorithm, header.alg.family()),
        (AlgorithmParameters::RSA(_), AlgorithmFamily::Rsa)
            | (AlgorithmParameters::EllipticCurve(_), AlgorithmFamily::Ec)
            | (AlgorithmParameters::OctetKeyPair(_), AlgorithmFamily::Ed)
    );
    has_id && is_for_signing && allows_algorithm && is_of_family
}

fn decoding_key(key: &Jwk) -> Option<DecodingKey> {
    let AlgorithmParameters::RSA(rsa) = &key.algorithm else {
        return DecodingKey::from_jwk(key).ok();
    };
    // Some providers put a zero byte before the modulus (RFC 7518, 6.3.1.1), which the verifier would refuse.
    let modulus = URL_SAFE_NO_PAD.decode(&rsa.n).ok()?;
    let start = modulus.iter().position(|byte| *byte != 0)?;
    DecodingKey::from_rsa_components(&URL_SAFE_NO_PAD.encode(&modulus[start..]), &rsa.e).ok()
}

/// Gives the subject, if the claims are for this sign-in at this server and have not expired.
pub fn check_claims(claims: &Claims, expected: &Expected<'_>) -> Result<String, &'static str> {
    let text = |name: &str| claims.get(name).and_then(Value::as_str);
    if text("iss") != Some(expected.issuer) {
        return Err("it is from another issuer");
    }
    if !is_for(claims, expected.client_id) {
        return Err("it is not for this client");
    }
    if text("azp").is_some_and(|party| party != expected.client_id) {
        return Err("it was issued to another client");
    }
    time(claims, "iat").ok_or("it has no time of issue")?;
    if expected.now >= time(claims, "exp").ok_or("it has no time of expiry")? {
        return Err("it has expired");
    }
    let nonce = text("nonce").ok_or("it has no nonce")?;
    if !bool::from(nonce.as_bytes().ct_eq(expected.nonce.as_bytes())) {
        return Err("its nonce is of another sign-in");
    }
    text("sub").map(str::to_owned).ok_or("it has no subject")
}

/// Whether the client is the only audience, or is one and is named as the party that the token was issued to, as Zitadel
/// has it. Without that, another audience may have got the token, and could pose as the person with it.
fn is_for(claims: &Claims, client_id: &str) -> bool {
    let is_client = |value: &Value| value.as_str() == Some(client_id);
    let was_issued_to_it = claims.get("azp").is_some_and(is_client);
    match claims.get("aud") {
        Some(Value::Array(audiences)) => {
            audiences.iter().any(is_client) && (was_issued_to_it || audiences.iter().all(is_client))
        }
        Some(audience) => is_client(audience),
        None => false,
    }
}

/// Reads a time in seconds since 1970, or in RFC 3339.
fn time(claims: &Claims, name: &str) -> Option<Moment> {
    match claims.get(name)? {
        Value::Number(seconds) => Some(Moment((seconds.as_f64()? * 1e6) as i64)),
        Value::String(text) => text.parse().ok(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use jsonwebtoken::EncodingKey;
    use serde_json::json;

    use super::*;

    const SECRET: &str = "a secret of thirty-two characters";

    /// Whether good claims still pass with these changes.
    fn passes(changes: &Value) -> bool {
        let good = json!({ "iss": "i", "aud": "c", "sub": "s", "nonce": "n", "iat": 1, "exp": 3 });
        let mut claims = good.as_object().unwrap().clone();
        claims.extend(changes.as_object().unwrap().clone());
        let expected = Expected {
            issuer: "i",
            client_id: "c",
            nonce: "n",
            now: Moment(2_000_000),
        };
        check_claims(&claims, &expected).is_ok()
    }

    fn token_with(header: Value) -> String {
        let message = format!("{}.e30", URL_SAFE_NO_PAD.encode(header.to_string()));
        let key = EncodingKey::from_secret(SECRET.as_bytes()).unwrap();
        let signature = jsonwebtoken::crypto::sign(message.as_bytes(), &key, Algorithm::HS256);
        format!("{message}.{}", signature.unwrap())
    }

    /// A provider that lists one algorithm, and has the secret among its keys.
    fn listing(algorithm: &str) -> Signers {
        let key = json!({ "kty": "oct", "k": URL_SAFE_NO_PAD.encode(SECRET) });
        Signers {
            algorithms: vec![algorithm.to_owned()],
            keys: vec![serde_json::from_value(key).unwrap()],
        }
    }

    #[test]
    fn claims_may_take_the_forms_that_providers_use() {
        for changes in [
            json!({}),
            json!({ "aud": ["c"], "azp": "c" }),
            json!({ "aud": ["project", "c"], "azp": "c" }),
            json!({ "exp": 2.5 }),
            json!({ "iat": "1970-01-01T00:00:01Z", "exp": "1970-01-01T01:00:03+01:00" }),
        ] {
            assert!(passes(&changes), "{changes}");
        }
    }

    #[test]
    fn a_wrong_or_missing_claim_is_refused() {
        for changes in [
            json!({ "iss": "i/" }),
            json!({ "aud": [] }),
            json!({ "aud": ["c", "other"] }),
            json!({ "azp": "other" }),
            json!({ "aud": ["other"], "azp": "c" }),
            json!({ "exp": 2 }),
            json!({ "exp": "1970-01-01T00:00:01Z" }),
            json!({ "nonce": "" }),
        ] {
            assert!(!passes(&changes), "{changes}");
        }
        for name in ["iss", "aud", "sub", "nonce", "iat", "exp"] {
            assert!(!passes(&json!({ name: null })), "{name}");
        }
    }

    #[test]
    fn a_shared_secret_counts_only_if_it_is_ours_and_its_algorithm_is_listed() {
        let token = token_with(json!({ "alg": "HS256", "typ": "JWT" }));
        assert!(signed_claims(&token, &listing("HS256"), Some(SECRET)).is_ok());
        assert!(signed_claims(&token, &listing("RS256"), Some(SECRET)).is_err());
        assert!(signed_claims(&token, &listing("HS256"), Some("another")).is_err());
        assert!(signed_claims(&token, &listing("HS256"), None).is_err());
    }

    #[test]
    fn unsigned_tokens_and_other_kinds_of_token_are_refused() {
        for header in [
            json!({ "alg": "none" }),
            json!({ "alg": "RS256" }),
            json!({ "alg": "HS256", "typ": "at+jwt" }),
            json!({ "alg": "HS256", "cty": "JWT" }),
            json!({ "alg": "HS256", "crit": ["exp"] }),
        ] {
            let signers = listing(header["alg"].as_str().unwrap());
            assert!(signed_claims(&token_with(header), &signers, Some(SECRET)).is_err());
        }
    }
}
