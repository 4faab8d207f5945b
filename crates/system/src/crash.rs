//! Named steps at which tests kill the process or make a task panic. Release builds have none.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Dies as under `kill -9` if `WHEELYARD_CRASH_AT` names this step.
pub fn point(step: &str) {
    if cfg!(debug_assertions)
        && std::env::var("WHEELYARD_CRASH_AT").is_ok_and(|named| named == step)
    {
        let _ =
            rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
    }
}

/// Panics, once, if `WHEELYARD_PANIC_AT` names this step.
pub fn panic_point(step: &str) {
    static HAS_PANICKED: AtomicBool = AtomicBool::new(false);
    if cfg!(debug_assertions)
        && std::env::var("WHEELYARD_PANIC_AT").is_ok_and(|named| named == step)
    {
        assert!(
            HAS_PANICKED.swap(true, Relaxed),
            "a test asked for a panic at {step}"
        );
    }
}
