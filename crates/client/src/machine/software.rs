//! This machine's Python and C library.

use anyhow::Result;

use wheel::native::Dotted;
use wheel::packaging::tags::Interpreter;

use super::program::ask;

/// A script that prints a tag such as `cp313t`.
const ASK_TAG: &str = "\
import sys, sysconfig
name = {'cpython': 'cp', 'pypy': 'pp'}.get(sys.implementation.name, 'cp')
print(name, *sys.version_info[:2], 't' if sysconfig.get_config_var('Py_GIL_DISABLED') else '', sep='')
";

/// The Python on the path, if there is one.
pub async fn find_python() -> Result<Option<Interpreter>> {
    // -I keeps it from importing anything in the working folder.
    let answer = ask("python3", &["-I", "-c", ASK_TAG]).await?;
    Ok(answer.and_then(|answer| answer.printed.trim().parse().ok()))
}

/// The version of glibc. None on a system that has another C library.
pub async fn find_glibc() -> Result<Option<Dotted>> {
    let answer = ask("getconf", &["GNU_LIBC_VERSION"]).await?;
    let version = |printed: &str| {
        printed
            .trim()
            .strip_prefix("glibc ")?
            .parse::<Dotted>()
            .ok()
    };
    let mut glibc = answer.and_then(|answer| version(&answer.printed));
    // A development release has a third number, which no tag has.
    if let Some(glibc) = &mut glibc {
        glibc.0.truncate(2);
    }
    Ok(glibc)
}
