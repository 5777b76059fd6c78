//! What each family's files call the weights of its body.

use sinnet::{Node, Result};

use super::Slot;
use crate::settings::Family;

/// The PyTorch modules of one block.
struct BlockNames {
    /// What comes before the block's number.
    list: &'static str,
    qkv: [&'static str; 3],
    attention_output: &'static str,
    attention_norm: &'static str,
    hidden: &'static str,
    output: &'static str,
    output_norm: &'static str,
}

const BERT: BlockNames = BlockNames {
    list: "encoder.layer",
    qkv: ["attention.self.query", "attention.self.key", "attention.self.value"],
    attention_output: "attention.output.dense",
    attention_norm: "attention.output.LayerNorm",
    hidden: "intermediate.dense",
    output: "output.dense",
    output_norm: "output.LayerNorm",
};

const DISTILBERT: BlockNames = BlockNames {
    list: "transformer.layer",
    qkv: ["attention.q_lin", "attention.k_lin", "attention.v_lin"],
    attention_output: "attention.out_lin",
    attention_norm: "sa_layer_norm",
    hidden: "ffn.lin1",
    output: "ffn.lin2",
    output_norm: "output_layer_norm",
};

const MPNET: BlockNames = BlockNames {
    qkv: ["attention.attn.q", "attention.attn.k", "attention.attn.v"],
    attention_output: "attention.attn.o",
    attention_norm: "attention.LayerNorm",
    ..BERT
};

fn block_names(family: Family) -> BlockNames {
    match family {
        Family::Bert | Family::Roberta | Family::XlmRoberta => BERT,
        Family::DistilBert => DISTILBERT,
        Family::Mpnet => MPNET,
    }
}

/// What the names of the block with this number start with, after the body's prefix.
pub(crate) fn block_prefix(family: Family, number: usize) -> String {
    format!("{}.{number}.", block_names(family).list)
}

/// What the body's names start with in the file of a model that has a head.
pub(crate) fn body_prefix(family: Family) -> &'static str {
    match family {
        Family::Bert => "bert.",
        Family::DistilBert => "distilbert.",
        Family::Roberta | Family::XlmRoberta => "roberta.",
        Family::Mpnet => "mpnet.",
    }
}

/// Every param of the embeddings and of the blocks, named without the prefix.
pub(crate) fn body_slots(family: Family, embed: &Node, blocks: &[Node]) -> Result<Vec<Slot>> {
    let table = |name: &str, layer: Node, param| Slot::new(&[name.into()], "weight", &layer, param);
    let mut slots = vec![
        table("embeddings.word_embeddings", embed.get_ref("tokens")?, "E"),
        table("embeddings.position_embeddings", embed.get_ref("positions")?, "E"),
    ];
    if let Some(types) = embed.maybe_get_ref("types") {
        slots.push(table("embeddings.token_type_embeddings", types, "E"));
    }
    slots.extend(norm("embeddings.LayerNorm".into(), &embed.get_ref("norm")?));
    if family == Family::Mpnet {
        slots.push(table("encoder.relative_attention_bias", blocks[0].get_ref("attention")?, "R"));
    }

    let names = block_names(family);
    for (number, block) in blocks.iter().enumerate() {
        let path = |module: &str| block_prefix(family, number) + module;
        let qkv = block.get_ref("qkv")?;
        slots.push(Slot::new(&names.qkv.map(path), "weight", &qkv, "W"));
        slots.push(Slot::new(&names.qkv.map(path), "bias", &qkv, "b"));
        slots.extend(Slot::dense(
            &path(names.attention_output),
            &block.get_ref("attention_output")?,
        ));
        slots.extend(norm(path(names.attention_norm), &block.get_ref("attention_norm")?));
        slots.extend(Slot::dense(&path(names.hidden), &block.get_ref("hidden")?));
        slots.extend(Slot::dense(&path(names.output), &block.get_ref("output")?));
        slots.extend(norm(path(names.output_norm), &block.get_ref("output_norm")?));
    }
    Ok(slots)
}

fn norm(name: String, layer: &Node) -> [Slot; 2] {
    let modules = [name];
    [Slot::new(&modules, "weight", layer, "G"), Slot::new(&modules, "bias", layer, "b")]
}
