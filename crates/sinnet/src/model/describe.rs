//! Saying which fast paths a pass took. Each path reports itself as it runs, so the list cannot
//! claim one that did not.

use std::cell::RefCell;

use crate::{Data, Mode, Model, Node, Result, Value};

thread_local! {
    /// The lines so far, while this thread describes a model.
    static NOTES: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

impl<In: Data, Out: Data> Model<In, Out> {
    /// Runs the model on `x` without dropout, and lists the fast paths that it took, one a line.
    /// Training takes the same ones. For a compiled model, see [`Plan::describe`](crate::Plan::describe).
    ///
    /// ```
    /// use sinnet::Tensor;
    /// use sinnet::layers::{HashEmbed, maxout};
    ///
    /// let model = HashEmbed::new(8, 100).build() >> maxout(8, 2);
    /// let ids = Tensor::new([3], vec![7u64, 9, 7])?;
    /// model.initialize(&ids, None)?;
    /// assert_eq!(model.describe(&ids)?, "distinct rows: hashembed, maxout, on 2 of 3 rows");
    /// # Ok::<(), sinnet::Error>(())
    /// ```
    pub fn describe(&self, x: &In) -> Result<String> {
        Node::describe(self, &x.clone().into_value())
    }
}

impl Node {
    /// See [`Model::describe`].
    pub fn describe(&self, x: &Value) -> Result<String> {
        let notes = collect_notes(|| self.call(x.clone(), Mode::Evaluate).map(drop))?;
        if notes.is_empty() {
            return Ok("no fast paths".into());
        }
        Ok(notes.join("\n"))
    }
}

/// Runs `pass`, and returns what it gave to [`note_fast_path`].
pub(crate) fn collect_notes(pass: impl FnOnce() -> Result<()>) -> Result<Vec<String>> {
    // A layer may describe a model of its own while it runs.
    let outer_notes = NOTES.replace(Some(Vec::new()));
    let result = pass();
    let notes = NOTES.replace(outer_notes);
    result?;
    Ok(notes.unwrap_or_default())
}

pub(crate) fn is_describing() -> bool {
    NOTES.with_borrow(Option::is_some)
}

/// Adds a line to the description, if one is being made. Otherwise `line` is not called.
pub(crate) fn note_fast_path(line: impl FnOnce() -> String) {
    if is_describing() {
        let line = line();
        NOTES.with_borrow_mut(|notes| notes.get_or_insert_default().push(line));
    }
}
