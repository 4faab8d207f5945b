use proptest::prelude::*;

use super::*;

fn view(words: &str) -> Variant {
    Variant::from_words(words).unwrap()
}

#[test]
fn reads_the_spellings_that_builders_use() {
    for (label, expected) in [
        ("cu126", "cu126"),
        ("cu92", "cu92"),
        ("cuda11.cudnn86", "cu11"),
        ("torch1.12cu11.6", "cu116/torch1.12"),
        ("cu123torch2.4cxx11abiFALSE", "cu123/torch2.4"),
        ("d20260102cu129torch2.9.0cxx11abiTRUE", "cu129/torch2.9.0"),
        ("cu.12.6.torch.2.9", "cu126/torch2.9"),
        ("cu128torch2.9gita1b2c3d", "cu128/torch2.9"),
        ("cu128torch2.9.0andhigher.post3", "cu128/torch2.9.0+"),
        ("cu12.5d4c92a1", "cu12"),
        ("cu124.20260101", "cu124"),
        ("pt112cu116", "cu116/torch1.12"),
        ("torch250cu124", "cu124/torch2.5.0"),
        ("cu121.torch210", "cu121/torch2.1.0"),
        ("cu130.torch210.sm90", "cu130/torch2.10"),
        ("rocm6.3.1.lw.git0a1b2c3d", "rocm6.3.1"),
        ("rocm571", "rocm5.7.1"),
        ("rocmsdk20260301", "rocm"),
        ("0a1b2c3d4e.nv25.02.1234567", "cuda"),
        ("cpuavx512", "cpu"),
        ("cpu.torch2.3.1", "cpu/torch2.3.1"),
        ("libtpu.cxx11", "tpu"),
        ("rocm10.1", "rocm10.1"),
        ("rocm10.1.0a20260801", "rocm10.1"),
        ("rocm7.10.0a20251120", "rocm7.10"),
        ("devrocm7.12.0.dev0.0a1b2c3d4e", "rocm7.12.0"),
        ("git0a1b2c3d.devrocm7.12.0.dev0", "rocm7.12.0"),
        ("rocm7.0.2.lw.git245bf6ed", "rocm7.0.2"),
        ("rocm7.9.0rc20251007", "rocm7.9.0"),
        ("rocm561", "rocm5.6.1"),
        ("rocm700", "rocm7.0.0"),
        ("rocm722", "rocm7.2.2"),
        ("rocm37", "rocm3.7"),
        ("rocm64.2", "rocm6.4"),
        ("rocm5.6.1avx", "rocm5.6.1"),
        ("cu117.with.pypi.cudnn", "cu117"),
        ("cpu.cxx11.abi", "cpu"),
        ("cuda13.0.sm86.ampere", "cu130"),
        ("cu121basic", "cu121"),
        ("g739e5945d.cu130", "cu130"),
        ("neuron215", "neuron"),
        ("gaudi123", "hpu"),
        ("openvino", "openvino"),
        ("hip.radeon", "rocm"),
        ("gfx942", "rocm"),
        ("rocm6.4.gfx942", "rocm6.4"),
        ("sycl", "xpu"),
        ("precompiled", ""),
        ("hippo", ""),
        ("cannot", ""),
        ("src.cuts", ""),
        ("custom.7", ""),
        ("cudnn9", ""),
        ("opt2", ""),
        ("g0c1d2e3f4.d20260101", ""),
    ] {
        assert_eq!(Variant::from_label(label).to_string(), expected, "{label}");
    }
}

#[test]
fn versions_match_by_whole_numbers() {
    for (label, words, expected) in [
        ("torch2.1.2", "torch2.1", true),
        ("torch2.11", "torch2.1", false),
        ("cu12", "cu128", true),
        ("cu128", "cu12", true),
        ("cu1281", "cu128", true),
        ("cu121", "cu128", false),
        ("rocm6.2.4", "rocm6.2.4", true),
        ("rocm6.2", "rocm6.2.4", true),
        ("rocm6.2.1", "rocm6.2.4", false),
        ("rocm10.1", "rocm1.0", false),
        ("rocm6.2.4", "rocm62", true),
        ("rocm6.3", "rocm62", false),
        ("cpu", "cu128", false),
        ("", "cu128/torch2.8", true),
        ("torch2.9.0andhigher", "torch2.10", true),
        ("torch2.9.0andhigher", "torch2.8", false),
    ] {
        assert_eq!(
            Variant::from_label(label).is_in(&view(words)),
            expected,
            "{label} in {words}"
        );
    }
}

#[test]
fn view_words_match_whole() {
    for word in [
        "cu2qu",
        "torch2trt",
        "cu1",
        "cu12345",
        "torch2",
        "rocm",
        "rocm6.4.1.1",
        "CU118",
        "rocm+6",
    ] {
        assert_eq!(Target::from_word(word), None, "{word}");
    }
    assert_eq!(Variant::from_words("torch2.8/cu128"), None);
    assert_eq!(Variant::from_words("cu118/cu128"), None);
}

#[test]
fn every_cuda_word_is_written_back_as_it_came() {
    for word in (10..10_000).map(|number| format!("cu{number}")) {
        assert_eq!(view(&word).to_string(), word);
    }
    assert_eq!(
        ["cu08", "cu040", "cu0404"].map(Target::from_word),
        [None, None, None]
    );
}

#[test]
fn a_name_gives_a_family() {
    let family =
        |name: &str| Variant::from_project(&name.parse().unwrap()).map(|(a, b)| format!("{a} {b}"));
    assert_eq!(family("reef_cuda116").as_deref(), Some("reef cu116"));
    assert_eq!(family("reef-cuda11x").as_deref(), Some("reef cu11"));
    assert_eq!(
        family("reef-cu102-arch53").as_deref(),
        Some("reef-arch53 cu102")
    );
    assert_eq!(family("reef_rocm_5_0").as_deref(), Some("reef rocm5.0"));
    assert_eq!(family("reef-openvino"), None);
    assert_eq!(family("reef-cuda-runtime"), None);
    assert_eq!(family("cu2qu"), None);
}

#[test]
fn hashes_and_dates_tell_builds_apart() {
    assert_eq!(build_marks("g0c1d2e3f4.cu130"), "g0c1d2e3f4");
    assert_eq!(
        build_marks("d20260102cu129torch2.9.0cxx11abitrue"),
        "d20260102"
    );
    assert_eq!(build_marks("cu128torch2.9gita1b2c3d"), "gita1b2c3d");
    assert_eq!(build_marks("cu130.torch210.gb300"), "");
}

#[test]
fn only_a_leading_hash_orders_builds_by_chance() {
    for label in [
        "g0c1d2e3f4.cu128",
        "cu128.gita1b2c3d",
        "0c1d2e3f4.d20260102",
    ] {
        assert!(starts_with_commit(label), "{label}");
    }
    for label in [
        "cu128",
        "d20260102.g0c1d2e3f4",
        "20260102.cu128",
        "rocm7.10.0a20251120",
    ] {
        assert!(!starts_with_commit(label), "{label}");
    }
}

#[test]
fn a_label_may_name_the_cxx_abi() {
    for (labels, expected) in [
        (
            "cu12torch2.5cxx11abitrue cpu.cxx11.abi cu132cxx11abi1 cxx11.abi.true",
            Some(true),
        ),
        (
            "cu12torch2.5cxx11abifalse cu132cxx11abi0 cu118.cxx11.abi.0 pre.cxx11.abi",
            Some(false),
        ),
        ("cu124 libtpu.cxx11", None),
    ] {
        labels
            .split(' ')
            .for_each(|label| assert_eq!(cxx11_abi(label), expected, "{label}"));
    }
}

proptest! {
    #![proptest_config(testing::seeded())]

    #[test]
    fn a_hash_or_date_changes_no_variant(
        label in "(cu(118|12|12\\.8)|rocm6\\.4|cpu)?(\\.torch2\\.[0-9])?",
        mark in "g?[0-9a-f]{7,12}|d?2026[01][0-9][0-3][0-9]",
    ) {
        let plain = Variant::from_label(&label);
        prop_assert_eq!(&Variant::from_label(&format!("{label}.{mark}")), &plain);
        prop_assert_eq!(&Variant::from_label(&format!("{mark}.{label}")), &plain);
    }

    #[test]
    fn every_label_is_in_its_own_view(label in "((cu|cuda|pt|torch|rocm|cpu|nv|é|\\.)[0-9.]{0,5}){0,5}") {
        let variant = Variant::from_label(&label);
        prop_assert!(variant.is_in(&variant.view()));
        prop_assert_eq!(Variant::from_words(&variant.view().to_string()), Some(variant.view()));
    }
}

/// The database stores each entry's variant, and derives it again only when the parser's version goes up.
#[test]
fn the_parsers_version_goes_up_when_a_label_reads_differently() {
    let keywords = [
        "cu", "cuda", "nv", "rocm", "rocmsdk", "devrocm", "cpu", "xpu", "tpu", "torch", "pt",
        "musa", "dtk",
    ];
    let numbers = [
        "", "6", "12", "92", "118", "561", "1210", "6.4", "10.1", "11.8", "2.9.0", ".12.6", "24.08",
    ];
    let mentions = || {
        keywords
            .iter()
            .flat_map(|word| numbers.iter().map(move |number| format!("{word}{number}")))
    };
    let labels = mentions()
        .flat_map(|first| mentions().map(move |second| format!("{first}.{second}.g0c1d2e3f4")));
    let readings: String = labels
        .map(|label| format!("{}\n", Variant::from_label(&label)))
        .collect();
    let digest = hex::encode(&<sha2::Sha256 as sha2::Digest>::digest(readings)[..8]);
    assert_eq!(
        (crate::packaging::FILENAME_PARSER_VERSION, digest.as_str()),
        (3, "617e4e8d7750eb4d")
    );
}
