//! Wheels and sdists, made to order.

use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};

use base64::Engine;
use reqwest::blocking::multipart::{Form, Part};
use sha2::{Digest, Sha256};
use zip::write::SimpleFileOptions;

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub fn native_fixture(name: &str) -> Vec<u8> {
    std::fs::read(
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/fixtures/native")
            .join(name),
    )
    .unwrap()
}

/// Installed, it is a module whose `BUILD` is the filename.
#[derive(Clone)]
pub struct Package {
    pub filename: String,
    pub metadata: String,
    /// `NAME-VERSION`
    stem: String,
    members: Vec<(String, Vec<u8>)>,
    raw: Option<Vec<u8>>,
}

impl Package {
    pub fn named(filename: &str) -> Self {
        let (name, version) = match filename.strip_suffix(".whl") {
            Some(stem) => stem.split('-').next().zip(stem.split('-').nth(1)),
            None => [".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".zip"]
                .iter()
                .find_map(|suffix| filename.strip_suffix(suffix)?.rsplit_once('-')),
        }
        .unwrap_or(("odd", "1.0"));
        let module = (
            format!("{}.py", name.to_lowercase().replace(['.', '-'], "_")),
            format!("BUILD = {filename:?}\n").into(),
        );
        let metadata = format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n");
        Self {
            filename: filename.to_owned(),
            metadata,
            stem: format!("{name}-{version}"),
            members: vec![module],
            raw: None,
        }
    }

    /// A wheel in pure Python, named `PROJECT-VERSION`.
    pub fn pure(name_and_version: &str) -> Self {
        Self::named(&format!("{name_and_version}-py3-none-any.whl"))
    }

    /// Adds lines to the metadata.
    pub fn field(mut self, line: &str) -> Self {
        self.metadata.push_str(&format!("{line}\n"));
        self
    }

    pub fn with_metadata(self, metadata: &str) -> Self {
        Self {
            metadata: metadata.to_owned(),
            ..self
        }
    }

    /// The member comes before all others.
    pub fn member(mut self, path: &str, content: impl Into<Vec<u8>>) -> Self {
        self.members.insert(0, (path.to_owned(), content.into()));
        self
    }

    /// Adds a library from `tests/fixtures/native`.
    pub fn library(self, path: &str, fixture: &str) -> Self {
        self.member(path, native_fixture(fixture))
    }

    /// A wheel for Linux, named `PROJECT-VERSION`, that holds one library.
    pub fn built(name_and_version: &str, fixture: &str) -> Self {
        Self::named(&format!("{name_and_version}-py3-none-linux_x86_64.whl"))
            .library("_C.so", fixture)
    }

    /// The same name with other bytes.
    pub fn rebuilt(self, number: usize) -> Self {
        self.member("build_number.txt", number.to_string())
    }

    /// Adds bytes that do not compress.
    pub fn padded(self, size: usize) -> Self {
        let mut noise = vec![0; size];
        getrandom::fill(&mut noise).unwrap();
        let padded = self.member("padding.bin", noise);
        let bytes = padded.bytes();
        padded.with_bytes(bytes)
    }

    pub fn with_bytes(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            raw: Some(bytes.into()),
            ..self
        }
    }

    pub fn bytes(&self) -> Vec<u8> {
        if let Some(bytes) = &self.raw {
            return bytes.clone();
        }
        let (mut members, stem) = (self.members.clone(), &self.stem);
        if let Some(name) = self.filename.strip_suffix(".whl") {
            let tag = name
                .splitn(name.matches('-').count().saturating_sub(1).max(1), '-')
                .last()
                .unwrap();
            members.push((
                format!("{stem}.dist-info/METADATA"),
                self.metadata.clone().into(),
            ));
            members.push((
                format!("{stem}.dist-info/WHEEL"),
                format!("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n").into(),
            ));
            let digest = |content| {
                base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(Sha256::digest(content))
            };
            let record: String = members
                .iter()
                .map(|(path, content)| {
                    format!("{path},sha256={},{}\n", digest(content), content.len())
                })
                .collect();
            members.push((
                format!("{stem}.dist-info/RECORD"),
                format!("{record}{stem}.dist-info/RECORD,,\n").into(),
            ));
            return zip(&members);
        }
        members.push(("PKG-INFO".to_owned(), self.metadata.clone().into()));
        members
            .iter_mut()
            .for_each(|(path, _)| *path = format!("{stem}/{path}"));
        match self.filename.rsplit('.').next() {
            Some("zip") => zip(&members),
            Some("bz2") => tar(
                &members,
                bzip2::write::BzEncoder::new(Vec::new(), Default::default()),
            )
            .finish()
            .unwrap(),
            Some("xz") => tar(
                &members,
                lzma_rust2::XzWriter::new(Vec::new(), lzma_rust2::XzOptions::with_preset(0))
                    .unwrap(),
            )
            .finish()
            .unwrap(),
            _ => tar(
                &members,
                flate2::write::GzEncoder::new(Vec::new(), Default::default()),
            )
            .finish()
            .unwrap(),
        }
    }

    pub fn form(&self) -> Form {
        self.form_with(&[("sha256_digest", &sha256(&self.bytes()))])
    }

    pub fn form_with(&self, fields: &[(&str, &str)]) -> Form {
        let form = Form::new()
            .percent_encode_noop()
            .text(":action", "file_upload");
        let form = fields.iter().fold(form, |form, (name, value)| {
            form.text(name.to_string(), value.to_string())
        });
        form.part(
            "content",
            Part::bytes(self.bytes()).file_name(self.filename.clone()),
        )
    }

    pub fn save_in(&self, folder: impl AsRef<Path>) -> PathBuf {
        super::write(folder.as_ref().join(&self.filename), self.bytes())
    }

    /// Its URL's path in a channel.
    pub fn path_in(&self, channel: &str) -> String {
        format!(
            "/{channel}/+files/{}/{}",
            &sha256(&self.bytes())[..16],
            self.filename.replace('+', "%2B")
        )
    }
}

fn zip(members: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (path, content) in members {
        let method = if path.ends_with(".bin") {
            zip::CompressionMethod::Stored
        } else {
            zip::CompressionMethod::Deflated
        };
        archive
            .start_file(path, SimpleFileOptions::DEFAULT.compression_method(method))
            .unwrap();
        archive.write_all(content).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn tar<W: Write>(members: &[(String, Vec<u8>)], out: W) -> W {
    let mut archive = tar::Builder::new(out);
    for (path, content) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        archive
            .append_data(&mut header, path, &content[..])
            .unwrap();
    }
    archive.into_inner().unwrap()
}
