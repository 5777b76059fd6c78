//! From tokens to a vector for each: hashed embeddings, and then windows over them.

use sinnet::config::{Arguments, Json, Registry};
use sinnet::layers::{
    HashEmbed, clone, concatenate, expand_window, list2ragged, ragged2list, residual, with_array,
};
use sinnet::{AnyModel, Attr, Error, Ragged, Result, Sequences};

use super::{ARCHITECTURES, LISTENER, chain_of, normalized_maxout, required, with_refs};
use crate::layers::{extract_features, listener, static_vectors};

/// The seed of the first attribute's table. The others follow it.
const FIRST_SEED: u32 = 8;
const MIXING_PIECES: usize = 3;

fn tok2vec(embed: &AnyModel, encode: &AnyModel) -> Result<AnyModel> {
    let model = chain_of([embed, encode]).with_dim("nO", encode.maybe_get_dim("nO"));
    with_refs(model, &[("embed", embed), ("encode", encode)])
}

/// A table for each attribute, with these numbers of `rows`, and a maxout that mixes their vectors.
fn multi_hash_embed(
    width: usize,
    attributes: Vec<Attr>,
    rows: &[usize],
    has_word_vectors: bool,
) -> Result<AnyModel> {
    if rows.len() != attributes.len() || rows.is_empty() {
        return Err(Error::invalid(
            "there must be one or more attrs, and a number of rows for each",
        ));
    }
    let tables = rows.iter().enumerate().map(|(column, &rows)| {
        let seed = FIRST_SEED + column as u32;
        HashEmbed::new(width, rows).column(column).seed(seed).dropout(0.0).build()
    });
    let features = extract_features(attributes);
    let embed = with_array::<Ragged>(concatenate(tables), 0);
    let mix = with_array::<Ragged>(normalized_maxout(Some(width), MIXING_PIECES), 0);
    if !has_word_vectors {
        return Ok(chain_of([&features, &list2ragged(), &embed, &mix, &ragged2list()]));
    }
    let hashed = chain_of([&features, &list2ragged(), &embed]);
    let both = concatenate([hashed, static_vectors(width).erase()]);
    Ok(chain_of([&both, &mix, &ragged2list()]))
}

fn maxout_window_encoder(
    width: usize,
    window_size: usize,
    pieces: usize,
    depth: usize,
) -> Result<AnyModel> {
    let block = residual(expand_window(window_size) >> normalized_maxout(Some(width), pieces));
    let blocks = clone(block, depth)?.with_dim("nO", width);
    Ok(with_array::<Sequences>(blocks, window_size.saturating_mul(depth)).erase())
}

/// An attribute as a config names it.
fn attribute_from_json(name_or_id: Json) -> Result<Attr> {
    match name_or_id {
        Json::String(name) => Ok(Attr::String(name)),
        other => {
            other.as_u64().map(Attr::from).ok_or_else(|| Error::mismatch("an attribute", other))
        }
    }
}

pub(super) fn register(registry: &mut Registry) {
    registry.register(ARCHITECTURES, "spacy.Tok2Vec.v2", required(&["embed", "encode"]), |args| {
        tok2vec(&args.get("embed")?, &args.get("encode")?)
    });

    let signature = required(&["width"]).optional("upstream", "*");
    registry.register(ARCHITECTURES, LISTENER, signature, |args| {
        Ok(listener(args.get("width")?).erase())
    });

    let signature = required(&["width", "attrs", "rows", "include_static_vectors"]);
    registry.register(ARCHITECTURES, "spacy.MultiHashEmbed.v2", signature, |args| {
        let attributes = args.get::<Vec<Json>>("attrs")?.into_iter().map(attribute_from_json);
        multi_hash_embed(
            args.get("width")?,
            attributes.collect::<Result<_>>()?,
            &args.get::<Vec<usize>>("rows")?,
            args.get("include_static_vectors")?,
        )
    });

    let signature = required(&["width", "window_size", "maxout_pieces", "depth"]);
    let encoder = |args: &Arguments<'_>| {
        maxout_window_encoder(
            args.get("width")?,
            args.get("window_size")?,
            args.get("maxout_pieces")?,
            args.get("depth")?,
        )
    };
    registry.register(ARCHITECTURES, "spacy.MaxoutWindowEncoder.v2", signature.clone(), encoder);

    let signature = signature
        .required("embed_size")
        .required("subword_features")
        .required("pretrained_vectors");
    registry.register(ARCHITECTURES, "spacy.HashEmbedCNN.v2", signature, move |args| {
        let size: usize = args.get("embed_size")?;
        let mut attributes = vec![Attr::from("NORM")];
        let mut rows = vec![size];
        if args.get("subword_features")? {
            attributes.extend(["PREFIX", "SUFFIX", "SHAPE"].map(Attr::from));
            rows.extend([size / 2; 3]);
        }
        let has_word_vectors = args.get::<Option<bool>>("pretrained_vectors")?.unwrap_or(false);
        let embed = multi_hash_embed(args.get("width")?, attributes, &rows, has_word_vectors)?;
        tok2vec(&embed, &encoder(args)?)
    });
}
