//! Small data sets that a model learns in a few epochs. A seed fixes each of them.

use std::f64::consts::PI;

use sinnet::RandomStream;

fn pick<T: Copy>(choices: &[T], random: &mut RandomStream) -> T {
    choices[random.below(choices.len())]
}

/// Sentences of a toy grammar in CoNLL-U. Only context tells whether "fish" is a noun or a verb.
pub(crate) fn corpus(sentence_count: usize, seed: u64) -> String {
    const NOUN_PHRASES: [&[&str]; 3] = [&["DET", "NOUN"], &["DET", "ADJ", "NOUN"], &["PROPN"]];
    let mut random = RandomStream::new(seed);
    let mut text = String::new();
    for number in 0..sentence_count {
        text += &format!("# sent_id = {number}\n");
        let subject = pick(&NOUN_PHRASES, &mut random);
        let object = pick(&NOUN_PHRASES, &mut random);
        let tags = [subject, &["VERB"], object, &["PUNCT"]].concat();
        for (id, tag) in (1..).zip(tags) {
            let word = pick(words_with_tag(tag), &mut random);
            text += &format!("{id}\t{word}\t_\t{tag}\t_\t_\t_\t_\t_\t_\n");
        }
        text += "\n";
    }
    text
}

fn words_with_tag(tag: &str) -> &'static [&'static str] {
    match tag {
        "DET" => &["the", "a", "every"],
        "ADJ" => &["old", "quiet", "naïve"],
        "NOUN" => &["fish", "duck", "book", "river"],
        "VERB" => &["fish", "duck", "book", "see"],
        "PROPN" => &["Oslo", "NASA", "B-52"],
        _ => &[".", "!!!!!"],
    }
}

/// A table of short texts. Among words that mean nothing, one or two tell each text's topic.
pub(crate) fn texts(row_count: usize, seed: u64) -> String {
    const TOPICS: [(&str, [&str; 3]); 3] = [
        ("sport", ["goal", "Match", "referee"]),
        ("food", ["café", "soup", "bake"]),
        ("money", ["€", "bank", "42"]),
    ];
    const FILLER: [&str; 8] = ["the", "a", "very", "today", "we", "saw", ",", "!"];
    let mut random = RandomStream::new(seed);
    let mut table = String::from("text,label\n");
    for _ in 0..row_count {
        let (label, cues) = pick(&TOPICS, &mut random);
        let mut words = Vec::new();
        for _ in 0..random.below(8) {
            words.push(pick(&FILLER, &mut random));
        }
        for _ in 0..=random.below(2) {
            words.push(pick(&cues, &mut random));
        }
        random.shuffle(&mut words);
        table += &format!("\"{}\",{label}\n", words.join(" "));
    }
    table
}

/// A table of Friedman's first test function for regression, with noise.
pub(crate) fn friedman(row_count: usize, seed: u64) -> String {
    let mut random = RandomStream::new(seed);
    let mut table = String::from("a,b,c,d,e,target\n");
    for _ in 0..row_count {
        let [a, b, c, d, e] = std::array::from_fn(|_| random.uniform(0.0, 1.0));
        let exact = 10.0 * (PI * a * b).sin() + 20.0 * (c - 0.5).powi(2) + 10.0 * d + 5.0 * e;
        let target = exact + 0.5 * random.normal();
        table += &format!("{a:.4},{b:.4},{c:.4},{d:.4},{e:.4},{target:.2}\n");
    }
    table
}

/// The text and the label of each row of [`texts`].
pub(crate) fn text_rows(row_count: usize, seed: u64) -> Vec<(String, String)> {
    let mut rows = Vec::new();
    for line in texts(row_count, seed).lines().skip(1) {
        let (text, label) = line.rsplit_once(',').unwrap();
        rows.push((text.trim_matches('"').into(), label.into()));
    }
    rows
}

/// Passengers of a ship, as public tables have them: with an id, categories, text, and gaps of
/// several kinds. Women, children and doctors are saved, so three kinds of column matter.
pub(crate) fn passengers(row_count: usize, seed: u64) -> String {
    let mut random = RandomStream::new(seed);
    let mut table = String::from("PassengerId,Name,Sex,Age,Fare,Port,Ticket,label\n");
    for id in 1..=row_count {
        let title = pick(&["Dr", "Mx", "Mx", "Cook"], &mut random);
        let sex = pick(&["female", "male", "male"], &mut random);
        let age = pick(&[4, 9, 30, 41, 52, 63], &mut random) + random.below(3);
        let has_age = random.below(6) > 0;
        let is_saved = sex == "female" || title == "Dr" || (has_age && age < 18);

        let surname = random.below(10_000);
        let age =
            if has_age { age.to_string() } else { pick(&["", "NA", "?"], &mut random).into() };
        let fare = random.uniform(5.0, 90.0);
        let port = pick(&["S", "S", "C", "Q", ""], &mut random);
        let label = if is_saved { "saved" } else { "lost" };
        table += &format!(
            "{id},\"N{surname}, {title} Lee\",{sex},{age},{fare:.2},{port},T{seed}-{id},{label}\n"
        );
    }
    table
}
