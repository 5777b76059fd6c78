//! Saving and loading models, and what a damaged or foreign file does.

use std::sync::{Arc, Mutex};

use sinnet::layers::{linear, maxout, noop, relu};
use sinnet::{
    Attr, CustomAttr, DType, Error, Model, ModelDict, RandomStream, Result, Shim, Tensor,
};

use crate::{assert_fails, random};

fn initialized(model: Model<Tensor, Tensor>) -> Model<Tensor, Tensor> {
    model.initialize(&random(&[2, 3], 0), None).unwrap();
    model
}

#[test]
fn attrs_and_refs_load_into_a_model_that_is_built_alike() -> Result<()> {
    let model = initialized(relu(2) >> linear(2)).with_attr("count", 7);
    let loaded = relu(None) >> linear(None);
    model.set_ref("output", Some(&model.child(1)?))?;
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("model.bin");
    // Saving over a file leaves no temporary one behind.
    model.to_disk(&path)?;
    model.to_disk(&path)?;
    assert_eq!(std::fs::read_dir(&folder)?.count(), 1);
    assert!(loaded.can_from_disk(&path, true));
    assert!(!loaded.can_from_disk(&folder, true));
    loaded.from_disk(&path)?;
    assert_eq!(loaded.get_attr::<i32>("count")?, 7);
    assert_eq!(loaded.get_ref("output")?, loaded.child(1)?);
    assert_eq!(loaded.to_dict()?, model.to_dict()?);
    assert_fails(loaded.from_disk(folder.path().join("absent.bin")), "absent.bin: ");
    Ok(())
}

#[test]
fn a_state_that_does_not_fit_is_refused_whole() -> Result<()> {
    let saved = initialized(relu(4) >> linear(2)).to_dict()?;
    // Each change is to the linear layer, which is node 2, so the layers before it would load.
    type Change = fn(&mut ModelDict);
    let cases: [(Change, &str); 9] = [
        (
            |dict| dict.nodes[2].params[0].1 = Some(random(&[4, 2], 0)),
            "chain[1] > linear: expected param \"W\" of shape [2, 4], got [4, 2]",
        ),
        (|dict| dict.nodes[2].params[1].1 = Tensor::new([2], vec![1, 2]).ok(), "got int32"),
        (|dict| drop(dict.nodes[2].params.pop()), "has no param \"b\""),
        (|dict| dict.nodes[2].dims[0].1 = Some(3), "chain[1] > linear: expected nO 2, got 3"),
        (|dict| dict.nodes[2].dims.push(("nP".into(), Some(3))), "unknown dim \"nP\""),
        (|dict| dict.nodes[2].refs.push(("far".into(), Some(9))), "names layer 9 of 3"),
        (|dict| dict.nodes[2].refs.push(("up".into(), Some(0))), "outside this one's tree"),
        (
            |dict| dict.nodes[2].attrs.push(("cut".into(), vec![0xa5])),
            "attr \"cut\": the data is cut off",
        ),
        (|dict| drop(dict.nodes.pop()), "expected a saved model of 3 layers, got 2"),
    ];
    for (change, expected) in cases {
        let mut dict = saved.clone();
        change(&mut dict);
        for model in [initialized(relu(4) >> linear(2)), relu(None) >> linear(2)] {
            let before = model.to_bytes()?;
            assert_fails(model.from_bytes(&dict.to_bytes()?), expected);
            assert!(!model.can_from_dict(&dict, false));
            assert_eq!(model.to_bytes()?, before);
        }
    }
    Ok(())
}

#[test]
fn a_model_without_weights_cannot_wipe_one_that_has_them() -> Result<()> {
    assert_fails(
        initialized(relu(4)).from_bytes(&relu(4).to_bytes()?),
        "saved before it had values",
    );
    relu(4).from_bytes(&relu(4).to_bytes()?)
}

#[test]
fn strictness_adds_names_and_attrs() -> Result<()> {
    let bytes = initialized(relu(4).dropout(0.5)).to_bytes()?;
    assert!(relu(4).dropout(0.5).can_from_bytes(&bytes, true));
    for other in [linear(4).dropout(0.5), relu(4).dropout(0.1)] {
        assert!(other.can_from_bytes(&bytes, false));
        assert!(!other.can_from_bytes(&bytes, true));
    }
    Ok(())
}

#[test]
fn declared_sizes_and_depth_are_checked_before_use() {
    // A numpy array of float32 with the shape (32768, 32768), and no data.
    let huge_array = [
        &b"\x84\xc4\x02nd\xc3\xc4\x04type\xa3<f4\xc4\x05shape\x92"[..],
        b"\xcd\x80\x00\xcd\x80\x00\xc4\x04data\xc4\x00",
    ]
    .concat();
    let cases: [(&[u8], &str); 8] = [
        (b"", "cut off"),
        // A list, a map and bytes, each of the largest length.
        (b"\xdd\xff\xff\xff\xff", "needs 4294967295 more bytes, but 0 are left"),
        (b"\xdf\xff\xff\xff\xff", "cut off"),
        (b"\xc6\xff\xff\xff\xff", "cut off"),
        (&huge_array, "expected byte count 4294967296, got 0"),
        // Lists of one item, inside each other.
        (&[0x91; 100_000], "nest deeper than the limit of 64"),
        // An empty map.
        (b"\x80\x00", "1 stray bytes"),
        (b"\x80", "key \"nodes\" is missing"),
    ];
    for (bytes, expected) in cases {
        assert_fails(ModelDict::from_bytes(bytes), expected);
    }
}

#[test]
fn a_cut_or_mangled_file_never_panics_or_half_loads() -> Result<()> {
    let build = || maxout(2, 2).normalize().dropout(0.1);
    let bytes = initialized(build()).to_bytes()?;
    let empty = build().to_bytes()?;
    let mut stream = RandomStream::new(0);
    for end in 0..bytes.len() {
        assert_fails(build().from_bytes(&bytes[..end]), "cut off");
    }
    let mut refused = 0;
    for _ in 0..3000 {
        let model = build();
        let mut mangled = bytes.clone();
        mangled[stream.below(bytes.len())] = stream.next_u64() as u8;
        if model.from_bytes(&mangled).is_err() {
            assert!(model.to_bytes()? == empty);
            refused += 1;
        } else if let Ok(y) = model.predict(&random(&[2, 3], 0)) {
            assert_eq!(y.shape(), [2, 2]);
            assert_eq!(y.dtype(), DType::F32);
        }
    }
    assert!(refused > 1500, "{refused}");
    Ok(())
}

#[test]
fn custom_attrs_save_and_load_themselves() -> Result<()> {
    #[derive(Debug, PartialEq)]
    struct Vocabulary(Option<String>);
    impl CustomAttr for Vocabulary {
        fn to_bytes(&self) -> Result<Option<Vec<u8>>> {
            Ok(self.0.clone().map(String::into_bytes))
        }
        fn load(&self, bytes: &[u8]) -> Result<Attr> {
            let words = String::from_utf8(bytes.into()).map_err(Error::custom)?;
            Ok(Attr::custom(Self(Some(words))))
        }
    }
    let holding = |words: Option<&str>| {
        noop::<Tensor>().with_attr("words", Attr::custom(Vocabulary(words.map(Into::into))))
    };
    let loaded = holding(None);
    assert!(loaded.to_dict()?.nodes[0].attrs.is_empty());
    loaded.from_bytes(&holding(Some("a b")).to_bytes()?)?;
    assert_eq!(
        loaded.get_attr::<Attr>("words")?.downcast_ref(),
        Some(&Vocabulary(Some("a b".into())))
    );
    Ok(())
}

/// A shim whose state is some bytes. It refuses to load an empty state.
struct Blob(Mutex<Vec<u8>>);

impl Shim for Blob {
    fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(self.0.lock().unwrap().clone())
    }

    fn load(&self, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() {
            return Err(Error::invalid("no state"));
        }
        *self.0.lock().unwrap() = bytes.into();
        Ok(())
    }

    fn copy(&self) -> Result<Arc<dyn Shim>> {
        Ok(Arc::new(Self(self.to_bytes()?.into())))
    }
}

#[test]
fn shims_are_saved_copied_and_rolled_back() -> Result<()> {
    let holding = |state: &[u8]| noop::<Tensor>().with_shim(Arc::new(Blob(state.to_vec().into())));
    let model = holding(b"a") >> holding(b"b");
    let copy = model.copy()?;
    let before = model.to_bytes()?;
    assert_fails(
        model.from_dict(&(holding(b"c") >> holding(b"")).to_dict()?),
        "chain[1] > noop: no state",
    );
    assert_eq!(model.to_bytes()?, before);
    model.from_bytes(&(holding(b"c") >> holding(b"d")).to_bytes()?)?;
    assert_eq!(model.child(1)?.shims()[0].to_bytes()?, b"d");
    assert_eq!(copy.to_bytes()?, before);
    Ok(())
}
