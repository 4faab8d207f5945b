//! Lists of links as the database holds them: gzipped JSON.

use std::io::{BufReader, BufWriter};

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub fn pack(items: &[impl Serialize]) -> std::io::Result<Vec<u8>> {
    let mut packer = BufWriter::new(GzEncoder::new(Vec::new(), Compression::fast()));
    serde_json::to_writer(&mut packer, items)?;
    packer.into_inner()?.finish()
}

pub fn unpack<T: DeserializeOwned>(packed: &[u8]) -> serde_json::Result<T> {
    serde_json::from_reader(BufReader::new(MultiGzDecoder::new(packed)))
}
