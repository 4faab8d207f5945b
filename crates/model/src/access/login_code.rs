//! The code that `wheelyard login` shows, and that a person approves in a browser.
//!
//! It is derived from a secret that only the command has. So the server stores nothing until someone who is signed in
//! approves it, and whoever reads the code over a shoulder cannot collect the token.

use std::fmt;
use std::str::FromStr;

use crate::hash::Sha256;
use crate::refusal::{Refusal, Result};

/// The characters of a code, without the letters that look like digits. Its length is a prime, so the last character notices any one wrong
/// character, and any two neighbours that are swapped.
const ALPHABET: &[u8; 31] = b"23456789ABCDEFGHJKMNPQRSTUVWXYZ";
const LENGTH: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoginCode([usize; LENGTH]);

fn check_digit(digits: &[usize]) -> usize {
    digits
        .iter()
        .zip(1..)
        .map(|(digit, weight)| digit * weight)
        .sum::<usize>()
        % ALPHABET.len()
}

impl LoginCode {
    pub fn of_secret(secret: &str) -> Self {
        let mut digits = [0; LENGTH];
        for (digit, byte) in digits.iter_mut().zip(Sha256::of(secret).as_bytes()) {
            *digit = usize::from(*byte) % ALPHABET.len();
        }
        digits[LENGTH - 1] = check_digit(&digits[..LENGTH - 1]);
        Self(digits)
    }
}

impl FromStr for LoginCode {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self> {
        let typed = text
            .bytes()
            .filter(|byte| *byte != b'-' && !byte.is_ascii_whitespace());
        let digits: Option<Vec<usize>> = typed
            .map(|byte| {
                ALPHABET
                    .iter()
                    .position(|known| *known == byte.to_ascii_uppercase())
            })
            .collect();
        match digits.and_then(|digits| <[usize; LENGTH]>::try_from(digits).ok()) {
            Some(digits) if digits[LENGTH - 1] == check_digit(&digits[..LENGTH - 1]) => {
                Ok(Self(digits))
            }
            _ => Err(Refusal::invalid(
                "That code is mistyped. Copy it from your terminal.",
            )),
        }
    }
}

impl fmt::Display for LoginCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |digits: &[usize]| {
            digits
                .iter()
                .map(|digit| char::from(ALPHABET[*digit]))
                .collect::<String>()
        };
        f.write_str(&self.0.chunks(4).map(part).collect::<Vec<_>>().join("-"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_reads_back_in_any_case_and_every_slip_is_noticed() {
        for secret in 0..20 {
            let code = LoginCode::of_secret(&secret.to_string());
            assert_eq!(
                code.to_string()
                    .to_lowercase()
                    .replace('-', " ")
                    .parse::<LoginCode>()
                    .unwrap(),
                code
            );
            for at in 0..LENGTH {
                let mut wrong = code;
                let mut swapped = code;
                wrong.0[at] = (wrong.0[at] + 1 + secret) % ALPHABET.len();
                swapped.0.swap(at, at.saturating_sub(1));
                assert!(wrong.to_string().parse::<LoginCode>().is_err());
                assert!(swapped == code || swapped.to_string().parse::<LoginCode>().is_err());
            }
        }
    }
}
