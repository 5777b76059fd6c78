//! Tests that need no Python. Those in `tests/python/pipelines` compare with spaCy.

mod annotations;
mod built_in_rules;
mod conllu;
mod docbin;
mod mistakes;
mod samples;
mod scores;
