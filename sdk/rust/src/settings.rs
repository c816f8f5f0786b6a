//! Reads settings, with errors that name the setting.

use serde::de::DeserializeOwned;
use serde::Deserialize;

/// The settings of a module that has none. It refuses any that module.yaml gives.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "no settings")]
pub struct NoSettings {}

pub fn parse<S: DeserializeOwned>(json: &[u8]) -> Result<S, String> {
    serde_json::from_slice(json).map_err(|error| {
        // serde's line and column are in the host's JSON, which the user never sees.
        let (line, column) = (error.line(), error.column());
        let text = error.to_string();
        let problem = text.trim_end_matches(&format!(" at line {line} column {column}"));
        let lines = json.split_inclusive(|&byte| byte == b'\n');
        let above: usize = lines.take(line.saturating_sub(1)).map(<[u8]>::len).sum();
        let read = &json[..json.len().min(above + column)];
        format!("settings{}: {problem}", path(read))
    })
}

enum Step {
    /// An object, and the key of the member that is being read.
    Key(Option<String>),
    Index(usize),
}

/// Names the value at which a beginning of JSON ends, such as `.tiers[1].name`.
fn path(read: &[u8]) -> String {
    // serde may have taken the comma after the item that it refuses.
    let mut rest = read.strip_suffix(b",").unwrap_or(read);
    let mut steps = Vec::new();
    while let Some(byte) = rest.first() {
        let mut len = 1;
        match (byte, steps.last_mut()) {
            (b'{', _) => steps.push(Step::Key(None)),
            (b'[', _) => steps.push(Step::Index(0)),
            (b'}' | b']', _) => drop(steps.pop()),
            (b',', Some(Step::Key(key))) => *key = None,
            (b',', Some(Step::Index(index))) => *index += 1,
            (b'"', step) => {
                let mut strings = serde_json::Deserializer::from_slice(rest).into_iter();
                let Some(Ok(text)) = strings.next() else {
                    break;
                };
                if let Some(Step::Key(key @ None)) = step {
                    *key = Some(text);
                }
                len = strings.byte_offset();
            }
            _ => {}
        }
        rest = &rest[len..];
    }
    let name = |step| match step {
        Step::Key(None) => String::new(),
        Step::Key(Some(key)) => format!(".{key}"),
        Step::Index(index) => format!("[{index}]"),
    };
    steps.into_iter().map(name).collect()
}
