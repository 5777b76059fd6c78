//! The functions that JavaScript calls, and those that it provides. `js/src/engine.ts` is the other side.
//!
//! They are written out because `wasm-bindgen`'s glue holds one instance for all models.
#![allow(unsafe_code)]

use std::cell::RefCell;

use crate::engine::{Engine, Reply};

/// What a message to JavaScript is.
#[repr(u32)]
enum Channel {
    Json = 0,
    Bytes = 1,
    Warning = 2,
    Error = 3,
}

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    fn receive(channel: Channel, start: *const u8, len: usize);
    fn fill_random(start: *mut u8, len: usize);
}

thread_local! {
    static INPUT: RefCell<Vec<u8>> = RefCell::default();
    static ENGINE: RefCell<Engine> = RefCell::default();
}

/// JavaScript calls this once, before anything else.
#[unsafe(no_mangle)]
extern "C" fn start() {
    sinnet_transformer::set_warning_hook(|warning| send(Channel::Warning, warning.as_bytes()));
    // A panic cannot be caught here. It ends in a trap, which has no message of its own.
    std::panic::set_hook(Box::new(|panic| send(Channel::Error, panic.to_string().as_bytes())));
}

/// Makes room for the next input, and gives its address. That is null if there is too little memory.
#[unsafe(no_mangle)]
extern "C" fn reserve_input(len: usize) -> *mut u8 {
    let mut input = Vec::new();
    if input.try_reserve_exact(len).is_err() {
        return std::ptr::null_mut();
    }
    input.resize(len, 0);
    INPUT.set(input);
    INPUT.with_borrow_mut(|input| input.as_mut_ptr())
}

/// Answers the input, which is `content_len` bytes of a file and then a request.
#[unsafe(no_mangle)]
extern "C" fn answer_input(content_len: usize) {
    let mut content = INPUT.take();
    let request = content.split_off(content_len);
    ENGINE.with_borrow_mut(|engine| {
        match engine.answer(&request, content) {
            Ok(Reply::Json(json)) => send(Channel::Json, &json),
            Ok(Reply::Bytes(bytes)) => send(Channel::Bytes, &bytes),
            Err(error) => send(Channel::Error, error.to_string().as_bytes()),
        }
        for warning in engine.take_warnings() {
            send(Channel::Warning, warning.as_bytes());
        }
    });
}

fn send(channel: Channel, message: &[u8]) {
    // SAFETY: JavaScript only copies these bytes, and calls nothing here meanwhile.
    unsafe { receive(channel, message.as_ptr(), message.len()) }
}

/// The crate `getrandom` calls this for the seeds of the subword tokenizers' hash tables.
///
/// # Safety
/// `start` points to `len` bytes that may be written.
#[unsafe(no_mangle)]
unsafe fn __getrandom_v03_custom(start: *mut u8, len: usize) -> Result<(), getrandom::Error> {
    // SAFETY: JavaScript writes just these bytes.
    unsafe { fill_random(start, len) };
    Ok(())
}
