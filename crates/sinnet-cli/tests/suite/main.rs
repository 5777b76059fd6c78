//! The command and the training run, end to end, in one program so that they link once.

mod bad_input;
mod confusions;
#[cfg(feature = "cuda")]
mod devices;
mod digits;
mod divergence;
mod docs;
mod examples;
mod folders;
mod inspect;
mod long_runs;
mod onnx;
#[path = "../../../../tests/support/thinc.rs"]
mod oracle;
mod quantize;
mod reruns;
mod saved_files;
mod saves;
mod sealed_backend;
mod stored_checkpoints;
mod tagger;
mod thinc;
mod toy_data;
mod workers;
mod workspace;

use toy_data::{corpus, friedman, texts};
use workspace::{Workspace, repository};
