//! Compiled plans against the models that they were made from.

use sinnet::layers::*;
use sinnet::lower::{Op, Traced};
use sinnet::{
    AnyModel, Backprop, DType, Error, Model, Optimizer, Passes, Result, Sequences, Tensor, Value,
    chain,
};

use crate::data::{Input, floats, tensors};
use crate::table::{self, LENGTHS, OTHER_BATCHES};
use crate::taggers::{spacy_like_encoder, tagger, words};
use crate::{assert_fails, check_all, compare, random};

/// No passes but the one that `enable` turns on.
fn only(enable: fn(&mut Passes)) -> Passes {
    let mut passes = Passes::none();
    enable(&mut passes);
    passes
}

/// No pass, each alone, and all.
fn pass_choices() -> [Passes; 8] {
    [
        Passes::none(),
        only(|passes| passes.fuse = true),
        only(|passes| passes.skip_padding = true),
        only(|passes| passes.fold_tables = true),
        only(|passes| passes.cache_rows = true),
        only(|passes| passes.cache_windows = true),
        only(|passes| passes.winograd = true),
        Passes::default(),
    ]
}

/// Fails unless both are the same error, or values of one form with the same numbers.
fn same(expected: Result<Value>, actual: Result<Value>) -> Result<()> {
    if outline(&expected) != outline(&actual) {
        return Err(Error::mismatch(outline(&expected), outline(&actual)));
    }
    match (expected, actual) {
        (Ok(expected), Ok(actual)) => {
            compare("the outputs", &numbers(&expected), &numbers(&actual), 1e-4)
        }
        _ => Ok(()),
    }
}

/// All of a result but its numbers: an error's message, or a value's kind, lengths and shapes.
fn outline(result: &Result<Value>) -> String {
    let value = match result {
        Ok(value) => value,
        Err(error) => return error.to_string(),
    };
    let lengths = match value {
        Value::Sequences(list) => list.lengths().to_vec(),
        Value::Ragged(ragged) => ragged.lengths().to_vec(),
        Value::Padded(padded) => [padded.lengths(), padded.indices()].concat(),
        _ => Vec::new(),
    };
    let mut outline = format!("{:?} {lengths:?}", std::mem::discriminant(value));
    for tensor in tensors(value) {
        outline.push_str(&format!(" {} {:?}", tensor.dtype(), tensor.shape()));
    }
    outline
}

/// All floats and integers in `value`.
fn numbers(value: &Value) -> Vec<f64> {
    tensors(value).iter().flat_map(|tensor| tensor.to_f64_vec().unwrap()).collect()
}

/// How many compiled programs a plan's description shows.
fn program_count(description: &str) -> usize {
    description.matches("\nreturn").count()
}

#[test]
fn every_layer_predicts_the_same_with_each_pass() {
    check_all(table::rows(), |row| {
        let model = row.model(DType::F32)?;
        for passes in pass_choices() {
            let plan = model.compile_with(passes)?;
            for x in OTHER_BATCHES.map(|lengths| row.input.make(lengths)) {
                same(model.predict(&x), plan.predict(&x))
                    .map_err(|error| error.at(format!("{passes:?}")))?;
            }
        }
        // Falling back to the layers would pass all that, so most rows must show one whole program.
        let text = model.compile()?.describe(&row.input.make(&LENGTHS))?;
        let is_left_to_layers =
            row.name() == "with_debug" || row.input == Input::Padded || !row.input.can_be_lowered();
        if !is_left_to_layers {
            assert_eq!(program_count(&text), 1, "{}: {text}", row.call);
            assert!(!text.contains("ordinary"), "{}: {text}", row.call);
        }
        Ok(())
    });
}

#[test]
fn taggers_of_any_radius_and_pad_predict_the_same_with_each_pass() -> Result<()> {
    let radii_and_pads: [(&[usize], usize); 5] =
        [(&[1, 1, 1, 1], 4), (&[1, 1, 1, 1], 1), (&[1, 1, 1], 0), (&[1, 1], 9), (&[2, 1, 0, 2], 3)];
    let batches: [&[usize]; 4] = [&[5, 0, 1, 70, 2, 2, 33], &[1], &[2; 60], &[200]];
    for (radii, pad) in radii_and_pads {
        let model = tagger(19, radii, pad, 0.1)?.erase();
        for passes in pass_choices() {
            let plan = model.compile_with(passes)?;
            for (seed, lengths) in (0..).zip(batches) {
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
    const FUSED: &str = "+ layer norm";
    const SKIPPED_PADDING: &str = "pad rows within 1";
    const CACHED_ROWS: &str = "cached output";
    const CACHED_WINDOWS: &str = "from cached windows";
    const WINOGRAD: &str = "by Winograd";
    let cases: [(Passes, &[&str]); 7] = [
        (Passes::none(), &[]),
        (only(|passes| passes.fuse = true), &[FUSED]),
        (only(|passes| passes.skip_padding = true), &[SKIPPED_PADDING]),
        (only(|passes| passes.cache_rows = true), &[CACHED_ROWS]),
        (only(|passes| passes.cache_windows = true), &[CACHED_WINDOWS]),
        (only(|passes| passes.winograd = true), &[WINOGRAD]),
        // The window reads the cached rows in place, so they are no step of their own.
        (Passes::default(), &[FUSED, SKIPPED_PADDING, CACHED_WINDOWS, WINOGRAD]),
    ];
    let model = tagger(16, &[1, 1], 2, 0.0)?;
    for (passes, expected) in cases {
        let text = model.compile_with(passes)?.describe(&words(&[3], 0))?;
        for mark in [FUSED, SKIPPED_PADDING, CACHED_ROWS, CACHED_WINDOWS, WINOGRAD] {
            assert_eq!(text.contains(mark), expected.contains(&mark), "{mark:?} in {text}");
        }
    }
    Ok(())
}

#[test]
fn wide_tables_are_folded_into_the_layer_after_them() -> Result<()> {
    const FOLDED: &str = "from folded tables";
    let is_folded = |model: &AnyModel, passes, x: &Value| -> Result<bool> {
        Ok(model.compile_with(passes)?.describe(x)?.contains(FOLDED))
    };
    let x = Value::from(words(&[5, 0, 1, 70], 0));
    for model in [tagger(67, &[1, 1], 2, 0.1)?.erase(), spacy_like_encoder(64, 1)?.erase()] {
        for passes in pass_choices() {
            assert_eq!(is_folded(&model, passes, &x)?, passes.fold_tables);
            same(model.predict(&x), model.compile_with(passes)?.predict(&x))
                .map_err(|error| error.at(format!("{passes:?}")))?;
        }
    }
    assert!(!is_folded(&tagger(63, &[1], 1, 0.0)?.erase(), Passes::default(), &x)?);

    // Tables of different sizes, whose columns are out of order, on signed ids with pad rows.
    let table = |width, rows, column| HashEmbed::new(width, rows).column(column).seed(3).build();
    let ids = Tensor::from_fn([9, 3], |at| at as i32 - 12)?;
    let x = Value::from(Sequences::new(ids, &[4, 5])?);
    let cases = [
        ((table(64, 30, 2) | table(80, 7, 0)) >> relu(5), true),
        (table(64, 30, 1) >> maxout(18, 2) >> expand_window(1), true),
        // A window mixes rows, and these products would take more than 64 MiB.
        (table(64, 30, 1) >> expand_window(1) >> relu(5), false),
        (table(64, 4097, 1) >> relu(4096), false),
    ];
    for (layers, expected) in cases {
        let model = Model::<Sequences, Sequences>::erase(with_array(layers, 3));
        model.initialize(&x, None)?;
        assert_eq!(is_folded(&model, Passes::default(), &x)?, expected);
        same(model.predict(&x), model.compile()?.predict(&x))?;
    }
    Ok(())
}

#[test]
fn the_cache_changes_no_bit_whatever_it_holds_and_whoever_shares_it() -> Result<()> {
    let model = tagger(16, &[1, 1], 2, 0.0)?;
    let batches: Vec<Sequences> = (0..20).map(|seed| words(&[9, 4], seed)).collect();
    // A fresh plan for each batch has an empty cache.
    let expected: Vec<Sequences> =
        batches.iter().map(|x| model.compile()?.predict(x)).collect::<Result<_>>()?;
    for cache_bytes in [0, 20_000, 1 << 20] {
        let mut passes = Passes::default();
        passes.cache_bytes = cache_bytes;
        let plan = model.compile_with(passes)?;
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for (x, y) in batches.iter().zip(&expected) {
                        assert_eq!(&plan.predict(x).unwrap(), y);
                    }
                });
            }
        });
    }
    Ok(())
}

#[test]
fn later_training_does_not_change_a_plan() -> Result<()> {
    let model = tagger(8, &[1], 1, 0.0)?;
    let x = words(&[4, 2], 0);
    let plan = model.compile()?;
    let before = model.predict(&x)?;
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
        // Row 41 is in the windows of rows 40 to 42.
        let x = Value::from(x);
        let expected = floats(&model.predict(&x)?);
        let actual = floats(&model.compile()?.predict(&x)?);
        compare("rows before", &expected[..40 * 16], &actual[..40 * 16], 1e-4)?;
        compare("rows after", &expected[43 * 16..], &actual[43 * 16..], 1e-4)?;
    }
    Ok(())
}

/// Winograd's method mixes neighbouring rows, so their rounding errors can end up in a window of
/// zeros, where a layer norm would magnify them.
#[test]
fn windows_far_smaller_than_the_rows_nearby_are_as_exact_as_others() -> Result<()> {
    let block = || residual(expand_window(1) >> maxout(96, 3).normalize());
    for (depth, pad, factor) in [(8, 8, 1.0), (4, 4, 0.0), (1, 0, 0.0), (1, 0, 1e-4), (1, 0, 0.05)]
    {
        let mut rows = random(&[90, 96], 0);
        for first_row in [9, 22, 35, 48] {
            let window = first_row * 96..(first_row + 3) * 96;
            for value in &mut rows.as_mut_slice::<f32>()?[window] {
                *value *= factor;
            }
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
    let model = maxout(2, 257);
    let x = random(&[3, 2], 0);
    model.initialize(&x, None)?;
    assert_fails(model.compile()?.predict(&x), "1 to 256 pieces");
    Ok(())
}

#[test]
fn other_layers_stay_calls_between_compiled_runs_and_errors_keep_their_paths() -> Result<()> {
    let own =
        Model::new("own", |node, x: Tensor, _| Ok((node.ops().scale(&x, 2.0)?, Backprop::new(Ok))));
    let model: AnyModel = chain![relu(4), layer_norm(None), own, relu(3), softmax(2)].erase();
    let x = Value::from(random(&[5, 3], 0));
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
    assert_eq!(program_count(&text), 1, "{text}");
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
fn a_batch_that_is_too_large_for_a_program_is_left_to_the_layers() -> Result<()> {
    const RADIUS: usize = 1 << 15;
    // Its steps make each row's whole window, only to pick the row out of it again.
    let identity = Model::new("identity", |_, x: Tensor, _| Ok((x, Backprop::new(Ok))))
        .with_lowering(|lowering, _, x| {
            let x = x.tensor()?;
            let wide = lowering.graph.type_of(x).with_width(2 * RADIUS + 1);
            let windows = lowering.graph.push(Op::Window { radius: RADIUS }, [x], wide);
            let middle = RADIUS as i64;
            let index = vec![(..).into(), (middle..middle + 1).into()];
            Ok(Traced::Tensor(lowering.graph.select(windows, index)?))
        });
    let plan = identity.compile()?;
    let small = random(&[3, 1], 0);
    let too_large = random(&[Tensor::MAX_LEN / RADIUS, 1], 1);
    // The program still serves the batches that follow the large one.
    for (x, is_compiled) in [(&small, true), (&too_large, false), (&small, true)] {
        assert_eq!(&plan.predict(x)?, x);
        let text = plan.describe(x)?;
        assert_eq!(program_count(&text), 1, "{text}");
        assert_eq!(text.contains("not compiled for this batch"), !is_compiled, "{text}");
    }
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
        for passes in pass_choices() {
            same(model.predict(&too_short), model.compile_with(passes)?.predict(&too_short))?;
        }
    }
    Ok(())
}
