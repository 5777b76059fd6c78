//! Sinnet's own tokenizer rules. `test_own_tokenizer.py` compares them with spaCy.

use sinnet_text::{Attribute, Tokenizer, TokenizerRules, Vocab};

fn tokenizer(language: &str) -> Tokenizer {
    Tokenizer::new(Vocab::blank(language).unwrap(), TokenizerRules::built_in(language)).unwrap()
}

/// Each case has a `¦` where two tokens touch.
#[track_caller]
fn assert_splits(language: &str, cases: &[&str]) {
    let tokenizer = tokenizer(language);
    let mut faults = Vec::new();
    for case in cases {
        let doc = tokenizer.tokenize(&case.replace('¦', "")).unwrap();
        let words: Vec<&str> = doc.tokens().map(|token| token.text()).collect();
        if words.join(" ") != case.replace('¦', " ") {
            faults.push(format!("{case} gave {words:?}"));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn punctuation_of_any_script_comes_off() {
    assert_splits(
        "xx",
        &[
            "Hello¦, world¦!",
            "(¦\"¦Really¦?!¦\"¦) Well¦... no¦--¦never¦.",
            "„¦Ja¦“¦, «¦oui¦»¦, ¿¦qué¦? 「¦はい¦」¦。",
            "यह हिंदी है¦। هل أنت بخير¦؟ cafe\u{301}¦.",
            "It ended¦.¦Then one¦,¦two¦;¦three¦—¦four¦(¦five¦)",
            "**¦bold¦** _¦slanted¦_ snake_case AT&T O'Neill col·legi EU:n",
            "J. R. Smith¦, J.¦Smith¦, the U.S. and e.g. a Ph.D.",
        ],
    );
}

#[test]
fn numbers_stay_whole_and_lose_their_units() {
    assert_splits(
        "xx",
        &[
            "$¦1,200.50¦, 3,5¦€¦, US$¦5¦, 12¦% and -4¦°C¦.",
            "5¦km 10¦-¦20¦kg 7:30¦pm 9¦a.m. .5 21st 1990s '90s",
            "2024-03-01 1/2/2024 555-0100 +1-202-555-0100 1990¦-¦1995 #¦1",
        ],
    );
}

#[test]
fn addresses_and_emoji_stay_whole() {
    assert_splits(
        "xx",
        &[
            "(¦https://example.com/a-b/5km?q=1&r=2¦)¦, www.example.org/¦.",
            "<¦ann-marie.lee+x@mail.example.org¦> my-site.example.net/a,b notes-2.txt",
            "@ann_5m¦: #new2km¦! C++¦, C#¦.",
            "fine¦:) :-( <3 ;D",
            "yes¦!¦👍🏽¦👍 a¦👩\u{200d}👩\u{200d}👧¦b 🇳🇴¦🇸🇪 ❤\u{fe0f}¦1\u{fe0f}\u{20e3}",
        ],
    );
}

#[test]
fn english_splits_its_contractions_and_at_the_borders_of_names() {
    assert_splits(
        "en",
        &[
            "I¦'m sure they¦’ll say we ca¦n't¦, DO¦N'T and should¦n't¦'ve¦.",
            "You can¦not¦, i do¦nt wan¦na¦, so do I¦.",
            "Bob¦'s¦, the Smiths¦' and Ann¦’s¦/¦Bob¦’s",
            "London¦-¦based U.S.¦-¦led New York¦/¦Boston anti¦-¦Paris",
            "non-stop e-mail well¦-¦known",
            "Mr. Lee of Acme Inc.¦, St.¦Louis¦, on Jan. 5¦, etc.",
            // Text that is already split stays as it is.
            "He 's here , is n't he ? We 'll see .",
        ],
    );
}

#[test]
fn a_language_gets_only_its_own_rules() {
    assert_splits("fr", &["L'¦homme dont j’¦ai parlé jusqu'¦à aujourd'hui"]);
    assert_splits("it", &["un'¦idea dell'¦anno"]);
    assert_splits("ca", &["l'¦escola d'¦art"]);
    assert_splits("de", &["im Haus gibt's l'eau"]);
}

#[test]
fn contractions_have_the_norms_of_their_full_forms() {
    let doc = tokenizer("en").tokenize("We’re sure it won't").unwrap();
    let norms: Vec<_> = doc.tokens().filter_map(|token| token.string(Attribute::Norm)).collect();
    assert_eq!(norms, ["we", "are", "sure", "it", "will", "not"]);
}

#[test]
fn rules_come_back_from_their_bytes() {
    for rules in [TokenizerRules::built_in("en"), TokenizerRules::default()] {
        let bytes = rules.to_bytes().unwrap();
        assert_eq!(TokenizerRules::from_bytes(&bytes).unwrap(), rules);
        assert!(TokenizerRules::from_bytes(&bytes[..bytes.len() - 1]).is_err());
    }
}
