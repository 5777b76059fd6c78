//! Texts with character offsets in JSON.
//!
//! `split` cuts a file into values. `layouts` and `label_studio` turn each into a `Record`, which no
//! longer shows which tool wrote it. `offsets` finds its spans in its text, and `gold` makes the
//! document.

mod gold;
mod label_studio;
mod layouts;
mod offsets;
mod record;
mod split;
mod tokens;

use offsets::Evidence;
use sinnet_base::Result;
pub(super) use split::{MAX_BYTES, whole_text};

use super::collection::Collection;

/// Reads the whole text of a file called `name`.
pub(super) fn read(text: &str, name: &str, collection: &mut Collection) -> Result<()> {
    let mut records = Vec::new();
    split::for_each_value(text, name, |value, place| {
        if let Some(record) = layouts::parse(&value, place, &mut collection.notes)? {
            let evidence = Evidence::of(&record, collection.tokenizer)?;
            records.push((record, evidence, place.to_owned()));
        }
        Ok(())
    })?;

    let usual_unit = offsets::usual_unit(records.iter().map(|(_, evidence, _)| *evidence));
    // A file that has the wanted group says itself what is in it.
    let mut group_for_all = collection.options.spans_key.as_deref();
    if records.iter().any(|(record, ..)| group_for_all.is_some_and(|key| record.has_group(key))) {
        group_for_all = None;
    }
    for (record, evidence, place) in records {
        let builder = gold::Builder::new(&record, evidence, usual_unit, &place, collection);
        builder.add_doc(group_for_all).map_err(|error| error.at(&place))?;
    }
    Ok(())
}
