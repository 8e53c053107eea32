//! The words that the store has seen, against which typos are corrected.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use rusqlite::Connection;

use super::entry::searchable;
use super::fault::Attempt;

/// Among shorter words nearly every one is a typo of another.
const LETTERS: RangeInclusive<usize> = 4..=32;
const MOST_CANDIDATES: usize = 16;

/// Words on their way into the `vocabulary` table.
#[derive(Default)]
pub(super) struct Words(HashSet<String>);

impl Words {
    pub fn learn(&mut self, text: &str) {
        for word in text.split(|c: char| !c.is_alphanumeric()) {
            if !self.0.contains(word) && is_correctable(word) {
                self.0.insert(word.to_lowercase());
            }
        }
    }

    pub fn save(&mut self, db: &Connection) -> Attempt<()> {
        let mut rows: Vec<_> =
            self.0.drain().map(|word| (word.chars().count() as i64, word)).collect();
        rows.sort_unstable();
        let mut insert = db.prepare_cached("INSERT OR IGNORE INTO vocabulary VALUES (?, ?)")?;
        rows.into_iter().try_for_each(|row| insert.execute(row).map(drop))?;
        Ok(())
    }
}

/// A word with a digit is an ID or a version, whose neighbours are other things, not typos.
fn is_correctable(word: &str) -> bool {
    word.chars().all(char::is_alphabetic) && LETTERS.contains(&word.chars().count())
}

/// Makes the vocabulary anew, so that it holds no word of a deleted passage.
pub(super) fn rebuild(db: &Connection) -> Attempt<()> {
    db.execute("DELETE FROM vocabulary", [])?;
    let mut words = Words::default();
    let mut select = db.prepare("SELECT title, body FROM passages")?;
    for passage in select.query_map([], |row| <(String, Vec<u8>)>::try_from(row))? {
        let (title, body) = passage?;
        words.learn(&title);
        words.learn(&searchable(&body));
    }
    words.save(db)
}

/// The known words that `typo` may stand for, the likeliest first.
pub(super) fn corrections(db: &Connection, typo: &str) -> Attempt<Vec<String>> {
    if !is_correctable(typo) {
        return Ok(Vec::new());
    }
    let typo = typo.to_lowercase();
    let letters = typo.chars().count();
    let edits = if letters <= 6 { 1 } else { 2 };
    let (mut near, typed) = (Vec::new(), letter_set(&typo));
    let mut select =
        db.prepare_cached("SELECT word FROM vocabulary WHERE letters BETWEEN ? AND ?")?;
    let mut rows = select.query([(letters - edits) as i64, (letters + edits) as i64])?;
    while let Some(row) = rows.next()? {
        let Ok(word) = row.get_ref(0)?.as_str() else { continue };
        // An edit adds at most one letter and removes at most one, which rules most words out.
        let known = letter_set(word);
        if (typed & !known).count_ones().max((known & !typed).count_ones()) as usize <= edits {
            let distance = strsim::osa_distance(&typo, word);
            if distance <= edits {
                near.push((distance as f64 - strsim::jaro_winkler(&typo, word), word.to_owned()));
            }
        }
    }
    near.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(near.into_iter().take(MOST_CANDIDATES).map(|(_, word)| word).collect())
}

fn letter_set(word: &str) -> u64 {
    word.chars().fold(0, |set, letter| set | 1 << (letter as u32 % 64))
}
