//! CoNLL-U, the format of Universal Dependencies, and CoNLL-U Plus, which declares its columns.

use std::borrow::Cow;
use std::io::{self, Write};

use sinnet_base::text::{Line, Lines, MAX_RECORD};
use sinnet_base::{Error, Result};

use crate::names::Names;

/// The columns of a file that declares none.
const STANDARD_COLUMNS: [&str; 10] =
    ["ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC"];
/// A cell with no value.
const EMPTY: &str = "_";

/// Where a row has the cells that a tagger needs.
#[derive(Clone, Copy)]
struct Layout {
    width: usize,
    /// CoNLL-U Plus may leave the IDs out.
    id: Option<usize>,
    form: usize,
    tag: usize,
}

impl Layout {
    fn new(names: &[&str], tag_name: &str) -> Result<Self> {
        let positions = Names::new(names);
        let required = |name: &str| {
            positions
                .position(name)?
                .ok_or_else(|| Error::invalid(format!("the declared columns have no {name}")))
        };
        Ok(Self {
            width: names.len(),
            id: positions.position("ID")?,
            form: required("FORM")?,
            tag: required(tag_name)?,
        })
    }

    /// Whether a line is a word, rather than a comment, a range, an empty node or blank.
    fn is_word(self, line: &Line, next_id: usize) -> Result<bool> {
        let cells: Vec<&str> = line.text.trim_end().split('\t').map(str::trim).collect();
        // Where rows do not start with their IDs, one may start with the word `#`.
        let may_start_as_comment = self.id != Some(0) && cells.len() == self.width;
        if !is_content(line) && !may_start_as_comment {
            return Ok(false);
        }
        if cells.len() != self.width {
            let expected = format!("{} tab-separated columns of CoNLL-U", self.width);
            return Err(Error::mismatch(expected, cells.len()));
        }
        if let Some(index) = cells.iter().position(|cell| cell.is_empty()) {
            return Err(Error::invalid(format!(
                "column {} is empty: CoNLL-U writes `_` for no value",
                index + 1
            )));
        }
        match self.id {
            Some(position) => is_word_id(cells[position], next_id),
            None => Ok(true),
        }
    }
}

/// Reads the sentences of one file.
pub struct Reader {
    /// The name of the column with the tags.
    tag_name: &'static str,
    layout: Layout,
}

impl Reader {
    pub fn new(tag_name: &'static str) -> Result<Self> {
        Ok(Self { tag_name, layout: Layout::new(&STANDARD_COLUMNS, tag_name)? })
    }

    /// Reads up to and including the next blank line.
    pub fn read(&mut self, lines: &mut Lines<'_>) -> Result<Option<Sentence>> {
        let mut sentence =
            Sentence { lines: Vec::new(), word_count: 0, size: 0, layout: self.layout };
        while let Some(line) = lines.next_line()? {
            let number = line.number;
            let is_last = line.is_blank();
            self.add(line, &mut sentence).map_err(|error| lines.locate(number, error))?;
            if is_last {
                break;
            }
        }
        Ok(if sentence.lines.is_empty() { None } else { Some(sentence) })
    }

    fn add(&mut self, line: Line, sentence: &mut Sentence) -> Result<()> {
        sentence.size += line.text.len() + 1;
        if sentence.size > MAX_RECORD {
            return Err(Error::invalid(format!(
                "the sentence is longer than the limit of {MAX_RECORD} bytes"
            )));
        }
        let is_word = match declared_columns(&line) {
            Some(_) if sentence.word_count > 0 => {
                return Err(Error::invalid("the columns are declared in the middle of a sentence"));
            }
            Some(names) => {
                self.layout = Layout::new(&names, self.tag_name)?;
                sentence.layout = self.layout;
                false
            }
            None => self.layout.is_word(&line, sentence.word_count + 1)?,
        };
        sentence.word_count += usize::from(is_word);
        sentence.lines.push((line, is_word));
        Ok(())
    }
}

/// A sentence with all its lines, so that it can be written back. It may have no words.
pub struct Sentence {
    /// Each line, and whether it is a word.
    lines: Vec<(Line, bool)>,
    word_count: usize,
    size: usize,
    layout: Layout,
}

impl Sentence {
    /// About how many bytes it holds.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn words(&self) -> impl Iterator<Item = Cow<'_, str>> {
        self.column(self.layout.form)
    }

    /// The tag of each word, if it has one.
    pub fn tags(&self) -> impl Iterator<Item = Option<Cow<'_, str>>> {
        self.column(self.layout.tag).map(|tag| if tag == EMPTY { None } else { Some(tag) })
    }

    fn column(&self, column: usize) -> impl Iterator<Item = Cow<'_, str>> {
        let words = self.lines.iter().filter(|(_, is_word)| *is_word);
        words.map(move |(line, _)| {
            unquote(line.text.split('\t').nth(column).unwrap_or_default().trim())
        })
    }

    /// Writes the sentence as it was read, but with these tags.
    pub fn write(&self, tags: &[String], output: &mut dyn Write) -> io::Result<()> {
        let mut tags = tags.iter();
        for (line, is_word) in &self.lines {
            let mut cells: Vec<&str> = line.text.split('\t').collect();
            if *is_word && let Some(tag) = tags.next() {
                cells[self.layout.tag] = tag;
            }
            write!(output, "{}{}", cells.join("\t"), line.ending)?;
        }
        Ok(())
    }
}

/// The names in CoNLL-U Plus's comment `# global.columns = ID FORM UPOS`.
fn declared_columns(line: &Line) -> Option<Vec<&str>> {
    let comment = line.text.trim_end().trim_matches('"').strip_prefix('#')?;
    let (key, names) = comment.split_once('=')?;
    if key.trim() != "global.columns" {
        return None;
    }
    Some(names.split_whitespace().collect())
}

/// Whether the input is CoNLL-U, going by its name or by its first line that is no mere comment.
pub fn is_conllu(lines: &mut Lines<'_>) -> Result<bool> {
    if lines.has_extension(&[".conllu", ".conllup"]) {
        return Ok(true);
    }
    let first = lines.first_where(|line| is_content(line) || declared_columns(line).is_some())?;
    Ok(first.is_some_and(looks_like_conllu))
}

/// Whether a line is neither blank nor a comment.
fn is_content(line: &Line) -> bool {
    !line.is_blank() && !line.text.starts_with('#') && !line.text.starts_with("\"#")
}

/// Undoes the quotes that a spreadsheet puts around a cell with a quote or a comma. Others are the word's own.
fn unquote(cell: &str) -> Cow<'_, str> {
    match cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')) {
        Some(inner) if inner.contains("\"\"") || inner.contains(',') => {
            inner.replace("\"\"", "\"").into()
        }
        _ => cell.into(),
    }
}

/// Whether a line belongs to CoNLL-U rather than to plain text.
pub fn looks_like_conllu(line: &Line) -> bool {
    looks_like_row(line) || declared_columns(line).is_some()
}

/// Whether a line is meant as a row of CoNLL-U, even if a program has changed its tabs.
fn looks_like_row(line: &Line) -> bool {
    let is_id = |cell: &str| {
        is_number(cell.trim_matches('"')) || is_range_or_empty_node(cell.trim_matches('"'))
    };
    let is_row = |cells: Vec<&str>| {
        cells.len() == STANDARD_COLUMNS.len()
            && is_id(cells[0])
            && cells.iter().any(|cell| cell.trim_matches('"') == EMPTY)
    };
    line.text.split_once('\t').is_some_and(|(id, _)| is_id(id.trim()))
        || is_row(line.text.split_whitespace().collect())
        || [';', ','].into_iter().any(|delimiter| is_row(line.text.split(delimiter).collect()))
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_range_or_empty_node(id: &str) -> bool {
    id.split_once(['-', '.']).is_some_and(|(first, second)| is_number(first) && is_number(second))
}

/// Whether an ID is the next word's, rather than a range's or an empty node's.
///
/// Those two must be in their places as well. Otherwise words whose IDs a program has turned into
/// `1.0` and `2.0` would all pass for empty nodes.
fn is_word_id(id: &str, next_id: usize) -> Result<bool> {
    let pair = |separator: char| -> Option<(usize, usize)> {
        let (first, second) = id.split_once(separator)?;
        Some((first.parse().ok()?, second.parse().ok()?))
    };
    if id.parse() == Ok(next_id) {
        return Ok(true);
    }
    let is_range = pair('-').is_some_and(|(first, last)| first == next_id && last >= first);
    let is_empty_node = pair('.').is_some_and(|(word, node)| word == next_id - 1 && node > 0);
    if is_range || is_empty_node {
        return Ok(false);
    }
    if id == "1" || id.starts_with("1-") {
        return Err(Error::invalid(
            "a new sentence starts here, but no blank line comes before it",
        ));
    }
    Err(Error::mismatch(format!("word ID {next_id}"), format!("{id:?}")))
}
