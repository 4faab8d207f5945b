//! What must hold for any input to our parsers, with seeds. `fuzz/run` drives these, and a test runs the seeds.

use std::cell::Cell;
use std::io::{Cursor, Read, Write};
use std::path::Path;

use url::Url;

use wheel::native;
use wheel::native::{Contents, Gpu, Library, Summary};
use wheel::packaging::archive;
use wheel::packaging::archive::{ArchiveLimits, Check, Depth};
use wheel::packaging::filename::Filename;
use wheel::packaging::metadata::CoreMetadata;
use wheel::packaging::variant::{Variant, build_marks};
use wheel::packaging::version;

use crate::channel::setup::Setup;
use crate::hash::Sha256;
use crate::range::Wanted;
use crate::release::choice::Machine;
use crate::simple::route::{Resource, Route, upload_scope};
use crate::simple::{Format, accept, read};
use crate::upstream::advisory::Advisories;
use crate::{lockfile, range};
use wheel::packaging::variants_json::Variants;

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
const UV_LOCK: &str = r#"version = 1
[[package]]
name = "app"
source = { editable = "." }
dependencies = [{ name = "kern", marker = "sys_platform == 'linux' and python_version >= '3.9'" }]
optional-dependencies = { all = [{ name = "kern", version = "1.0+cu128" }] }
[[package]]
name = "kern"
version = "1.0+cu128"
source = { registry = "https://example.org/cu128" }
wheels = [{ url = "https://example.org/kern-1.0%2Bcu128-py3-none-any.whl", hash = "md5:00" }]
"#;
const PYLOCK: &str = r#"lock-version = "1.0"
[[packages]]
name = "kern"
marker = "'dev' in dependency_groups or os_name != 'nt'"
sdist = { name = "kern-1.0.tar.gz", hashes = { md5 = "00" } }
"#;
const POETRY_LOCK: &str = r#"metadata = { content-hash = "0" }
[[package]]
name = "kern"
version = "1.0"
groups = ["main", "dev"]
markers = { main = "os_name == 'posix'", dev = "extra == 'a'" }
files = [{ file = "kern-1.0.tar.gz", hash = "md5:00" }]
"#;
const REQUIREMENTS: &str = r"-i https://example.org/cu128
kern[all]==1.0 ; python_full_version < '3.12.4' \
    --hash=md5:00 # via app
six>=1
-c pins.txt
-e git+https://example.org/a.git#egg=a
";
const SETUP: &str = r#"[channel.nightly]
on_conflict = "replace"
[group.team]
role = "read"
channels = ["night*"]
[publisher.ci]
issuer = "https://example.org"
claims = { repository = "acme/kern" }
role = "read"
lifetime = "15m"
[hook.chat]
url = "https://example.org/hook"
"#;
const ADVISORY: &str = r#"{"id":"MAL-1","summary":"Bad","affected":[{"package":{"ecosystem":"PyPI","name":"Kern"},
"versions":["1.0"],"ranges":[{"type":"ECOSYSTEM","events":[{"introduced":"0"},{"fixed":"0.9"},{"last_affected":"2"}]}]}]}"#;

const VARIANT_JSON: &str = r#"{"$schema":"s","default-priorities":{"namespace":["nvidia","blas"]},
"providers":{"nvidia":{"requires":["p"],"plugin-api":"a:B"},"blas":{"static-properties":{"library":["mkl"]}}},
"variants":{"cu128":{"nvidia":{"sm_arch":["90_real"]},"blas":{"library":["mkl"]}}}}"#;

/// `fuzz/run` reads the names from this list.
pub const TARGETS: [Target; 13] = [
    Target {
        name: "variant-json",
        check: variant_json,
        seeds: || vec![VARIANT_JSON.into()],
    },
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
        name: "lock-file",
        check: lock_file,
        seeds: || {
            [UV_LOCK, PYLOCK, POETRY_LOCK, REQUIREMENTS]
                .map(Vec::from)
                .into()
        },
    },
    Target {
        name: "apply",
        check: setup,
        seeds: || vec![SETUP.into()],
    },
    Target {
        name: "advisory",
        check: advisory,
        seeds: || vec![ADVISORY.into()],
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
            assert!(is_one_ascii_line(name.as_str()));
            assert!(!name.as_str().contains(['/', '\\', '"', '<', '#', '?', '%']));
            // This is how a stored name is read back.
            let read_back = Filename::parse(name.as_str(), Some(&name.project)).unwrap();
            assert_eq!(read_back.version, name.version);
            assert!(name.variant().is_in(&name.variant().view()));
        }
        Err(error) => assert!(is_one_ascii_line(&error.to_string())),
    }
}

fn variant(bytes: &[u8]) {
    let label = String::from_utf8_lossy(bytes);
    build_marks(&label);
    let variant = Variant::from_label(&label);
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
    metadata.description();
    metadata.links();
    metadata.exact_pins();
    metadata.requirement_on("torch");
    let summary = metadata.line("summary").unwrap_or_default();
    assert!(!summary.contains(['\r', '\n']));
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
    for name in ARCHIVES {
        archive_named(name, bytes);
    }
    // Few changes to a compressed tarball get past its checksum, so the input is also tried as what is inside.
    archive_named("kern-1.0.tar.gz", &gzip(bytes));
}

fn archive_named(name: &str, bytes: &[u8]) {
    let name: Filename = name.parse().unwrap();
    let _ = archive::check_ending(&name, Cursor::new(bytes));
    let check = Check {
        limits: LIMITS,
        depth: Depth::Whole,
        is_wanted: &|| true,
    };
    match archive::inspect(&name, Cursor::new(bytes), check) {
        Ok(found) => {
            assert!(found.metadata.len() as u64 <= LIMITS.metadata_bytes);
            assert!(found.filename.project == name.project);
        }
        Err(error) => assert!(is_one_ascii_line(&error.to_string())),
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
    let mut tar = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_gnu();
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
    let open = || Ok(Box::new(bytes) as Box<dyn Read>);
    let allowance = Cell::new(64 << 20);
    let size = bytes.len() as u64;
    let mut contents = Contents::default();
    match native::read_library(&open, size, &allowance, &mut Default::default()) {
        Ok(Some(library)) => contents.libraries.push(Library {
            path: "kern/_C.abi3.so".to_owned(),
            ..library
        }),
        Ok(None) => {}
        Err(flaw) => {
            assert!(is_one_ascii_line(&flaw.to_string()));
            return;
        }
    }
    let name: Filename = "kern-1.0+cu118-cp311-abi3-manylinux_2_28_x86_64.whl"
        .parse()
        .unwrap();
    let summary = Summary::new(&contents, &name);
    let stored = serde_json::to_string(&summary).unwrap();
    assert_eq!(serde_json::from_str::<Summary>(&stored).unwrap(), summary);
    for mismatch in summary.mismatches(&name, &name.variant()) {
        assert!(is_one_ascii_line(&mismatch.message));
    }
    assert!(Gpu::common().all(|gpu| is_one_ascii_line(&summary.judge(gpu).reason)));
}

fn variant_json(bytes: &[u8]) {
    match Variants::parse(bytes) {
        Ok(variants) => {
            let mut merged = Variants::parse(VARIANT_JSON.as_bytes()).unwrap();
            merged.merge(&variants);
            assert_eq!(
                serde_json::from_slice::<Variants>(&merged.to_bytes()).unwrap(),
                merged
            );
        }
        Err(error) => assert!(is_one_ascii_line(&error.to_string())),
    }
}

fn libraries() -> Vec<Vec<u8>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/native");
    let names = [
        "cu12-sm80-ptx.so",
        "cu13-concat.fatbin",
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

/// Whatever an upstream sends, its links are HTTP, and the hash of a `.metadata` is a SHA-256, or empty if unknown.
fn upstream_page(bytes: &[u8]) {
    let room_for_links = 1 << 20;
    let base = Url::parse("https://index.example.org/simple/k/").unwrap();
    for link in [false, true]
        .into_iter()
        .filter_map(|is_json| read::project(bytes, is_json, &base, room_for_links).ok())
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
    let Ok(uri) = http::Uri::try_from(bytes) else {
        return;
    };
    if !uri.path().starts_with('/') {
        return;
    }
    let _ = upload_scope(uri.path());
    if let Some(route) = Route::parse(uri.path())
        && let Resource::Redirect(location) = &route.resource
    {
        assert!(location.starts_with('.') && is_one_ascii_line(location));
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

fn lock_file(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let included = |_: &Path| Ok::<_, String>("six==1.17".to_owned());
    // Under this name the content alone tells the format.
    let Ok(lock) = lockfile::parse(Path::new("input"), &text, &included) else {
        return;
    };
    let machine = Machine {
        python: "cp312".parse().ok(),
        platform: "manylinux_2_28_x86_64".parse().ok(),
    };
    assert_eq!(lock.needs(&machine).len(), lock.packages.len());
    for selection in lock.selectables.select(&[], &[]).unwrap_or_default() {
        let installed = lock.installed(&machine, &selection).unwrap();
        assert!(installed.packages.len() <= lock.packages.len());
    }
    for package in &lock.packages {
        assert!(is_one_ascii_line(&package.to_string()));
    }
}

fn setup(bytes: &[u8]) {
    if let Err(refusal) = Setup::parse(&String::from_utf8_lossy(bytes)) {
        assert!(!refusal.to_string().contains('\n'));
    }
}

fn advisory(bytes: &[u8]) {
    let mut advisories = Advisories::default();
    let is_record = advisories.add(bytes);
    assert_eq!(advisories.records, u64::from(is_record));
    let version = version::parse("1.0+cpu").unwrap();
    for advisory in advisories.of("kern") {
        assert!(is_one_ascii_line(&advisory.id));
        assert!(is_one_ascii_line(&advisory.summary));
        advisory.touches(&version);
    }
}

#[test]
fn every_seed_and_the_starts_of_it_pass() {
    for Target { name, check, seeds } in TARGETS {
        println!("{name}");
        for seed in seeds() {
            let step = 1 + seed.len() / 2000;
            for end in (0..=seed.len()).rev().step_by(step) {
                check(&seed[..end]);
            }
        }
    }
}
