//! What fails between wheels. The libraries are compiled here, and the dynamic loader is asked what it makes of some.

use super::*;

/// A shared library, compiled from C.
struct Built {
    soname: String,
    bytes: Vec<u8>,
}

/// With `is_versioned`, its symbols have its name as their version, as NVIDIA's do.
fn compile(soname: &str, source: &str, needs: &[&Built], is_versioned: bool) -> Built {
    let folder = TempDir::new().unwrap();
    write(folder.path().join("source.c"), source);
    let mut command = clean_command("cc");
    command
        .current_dir(folder.path())
        .args([
            "-shared",
            "-fPIC",
            "-o",
            "built",
            "source.c",
            "-Wl,--no-as-needed",
        ])
        .arg(format!("-Wl,-soname,{soname}"));
    if is_versioned {
        command.arg("-Wl,--default-symver");
    }
    for need in needs {
        command.arg(write(folder.path().join(&need.soname), &need.bytes));
    }
    command.run().ok();
    Built {
        soname: soname.to_owned(),
        bytes: std::fs::read(folder.path().join("built")).unwrap(),
    }
}

/// A library with these functions.
fn defining(soname: &str, functions: &str) -> Built {
    let source: String = functions
        .split(' ')
        .map(|name| format!("void {name}(void) {{}}\n"))
        .collect();
    compile(soname, &source, &[], false)
}

/// A library that calls a function of those that it is linked to.
fn calling(soname: &str, function: &str, needs: &[&Built]) -> Built {
    let source = format!("void {function}(void); void call(void) {{ {function}(); }}");
    compile(soname, &source, needs, false)
}

/// A wheel named `PROJECT-VERSION` that has libraries in a folder.
fn wheel(name_and_version: &str, folder: &str, libraries: &[&Built]) -> Package {
    let mut package = Package::named(&format!("{name_and_version}-py3-none-{}.whl", linux()));
    for library in libraries {
        package = package.member(
            &format!("{folder}/{}", library.soname),
            library.bytes.clone(),
        );
    }
    package
}

/// Installs wheels from `dist` in this order, and has Python load libraries. Gives what that says, and what `check`
/// finds in the installed folder.
fn load(desk: &Desk, pins: &str, libraries: &str) -> Option<(Ran, Vec<String>)> {
    let installer = Installer::new()?;
    let (dist, site) = (desk.path("dist"), desk.path("site"));
    for pin in pins.split(' ') {
        let line = format!(
            "uv pip install --no-index -f {} --target {} {pin}",
            text(&dist),
            text(&site)
        );
        installer.command(&line).run().ok();
    }
    let mut python = installer.command("python -c");
    python.arg("import ctypes, sys; [ctypes.CDLL('./' + path) for path in sys.argv[1:]]");
    let ran = python.args(libraries.split(' ')).current_dir(&site).run();
    let checked = desk
        .command(&format!("site --platform {} --json", linux()))
        .run();
    std::fs::remove_dir_all(site).unwrap();
    Some((ran, findings_in(&checked)))
}

#[test]
fn another_major_of_cuda_is_an_error_and_the_nearest_good_version_is_named() {
    let [twelve, thirteen] =
        ["libcudart.so.12", "libcudart.so.13"].map(|name| defining(name, "cudaFree"));
    let audio = |version: &str, runtime| {
        let parts = ["libaudio.so", "libsox.so"].map(|name| calling(name, "cudaFree", &[runtime]));
        wheel(
            &format!("audio-{version}"),
            "audio",
            &[&parts[0], &parts[1]],
        )
    };
    let desk = Desk::with(&[
        &wheel("nvidia_cuda_runtime_cu12-12.8", "nvidia", &[&twelve]),
        &audio("2.8", &twelve),
        &audio("2.9", &twelve),
        &audio("2.10", &thirteen),
        &audio("2.11", &thirteen),
    ]);
    let broken = "audio==2.11 nvidia-cuda-runtime-cu12==12.8";
    let expected = ["error library audio nvidia-cuda-runtime-cu12"];
    assert_eq!(desk.findings(broken, ""), expected);
    assert_eq!(
        desk.findings("audio==2.9 nvidia-cuda-runtime-cu12==12.8", ""),
        NOTHING
    );
    assert_eq!(desk.findings(broken, "--ignore Library:Audio"), NOTHING);
    assert_eq!(desk.findings(broken, "--ignore symbol:audio"), expected);

    let seen =
        "OSError: libcudart.so.13: cannot open shared object file: No such file or directory";
    let ran = desk.check(broken, "").fails(seen);
    assert!(
        ran.out
            .starts_with("pins.txt on the given machine (cp312, "),
        "{}",
        ran.out
    );
    assert_has(&ran.out, "The nearest version that passes is audio==2.9.");
    let (loader, installed) = need!(load(
        &desk,
        broken,
        "nvidia/libcudart.so.12 audio/libaudio.so"
    ));
    loader.fails(seen);
    assert_eq!(installed, expected);
}

#[test]
fn a_library_that_no_wheel_has_in_any_version_is_left_to_the_host() {
    let codec = defining("libavcodec.so.60", "decode");
    let desk = Desk::with(&[&wheel(
        "video-1",
        "video",
        &[&calling("libvideo.so", "decode", &[&codec])],
    )]);
    assert_eq!(desk.findings("video==1", ""), ["warning library video"]);
    desk.check("video==1", "--strict").fails("libavcodec.so.60");
    desk.check("video==1", "--strict --ignore library:video")
        .ok();
    desk.check("video==1", "--ignore video")
        .fails("is not KIND:PACKAGE");
}

#[test]
fn builds_for_several_cudas_pass_if_one_fits() {
    let [twelve, thirteen] =
        ["libcudart.so.12", "libcudart.so.13"].map(|name| defining(name, "cudaFree"));
    let for_twelve = calling("libq_cuda128.so", "cudaFree", &[&twelve]);
    let for_thirteen = calling("libq_cuda130.so", "cudaFree", &[&thirteen]);
    let desk = Desk::with(&[
        &wheel("nvidia_cuda_runtime_cu12-12.8", "nvidia", &[&twelve]),
        &wheel("quant-1", "quant", &[&for_twelve, &for_thirteen]),
        &wheel("link_cu12-1", "link_cu12", &[&for_twelve]),
        &wheel("link_cu13-1", "link_cu13", &[&for_thirteen]),
        &Package::pure("torch-2.9").member("torch/version.py", "cuda = '13.0'\n"),
    ]);
    let with_runtime =
        |pins: &str| desk.findings(&format!("{pins} nvidia-cuda-runtime-cu12==12.8"), "");
    assert_eq!(with_runtime("quant==1 link-cu12==1 link-cu13==1"), NOTHING);
    assert_eq!(
        with_runtime("link-cu13==1"),
        ["error library link-cu13 nvidia-cuda-runtime-cu12"]
    );
    // Only the build for torch's CUDA is loaded.
    assert_eq!(with_runtime("quant==1 torch==2.9").len(), 1);
}

#[test]
fn a_versioned_symbol_is_blamed_on_the_wheel_with_its_library() {
    let old = compile("libnvJitLink.so.12", "void link_12_8(void) {}", &[], true);
    let new = compile(
        "libnvJitLink.so.12",
        "void link_12_8(void) {} void link_12_9(void) {}",
        &[],
        true,
    );
    let desk = Desk::with(&[
        &wheel("nvidia_nvjitlink-12.8", "jit", &[&old]),
        &wheel("nvidia_nvjitlink-12.9", "jit", &[&new]),
        &wheel(
            "sparse-1",
            "sparse",
            &[&calling("libsparse.so", "link_12_9", &[&new])],
        ),
    ]);
    let (broken, sound) = (
        "sparse==1 nvidia-nvjitlink==12.8",
        "sparse==1 nvidia-nvjitlink==12.9",
    );
    assert_eq!(
        desk.findings(broken, ""),
        ["error symbol sparse nvidia-nvjitlink"]
    );
    assert_eq!(desk.findings(sound, ""), NOTHING);
    let seen = "sparse/libsparse.so: undefined symbol: link_12_9";
    desk.check(broken, "")
        .fails(seen)
        .fails("passes is nvidia-nvjitlink==12.9");

    let libraries = "jit/libnvJitLink.so.12 sparse/libsparse.so";
    need!(load(&desk, broken, libraries)).0.fails(seen);
    need!(load(&desk, sound, libraries)).0.ok();
}

#[test]
fn a_symbol_without_a_version_is_blamed_only_by_its_namespace() {
    let table = defining("libtable.so", "_ZN5table4readEv");
    let user = |version: &str, function| {
        wheel(
            &format!("user-{version}"),
            "user",
            &[&calling("libuser.so", function, &[&table])],
        )
    };
    let desk = Desk::with(&[
        &wheel("table-1", "table", &[&table]),
        &user("1", "_ZN5table4readEv"),
        &user("2", "_ZN5table5writeEv"),
        &user("3", "_ZN5other5writeEv"),
        &user("4", "cbrt_of_the_system"),
    ]);
    for sound in ["user==1", "user==3", "user==4"] {
        assert_eq!(desk.findings(&format!("{sound} table==1"), ""), NOTHING);
    }
    assert_eq!(
        desk.findings("user==2 table==1", ""),
        ["error symbol user table"]
    );
    let builds =
        ["libuser24.so", "libuser25.so"].map(|name| calling(name, "_ZN5table5writeEv", &[&table]));
    wheel("user-6", "user", &[&builds[0], &builds[1]]).save_in(desk.path("dist"));
    assert_eq!(
        desk.findings("user==6 table==1", ""),
        ["warning symbol user table"]
    );
    let shm = defining("libshm.so", "libshm_init");
    wheel("shm-1", "shm", &[&shm]).save_in(desk.path("dist"));
    wheel(
        "user-5",
        "user",
        &[&calling("libuser.so", "shm_of_the_system", &[&shm])],
    )
    .save_in(desk.path("dist"));
    assert_eq!(desk.findings("user==5 shm==1", ""), NOTHING);
    desk.check("user==2 table==1", "")
        .fails("lacks the function 'table::write()'");
}

#[test]
fn symbols_are_judged_for_each_wheel_that_may_write_a_library_last() {
    let old = defining("libnccl.so.2", "ncclInit");
    let new = defining("libnccl.so.2", "ncclInit ncclResume");
    let cpu = defining("libtrainer_cpu.so", "train");
    let desk = Desk::with(&[
        &wheel("nccl_old-1", "nccl", &[&old]),
        &wheel("nccl_new-1", "nccl", &[&new]),
        // As in torch, these two differ only in a word, and are both loaded.
        &wheel(
            "trainer-1",
            "trainer",
            &[
                &cpu,
                &calling("libtrainer_cuda.so", "ncclResume", &[&new, &cpu]),
            ],
        ),
    ]);
    let pins = "trainer==1 nccl-new==1 nccl-old==1";
    assert_eq!(
        desk.findings(pins, ""),
        [
            "error symbol trainer nccl-old",
            "warning overlap nccl-new nccl-old"
        ]
    );
    desk.check(pins, "")
        .fails("if nccl-old 1 is installed after nccl-new 1");
    let (loader, _) = need!(load(
        &desk,
        pins,
        "nccl/libnccl.so.2 trainer/libtrainer_cpu.so trainer/libtrainer_cuda.so"
    ));
    loader.fails("undefined symbol: ncclResume");
}

#[test]
fn an_extension_for_cuda_is_an_error_beside_a_torch_for_the_cpu() {
    let [cpu, cuda] = ["libtorch_cpu.so", "libtorch_cuda.so"].map(|name| defining(name, "run"));
    let desk = Desk::with(&[
        &wheel("torch-2.8+cpu", "torch", &[&cpu]),
        &wheel(
            "vision-1",
            "vision",
            &[&calling("libvision.so", "run", &[&cpu, &cuda])],
        ),
    ]);
    assert_eq!(
        desk.findings("torch==2.8 vision==1", ""),
        ["error library vision torch"]
    );
    assert_eq!(
        desk.findings("torch==2.8", "--gpu h100"),
        ["warning gpu torch"]
    );
}

#[test]
fn a_copy_of_cudnn_needs_the_parts_of_its_own_major() {
    let source = "const char *part(void) { return \"libcudnn_ops_infer.so.8\"; }";
    let front = compile("libcudnn-463fd6d5.so.8.9.7", source, &[], false);
    let desk = Desk::with(&[
        &wheel("speech-1", "speech.libs", &[&front]),
        &wheel(
            "nvidia_cudnn_cu12-8.9",
            "cudnn",
            &[&defining("libcudnn_ops_infer.so.8", "run")],
        ),
        &wheel(
            "nvidia_cudnn_cu12-9.1",
            "cudnn",
            &[&defining("libcudnn_ops.so.9", "run")],
        ),
    ]);
    assert_eq!(
        desk.findings("speech==1 nvidia-cudnn-cu12==8.9", ""),
        NOTHING
    );
    assert_eq!(
        desk.findings("speech==1 nvidia-cudnn-cu12==9.1", ""),
        ["error library speech nvidia-cudnn-cu12"]
    );
}

#[test]
fn an_extension_for_numpy_1_fails_with_numpy_2() {
    let frame = |version: &str, texts: &str| {
        let source = format!("const char *texts(void) {{ return \"{texts}\"; }}");
        wheel(
            &format!("frame-{version}"),
            "frame",
            &[&compile("_lib.so", &source, &[], false)],
        )
    };
    let header = "_ARRAY_API is not PyCapsule object";
    let desk = Desk::with(&[
        &Package::pure("numpy-1.26"),
        &Package::pure("numpy-2.0"),
        &frame("1", &format!("numpy.core._multiarray_umath {header}")),
        &frame(
            "2",
            &format!("numpy._core._multiarray_umath numpy.core._multiarray_umath {header}"),
        ),
        &frame("3", "numpy.core.multiarray _ARRAY_API"),
    ]);
    assert_eq!(
        desk.findings("frame==1 numpy==2.0", ""),
        ["error numpy frame numpy"]
    );
    assert_eq!(desk.findings("frame==1 numpy==1.26", ""), NOTHING);
    assert_eq!(desk.findings("frame==2 numpy==2.0", ""), NOTHING);
    assert_eq!(
        desk.findings("frame==3 numpy==2.0", ""),
        ["warning numpy frame numpy"]
    );
}

#[test]
fn only_different_code_at_one_path_is_an_overlap() {
    let pure = |name: &str, code: &str| {
        Package::pure(name)
            .member("shared/core.py", code)
            .member("shared/__init__.py", name)
            .member("tests/test_it.py", name)
            .member("README.md", name)
    };
    let desk = Desk::with(&[
        &pure("a-1", "1"),
        &pure("b-1", "1"),
        &pure("c-1", "2"),
        &Package::built("runtime-1", "plain.so"),
        &Package::built("runtime_gpu-1", "cu12-sm75-sm80.so"),
    ]);
    assert_eq!(desk.findings("a==1 b==1", ""), NOTHING);
    assert_eq!(desk.findings("a==1 c==1", ""), ["warning overlap a c"]);
    let findings = desk.findings("runtime==1 runtime-gpu==1", "--platform linux_x86_64");
    assert_eq!(findings[0], "error overlap runtime runtime-gpu");
}
