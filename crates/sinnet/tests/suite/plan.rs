//! Compiled plans against the models that they were made from.

use sinnet::layers::*;
use sinnet::lower::{Op, Traced};
use sinnet::{
    AnyModel, Backprop, DType, Model, Optimizer, Passes, Result, Sequences, Tensor, Value, chain,
};

use crate::data::{Input, tensors};
use crate::table::{self, LENGTHS, OTHER_BATCHES};
use crate::taggers::{spacy_like_encoder, tagger, words};
use crate::{assert_fails, check_all, compare, random};

/// No pass, each alone, and all.
fn choices() -> Vec<Passes> {
    let switches: [fn(&mut Passes); 6] = [
        |_| {},
        |passes| passes.fuse = true,
        |passes| passes.skip_padding = true,
        |passes| passes.cache_rows = true,
        |passes| passes.cache_windows = true,
        |passes| passes.winograd = true,
    ];
    let only = |switch: fn(&mut Passes)| {
        let mut passes = Passes::none();
        switch(&mut passes);
        passes
    };
    switches.into_iter().map(only).chain([Passes::default()]).collect()
}

/// Fails unless both are the same error, or values of one form with the same numbers.
fn same(expected: Result<Value>, actual: Result<Value>) -> Result<()> {
    let outline = |result: &Result<Value>| match result {
        Ok(value) => {
            let lengths = match value {
                Value::Sequences(list) => list.lengths().to_vec(),
                Value::Ragged(ragged) => ragged.lengths().to_vec(),
                Value::Padded(padded) => [padded.lengths(), padded.indices()].concat(),
                _ => Vec::new(),
            };
            let shapes: Vec<_> = tensors(value)
                .iter()
                .map(|tensor| (tensor.dtype(), tensor.shape().to_vec()))
                .collect();
            format!("{:?} {lengths:?} {shapes:?}", std::mem::discriminant(value))
        }
        Err(error) => error.to_string(),
    };
    if outline(&expected) != outline(&actual) {
        return Err(sinnet::Error::mismatch(outline(&expected), outline(&actual)));
    }
    let numbers = |result: Result<Value>| {
        result
            .iter()
            .flat_map(tensors)
            .flat_map(|tensor| tensor.to_f64_vec().unwrap())
            .collect::<Vec<_>>()
    };
    compare("the outputs", &numbers(expected), &numbers(actual), 1e-4)
}

#[test]
fn every_layer_predicts_the_same_with_each_pass() {
    check_all(table::rows(), |row| {
        let model = row.model(DType::F32)?;
        for passes in choices() {
            let plan = model.compile_with(passes)?;
            for x in OTHER_BATCHES.map(|lengths| row.input.make(lengths)) {
                same(model.predict(&x), plan.predict(&x))
                    .map_err(|error| error.at(format!("{passes:?}")))?;
            }
        }
        // Falling back to the layers would pass all that, so most rows must show one whole program.
        let text = model.compile()?.describe(&row.input.make(&LENGTHS))?;
        let is_left_to_layers = row.name() == "with_debug"
            || [
                Input::Padded,
                Input::PaddedTuple,
                Input::NestedList,
                Input::Words,
                Input::Sentences,
            ]
            .contains(&row.input);
        assert!(
            is_left_to_layers
                || text.matches("\nreturn").count() == 1 && !text.contains("ordinary"),
            "{}: {text}",
            row.call
        );
        Ok(())
    });
}

#[test]
fn taggers_of_any_radius_and_pad_predict_the_same_with_each_pass() -> Result<()> {
    for (radii, pad) in [
        (&[1, 1, 1, 1][..], 4),
        (&[1, 1, 1, 1], 1),
        (&[1, 1, 1], 0),
        (&[1, 1], 9),
        (&[2, 1, 0, 2], 3),
    ] {
        let model = tagger(19, radii, pad, 0.1)?.erase();
        for passes in choices() {
            let plan = model.compile_with(passes)?;
            for (seed, lengths) in (0..).zip([&[5, 0, 1, 70, 2, 2, 33][..], &[1], &[2; 60], &[200]])
            {
                let x = words(lengths, seed).into();
                same(model.predict(&x), plan.predict(&x))
                    .map_err(|error| error.at(format!("{radii:?}, pad {pad}, {passes:?}")))?;
            }
        }
    }
    Ok(())
}

#[test]
fn each_pass_shows_in_the_plan_only_when_it_is_on() -> Result<()> {
    let marks = [
        "+ layer norm",
        "pad rows within 1",
        "cached output",
        "from cached windows",
        "by Winograd",
    ];
    let model = tagger(16, &[1, 1], 2, 0.0)?;
    for (number, passes) in choices().into_iter().enumerate() {
        let text = model.compile_with(passes)?.describe(&words(&[3], 0))?;
        // With every pass, the window reads the cache in place.
        assert_eq!(
            marks.map(|mark| text.contains(mark)),
            [1, 2, 3, 4, 5].map(|own| number == own || (number == 6 && own != 3)),
            "{text}"
        );
    }
    Ok(())
}

#[test]
fn the_cache_changes_no_bit_whatever_it_holds_and_whoever_shares_it() -> Result<()> {
    let (model, batches) =
        (tagger(16, &[1, 1], 2, 0.0)?, Vec::from_iter((0..20).map(|seed| words(&[9, 4], seed))));
    let expected: Vec<Sequences> =
        batches.iter().map(|x| model.compile()?.predict(x)).collect::<Result<_>>()?;
    for cache_bytes in [0, 20_000, 1 << 20] {
        let mut passes = Passes::default();
        passes.cache_bytes = cache_bytes;
        let plan = model.compile_with(passes)?;
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    batches
                        .iter()
                        .zip(&expected)
                        .for_each(|(x, y)| assert_eq!(&plan.predict(x).unwrap(), y))
                });
            }
        });
    }
    Ok(())
}

#[test]
fn later_training_does_not_reach_a_plan() -> Result<()> {
    let (model, x) = (tagger(8, &[1], 1, 0.0)?, words(&[4, 2], 0));
    let (plan, before) = (model.compile()?, model.predict(&x)?);
    let (y, backprop) = model.begin_update(&x)?;
    backprop.call(y)?;
    model.finish_update(&mut Optimizer::adam(0.1))?;
    assert_ne!(model.predict(&x)?, before);
    same(Ok(before.into()), plan.predict(&x).map(Into::into))
}

#[test]
fn a_huge_or_nan_row_spoils_only_its_own_window() -> Result<()> {
    let model = (expand_window(1) >> linear(16)).erase();
    for value in [f32::NAN, 1e12] {
        let mut x = random(&[80, 16], 0);
        model.initialize(&Value::from(x.clone()), None)?;
        x.as_mut_slice::<f32>()?[41 * 16] = value;
        let [expected, actual] =
            [model.predict(&x.clone().into())?, model.compile()?.predict(&x.into())?]
                .map(|y| y.rows().unwrap().to_f64_vec().unwrap());
        compare("rows before", &expected[..40 * 16], &actual[..40 * 16], 1e-4)?;
        compare("rows after", &expected[43 * 16..], &actual[43 * 16..], 1e-4)?;
    }
    Ok(())
}

/// A layer norm magnifies whatever a window of zeros gets from the rows around it.
#[test]
fn windows_far_smaller_than_the_rows_nearby_are_as_exact_as_others() -> Result<()> {
    let block = || residual(expand_window(1) >> maxout(96, 3).normalize());
    for (depth, pad, factor) in [(8, 8, 1.0), (4, 4, 0.0), (1, 0, 0.0), (1, 0, 1e-4), (1, 0, 0.05)]
    {
        let mut rows = random(&[90, 96], 0);
        for start in [9, 22, 35, 48] {
            rows.as_mut_slice::<f32>()?[start * 96..][..3 * 96]
                .iter_mut()
                .for_each(|x| *x *= factor);
        }
        let x = Value::from(Sequences::new(rows, &[61, 6, 23])?);
        let model = with_array(chain((0..depth).map(|_| block())), pad);
        let model = Model::<Sequences, Sequences>::erase(model);
        model.initialize(&x, None)?;
        same(model.predict(&x), model.compile()?.predict(&x))
            .map_err(|error| error.at(format!("depth {depth}, factor {factor}")))?;
    }
    Ok(())
}

#[test]
fn a_plan_refuses_the_sizes_that_its_model_refuses() -> Result<()> {
    let x = words(&[3, 2], 0);
    for pad in [1usize << 45, 1 << 62] {
        let model = tagger(16, &[1], 1, 0.0)?;
        model.child(1)?.set_attr("pad", pad);
        let expected = model.predict(&x).unwrap_err().to_string();
        assert_fails(model.compile()?.predict(&x), &expected);
    }
    let (model, x) = (maxout(2, 257), random(&[3, 2], 0));
    model.initialize(&x, None)?;
    assert_fails(model.compile()?.predict(&x), "1 to 256 pieces");
    Ok(())
}

#[test]
fn other_layers_stay_calls_between_compiled_runs_and_errors_keep_their_paths() -> Result<()> {
    let own =
        Model::new("own", |node, x: Tensor, _| Ok((node.ops().scale(&x, 2.0)?, Backprop::new(Ok))));
    let (model, x): (AnyModel, Value) = (
        chain![relu(4), layer_norm(None), own, relu(3), softmax(2)].erase(),
        random(&[5, 3], 0).into(),
    );
    assert_fails(model.compile(), "chain[0] > relu: param \"W\" has no value yet");
    model.initialize(&x, None)?;
    let plan = model.compile()?;
    same(model.predict(&x), plan.predict(&x))?;
    let text = plan.describe(&x)?;
    assert!(text.contains("relu + layer norm") && text.ends_with("ordinary calls: own"), "{text}");
    assert_fails(
        plan.predict(&random(&[5, 9], 0).into()),
        "chain[0] > relu: expected width 3, got 9",
    );
    Ok(())
}

#[test]
fn a_program_runs_from_an_inner_chain_into_what_follows_it() -> Result<()> {
    let model = spacy_like_encoder(16, 2)?.erase();
    let plan = model.compile()?;
    let x = words(&[5, 0, 40], 0).into();
    same(model.predict(&x), plan.predict(&x))?;
    let text = plan.describe(&x)?;
    assert_eq!(text.matches("\nreturn").count(), 1, "{text}");
    assert!(text.contains("from cached windows") && text.contains("by Winograd"), "{text}");

    let one_column = Sequences::new(Tensor::new([2, 1], vec![1u64, 2])?, &[2])?.into();
    assert_fails(plan.predict(&one_column), "chain[0] > chain[2] > with_array > concatenate[1]");
    same(model.predict(&one_column), plan.predict(&one_column))
}

#[test]
fn describe_says_why_layers_are_not_compiled() -> Result<()> {
    let model = relu(4) >> softmax(2);
    let x = random(&[5, 3], 0);
    model.initialize(&x, None)?;
    for (node, name) in table::params(&model) {
        node.set_param(&name, node.get_param(&name)?.to_float(DType::F64)?)?;
    }
    let text = model.compile()?.describe(&x.to_float(DType::F64)?)?;
    assert!(text.contains("relu, softmax, since relu: expected float32 in the param"), "{text}");
    Ok(())
}

#[test]
fn a_program_that_fails_is_an_error_even_if_its_layers_would_succeed() -> Result<()> {
    // It adds one row to many, which only shows when the steps run.
    let faulty = Model::new("faulty", |_, x: Tensor, _| Ok((x, Backprop::new(Ok)))).with_lowering(
        |lowering, _, x| {
            let x = x.tensor()?;
            let first_row = lowering.graph.select(x, vec![(0..1).into()])?;
            Ok(Traced::Tensor(lowering.graph.push_same_type(Op::Add, &[x, first_row])))
        },
    );
    assert_fails(faulty.compile()?.predict(&random(&[5, 3], 0)), "the compiled plan failed");
    Ok(())
}

#[test]
fn a_step_that_is_left_with_no_rows_gives_what_the_model_gives() -> Result<()> {
    let embed = || HashEmbed::new(16, 10).build() >> maxout(16, 2);
    let from_third = || ints_getitem([Index::Slice { start: Some(2), end: None, step: 1 }]);
    let window = expand_window(1) >> maxout(16, 2);
    for model in [from_third() >> embed(), from_third() >> embed() >> window] {
        let model = model.erase();
        model.initialize(&Value::from(Tensor::new([3], vec![1u64, 2, 3])?), None)?;
        let too_short = Tensor::new([2], vec![1u64, 2])?.into();
        for passes in choices() {
            same(model.predict(&too_short), model.compile_with(passes)?.predict(&too_short))?;
        }
    }
    Ok(())
}
