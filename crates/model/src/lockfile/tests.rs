use std::path::Path;

use proptest::prelude::*;

use super::*;
use crate::release::choice::Machine;

fn lock_of(name: &str, text: &str) -> Result<Lock, String> {
    let included = |path: &Path| match path.to_str() {
        Some("base/more.txt") => Ok("six==1.17\n-r ../pins.txt\n-c limits.txt".to_owned()),
        Some("base/limits.txt") => Ok("attrs==25.1\nunused==1".to_owned()),
        _ => Err("cannot be read".to_owned()),
    };
    parse(Path::new(name), text, &included)
}

/// Each package, with whether Python 3.12 on Linux needs it, and then those that are passed over.
fn summary(name: &str, text: &str) -> Vec<String> {
    let lock = lock_of(name, text).unwrap();
    let machine = Machine {
        python: "cp312".parse().ok(),
        platform: "manylinux_2_28_x86_64".parse().ok(),
    };
    let packages = lock
        .packages
        .iter()
        .zip(lock.needs(&machine))
        .map(|(package, need)| format!("{package} {need:?}"));
    packages
        .chain(
            lock.passed_over
                .iter()
                .map(|(name, kind)| format!("{name}: {kind}")),
        )
        .collect()
}

#[test]
fn requirements_are_read_as_pip_reads_them() {
    let hash = "Ab".repeat(32);
    let text = format!(
        "# A comment \\\n--index-url https://u:p@example.org/whl/cu128\n--no-binary :all:\n\n\
         Torch[opt,all] == 2.7.0+cu128 ; sys_platform == 'linux' \\\n    --hash=sha256:{hash} \\\n  --hash sha512:0f\n  # via x\n\
         colorama==0.4.6;os_name=='nt'  # Windows\n-rbase/more.txt\nattrs>=20\nzope.interface (===7.1)\n\
         tomli==2.2 ; python_full_version < '3.12.4'\n-e .\n-e git+https://t@example.org/a.git#egg=alpha\n\
         beta[x] @ https://u:p@example.org/b.whl#sha256=0\ngit+ssh://git@example.org/c.git\n./vendor/d\ne-1.0.tar.gz"
    );
    let expected = [
        "torch==2.7.0+cu128 Yes",
        "colorama==0.4.6 No",
        "six==1.17 Yes",
        "attrs==25.1 Yes",
        "zope-interface==7.1 Yes",
        "tomli==2.2 Maybe",
        ".: path",
        "alpha: git",
        "beta: url",
        "pins.txt, line 17: git",
        "./vendor/d: path",
        "e-1.0.tar.gz: path",
    ];
    assert_eq!(summary("pins.txt", &text), expected);
    let torch = lock_of("pins.txt", &text).unwrap().packages.remove(0);
    assert_eq!(
        torch.hashes,
        [
            format!("sha256={}", hash.to_lowercase()),
            "sha512=0f".to_owned()
        ]
    );
    assert_eq!(torch.index_view.to_string(), "cu128");
}

#[test]
fn a_mistake_names_its_place_and_its_cure() {
    for (name, text, part) in [
        (
            "r.txt",
            "six==1\nnumpy>=2\ntorch==2.*",
            "not pin numpy, torch with ==. Run 'uv pip compile r.txt",
        ),
        ("r.txt", "\nsix=1", "r.txt, line 2: It is no requirement"),
        (
            "r.txt",
            "six==1 --hash=sha256:12",
            "line 1: A hash is damaged",
        ),
        (
            "r.txt",
            "six==1\n  --hash=sha256:12",
            "line 2: A hash belongs to no requirement",
        ),
        ("r.txt", "-r gone.txt", "line 1: 'gone.txt' cannot be read"),
        (
            "r.txt",
            "-r https://u:secret@example.org/r.txt",
            "It includes a URL",
        ),
        (
            "uv.lock",
            "version = 1\n<<<<<<< secret",
            "uv.lock cannot be read at line 2",
        ),
        (
            "uv.lock",
            "version = 1\n[[package]]\nname = 'a'\nsource = 'https://u:secret@a'",
            "at line 4",
        ),
        (
            "merged.lock",
            "version = 1\n[[package]]\n<<<<<<< HEAD",
            "merged.lock cannot be read at line 3",
        ),
        ("uv.lock", "version = 2", "only 1 is known"),
        ("pylock.toml", "lock-version = '2.0'", "only 1 is known"),
        ("pyproject.toml", "[project]\nname = 'a'", "Run 'uv lock'"),
        (
            "pdm.lock",
            "[metadata]\nlock_version = '4'",
            "no format that is known",
        ),
    ] {
        let message = lock_of(name, text).err().unwrap();
        assert!(
            message.contains(part) && !message.contains("secret"),
            "{message}"
        );
    }
}

#[test]
fn a_marker_in_a_uv_lock_holds_for_all_that_hangs_on_it() {
    let package = |name: &str, version: &str, rest: &str| {
        format!(
            "[[package]]\nname = '{name}'\nversion = '{version}'\nsource = {{ registry = 'https://i' }}\n{rest}\n"
        )
    };
    let text = [
        "version = 1\n[[package]]\nname = 'app'\nsource = { editable = '.' }\n\
         dependencies = [{ name = 'win', marker = \"sys_platform == 'win32'\" }, { name = 'fork', version = '2' }]\n\
         [package.optional-dependencies]\ngpu = [{ name = 'fork', version = '1' }, { name = 'vcs' }]\n\
         [[package]]\nname = 'vcs'\nsource = { git = 'https://g' }\ndependencies = [{ name = 'leaf' }]\n"
            .to_owned(),
        package("win", "1", "dependencies = [{ name = 'below' }]"),
        package("below", "1", "dependencies = [{ name = 'win' }]"),
        package("fork", "1", ""),
        package("fork", "2", ""),
        package("leaf", "1", ""),
        package("stray", "1", ""),
    ];
    let expected = [
        "win==1 No",
        "below==1 No",
        "fork==1 Maybe",
        "fork==2 Yes",
        "leaf==1 Maybe",
        "stray==1 Maybe",
    ];
    assert_eq!(
        summary("app.py.lock", &text.concat()),
        [&expected[..], &["app: path", "vcs: git"]].concat()
    );
}

#[test]
fn poetry_has_markers_by_group_and_once_had_its_files_apart() {
    let text = "[[package]]\nname = 'a'\nversion = '1'\ngroups = ['main', 'dev']\nmarkers = { main = 'os_name == \"nt\"' }\n\
        [[package]]\nname = 'b'\nversion = '1'\ngroups = ['main']\nmarkers = { main = 'os_name == \"nt\"' }\n\
        [[package]]\nname = 'C.d'\nversion = '1'\n\
        [[package]]\nname = 'e'\nversion = '1'\nsource = { type = 'directory', url = '../e' }\n\
        [metadata]\ncontent-hash = '0'\nfiles = { 'c_d' = [{ file = 'C.d-1.tar.gz', hash = 'md5:00' }] }";
    assert_eq!(
        summary("poetry.lock", text),
        ["a==1 Yes", "b==1 No", "c-d==1 Maybe", "e: path"]
    );
    assert_eq!(
        lock_of("poetry.lock", text).unwrap().packages[2].files[0].filename,
        "C.d-1.tar.gz"
    );
}

#[test]
fn a_pylock_may_lack_versions_and_name_groups_in_markers() {
    let text = "lock-version = '1.0'\n[[packages]]\nname = 'a'\nmarker = \"'dev' in dependency_groups\"\n\
        wheels = [{ url = 'https://i/a-1%2Bcpu-py3-none-any.whl?x=1', upload-time = 2026-01-02T03:04:05Z, hashes = {} }]\n\
        [[packages]]\nname = 'b'\nvcs = { type = 'git' }";
    assert_eq!(
        summary("pylock.dev.toml", text),
        ["a==1+cpu Maybe", "b: git"]
    );
}

const PIECES: &str = "(a|B_|c\\.|==|===|~=|>=|1\\.0|\\*|\\+cpu| |\\[|\\]|\\(|\\)|,|;|@|#|\\\\|\n|-r|-|--hash|=|sha256:|é|'|\
    python_version|os_name| in | and | or |'3'|'3\\.\\*'){0,14}";

proptest! {
    #![proptest_config(testing::seeded())]

    #[test]
    fn any_requirements_are_read_or_refused_in_one_line(start in "(|a==1;)", rest in PIECES) {
        match lock_of("r.txt", &format!("{start}{rest}")) {
            Ok(lock) => prop_assert_eq!(lock.needs(&Machine::default()).len(), lock.packages.len()),
            Err(message) => prop_assert!(message.starts_with("r.txt") && !message.contains('\n')),
        }
    }

    #[test]
    fn comments_and_broken_lines_change_nothing(gaps in proptest::collection::vec("( |\t| \\\\\n *)", 4), end in "( #.*|\n*)") {
        let words = ["kern[gpu]", "==1.0", ";os_name=='posix'", "--hash=md5:00"];
        let text: String = gaps.iter().zip(words).flat_map(|(gap, word)| [gap, word]).collect();
        prop_assert_eq!(summary("r.txt", &format!("{text}{end}")), ["kern==1.0 Yes"]);
    }
}
