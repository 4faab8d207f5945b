//! Named steps at which the crash tests kill the process. Release builds have none.

/// Dies as under `kill -9` if `WHEELYARD_CRASH_AT` names this step.
pub fn point(step: &str) {
    if cfg!(debug_assertions) && std::env::var("WHEELYARD_CRASH_AT").is_ok_and(|named| named == step) {
        let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
    }
}
