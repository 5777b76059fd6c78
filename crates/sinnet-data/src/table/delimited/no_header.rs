//! Choosing the dialect of a table that has no header.

use sinnet_base::text::{Lines, MAX_RECORD_BYTES};
use sinnet_base::{Error, Result};

use super::dialect::Dialect;
use super::survey::{Reach, Survey, Surveys};

/// The columns of the file, with no header, that a model was trained on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KnownColumns {
    /// How many there were.
    pub count: usize,
    /// The number of the one that the model learnt, counted from 1.
    pub answer: usize,
}

impl KnownColumns {
    /// Whether rows of so many cells have these columns, with or without the answer.
    fn fit(self, width: usize) -> bool {
        width == self.count || width + 1 == self.count
    }

    /// They may come from a damaged model folder.
    pub(crate) fn check(self) -> Result<()> {
        if !(2..=MAX_RECORD_BYTES).contains(&self.count) || !(1..=self.count).contains(&self.answer)
        {
            return Err(Error::invalid(format!(
                "a model cannot have learnt column {} of {}",
                self.answer, self.count
            )));
        }
        Ok(())
    }
}

/// Tells the dialect from the first rows. No line is consumed.
pub(crate) fn find_dialect(lines: &mut Lines<'_>, known: Option<KnownColumns>) -> Result<Dialect> {
    let Some(first_index) = lines.first_filled_index()? else {
        return match known {
            Some(known) => Ok(Dialect::without_header(',', known.count, lines)),
            None => Err(Error::invalid("the table has no rows").at(lines.name())),
        };
    };

    // Whoever writes to a pipe may wait for the first answer before sending another row.
    if known.is_some() {
        let surveys = Surveys::of(lines, Reach::Arrived)?;
        if let Ok(dialect) = choose(&surveys, known, lines)
            && is_settled(dialect, &surveys)
        {
            return Ok(dialect);
        }
    }
    let surveys = Surveys::of(lines, Reach::Waiting)?;
    let first_line = lines.position() + first_index + 1;
    choose(&surveys, known, lines).map_err(|error| lines.locate(first_line, error))
}

/// Whether the first row has been seen whole, and fits the dialect.
fn is_settled(dialect: Dialect, surveys: &Surveys) -> bool {
    match surveys.ranked.first() {
        Some(best) if dialect.width > 1 => best.fits_first_row,
        _ => !surveys.has_open_first_row,
    }
}

fn choose(surveys: &Surveys, known: Option<KnownColumns>, lines: &Lines<'_>) -> Result<Dialect> {
    let fits = |width: usize| known.is_none_or(|known| known.fit(width));
    let may_be_one_column = known.is_some_and(|known| known.fit(1));

    let dialect = match surveys.ranked.first() {
        Some(best) if !may_be_one_column || has_several_columns(best, lines) => {
            let tied = surveys.ranked.iter().filter(|survey| survey.rank() == best.rank());
            let fitting: Vec<&Survey> = tied.filter(|survey| fits(survey.width())).collect();
            if fitting.len() > 1 {
                return Err(Error::invalid(
                    "the rows can be split at commas as well as at semicolons: put the texts in quotes, or add a header",
                ));
            }
            let chosen = fitting.first().copied().unwrap_or(best);
            Dialect::without_header(chosen.delimiter, chosen.width(), lines)
        }
        _ => Dialect::without_header(',', 1, lines),
    };
    if let Some(KnownColumns { count, answer }) = known
        && !fits(dialect.width)
    {
        let expected = format!(
            "{count} cells, as in the training file, or {} without column {answer}",
            count - 1
        );
        return Err(Error::mismatch(expected, dialect.width));
    }
    Ok(dialect)
}

/// Whether input that could be one column of texts is split nonetheless.
fn has_several_columns(best: &Survey, lines: &Lines<'_>) -> bool {
    if best.delimiter != '\t' && lines.has_extension(&[".tsv", ".tab"]) {
        return false;
    }
    // CSV has a text with a comma in quotes.
    let is_csv = best.delimiter == ',' && best.fits_all_rows() && lines.has_extension(&[".csv"]);
    is_csv || best.is_convincing()
}
