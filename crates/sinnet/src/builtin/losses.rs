//! The functions under `@losses`.

use crate::Result;
use crate::config::checked::Rate;
use crate::config::{Argument, Arguments, FromArgument, Registry, Signature};
use crate::loss::{CategoricalCrossentropy, CosineDistance, L2Distance};

pub(super) fn register(registry: &mut Registry) {
    use OptionalKey::{LabelSmoothing, MissingValue, NegPrefix};

    let signature = Signature::new().optional("normalize", true);
    registry.register("losses", "L2Distance.v1", signature, |args| {
        Ok(L2Distance::new().normalize(args.get("normalize")?))
    });

    let signature = Signature::new().optional("normalize", true).optional("ignore_zeros", false);
    registry.register("losses", "CosineDistance.v1", signature, |args| {
        let loss = CosineDistance::new().normalize(args.get("normalize")?);
        Ok(loss.ignore_zeros(args.get("ignore_zeros")?))
    });

    let for_rows: [(&str, &[OptionalKey]); 3] = [
        ("CategoricalCrossentropy.v1", &[MissingValue]),
        ("CategoricalCrossentropy.v2", &[MissingValue, NegPrefix]),
        ("CategoricalCrossentropy.v3", &[MissingValue, NegPrefix, LabelSmoothing]),
    ];
    for (name, keys) in for_rows {
        let signature = cross_entropy_signature(keys);
        registry.register("losses", name, signature, |args| cross_entropy(args, keys));
    }

    let for_sequences: [(&str, &[OptionalKey]); 3] = [
        ("SequenceCategoricalCrossentropy.v1", &[]),
        ("SequenceCategoricalCrossentropy.v2", &[NegPrefix]),
        ("SequenceCategoricalCrossentropy.v3", &[MissingValue, NegPrefix, LabelSmoothing]),
    ];
    for (name, keys) in for_sequences {
        registry.register("losses", name, cross_entropy_signature(keys), |args| {
            Ok(cross_entropy(args, keys)?.for_sequences())
        });
    }
}

/// A key that only some versions of cross-entropy take.
#[derive(Clone, Copy)]
enum OptionalKey {
    MissingValue,
    NegPrefix,
    LabelSmoothing,
}

fn cross_entropy_signature(keys: &[OptionalKey]) -> Signature {
    let mut signature = Signature::new().optional("normalize", true).optional("names", ());
    for key in keys {
        signature = match key {
            OptionalKey::MissingValue => signature.optional("missing_value", ()),
            OptionalKey::NegPrefix => signature.optional("neg_prefix", ()),
            OptionalKey::LabelSmoothing => signature.optional("label_smoothing", 0.0),
        };
    }
    signature
}

fn cross_entropy(args: &Arguments<'_>, keys: &[OptionalKey]) -> Result<CategoricalCrossentropy> {
    let names: Option<Vec<String>> = args.get("names")?;
    let mut loss = CategoricalCrossentropy::new()
        .normalize(args.get("normalize")?)
        .names(names.unwrap_or_default());
    for key in keys {
        loss = match key {
            OptionalKey::MissingValue => match args.get("missing_value")? {
                Some(MissingLabel::Name(name)) => loss.missing_name(name),
                Some(MissingLabel::Class(class)) => loss.missing_class(class),
                None => loss,
            },
            OptionalKey::NegPrefix => match args.get::<Option<String>>("neg_prefix")? {
                Some(prefix) => loss.neg_prefix(prefix),
                None => loss,
            },
            OptionalKey::LabelSmoothing => match args.get("label_smoothing")? {
                Some(Rate(smoothing)) => loss.label_smoothing(smoothing),
                None => loss,
            },
        };
    }
    Ok(loss)
}

/// The label that marks a row as having none.
enum MissingLabel {
    Name(String),
    Class(i64),
}

impl FromArgument for MissingLabel {
    fn from_argument(argument: &Argument) -> Result<Self> {
        match String::from_argument(argument) {
            Ok(name) => Ok(Self::Name(name)),
            Err(_) => Ok(Self::Class(i64::from_argument(argument)?)),
        }
    }
}
