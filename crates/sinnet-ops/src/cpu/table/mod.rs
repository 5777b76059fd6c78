//! Tables of which a batch touches only a few rows, as `f32` in main memory.
//!
//! A [`RowGradient`] holds the gradient of just those rows. A [`LazyTable`] holds the weights together
//! with the optimizer's statistics, and steps just those rows. The other rows fall behind, and
//! `history` works out where the steps that they missed would have taken them.
//!
//! This is no part of the backend interface. Tables on other devices take dense steps.

mod bags;
mod catch_up;
mod gradient;
mod hints;
mod history;
mod layout;
mod lazy;
mod records;

pub use bags::Bags;
pub use gradient::RowGradient;
pub use layout::{Layout, Picks};
pub use lazy::{LazyTable, SavedTable, WeakTable};
pub use records::Part;
