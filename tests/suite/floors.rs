//! The rules of docs/architecture.md that the compiler does not hold.

use std::path::Path;

use crate::support::files_below;

const FLOORS: [&str; 8] = [
    "packaging crash random metrics testing",
    "config outbound model simple",
    "db blobs",
    "catalog auth upstream store",
    "index dropfolder jobs maintenance",
    "app",
    "http",
    "cli fuzz",
];
const OWNERS: [(&str, &str); 3] = [("sqlx::", "db"), ("object_store::", "blobs"), ("axum::", "http")];

#[test]
fn a_module_imports_only_from_floors_below_its_own() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let floor = |module: &str| FLOORS.iter().position(|floor| floor.split(' ').any(|name| name == module));
    for path in files_below(&root).iter().filter(|path| !path.ends_with("lib.rs") && !path.ends_with("main.rs")) {
        let module = path.strip_prefix(&root).unwrap().iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        let (source, own) = (std::fs::read_to_string(path).unwrap(), floor(module).expect("each module has a floor"));
        for rest in source.split("crate::").skip(1) {
            let other = rest.split(|c: char| !c.is_ascii_lowercase()).next().unwrap();
            let is_allowed = other == module || other == "testing" || floor(other).is_some_and(|theirs| theirs < own);
            assert!(is_allowed, "{} imports {other:?}", path.display());
        }
        for (library, owner) in OWNERS {
            assert!(module == owner || !source.contains(library), "{} uses {library}", path.display());
        }
    }
}
