//! What fails on a machine's GPU, driver and glibc.

use super::*;

/// A wheel with one of the fixtures in a folder of its own.
fn built(name_and_version: &str, fixture: &str) -> Package {
    let (name, _) = name_and_version.split_once('-').unwrap();
    Package::named(&format!("{name_and_version}-py3-none-linux_x86_64.whl"))
        .library(&format!("{name}/_C.so"), fixture)
}

/// The errors on an x86-64 machine. The fixtures need a CUDA that no wheel here brings, which is a warning.
fn errors(desk: &Desk, pins: &str, flags: &str) -> Vec<String> {
    let mut findings = desk.findings(pins, &format!("--platform linux_x86_64 {flags}"));
    findings.retain(|finding| finding.starts_with("error"));
    findings
}

#[test]
fn all_wheels_without_code_for_a_gpu_are_one_finding_that_names_a_torch_with_it() {
    let mut wheels = vec![built("attn-1", "cu12-sm80-sm90.so")];
    for minor in 1..=9 {
        let fixture = if minor < 6 {
            "cu12-sm80-sm90.so"
        } else {
            "cu12-sm100-sm120.so"
        };
        wheels.push(built(&format!("torch-2.{minor}"), fixture));
    }
    let desk = Desk::with(&wheels.iter().collect::<Vec<_>>());
    let pins = "attn==1 torch==2.1";
    assert_eq!(errors(&desk, pins, "--gpu a100,h100"), NOTHING);
    assert_eq!(
        errors(&desk, pins, "--gpu h100,b200"),
        ["error gpu torch attn"]
    );
    assert_eq!(
        errors(&desk, pins, "--gpu b200 --ignore gpu:torch"),
        ["error gpu attn"]
    );
    desk.check(pins, "--platform linux_x86_64 --gpu b200")
        .fails("no kernel image is available")
        .fails("The nearest version that passes is torch==2.6.");
    desk.check("torch==2.9", "--platform linux_x86_64 --gpu a100")
        .fails("The nearest version that passes is torch==2.5.");
}

#[test]
fn a_dependency_that_is_only_for_newer_gpus_is_a_warning() {
    let desk = Desk::with(&[
        &Package::pure("server-1").field("Requires-Dist: fast; sys_platform == 'linux'"),
        &built("fast-1", "cu12-sm90a.so"),
    ]);
    assert_eq!(errors(&desk, "server==1 fast==1", "--gpu a100"), NOTHING);
    assert_eq!(
        errors(&desk, "server==1 fast==1", "--gpu b200"),
        ["error gpu fast"]
    );
    assert_eq!(errors(&desk, "fast==1", "--gpu a100"), ["error gpu fast"]);
}

#[test]
fn a_driver_must_know_the_cuda_major_and_the_ptx_that_it_compiles() {
    let desk = Desk::with(&[&built("kern-1", "cu12-sm80-ptx.so")]);
    built("mixed-1", "cu12-sm80-ptx.so")
        .library("mixed/main.so", "cu12-sm80-sm90.so")
        .save_in(desk.path("dist"));
    assert_eq!(
        errors(&desk, "mixed==1", "--driver 570.86 --gpu h100"),
        NOTHING
    );
    let failing = ["error driver kern"];
    assert_eq!(errors(&desk, "kern==1", "--driver 470.82"), failing);
    assert_eq!(
        errors(&desk, "kern==1", "--driver 535.104.05 --gpu a100"),
        NOTHING
    );
    // Its PTX is from CUDA 12.9.
    assert_eq!(
        errors(&desk, "kern==1", "--driver 570.86 --gpu h100"),
        failing
    );
    assert_eq!(
        errors(&desk, "kern==1", "--driver 575.51 --gpu h100"),
        NOTHING
    );
    assert_eq!(errors(&desk, "kern==1", "--driver 700 --gpu h100"), NOTHING);
    desk.check("kern==1", "--platform linux_x86_64 --driver 470")
        .fails("driver 525 or later");
    desk.check("kern==1", "--driver 12.8")
        .fails("is no driver's version");
}

#[test]
fn a_newer_glibc_is_an_error_only_in_a_library_that_is_loaded() {
    let with_helper =
        |name, module| built(name, module).library("helper/libhelper.so", "helper-new-glibc.so");
    let desk = Desk::with(&[
        &with_helper("user-1", "needs-helper.so"),
        &with_helper("other-1", "plain.so"),
    ]);
    let on = |pins, glibc| desk.findings(pins, &format!("--platform linux_x86_64 --glibc {glibc}"));
    assert_eq!(on("user==1", "2.31"), ["error glibc user"]);
    assert_eq!(on("user==1", "2.34"), NOTHING);
    assert_eq!(on("other==1", "2.31"), ["warning glibc other"]);
    desk.check("user==1", "--platform manylinux_2_28_x86_64")
        .fails("version `GLIBC_2.34' not found");
    desk.check("user==1", "--platform win_amd64 --glibc 2.28")
        .fails("has no glibc");
}

#[test]
fn without_flags_it_is_for_this_machine_and_a_python_that_the_lock_file_allows() {
    let desk = Desk::with(&[&Package::pure("six-1")]);
    let lock = "lock-version = '1.0'\nrequires-python = '>=3.30'\n\
        packages = [{ name = 'six', wheels = [{ path = 'dist/six-1-py3-none-any.whl' }] }]";
    write(desk.path("pylock.toml"), lock);
    assert_has(
        &desk.command("pylock.toml").run().ok(),
        "on this machine (cp330, ",
    );
    write(desk.path(".python-version"), "\u{feff}cpython@3.31.2\r\n");
    assert_has(
        &desk.command("pylock.toml").run().ok(),
        "on this machine (cp331, ",
    );
    desk.command("pylock.toml --python 3.12")
        .run()
        .fails("It is locked for Python '>=3.30'");
}

/// A wheel with a fixture in which some bits are set, in the byte that lies `offset` after the first `sign`.
fn altered(fixture: &str, sign: u32, offset: usize, bits: u8) -> Package {
    let mut library = native_fixture(fixture);
    let start = library
        .windows(4)
        .position(|bytes| bytes == sign.to_le_bytes());
    library[start.unwrap() + offset] |= bits;
    Package::named("kern-1-py3-none-linux_x86_64.whl").member("kern/_C.so", library)
}

#[test]
fn an_executable_stack_fails_from_glibc_2_41_on() {
    const STACK_SEGMENT: u32 = 0x6474_e551;
    let desk = Desk::with(&[&altered("plain.so", STACK_SEGMENT, 4, 1)]);
    assert_eq!(errors(&desk, "kern==1", "--glibc 2.40"), NOTHING);
    assert_eq!(
        errors(&desk, "kern==1", "--glibc 2.41"),
        ["error glibc kern"]
    );
}

#[test]
fn kernels_that_are_compressed_with_zstd_need_a_driver_for_cuda_12_4() {
    const FATBIN: u32 = 0xba55_ed50;
    // The first entry follows a header of 16 bytes, and has its flags at 40.
    let desk = Desk::with(&[&altered("cu12-sm80-sm90.so", FATBIN, 16 + 41, 0x80)]);
    assert_eq!(
        errors(&desk, "kern==1", "--gpu a100 --driver 550.54"),
        NOTHING
    );
    assert_eq!(
        errors(&desk, "kern==1", "--gpu a100 --driver 535.104"),
        ["error driver kern"]
    );
}
