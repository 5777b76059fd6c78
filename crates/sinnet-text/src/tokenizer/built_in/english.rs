//! English contractions, possessives and abbreviations.

use super::classes::APOSTROPHE;
use super::{Parts, SpecialToken};

/// The endings that are words of their own, each with its norm.
const CLITICS: [(&str, &str); 7] = [
    ("n't", "not"),
    ("'m", "am"),
    ("'re", "are"),
    ("'ve", "have"),
    ("'ll", "will"),
    // These two stand for several words.
    ("'d", "'d"),
    ("'s", "'s"),
];

/// The verbs that take `n't`. What follows `=` is the norm.
const NEGATED_VERBS: &str = "do does did is are was were has have had could should would might \
    must need ca=can wo=will sha=shall ai";

/// The words that get special cases with `'re`, `'ve` and `'ll`, for the sake of those norms.
const PRONOUNS: &str = "i you he she it we they who that there what";

/// Words that are written as one. A `|` is a border between tokens, and a norm follows `=`.
/// Those that lack an apostrophe are here only if they are seldom another word.
const FUSED_WORDS: &str = "can|not gon=going|na=to wan=want|na=to got|ta=to out|ta=of \
    lem=let|me gim=give|me du=do|n=not|no=know i|'m=am i|m=am i|ve=have you|re=are you|ve=have \
    they|re=are they|ve=have that|s='s what|s='s there|s='s he|s='s she|s='s \
    could|'ve=have should|'ve=have would|'ve=have y'=you|all";

/// Words that keep their marks.
const SHORT_FORMS: &str = "'em=them 'til=until 'cause=because w/=with w/o=without b/c=because n/a";

/// These keep their period. None is a common word at the end of a sentence.
const ABBREVIATIONS: &str = "\
    Mr Mrs Ms Messrs Dr Drs Prof Rev Fr Hon Pres Gov Sen Sens Rep Reps Gen Col Maj Capt Lt Sgt Adm \
    Jr Sr Esq St Ste Mt Ft Ave Blvd Rd Hwy Apt Inc Corp Co Ltd Bros Dept Univ Assn \
    Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec Mon Tue Tues Wed Thu Thur Thurs Fri Sat \
    Ala Ariz Calif Colo Conn Fla Ga Kan Ky Md Mich Minn Neb Nev Okla Tenn Va Vt Wis Wyo \
    Attn Ext Fig Tel Vol approx cf dept etc ext inc mr mrs dr pp st v viz vol vs";

const BOUND_PREFIXES: &str = "anti bi co counter cross de e ex inter intra macro micro mid mis \
    multi neo non over post pre pro pseudo re semi sub super tri ultra un";

pub(super) fn add_rules(parts: &mut Parts) {
    let mut endings = Vec::new();
    for (clitic, norm) in CLITICS {
        endings.push(clitic.replace('\'', APOSTROPHE));
        // Text that is already split has it alone.
        add_spellings(parts, &format!("{clitic}={norm}"));
    }
    let clitic = format!(r"(?<=[\w.])(?i:{})", endings.join("|"));
    // Before another infix, as in `Ann's/Bob's`.
    parts.infixes.push(format!(r"{clitic}(?!\w)"));
    parts.suffixes.push(clitic);

    for verb in NEGATED_VERBS.split_whitespace() {
        add_spellings(parts, &format!("{verb}|n't=not"));
        add_spellings(parts, &format!("{verb}|nt=not"));
    }
    for pronoun in PRONOUNS.split_whitespace() {
        for clitic in ["'re=are", "'ve=have", "'ll=will"] {
            add_spellings(parts, &format!("{pronoun}|{clitic}"));
        }
    }
    for word in FUSED_WORDS.split_whitespace().chain(SHORT_FORMS.split_whitespace()) {
        add_spellings(parts, word);
    }
    for abbreviation in ABBREVIATIONS.split_whitespace() {
        parts.keep_whole(&format!("{abbreviation}."));
    }
    // It is the pronoun more often than an initial.
    parts.add_case(read_case("I|."));
    parts.bound_prefixes.extend(BOUND_PREFIXES.split_whitespace());
}

/// The tokens of a case such as `gon=going|na=to`.
fn read_case(case: &str) -> Vec<SpecialToken> {
    let read_token = |token: &str| match token.split_once('=') {
        Some((orth, norm)) => SpecialToken { orth: orth.into(), norm: Some(norm.into()) },
        None => SpecialToken { orth: token.into(), norm: None },
    };
    case.split('|').map(read_token).collect()
}

/// Adds a case as it is and with a capital, each with both kinds of apostrophe.
fn add_spellings(parts: &mut Parts, case: &str) {
    for apostrophe in ["'", "’"] {
        let mut tokens = read_case(case);
        for token in &mut tokens {
            token.orth = token.orth.replace('\'', apostrophe);
        }
        parts.add_case(tokens.clone());
        if let Some(first_letter) = tokens[0].orth.get_mut(..1) {
            first_letter.make_ascii_uppercase();
        }
        parts.add_case(tokens);
    }
}
