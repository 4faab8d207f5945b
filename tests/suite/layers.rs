//! The rules of docs/architecture.md that neither Cargo nor the compiler holds.

mod source;
mod tree;

use std::path::{Path, PathBuf};

use tree::Tree;

/// The source folder of each crate, the binary's first.
fn source_folders() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let crates = std::fs::read_dir(root.join("crates"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    [root.to_owned()]
        .into_iter()
        .chain(crates)
        .map(|folder| folder.join("src"))
        .collect()
}

/// The files below `folder` whose code has `name`.
fn files_naming(folder: &Path, name: &str) -> Vec<String> {
    let files = Tree::read(folder).files.into_values();
    files
        .filter(|file| file.source.names(name))
        .map(|file| file.name)
        .collect()
}

/// Requests reach the database through services, which check the caller's rights.
#[test]
fn the_faces_do_not_touch_the_database_and_the_database_knows_no_rights() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    for face in [
        "crates/api/src",
        "crates/serving/src",
        "crates/web/src",
        "src/pypi",
        "src/server",
    ] {
        assert_eq!(files_naming(&root.join(face), "db"), [""; 0], "{face}");
    }
    for name in ["Caller", "Role"] {
        assert_eq!(
            files_naming(&root.join("crates/store/src/db"), name),
            [""; 0],
            "{name}"
        );
    }
}

/// A test can set only the time that comes from the clock.
#[test]
fn only_the_clock_asks_for_the_time_of_day() {
    let files: Vec<String> = source_folders()
        .iter()
        .flat_map(|folder| files_naming(folder, "SystemTime::now"))
        .collect();
    assert_eq!(files, ["clock.rs"]);
}

#[test]
fn no_file_is_in_an_import_circle() {
    for folder in source_folders() {
        let circles: Vec<String> = Tree::read(&folder)
            .circles()
            .iter()
            .map(|circle| circle.join("\n"))
            .collect();
        assert!(
            circles.is_empty(),
            "in {}:\n{}",
            folder.display(),
            circles.join("\n\n")
        );
    }
}

#[test]
fn comments_and_literals_name_nothing_and_hide_nothing() {
    let code = r##"
        // db
        /* db */
        fn f<'a>(x: &'a str) { g("db \" db", r#"" db"#, '"', '\'', b'{'); Caller::new() }
    "##;
    let file = Tree::of([("a.rs", code)])
        .files
        .into_values()
        .next()
        .unwrap();
    assert!(file.source.names("Caller") && !file.source.names("db"));
}

/// The circles in a module `m` of three files, where `a` defines `A` and `b` defines `B`.
fn circles_with(mod_rs: &str, a: &str, b: &str) -> Vec<Vec<String>> {
    let (a, b) = (format!("pub struct A; {a}"), format!("pub struct B; {b}"));
    Tree::of([("m/mod.rs", mod_rs), ("m/a.rs", &a), ("m/b.rs", &b)])
        .circles()
        .into_iter()
        .collect()
}

#[test]
fn a_circle_is_found_however_it_is_spelled() {
    for (mod_rs, a) in [
        ("", "use super::b::B;"),
        ("", "use crate::m::{b::{B as Other}};"),
        ("", "use super::b::*;"),
        ("", "fn f() { crate::m::b::B::new() }"),
        ("", "use super::b; fn f(_: b::B) {}"),
        ("", "mod inner { use super::super::b::B; }"),
        ("", "#[cfg(test)] mod tests { fn f() {} } use super::b::B;"),
        ("pub use b::B;", "use super::B;"),
        ("pub(crate) use self::b::B as C;", "use crate::m::C;"),
        ("pub use a::*; pub use b::*;", "use super::B;"),
        ("pub use b::b;", "use crate::m::{self}; fn f() { m::b() }"),
    ] {
        let circle = ["m/a.rs imports m/b.rs", "m/b.rs imports m/a.rs"];
        assert_eq!(
            circles_with(mod_rs, a, "use super::a::A;"),
            [circle],
            "{mod_rs} {a}"
        );
    }
    for mod_rs in ["use a::A; struct M(A);", "struct M(a::A);"] {
        let circle = [
            "m/a.rs imports m/b.rs",
            "m/b.rs imports m/mod.rs",
            "m/mod.rs imports m/a.rs",
        ];
        assert_eq!(
            circles_with(mod_rs, "use super::b::B;", "use super::M;"),
            [circle],
            "{mod_rs}"
        );
    }
}

#[test]
fn tests_and_re_exports_make_no_circle() {
    for (mod_rs, a, b) in [
        (
            "mod a; mod b; pub use a::A; pub use b::B; struct M;",
            "use super::{B, M};",
            "use super::M;",
        ),
        (
            "",
            "use super::b::B;",
            "#[cfg(test)] mod tests { use crate::m::a::A; }",
        ),
        (
            "mod a; #[cfg(test)] mod b;",
            "use super::b::B;",
            "use super::a::A;",
        ),
        ("", "use super::b::B;", "use a::Crate; use same::same;"),
    ] {
        assert_eq!(circles_with(mod_rs, a, b), [[""; 0]; 0], "{mod_rs} {a} {b}");
    }
}
