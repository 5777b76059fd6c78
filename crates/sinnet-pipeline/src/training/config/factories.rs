//! The settings and the scores that each kind of component has by default. The values are spaCy's.

use serde_json::{Value as Json, json};
use sinnet::config::Config;
use sinnet::{Error, Result};

use super::check_keys;
use super::values::{check_network, check_values};

/// The settings of a component that Sinnet can make from a config alone.
pub(in crate::training) fn default_settings(factory: &str) -> Option<Json> {
    let scorer = |kind: &str| json!({"@scorers": format!("spacy.{kind}")});
    let tagger = |tok2vec: Json| json!({"@architectures": "spacy.Tagger.v2", "tok2vec": tok2vec});
    let ngrams = json!({"@misc": "spacy.ngram_suggester.v1", "sizes": [1, 2, 3]});
    Some(match factory {
        "tok2vec" => json!({"model": hash_embed_cnn(96, 4, 3)}),
        "tagger" => json!({
            "overwrite": false, "neg_prefix": "!", "label_smoothing": 0.0,
            "scorer": scorer("tagger_scorer.v1"), "model": tagger(hash_embed_cnn(96, 4, 3)),
        }),
        // Sinnet lacks the layers of this one's default model.
        "morphologizer" => json!({
            "overwrite": true, "extend": false, "label_smoothing": 0.0,
            "scorer": scorer("morphologizer_scorer.v1"),
        }),
        "trainable_lemmatizer" => json!({
            "overwrite": false, "backoff": "orth", "min_tree_freq": 3, "top_k": 1,
            "scorer": scorer("lemmatizer_scorer.v1"), "model": tagger(hash_embed_cnn(96, 4, 3)),
        }),
        "senter" => json!({
            "overwrite": false,
            "scorer": scorer("senter_scorer.v1"), "model": tagger(hash_embed_cnn(12, 1, 2)),
        }),
        "sentencizer" => json!({
            "overwrite": false, "punct_chars": null, "scorer": scorer("senter_scorer.v1"),
        }),
        "parser" => json!({
            "moves": null, "update_with_oracle_cut_size": 100, "learn_tokens": false,
            "min_action_freq": 30,
            "scorer": scorer("parser_scorer.v1"), "model": transition_model("parser"),
        }),
        "ner" => json!({
            "moves": null, "update_with_oracle_cut_size": 100, "incorrect_spans_key": null,
            "scorer": scorer("ner_scorer.v1"), "model": transition_model("ner"),
        }),
        "textcat" => json!({
            "threshold": 0.0, "scorer": scorer("textcat_scorer.v2"), "model": ensemble(true),
        }),
        "textcat_multilabel" => json!({
            "threshold": 0.5,
            "scorer": scorer("textcat_multilabel_scorer.v2"), "model": ensemble(false),
        }),
        "spancat" => json!({
            "spans_key": "sc", "threshold": 0.5, "max_positive": null, "suggester": ngrams,
            "scorer": scorer("spancat_scorer.v1"), "model": span_model(),
        }),
        // Nor has it those of this one's.
        "spancat_singlelabel" => json!({
            "spans_key": "sc", "negative_weight": 1.0, "allow_overlap": true, "suggester": ngrams,
            "scorer": scorer("spancat_scorer.v1"),
        }),
        _ => return None,
    })
}

fn hash_embed_cnn(width: usize, depth: usize, pieces: usize) -> Json {
    json!({
        "@architectures": "spacy.HashEmbedCNN.v2", "width": width, "depth": depth,
        "maxout_pieces": pieces, "window_size": 1, "embed_size": 2000, "subword_features": true,
        "pretrained_vectors": null,
    })
}

fn tok2vec(width: usize, depth: usize, attributes: &[&str], rows: &[usize]) -> Json {
    json!({
        "@architectures": "spacy.Tok2Vec.v2",
        "embed": {
            "@architectures": "spacy.MultiHashEmbed.v2", "width": width, "attrs": attributes,
            "rows": rows, "include_static_vectors": false,
        },
        "encode": {
            "@architectures": "spacy.MaxoutWindowEncoder.v2", "width": width, "depth": depth,
            "window_size": 1, "maxout_pieces": 3,
        },
    })
}

fn transition_model(state_type: &str) -> Json {
    json!({
        "@architectures": "spacy.TransitionBasedParser.v2", "state_type": state_type,
        "extra_state_tokens": false, "hidden_width": 64, "maxout_pieces": 2, "use_upper": true,
        "tok2vec": hash_embed_cnn(96, 4, 3),
    })
}

fn ensemble(has_exclusive_classes: bool) -> Json {
    let attributes = ["NORM", "LOWER", "PREFIX", "SUFFIX", "SHAPE"];
    json!({
        "@architectures": "spacy.TextCatEnsemble.v2",
        "tok2vec": tok2vec(64, 2, &attributes, &[2000, 2000, 500, 1000, 500]),
        "linear_model": {
            "@architectures": "spacy.TextCatBOW.v3", "exclusive_classes": has_exclusive_classes,
            "ngram_size": 1, "length": 262144, "no_output_layer": false,
        },
    })
}

fn span_model() -> Json {
    json!({
        "@architectures": "spacy.SpanCategorizer.v1",
        "tok2vec": tok2vec(96, 4, &["NORM", "PREFIX", "SUFFIX", "SHAPE"], &[5000, 1000, 2500, 1000]),
        "reducer": {"@layers": "spacy.mean_max_reducer.v1", "hidden_size": 128},
        "scorer": {"@layers": "spacy.LinearLogistic.v1"},
    })
}

/// Fails unless Sinnet can make the component `name` from its section of the config.
pub(in crate::training) fn check_settings(
    config: &Config,
    name: &str,
    factory: &str,
) -> Result<()> {
    let path = format!("components.{name}");
    let Some(Json::Object(defaults)) = default_settings(factory) else {
        let problem = format!(
            "Sinnet cannot train or set up a {factory:?}. If it runs one, take it from a saved pipeline with `source`"
        );
        return Err(config.locate(&format!("{path}.factory"), Error::invalid(problem)));
    };
    let mut keys = vec!["factory", "model"];
    keys.extend(defaults.keys().map(String::as_str));
    check_keys(config, &path, &keys)?;

    if factory != "sentencizer" && !config.contains(&format!("{path}.model")) {
        let problem = "Sinnet lacks the layers of its default model: give it a section `model`";
        return Err(config.locate(&path, Error::invalid(problem)));
    }
    check_values(config, &path, &defaults)?;
    check_network(config, &path, &config.get(&path)?)
}

/// How much each of a component's scores counts towards choosing the best model.
pub(in crate::training) fn default_score_weights(settings: &Json) -> Vec<(String, f64)> {
    let spans_score = format!("spans_{}_f", settings["spans_key"].as_str().unwrap_or_default());
    let names: &[&str] = match settings["factory"].as_str().unwrap_or_default() {
        "tagger" => &["tag_acc"],
        "morphologizer" => &["pos_acc", "morph_acc"],
        "trainable_lemmatizer" => &["lemma_acc"],
        "senter" => &["sents_f"],
        "parser" => &["dep_uas", "dep_las"],
        "ner" => &["ents_f"],
        "textcat" | "textcat_multilabel" => &["cats_score"],
        "spancat" | "spancat_singlelabel" => &[&spans_score],
        _ => &[],
    };
    names.iter().map(|&name| (name.to_owned(), 1.0 / names.len() as f64)).collect()
}
