//! Text utilities for file names, field names and hex bytes.

pub(crate) mod hex_parser;
mod key_redactor;
mod series;

pub use key_redactor::KeyRedactor;
pub(crate) use series::{Series, get_natural_sort_key, group_into_series};

/// Joins the first `MAX_LISTED_NAMES` names with commas and appends the count of the remaining ones.
pub(crate) fn format_list(names: &[&str]) -> String {
    const MAX_LISTED_NAMES: usize = 8;
    match names.len() {
        0 => "none".into(),
        1..=MAX_LISTED_NAMES => names.join(", "),
        count => {
            format!(
                "{} and {} more",
                names[..MAX_LISTED_NAMES].join(", "),
                sca::format_thousands(count - MAX_LISTED_NAMES)
            )
        }
    }
}

/// Splits `text` into lowercase words at punctuation, camel-case boundaries and digit boundaries.
pub(crate) fn split_words(text: &str) -> Vec<String> {
    let mut spaced_text = String::new();
    let mut previous = ' ';
    for character in text.chars() {
        let is_camel_case_boundary = previous.is_ascii_lowercase() && character.is_ascii_uppercase();
        if is_camel_case_boundary || previous.is_ascii_digit() != character.is_ascii_digit() {
            spaced_text.push(' ');
        }
        spaced_text.push(if character.is_alphanumeric() { character.to_ascii_lowercase() } else { ' ' });
        previous = character;
    }
    spaced_text.split_whitespace().map(String::from).collect()
}
