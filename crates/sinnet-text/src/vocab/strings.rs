//! The 64-bit ids by which spaCy knows strings.

use std::sync::LazyLock;

use foldhash::HashMap;
use sinnet_ops::hash::murmur2_64;

/// The strings with a fixed id.
struct Symbols {
    /// From a symbol's hash to its id. Any other string has its hash as its id.
    id_of_hash: HashMap<u64, u64>,
    name_of_id: HashMap<u64, &'static str>,
}

static SYMBOLS: LazyLock<Symbols> = LazyLock::new(|| {
    let ids: HashMap<&str, u64> = serde_json::from_str(include_str!("../../tables/symbols.json"))
        .expect("the table of symbols is valid");
    Symbols {
        id_of_hash: ids.iter().map(|(name, &id)| (hash(name), id)).collect(),
        name_of_id: ids.iter().map(|(&name, &id)| (id, name)).collect(),
    }
});

fn hash(text: &str) -> u64 {
    murmur2_64(text.as_bytes(), 1)
}

/// spaCy's id of a string: its hash, or a small number for a few hundred symbols.
///
/// ```
/// use sinnet_text::string_id;
///
/// assert_eq!(string_id("hello"), 5983625672228268878);
/// assert_eq!([string_id(""), string_id("X"), string_id("agent")], [0, 101, 401]);
/// ```
pub fn string_id(text: &str) -> u64 {
    let hash = hash(text);
    SYMBOLS.id_of_hash.get(&hash).copied().unwrap_or(hash)
}

/// The symbol that has this id, such as `NOUN` for 92.
pub fn symbol_name(id: u64) -> Option<&'static str> {
    SYMBOLS.name_of_id.get(&id).copied()
}
