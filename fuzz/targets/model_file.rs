//! Model files: a file is written as it was read, and a model that loads one runs or fails with an error.
#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use sinnet::config::{Config, Registry};
use sinnet::{AnyModel, ModelDict, Order, Sequences, Tensor, Value};

/// A tree with a layer of most kinds. `seeds.py` saves its file.
static MODEL: LazyLock<AnyModel> = LazyLock::new(|| {
    let config = Config::parse(include_str!("../seeds/layers.cfg")).unwrap();
    Registry::new().resolve(&config, "model").unwrap()
});

/// Whether a file asks for gigabytes of padding. That is valid, but would exceed the fuzzer's limit.
fn is_huge(model: &AnyModel) -> bool {
    model.walk(Order::BreadthFirst).iter().any(|node| {
        let sizes = ["pad", "window_size"].map(|name| node.get_attr::<usize>(name).unwrap_or(0));
        sizes.iter().any(|size| (1000..1 << 32).contains(size))
    })
}

fuzz_target!(|bytes: &[u8]| {
    let Ok(dict) = ModelDict::from_bytes(bytes) else { return };
    let written = dict.to_bytes().unwrap();
    assert_eq!(ModelDict::from_bytes(&written).unwrap().to_bytes().unwrap(), written);

    let model = MODEL.copy().unwrap();
    if model.from_dict(&dict).is_err() || is_huge(&model) {
        return;
    }
    let ids = Tensor::new([3, 2], vec![7u64, 1, 12, 0, 3, 2]).unwrap();
    let x = Value::from(Sequences::new(ids, &[2, 1]).unwrap());
    let _ = model.compile().and_then(|plan| plan.predict(&x));
    let _ = model.begin_update(&x).and_then(|(y, backprop)| backprop.call(y));
});
