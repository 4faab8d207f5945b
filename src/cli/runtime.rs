//! The threads, set up so that a page does not wait behind large transfers.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tokio::runtime::{Builder, Runtime};

/// The most threads for blocking work. Each may hold an upload's batch, so their number bounds memory too.
const BLOCKING_THREADS: usize = 64;
/// One turn of a transfer can take a millisecond, and tokio's default is 61 turns between looks at the sockets.
const TURNS_BETWEEN_POLLS: u32 = 6;
/// A debug build keeps whole futures on the stack. What is not used takes no memory.
const STACK_BYTES: usize = 8 << 20;
const BLOCKING: &str = "blocking";

pub fn build() -> std::io::Result<Runtime> {
    // The workers are started, and so named, within `build`.
    let is_built = Arc::new(AtomicBool::new(false));
    let has_workers = is_built.clone();
    let runtime = Builder::new_multi_thread()
        .max_blocking_threads(BLOCKING_THREADS)
        .thread_stack_size(STACK_BYTES)
        .event_interval(TURNS_BETWEEN_POLLS)
        .thread_name_fn(move || {
            let name = if has_workers.load(Relaxed) {
                BLOCKING
            } else {
                "worker"
            };
            name.to_owned()
        })
        .on_thread_start(give_way_if_blocking)
        .enable_all()
        .build();
    is_built.store(true, Relaxed);
    runtime
}

/// Hashing and reading from disk give way to answering. Only on Linux is niceness a single thread's.
fn give_way_if_blocking() {
    if cfg!(target_os = "linux") && std::thread::current().name() == Some(BLOCKING) {
        let _ = rustix::process::nice(10);
    }
}
