//! `wheelyard url`, with scripts in the place of the vendors' tools.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

/// Runs `url` on a machine that has only these programs, each given as a shell script.
fn url(app: &TestApp, programs: &[(&str, String)], flags: &str) -> Ran {
    url_with(app, programs, flags, &[])
}

fn url_with(
    app: &TestApp,
    programs: &[(&str, String)],
    flags: &str,
    variables: &[(&str, &str)],
) -> Ran {
    let folder = tempfile::TempDir::new().unwrap();
    for (name, script) in programs {
        let path = write(folder.path().join(name), format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
    }
    app.command(&format!("url {flags}"))
        .env("PATH", folder.path())
        .env("PYTHONPATH", app.path("site"))
        .envs(variables.iter().copied())
        .run()
}

fn nvidia(row: &str, cuda: &str) -> [(&'static str, String); 1] {
    let overview = format!("| NVIDIA-SMI 1.2    Driver Version: 1.2    CUDA Version: {cuda}     |");
    [(
        "nvidia-smi",
        format!("if [ $# = 0 ]; then echo '{overview}'; else echo '{row}'; fi"),
    )]
}

fn serving() -> TestApp {
    let app = TestApp::start();
    for (name, fixture) in [
        ("kern-1+cu118", "cu11-sm75.so"),
        ("kern-1+cu126", "cu12-sm75-sm80.so"),
        ("kern-1+cu129", "cu12-sm80-ptx.so"),
        ("kern-1+rocm6.4", "rocm-plain.so"),
        ("tools-1+cu126", "plain.so"),
        ("tools-1+cu130", "plain.so"),
    ] {
        app.upload("/", &Package::built(name, fixture)).ok();
    }
    app
}

#[test]
fn it_is_the_newest_accelerator_that_the_driver_runs_and_that_has_code() {
    let app = serving();
    let amd = [(
        "rocm_agent_enumerator",
        "echo gfx000; echo gfx942; echo gfx942".to_owned(),
    )];
    for (programs, project, view, reason) in [
        (
            &nvidia("Tesla T4, 7.5, 570.86.15", "12.8")[..],
            "kern",
            "cu126/+sm75",
            "cu129 is passed over",
        ),
        (
            &nvidia("Tesla T4, 7.5, 470.82.01", "11.4"),
            "kern",
            "cu118/+sm75",
            "the driver is too old for CUDA 12",
        ),
        (
            &nvidia("NVIDIA A100, 8.0, 535.1", "12.2"),
            "kern",
            "cu129/+sm80",
            "machine code for sm80",
        ),
        (
            &nvidia("NVIDIA H100, 9.0, 580.65.06", "13.0"),
            "kern",
            "cu129/+sm90",
            "must know CUDA 12.9",
        ),
        (
            &nvidia("A, 8.0, 580.1\nB, 7.5, 580.1", "13.0"),
            "kern",
            "cu126/+sm80,sm75",
            "has B (sm75)",
        ),
        (
            &nvidia("Tesla V100, 7.0, 580.65.06", "13.0"),
            "tools",
            "cu126/+sm70",
            "its toolkit cannot target sm70",
        ),
        (&amd, "kern", "rocm6.4/+gfx942", "an AMD GPU"),
        (&[], "kern", "cpu", "No GPU was found"),
    ] {
        let ran = url(&app, programs, &format!("--project {project}"));
        assert_has(&ran.err, reason);
        assert_eq!(ran.ok(), format!("{}/main/{view}/simple/\n", app.url));
        app.get(&format!("/main/{view}/simple/{project}/")).ok();
    }
    assert_has(
        &url(&app, &nvidia("NVIDIA H100, 9.0, 580.65.06", "13.0"), "").ok(),
        "/main/cu130/+sm90/simple/",
    );
    let too_old = url(
        &app,
        &nvidia("NVIDIA H100, 9.0, 550.1", "12.4"),
        "--project kern",
    );
    too_old
        .fails("its PTX needs a driver that knows CUDA 12.9")
        .fails("main has no build that runs");
    url(&app, &nvidia("Tesla T4, [N/A], 570.1", "12.8"), "").fails("names no GPU");
    url(&app, &[], "--project krn").fails("Did you mean 'kern'?");
}

#[test]
fn a_python_that_has_torch_decides_the_view() {
    let (python, app) = (need!(tool("python")), serving());
    let (flags, gpu) = (
        format!("--python {}", python.display()),
        nvidia("Tesla T4, 7.5, 570.86.15", "12.8"),
    );
    for (version, cuda, hip, view) in [
        ("2.6.0", "'11.8'", "None", "cu118/torch2.6/+sm75"),
        ("2.10.0.dev20260102+cpu", "None", "None", "cpu/torch2.10"),
        (
            "2.8.0+git12ab34c",
            "None",
            "'6.4.43482-0f2d60242'",
            "rocm6.4/torch2.8",
        ),
    ] {
        let source = format!(
            "__version__ = '{version}'\nclass version:\n    cuda = {cuda}\n    hip = {hip}\n"
        );
        write(app.path("site/torch/__init__.py"), source);
        assert_has(
            &url(&app, &gpu, &flags).ok(),
            &format!("/main/{view}/simple/"),
        );
    }
    write(app.path("site/torch/__init__.py"), "raise ImportError");
    url(&app, &gpu, &flags).fails("fails to import its torch");
    url(&app, &gpu, "--python /no/python").fails("There is no program /no/python");
}

#[test]
fn it_goes_by_the_wheel_that_would_be_installed_even_without_a_label() {
    let app = TestApp::start();
    for (name, fixture) in [("kern-1", "cu12-sm80-sm90.so"), ("kern-1+cpu", "plain.so")] {
        app.upload("/", &Package::built(name, fixture)).ok();
    }
    let h100 = nvidia("NVIDIA H100, 9.0, 550.1", "12.4");
    assert_has(
        &url(&app, &h100, "--project kern").ok(),
        "/main/cu12/+sm90/simple/",
    );
    url(
        &app,
        &nvidia("NVIDIA A100, 8.0, 470.1", "11.4"),
        "--project kern",
    )
    .fails("too old for CUDA 12");
    app.upload("/", &Package::built("kern-2", "cu12-sm80-ptx.so"))
        .ok();
    url(&app, &h100, "--project kern").fails("its PTX needs a driver that knows CUDA 12.9");
}

#[test]
fn it_reads_a_new_drivers_heading_and_an_answer_beside_a_warning_but_fails_with_nvidia_smi() {
    let app = serving();
    let script = "if [ $# = 0 ]; then echo '| KMD Version: 610.43  CUDA UMD Version: 13.3 |'; \
                  else echo 'NVIDIA H100, 9.0, 610.43'; fi; echo 'WARNING: infoROM is corrupted'; exit 14";
    let ran = url(&app, &[("nvidia-smi", script.to_owned())], "");
    assert_has(&ran.err, "The driver knows CUDA 13.3.");
    assert_has(&ran.ok(), "/main/cu130/+sm90/simple/");

    let broken = [(
        "nvidia-smi",
        "echo 'Driver/library version mismatch'; exit 18".to_owned(),
    )];
    url(&app, &broken, "").fails("nvidia-smi fails (Driver/library version mismatch)");
    assert_has(
        &url(&app, &broken, "--gpu t4 --project kern").ok(),
        "/main/cu126/+t4/simple/",
    );
}

#[test]
fn a_display_card_and_a_processors_graphics_can_be_left_out() {
    let app = serving();
    let both = nvidia("GT 1030, 6.1, 570.1\nNVIDIA A100, 8.0, 570.1", "12.8");
    url(&app, &both, "--project kern").fails("set CUDA_VISIBLE_DEVICES");
    for variables in [
        &[("CUDA_VISIBLE_DEVICES", "0")][..],
        &[
            ("CUDA_VISIBLE_DEVICES", "1"),
            ("CUDA_DEVICE_ORDER", "PCI_BUS_ID"),
        ],
    ] {
        assert_has(
            &url_with(&app, &both, "--project kern", variables).ok(),
            "/main/cu129/+sm80/simple/",
        );
    }
    assert_has(
        &url_with(&app, &both, "", &[("CUDA_VISIBLE_DEVICES", "")]).ok(),
        "/main/cpu/simple/",
    );

    let amd = [(
        "rocm_agent_enumerator",
        "echo gfx000; echo gfx1036; echo gfx942; echo gfx1100".to_owned(),
    )];
    url(&app, &amd, "--project kern")
        .fails("The processor's own graphics, gfx1036, are left aside");
    let visible = [
        ("ROCR_VISIBLE_DEVICES", "1,2"),
        ("HIP_VISIBLE_DEVICES", "0"),
    ];
    assert_has(
        &url_with(&app, &amd, "--project kern", &visible).ok(),
        "/main/rocm6.4/+gfx942/simple/",
    );
}

#[test]
fn it_fails_if_the_installed_torch_has_no_code_for_the_gpu() {
    let (python, app) = (need!(tool("python")), serving());
    let source = "__version__ = '2.6.0'\nclass version:\n    cuda = '12.4'\n\
                  class _C:\n    _cuda_getArchFlags = lambda: 'sm_75 sm_80 sm_90'\n";
    write(app.path("site/torch/__init__.py"), source);
    let flags = format!("--python {}", python.display());
    url(&app, &nvidia("NVIDIA H100, 9.0, 580.1", "13.0"), &flags).ok();
    url(&app, &nvidia("NVIDIA B200, 10.0, 580.1", "13.0"), &flags).fails(
        "torch 2.6.0 does not run here: it has no code for sm100, only for sm75, sm80, sm90",
    );
}
