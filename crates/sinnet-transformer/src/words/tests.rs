use serde_json::json;
use sinnet::{Order, RandomStream};

use super::*;
use crate::Files;

fn tiny() -> Result<Encoder> {
    Encoder::load(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/encoders/embedder"))
}

/// Words of one to three subwords, and line breaks, which have none.
fn words(count: usize) -> Vec<(&'static str, bool)> {
    const WORDS: [&str; 7] = ["the", "cat", "\n", "in", "Paris", "ox", "!"];
    let mut random = RandomStream::new(count as u64);
    (0..count).map(|_| (WORDS[random.below(WORDS.len())], true)).collect()
}

fn vectors(encoder: &Encoder, texts: &[&WordPieces]) -> Result<Vec<f32>> {
    Ok(encoder.word_vectors()?.predict(&encoder.word_input(texts)?)?.data().to_vec()?)
}

fn assert_close(actual: &[f32], expected: &[f32]) {
    assert_eq!(actual.len(), expected.len());
    for (actual, expected) in actual.iter().zip(expected) {
        assert!((actual - expected).abs() < 1e-4, "{actual} is not {expected}");
    }
}

#[test]
fn a_word_gets_the_mean_of_its_subwords_in_the_running_text() -> Result<()> {
    let encoder = tiny()?;
    let input = encoder.input(&[&encoder.subwords("The ox\n!")?])?;
    let output: Vec<f32> = encoder.model().predict(&input)?.data().to_vec()?;
    let [_, the, o, x, mark, _] = Vec::from_iter(output.chunks(encoder.width()))[..] else {
        panic!("the text has four subwords");
    };
    let ox: Vec<f32> = o.iter().zip(x).map(|(o, x)| (o + x) / 2.0).collect();
    let expected = [the, &ox, &vec![0.0; encoder.width()], mark].concat();

    let words = encoder.split_words([("The", false), ("ox", true), ("\n", false), ("!", false)])?;
    assert_close(&vectors(&encoder, &[&words])?, &expected);
    Ok(())
}

#[test]
fn words_share_no_subword_and_an_enormous_one_is_bounded() -> Result<()> {
    let encoder = tiny()?;
    let joined = encoder.split_words([("lon", false), ("don", false), ("is", true)])?;
    assert_eq!(joined, encoder.split_words([("lon", false), ("don", true), ("is", true)])?);

    let enormous = "a.é".repeat(1 << 20);
    let pieces = encoder.split_words([(enormous.as_str(), false), ("is", true)])?;
    assert_eq!(pieces.counts, [MAX_WORD_SUBWORDS, 1]);
    Ok(())
}

/// An encoder of another family, without weights.
fn with_tokenizer(model_type: &str, name: &str, content: serde_json::Value) -> Result<Encoder> {
    let mut config: serde_json::Value =
        serde_json::from_slice(&tiny()?.files()["config.json"]).unwrap();
    config["model_type"] = model_type.into();
    config["architectures"] = json!(null);
    config["pad_token_id"] = 1.into();
    Encoder::from_files(Files::from([
        ("config.json".into(), config.to_string().into_bytes()),
        ("merges.txt".into(), "Ġ a\n".into()),
        (name.into(), content.to_string().into_bytes()),
    ]))
}

#[test]
fn tokenizers_that_keep_spaces_see_them_as_in_running_text() -> Result<()> {
    let special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"];
    let pieces = special.iter().chain(&["a", "Ġ", "Ġa", "b", ","]);
    let vocab = pieces.enumerate().map(|(id, &piece)| (piece.to_owned(), json!(id)));
    let roberta = with_tokenizer("roberta", "vocab.json", vocab.collect())?;

    let pieces = special.iter().chain(&["a", "▁", "▁a", "b", ","]);
    let scores: Vec<_> = pieces.map(|piece| json!([piece, -1.0])).collect();
    let file = json!({"model": {"type": "Unigram", "unk_id": 3, "vocab": scores}});
    let xlm_roberta = with_tokenizer("xlm-roberta", "tokenizer.json", file)?;

    for encoder in [roberta, xlm_roberta] {
        let pieces = encoder.split_words([("a", false), (",", false), ("b", true), ("a", true)])?;
        assert_eq!(pieces.windows, [encoder.subwords("a, b a")?]);
        // The space before "b" is a subword of its own.
        assert_eq!(pieces.counts, [1, 1, 2, 1]);
    }
    Ok(())
}

#[test]
fn a_part_of_a_long_text_has_the_vectors_of_the_whole() -> Result<()> {
    let encoder = tiny()?;
    let width = encoder.width();
    let words = words(2 * SECTION_WORDS + 10);
    let whole = encoder.split_words(words.clone())?;
    assert!(whole.windows.iter().all(|window| window.ids.len() == encoder.max_length()));
    let expected = vectors(&encoder, &[&whole])?;

    for part in [0..1, 30..90, 1000..1100, 1024..1025, 2040..2058, 5..5] {
        let pieces = encoder.split_some_words(words.len(), part.clone(), |at| words[at])?;
        assert!(pieces.subword_count() <= 3 * part.len() + 3 * encoder.max_length());
        assert_close(
            &vectors(&encoder, &[&pieces])?,
            &expected[part.start * width..part.end * width],
        );
    }
    assert!(encoder.split_some_words(3, 2..4, |at| words[at]).is_err());
    Ok(())
}

#[test]
fn each_row_is_its_own_subword_with_context_on_both_sides() -> Result<()> {
    let encoder = tiny()?;
    let words = words(SECTION_WORDS + 200);
    let pieces = encoder.split_words(words.clone())?;
    let text: String = words.iter().map(|(word, _)| format!(" {word}")).collect();
    let expected: Vec<u32> = encoder.tokenizer().split(&text)?.iter().map(|one| one.id).collect();
    let read: Vec<u32> = pieces.windows.iter().flat_map(|window| window.ids.clone()).collect();

    const CONTEXT: usize = 5;
    assert_eq!(pieces.rows.len(), expected.len());
    for (around, &row) in expected.windows(2 * CONTEXT + 1).zip(&pieces.rows[CONTEXT..]) {
        assert_eq!(&read[row - CONTEXT..=row + CONTEXT], around);
    }
    Ok(())
}

#[test]
fn neither_the_batch_nor_a_plan_changes_a_vector() -> Result<()> {
    let encoder = tiny()?;
    let mut texts = vec![encoder.split_words([("\n", false)])?];
    for count in [0, 3, 70, 0] {
        texts.push(encoder.split_words(words(count))?);
    }
    let mut expected = Vec::new();
    for text in &texts {
        expected.extend(vectors(&encoder, &[text])?);
    }
    let batch = Vec::from_iter(&texts);
    assert_close(&vectors(&encoder, &batch)?, &expected);

    let plan = encoder.word_vectors()?.compile()?;
    let input = encoder.word_input(&batch)?;
    let output = plan.predict(&input)?;
    assert_eq!(output.lengths(), [1, 0, 3, 70, 0]);
    assert_close(&output.data().to_vec()?, &expected);
    let steps = plan.describe(&input)?;
    assert!(!steps.contains("not compiled") && !steps.contains("ordinary calls"), "{steps}");
    Ok(())
}

#[test]
fn batches_without_subwords_pass_in_both_directions() -> Result<()> {
    let encoder = tiny()?;
    let empty = encoder.split_words([])?;
    let blank = encoder.split_words([("\n", false), ("", false)])?;
    for (batch, word_count) in [(vec![], 0), (vec![&empty], 0), (vec![&empty, &blank], 2)] {
        let input = encoder.word_input(&batch)?;
        let (y, backprop) = encoder.word_vectors()?.begin_update(&input)?;
        assert_eq!(y.data().shape(), [word_count, encoder.width()]);
        backprop.call(y.clone())?;
        assert_eq!(encoder.word_vectors()?.compile()?.predict(&input)?.lengths(), y.lengths());
    }
    Ok(())
}

#[test]
fn the_gradients_are_those_of_finite_differences() -> Result<()> {
    const STEP: f32 = 1e-3;
    let encoder = tiny()?;
    let model = encoder.word_vectors()?;
    let texts = [encoder.split_words(words(50))?, encoder.split_words(words(4))?];
    let input = encoder.word_input(&Vec::from_iter(&texts))?;
    let (y, backprop) = model.call(&input, Mode::Evaluate)?;
    let dy = Tensor::from_fn(y.data().shape(), |index| (index as f32).sin())?;
    backprop.call(Sequences::new(dy.clone(), y.lengths())?)?;

    let dot = |left: &Tensor, right: &Tensor| -> Result<f64> {
        let pairs = left.as_slice::<f32>()?.iter().zip(right.as_slice::<f32>()?);
        Ok(pairs.map(|(&left, &right)| f64::from(left) * f64::from(right)).sum())
    };
    for layer in model.walk(Order::PreOrder) {
        for name in layer.param_names() {
            let weights = layer.get_param(&name)?;
            let gradient = layer.get_grad(&name)?;
            let length = dot(&gradient, &gradient)?.sqrt();
            let loss_after = |step: f32| -> Result<f64> {
                let pairs = weights.as_slice::<f32>()?.iter().zip(gradient.as_slice::<f32>()?);
                let moved = pairs.map(|(weight, slope)| weight + step * slope / length as f32);
                layer.set_param(&name, Tensor::new(weights.shape(), moved.collect())?)?;
                dot(model.predict(&input)?.data(), &dy)
            };
            let measured = (loss_after(STEP)? - loss_after(-STEP)?) / f64::from(2.0 * STEP);
            layer.set_param(&name, weights.clone())?;
            assert!((measured / length - 1.0).abs() < 0.01, "{name}: {measured} is not {length}");
        }
    }
    Ok(())
}
