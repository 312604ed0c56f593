//! Parses settings from JSON, with error messages for end users.

use sca::{Code, Error, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Parses settings, or one group of them. `group` is that group's path, which prefixes the setting named in an error.
pub fn parse<T: DeserializeOwned>(group: &str, json: &str) -> Result<T> {
    // Parse to a tree first, so that errors have no line and column in JSON that the user never saw.
    let tree: Value = serde_json::from_str(json)
        .map_err(|error| Error::new(Code::InvalidSettings, format!("The settings are not JSON: {error}.")))?;
    serde_path_to_error::deserialize(tree).map_err(|error| {
        let inner_path = error.path().iter().next().map(|_| error.path().to_string());
        let path = [Some(group.to_string()).filter(|group| !group.is_empty()), inner_path];
        let path = path.into_iter().flatten().collect::<Vec<_>>().join(".");
        let message = rewrite_serde_message(&error.inner().to_string());
        Error::new(Code::InvalidSettings, format!("The setting {path} is not valid: {message}.")).with_setting(path)
    })
}

/// Rewrites a serde error without Rust type names, and without the rejected value, which could be a key.
fn rewrite_serde_message(message: &str) -> String {
    let Some((found, expected)) = message.rsplit_once(", expected ") else { return message.into() };
    let choices = expected.trim_start_matches("one of ").replace('`', "");
    let expected_text = match expected {
        _ if found.starts_with("unknown field") => return format!("there is none of that name, only {choices}"),
        _ if found.starts_with("unknown variant") => &format!("one of {choices}"),
        "u8" => "a whole number from 0 to 255",
        "u32" | "usize" => "a whole number from 0 to 4,294,967,295",
        "f32" | "f64" => "a number",
        "a boolean" => "true or false",
        "a string" => "text",
        "a sequence" => "a list",
        "an array of length 2" | "fewer elements in array" => "two numbers, from and to",
        "string or map" => "one of its names",
        _ if expected.starts_with("struct") => "an object",
        _ => expected,
    };
    // JSON cannot represent these JavaScript numbers, so they arrive as strings.
    match ["NaN", "Infinity", "-Infinity"].iter().find(|name| found.ends_with(&format!("{name:?}"))) {
        Some(name) => format!("it takes {expected_text}, not {name}"),
        None => format!("it takes {expected_text}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{RuleChange, Settings};

    #[test]
    fn parse_error_names_invalid_setting() {
        for (json, path, expected_fragment) in [
            (r#"{"stop": {"patiense": 3}}"#, "stop.patiense", "patiense"),
            (r#"{"training": {"epochs": 1.5}}"#, "training.epochs", "a whole number"),
            (r#"{"training": 3}"#, "training", "an object"),
            (r#"{"stop": {"w": "x"}}"#, "stop.w", "a number."),
            (r#"{"stop": {"w": "NaN"}}"#, "stop.w", "a number, not NaN"),
            (r#"{"training": {"epochs": "-Infinity"}}"#, "training.epochs", "not -Infinity"),
            (r#"{"subset": {"train": [1]}}"#, "subset.train", "two numbers"),
            (r#"{"subset": {"train": [1, 2, 3]}}"#, "subset.train", "two numbers"),
            (r#"{"seed": -1}"#, "seed", "seed"),
            (r#"{"target": {"leakage": "hw"}}"#, "target.leakage", "hamming-weight"),
        ] {
            let error = parse::<Settings>("", json).unwrap_err();
            assert!(error.message.contains(expected_fragment) && error.message.contains(path), "{error}");
            assert!(!["line", "expected", "`"].iter().any(|word| error.message.contains(word)), "{error}");
            assert_eq!(error.setting.unwrap(), path);
        }
        assert_eq!(parse::<RuleChange>("stop", r#"{"w": "x"}"#).unwrap_err().setting.unwrap(), "stop.w");
    }
}
