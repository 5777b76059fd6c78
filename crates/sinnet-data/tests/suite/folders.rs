//! Folders of text files.

use std::fs;
use std::io::Write;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use sinnet_base::Result;
use sinnet_base::text::MAX_RECORD_BYTES;
use sinnet_data::{Encoding, LabelledFolder, read_labelled_folder, read_text_files};
use tempfile::TempDir;

fn folder_with(files: &[(&str, &[u8])]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

fn read(path: &Path) -> Result<LabelledFolder> {
    read_labelled_folder(path, Encoding::default(), "--encoding")
}

fn assert_refused(folder: &TempDir, expected: &str) {
    let error = read(folder.path()).err().unwrap().to_string();
    assert!(error.replace('\\', "/").contains(expected), "{error}");
}

#[test]
fn each_subfolder_is_a_label() {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(b"packed").unwrap();
    let folder = folder_with(&[
        ("pos/2", b" one\r\ntwo\r\n"),
        ("pos/1/deep.txt.gz", &gzip.finish().unwrap()),
        ("pos/Thumbs.db", b"\0"),
        ("pos/.DS_Store", b"\0"),
        ("ne\u{301}g/empty.txt", b""),
        ("__MACOSX/pos/2", b"\0"),
        (".git/HEAD", b"\0"),
        ("README", b"about"),
    ]);
    let LabelledFolder { files, loose_files } = read(folder.path()).unwrap();
    let texts: Vec<[&str; 2]> = files.iter().map(|file| [&*file.label, &*file.text]).collect();
    assert_eq!(texts, [["nég", ""], ["pos", "packed"], ["pos", "one\ntwo"]]);
    assert_eq!(files[2].path, folder.path().join("pos/2"));
    assert_eq!(loose_files, [folder.path().join("README")]);

    let all = read_text_files(folder.path(), Encoding::default(), "--encoding").unwrap();
    let texts: Vec<String> = all.map(|file| file.unwrap().text).collect();
    assert_eq!(texts, ["about", "", "packed", "one\ntwo"]);
}

#[test]
fn errors_name_the_file_or_the_folder() {
    assert_refused(&folder_with(&[("a.txt", b"a")]), "the folder has no subfolders");
    assert_refused(&folder_with(&[("a/1", b"a"), ("b/.keep", b"")]), "/b: the folder has no text");

    let latin = folder_with(&[("a/1", b"one\ncaf\xe9")]);
    assert_refused(&latin, "/a/1:2: the line is not valid UTF-8");
    let folder = read_labelled_folder(latin.path(), "latin1".parse().unwrap(), "").unwrap();
    assert_eq!(folder.files[0].text, "one\ncafé");

    let half = [&vec![b'a'; MAX_RECORD_BYTES / 2][..], b"\n"].concat();
    assert_refused(&folder_with(&[("a/1", &half.repeat(2))]), "/a/1:2: the text is longer than");
}

#[cfg(unix)]
#[test]
fn links_are_followed_but_not_in_circles() {
    use std::os::unix::fs::symlink;

    let folder = folder_with(&[("a/1", b"one")]);
    symlink("a", folder.path().join("b")).unwrap();
    symlink("nowhere", folder.path().join("a/.#1")).unwrap();
    assert_eq!(read(folder.path()).unwrap().files[1].label, "b");

    symlink("..", folder.path().join("a/up")).unwrap();
    assert_refused(&folder, "the link leads back to a folder that it is in");
}
