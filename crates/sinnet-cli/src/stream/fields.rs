//! Copying a row's other cells into a line of JSON.

use std::collections::HashSet;
use std::io::{self, Write};

use serde_json::Value as Json;

use super::Record;

/// Writes `"key":value,` for each of a record's fields. `result_keys` are those that may follow.
pub(crate) fn write_fields(
    record: &Record,
    result_keys: &[&str],
    output: &mut dyn Write,
) -> io::Result<()> {
    for (key, (_, value)) in
        distinct_keys(&record.fields, result_keys).into_iter().zip(&record.fields)
    {
        write!(output, "{}:{value},", Json::from(key))?;
    }
    Ok(())
}

/// A key for each field. One that the result could have, or that is repeated, becomes `input_NAME`,
/// and gets a number if that is taken too.
fn distinct_keys(fields: &[(String, String)], result_keys: &[&str]) -> Vec<String> {
    let names: HashSet<&str> = fields.iter().map(|(name, _)| name.as_str()).collect();
    let mut taken: HashSet<String> = result_keys.iter().map(|&key| key.to_owned()).collect();
    let mut keys = Vec::with_capacity(fields.len());
    let mut number = 1;
    for (name, _) in fields {
        let mut key = name.clone();
        if taken.contains(&key) {
            key = format!("input_{name}");
            while taken.contains(&key) || names.contains(key.as_str()) {
                number += 1;
                key = format!("input_{name}_{number}");
            }
        }
        taken.insert(key.clone());
        keys.push(key);
    }
    keys
}
