//! Unguessable names and secrets.

/// `bytes` random bytes, as hex.
pub fn hex(bytes: usize) -> String {
    let mut buffer = vec![0; bytes];
    getrandom::fill(&mut buffer).expect("the system provides random bytes");
    hex::encode(buffer)
}
