//! The expected matches are Python's. `tests/python/pipelines` compares random patterns with it too.

use super::Regex;

fn found<'a>(pattern: &str, text: &'a str) -> Option<&'a str> {
    Regex::new(pattern).unwrap().search(text).found.map(|range| &text[range])
}

#[test]
fn a_search_has_pythons_priorities() {
    let cases = [
        ("a|ab", "xab", Some("a")),
        ("b$|ab$", "xab", Some("ab")),
        ("b$", "ab\n", Some("b")),
        (r"b\Z", "ab\n", None),
        ("a+?", "aaa", Some("a")),
        ("a{2,3}", "aaaa", Some("aaa")),
        ("a{,2}b", "aaab", Some("aab")),
        ("a{x}", "a{x}", Some("a{x}")),
        (r"(?<=\d)km$", "5km", Some("km")),
        (r"(?<=°[CF])\.$", "°K.", None),
        ("a(?!bc|d)", "abcad", None),
        (r"\bé\w+", "café été", Some("été")),
        ("[]a-]+", "b]-a", Some("]-a")),
        (r"[^\W\d]+", "12ab3", Some("ab")),
        ("(?i)[r-t]é", "ſÉ", Some("ſÉ")),
        ("(?i:a)b", "AB Ab", Some("Ab")),
        ("(?m)^b.", "a\nb\nbc", Some("bc")),
        (r"\u00e9\x41\101", "éAA", Some("éAA")),
    ];
    for (pattern, text, expected) in cases {
        assert_eq!(found(pattern, text), expected, "{pattern} in {text:?}");
    }
}

#[test]
fn an_empty_match_may_be_followed_by_a_full_one_at_the_same_place() {
    assert_eq!(Regex::new("(?<=a)|b").unwrap().find_all("abab"), [1..1, 1..2, 3..3, 3..4]);
    assert_eq!(Regex::new("b*").unwrap().find_all("ab"), [0..0, 1..2, 2..2]);
}

#[test]
fn what_cannot_be_matched_as_python_would_is_refused() {
    let deep = "(".repeat(200);
    let cases = [
        (r"(a)\1", "back-references"),
        ("a*+", "possessive"),
        ("(?>a)", "atomic"),
        ("(a*)*", "can be empty"),
        ("(?x)a", "the flag 'x'"),
        (r"\N{DASH}", r"the escape \N"),
        ("a)", "closes no group, at character 1"),
        ("[a", "not closed"),
        ("[b-a]", "range"),
        ("*", "nothing to repeat"),
        ("(a{1000}){10000}", "limit"),
        (&deep, "limit"),
    ];
    for (pattern, expected) in cases {
        let error = Regex::new(pattern).err().unwrap().to_string();
        assert!(error.contains(expected), "{pattern}: {error}");
    }
}

#[test]
fn a_search_from_the_end_reads_only_what_it_must() {
    let text = "a".repeat(1000) + "...";
    let scan = Regex::new(r"\.+$|,$").unwrap().search(&text);
    assert_eq!(scan.found, Some(1000..1003));
    assert_eq!(scan.first_position, 1000);
}
