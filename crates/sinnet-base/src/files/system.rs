//! Where saving differs between Linux, macOS and Windows.

use std::fs::{self, File};
use std::io;
use std::path::{Component, Path, Prefix};
use std::thread;
use std::time::Duration;

/// The pauses between attempts double from the first, and come to about two seconds.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const MAX_RETRIES: u32 = 10;

/// Windows' `ERROR_ACCESS_DENIED` and `ERROR_SHARING_VIOLATION`.
const WINDOWS_BUSY_ERRORS: [i32; 2] = [5, 32];

/// Renames a file or a folder, and replaces any file at `to`.
///
/// Windows refuses while some programs have the file open, or any has a file in the folder open. Virus
/// scanners open each new file for a moment, so there it is tried again.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let busy_errors: &[i32] = if cfg!(windows) { &WINDOWS_BUSY_ERRORS } else { &[] };
    retry(busy_errors, FIRST_PAUSE, || fs::rename(from, to))
}

fn retry(
    busy_errors: &[i32],
    first_pause: Duration,
    mut attempt: impl FnMut() -> io::Result<()>,
) -> io::Result<()> {
    for retry_count in 0..MAX_RETRIES {
        match attempt() {
            Err(error) if error.raw_os_error().is_some_and(|code| busy_errors.contains(&code)) => {
                thread::sleep(first_pause * 2u32.pow(retry_count));
            }
            outcome => return outcome,
        }
    }
    attempt()
}

/// Waits until a file's content is on the disk.
pub(super) fn sync(file: &File) -> io::Result<()> {
    let outcome = file.sync_all();
    // There the standard library asks for `F_FULLFSYNC`, which network shares refuse.
    #[cfg(target_os = "macos")]
    let outcome = outcome.or_else(|_| Ok(rustix::fs::fsync(file)?));
    outcome
}

/// Whether an absolute path names a stream although its metadata does not say so: a descriptor on
/// macOS, where `/dev/stdout` leads to one, or a device or pipe on Windows, such as `NUL`.
pub(super) fn is_stream(path: &Path) -> bool {
    if let Some(Component::Prefix(prefix)) = path.components().next()
        && let Prefix::DeviceNS(device) = prefix.kind()
    {
        // `\\.\C:` is a drive, with ordinary files.
        return !device.to_string_lossy().ends_with(':');
    }
    path.starts_with("/dev/fd")
}

#[test]
fn only_a_busy_file_is_tried_again_and_not_for_ever() {
    let attempts_with = |codes: &[i32]| {
        let mut count = 0;
        let outcome = retry(&WINDOWS_BUSY_ERRORS, Duration::ZERO, || {
            count += 1;
            codes.get(count - 1).map_or(Ok(()), |&code| Err(io::Error::from_raw_os_error(code)))
        });
        (count, outcome.is_ok())
    };
    assert_eq!(attempts_with(&[32, 5]), (3, true));
    assert_eq!(attempts_with(&[32, 2]), (2, false));
    assert_eq!(attempts_with(&[32; 100]), (11, false));
}

#[test]
fn streams_are_told_from_files() -> io::Result<()> {
    let streams: &[&str] = if cfg!(windows) { &["NUL", r"\\.\pipe\a"] } else { &["/dev/fd/1"] };
    for stream in streams {
        assert!(is_stream(&std::path::absolute(stream)?), "{stream}");
    }
    assert!(!is_stream(&std::path::absolute("answers.csv")?));
    Ok(())
}
