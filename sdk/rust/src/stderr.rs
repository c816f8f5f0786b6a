//! The way to the engine's log. The standard library of wasm32-unknown-unknown has no stderr, but
//! the host lets any module import WASI's.

/// Has a panic say why before it traps. The host quotes a line that begins with `panic: `.
pub(crate) fn report_panics() {
    std::panic::set_hook(Box::new(|info| {
        let payload = info.payload();
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        let message = formatted.or(payload.downcast_ref::<&str>().copied());
        let place = info.location().map(|place| format!(" at {place}"));
        let (message, place) = (message.unwrap_or("no message"), place.unwrap_or_default());
        line(format!("panic: {message}{place}"));
    }));
}

#[cfg(target_arch = "wasm32")]
pub fn line(mut text: String) {
    #[link(wasm_import_module = "wasi_snapshot_preview1")]
    extern "C" {
        fn fd_write(fd: u32, buffers: *const [usize; 2], count: usize, written: *mut usize) -> u32;
    }
    text.push('\n');
    // SAFETY: the one buffer is the text, which outlives the call. The host takes all of it.
    unsafe { fd_write(2, &[text.as_ptr() as usize, text.len()], 1, &mut 0) };
}

#[cfg(not(target_arch = "wasm32"))]
pub fn line(text: String) {
    eprintln!("{text}");
}
