//! Covering a text that is longer than an encoder's limit with overlapping windows.

use std::ops::Range;

/// A stretch of a text's subwords that the encoder reads at once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Window {
    /// The subwords that it reads.
    pub(crate) read: Range<usize>,
    /// Those among them whose results count. These ranges of all windows cover the text exactly once.
    pub(crate) kept: Range<usize>,
}

/// Windows of at most `capacity` subwords, which is above 0, for a text of `count`.
///
/// A text that fits has one window, and an empty text none. Otherwise every window is full, and a kept
/// subword has at least an eighth of `capacity` as context on each side where the text has that much.
pub(crate) fn windows(count: usize, capacity: usize) -> Vec<Window> {
    let margin = capacity / 8;
    let mut windows = Vec::new();
    let mut covered = 0;
    while covered < count {
        let end = count.min(usize::saturating_sub(covered, margin) + capacity);
        let kept_end = if end == count { end } else { end - margin };
        windows.push(Window { read: end.saturating_sub(capacity)..end, kept: covered..kept_end });
        covered = kept_end;
    }
    windows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_keep_each_subword_once_and_give_it_context() {
        for capacity in [1, 2, 7, 8, 30] {
            for count in 0..100 {
                let windows = windows(count, capacity);
                let kept = windows.iter().flat_map(|window| window.kept.clone());
                assert!(kept.eq(0..count));
                for Window { read, kept } in windows {
                    assert_eq!(read.len(), capacity.min(count));
                    assert!(read.start <= kept.start.saturating_sub(capacity / 8));
                    assert!(read.end >= count.min(kept.end + capacity / 8));
                }
            }
        }
    }
}
