//! Tags a volume with its namespace's owner, and caps its size.

use std::num::NonZeroU64;

use serde::Deserialize;
use trimtab::{Decision, StorageProvisionAnswer, StorageProvisionInput};

trimtab::plugin!(decide);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    annotation: String,
    max_bytes: NonZeroU64,
}

fn decide(input: &StorageProvisionInput, settings: &Settings) -> Decision<StorageProvisionAnswer> {
    let Some(owner) = input.namespace.annotations.get(&settings.annotation) else {
        return Ok(None);
    };
    if owner.is_empty() {
        return Err("the namespace's owner is empty".into());
    }
    let mut answer = StorageProvisionAnswer::default();
    let max = settings.max_bytes.get();
    if input.claim.request_bytes > max.try_into()? {
        answer.deny = Some(format!("{owner} may claim at most {max} bytes"));
    } else {
        answer.parameters = Some([("tagSpecification_1".into(), format!("owner={owner}"))].into());
    }
    Ok(Some(answer))
}
