//! The rules of docs/architecture.md that the compiler does not hold.

mod source;
mod tree;

use std::collections::BTreeSet;
use std::path::Path;

use tree::{Module, Tree};

/// Lowest first. A module imports only from the rows before its own.
const LAYERS: [&[&str]; 14] = [
    &["packaging", "crash", "random", "metrics", "testing"],
    &["native"],
    &["model"],
    &["config", "outbound", "simple", "clock", "budget", "lockfile"],
    &["db", "blobs"],
    &["inspector", "remote"],
    &["catalog", "auth", "store"],
    &["upstream", "hooks"],
    &["index", "dropfolder", "jobs", "maintenance", "setup", "vitals"],
    &["app"],
    &["http"],
    &["pypi", "api", "web"],
    &["server"],
    &["cli", "fuzz"],
];
const HTTP_MODULES: &[&str] = &["http", "pypi", "api", "web", "server"];

/// Code, and the only modules that may have it.
const ONLY_IN: [(&str, &[&str]); 7] = [
    ("sqlx", &["db"]),
    ("object_store", &["blobs"]),
    ("axum", HTTP_MODULES),
    ("axum_extra", HTTP_MODULES),
    ("utoipa_axum", HTTP_MODULES),
    // A test can set only the time that comes from the clock.
    ("SystemTime::now", &["clock"]),
    ("Moment::now", &[]),
];
/// Code, and the modules that may not have it. Requests reach the database through services, which do the authorizing.
const NEVER_IN: [(&str, &[&str]); 3] = [("db", HTTP_MODULES), ("Caller", &["db"]), ("Role", &["db"])];

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

/// The top-level module that a path of `crate` or `super` leads into.
fn top_module<'a>(from: &'a Module, path: &'a [String]) -> Option<&'a str> {
    let mut module: Vec<&str> = from.iter().map(String::as_str).collect();
    for word in path {
        match word.as_str() {
            "crate" => module.clear(),
            "super" => _ = module.pop(),
            "self" => {}
            name => module.push(name),
        }
    }
    module.first().copied()
}

fn broken_rules(tree: &Tree) -> Vec<String> {
    let mut broken = BTreeSet::new();
    for (module, file) in &tree.files {
        let (Some(own), name) = (module.first().map(String::as_str), &file.name) else { continue };
        let Some(own_layer) = layer(own) else {
            broken.insert(format!("{own} is in no layer"));
            continue;
        };
        for other in file.source.mentions.iter().filter_map(|mention| top_module(module, &mention.path)) {
            if other != own && other != "testing" && layer(other).is_none_or(|theirs| theirs >= own_layer) {
                broken.insert(format!("{name} imports {other}"));
            }
        }
        let not_its_own = ONLY_IN.iter().filter(|(_, modules)| !modules.contains(&own));
        let barred = NEVER_IN.iter().filter(|(_, modules)| modules.contains(&own));
        for (code, _) in not_its_own.chain(barred).filter(|(code, _)| file.source.names(code)) {
            broken.insert(format!("{name} names {code}"));
        }
    }
    broken.into_iter().collect()
}

fn our_source() -> Tree {
    Tree::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"))
}

#[test]
fn each_module_keeps_to_its_layer() {
    let broken = broken_rules(&our_source());
    assert!(broken.is_empty(), "\n{}", broken.join("\n"));
}

#[test]
fn no_file_is_in_an_import_circle() {
    let circles: Vec<String> = our_source().circles().iter().map(|circle| circle.join("\n")).collect();
    assert!(circles.is_empty(), "\n{}", circles.join("\n\n"));
}

#[test]
fn a_broken_rule_is_found() {
    for (name, code, expected) in [
        ("db/a.rs", "use crate::{model::Entry, auth::{self, Auth}};", "db/a.rs imports auth"),
        ("api/a.rs", "fn f() { crate::web::page() }", "api/a.rs imports web"),
        ("store.rs", "use super::app::App;", "store.rs imports app"),
        ("model/a.rs", "#[cfg(test)] mod tests { use crate::config::Config; }", "model/a.rs imports config"),
        ("util.rs", "", "util is in no layer"),
        ("index/a.rs", "#[derive(sqlx::FromRow)] struct A;", "index/a.rs names sqlx"),
        ("app.rs", "use axum::Router;", "app.rs names axum"),
        ("web/a.rs", "use crate::db::Db;", "web/a.rs names db"),
        ("pypi/a.rs", "fn f() { app.store.db.read() }", "pypi/a.rs names db"),
        ("db/a.rs", "fn f(by: &Caller) {}", "db/a.rs names Caller"),
        ("jobs.rs", "fn f() { std::time::SystemTime::now() }", "jobs.rs names SystemTime::now"),
        ("clock.rs", "fn f() { SystemTime::now(); Moment::now() }", "clock.rs names Moment::now"),
    ] {
        assert_eq!(broken_rules(&Tree::of([(name, code)])), [expected]);
    }
}

#[test]
fn comments_and_literals_break_no_rule_and_hide_none() {
    let code = r##"
        // crate::cli
        /* crate::cli */
        fn f<'a>(x: &'a str) { g("crate::cli \" sqlx", r#"" crate::cli"#, '"', '\'', b'{'); crate::app::h() }
    "##;
    assert_eq!(broken_rules(&Tree::of([("model/a.rs", code)])), ["model/a.rs imports app"]);
}

/// The circles in a module `m` of three files, where `a` defines `A` and `b` defines `B`.
fn circles_with(mod_rs: &str, a: &str, b: &str) -> Vec<Vec<String>> {
    let (a, b) = (format!("pub struct A; {a}"), format!("pub struct B; {b}"));
    Tree::of([("m/mod.rs", mod_rs), ("m/a.rs", &a), ("m/b.rs", &b)]).circles().into_iter().collect()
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
        assert_eq!(circles_with(mod_rs, a, "use super::a::A;"), [circle], "{mod_rs} {a}");
    }
    for mod_rs in ["use a::A; struct M(A);", "struct M(a::A);"] {
        let circle = ["m/a.rs imports m/b.rs", "m/b.rs imports m/mod.rs", "m/mod.rs imports m/a.rs"];
        assert_eq!(circles_with(mod_rs, "use super::b::B;", "use super::M;"), [circle], "{mod_rs}");
    }
}

#[test]
fn tests_and_re_exports_make_no_circle() {
    for (mod_rs, a, b) in [
        ("mod a; mod b; pub use a::A; pub use b::B; struct M;", "use super::{B, M};", "use super::M;"),
        ("", "use super::b::B;", "#[cfg(test)] mod tests { use crate::m::a::A; }"),
        ("mod a; #[cfg(test)] mod b;", "use super::b::B;", "use super::a::A;"),
        ("", "use super::b::B;", "use a::Crate; use same::same;"),
    ] {
        assert_eq!(circles_with(mod_rs, a, b), [[""; 0]; 0], "{mod_rs} {a} {b}");
    }
}
