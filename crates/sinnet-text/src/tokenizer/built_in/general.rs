//! The rules that hold for any language.

use super::Parts;
use super::classes::{APOSTROPHE, LETTER, any_of, capital, emoji, mark, small_letter};

/// A run of the characters of one of these is one token, such as `?!`, `...` or `--`.
const RUNS: [&str; 15] =
    ["[.!?…]", "-", "—", "=", "_", r"\*", r"\+", "~", "#", "<", ">", "/", r"\$", "['‘’]", "`"];

/// These are split off a number. `s` is not among them, because of `1990s`.
const UNITS: &str = "mm cm m km ft yd mi mg g kg lb lbs oz ml mph kph kmh ms sec secs min mins \
    hr hrs yr yrs k K M bn kb kB KB mb MB gb GB TB Hz kHz MHz GHz kW kWh MW am pm AM PM";

const EMOTICON_EYES: [&str; 6] = [":", ":-", ";", ";-", "=", ":'"];
const EMOTICON_MOUTHS: [&str; 10] = [")", "))", ")))", "(", "((", "D", "P", "p", "/", "|"];
const OTHER_EMOTICONS: &str = "(: :o :O :-o :-O :* :-* :] :[ <3 </3 ^_^ ^^ ^.^ -_- -.- >_< >.<";
const NAMES_WITH_MARKS: &str = "C++ c++ C# c# F# °C °F km/h";

pub(super) fn add_rules(parts: &mut Parts) {
    add_runs_and_emoji(parts);
    add_prefixes(parts);
    add_suffixes(parts);
    add_infixes(parts);
    add_addresses_and_numbers(parts);

    for eyes in EMOTICON_EYES {
        for mouth in EMOTICON_MOUTHS {
            parts.keep_whole(&format!("{eyes}{mouth}"));
        }
    }
    for word in OTHER_EMOTICONS.split(' ').chain(NAMES_WITH_MARKS.split(' ')) {
        parts.keep_whole(word);
    }
}

/// These are tokens wherever they stand.
fn add_runs_and_emoji(parts: &mut Parts) {
    let mut patterns = vec![emoji()];
    for member in RUNS {
        patterns.push(format!("(?<!{member}){member}{{2,}}"));
    }
    parts.prefixes.extend(patterns.clone());
    parts.suffixes.extend(patterns.clone());
    parts.infixes.extend(patterns);
}

/// Any mark comes off the start of a word, but for those that belong to it.
fn add_prefixes(parts: &mut Parts) {
    let name = r"@\w";
    let hashtag = format!("#{LETTER}");
    let signed_number = r"[-+−]\d";
    let fraction_or_extension = r"\.(?:\d|[a-z]{2,4}(?!\w))";
    let short_year = format!(r"{APOSTROPHE}\d\ds?(?![\w'’])");
    let belongs = any_of([name, &hashtag, signed_number, fraction_or_extension, &short_year]);
    parts.prefixes.push(format!("(?!{belongs}){}", mark()));

    let dollar_of_a_country = r"[A-Z]{1,2}\$(?!\D)";
    parts.prefixes.push(dollar_of_a_country.into());
}

/// Any mark comes off the end of a word.
fn add_suffixes(parts: &mut Parts) {
    // A URL may end in one of these. They are left to the infixes, which spare URLs.
    let end_of_url = "[-/=]";
    parts.suffixes.push(format!(r"(?!\.|{end_of_url}){}", mark()));

    let not_after_initial = format!("(?<!^{})", capital());
    let not_after_dotted_letters = format!(r"(?<!{LETTER}\.{LETTER})");
    parts.suffixes.push(format!(r"{not_after_initial}{not_after_dotted_letters}\."));
}

fn add_infixes(parts: &mut Parts) {
    let capital = capital();
    let small = small_letter();

    // As in `AT&T`, `O'Neill`, `snake_case`, Catalan's `l·l` and Hebrew's abbreviations.
    let part_of_words = r"[&'’`´_@#%·׳״]";
    let has_own_rule = r"[-.,:/]";
    parts.infixes.push(format!("(?!{part_of_words}|{has_own_rule}){}", mark()));
    parts.infixes.push(r"(?<=\d)%".into());

    // Between digits these make one number, date or time.
    parts.infixes.push(r"(?<!\d)[,/]|[,/](?!\d)".into());
    // Before a small letter a colon may join an ending to an abbreviation, as in Finnish `EU:n`.
    parts.infixes.push(format!(r"(?<={small}):|(?<!\d):(?=\d)|:(?!\d|{small})"));
    // A sentence's end with no space after it. A known abbreviation gets its period back later.
    parts.infixes.push(format!(r"(?<={LETTER}{small}|\d\d)\.(?={capital}{small}|\W)"));
    // An initial keeps its period, as in `J.Smith`.
    parts.infixes.push(format!(r"(?<=\b{capital}\.)(?={capital}{small}{small})"));

    let mut not_after_bound_prefix = String::new();
    for prefix in &parts.bound_prefixes {
        not_after_bound_prefix += &format!(r"(?<!\b(?i:{prefix})-)");
    }
    parts.infixes.push(format!("-(?:(?!{small})|{not_after_bound_prefix})"));

    let unit = any_of(UNITS.split_whitespace().chain([r"[ap]\.m\.?"]));
    parts.infixes.push(format!(r"(?<=\d){unit}(?!\w)"));
}

fn add_addresses_and_numbers(parts: &mut Parts) {
    let url = r"(?:[A-Za-z]{2,10}://|www\.|mailto:)\S+";
    let host_or_file = r"(?:[\w-]+\.)+(?:[a-z]{2,4}|[A-Z]{3})(?::\d+)?(?:[/?#]\S*)?";
    let email = r"[\w.+%'-]+@[\w-]+(?:\.[\w-]+)*";
    let name_or_hashtag = r"[@#]\w+";
    // Two numbers with a hyphen are mostly a range, and are split.
    let date_or_phone = r"\+?\d+(?:-\d+){2,}|\d{3}-\d{4}";
    let patterns = [url, host_or_file, email, name_or_hashtag, date_or_phone];
    parts.unbroken.extend(patterns.map(String::from));
}
