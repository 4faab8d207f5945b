use std::path::Path;

use proptest::prelude::*;

use super::*;
use crate::release::choice::Machine;

fn lock_of(name: &str, text: &str) -> Result<Lock, String> {
    let included = |path: &Path| match path.to_str() {
        Some("base/more.txt") => Ok("six==1.17\n-r ../pins.txt\n-c limits.txt".to_owned()),
        Some("base/limits.txt") => Ok("attrs==25.1\nunused==1".to_owned()),
        Some("gpu/pyproject.toml") => Ok("tool.uv.default-groups = ['Docs']".to_owned()),
        Some("poetry/pyproject.toml") => Ok("tool.poetry.group.docs.optional = true".to_owned()),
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
                .map(|one| format!("{}: {}", one.name, one.kind)),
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
            "is a pdm.lock, which is not read here. Run 'pdm export",
        ),
        (
            "pixi.lock",
            "version: 6\nenvironments:\n  default:",
            "is a pixi.lock",
        ),
        (
            "Pipfile.lock",
            "{\"_meta\": {\"pipfile-spec\": 6}}",
            "Run 'pipenv requirements",
        ),
        (
            "default.lock",
            "// By Pants\n{\"pex_version\": \"2\"}",
            "Run 'pex3 lock export",
        ),
        (
            "Cargo.toml",
            "[workspace]\nmembers = []",
            "no format that is known",
        ),
        (
            "r.txt",
            "a @ https://u:secret@i/a-1-py3-none-any.whl#sha256=12",
            "line 1: A hash is damaged",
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

/// For each selection that the extras lead to, its label and what Python 3.12 on Linux installs.
fn installations(name: &str, text: &str, extras: &[&str]) -> Vec<String> {
    let lock = lock_of(name, text).unwrap();
    let machine = Machine {
        python: "cp312".parse().ok(),
        platform: "manylinux_2_28_x86_64".parse().ok(),
    };
    let extras: Vec<String> = extras.iter().map(|extra| extra.to_string()).collect();
    let describe = |selection: &Selection| {
        let installed = lock.installed(&machine, selection).unwrap();
        let packages = installed.packages.iter().map(|(one, _)| one.to_string());
        let label = selection.label.as_deref().unwrap_or("default");
        format!("{label}: {}", packages.collect::<Vec<_>>().join(" "))
    };
    let selections = lock.selectables.select(&extras, &[]).unwrap();
    selections.iter().map(describe).collect()
}

const WITH_CONFLICTS: &str = r#"version = 1
conflicts = [[{ package = "app", extra = "cpu" }, { package = "app", extra = "gpu" }]]
[[package]]
name = "app"
source = { virtual = "." }
dependencies = [{ name = "kit", extra = ["rt"] }]
[package.optional-dependencies]
cpu = [{ name = "kern", version = "1+cpu" }]
gpu = [{ name = "kern", version = "1+cu128" }]
all = [{ name = "app", extra = ["gpu"] }]
[package.dev-dependencies]
dev = [{ name = "lint" }]
docs = [{ name = "sphinx" }]
[[package]]
name = "kit"
version = "1"
source = { registry = "https://i" }
dependencies = [{ name = "blas", marker = "extra == 'extra-3-app-gpu'" }]
optional-dependencies = { rt = [{ name = "rt" }], unasked = [{ name = "sphinx" }] }
"#;

fn with_conflicts() -> String {
    let mut text = WITH_CONFLICTS.to_owned();
    for pin in [
        "rt 1",
        "kern 1+cpu",
        "kern 1+cu128",
        "blas 1",
        "lint 1",
        "sphinx 1",
    ] {
        let (name, version) = pin.split_once(' ').unwrap();
        text.push_str(&format!(
            "[[package]]\nname = '{name}'\nversion = '{version}'\nsource = {{ registry = 'https://i' }}\n"
        ));
    }
    text
}

#[test]
fn the_extra_that_a_hard_dependency_asks_for_is_needed() {
    let needs = summary("uv.lock", &with_conflicts());
    assert_eq!(needs[..3], ["kit==1 Yes", "rt==1 Yes", "kern==1+cpu Maybe"]);
    assert_eq!(needs[6], "sphinx==1 Maybe");
}

#[test]
fn extras_that_conflict_are_each_installed_alone() {
    let text = with_conflicts();
    let plain = "default: kit==1 rt==1 lint==1";
    let cpu = "extra cpu: kit==1 rt==1 kern==1+cpu lint==1";
    let gpu = "extra gpu: kit==1 rt==1 kern==1+cu128 blas==1 lint==1";
    assert_eq!(installations("uv.lock", &text, &[]), [plain, cpu, gpu]);
    assert_eq!(installations("uv.lock", &text, &["GPU", "cpu"]), [cpu, gpu]);
    assert_eq!(
        installations("uv.lock", &text, &["all"]),
        [gpu.replace("extra gpu", "default")]
    );
    let selectables = lock_of("uv.lock", &text).unwrap().selectables;
    let refusal = selectables.select(&["cuda".to_owned()], &[]).err().unwrap();
    assert_eq!(refusal, "has no extra 'cuda'. It has all, cpu, gpu.");
}

#[test]
fn a_pylocks_default_groups_are_needed_and_the_rest_of_a_marker_holds() {
    let text = r#"lock-version = "1.0"
extras = ["gpu"]
dependency-groups = ["default", "dev"]
default-groups = ["default"]
packages = [
    { name = "a", version = "1", marker = '"default" in dependency_groups' },
    { name = "b", version = "1", marker = '"default" in dependency_groups and sys_platform == "win32"' },
    { name = "c", version = "1", marker = "'gpu' in extras or 'dev' in dependency_groups" },
    { name = "d", version = "1", marker = "'gpu' not in extras and 'linux' in sys_platform" },
]"#;
    assert_eq!(
        summary("pylock.toml", text),
        ["a==1 Yes", "b==1 No", "c==1 Maybe", "d==1 Maybe"]
    );
    assert_eq!(
        installations("pylock.toml", text, &[]),
        ["default: a==1 d==1"]
    );
    assert_eq!(
        installations("pylock.toml", text, &["gpu"]),
        ["default: a==1 c==1"]
    );
}

#[test]
fn a_wheel_at_a_url_is_a_package_in_every_format() {
    let url = "https://i/attn-2.0%2Bcu12-py3-none-any.whl";
    let digits = "ab".repeat(32);
    let texts = [
        format!("attn[x] @ {url}#sha256={digits}"),
        format!("{url} --hash=sha256:{digits}"),
        format!(
            "version = 1\n[[package]]\nname = 'attn'\nsource = {{ url = '{url}' }}\nwheels = [{{ hash = 'sha256:{digits}' }}]"
        ),
        format!(
            "lock-version = '1.0'\n[[packages]]\nname = 'attn'\narchive = {{ url = '{url}', hashes = {{ sha256 = '{digits}' }} }}"
        ),
        format!(
            "metadata = {{ content-hash = '0' }}\n[[package]]\nname = 'attn'\nversion = '2.0'\n\
             source = {{ type = 'url', url = '{url}' }}\nfiles = [{{ file = 'attn.whl', hash = 'sha256:{digits}' }}]"
        ),
    ];
    for text in texts {
        let package = lock_of("input", &text).unwrap().packages.remove(0);
        assert_eq!(package.to_string(), "attn==2.0+cu12", "{text}");
        assert!(package.source == Source::Url);
        assert_eq!(package.files[0].hashes, [format!("sha256={digits}")]);
    }
}

#[test]
fn an_extra_index_gives_its_view() {
    let text = "--extra-index-url https://example.org/whl/cu118\ntorch==2.1.0";
    let torch = lock_of("r.txt", text).unwrap().packages.remove(0);
    assert_eq!(torch.index_view.to_string(), "cu118");
}

#[test]
fn repeated_names_take_room_in_proportion() {
    let text: String = (0..3000).map(|at| format!("six\nsix==1.{at}\n")).collect();
    let lock = lock_of("r.txt", &text).unwrap();
    assert_eq!((lock.packages.len(), lock.edges.len()), (3000, 9000));
}

#[test]
fn the_project_says_which_groups_are_installed_unasked() {
    assert_eq!(
        installations("gpu/uv.lock", &with_conflicts(), &[])[0],
        "default: kit==1 rt==1 sphinx==1"
    );
    let text = "metadata = { content-hash = '0', python-versions = '~3.12' }\nextras = { w = ['c'] }\n\
        [[package]]\nname = 'a'\nversion = '1'\ngroups = ['test']\n\
        [[package]]\nname = 'b'\nversion = '1'\ngroups = ['docs']\n\
        [[package]]\nname = 'c'\nversion = '1'\ngroups = ['main']\noptional = true\nmarkers = 'extra == \"w\"'";
    assert_eq!(
        installations("poetry/poetry.lock", text, &[]),
        ["default: a==1"]
    );
    assert_eq!(
        installations("poetry.lock", text, &["w"]),
        ["default: a==1 b==1 c==1"]
    );
    assert_eq!(
        lock_of("poetry.lock", text)
            .unwrap()
            .requires_python
            .unwrap(),
        "~=3.12.0"
    );
}

#[test]
fn a_scripts_fork_is_chosen_by_its_markers_and_the_python_that_is_required() {
    let package = |version: &str, marker: &str| {
        format!(
            "[[package]]\nname = 'np'\nversion = '{version}'\nsource = {{ registry = 'https://i' }}\n\
             resolution-markers = [\"python_full_version {marker}\"]\n"
        )
    };
    let packages = [package("1", "< '3.12.5'"), package("2", ">= '3.12.5'")].concat();
    for (required, expected) in [
        ("==3.12.3", "default: np==1"),
        (">=3.12.3", "default: np==2"),
    ] {
        let text = format!(
            "version = 1\nrequires-python = '{required}'\nmanifest = {{ requirements = [{{ name = 'np' }}] }}\n{packages}"
        );
        assert_eq!(installations("run.py.lock", &text, &[]), [expected]);
    }
}

#[test]
fn a_marker_is_judged_clause_by_clause() {
    let pairs: Vec<String> = (0..200)
        .map(|at| format!("(extra=='a{at}' and extra=='b{at}')"))
        .collect();
    let many_pairs = pairs.join(" or ");
    for (marker, need) in [
        (&*many_pairs, "Maybe"),
        (
            "(os_name=='nt'or(sys_platform=='linux'))and(platform_machine=='x86_64')",
            "Yes",
        ),
        (
            "os_name == 'nt' and os_name == 'nt' or os_name == 'posix'",
            "Yes",
        ),
        ("os_name == 'nt or ('", "No"),
        ("python_version ~= '3.9'", "Yes"),
        ("'a' ~= os_name", "Maybe"),
        ("python_version <= '3.18446744073709551615'", "Maybe"),
        ("(os_name == 'nt'", "Maybe"),
    ] {
        assert_eq!(
            summary("r.txt", &format!("a==1; {marker}")),
            [format!("a==1 {need}")],
            "{marker}"
        );
    }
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
