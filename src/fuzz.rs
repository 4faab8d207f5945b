//! What must hold for any input to our parsers, with seeds. `fuzz/run` drives these, and a test runs the seeds.

use std::cell::Cell;
use std::io::{Cursor, Write};

use url::Url;

use model::hash::Sha256;
use model::simple::{Format, accept, read};
use services::auth::htpasswd;
use wheel::native;
use wheel::native::{Contents, Gpu, Library, Summary};
use wheel::packaging::archive;
use wheel::packaging::archive::{ArchiveLimits, Check, Depth};
use wheel::packaging::filename::Filename;
use wheel::packaging::metadata::CoreMetadata;
use wheel::packaging::variant::{Variant, build_marks};

use crate::http::range;
use crate::http::range::Wanted;
use crate::pypi::route::{Resource, Route, upload_scope};

pub struct Target {
    pub name: &'static str,
    pub check: fn(&[u8]),
    pub seeds: fn() -> Vec<Vec<u8>>,
}

const METADATA: &str = "Metadata-Version: 2.4\nName: kern\nVersion: 1.0\nSummary: Two\n lines\nRequires-Python: >=3.9\n\
    Requires-Dist: torch[all] (==2.8.0+cu128); os_name == 'posix'\nProject-URL: Docs, https://example.org\n\nText\n";
const FILENAMES: &str = "kern-1!1.0rc1+cu118-1a-cp311-abi3-manylinux_2_28_x86_64.linux_x86_64-gpu.whl my-kern-1.0.post1.tar.gz";
const LABELS: &str = "cu12torch2.8cxx11abiTRUE rocm6.4.1.git0123abc pt20cu118.d20260102 torch2.5andhigher nv24.08 cpuavx2";
const PAGES: &str = "<base\thref=/a/><a\thref='k-1%2Bcpu.zip#sha256=00'\tdata-yanked\tdata-size=1\tdata-core-metadata=true>k</a> \
    {\"files\":[{\"url\":\"k-1.zip\",\"filename\":\"k-1.zip\",\"hashes\":{},\"upload-time\":\"2026-01-02T03:04:05Z\",\"yanked\":true}]}";
const PATHS: &str = "/main/cu118/torch2.8/simple/Kern /simple/a_b/ /main/+files/00/k%2B.whl /pypi/k/1.0/json /packages/cpu/k /main/+links";
const ACCEPTS: &str =
    "application/vnd.pypi.simple.v1+json;q=0.9,text/html;q=0.01,*/* gzip;q=0,identity";
const USERS: &str = "\u{feff}a:$apr1$saltsalt$0123456789012345678901\r\n#x\nb:plain c:{SHA}AAAA\nd:$5$rounds=5000$s$h e:$2y$05$abc";

pub const TARGETS: [Target; 10] = [
    Target {
        name: "filename",
        check: filename,
        seeds: || words(FILENAMES),
    },
    Target {
        name: "variant",
        check: variant,
        seeds: || words(LABELS),
    },
    Target {
        name: "metadata",
        check: metadata,
        seeds: || vec![METADATA.into()],
    },
    Target {
        name: "archive",
        check: archive,
        seeds: archives,
    },
    Target {
        name: "library",
        check: library,
        seeds: libraries,
    },
    Target {
        name: "upstream-page",
        check: upstream_page,
        seeds: || words(PAGES),
    },
    Target {
        name: "path",
        check: path,
        seeds: || words(PATHS),
    },
    Target {
        name: "range",
        check: byte_range,
        seeds: || words("bytes=0-9 bytes=-5 bytes=7-,9-"),
    },
    Target {
        name: "accept",
        check: accept,
        seeds: || words(ACCEPTS),
    },
    Target {
        name: "htpasswd",
        check: users,
        seeds: || words(USERS),
    },
];

fn words(text: &str) -> Vec<Vec<u8>> {
    text.split(' ').map(Into::into).collect()
}

fn is_one_ascii_line(message: &str) -> bool {
    message.bytes().all(|byte| (b' '..=b'~').contains(&byte))
}

fn filename(bytes: &[u8]) {
    match String::from_utf8_lossy(bytes).parse::<Filename>() {
        Ok(name) => {
            assert!(
                is_one_ascii_line(name.as_str())
                    && !name.as_str().contains(['/', '\\', '"', '<', '#', '?', '%'])
            );
            // This is how a stored name is read back.
            assert_eq!(
                Filename::parse(name.as_str(), Some(&name.project))
                    .unwrap()
                    .version,
                name.version
            );
            assert!(name.variant().is_in(&name.variant().view()));
        }
        Err(error) => assert!(is_one_ascii_line(&error.to_string())),
    }
}

fn variant(bytes: &[u8]) {
    let label = String::from_utf8_lossy(bytes);
    let (variant, _) = (Variant::from_label(&label), build_marks(&label));
    assert!(variant.is_in(&variant.view()));
    // A placement is stored as text.
    for view in [Some(variant.view()), Variant::from_words(&label)]
        .into_iter()
        .flatten()
    {
        assert_eq!(Variant::from_words(&view.to_string()), Some(view));
    }
}

fn metadata(bytes: &[u8]) {
    let metadata = CoreMetadata::parse(bytes);
    let _ = (
        metadata.description(),
        metadata.links(),
        metadata.exact_pins(),
    );
    assert!(
        metadata
            .line("summary")
            .is_none_or(|line| !line.contains(['\r', '\n']))
    );
}

const ARCHIVES: [&str; 5] = [
    "kern-1.0-py3-none-any.whl",
    "kern-1.0.zip",
    "kern-1.0.tar.gz",
    "kern-1.0.tar.bz2",
    "kern-1.0.tar.xz",
];
const LIMITS: ArchiveLimits = ArchiveLimits {
    metadata_bytes: 1 << 16,
    members: 100,
    unpacked_bytes: 1 << 20,
    dictionary_bytes: 1 << 24,
};

fn archive(bytes: &[u8]) {
    // Few changes to a compressed tarball get past its checksum, so the input is also tried as what is inside.
    let gzipped = gzip(bytes);
    for (name, bytes) in ARCHIVES
        .into_iter()
        .map(|name| (name, bytes))
        .chain([(ARCHIVES[2], &gzipped[..])])
    {
        let name: Filename = name.parse().unwrap();
        let _ = archive::check_ending(&name, Cursor::new(bytes));
        match archive::inspect(
            &name,
            Cursor::new(bytes),
            Check {
                limits: LIMITS,
                depth: Depth::Whole,
                is_wanted: &|| true,
            },
        ) {
            Ok(found) => {
                assert!(
                    found.metadata.len() as u64 <= LIMITS.metadata_bytes
                        && found.filename.project == name.project
                )
            }
            Err(error) => assert!(is_one_ascii_line(&error.to_string())),
        }
    }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn archives() -> Vec<Vec<u8>> {
    let zipped = |member: &str| {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        zip.start_file(member, zip::write::SimpleFileOptions::default())
            .unwrap();
        zip.write_all(METADATA.as_bytes()).unwrap();
        zip.finish().unwrap().into_inner()
    };
    let (mut tar, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
    header.set_size(METADATA.len() as u64);
    tar.append_data(&mut header, "kern-1.0/PKG-INFO", METADATA.as_bytes())
        .unwrap();
    let tar = tar.into_inner().unwrap();
    vec![
        zipped("kern-1.0.dist-info/METADATA"),
        zipped("kern-1.0/PKG-INFO"),
        gzip(&tar),
        tar,
    ]
}

fn library(bytes: &[u8]) {
    let open = || Ok(Box::new(bytes) as Box<dyn std::io::Read>);
    match native::read_library(
        &open,
        bytes.len() as u64,
        &Cell::new(64 << 20),
        &mut Default::default(),
    ) {
        Ok(library) => {
            let libraries = library.map(|library| Library {
                path: "kern/_C.abi3.so".to_owned(),
                ..library
            });
            let contents = Contents {
                libraries: libraries.into_iter().collect(),
                ..Contents::default()
            };
            let name: Filename = "kern-1.0+cu118-cp311-abi3-manylinux_2_28_x86_64.whl"
                .parse()
                .unwrap();
            let summary = Summary::new(&contents, &name);
            // This is how it is stored.
            assert_eq!(
                serde_json::from_str::<Summary>(&serde_json::to_string(&summary).unwrap()).unwrap(),
                summary
            );
            assert!(
                summary
                    .mismatches(&name, &name.variant())
                    .iter()
                    .all(|found| is_one_ascii_line(&found.message))
            );
            assert!(Gpu::common().all(|gpu| is_one_ascii_line(&summary.judge(gpu).reason)));
        }
        Err(flaw) => assert!(is_one_ascii_line(&flaw.to_string())),
    }
}

fn libraries() -> Vec<Vec<u8>> {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/native");
    let names = [
        "cu12-sm80-ptx.so",
        "rocm-plain.so",
        "rocm-compressed.so",
        "torch-old-abi.so",
        "windows.dll",
        "macos-arm64.so",
    ];
    names
        .map(|name| std::fs::read(folder.join(name)).unwrap())
        .into()
}

fn upstream_page(bytes: &[u8]) {
    let base = Url::parse("https://index.example.org/simple/k/").unwrap();
    for link in [false, true]
        .into_iter()
        .filter_map(|is_json| read::project(bytes, is_json, &base, 1 << 20).ok())
        .flat_map(|page| page.links)
    {
        assert!(matches!(
            Url::parse(&link.url).unwrap().scheme(),
            "http" | "https"
        ));
        assert!(
            link.metadata
                .is_none_or(|hash| hash.is_empty() || hash.parse::<Sha256>().is_ok())
        );
    }
}

fn path(bytes: &[u8]) {
    let Some(uri) = http::Uri::try_from(bytes)
        .ok()
        .filter(|uri| uri.path().starts_with('/'))
    else {
        return;
    };
    let _ = upload_scope(uri.path());
    if let Some(Route {
        resource: Resource::Redirect(location),
        ..
    }) = Route::parse(uri.path())
    {
        assert!(location.starts_with('.') && is_one_ascii_line(&location));
    }
}

fn byte_range(bytes: &[u8]) {
    for size in [0, 1, 1000, u64::MAX] {
        if let Wanted::Part(part) = range::parse(&String::from_utf8_lossy(bytes), size) {
            assert!(part.start < part.end && part.end <= size);
        }
    }
}

fn accept(bytes: &[u8]) {
    let header = String::from_utf8_lossy(bytes).to_ascii_lowercase();
    assert!(!accept::allows_gzip(&header) || header.contains("gzip") || header.contains('*'));
    assert!(
        accept::negotiate(&header) != Format::Json
            || header.contains("json")
            || header.contains('*')
    );
}

fn users(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (users, problems) = htpasswd::parse(&text);
    assert!(users.len() + problems.len() <= text.lines().count());
    assert!(
        users
            .iter()
            .all(|(name, _)| !name.is_empty() && !name.contains(char::is_control))
    );
}

#[test]
fn every_seed_and_the_starts_of_it_pass() {
    for Target { name, check, seeds } in TARGETS {
        println!("{name}");
        seeds().iter().for_each(|seed| {
            (0..=seed.len())
                .rev()
                .step_by(1 + seed.len() / 2000)
                .for_each(|end| check(&seed[..end]))
        });
    }
}
