//! Does what its zone's name says.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use trimtab::{Decision, EvictionZoneAnswer, EvictionZoneInput};

trimtab::plugin!(decide);

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    rate: f64,
    pools: BTreeMap<String, Vec<Pool>>,
}

#[derive(serde::Deserialize)]
#[allow(dead_code)]
struct Pool {
    address: Ipv4Addr,
}

fn decide(input: &EvictionZoneInput, settings: &Settings) -> Decision<EvictionZoneAnswer> {
    let rate = match input.zone.name.as_str() {
        "panic" => panic!("zone {} is lost", input.zone.state),
        "index" => input.zones[3].nodes as f64,
        "error" => return Err("a \"quoted\"\nlíne".into()),
        "nan" => f64::NAN,
        "hog" => std::hint::black_box(vec![1u8; 100 << 20]).len() as f64,
        _ => settings.rate,
    };
    trimtab::log!("the rate is {rate}");
    Ok(Some(EvictionZoneAnswer {
        nodes_per_second: Some(rate),
        ..Default::default()
    }))
}
