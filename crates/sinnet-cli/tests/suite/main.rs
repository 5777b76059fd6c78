//! The command and the training run, end to end, in one program so that they link once.

mod bad_input;
mod confusions;
#[cfg(feature = "cuda")]
mod devices;
mod digits;
mod divergence;
mod docs;
mod encoders;
mod examples;
mod folders;
mod going_on;
mod inspect;
mod long_runs;
mod onnx;
#[path = "../../../../tests/support/thinc.rs"]
mod oracle;
mod pipelines;
mod probabilities;
mod quantize;
mod real_tables;
mod refit;
mod reruns;
mod saved_files;
mod saves;
mod sealed_backend;
mod stored_checkpoints;
mod tagger;
mod text_classifier;
mod thinc;
mod toy_data;
mod workers;
mod workspace;

use toy_data::{corpus, friedman, texts};
use workspace::{Workspace, repository};
