//! What the exports of [`plugin!`](crate::plugin) do. The host's argument is always the buffer
//! that `alloc` last returned, so no pointer of the host's is followed.

use std::cell::RefCell;

use serde::de::DeserializeOwned;

use crate::{reply, settings, stderr, Decision, Input};

/// A function bound to its settings, with its types erased to JSON.
type Configured = Box<dyn Fn(&[u8]) -> Vec<u8>>;

#[derive(Default)]
struct Guest {
    argument: Vec<u8>,
    result: Vec<u8>,
    decide: Option<Configured>,
}

thread_local! {
    // A Wasm export has no receiver, and the host uses both buffers between calls.
    static GUEST: RefCell<Guest> = RefCell::default();
}

pub fn describe<I: Input, S>(_: fn(&I, &S) -> Decision<I::Answer>) -> u64 {
    let (point, minor) = (I::POINT, I::MINOR);
    give(|_| format!(r#"{{"abi":1,"point":"{point}","minor":{minor}}}"#).into())
}

pub fn alloc(len: usize) -> *mut u8 {
    GUEST.with_borrow_mut(|guest| {
        guest.argument.resize(len, 0);
        guest.argument.as_mut_ptr()
    })
}

pub fn configure<I, S>(decide: fn(&I, &S) -> Decision<I::Answer>) -> u64
where
    I: Input + 'static,
    S: DeserializeOwned + 'static,
{
    stderr::report_panics();
    give(|guest| match settings::parse(&guest.argument) {
        Ok(settings) => {
            guest.decide = Some(Box::new(move |json| {
                reply::encode(match serde_json::from_slice(json) {
                    Ok(input) => decide(&input, &settings),
                    Err(error) => Err(format!("input: {error}").into()),
                })
            }));
            Vec::new()
        }
        Err(refusal) => refusal.into(),
    })
}

pub fn decide() -> u64 {
    give(|guest| guest.decide.as_ref().expect("the host configures first")(&guest.argument))
}

fn give(result: impl FnOnce(&mut Guest) -> Vec<u8>) -> u64 {
    GUEST.with_borrow_mut(|guest| {
        guest.result = result(guest);
        (guest.result.as_ptr() as u64) << 32 | guest.result.len() as u64
    })
}
