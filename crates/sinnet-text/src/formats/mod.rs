//! Documents in the files that other programs read and write.

pub mod annotations;
pub mod conllu;
pub mod docbin;
pub mod html;
