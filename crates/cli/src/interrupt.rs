//! Ctrl-C. The first interrupt asks for a partial result; a second one ends the process.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// The shell's convention: 128 plus the number of SIGINT.
pub const EXIT_CODE: u8 = 130;

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);
static HAS_RESULT: AtomicBool = AtomicBool::new(false);

/// Installs the handler. Until [`mark_result_available`] is called, the first interrupt also ends the process.
pub fn install_handler() {
    let handle_interrupt = || {
        if IS_INTERRUPTED.swap(true, SeqCst) {
            eprintln!("Interrupted again: the output may be incomplete.");
        } else if HAS_RESULT.load(SeqCst) {
            return;
        } else {
            eprintln!("Interrupted before there was a result. Nothing was written.");
        }
        std::process::exit(EXIT_CODE.into());
    };
    ctrlc::set_handler(handle_interrupt).expect("no other handler is installed");
}

/// Records that there is a partial result to write after an interrupt.
pub fn mark_result_available() {
    HAS_RESULT.store(true, SeqCst);
}

/// Whether an interrupt has been received.
pub fn is_interrupted() -> bool {
    IS_INTERRUPTED.load(SeqCst)
}
