//! A decision as the JSON that the host reads.

use std::io;

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use crate::Decision;

pub fn encode<A: Serialize>(decision: Decision<A>) -> Vec<u8> {
    let message = match decision {
        Ok(None) => return b"null".to_vec(),
        Ok(Some(answer)) => {
            let mut json = Vec::with_capacity(256);
            match answer.serialize(&mut Serializer::with_formatter(&mut json, Finite)) {
                Ok(()) => return json,
                Err(error) => error.to_string(),
            }
        }
        Err(error) => error.to_string(),
    };
    let quoted = serde_json::to_string(&message).expect("every string is JSON");
    format!(r#"{{"error":{quoted}}}"#).into()
}

/// serde_json writes NaN and the infinities as null, which the host would take for "not set".
/// Nothing else in an answer is null, since unset fields are left out.
struct Finite;

impl Formatter for Finite {
    fn write_null<W: ?Sized + io::Write>(&mut self, _: &mut W) -> io::Result<()> {
        Err(io::Error::other("the answer holds NaN or an infinity"))
    }
}
