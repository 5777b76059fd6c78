//! Where to look for libraries that are loaded at run time, such as those in pip's wheels.
//!
//! Loading a library runs its code, so only folders that the user has chosen are searched. The
//! working folder never is.

mod paths;
mod prefixes;
mod python;

pub use paths::{entries, listed};
pub use prefixes::prefixes;
pub use python::{python_path, set_python_path, site_folders};
