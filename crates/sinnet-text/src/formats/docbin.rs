//! DocBin.
