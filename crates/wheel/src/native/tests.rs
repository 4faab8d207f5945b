//! The rules as tables, and the reader against damaged copies of real libraries.

use std::cell::Cell;
use std::io::Read;

use proptest::prelude::*;

use super::library::{Defect, Flaw, Format, Opaque};
use super::*;
use crate::packaging::filename::Filename;

fn read(bytes: &[u8]) -> Result<Option<Library>, Flaw> {
    read_library(
        &|| Ok(Box::new(bytes) as Box<dyn Read>),
        bytes.len() as u64,
        &Cell::new(64 << 20),
        &mut Default::default(),
    )
}

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!(
        "{}/../../tests/fixtures/native/{name}",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap()
}

/// A library from `PATH WORD...`, where a word is `sm80`, `ptx:sm80`, `gfx942`, `glibc:2.34`, `module` or a needed name.
fn library(description: &str) -> Library {
    let mut words = description.split(' ');
    let path = words.next().unwrap().to_owned();
    let mut library = Library {
        path,
        machines: vec!["x86_64".to_owned()],
        ..Library::default()
    };
    let arch = |word: &str| Arch::try_from(word.to_owned()).unwrap();
    for word in words {
        match word.split_once(':') {
            Some(("ptx", word)) => _ = library.kernels.ptx.insert(arch(word)),
            Some(("isa", word)) => library.kernels.ptx_isa = word.parse().ok(),
            Some(("glibc", word)) => library.glibc = word.parse().ok(),
            Some(("stray", word)) => {
                library.kernels.ptx.insert(arch(word));
                library.stray_ptx = Some(arch(word));
            }
            _ if word == "opaque" => _ = library.kernels.opaque.insert(Opaque::Nvidia),
            _ if word == "elsewhere" => _ = library.kernels.opaque.insert(Opaque::AmdElsewhere),
            _ if word == "execstack" => library.defects.push(Defect::ExecutableStack),
            _ if word == "misaligned" => library.defects.push(Defect::Misaligned),
            _ if word == "aarch64" => library.machines = vec![word.to_owned()],
            _ if word.starts_with("sm") => _ = library.kernels.cubins.insert(arch(word)),
            _ if word.starts_with("gfx") => _ = library.kernels.gfx.insert(word.to_owned()),
            _ if word == "module" => library.is_module = true,
            _ => library.needs.push(word.to_owned()),
        }
    }
    library
}

fn summary(filename: &Filename, libraries: &str) -> Summary {
    let libraries = libraries
        .split("; ")
        .filter(|text| !text.is_empty())
        .map(library)
        .collect();
    Summary::new(
        &Contents {
            libraries,
            ..Contents::default()
        },
        filename,
    )
}

#[test]
fn verdicts_follow_the_vendors_rules() {
    let filename = "kern-1.0-py3-none-linux_x86_64.whl".parse().unwrap();
    for (libraries, verdicts) in [
        (
            "a.so sm80",
            "a100:yes a10:yes rtx4090:yes t4:no h100:no orin:no mi300x:no",
        ),
        ("a.so sm86", "a100:no l4:yes"),
        ("a.so sm87", "orin:yes l4:no"),
        (
            "a.so sm80 ptx:sm80 isa:8.8",
            "a10:yes h100:jit sm130:jit orin:jit t4:no",
        ),
        ("a.so sm80 ptx:sm90 isa:9.2", "orin:yes"),
        ("a.so sm90a ptx:sm90a", "h100:yes SM_90a:yes b200:no"),
        ("a.so sm100a sm120a", "b200:yes b300:no rtx5090:yes gb10:no"),
        ("a.so sm100f", "b300:yes thor:no sm101:no rtx5090:no"),
        ("a.so ptx:sm120f", "gb10:jit sm130:no"),
        ("a.so sm101", "thor:yes b300:no"),
        ("a.so sm130", "sm131:yes"),
        (
            "a.so gfx90a gfx942",
            "MI250X:yes mi300x:yes mi355x:no h100:no",
        ),
        ("a.so gfx9-generic", "gfx906:yes mi100:no mi210:no"),
        ("a.so sm80 sm90; b.so sm90a", "h100:yes a100:yes t4:no"),
        ("a.so sm80; b.so sm90a", "h100:partly b200:no"),
        (
            "a.so sm75 sm80 sm90; b.so sm80 ptx:sm80",
            "t4:partly h100:jit b200:no",
        ),
        ("a.so sm75 sm80; b.so sm80 sm90", "t4:partly h100:partly"),
        (
            "a.so sm75 sm90; libsparse-294d6944.so.0 sm80 ptx:sm80",
            "t4:yes b200:no",
        ),
        ("a.so sm52 sm80 stray:sm52", "a100:yes h100:no"),
        (
            "cuda118.so sm70 sm80; cuda130.so sm80 sm100",
            "v100:yes b200:yes h100:no",
        ),
        (
            "sm90/ops.so sm80 sm90; sm100/ops.so sm100",
            "a100:yes b200:yes",
        ),
        ("a.so; kern/tests/case.so sm75", "h100:unknown"),
        ("a.so sm80 opaque", "a100:yes h100:unknown mi300x:no"),
        ("a.so elsewhere", "mi300x:unknown h100:no"),
        ("a.so gfx14-generic", "mi300x:unknown"),
        ("a.so gfx12-5-generic", "gfx1250:yes r9700:no"),
        (
            "a.so sm86 sm100f",
            "a6000:yes rtx4070ti:yes rtx5070ti:no sm107:yes",
        ),
        ("a.so gfx1101", "rx7800xt:yes rx7900:no"),
        ("a.so sm80 ptx:sm80; b.so sm90", "h100:jit a100:yes"),
        ("a.so sm90; kern.libs/libnvjpeg.so sm75", "h100:yes t4:no"),
        ("a.so; kern.libs/libkern.so sm75", "t4:yes"),
        ("cuda.so sm90; rocm.so gfx942", "h100:yes mi300x:yes"),
        ("a.so libcudart.so.12", "h100:unknown"),
    ] {
        for (gpu, verdict) in verdicts
            .split(' ')
            .map(|pair| pair.split_once(':').unwrap())
        {
            let found = summary(&filename, libraries).verdict(gpu.parse().unwrap());
            assert_eq!(found.to_string(), verdict, "{libraries} on {gpu}");
        }
    }
}

#[test]
fn what_no_kernel_shows_comes_from_the_name_and_the_table() {
    for (name, libraries, gpu, verdict) in [
        ("kern-1+cu132", "a.so sm80", "orin", Verdict::Yes),
        ("kern-1+cu130", "a.so sm80", "orin", Verdict::No),
        ("torchao-1", "a.so sm90a", "a100", Verdict::Partly),
        ("kern-1", "a.so sm90a", "a100", Verdict::No),
        ("flashinfer_python-1", "", "v100", Verdict::No),
        ("flashinfer_python-1", "", "t4", Verdict::Unknown),
    ] {
        let filename = format!("{name}-py3-none-linux_x86_64.whl").parse().unwrap();
        let found = summary(&filename, libraries).verdict(gpu.parse().unwrap());
        assert_eq!(found, verdict, "{name} on {gpu}");
    }
}

#[test]
fn concatenated_entries_are_read_and_an_unknown_kind_is_noted() {
    let mut bytes = fixture("cu13-concat.fatbin");
    let library = read(&bytes).unwrap().unwrap();
    assert_eq!(library.format, Format::Fatbin);
    assert_eq!(
        library.kernels.to_string(),
        "sm80, sm90a, sm100, sm120f, sm90 (PTX)"
    );

    // The kind of its first entry, which is the PTX.
    bytes[16] = 0x80;
    let kernels = read(&bytes).unwrap().unwrap().kernels;
    assert_eq!(
        kernels.to_string(),
        "sm80, sm90a, sm100, sm120f, unknown targets"
    );
}

#[test]
fn only_an_object_for_the_default_target_alone_has_stray_ptx() {
    // A container of entries, each a kind and a target, with nothing in them.
    let container = |entries: &[(u8, u8)]| {
        let mut bytes = vec![0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0];
        bytes.extend((entries.len() as u64 * 64).to_le_bytes());
        for (kind, target) in entries {
            let mut header = [0; 64];
            (header[0], header[4], header[28]) = (*kind, 64, *target);
            bytes.extend(header);
        }
        bytes
    };
    let stray_ptx = |containers: &[Vec<u8>]| {
        read(&containers.concat())
            .unwrap()
            .unwrap()
            .stray_ptx
            .map(|ptx| ptx.number)
    };
    let default = container(&[(1, 52), (2, 52)]);
    assert_eq!(
        stray_ptx(&[default.clone(), container(&[(2, 80), (2, 90)])]),
        Some(52)
    );
    assert_eq!(
        stray_ptx(&[default.clone(), container(&[(2, 80), (1, 52)])]),
        None
    );
    assert_eq!(stray_ptx(&[default]), None);
}

#[test]
fn what_the_loader_refuses_is_found_in_the_segments() {
    let sound = fixture("plain.so");
    assert_eq!(read(&sound).unwrap().unwrap().defects, []);
    // Each a segment's type, the place of a byte in its header, and a bit to flip there.
    for (kind, at, bit, defect) in [
        (0x6474_e551_u32, 4, 1, Defect::ExecutableStack),
        (1, 16, 8, Defect::Misaligned),
    ] {
        let mut bytes = sound.clone();
        let mut headers = (64..).step_by(56);
        let header = headers
            .find(|at| bytes[*at..].starts_with(&kind.to_le_bytes()))
            .unwrap();
        bytes[header + at] ^= bit;
        assert_eq!(read(&bytes).unwrap().unwrap().defects, [defect]);
    }
}

#[test]
fn only_what_must_fail_is_a_mismatch() {
    for (name, libraries, kinds) in [
        (
            "k-1+cu118-py3-none-linux_x86_64",
            "a.so libcudart.so.12",
            "accelerator",
        ),
        (
            "k-1+cu121-py3-none-linux_x86_64",
            "a.so libcudart-d0da41ae.so.11.8.89",
            "accelerator",
        ),
        (
            "k-1+cu118-py3-none-linux_x86_64",
            "a.so libcudart.41118559.so.12",
            "accelerator",
        ),
        (
            "k-1+cu118-py3-none-linux_x86_64",
            "a.dll cudart64_110.dll",
            "",
        ),
        (
            "k-1+cu118-py3-none-linux_x86_64",
            "a.dll CUDART64_12.DLL",
            "accelerator",
        ),
        ("k-1+cu126-py3-none-linux_x86_64", "a.so libcufft.so.11", ""),
        (
            "k-1+cu118-py3-none-linux_x86_64",
            "a.so libcudart.so.11.0; b.so libcudart.so.12; c.so gfx942",
            "",
        ),
        (
            "k-1+cu118-py3-none-linux_x86_64",
            "static.so sm75; b.so libcudart.so.12",
            "",
        ),
        (
            "k-1+cu118-py3-none-linux_x86_64",
            "a.so libcudart.so.12; k.libs/libnvjpeg.so sm75",
            "accelerator",
        ),
        ("k-1+cu118-py3-none-linux_x86_64", "static.so sm120", ""),
        (
            "k-1+cu118-py3-none-linux_x86_64",
            "a.so libamdhip64.so.6",
            "accelerator",
        ),
        (
            "k-1+rocm6.4-py3-none-linux_x86_64",
            "a.so sm90",
            "accelerator",
        ),
        (
            "k-1+cpu-py3-none-linux_x86_64",
            "a.so libcudart.so.12",
            "accelerator",
        ),
        (
            "k-1+cpu-py3-none-linux_x86_64",
            "cpu.so; cuda.so sm90; rocm.so gfx942",
            "",
        ),
        ("k-1+cu128-py3-none-linux_x86_64", "a.so libc.so.6", ""),
        (
            "k_cuda11x-1-py3-none-linux_x86_64",
            "a.so libcudart.so.12",
            "accelerator",
        ),
        ("k_gpu-1-py3-none-linux_x86_64", "a.so libcudart.so.12", ""),
        ("k-1-py3-none-manylinux2014_aarch64", "a.so", "machine"),
        ("k-1-py3-none-macosx_11_0_universal2", "a.so", "platform"),
        ("k-1-py3-none-any", "a.so", ""),
        ("k-1-py3-none-any", "a.so module", "platform"),
        ("k-1-py3-none-any", "a.so sm80", "platform"),
        ("k-1-py3-none-any", "a.so module; b.so module aarch64", ""),
        (
            "k-1-py3-none-linux_x86_64",
            "a.so module b.so; b.so execstack",
            "glibc",
        ),
        (
            "k-1-py3-none-linux_x86_64",
            "a.so module; unused.so execstack",
            "",
        ),
        (
            "k-1-py3-none-linux_x86_64",
            "a.so module misaligned; b.so",
            "machine",
        ),
        (
            "k-1-py3-none-linux_x86_64",
            "a.so module misaligned; b.so module",
            "",
        ),
        (
            "k-1-py3-none-manylinux2014_x86_64",
            "a.so libc.musl-x86_64.so.1",
            "machine",
        ),
        (
            "k-1-py3-none-musllinux_1_2_x86_64",
            "a.so libc.so.6 glibc:2.17",
            "platform",
        ),
        (
            "k-1-py3-none-manylinux2014_aarch64",
            "a.so aarch64 glibc:2.18",
            "",
        ),
        (
            "k-1-py3-none-manylinux2014_x86_64",
            "a.so glibc:2.18",
            "glibc",
        ),
        (
            "k-1-cp310-cp310-linux_x86_64",
            "a.cpython-311-x86_64-linux-gnu.so",
            "python",
        ),
        (
            "k-1-cp310-cp310-linux_x86_64",
            "a.cpython-311-x86_64-linux-gnu.so; a.cpython-310-x86_64-linux-gnu.so",
            "",
        ),
        (
            "k-1-cp310-cp310-linux_x86_64",
            "a.cpython-311-x86_64-linux-gnu.so; a.so; b.abi3.so; libc.so.1.2",
            "",
        ),
        (
            "k-1-cp310-cp310-win_amd64",
            "a.cp311-win_amd64.pyd",
            "python",
        ),
        (
            "k-1-cp37-cp37m-linux_x86_64",
            "a.cpython-37m-x86_64-linux-gnu.so",
            "",
        ),
        (
            "k-1-cp313-cp313t-linux_x86_64",
            "a.cpython-313-x86_64-linux-gnu.so",
            "python",
        ),
        (
            "k-1-cp313-cp313t-linux_x86_64",
            "a.cpython-313t-x86_64-linux-gnu.so",
            "",
        ),
        (
            "k-1-pp310-pypy310_pp73-linux_x86_64",
            "a.pypy310-pp73-x86_64-linux-gnu.so",
            "",
        ),
        (
            "k-1-cp38-abi3-linux_x86_64",
            "a.cpython-38-x86_64-linux-gnu.so",
            "python",
        ),
        (
            "k-1-cp38-abi3-linux_x86_64",
            "a.abi3.so; stray.cpython-38-x86_64-linux-gnu.so",
            "",
        ),
        (
            "k-1-cp38-abi3-linux_x86_64",
            "a.abi3.so; b.cpython-312-x86_64-linux-gnu.so",
            "python",
        ),
        (
            "k-1-py3-none-linux_x86_64",
            "a.cpython-38-x86_64-linux-gnu.so",
            "",
        ),
        (
            "k-1-py3-none-manylinux1_x86_64",
            "a.so module glibc:2.17",
            "",
        ),
        (
            "k-1-py3-none-manylinux_2_31_x86_64",
            "a.so module glibc:2.34; b.so",
            "glibc",
        ),
        (
            "k-1-py3-none-manylinux_2_24_x86_64.manylinux_2_28_x86_64",
            "a.so glibc:2.27",
            "glibc",
        ),
        (
            "k-1-py3-none-manylinux_2_24_x86_64",
            "rare.so glibc:2.32; usual.so glibc:2.14",
            "",
        ),
        (
            "k-1-py3-none-manylinux_2_24_x86_64",
            "a.abi3.so b.so; x/b.so a.abi3.so c.so; c.so glibc:2.32",
            "glibc",
        ),
        ("k-1-py3-none-linux_x86_64", "a.so module glibc:2.39", ""),
    ] {
        let filename: Filename = format!("{name}.whl").parse().unwrap();
        let found = summary(&filename, libraries).mismatches(&filename, &filename.variant());
        let found: Vec<String> = found
            .iter()
            .map(|mismatch| mismatch.kind.to_string())
            .collect();
        assert_eq!(found.join(" "), kinds, "{name} with {libraries}");
    }
}

#[test]
fn the_abi_is_read_from_types_and_not_from_names() {
    for (symbol, abi) in [
        ("_ZN3c106detail14torchCheckFailEPKcS2_jRKSs", Some(false)),
        (
            "_ZN3c106detail14torchCheckFailEPKcS2_jRKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE",
            Some(true),
        ),
        ("_ZNK3c106Device3strB5cxx11Ev", Some(true)),
        ("_ZN2at7SsimMapERKNS_6TensorE", None),
        ("_ZN2at3fooERKNS_6TensorES2_9SsimLevel", None),
        ("_ZN5other3fooERKSs", None),
    ] {
        assert_eq!(torch::abi_of(symbol.as_bytes()), abi, "{symbol}");
    }
}

#[test]
fn every_name_in_the_table_is_a_gpu() {
    for (target, facts) in &TABLE.targets {
        let processor = target.parse::<Gpu>().unwrap().processor;
        assert!(
            facts
                .products
                .iter()
                .all(|product| product.parse::<Gpu>().unwrap().processor == processor),
            "{target}"
        );
    }
    assert_eq!(Gpu::common().count(), TABLE.common.len());
    let can_target = |gpu: &str, toolkit: &[u32]| gpu.parse::<Gpu>().unwrap().is_target_of(toolkit);
    assert!(
        can_target("b200", &[12, 8]) && can_target("b200", &[12]) && !can_target("b200", &[12, 6])
    );
    assert!(
        can_target("v100", &[12, 9]) && !can_target("v100", &[13]) && can_target("sm130", &[13, 0])
    );
    assert!(can_target("sm107", &[13, 4]) && !can_target("sm107", &[13, 0]));
    assert!(!can_target("sm130", &[11, 8]) && !can_target("gfx1250", &[6, 4]));
    for (typed, product) in [
        ("NVIDIA GeForce RTX 4070 Ti", "rtx4070ti"),
        ("Radeon AI PRO R9700", "r9700"),
    ] {
        assert_eq!(typed.parse::<Gpu>().unwrap().to_string(), product);
    }
}

/// As in a library that patchelf has rewritten, with far more before it than the reader keeps.
#[test]
fn a_section_table_far_from_its_sections_costs_one_more_pass() {
    let mut bytes = fixture("cu12-sm80-ptx.so");
    let expected = read(&bytes).unwrap();
    let table = u64::from_le_bytes(bytes[0x28..0x30].try_into().unwrap()) as usize;
    let (sections, moved_to) = (bytes[table..].to_vec(), 20 << 20);
    bytes.resize(moved_to, 0);
    bytes.extend(sections);
    bytes[0x28..0x30].copy_from_slice(&(moved_to as u64).to_le_bytes());
    let passes = Cell::new(0);
    let open = || {
        passes.set(passes.get() + 1);
        Ok(Box::new(&bytes[..]) as Box<dyn Read>)
    };
    assert_eq!(
        read_library(
            &open,
            bytes.len() as u64,
            &Cell::new(u64::MAX),
            &mut Default::default()
        )
        .unwrap(),
        expected
    );
    assert_eq!(passes.get(), 2);
    assert!(
        read_library(
            &open,
            bytes.len() as u64,
            &Cell::new(1 << 20),
            &mut Default::default()
        )
        .is_err()
    );
}

#[test]
fn what_is_no_binary_is_unpacked_no_further_than_its_first_bytes() {
    let allowance = Cell::new(1000);
    let open = || Ok(Box::new(std::io::repeat(b'x')) as Box<dyn Read>);
    assert!(
        read_library(&open, 1 << 40, &allowance, &mut Default::default())
            .unwrap()
            .is_none()
    );
    assert_eq!(allowance.get(), 1000 - 16);
}

const DAMAGED: [&str; 6] = [
    "cu12-sm80-ptx.so",
    "rocm-plain.so",
    "rocm-compressed.so",
    "new-libstdcxx.so",
    "windows.dll",
    "macos-arm64.so",
];

proptest! {
    #![proptest_config(testing::seeded())]

    #[test]
    fn a_library_that_is_cut_short_never_reads_as_another(name in prop::sample::select(&DAMAGED[..]), cut: prop::sample::Index) {
        let bytes = fixture(name);
        if let Ok(Some(library)) = read(&bytes[..cut.index(bytes.len())]) {
            prop_assert_eq!(Some(library), read(&bytes).unwrap());
        }
    }

    #[test]
    fn a_lying_library_is_read_or_refused_within_bounds(
        name in prop::sample::select(&DAMAGED[..]),
        lies in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![Just(0), Just(u64::MAX), 0..5000u64, any::<u64>()]), 1..30),
    ) {
        let mut bytes = fixture(name);
        // Most of a small library is padding, in which a lie would change nothing.
        let words: Vec<usize> = (0..bytes.len() - 8).step_by(4).filter(|at| bytes[*at..*at + 4] != [0; 4]).collect();
        for (place, value) in lies {
            bytes[*place.get(&words)..][..8].copy_from_slice(&value.to_le_bytes());
        }
        let allowance = Cell::new(u64::MAX);
        let outcome = read_library(&|| Ok(Box::new(&bytes[..]) as Box<dyn Read>), bytes.len() as u64, &allowance, &mut Default::default());
        prop_assert!(u64::MAX - allowance.get() < 1 << 20);
        prop_assert!(outcome.ok().flatten().is_none_or(|library| library.needs.len() <= 1000));
    }

    #[test]
    fn a_gpu_reads_back_as_it_is_written(text in "(?i)(sm|gfx|rtx|h|mi)[ _-]?[0-9a-f+]{0,5}") {
        if let Ok(gpu) = text.parse::<Gpu>() {
            prop_assert_eq!(gpu.to_string().parse::<Gpu>().unwrap(), gpu);
        }
    }
}

#[test]
fn torchs_symbols_are_those_of_its_namespaces() {
    let of_torch = "_ZN3c104warnEv _ZNK2at6Tensor4sizeEv _ZNKR2at6Tensor1aEv _ZNO5torch1aEv _ZTVN6caffe21AE _ZTIN3c105ErrorE \
                    _ZThn8_N5torch1A1bEv _ZGVZN2at1aEvE1b aoti_torch_empty torch_call_dispatcher";
    of_torch
        .split_whitespace()
        .for_each(|name| assert!(torch::is_torch_symbol(name.as_bytes()), "{name}"));
    for name in [
        "_ZN7c10_npu1aEv",
        "_ZN3foo1aEN2at6TensorE",
        "_Z1aN3c101AE",
        "_ZNSt6vectorIN2at6TensorEE1aEv",
        "torchy",
        "_Z",
    ] {
        assert!(!torch::is_torch_symbol(name.as_bytes()), "{name}");
    }
}

#[test]
fn a_name_that_doubles_with_each_back_reference_is_not_written_out() {
    let pairs: String = ('1'..='9')
        .chain('A'..='Z')
        .map(|last| format!("S0_IS{last}_S{last}_E"))
        .collect();
    let name = format!("_ZN2at1fIiE1gEN2at1PIiiEE{pairs}");
    let short = format!("_ZN2at1fIiE1gEN2at1PIiiEE{}", &pairs[..22]);
    assert!(Demangler::default().sorted(&[&short])[0].starts_with("at::f<int>::g("));
    assert_eq!(Demangler::default().sorted(&[&name]), [name]);
}
