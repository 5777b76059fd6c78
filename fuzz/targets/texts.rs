//! Tables with no header, fastText's lines and gzip. A line of fastText that is written back has
//! only its new label.
#![no_main]

use libfuzzer_sys::fuzz_target;
use sinnet::Result;
use sinnet_data::{FastTextLine, KnownColumns, Lines, PendingRow, Spelling, Table, TextLayout};

fn fill_in_table(lines: Lines<'_>, known: Option<KnownColumns>) -> Result<()> {
    let mut table = Table::without_header(lines, known)?;
    let columns = [table.optional_column("2")?, table.optional_column("score")?];
    while let Some(row) = table.next_row()? {
        let row = PendingRow::new(&table, row, &columns)?;
        row.write(&[("a", Spelling::Text), ("", Spelling::Literal)], &mut Vec::new())?;
    }
    Ok(())
}

fn relabel_lines(mut lines: Lines<'_>) -> Result<()> {
    while let Some(line) = FastTextLine::read(&mut lines)? {
        let mut output = Vec::new();
        line.write(&["new"], &mut output)?;
        let written = FastTextLine::read(&mut Lines::new(&output[..], "output"))?.unwrap();
        assert_eq!(written.labels(), ["new"]);
        assert_eq!(written.text(), line.text());
    }
    Ok(())
}

fuzz_target!(|bytes: &[u8]| {
    let lines = || Lines::new(bytes, "fuzz");
    let _ = TextLayout::detect(&mut lines(), &["text"], false);
    let _ = TextLayout::detect(&mut lines(), &[], false);
    let _ = fill_in_table(lines(), None);
    for count in [2, 3] {
        let _ = fill_in_table(lines(), Some(KnownColumns { count, answer: 2 }));
    }
    let _ = relabel_lines(lines());
});
