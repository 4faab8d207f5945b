//! Unguessable names and secrets.

pub fn bytes(count: usize) -> Vec<u8> {
    let mut buffer = vec![0; count];
    getrandom::fill(&mut buffer).expect("the system provides random bytes");
    buffer
}

/// `count` random bytes, as hex.
pub fn hex(count: usize) -> String {
    hex::encode(bytes(count))
}
