//! Tests that need no Python. Those in `tests/python/pipelines` compare with spaCy.

mod conllu;
mod docbin;
mod samples;
mod scores;
