//! `wheelyard inspect` on wheels here, without a server.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::*;

fn inspect(wheel: &Package, flags: &str) -> Ran {
    let setup = Setup::embedded();
    setup.run(&format!(
        "inspect {} {flags}",
        wheel.save_in(setup.path("dist")).display()
    ))
}

fn report(wheel: &Package, flags: &str) -> Value {
    serde_json::from_str::<Value>(&inspect(wheel, &format!("{flags} --json")).out).unwrap()[0]
        .take()
}

fn kinds(wheel: &Package) -> Vec<String> {
    let mismatches = report(wheel, "")["mismatches"].take();
    mismatches
        .as_array()
        .unwrap()
        .iter()
        .map(|mismatch| mismatch["kind"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn a_version_file_says_which_toolkit_built_a_wheel() {
    for (toolkit, verdict) in [("13.2", "yes"), ("13.0", "no")] {
        let source = format!("__version__ = '2.16.0'\r\ncuda: Optional[str] = '{toolkit}'\r\n");
        let wheel =
            Package::built("kern-1.0", "cu12-sm80-sm90.so").member("kern/version.py", source);
        assert_eq!(report(&wheel, "--gpu orin")["gpus"]["orin"], verdict);
    }
}

#[test]
fn each_fixture_reads_as_cuobjdump_and_readelf_have_it() {
    let expected: serde_json::Map<_, _> =
        serde_json::from_slice(&native_fixture("expected.json")).unwrap();
    let wheel = expected.keys().fold(
        Package::named("kern-1.0-py3-none-any.whl"),
        |wheel, name| wheel.library(name, name),
    );
    let found = report(&wheel, "");
    let libraries = found["libraries"].as_array().unwrap();
    assert_eq!(libraries.len(), expected.len(), "{}", found["notes"]);
    let set = |list: &Value| {
        list.as_array()
            .unwrap()
            .iter()
            .map(Value::to_string)
            .collect::<BTreeSet<_>>()
    };
    for library in libraries
        .iter()
        .filter(|library| library["format"] != "macho")
    {
        for field in ["cubins", "ptx", "needs"] {
            let name = library["path"].as_str().unwrap();
            assert_eq!(
                set(&library[field]),
                set(&expected[name][field]),
                "{field} of {name}"
            );
        }
    }
    let gfx = |name: &str| {
        &libraries
            .iter()
            .find(|library| library["path"] == name)
            .unwrap()["gfx"]
    };
    assert_eq!(gfx("rocm-plain.so"), &json!(["gfx90a", "gfx942"]));
    assert_eq!(
        gfx("rocm-compressed.so"),
        &json!(["gfx1100", "gfx9-generic"])
    );
    assert_eq!(
        (&found["machines"], &found["cuda"]),
        (&json!(["aarch64", "x86_64"]), &json!([11, 12]))
    );
}

#[test]
fn it_fails_on_no_and_when_strict_on_all_but_yes() {
    let wheel = Package::built("kern-1.0", "cu12-sm80-ptx.so");
    assert_eq!(
        report(&wheel, "--gpu A100,h100,sm75")["gpus"],
        json!({ "a100": "yes", "h100": "jit", "sm75": "no" })
    );
    assert_has(
        &inspect(&wheel, "--gpu a100,h100").ok(),
        "must know CUDA 12.9",
    );
    inspect(&wheel, "--gpu a100 --strict").ok();
    inspect(&wheel, "--gpu h100 --strict").fails("1 wheel did not pass");
    inspect(&wheel, "--gpu t4").fails("t4 no it has no code for sm75, only for sm80, sm80 (PTX)");
    inspect(&wheel, "--gpu h1000").fails("a100, a10, orin, l4, h100, b200");
    let shown = inspect(&wheel, "").ok();
    assert!(
        shown.lines().nth(1).unwrap().starts_with("  v100") && !shown.contains("mi300x"),
        "{shown}"
    );

    let mixed = wheel.library("kern/hopper/_C.so", "cu12-sm90a.so");
    assert_has(
        &inspect(&mixed, "--gpu b200").ok(),
        "optional, and only for other GPUs: kern/hopper/_C.so",
    );
    let pure = Package::named("kern-1.0-py3-none-any.whl");
    assert_has(&inspect(&pure, "--gpu h100").ok(), "unknown");
    inspect(&pure, "--gpu h100 --strict").fails("did not pass");
}

#[test]
fn each_kind_of_mismatch_is_found_in_real_libraries() {
    let tagged = |rest: &str| Package::named(&format!("kern-1.0{rest}.whl"));
    let old_linux = || tagged("-py3-none-manylinux_2_28_x86_64").library("other.so", "plain.so");
    for (wheel, expected) in [
        (
            Package::built("kern-1.0+cu118", "cu12-sm80-sm90.so"),
            "accelerator",
        ),
        (Package::built("kern-1.0+cu118", "cu11-sm75.so"), ""),
        (
            Package::built("kern-1.0+cu128", "rocm-compressed.so"),
            "accelerator",
        ),
        (
            tagged("+cu118-py3-none-win_amd64").library("_C.pyd", "windows.dll"),
            "accelerator",
        ),
        (Package::built("kern-1.0", "aarch64.so"), "machine"),
        (
            tagged("-py3-none-macosx_11_0_x86_64").library("_C.so", "macos-arm64.so"),
            "machine",
        ),
        (
            tagged("-py3-none-macosx_11_0_arm64").library("_C.so", "macos-arm64.so"),
            "",
        ),
        (
            tagged("-cp312-cp312-linux_x86_64")
                .library("_C.cpython-311-x86_64-linux-gnu.so", "plain.so"),
            "python",
        ),
        (old_linux().library("new.so", "new-glibc.so"), "glibc"),
        (old_linux().library("cxx.so", "new-libstdcxx.so"), "glibc"),
        (
            old_linux().library("libhelper.so", "helper-new-glibc.so"),
            "",
        ),
        (
            old_linux()
                .library("libhelper.so", "helper-new-glibc.so")
                .library("user.so", "needs-helper.so"),
            "glibc",
        ),
        (
            Package::built("kern-1.0+torch2.8cxx11abiFALSE", "torch-new-abi.so"),
            "cxx11abi",
        ),
        (
            Package::built("kern-1.0+torch2.8cxx11abiTRUE", "torch-old-abi.so"),
            "cxx11abi",
        ),
        (
            Package::built("kern-1.0+torch2.8cxx11abiTRUE", "torch-new-abi.so"),
            "",
        ),
    ] {
        assert_eq!(kinds(&wheel).join(" "), expected, "{}", wheel.filename);
    }
    let unlabelled = Package::built("kern-1.0", "cu12-sm80-sm90.so");
    inspect(&unlabelled, "--channel main/cu126").ok();
    inspect(&unlabelled, "--channel main/cu118")
        .fails("It uses CUDA 12, but it is placed in cu118. Build it for cu118");
    let doubtful = Package::built("kern-1.0+cu118", "cu12-static-sm120.so");
    assert_has(
        &inspect(&doubtful, "").ok(),
        "Note: It is for cu118, but its kernels were compiled by CUDA 12 or later.",
    );
}

#[test]
fn a_library_that_cannot_be_read_is_a_note() {
    let whole = native_fixture("cu12-sm80-sm90.so");
    let container = whole
        .windows(4)
        .position(|bytes| bytes == [0x50, 0xed, 0x55, 0xba])
        .unwrap();
    let mut looping = whole.clone();
    // The first entry's header and payload get a size of nothing.
    looping[container + 20..container + 32].fill(0);
    let wheel = Package::built("kern-1.0", "cu12-sm75-sm80.so")
        .member("cut\x1b[2J.so", &whole[..whole.len() / 2])
        .member("looping.so", looping)
        .member(
            "MZ.txt",
            "MZ is how this text begins, and it is no program.",
        );
    let found = report(&wheel, "--gpu t4");
    assert_eq!(
        (
            found["notes"].as_array().unwrap().len(),
            &found["gpus"]["t4"]
        ),
        (2, &json!("yes")),
        "{found}"
    );
    let shown = inspect(&wheel, "").ok();
    assert!(
        shown.contains("'looping.so' cannot be read") && !shown.contains('\x1b'),
        "{shown}"
    );

    inspect(&wheel.with_bytes("no archive"), "").fails("is broken or cut short");
    Setup::embedded()
        .run("inspect dist/absent-1.0-py3-none-any.whl")
        .fails("Cannot read dist/absent");
}

#[test]
fn a_library_that_may_be_sound_and_cannot_be_read_raises_no_false_alarm() {
    let mut stripped = native_fixture("cu11-sm75.so");
    // The number of sections. The loader does not need them.
    stripped[0x3c..0x3e].fill(0);
    let wheel =
        Package::built("kern-1.0+cu118", "cu12-sm80-sm90.so").member("old.so", stripped.clone());
    assert_has(
        &inspect(&wheel, "--gpu t4").ok(),
        "unknown  some of its libraries cannot be read",
    );
    assert!(
        kinds(&Package::built("kern-1.0", "aarch64.so").member("here.so", stripped)).is_empty()
    );
}
