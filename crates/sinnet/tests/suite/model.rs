//! A model's state and tree.

use std::sync::Arc;

use sinnet::initializers::constant_init;
use sinnet::layers::*;
use sinnet::{
    Backprop, Mode, Model, Node, Order, Presence, Result, Sequences, Tensor, Value, chain,
};

use crate::{assert_fails, random};

fn named(name: &str, children: &[&Node]) -> Node {
    let node = Node::from(noop::<Tensor>());
    node.set_name(name);
    node.set_children(children.iter().copied().cloned().collect()).unwrap();
    node
}

fn names(root: &Node, order: Order) -> String {
    root.walk(order).iter().map(Node::name).collect::<Vec<_>>().join(" ")
}

#[test]
fn dims_params_and_refs_are_unknown_declared_or_set() -> Result<()> {
    let model = noop::<Tensor>().with_dim("n", None).with_param("W", &["n"], constant_init(2.0));
    model.set_ref("me", None)?;
    let presence = || [model.has_dim("n"), model.has_param("W"), model.has_ref("me")];
    assert_eq!(
        [model.has_dim("x"), model.has_param("x"), model.has_ref("x")],
        [Presence::Unknown; 3]
    );
    assert_eq!(presence(), [Presence::Declared; 3]);
    assert_fails(model.get_dim("n"), "dim \"n\" has no value yet");
    assert_fails(model.get_param("w"), "unknown param \"w\"; did you mean \"W\"?");
    assert_fails(model.set_dim("m", 1), "unknown dim");
    assert_fails(model.initialize(None, None), "noop: cannot infer dim \"n\"");
    assert_fails(model.set_ref("me", Some(&noop::<Tensor>())), "outside this one's tree");

    model.set_dim("n", 5)?;
    assert_fails(model.set_dim("n", 2), "expected n 5, got 2");
    model.force_dim("n", 2)?;
    model.initialize(None, None)?;
    model.set_ref("me", Some(&model))?;
    assert_eq!(presence(), [Presence::Set; 3]);
    assert_eq!(model.get_param("W")?.as_slice::<f32>()?, [2.0, 2.0]);
    assert_fails(
        model.set_param("W", random(&[3], 0)),
        "expected param \"W\" of shape [2], got [3]",
    );
    model.set_grad("W", &random(&[2], 0))?;
    model.initialize(None, None)?;
    assert!(!model.has_grad("W"));
    assert_fails(model.force_dim("n", 3), "expected n 2, got 3");
    Ok(())
}

#[test]
fn gradients_add_up_without_touching_the_callers_tensor() -> Result<()> {
    let model = noop::<Tensor>();
    let ones = Tensor::new([2], vec![1.0f32; 2])?;
    assert_fails(model.set_grad("W", &ones), "unknown param");
    model.set_param("W", random(&[2], 0))?;
    assert!(!model.has_grad("W") && model.get_gradients().is_empty());
    model.set_grad("W", &ones)?;
    model.inc_grad("W", &ones)?;
    let (_, _, gradient) = &model.get_gradients()[0];
    assert_eq!(gradient.as_slice::<f32>()?, [2.0, 2.0]);
    assert_eq!(model.grad_names(), ["W"]);
    assert_eq!(ones.as_slice::<f32>()?, [1.0, 1.0]);
    assert_fails(model.inc_grad("W", &random(&[3], 0)), "to be float32 [2], got float32 [3]");
    Ok(())
}

#[test]
fn initialize_infers_dims_through_the_tree() -> Result<()> {
    let last = softmax(None);
    let open = linear(None);
    let model = chain![
        relu(3) | linear(2),
        linear(6) + open.clone(),
        residual(relu(None)).normalize(),
        last.clone()
    ];
    model.initialize(&random(&[2, 4], 0), &Tensor::new([2], vec![6, 0])?)?;
    assert_eq!(open.get_param("W")?.shape(), [6, 5]);
    assert_eq!(last.get_param("W")?.shape(), [7, 6]);
    assert_eq!(model.get_dim("nI")?, 4);
    assert_eq!(model.get_dim("nO")?, 7);
    Ok(())
}

#[test]
fn errors_give_the_layers_path_and_both_values() -> Result<()> {
    let model = relu(96) >> residual(maxout(96, 3).with_dim("nI", 288));
    assert_fails(
        model.initialize(&random(&[2, 4], 0), None),
        "chain[1] > residual > maxout: expected nI 288, got 96",
    );
    model.initialize(None, None)?;
    assert_fails(
        model.predict(&random(&[2, 4], 0)),
        "chain[1] > residual > maxout: expected width 288, got 96",
    );
    assert_fails(
        relu(2).predict(&random(&[2, 4], 0)),
        "relu: param \"W\" has no value yet: initialize or load",
    );

    let erased = list2ragged().erase() >> relu(2).erase();
    let sequences = Sequences::new(random(&[2, 4], 0), &[2])?;
    assert_fails(
        erased.initialize(&Value::from(sequences), None),
        "chain[1] > relu: expected a Tensor, got a Ragged",
    );
    let (_, backprop) = dropout(0.5).begin_update(&random(&[2, 4], 0))?;
    assert_fails(
        backprop.call(random(&[4], 0)),
        "dropout: expected a gradient that is of shape [2, 4], got [4]",
    );
    Ok(())
}

#[test]
fn a_very_deep_tree_is_refused_and_freed_without_overflowing_the_stack() {
    let mut deep = noop::<Tensor>();
    for _ in 0..50_000 {
        // A chain's name spells out its children, and would grow with each level.
        deep.set_name("short");
        deep = deep >> noop();
    }
    assert_fails(deep.predict(&random(&[1], 0)), "nest deeper than the limit of 200");
}

#[test]
fn modes_decide_dropout_and_the_callback() -> Result<()> {
    let model = dropout(0.5);
    let x = random(&[10, 10], 0);
    assert_ne!(model.begin_update(&x)?.0, model.begin_update(&x)?.0);
    let (y, backprop) = model.call(&x, Mode::Evaluate)?;
    assert_eq!(y, x);
    assert_eq!(backprop.call(x.clone())?, x);
    let (_, backprop) = model.call(&x, Mode::Predict)?;
    assert_fails(backprop.call(x.clone()), "keeps nothing");
    assert_eq!(model.set_dropout_rate(1.0), 1);
    assert!(model.begin_update(&x)?.0.as_slice::<f32>()?.iter().all(|&y| y == 0.0));
    assert_eq!(model.change_attr_values("relu", "is_enabled", false), 0);
    assert_eq!(model.change_attr_values("dropout", "is_enabled", false), 1);
    assert_eq!(model.begin_update(&x)?.0, x);
    Ok(())
}

#[test]
fn walks_visit_a_shared_layer_once() {
    let shared = named("shared", &[]);
    let root = named("root", &[&named("a", &[&named("c", &[]), &shared]), &named("b", &[&shared])]);
    assert_eq!(names(&root, Order::BreadthFirst), "root a b c shared");
    assert_eq!(names(&root, Order::PreOrder), "root a c shared b");
    assert_eq!(names(&root, Order::PostOrder), "c shared a b root");
    assert_fails(shared.set_children(vec![root]), "cannot contain itself");
}

#[test]
fn a_copy_is_independent_and_keeps_sharing() -> Result<()> {
    let layer = linear(2);
    let model = layer.clone() >> layer.clone();
    model.initialize(&random(&[1, 2], 0), None)?;
    model.set_ref("layer", Some(&layer))?;
    let copy = model.copy()?;
    let before = model.to_bytes()?;
    assert_eq!(copy.to_bytes()?, before);
    assert_eq!(copy.child(0)?, copy.child(1)?);
    assert_ne!(copy.child(0)?, *layer);
    assert_eq!(copy.get_ref("layer")?, copy.child(0)?);
    copy.child(0)?.set_param("b", random(&[2], 1))?;
    assert_eq!(model.to_bytes()?, before);
    Ok(())
}

#[test]
fn operators_leave_their_operands_unchanged() {
    let pair = relu(1) | relu(1);
    let sum = relu(1) + relu(1);
    let wider = pair.clone() | linear(1);
    let longer = sum.clone() + linear(1);
    assert_eq!([&pair, &sum, &wider, &longer].map(|model| model.children().len()), [2, 2, 3, 3]);
    assert_eq!(wider.name(), "relu|relu");
}

#[test]
fn nodes_can_be_removed_replaced_and_wrapped() -> Result<()> {
    let leaf = named("leaf", &[]);
    let other = named("other", &[]);
    let branch = named("branch", &[&leaf]);
    let root = named("root", &[&branch, &other]);
    root.set_ref("leaf", Some(&leaf))?;

    let wrapper = named("wrapper", &[&leaf]);
    assert!(root.replace_node(&leaf, &wrapper));
    // A second time, the leaf is only inside the wrapper, and stays there.
    assert!(root.replace_node(&leaf, &wrapper));
    assert!(!root.replace_node(&named("stranger", &[]), &other));
    assert_eq!(names(&root, Order::PreOrder), "root branch wrapper leaf other");
    assert_eq!(root.get_ref("leaf")?, wrapper);

    root.remove_node(&wrapper);
    assert_eq!(root.has_ref("leaf"), Presence::Declared);
    let wrapped =
        root.wrap_model_recursive(|node| Ok(named(&format!("({})", node.name()), &[node])))?;
    assert_eq!(names(&wrapped, Order::PreOrder), "(root) root (branch) branch (other) other");
    Ok(())
}

#[test]
fn combinators_see_later_changes_to_their_children() -> Result<()> {
    let inner = noop::<Tensor>();
    let x = Tensor::new([1, 1], vec![3.0f32])?;
    let model = residual(inner.clone());
    assert_eq!(model.predict(&x)?.as_slice::<f32>()?, [6.0]);
    inner.replace_callbacks(
        |node, x, _| Ok((node.ops().scale(&x, 2.0)?, Backprop::new(Ok))),
        |node, _, _| {
            node.set_attr("initialized", true);
            Ok(())
        },
    );
    model.initialize(None, None)?;
    assert!(inner.get_attr::<bool>("initialized")?);
    assert_eq!(model.predict(&x)?.as_slice::<f32>()?, [9.0]);
    model.remove_node(&inner);
    assert_fails(model.predict(&x), "residual: expected a child at index 0, got 0 children");
    Ok(())
}

#[test]
fn tuples_and_a_callers_objects_pass_through_combinators() -> Result<()> {
    let length = Model::new("length", |_, x: Value, _| {
        let Value::Opaque(text) = &x else { panic!("not opaque") };
        let length = text.downcast_ref::<&str>().unwrap().len() as f32;
        Ok((Tensor::new([1, 1], vec![length])?, Backprop::new(move |_| Ok(x.clone()))))
    });
    let model = noop() >> (length.clone() | length);
    let (y, backprop) = model.begin_update(&Value::Opaque(Arc::new("abc")))?;
    assert_eq!(y.as_slice::<f32>()?, [3.0, 3.0]);
    assert!(matches!(backprop.call(y.clone())?, Value::Opaque(_)));

    let first = Model::new("first", |_, (a, b): (Tensor, Tensor), _| {
        Ok((a, Backprop::new(move |da| Ok((da, b.clone())))))
    });
    let (sum, backprop) = (first.clone() + first).begin_update(&(y.clone(), y.clone()))?;
    assert_eq!(backprop.call(y)?, (sum.clone(), sum));
    Ok(())
}
