//! The password hashes of htpasswd files. Each is checked once, and then gives way to argon2id.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use md5::{Digest, Md5};
use subtle::ConstantTimeEq;

const ALPHABET: &[u8; 64] = b"./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
pub const DES_CRYPT: &str = "des-crypt";
/// The last character of a DES hash carries only four bits.
const DES_ENDINGS: &str = ".26AEIMQUYcgkosw";
/// Beyond these, one login would hold a worker for many seconds.
const MAX_BCRYPT_COST: u32 = 17;
const MAX_ROUNDS: u32 = 5_000_000;

/// The kind of a whole, well-formed hash.
pub fn kind(hash: &str) -> Option<&'static str> {
    let is_encoded = |text: &str, length| {
        text.len() == length && text.bytes().all(|byte| ALPHABET.contains(&byte))
    };
    let at_most = |number: &str, most| number.parse::<u32>().is_ok_and(|number| number <= most);
    let mut parts: Vec<&str> = hash.split('$').collect();
    if let ["", "5" | "6", rounds, _, _] = parts[..]
        && at_most(rounds.strip_prefix("rounds=")?, MAX_ROUNDS)
    {
        parts.remove(2);
    }
    match parts[..] {
        ["", "apr1", _, sum] if is_encoded(sum, 22) => Some("apr1"),
        ["", "1", _, sum] if is_encoded(sum, 22) => Some("md5-crypt"),
        ["", "2a" | "2b" | "2y", cost, sum]
            if is_encoded(sum, 53) && at_most(cost, MAX_BCRYPT_COST) =>
        {
            Some("bcrypt")
        }
        ["", "5", _, sum] if is_encoded(sum, 43) => Some("sha256-crypt"),
        ["", "6", _, sum] if is_encoded(sum, 86) => Some("sha512-crypt"),
        [sum] if is_encoded(sum, 13) && sum.ends_with(|last| DES_ENDINGS.contains(last)) => {
            Some(DES_CRYPT)
        }
        [sum] => STANDARD
            .decode(sum.strip_prefix("{SHA}")?)
            .is_ok_and(|bytes| bytes.len() == 20)
            .then_some("sha1"),
        _ => None,
    }
}

/// Whether the text begins as a hash does, and so is no plain password.
pub fn looks_hashed(text: &str) -> bool {
    [
        "$apr", "$1$", "$2", "$5$", "$6$", "$y$", "$argon2", "{SHA", "{SSHA",
    ]
    .iter()
    .any(|start| text.starts_with(start))
}

pub fn verify(password: &str, hash: &str) -> bool {
    let expected = if hash.starts_with("{SHA}") {
        format!("{{SHA}}{}", STANDARD.encode(sha1::Sha1::digest(password)))
    } else if let Some((salt, _)) = hash
        .strip_prefix("$apr1$")
        .and_then(|rest| rest.split_once('$'))
    {
        format!(
            "$apr1${salt}${}",
            apr1(password.as_bytes(), salt.as_bytes())
        )
    } else if hash.len() == 13 && kind(hash).is_none() {
        // Plain passwords of 13 characters exist in stored data, where they were taken for DES hashes.
        password.to_owned()
    } else {
        return pwhash::unix::verify(password, hash);
    };
    expected.as_bytes().ct_eq(hash.as_bytes()).into()
}

/// MD5-crypt under Apache's marker, which `pwhash` lacks.
fn apr1(password: &[u8], salt: &[u8]) -> String {
    let md5 = |parts: &[&[u8]]| -> [u8; 16] { Md5::digest(parts.concat()).into() };
    let filler: Vec<u8> = md5(&[password, salt, password])
        .into_iter()
        .cycle()
        .take(password.len())
        .collect();
    let length_bits =
        (0..usize::BITS - password.len().leading_zeros()).map(|bit| password.len() >> bit & 1);
    let marks: Vec<u8> = length_bits
        .map(|bit| if bit == 1 { 0 } else { password[0] })
        .collect();
    let mut sum = md5(&[password, b"$apr1$", salt, &filler, &marks]);
    for round in 0..1000 {
        let (first, last) = if round % 2 == 1 {
            (password, &sum[..])
        } else {
            (&sum[..], password)
        };
        sum = md5(&[
            first,
            if round % 3 == 0 { b"" } else { salt },
            if round % 7 == 0 { b"" } else { password },
            last,
        ]);
    }
    let groups: [&[usize]; 6] = [
        &[0, 6, 12],
        &[1, 7, 13],
        &[2, 8, 14],
        &[3, 9, 15],
        &[4, 10, 5],
        &[11],
    ];
    let encode = |group: &[usize]| {
        let bits = group
            .iter()
            .fold(0, |bits, at| bits << 8 | usize::from(sum[*at]));
        (0..=group.len()).map(move |digit| char::from(ALPHABET[bits >> (6 * digit) & 63]))
    };
    groups.into_iter().flat_map(encode).collect()
}
